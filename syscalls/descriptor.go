package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func descriptorCalls() []entry {
	return []entry{
		call1(unix.SYS_CLOSE, closeFD),
		call3(unix.SYS_CLOSE_RANGE, closeRange),
		call1(unix.SYS_DUP, dup),
		call2(unix.SYS_DUP2, dup2),
		call3(unix.SYS_DUP3, dup3),
	}
}

func closeFD(t *kernel.Task, fd vfs.FD) (int, error) { return 0, t.Files().Close(fd) }

func closeRange(t *kernel.Task, first, last, flags uint32) (int, error) {
	if first > last || flags&^(unix.CLOSE_RANGE_UNSHARE|unix.CLOSE_RANGE_CLOEXEC) != 0 {
		return 0, unix.EINVAL
	}
	if flags&unix.CLOSE_RANGE_UNSHARE != 0 {
		if err := t.UnshareFiles(); err != nil {
			return 0, err
		}
	}
	from, to := vfs.FD(min(first, vfs.MaxFDs)), vfs.FD(min(last, vfs.MaxFDs))
	if flags&unix.CLOSE_RANGE_CLOEXEC != 0 {
		t.Files().SetCloseOnExec(from, to, true)
	} else {
		t.Files().CloseRange(from, to)
	}
	return 0, nil
}

func dup(t *kernel.Task, old vfs.FD) (vfs.FD, error) { return t.Files().Duplicate(old, 0, false) }

func dup2(t *kernel.Task, old, fd vfs.FD) (vfs.FD, error) {
	if old == fd {
		_, err := t.Files().Location(old)
		return fd, err
	}
	return dup3(t, old, fd, 0)
}

func dup3(t *kernel.Task, old, fd vfs.FD, flags vfs.OpenFlags) (vfs.FD, error) {
	if old == fd || !flags.Within(unix.O_CLOEXEC) {
		return 0, unix.EINVAL
	}
	f, err := t.Files().GetAny(old)
	if err != nil {
		return 0, err
	}
	return fd, t.Files().InstallAt(fd, f, flags.Has(unix.O_CLOEXEC))
}
