package syscalls

import (
	"math/bits"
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
		call3(unix.SYS_SCHED_GETAFFINITY, schedGetaffinity),
		call3(unix.SYS_SCHED_SETAFFINITY, schedSetaffinity),
		call3(unix.SYS_GETCPU, getcpu).partial("reports the first CPU that the thread may use; the vDSO reports the true one"),
	}
}

// schedYield has no queue to go to the back of: the host schedules guest threads.
func schedYield(*kernel.Task) (int, error) { return 0, nil }

// A schedPolicy is one of unix.SCHED_*, perhaps with SCHED_RESET_ON_FORK.
type schedPolicy int32

const (
	maxRealTimePriority = 99
	roundRobinSlice     = 100 * time.Millisecond
)

func (p schedPolicy) base() schedPolicy { return p &^ unix.SCHED_RESET_ON_FORK }

func (p schedPolicy) priorities() (lowest, highest int32, err error) {
	switch p {
	case unix.SCHED_FIFO, unix.SCHED_RR:
		return 1, maxRealTimePriority, nil
	case unix.SCHED_NORMAL, unix.SCHED_BATCH, unix.SCHED_IDLE, unix.SCHED_DEADLINE:
		return 0, 0, nil
	}
	return 0, 0, unix.EINVAL
}

func schedGetPriorityMin(_ *kernel.Task, policy schedPolicy) (int32, error) {
	lowest, _, err := policy.priorities()
	return lowest, err
}

func schedGetPriorityMax(_ *kernel.Task, policy schedPolicy) (int32, error) {
	_, highest, err := policy.priorities()
	return highest, err
}

func scheduledTask(t *kernel.Task, tid kernel.PID) (*kernel.Task, error) {
	if tid < 0 {
		return nil, unix.EINVAL
	}
	return taskOrSelf(t, tid)
}

func schedGetscheduler(t *kernel.Task, tid kernel.PID) (schedPolicy, error) {
	target, err := scheduledTask(t, tid)
	if err != nil {
		return 0, err
	}
	return schedPolicy(target.Attributes().Policy), nil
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

func schedSetscheduler(t *kernel.Task, tid kernel.PID, policy schedPolicy, in guest.Ptr[int32]) (int, error) {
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
	if err := checkSchedule(t, target, policy, priority); err != nil {
		return 0, err
	}
	target.UpdateAttributes(func(a *kernel.Attributes) { a.Policy, a.Priority = int32(policy), priority })
	return 0, nil
}

// checkSchedule refuses SCHED_DEADLINE, which needs more than a priority.
func checkSchedule(t, target *kernel.Task, policy schedPolicy, priority int32) error {
	lowest, highest, err := policy.base().priorities()
	if err != nil || priority < lowest || priority > highest || policy.base() == unix.SCHED_DEADLINE {
		return unix.EINVAL
	}
	if !mayReschedule(t, target) || !t.Credentials().Can(unix.CAP_SYS_NICE) && gainsPrecedence(t, target, policy, priority) {
		return unix.EPERM
	}
	return nil
}

// gainsPrecedence reports whether a change is more than target's limits allow.
func gainsPrecedence(t, target *kernel.Task, policy schedPolicy, priority int32) bool {
	now := target.Attributes()
	old, ceiling := schedPolicy(now.Policy), target.Process().Limit(unix.RLIMIT_RTPRIO).Cur
	changed := policy.base() != old.base()
	return priority > 0 && changed && ceiling == 0 ||
		priority > now.Priority && uint64(priority) > ceiling ||
		old.base() == unix.SCHED_IDLE && changed && !mayLowerNice(t, target, now.Nice) ||
		old&^policy&unix.SCHED_RESET_ON_FORK != 0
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
	if policy.base() == unix.SCHED_RR {
		slice = roundRobinSlice
	}
	return 0, out.Store(t, asTimespec(slice))
}

func affinity(t *kernel.Task) unix.CPUSet {
	return unix.CPUSet(t.Affinity())
}

// schedGetaffinity returns how many bytes it stored: enough words for every CPU.
func schedGetaffinity(t *kernel.Task, tid kernel.PID, size uint32, out guest.Addr) (int, error) {
	const wordSize = 8
	all := t.Kernel().Processors()
	words := len(all)
	for words > 1 && all[words-1] == 0 {
		words--
	}
	if size%wordSize != 0 || int(size) < words*wordSize {
		return 0, unix.EINVAL
	}
	target, err := taskOrSelf(t, tid)
	if err != nil {
		return 0, err
	}
	cpus := affinity(target)
	return t.CopyOut(out, guest.SliceBytes(cpus[:words]))
}

func schedSetaffinity(t *kernel.Task, tid kernel.PID, size uint32, in guest.Addr) (int, error) {
	var cpus unix.CPUSet
	mask := guest.Bytes(&cpus)
	if _, err := t.CopyIn(in, mask[:min(int(size), len(mask))]); err != nil {
		return 0, err
	}
	target, err := taskOrSelf(t, tid)
	if err != nil {
		return 0, err
	}
	if !mayReschedule(t, target) {
		return 0, unix.EPERM
	}
	all := target.Container().Processors()
	for i := range cpus {
		cpus[i] &= all[i]
	}
	if cpus.Count() == 0 {
		return 0, unix.EINVAL
	}
	target.SetAffinity(cpus)
	return 0, nil
}

func getcpu(t *kernel.Task, cpu, node guest.Ptr[uint32], _ guest.Addr) (int, error) {
	cpus := affinity(t)
	first := 0
	for _, word := range cpus {
		if first += bits.TrailingZeros64(uint64(word)); word != 0 {
			break
		}
	}
	if err := cpu.StoreIfSet(t, uint32(first)); err != nil {
		return 0, err
	}
	return 0, node.StoreIfSet(t, 0)
}
