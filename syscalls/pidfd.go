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
		call2(unix.SYS_PIDFD_OPEN, pidfdOpen),
		call4(unix.SYS_PIDFD_SEND_SIGNAL, pidfdSendSignal),
		call3(unix.SYS_PIDFD_GETFD, pidfdGetfd),
	}
}

// pidfdThread is PIDFD_THREAD.
const pidfdThread = unix.O_EXCL

// A signalScope is one of PIDFD_SIGNAL_*, or 0 for what the pidfd names.
type signalScope uint32

const (
	toThread signalScope = 1 << iota
	toProcess
	toProcessGroup
)

func pidfdOf(target *kernel.Task, thread bool) kernel.PIDFD {
	if thread {
		return kernel.PIDFD{Process: target.Process(), Thread: target.ID()}
	}
	return kernel.PIDFD{Process: target.Process()}
}

func newPIDFD(t *kernel.Task, pidfd kernel.PIDFD, flags vfs.OpenFlags) *vfs.File {
	kind := vfs.Anonymous{Name: "anon_inode:[pidfd]", Mode: 0o700}
	return t.Kernel().VFS().NewAnonymousFile(t, kind, flags|unix.O_RDWR, pidfd)
}

func getPIDFD(t *kernel.Task, fd vfs.FD) (pidfd kernel.PIDFD, flags vfs.OpenFlags, err error) {
	err = onFileOf(t, fd, unix.EBADF, func(f *vfs.File, ops kernel.PIDFD) error {
		pidfd, flags = ops, f.Flags()
		return nil
	})
	return pidfd, flags, err
}

// pidfdToSignal takes a process's directory in /proc as well as a pidfd.
func pidfdToSignal(t *kernel.Task, fd vfs.FD) (kernel.PIDFD, error) {
	file, err := t.Files().Get(fd)
	if err != nil {
		return kernel.PIDFD{}, err
	}
	defer file.Release()
	if pidfd, ok := file.Ops().(kernel.PIDFD); ok {
		return pidfd, nil
	}
	if p := procfs.ProcessOf(file); p != nil {
		return kernel.PIDFD{Process: p}, nil
	}
	return kernel.PIDFD{}, unix.EBADF
}

func pidfdOpen(t *kernel.Task, pid kernel.PID, flags vfs.OpenFlags) (vfs.FD, error) {
	if pid <= 0 || !flags.Within(unix.O_NONBLOCK|pidfdThread) {
		return 0, unix.EINVAL
	}
	target := t.PIDNamespace().Task(pid)
	switch {
	case target == nil:
		return 0, unix.ESRCH
	case target.Process().ID() != target.ID() && !flags.Has(pidfdThread):
		return 0, unix.EINVAL
	}
	return t.Files().Add(newPIDFD(t, pidfdOf(target, flags.Has(pidfdThread)), flags), true)
}

func pidfdSendSignal(t *kernel.Task, fd vfs.FD, sig signalArg, details guest.Ptr[kernel.SignalInfo], scope signalScope) (int, error) {
	if scope != 0 && scope != toThread && scope != toProcess && scope != toProcessGroup {
		return 0, unix.EINVAL
	}
	pidfd, err := pidfdToSignal(t, fd)
	if err != nil {
		return 0, err
	}
	id, code := pidfd.ID(), kernel.SIUser
	if t.PIDOf(id) == 0 {
		return 0, unix.EINVAL
	}
	if scope == toThread || scope == 0 && pidfd.Thread != nil {
		scope, code = toThread, kernel.SITkill
	}
	info := t.UserSignal(unix.Signal(sig), code)
	if details != 0 {
		if info, err = details.Load(t); err != nil {
			return 0, err
		}
		switch {
		case info.Signo != int32(sig):
			return 0, unix.EINVAL
		case impersonates(t, t.PIDOf(id), info), scope == toProcessGroup && impersonates(t, 0, info):
			return 0, unix.EPERM
		}
	}
	switch target := id.Task(); {
	case scope == toProcessGroup:
		return 0, t.SignalGroup(id.Group(), info)
	case target == nil:
		return 0, unix.ESRCH
	case scope == toThread:
		return 0, t.SignalTask(target, info)
	default:
		return 0, t.SignalProcess(target, info)
	}
}

// fileOfTask returns one of any task's files, for the caller to release.
func fileOfTask(target *kernel.Task, fd vfs.FD) (*vfs.File, error) {
	files := target.HoldFiles()
	if files == nil {
		return nil, unix.ESRCH
	}
	defer files.Release()
	return files.GetAny(fd)
}

func pidfdGetfd(t *kernel.Task, pidfd, fd vfs.FD, flags uint32) (vfs.FD, error) {
	if flags != 0 {
		return 0, unix.EINVAL
	}
	named, _, err := getPIDFD(t, pidfd)
	if err != nil {
		return 0, err
	}
	target := named.ID().Task()
	if target == nil {
		return 0, unix.ESRCH
	}
	// An execve may raise or lower the target's privilege, so the check is made on both sides.
	allowed := t.MayAttach(target)
	file, err := fileOfTask(target, fd)
	if !allowed || !t.MayAttach(target) {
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
