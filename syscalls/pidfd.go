package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func pidfdCalls() []entry {
	return []entry{
		call2(unix.SYS_PIDFD_OPEN, pidfdOpen).partial("PIDFD_THREAD returns EINVAL"),
		call4(unix.SYS_PIDFD_SEND_SIGNAL, pidfdSendSignal).partial("any flag returns EINVAL; a /proc directory returns EBADF"),
		call3(unix.SYS_PIDFD_GETFD, pidfdGetfd),
	}
}

func newPIDFD(t *kernel.Task, p *kernel.Process, flags vfs.OpenFlags) *vfs.File {
	kind := vfs.Anonymous{Name: "anon_inode:[pidfd]", Mode: 0o700}
	return t.Kernel().VFS().NewAnonymousFile(t, kind, flags|unix.O_RDWR, kernel.PIDFD{Process: p})
}

func processOfPIDFD(t *kernel.Task, fd vfs.FD) (*kernel.Process, vfs.OpenFlags, error) {
	file, err := t.Files().Get(fd)
	if err != nil {
		return nil, 0, err
	}
	defer file.Release()
	pidfd, ok := file.Ops().(kernel.PIDFD)
	if !ok {
		return nil, 0, unix.EBADF
	}
	return pidfd.Process, file.Flags(), nil
}

// leaderOfPIDFD fails for a process that has been reaped.
func leaderOfPIDFD(t *kernel.Task, fd vfs.FD) (*kernel.Task, error) {
	p, _, err := processOfPIDFD(t, fd)
	if err != nil {
		return nil, err
	}
	if p.Reaped() {
		return nil, unix.ESRCH
	}
	return p.Leader(), nil
}

func pidfdOpen(t *kernel.Task, pid kernel.PID, flags vfs.OpenFlags) (vfs.FD, error) {
	if pid <= 0 || !flags.Within(unix.O_NONBLOCK) {
		return 0, unix.EINVAL
	}
	target := t.Kernel().Task(pid)
	switch {
	case target == nil:
		return 0, unix.ESRCH
	case target.Process().PID() != pid:
		return 0, unix.EINVAL
	}
	return t.Files().Add(newPIDFD(t, target.Process(), flags), true)
}

func pidfdSendSignal(t *kernel.Task, fd vfs.FD, sig signalArg, details guest.Ptr[kernel.SignalInfo], flags uint32) (int, error) {
	if flags != 0 {
		return 0, unix.EINVAL
	}
	target, err := leaderOfPIDFD(t, fd)
	if err != nil {
		return 0, err
	}
	info := t.UserSignal(unix.Signal(sig), kernel.SIUser)
	if details != 0 {
		if info, err = details.Load(t); err != nil {
			return 0, err
		}
		if info.Signo != int32(sig) {
			return 0, unix.EINVAL
		}
		if impersonates(t, target.TID(), info) {
			return 0, unix.EPERM
		}
	}
	return 0, t.SignalProcess(target, info)
}

func pidfdGetfd(t *kernel.Task, pidfd, fd vfs.FD, flags uint32) (vfs.FD, error) {
	if flags != 0 {
		return 0, unix.EINVAL
	}
	target, err := leaderOfPIDFD(t, pidfd)
	if err != nil {
		return 0, err
	}
	files := target.HoldFiles()
	if files == nil {
		return 0, unix.ESRCH
	}
	defer files.Release()
	file, err := files.GetAny(fd)
	// The check comes last, so that a file opened after a gain of privilege cannot slip through.
	if !t.MayInspect(target) {
		if err == nil {
			file.Release()
		}
		return 0, unix.EPERM
	}
	if err != nil {
		return 0, err
	}
	return t.Files().Add(file, true)
}
