package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// onlyRecorded is the limit of every call that would steer a scheduler.
const onlyRecorded = "the setting is checked, kept and inherited, but the host schedules all guest threads alike"

func priorityCalls() []entry {
	return []entry{
		call2(unix.SYS_GETPRIORITY, getpriority),
		call3(unix.SYS_SETPRIORITY, setpriority).partial(onlyRecorded),
		call2(unix.SYS_IOPRIO_GET, ioprioGet),
		call3(unix.SYS_IOPRIO_SET, ioprioSet).partial(onlyRecorded),
	}
}

// A priorityScope is one of unix.PRIO_*.
type priorityScope int32

// tasks returns the threads that who names, of which there is at least one. A
// who of 0 is the caller's own.
func (scope priorityScope) tasks(t *kernel.Task, who int32) ([]*kernel.Task, error) {
	var member func(*kernel.Task) bool
	switch scope {
	case unix.PRIO_PROCESS:
		task, err := taskOrSelf(t, kernel.PID(who))
		return []*kernel.Task{task}, err
	case unix.PRIO_PGRP:
		group := t.Process().Group()
		if who != 0 {
			group = t.PIDNamespace().ProcessGroup(kernel.PID(who))
		}
		member = func(other *kernel.Task) bool { return other.Process().Group() == group }
	case unix.PRIO_USER:
		user := t.Credentials().RealUID
		if who != 0 {
			user, _ = t.UserNamespace().KernelUID(auth.UID(who))
		}
		member = func(other *kernel.Task) bool { return other.Credentials().RealUID == user }
	default:
		return nil, unix.EINVAL
	}
	var tasks []*kernel.Task
	for _, p := range t.PIDNamespace().Processes() {
		for _, task := range p.Tasks() {
			if member(task) {
				tasks = append(tasks, task)
			}
		}
	}
	if tasks == nil {
		return nil, unix.ESRCH
	}
	return tasks, nil
}

func getpriority(t *kernel.Task, scope priorityScope, who int32) (int32, error) {
	tasks, err := scope.tasks(t, who)
	if err != nil {
		return 0, err
	}
	var highest int32
	for _, task := range tasks {
		highest = max(highest, kernel.NiceRank(task.Attributes().Nice))
	}
	return highest, nil
}

// setpriority changes the threads that it may, and reports the last refusal.
func setpriority(t *kernel.Task, scope priorityScope, who, nice int32) (int, error) {
	tasks, err := scope.tasks(t, who)
	if err != nil {
		return 0, err
	}
	nice = min(max(nice, kernel.MinNice), kernel.MaxNice)
	for _, task := range tasks {
		switch {
		case !t.MayReschedule(task):
			err = unix.EPERM
		case nice < task.Attributes().Nice && !t.MayLowerNice(task, nice):
			err = unix.EACCES
		default:
			task.UpdateAttributes(func(a *kernel.Attributes) { a.Nice = nice })
		}
	}
	return 0, err
}

// The parts of a kernel.IOPriority.
const (
	ioClassShift = 13
	ioLevelMask  = 7

	ioClassNone     = 0
	ioClassRealTime = 1
	ioClassIdle     = 3

	// ioScopeBase is added to a priorityScope in the ioprio calls.
	ioScopeBase = 1
)

// ioprioGet reports the lowest value, which is the highest priority.
func ioprioGet(t *kernel.Task, scope priorityScope, who int32) (kernel.IOPriority, error) {
	tasks, err := (scope - ioScopeBase).tasks(t, who)
	if err != nil {
		return 0, err
	}
	best := tasks[0].Attributes().IOPriority
	for _, task := range tasks[1:] {
		best = min(best, task.Attributes().IOPriority)
	}
	return best, nil
}

func ioprioSet(t *kernel.Task, scope priorityScope, who int32, priority kernel.IOPriority) (int, error) {
	c := t.Credentials()
	switch class := uint16(priority) >> ioClassShift; {
	case class > ioClassIdle, class == ioClassNone && priority&ioLevelMask != 0:
		return 0, unix.EINVAL
	case class == ioClassRealTime && !c.Can(unix.CAP_SYS_NICE) && !c.Can(unix.CAP_SYS_ADMIN):
		return 0, unix.EPERM
	}
	tasks, err := (scope - ioScopeBase).tasks(t, who)
	if err != nil {
		return 0, err
	}
	for _, task := range tasks {
		if owner := task.Credentials().RealUID; owner != c.RealUID && owner != c.EffectiveUID && !c.Can(unix.CAP_SYS_NICE) {
			return 0, unix.EPERM
		}
		task.UpdateAttributes(func(a *kernel.Attributes) { a.IOPriority = kernel.IOPriority(uint16(priority)) })
	}
	return 0, nil
}
