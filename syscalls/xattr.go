package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Each call comes in three forms, which differ only in their first argument.
func xattrCalls() []entry {
	const limits = "access control lists on a host file return EOPNOTSUPP"
	return []entry{
		call4(unix.SYS_GETXATTR, getxattr[followedPath]).partial(limits),
		call4(unix.SYS_LGETXATTR, getxattr[unfollowedPath]).partial(limits),
		call4(unix.SYS_FGETXATTR, getxattr[xattrFD]).partial(limits),
		call5(unix.SYS_SETXATTR, setxattr[followedPath]).partial(limits),
		call5(unix.SYS_LSETXATTR, setxattr[unfollowedPath]).partial(limits),
		call5(unix.SYS_FSETXATTR, setxattr[xattrFD]).partial(limits),
		call3(unix.SYS_LISTXATTR, listxattr[followedPath]),
		call3(unix.SYS_LLISTXATTR, listxattr[unfollowedPath]),
		call3(unix.SYS_FLISTXATTR, listxattr[xattrFD]),
		call2(unix.SYS_REMOVEXATTR, removexattr[followedPath]),
		call2(unix.SYS_LREMOVEXATTR, removexattr[unfollowedPath]),
		call2(unix.SYS_FREMOVEXATTR, removexattr[xattrFD]),
	}
}

// Linux's limits on a name, and on a value or a list of names.
const (
	maxXattrName = 255
	maxXattrSize = 64 << 10
)

// An xattrTarget is the file whose attributes a call is about.
type xattrTarget interface {
	word
	locate(t *kernel.Task) (vfs.Location, error)
}

type (
	followedPath   guest.Path
	unfollowedPath guest.Path
	xattrFD        vfs.FD
)

func (p followedPath) locate(t *kernel.Task) (vfs.Location, error) {
	return locateAt(t, unix.AT_FDCWD, guest.Path(p), 0)
}

func (p unfollowedPath) locate(t *kernel.Task) (vfs.Location, error) {
	return locateAt(t, unix.AT_FDCWD, guest.Path(p), unix.AT_SYMLINK_NOFOLLOW)
}

func (fd xattrFD) locate(t *kernel.Task) (vfs.Location, error) {
	f, err := t.Files().Get(vfs.FD(fd))
	if err != nil {
		return vfs.Location{}, err
	}
	defer f.Release()
	return f.Location(), nil
}

func loadXattrName(t *kernel.Task, name guest.String) (string, error) {
	text, err := name.Load(t, maxXattrName+1)
	if err == unix.ENAMETOOLONG || err == nil && text == "" {
		err = unix.ERANGE
	}
	return text, err
}

func locateXattr[T xattrTarget](t *kernel.Task, target T, name guest.String) (vfs.Location, string, error) {
	text, err := loadXattrName(t, name)
	if err != nil {
		return vfs.Location{}, "", err
	}
	at, err := target.locate(t)
	return at, text, err
}

// storeXattrResult only measures the result if size is 0.
func storeXattrResult(t *kernel.Task, buffer guest.Addr, size uint64, result []byte) (int, error) {
	switch {
	case size == 0:
		return len(result), nil
	case len(result) > maxXattrSize && size >= maxXattrSize:
		return 0, unix.E2BIG
	case uint64(len(result)) > size:
		return 0, unix.ERANGE
	}
	return t.CopyOut(buffer, result)
}

func getxattr[T xattrTarget](t *kernel.Task, target T, name guest.String, buffer guest.Addr, size uint64) (int, error) {
	at, key, err := locateXattr(t, target, name)
	if err != nil {
		return 0, err
	}
	value, err := at.GetXattr(t, key)
	if err != nil {
		return 0, err
	}
	return storeXattrResult(t, buffer, size, value)
}

func setxattr[T xattrTarget](t *kernel.Task, target T, name guest.String, buffer guest.Ptr[byte], size uint64, flags vfs.XattrFlags) (int, error) {
	switch {
	case flags&^(unix.XATTR_CREATE|unix.XATTR_REPLACE) != 0:
		return 0, unix.EINVAL
	case size > maxXattrSize:
		return 0, unix.E2BIG
	}
	at, key, err := locateXattr(t, target, name)
	if err != nil {
		return 0, err
	}
	value, err := buffer.LoadSlice(t, int(size))
	if err != nil {
		return 0, err
	}
	return 0, at.SetXattr(t, key, value, flags)
}

func listxattr[T xattrTarget](t *kernel.Task, target T, buffer guest.Addr, size uint64) (int, error) {
	at, err := target.locate(t)
	if err != nil {
		return 0, err
	}
	names, err := at.ListXattrs(t)
	if err != nil {
		return 0, err
	}
	var list []byte
	for _, name := range names {
		list = append(append(list, name...), 0)
	}
	return storeXattrResult(t, buffer, size, list)
}

func removexattr[T xattrTarget](t *kernel.Task, target T, name guest.String) (int, error) {
	at, key, err := locateXattr(t, target, name)
	if err != nil {
		return 0, err
	}
	return 0, at.RemoveXattr(t, key)
}
