package syscalls

import (
	"time"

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
		call2(unix.SYS_GETRUSAGE, getrusage).partial(partOfUsage),
		call1(unix.SYS_TIMES, times),
	}
}

const partOfUsage = "page faults and preemptions are counted once a program has ended; block operations are not"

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

func rusageOf(used kernel.Usage) unix.Rusage {
	return unix.Rusage{
		Utime: asTimeval(used.CPU.User), Stime: asTimeval(used.CPU.System), Maxrss: int64(used.PeakResident >> 10),
		Minflt: int64(used.MinorFaults), Majflt: int64(used.MajorFaults), Nvcsw: int64(used.Sleeps), Nivcsw: int64(used.Preemptions),
	}
}

// storeUsage is for a wait, which takes longer if the caller wants the figures.
func storeUsage(t *kernel.Task, out guest.Ptr[unix.Rusage], report kernel.ChildReport) error {
	if out == 0 {
		return nil
	}
	return out.Store(t, rusageOf(t.UsageIn(report)))
}

func getrusage(t *kernel.Task, who int32, out guest.Ptr[unix.Rusage]) (int, error) {
	var used kernel.Usage
	switch who {
	case unix.RUSAGE_SELF:
		used = t.ProcessUsage()
	case unix.RUSAGE_CHILDREN:
		used = t.ChildrenUsage()
	case unix.RUSAGE_THREAD:
		used = t.ThreadUsage()
	default:
		return 0, unix.EINVAL
	}
	return 0, out.Store(t, rusageOf(used))
}

func times(t *kernel.Task, out guest.Ptr[unix.Tms]) (int64, error) {
	ticks := func(d time.Duration) int64 { return int64(d / kernel.ClockTick) }
	own, children := t.Process().CPUTime(), t.Process().ChildrenCPUTime()
	return ticks(kernel.Monotonic.Now()), out.StoreIfSet(t, unix.Tms{
		Utime: ticks(own.User), Stime: ticks(own.System),
		Cutime: ticks(children.User), Cstime: ticks(children.System),
	})
}
