package syscalls

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func schedAttrCalls() []entry {
	return []entry{
		call3(unix.SYS_SCHED_SETATTR, schedSetattr).partial(onlyRecorded + "; SCHED_DEADLINE returns EPERM, and clamping EOPNOTSUPP"),
		call4(unix.SYS_SCHED_GETATTR, schedGetattr),
	}
}

// The sizes of struct sched_attr without and with the clamps.
const firstSchedAttrSize, schedAttrSize = 48, uint32(unsafe.Sizeof(unix.SchedAttr{}))

func loadSchedAttr(t *kernel.Task, in guest.Ptr[unix.SchedAttr]) (unix.SchedAttr, error) {
	size, err := guest.Ptr[uint32](in).Load(t)
	if err != nil {
		return unix.SchedAttr{}, err
	}
	if size == 0 {
		size = firstSchedAttrSize
	}
	attr, err := in.LoadExtensible(t, uint64(size), firstSchedAttrSize)
	switch {
	case err == unix.EINVAL, err == unix.E2BIG:
		_ = guest.Ptr[uint32](in).Store(t, schedAttrSize) // the error stands either way
		return attr, unix.E2BIG
	case err == nil && (int32(attr.Policy) < 0 || attr.Flags&unix.SCHED_FLAG_UTIL_CLAMP != 0 && size < schedAttrSize):
		return attr, unix.EINVAL
	}
	return attr, err
}

func schedSetattr(t *kernel.Task, tid kernel.PID, in guest.Ptr[unix.SchedAttr], flags uint32) (int, error) {
	if in == 0 || tid < 0 || flags != 0 {
		return 0, unix.EINVAL
	}
	attr, err := loadSchedAttr(t, in)
	if err != nil {
		return 0, err
	}
	target, err := taskOrSelf(t, tid)
	if err != nil {
		return 0, err
	}
	now := target.Attributes()
	policy, priority, nice := kernel.SchedPolicy(attr.Policy), int32(attr.Priority), min(max(attr.Nice, kernel.MinNice), kernel.MaxNice)
	if attr.Flags&unix.SCHED_FLAG_RESET_ON_FORK != 0 {
		policy |= unix.SCHED_RESET_ON_FORK
	}
	if attr.Flags&unix.SCHED_FLAG_KEEP_POLICY != 0 {
		policy = now.Policy
	}
	if attr.Flags&unix.SCHED_FLAG_KEEP_PARAMS != 0 {
		priority, nice = now.Priority, now.Nice
	}
	if base := policy.Base(); base != unix.SCHED_NORMAL && base != unix.SCHED_BATCH {
		nice = now.Nice
	}
	switch {
	case attr.Flags&^unix.SCHED_FLAG_ALL != 0, attr.Policy&unix.SCHED_RESET_ON_FORK != 0:
		return 0, unix.EINVAL
	case policy.Base() == unix.SCHED_DEADLINE && priority == 0 && validDeadline(attr):
		return 0, unix.EPERM // the host would not keep the promise
	}
	if err := t.CheckSchedule(target, policy, priority); err != nil {
		return 0, err
	}
	switch {
	case nice < now.Nice && !t.MayLowerNice(target, nice):
		return 0, unix.EPERM
	case attr.Flags&unix.SCHED_FLAG_UTIL_CLAMP != 0:
		return 0, unix.EOPNOTSUPP
	case attr.Flags&unix.SCHED_FLAG_KEEP_PARAMS != 0:
		policy = now.Policy.Base() | policy&unix.SCHED_RESET_ON_FORK
	}
	target.UpdateAttributes(func(a *kernel.Attributes) { a.Policy, a.Priority, a.Nice = policy, priority, nice })
	return 0, nil
}

func validDeadline(attr unix.SchedAttr) bool {
	const shortestRuntime = 1 << 10
	return attr.Runtime >= shortestRuntime && attr.Deadline >= attr.Runtime && (attr.Period == 0 || attr.Period >= attr.Deadline)
}

func schedGetattr(t *kernel.Task, tid kernel.PID, out guest.Addr, size, flags uint32) (int, error) {
	if out == 0 || size < firstSchedAttrSize || size > platform.PageSize || flags != 0 {
		return 0, unix.EINVAL
	}
	target, err := scheduledTask(t, tid)
	if err != nil {
		return 0, err
	}
	now := target.Attributes()
	attr := unix.SchedAttr{Size: min(size, schedAttrSize), Policy: uint32(now.Policy.Base()), Priority: uint32(now.Priority)}
	if now.Policy&unix.SCHED_RESET_ON_FORK != 0 {
		attr.Flags = unix.SCHED_FLAG_RESET_ON_FORK
	}
	if now.Priority == 0 {
		attr.Nice = now.Nice
	}
	_, err = t.CopyOut(out, guest.Bytes(&attr)[:attr.Size])
	return 0, err
}
