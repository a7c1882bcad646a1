package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func usageCalls() []entry {
	return []entry{
		call2(unix.SYS_GETRUSAGE, getrusage).partial(partOfUsage),
		call1(unix.SYS_TIMES, times),
	}
}

const partOfUsage = "page faults and preemptions are counted once a program has ended; block operations are not"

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
	own, children := t.Process().CPUTime(), t.Process().ChildrenCPUTime()
	return kernel.Ticks(kernel.Monotonic.Now()), out.StoreIfSet(t, unix.Tms{
		Utime: kernel.Ticks(own.User), Stime: kernel.Ticks(own.System),
		Cutime: kernel.Ticks(children.User), Cstime: kernel.Ticks(children.System),
	})
}
