package syscalls

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func clockCalls() []entry {
	const hostsClock = "the clock is the host's: setting it returns EPERM, even with CAP_SYS_TIME"
	return []entry{
		call2(unix.SYS_CLOCK_GETTIME, clockGettime).partial("the alarm clocks return EINVAL"),
		call2(unix.SYS_CLOCK_GETRES, clockGetres),
		call2(unix.SYS_CLOCK_SETTIME, clockSettime).partial(hostsClock),
		call2(unix.SYS_GETTIMEOFDAY, gettimeofday),
		call2(unix.SYS_SETTIMEOFDAY, settimeofday).partial(hostsClock),
		call1(unix.SYS_TIME, timeInSeconds),
		call2(unix.SYS_NANOSLEEP, nanosleep),
		call4(unix.SYS_CLOCK_NANOSLEEP, clockNanosleep).partial(lateAfterStep),
	}
}

const lateAfterStep = "a wait for a wall-clock time ends late if the host's clock is stepped forward meanwhile"

// A clockID is one of unix.CLOCK_* or, if negative, a CPU clock: the complement
// of a process or thread id, above three bits that say what is counted.
type clockID int32

const (
	cpuClockKind     = 3
	cpuClockUserOnly = 1
	cpuClockOfFile   = 3
	cpuClockOfThread = 4
)

func (id clockID) find(t *kernel.Task) (kernel.Clock, error) {
	switch id {
	case unix.CLOCK_REALTIME, unix.CLOCK_MONOTONIC, unix.CLOCK_BOOTTIME, unix.CLOCK_TAI,
		unix.CLOCK_MONOTONIC_RAW, unix.CLOCK_REALTIME_COARSE, unix.CLOCK_MONOTONIC_COARSE:
		return kernel.HostClock(id), nil
	case unix.CLOCK_PROCESS_CPUTIME_ID:
		return kernel.CPUClock{Process: t.Process()}, nil
	case unix.CLOCK_THREAD_CPUTIME_ID:
		return kernel.CPUClock{Process: t.Process(), Task: t}, nil
	}
	if id >= 0 || id&cpuClockKind == cpuClockOfFile {
		return nil, unix.EINVAL
	}
	clock := kernel.CPUClock{Process: t.Process(), UserOnly: id&cpuClockKind == cpuClockUserOnly}
	switch owner := kernel.PID(^(id >> 3)); {
	case id&cpuClockOfThread != 0:
		if clock.Task, _ = taskOrSelf(t, owner); clock.Task == nil || clock.Task.Process() != t.Process() {
			return nil, unix.EINVAL
		}
	case owner != 0 && owner != t.TID():
		if clock.Process = t.PIDNamespace().Process(owner); clock.Process == nil {
			return nil, unix.EINVAL
		}
	}
	return clock, nil
}

// findForWaiting is find for a sleep or a timer, which some clocks do not have.
func (id clockID) findForWaiting(t *kernel.Task) (kernel.Clock, error) {
	switch id {
	case unix.CLOCK_MONOTONIC_RAW, unix.CLOCK_REALTIME_COARSE, unix.CLOCK_MONOTONIC_COARSE,
		unix.CLOCK_REALTIME_ALARM, unix.CLOCK_BOOTTIME_ALARM:
		return nil, unix.EOPNOTSUPP
	}
	return id.find(t)
}

func clockGettime(t *kernel.Task, id clockID, out returned[unix.Timespec]) (int, error) {
	clock, err := id.find(t)
	if err != nil {
		return 0, err
	}
	return 0, out.Store(t, asTimespec(clock.Now()))
}

func clockGetres(t *kernel.Task, id clockID, out returned[unix.Timespec]) (int, error) {
	clock, err := id.find(t)
	if err != nil {
		return 0, err
	}
	resolution := asTimespec(time.Nanosecond)
	if host, ok := clock.(kernel.HostClock); ok {
		if err := unix.ClockGetres(int32(host), &resolution); err != nil {
			return 0, err
		}
	}
	return 0, out.StoreIfSet(t, resolution)
}

func clockSettime(t *kernel.Task, id clockID, in guest.Ptr[unix.Timespec]) (int, error) {
	if _, err := id.find(t); err != nil || id > unix.CLOCK_REALTIME {
		return 0, unix.EINVAL
	}
	if _, err := loadDuration(t, in); err != nil {
		return 0, err
	}
	return 0, unix.EPERM
}

// A timezone is struct timezone. The kernel's is always UTC.
type timezone struct{ MinutesWest, DSTKind int32 }

func gettimeofday(t *kernel.Task, out returned[unix.Timeval], zone guest.Ptr[timezone]) (int, error) {
	if err := out.StoreIfSet(t, asTimeval(kernel.HostClock(unix.CLOCK_REALTIME).Now())); err != nil {
		return 0, err
	}
	return 0, zone.StoreIfSet(t, timezone{})
}

func settimeofday(t *kernel.Task, in guest.Ptr[unix.Timeval], _ guest.Ptr[timezone]) (int, error) {
	if in != 0 {
		tv, err := in.Load(t)
		if err != nil {
			return 0, err
		}
		if _, err := timevalDuration(tv); err != nil {
			return 0, err
		}
	}
	return 0, unix.EPERM
}

// timeInSeconds reads the coarse clock, as the vDSO does.
func timeInSeconds(t *kernel.Task, out guest.Ptr[int64]) (int64, error) {
	now := int64(kernel.HostClock(unix.CLOCK_REALTIME_COARSE).Now() / time.Second)
	return now, out.StoreIfSet(t, now)
}

// timerFlags has unix.TIMER_ABSTIME, or unix.TFD_TIMER_*.
type timerFlags uint32

func (f timerFlags) absolute() bool { return f&unix.TIMER_ABSTIME != 0 }

func nanosleep(t *kernel.Task, in guest.Ptr[unix.Timespec], rest timeLeft) (int, error) {
	return clockNanosleep(t, unix.CLOCK_MONOTONIC, 0, in, rest)
}

func clockNanosleep(t *kernel.Task, id clockID, flags timerFlags, in guest.Ptr[unix.Timespec], rest timeLeft) (int, error) {
	if id == unix.CLOCK_THREAD_CPUTIME_ID {
		return 0, unix.EOPNOTSUPP
	}
	clock, err := id.findForWaiting(t)
	if err != nil {
		return 0, err
	}
	requested, err := loadDuration(t, in)
	if err != nil {
		return 0, err
	}
	if cpu, ok := clock.(kernel.CPUClock); ok && cpu.Task == t {
		return 0, unix.EINVAL // it would stand still
	}
	if !flags.absolute() {
		clock = kernel.ClockForIntervals(clock)
		return sleepReportingRest(t, clock, kernel.Later(clock.Now(), requested), guest.Ptr[unix.Timespec](rest))
	}
	if t.SleepUntil(clock, requested) != nil {
		return 0, vfs.ErrRestartNoHandler
	}
	return 0, nil
}

func sleepReportingRest(t *kernel.Task, clock kernel.Clock, due time.Duration, rest guest.Ptr[unix.Timespec]) (int, error) {
	if t.SleepUntil(clock, due) == nil {
		return 0, nil
	}
	left := due - clock.Now()
	if left <= 0 {
		return 0, nil
	}
	if err := rest.StoreIfSet(t, asTimespec(left)); err != nil {
		return 0, err
	}
	return 0, t.RestartWith(func(t *kernel.Task) (int, error) { return sleepReportingRest(t, clock, due, rest) })
}
