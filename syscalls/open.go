package syscalls

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func openCalls() []entry {
	const limits = "O_DIRECT is accepted, and the host's page cache is still used"
	return []entry{
		call3(unix.SYS_OPEN, open).partial(limits),
		call2(unix.SYS_CREAT, creat),
		call4(unix.SYS_OPENAT, openat).partial(limits),
		call4(unix.SYS_OPENAT2, openat2).partial(limits),
	}
}

func open(t *kernel.Task, name guest.Path, flags vfs.OpenFlags, mode vfs.Mode) (vfs.FD, error) {
	return openat(t, unix.AT_FDCWD, name, flags, mode)
}

func creat(t *kernel.Task, name guest.Path, mode vfs.Mode) (vfs.FD, error) {
	return openat(t, unix.AT_FDCWD, name, unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, mode)
}

func openat(t *kernel.Task, dir vfs.FD, name guest.Path, flags vfs.OpenFlags, mode vfs.Mode) (vfs.FD, error) {
	path, err := pathAt(t, dir, name, 0)
	if err != nil {
		return 0, err
	}
	return openPath(t, path, flags, mode)
}

// openPath takes the descriptor first, so that EMFILE creates and truncates nothing.
func openPath(t *kernel.Task, path vfs.Path, flags vfs.OpenFlags, mode vfs.Mode) (vfs.FD, error) {
	slots, err := t.Files().Reserve(1)
	if err != nil {
		return 0, err
	}
	defer slots.Release()
	f, err := t.FS().Open(t, path, flags, mode)
	if err != nil {
		return 0, err
	}
	slots.Install(flags, f)
	return slots.FDs()[0], nil
}

func openat2(t *kernel.Task, dir vfs.FD, name guest.Path, arg guest.Ptr[unix.OpenHow], size uint64) (vfs.FD, error) {
	how, err := arg.LoadExtensible(t, size, unix.SizeofOpenHow)
	if err != nil {
		return 0, err
	}
	if err := checkOpenHow(how); err != nil {
		return 0, err
	}
	path, err := pathAt(t, dir, name, 0)
	path.Resolve = vfs.ResolveFlags(how.Resolve)
	if err == nil && path.Resolve&unix.RESOLVE_IN_ROOT != 0 && dir != unix.AT_FDCWD {
		path.From, err = t.Files().Location(dir) // even for an absolute name
	}
	if err != nil {
		return 0, err
	}
	return openPath(t, path, vfs.OpenFlags(how.Flags), vfs.Mode(how.Mode))
}

// checkOpenHow refuses what openat would ignore.
func checkOpenHow(how unix.OpenHow) error {
	const scopes = unix.RESOLVE_BENEATH | unix.RESOLVE_IN_ROOT
	const known = scopes | unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_MAGICLINKS | unix.RESOLVE_NO_SYMLINKS | vfs.ResolveCached
	flags, resolve := vfs.OpenFlags(how.Flags), vfs.ResolveFlags(how.Resolve)
	creates := flags&(unix.O_CREAT|vfs.TempFile) != 0
	switch {
	case how.Flags > math.MaxUint32, !flags.Within(vfs.KnownOpenFlags),
		resolve&^known != 0, resolve&scopes == scopes,
		how.Mode > 0o7777, how.Mode != 0 && !creates,
		flags.Has(unix.O_PATH) && !flags.Within(vfs.PathFlags):
		return unix.EINVAL
	case resolve&vfs.ResolveCached != 0 && (creates || flags.Has(unix.O_TRUNC)):
		return unix.EAGAIN
	}
	return nil
}
