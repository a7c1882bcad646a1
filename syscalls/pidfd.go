package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/procfs"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func pidfdCalls() []entry {
	return []entry{
		call2(unix.SYS_PIDFD_OPEN, pidfdOpen).partial("PIDFD_THREAD returns EINVAL"),
		call4(unix.SYS_PIDFD_SEND_SIGNAL, pidfdSendSignal).partial("any flag returns EINVAL"),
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

// processToSignal takes a process's directory in /proc as well as a pidfd.
func processToSignal(t *kernel.Task, fd vfs.FD) (*kernel.Process, error) {
	file, err := t.Files().Get(fd)
	if err != nil {
		return nil, err
	}
	defer file.Release()
	if pidfd, ok := file.Ops().(kernel.PIDFD); ok {
		return pidfd.Process, nil
	}
	if p := procfs.ProcessOf(file); p != nil {
		return p, nil
	}
	return nil, unix.EBADF
}

func pidfdOpen(t *kernel.Task, pid kernel.PID, flags vfs.OpenFlags) (vfs.FD, error) {
	if pid <= 0 || !flags.Within(unix.O_NONBLOCK) {
		return 0, unix.EINVAL
	}
	target := t.PIDNamespace().Task(pid)
	switch {
	case target == nil:
		return 0, unix.ESRCH
	case target.Process().ID() != target.ID():
		return 0, unix.EINVAL
	}
	return t.Files().Add(newPIDFD(t, target.Process(), flags), true)
}

func pidfdSendSignal(t *kernel.Task, fd vfs.FD, sig signalArg, details guest.Ptr[kernel.SignalInfo], flags uint32) (int, error) {
	if flags != 0 {
		return 0, unix.EINVAL
	}
	p, err := processToSignal(t, fd)
	if err != nil {
		return 0, err
	}
	if p.Reaped() {
		return 0, unix.ESRCH
	}
	if t.PIDOf(p.ID()) == 0 {
		return 0, unix.EINVAL
	}
	target := p.Leader()
	info := t.UserSignal(unix.Signal(sig), kernel.SIUser)
	if details != 0 {
		if info, err = details.Load(t); err != nil {
			return 0, err
		}
		if info.Signo != int32(sig) {
			return 0, unix.EINVAL
		}
		if impersonates(t, t.PIDOf(p.ID()), info) {
			return 0, unix.EPERM
		}
	}
	return 0, t.SignalProcess(target, info)
}

func pidfdGetfd(t *kernel.Task, pidfd, fd vfs.FD, flags uint32) (vfs.FD, error) {
	if flags != 0 {
		return 0, unix.EINVAL
	}
	p, _, err := processOfPIDFD(t, pidfd)
	if err != nil {
		return 0, err
	}
	target := p.Leader()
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
