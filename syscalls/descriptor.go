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

// onFile runs an operation that has no result on an open file, which O_PATH does
// not give.
func onFile(t *kernel.Task, fd vfs.FD, operation func(*vfs.File) error) (int, error) {
	f, err := t.Files().Get(fd)
	if err != nil {
		return 0, err
	}
	defer f.Release()
	return 0, operation(f)
}

// onFileOf is onFile for a call that takes one kind of file, and refuses any other.
func onFileOf[T vfs.FileOps](t *kernel.Task, fd vfs.FD, refusal error, operation func(*vfs.File, T) error) error {
	_, err := onFile(t, fd, func(f *vfs.File) error {
		if ops, ok := f.Ops().(T); ok {
			return operation(f, ops)
		}
		return refusal
	})
	return err
}

// addEventFile gives ops a descriptor with no inode behind it. Of flags,
// O_CLOEXEC and O_NONBLOCK count.
func addEventFile(t *kernel.Task, kind string, flags vfs.OpenFlags, ops vfs.FileOps) (vfs.FD, error) {
	inode := vfs.Anonymous{Name: "anon_inode:[" + kind + "]", Mode: 0o600}
	file := t.Kernel().VFS().NewAnonymousFile(t, inode, unix.O_RDWR|flags&unix.O_NONBLOCK, ops)
	return t.Files().Add(file, flags.Has(unix.O_CLOEXEC))
}
