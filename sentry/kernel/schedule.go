package kernel

import "golang.org/x/sys/unix"

// The host schedules all guest threads alike. These are Linux's rules for who may
// change the Attributes that would steer its own scheduler.

// The range of Attributes.Nice.
const MinNice, MaxNice = -20, 19

// NiceRank is a niceness as getpriority and RLIMIT_NICE count it, from 1 up to 40.
func NiceRank(nice int32) int32 { return MaxNice + 1 - nice }

// An IOPriority is a class in its upper bits and a level in its lowest.
type IOPriority int32

// A SchedPolicy is one of unix.SCHED_*, perhaps with SCHED_RESET_ON_FORK.
type SchedPolicy int32

// Base is the policy without SCHED_RESET_ON_FORK.
func (p SchedPolicy) Base() SchedPolicy { return p &^ unix.SCHED_RESET_ON_FORK }

// Priorities is the range of Attributes.Priority under a Base policy.
func (p SchedPolicy) Priorities() (lowest, highest int32, err error) {
	const maxRealTime = 99
	switch p {
	case unix.SCHED_FIFO, unix.SCHED_RR:
		return 1, maxRealTime, nil
	case unix.SCHED_NORMAL, unix.SCHED_BATCH, unix.SCHED_IDLE, unix.SCHED_DEADLINE:
		return 0, 0, nil
	}
	return 0, 0, unix.EINVAL
}

// MayReschedule reports whether t may change how other is scheduled at all.
func (t *Task) MayReschedule(other *Task) bool {
	c, o := t.Credentials(), other.Credentials()
	return c.CanIn(o.UserNamespace, unix.CAP_SYS_NICE) ||
		(c.EffectiveUID == o.RealUID || c.EffectiveUID == o.EffectiveUID) && o.Permitted.Within(c.Permitted)
}

// MayLowerNice reports whether t may bring other's niceness down to nice.
func (t *Task) MayLowerNice(other *Task, nice int32) bool {
	return t.Credentials().Can(unix.CAP_SYS_NICE) || uint64(NiceRank(nice)) <= other.process.Limit(unix.RLIMIT_NICE).Cur
}

// CheckSchedule decides whether t may give other a policy and a priority. It refuses
// SCHED_DEADLINE, which needs more than those.
func (t *Task) CheckSchedule(other *Task, policy SchedPolicy, priority int32) error {
	lowest, highest, err := policy.Base().Priorities()
	if err != nil || priority < lowest || priority > highest || policy.Base() == unix.SCHED_DEADLINE {
		return unix.EINVAL
	}
	if !t.MayReschedule(other) || !t.Credentials().Can(unix.CAP_SYS_NICE) && t.givesPrecedence(other, policy, priority) {
		return unix.EPERM
	}
	return nil
}

// givesPrecedence reports whether a change is more than other's limits allow.
func (t *Task) givesPrecedence(other *Task, policy SchedPolicy, priority int32) bool {
	now, ceiling := other.Attributes(), other.process.Limit(unix.RLIMIT_RTPRIO).Cur
	changed := policy.Base() != now.Policy.Base()
	return priority > 0 && changed && ceiling == 0 ||
		priority > now.Priority && uint64(priority) > ceiling ||
		now.Policy.Base() == unix.SCHED_IDLE && changed && !t.MayLowerNice(other, now.Nice) ||
		now.Policy&^policy&unix.SCHED_RESET_ON_FORK != 0
}
