package syscalls

import (
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func signalCalls() []entry {
	return []entry{
		call4(unix.SYS_RT_SIGACTION, rtSigaction),
		call4(unix.SYS_RT_SIGPROCMASK, rtSigprocmask),
		call2(unix.SYS_RT_SIGPENDING, rtSigpending),
		call2(unix.SYS_RT_SIGSUSPEND, rtSigsuspend),
		call4(unix.SYS_RT_SIGTIMEDWAIT, rtSigtimedwait),
		call0(unix.SYS_RT_SIGRETURN, rtSigreturn),
		call2(unix.SYS_SIGALTSTACK, sigaltstack),
		call0(unix.SYS_PAUSE, pause),
		call0(unix.SYS_RESTART_SYSCALL, (*kernel.Task).Restart),
		call3(unix.SYS_SIGNALFD, signalfd),
		call4(unix.SYS_SIGNALFD4, signalfd4),
	}
}

// signalArg is a signal number in a register, not checked yet.
type signalArg int32

func (s signalArg) String() string {
	if name := unix.SignalName(unix.Signal(s)); name != "" {
		return name
	}
	return strconv.Itoa(int(s))
}

const signalSetSize = 8

func loadSignalSet(t *kernel.Task, set guest.Ptr[kernel.SignalSet], size uint64) (kernel.SignalSet, error) {
	if size != signalSetSize {
		return 0, unix.EINVAL
	}
	return set.Load(t)
}

func rtSigaction(t *kernel.Task, sig signalArg, in guest.Ptr[kernel.SignalAction], out returned[kernel.SignalAction], size uint64) (int, error) {
	if size != signalSetSize {
		return 0, unix.EINVAL
	}
	var next *kernel.SignalAction
	if in != 0 {
		action, err := in.Load(t)
		if err != nil {
			return 0, err
		}
		next = &action
	}
	old, err := t.Process().SwapAction(unix.Signal(sig), next)
	if err != nil {
		return 0, err
	}
	return 0, out.StoreIfSet(t, old)
}

// A maskChange is unix.SIG_BLOCK, unix.SIG_UNBLOCK or unix.SIG_SETMASK.
type maskChange int32

func rtSigprocmask(t *kernel.Task, how maskChange, in guest.Ptr[kernel.SignalSet], out returned[kernel.SignalSet], size uint64) (int, error) {
	if size != signalSetSize {
		return 0, unix.EINVAL
	}
	old := t.SignalMask()
	if in != 0 {
		set, err := in.Load(t)
		if err != nil {
			return 0, err
		}
		switch how {
		case unix.SIG_BLOCK:
			set |= old
		case unix.SIG_UNBLOCK:
			set = old &^ set
		case unix.SIG_SETMASK:
		default:
			return 0, unix.EINVAL
		}
		t.SetSignalMask(set)
	}
	return 0, out.StoreIfSet(t, old)
}

func rtSigpending(t *kernel.Task, out guest.Addr, size uint64) (int, error) {
	if size > signalSetSize {
		return 0, unix.EINVAL
	}
	set := t.PendingSignals() & t.SignalMask()
	_, err := t.CopyOut(out, guest.Bytes(&set)[:size])
	return 0, err
}

func rtSigsuspend(t *kernel.Task, in guest.Ptr[kernel.SignalSet], size uint64) (int, error) {
	mask, err := loadSignalSet(t, in, size)
	if err != nil {
		return 0, err
	}
	t.SetTemporaryMask(mask)
	return 0, t.Pause()
}

func pause(t *kernel.Task) (int, error) { return 0, t.Pause() }

func rtSigtimedwait(t *kernel.Task, in guest.Ptr[kernel.SignalSet], out guest.Ptr[kernel.FullSignalInfo], timeout guest.Ptr[unix.Timespec], size uint64) (signalArg, error) {
	wanted, err := loadSignalSet(t, in, size)
	if err != nil {
		return 0, err
	}
	var deadline time.Time
	if timeout != 0 {
		span, err := loadDuration(t, timeout)
		if err != nil {
			return 0, err
		}
		deadline = time.Now().Add(span)
	}
	info, err := t.AwaitSignal(wanted, deadline)
	if err != nil {
		return 0, err
	}
	return signalArg(info.Signo), out.StoreIfSet(t, kernel.FullSignalInfo{SignalInfo: info})
}

func rtSigreturn(t *kernel.Task) (int64, error) { return int64(t.SignalReturn()), nil }

func sigaltstack(t *kernel.Task, in, out guest.Ptr[kernel.SignalStack]) (int, error) {
	old := t.AltStack()
	if in != 0 {
		next, err := in.Load(t)
		if err != nil {
			return 0, err
		}
		if err := t.SetAltStack(next); err != nil {
			return 0, err
		}
	}
	return 0, out.StoreIfSet(t, old)
}

func signalfd(t *kernel.Task, fd vfs.FD, in guest.Ptr[kernel.SignalSet], size uint64) (vfs.FD, error) {
	return signalfd4(t, fd, in, size, 0)
}

func signalfd4(t *kernel.Task, fd vfs.FD, in guest.Ptr[kernel.SignalSet], size uint64, flags vfs.OpenFlags) (vfs.FD, error) {
	mask, err := loadSignalSet(t, in, size)
	if err != nil {
		return 0, err
	}
	if !flags.Within(unix.SFD_CLOEXEC | unix.SFD_NONBLOCK) {
		return 0, unix.EINVAL
	}
	if fd == -1 {
		return addEventFile(t, "signalfd", flags, t.NewSignalFD(mask))
	}
	return fd, onFileOf(t, fd, unix.EINVAL, func(_ *vfs.File, existing *kernel.SignalFD) error {
		existing.SetMask(t, mask)
		return nil
	})
}
