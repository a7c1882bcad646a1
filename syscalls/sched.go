package syscalls

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func schedCalls() []entry {
	return []entry{
		call0(unix.SYS_SCHED_YIELD, schedYield).partial("returns at once; the host decides who runs meanwhile"),
		call1(unix.SYS_SCHED_GETSCHEDULER, schedGetscheduler),
		call3(unix.SYS_SCHED_SETSCHEDULER, schedSetscheduler).partial(onlyRecorded),
		call2(unix.SYS_SCHED_GETPARAM, schedGetparam),
		call2(unix.SYS_SCHED_SETPARAM, schedSetparam).partial(onlyRecorded),
		call1(unix.SYS_SCHED_GET_PRIORITY_MIN, schedGetPriorityMin),
		call1(unix.SYS_SCHED_GET_PRIORITY_MAX, schedGetPriorityMax),
		call2(unix.SYS_SCHED_RR_GET_INTERVAL, schedRRGetInterval).partial("policies other than SCHED_RR report no time slice"),
	}
}

// schedYield has no queue to go to the back of: the host schedules guest threads.
func schedYield(*kernel.Task) (int, error) { return 0, nil }

const roundRobinSlice = 100 * time.Millisecond

func schedGetPriorityMin(_ *kernel.Task, policy kernel.SchedPolicy) (int32, error) {
	lowest, _, err := policy.Priorities()
	return lowest, err
}

func schedGetPriorityMax(_ *kernel.Task, policy kernel.SchedPolicy) (int32, error) {
	_, highest, err := policy.Priorities()
	return highest, err
}

func scheduledTask(t *kernel.Task, tid kernel.PID) (*kernel.Task, error) {
	if tid < 0 {
		return nil, unix.EINVAL
	}
	return taskOrSelf(t, tid)
}

func schedGetscheduler(t *kernel.Task, tid kernel.PID) (kernel.SchedPolicy, error) {
	target, err := scheduledTask(t, tid)
	if err != nil {
		return 0, err
	}
	return target.Attributes().Policy, nil
}

func schedGetparam(t *kernel.Task, tid kernel.PID, out guest.Ptr[int32]) (int, error) {
	if out == 0 {
		return 0, unix.EINVAL
	}
	target, err := scheduledTask(t, tid)
	if err != nil {
		return 0, err
	}
	return 0, out.Store(t, target.Attributes().Priority)
}

func schedSetscheduler(t *kernel.Task, tid kernel.PID, policy kernel.SchedPolicy, in guest.Ptr[int32]) (int, error) {
	if policy < 0 || in == 0 {
		return 0, unix.EINVAL
	}
	target, err := scheduledTask(t, tid)
	if err != nil {
		return 0, err
	}
	priority, err := in.Load(t)
	if err != nil {
		return 0, err
	}
	if err := t.CheckSchedule(target, policy, priority); err != nil {
		return 0, err
	}
	target.UpdateAttributes(func(a *kernel.Attributes) { a.Policy, a.Priority = policy, priority })
	return 0, nil
}

func schedSetparam(t *kernel.Task, tid kernel.PID, in guest.Ptr[int32]) (int, error) {
	policy, err := schedGetscheduler(t, tid)
	if err != nil {
		return 0, err
	}
	return schedSetscheduler(t, tid, policy, in)
}

func schedRRGetInterval(t *kernel.Task, tid kernel.PID, out returned[unix.Timespec]) (int, error) {
	policy, err := schedGetscheduler(t, tid)
	if err != nil {
		return 0, err
	}
	var slice time.Duration
	if policy.Base() == unix.SCHED_RR {
		slice = roundRobinSlice
	}
	return 0, out.Store(t, asTimespec(slice))
}
