package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func cwdCalls() []entry {
	return []entry{
		call2(unix.SYS_GETCWD, getcwd),
		call1(unix.SYS_CHDIR, chdir),
		call1(unix.SYS_FCHDIR, fchdir),
		call1(unix.SYS_CHROOT, chroot),
		call1(unix.SYS_UMASK, umask),
	}
}

func getcwd(t *kernel.Task, buffer returnedString, size uint64) (int, error) {
	path, err := t.FS().Getcwd()
	if err != nil {
		return 0, err
	}
	if uint64(len(path)) >= size {
		return 0, unix.ERANGE
	}
	return t.CopyOut(guest.Addr(buffer), []byte(path+"\x00"))
}

func chdir(t *kernel.Task, name guest.Path) (int, error) {
	return onPath(t, unix.AT_FDCWD, name, 0, func(at vfs.Location) error { return t.FS().Chdir(t, at) })
}

func fchdir(t *kernel.Task, fd vfs.FD) (int, error) {
	at, err := t.Files().Location(fd)
	if err != nil {
		return 0, err
	}
	return 0, t.FS().Chdir(t, at)
}

func chroot(t *kernel.Task, name guest.Path) (int, error) {
	return onPath(t, unix.AT_FDCWD, name, 0, func(at vfs.Location) error { return t.FS().Chroot(t, at) })
}

func umask(t *kernel.Task, mask vfs.Mode) (vfs.Mode, error) { return t.FS().SetUmask(mask), nil }
