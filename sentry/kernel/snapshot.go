package kernel

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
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

// HoldMemory returns the task's address space for the caller to Release, or
// nil if it has none. Anyone may call it.
func (t *Task) HoldMemory() *mm.AddressSpace {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	if t.memory != nil {
		t.memory.Hold()
	}
	return t.memory
}

// HoldMemoryOf is HoldMemory for another task, which may is to allow unless the
// two share it. It fails with unix.ESRCH or unix.EPERM.
func (t *Task) HoldMemoryOf(other *Task, may func(other *Task) bool) (*mm.AddressSpace, error) {
	for {
		memory := other.HoldMemory()
		if memory == nil {
			return nil, unix.ESRCH
		}
		allowed := memory == t.memory || may(other)
		// An execve, to more privilege or to less, makes that a verdict on another program.
		if other.Shareable().Memory != memory {
			memory.Release()
			continue
		}
		if !allowed {
			memory.Release()
			return nil, unix.EPERM
		}
		return memory, nil
	}
}

// HoldFiles returns the task's descriptor table for the caller to Release, or
// nil if it has exited. Anyone may call it.
func (t *Task) HoldFiles() *vfs.FDTable {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	if t.files != nil {
		t.files.Hold()
	}
	return t.files
}

// CurrentFS is FS for anyone to call. It is nil if the task has exited.
func (t *Task) CurrentFS() *vfs.Context {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	return t.fs
}

// MayInspect reports whether t may look into other, by the rules of ptrace.
// Anyone may call it.
func (t *Task) MayInspect(other *Task) bool {
	c := t.Credentials()
	return t.mayLookInto(other, c, c.FSUID, c.FSGID, c.Effective)
}

func (t *Task) mayLookInto(other *Task, c *auth.Credentials, uid auth.UID, gid auth.GID, capabilities auth.CapSet) bool {
	o := other.Credentials()
	if t.process == other.process {
		return true
	}
	same := uid == o.RealUID && uid == o.EffectiveUID && uid == o.SavedUID &&
		gid == o.RealGID && gid == o.EffectiveGID && gid == o.SavedGID &&
		c.UserNamespace == o.UserNamespace && o.Permitted.Within(capabilities)
	return (same || c.CanIn(o.UserNamespace, unix.CAP_SYS_PTRACE)) &&
		(other.process.Dumpable() || c.CanIn(other.process.MemoryOwner(), unix.CAP_SYS_PTRACE))
}

// Contexts yields the root and working directory of every task.
func (k *Kernel) Contexts(yield func(*vfs.Context) bool) {
	for _, p := range k.Processes() {
		for _, t := range p.Tasks() {
			if ctx := t.CurrentFS(); ctx != nil && !yield(ctx) {
				return
			}
		}
	}
}
