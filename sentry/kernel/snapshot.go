package kernel

import (
	"time"

	"golang.org/x/sys/unix"
)

// TaskState is a task's state, as /proc prints it.
type TaskState byte

// The states.
const (
	Running  TaskState = 'R'
	Sleeping TaskState = 'S'
	Stopped  TaskState = 'T'
	Traced   TaskState = 't'
	Zombie   TaskState = 'Z'
)

// A Snapshot is what /proc shows of a task at one moment.
type Snapshot struct {
	Name                             string
	State                            TaskState
	TID, PID, Parent, Group, Session *ID
	Threads                          int
	Started                          time.Time
	ExitSignal                       unix.Signal
	ExitStatus                       unix.WaitStatus

	Pending, SharedPending, Blocked, Ignored, Caught SignalSet
	QueuedSignals                                    int
}

// Snapshot describes the task. Anyone may call it.
func (t *Task) Snapshot() Snapshot {
	p := t.process
	t.kernel.mu.RLock()
	defer t.kernel.mu.RUnlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	s := Snapshot{
		Name: t.name, State: Running, Threads: len(p.tasks), Started: t.started,
		TID: t.ID(), PID: p.id, Parent: p.parentID(), Group: p.group.id, Session: p.group.session.id,
		ExitSignal: p.exitSignal, ExitStatus: p.status,
		Pending: t.pending.signals(), SharedPending: p.pending.signals(), Blocked: t.mask &^ t.awaited,
		QueuedSignals: p.queued,
	}
	s.Ignored, s.Caught = p.actions.summary()
	if t == p.leader {
		s.Started = p.started
	}
	if p.leader.exited {
		s.Threads++
	}
	switch tr := t.trace.Load(); {
	case t.exited && (len(p.tasks) > 0 || p.zombie.Load()):
		s.State = Zombie
	case tr != nil && tr.stop != nil && !tr.stop.over:
		s.State = Traced
	case t.stopped && tr == nil:
		s.State = Stopped
	case t.asleep():
		s.State = Sleeping
	}
	return s
}
