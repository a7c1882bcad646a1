package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// MayInspect reports whether t may look into other, by the rules of ptrace.
// Anyone may call it.
func (t *Task) MayInspect(other *Task) bool {
	c := t.Credentials()
	return t.mayLookInto(other, c, c.FSUID, c.FSGID, c.Effective)
}

// MayAttach is MayInspect for what goes by the real ids: all but the files of
// /proc and a few calls like them. Anyone may call it.
func (t *Task) MayAttach(other *Task) bool {
	c := t.Credentials()
	return t.mayLookInto(other, c, c.RealUID, c.RealGID, c.Permitted)
}

func (t *Task) mayLookInto(other *Task, c *auth.Credentials, uid auth.UID, gid auth.GID, capabilities auth.CapSet) bool {
	o := other.Credentials()
	if t.process == other.process {
		return true
	} else if other.process.unobserved && !t.process.unobserved {
		return false // It could be made to act for t, beyond traces and experiments.
	}
	same := o.IsOnly(uid, gid) && c.UserNamespace == o.UserNamespace && o.Permitted.Within(capabilities)
	return (same || c.CanIn(o.UserNamespace, unix.CAP_SYS_PTRACE)) &&
		(other.process.Dumpable() || c.CanIn(other.process.MemoryOwner(), unix.CAP_SYS_PTRACE))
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

// HoldMemoryOf is HoldMemory for another task. Unless the two share their memory, may
// has to allow it. It fails with unix.ESRCH or unix.EPERM.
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

// Shareable is what clone can leave in common between two tasks. The fields are
// not held, and are only for comparing.
type Shareable struct {
	Memory         *mm.AddressSpace
	Files          *vfs.FDTable
	FS             *vfs.Context
	SignalHandlers *actionTable
	SemaphoreUndo  *undoSlot
}

// Shareable returns the task's. Anyone may call it.
func (t *Task) Shareable() Shareable {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	return Shareable{Memory: t.memory, Files: t.files, FS: t.fs, SignalHandlers: t.process.actions, SemaphoreUndo: t.undo.Load()}
}
