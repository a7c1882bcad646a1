package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func processCalls() []entry {
	return []entry{
		call1(unix.SYS_EXIT, exit),
		call1(unix.SYS_EXIT_GROUP, exitGroup),
		call1(unix.SYS_SET_TID_ADDRESS, setTIDAddress),
		call0(unix.SYS_GETPID, getpid),
		call0(unix.SYS_GETTID, gettid),
		call0(unix.SYS_GETPPID, getppid),
		call0(unix.SYS_GETPGRP, getpgrp),
		call1(unix.SYS_GETPGID, getpgid),
		call2(unix.SYS_SETPGID, setpgid),
		call1(unix.SYS_GETSID, getsid),
		call0(unix.SYS_SETSID, setsid),
	}
}

// taskOrSelf finds a thread by its id, where 0 is the caller.
func taskOrSelf(t *kernel.Task, tid kernel.PID) (*kernel.Task, error) {
	if tid == 0 {
		return t, nil
	}
	if other := t.PIDNamespace().Task(tid); other != nil {
		return other, nil
	}
	return nil, unix.ESRCH
}

func exit(t *kernel.Task, code int32) (int, error) {
	t.Exit(kernel.ExitedWith(code))
	return 0, nil
}

func exitGroup(t *kernel.Task, code int32) (int, error) {
	t.ExitGroup(kernel.ExitedWith(code))
	return 0, nil
}

func setTIDAddress(t *kernel.Task, word guest.Ptr[kernel.PID]) (kernel.PID, error) {
	t.SetClearTID(word)
	return t.TID(), nil
}

func getpid(t *kernel.Task) (kernel.PID, error)  { return t.Process().PID(), nil }
func gettid(t *kernel.Task) (kernel.PID, error)  { return t.TID(), nil }
func getppid(t *kernel.Task) (kernel.PID, error) { return t.Process().ParentPID(), nil }
func getpgrp(t *kernel.Task) (kernel.PID, error) { return t.PIDOf(t.Process().Group().ID()), nil }

func getpgid(t *kernel.Task, pid kernel.PID) (kernel.PID, error) {
	target, err := taskOrSelf(t, pid)
	if err != nil {
		return 0, err
	}
	return t.PIDOf(target.Process().Group().ID()), nil
}

func getsid(t *kernel.Task, pid kernel.PID) (kernel.PID, error) {
	target, err := taskOrSelf(t, pid)
	if err != nil {
		return 0, err
	}
	return t.PIDOf(target.Process().Session().ID()), nil
}

func setpgid(t *kernel.Task, pid, group kernel.PID) (int, error) {
	if pid == 0 {
		pid = t.Process().PID()
	}
	if group == 0 {
		group = pid
	}
	if group < 0 {
		return 0, unix.EINVAL
	}
	return 0, t.Process().SetGroup(pid, group)
}

func setsid(t *kernel.Task) (kernel.PID, error) {
	return t.Process().PID(), t.Process().NewSession()
}
