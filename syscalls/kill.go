package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func killCalls() []entry {
	return []entry{
		call2(unix.SYS_KILL, kill),
		call2(unix.SYS_TKILL, tkill),
		call3(unix.SYS_TGKILL, tgkill),
		call3(unix.SYS_RT_SIGQUEUEINFO, rtSigqueueinfo),
		call4(unix.SYS_RT_TGSIGQUEUEINFO, rtTgsigqueueinfo),
	}
}

func kill(t *kernel.Task, pid kernel.PID, number signalArg) (int, error) {
	sig := unix.Signal(number)
	switch {
	case pid == 0:
		return 0, t.SignalGroup(t.Process().Group(), t.UserSignal(sig, kernel.SIUser))
	case pid == -1:
		return 0, t.SignalAll(sig)
	case pid < 0:
		return 0, t.SignalGroup(t.PIDNamespace().ProcessGroup(-pid), t.UserSignal(sig, kernel.SIUser))
	}
	return 0, signalProcess(t, pid, t.UserSignal(sig, kernel.SIUser))
}

func signalProcess(t *kernel.Task, pid kernel.PID, info kernel.SignalInfo) error {
	target := t.PIDNamespace().Task(pid)
	if target == nil {
		return unix.ESRCH
	}
	return t.SignalProcess(target, info)
}

// signalThread sends to the thread tid, which must belong to pid unless that is 0.
func signalThread(t *kernel.Task, pid, tid kernel.PID, info kernel.SignalInfo) error {
	target := t
	if tid != t.TID() {
		target = t.PIDNamespace().Task(tid)
	}
	if target == nil || pid != 0 && t.PIDOf(target.Process().ID()) != pid {
		return unix.ESRCH
	}
	return t.SignalTask(target, info)
}

func tkill(t *kernel.Task, tid kernel.PID, sig signalArg) (int, error) {
	if tid <= 0 {
		return 0, unix.EINVAL
	}
	return 0, signalThread(t, 0, tid, t.UserSignal(unix.Signal(sig), kernel.SITkill))
}

func tgkill(t *kernel.Task, pid, tid kernel.PID, sig signalArg) (int, error) {
	if pid <= 0 || tid <= 0 {
		return 0, unix.EINVAL
	}
	return 0, signalThread(t, pid, tid, t.UserSignal(unix.Signal(sig), kernel.SITkill))
}

// impersonates reports whether info claims, to another task, to come from the
// kernel or from kill.
func impersonates(t *kernel.Task, target kernel.PID, info kernel.SignalInfo) bool {
	return (info.Code >= 0 || info.Code == kernel.SITkill) && target != t.TID()
}

func loadQueuedSignal(t *kernel.Task, target kernel.PID, sig signalArg, details guest.Ptr[kernel.SignalInfo]) (kernel.SignalInfo, error) {
	info, err := details.Load(t)
	if err == nil && impersonates(t, target, info) {
		err = unix.EPERM
	}
	info.Signo = int32(sig)
	return info, err
}

func rtSigqueueinfo(t *kernel.Task, pid kernel.PID, sig signalArg, details guest.Ptr[kernel.SignalInfo]) (int, error) {
	info, err := loadQueuedSignal(t, pid, sig, details)
	if err != nil {
		return 0, err
	}
	return 0, signalProcess(t, pid, info)
}

func rtTgsigqueueinfo(t *kernel.Task, pid, tid kernel.PID, sig signalArg, details guest.Ptr[kernel.SignalInfo]) (int, error) {
	if pid <= 0 || tid <= 0 {
		return 0, unix.EINVAL
	}
	info, err := loadQueuedSignal(t, tid, sig, details)
	if err != nil {
		return 0, err
	}
	return 0, signalThread(t, pid, tid, info)
}
