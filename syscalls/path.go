package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// atFlags is a set of unix.AT_*.
type atFlags uint32

func (f atFlags) String() string {
	return guest.Names{
		{unix.AT_SYMLINK_NOFOLLOW, "AT_SYMLINK_NOFOLLOW"},
		{unix.AT_REMOVEDIR, "AT_REMOVEDIR"},
		{unix.AT_SYMLINK_FOLLOW, "AT_SYMLINK_FOLLOW"},
		{unix.AT_NO_AUTOMOUNT, "AT_NO_AUTOMOUNT"},
		{unix.AT_EMPTY_PATH, "AT_EMPTY_PATH"},
	}.Flags(uint64(f))
}

func (f atFlags) within(bits atFlags) bool { return f&^bits == 0 }

// lookupFlags are those that pathAt acts on.
const lookupFlags atFlags = unix.AT_SYMLINK_NOFOLLOW | unix.AT_EMPTY_PATH

// pathAt decodes the directory and the name of an *at syscall.
func pathAt(t *kernel.Task, dir vfs.FD, name guest.Path, flags atFlags) (vfs.Path, error) {
	text, err := name.Load(t)
	if err != nil {
		return vfs.Path{}, err
	}
	path := vfs.Path{Name: text, NoFollow: flags&unix.AT_SYMLINK_NOFOLLOW != 0, AllowEmpty: flags&unix.AT_EMPTY_PATH != 0}
	switch {
	case text == "" && !path.AllowEmpty:
		err = unix.ENOENT
	case dir != unix.AT_FDCWD && (text == "" || text[0] != '/'):
		path.From, err = t.Files().Location(dir)
	}
	return path, err
}

// locateAt resolves the directory and the name of an *at syscall.
func locateAt(t *kernel.Task, dir vfs.FD, name guest.Path, flags atFlags) (vfs.Location, error) {
	path, err := pathAt(t, dir, name, flags)
	if err != nil {
		return vfs.Location{}, err
	}
	return t.FS().Resolve(t, path)
}

// onPath runs an operation that has no result on the file that a name leads to.
func onPath(t *kernel.Task, dir vfs.FD, name guest.Path, flags atFlags, operation func(vfs.Location) error) (int, error) {
	at, err := locateAt(t, dir, name, flags)
	if err != nil {
		return 0, err
	}
	return 0, operation(at)
}
