package kernel

import (
	"cmp"
	"iter"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// PID is the number of a task, a process, a process group or a session in one
// PID namespace.
type PID int32

const (
	// MaxPID is the value of kernel.pid_max: every number is below it.
	MaxPID PID = 1 << 22

	// MaxTasks bounds the tasks of a kernel, zombies included.
	MaxTasks = 16384

	// MaxPIDNesting is how many PID namespaces can lie below the kernel's first,
	// one inside another.
	MaxPIDNesting = 32

	initPID PID = 1

	// firstReusedPID is where numbers start again after MaxPID.
	firstReusedPID PID = 300
)

// An ID names a task, and the process, group and session that it leads, in all
// namespaces at once. It keeps its numbers after they have gone, so it is what to
// remember of a process that another will ask about.
type ID struct {
	ns *PIDNamespace
	// numbers has one for each level of namespace, outermost first.
	numbers []PID
	few     [2]PID // the usual backing of numbers

	gone       atomic.Bool     // its task has exited and been reaped
	exitStatus unix.WaitStatus // set before gone

	// Guarded by Kernel.mu. The numbers are free again once all are unset.
	counted bool // as a task, which may be still in the making
	task    *Task
	group   *ProcessGroup
	session *Session
}

// In returns the number in ns. It is 0 if ns cannot see it, or id is nil.
func (id *ID) In(ns *PIDNamespace) PID {
	if id == nil || id.ns != ns && !ns.Contains(id.ns) {
		return 0
	}
	return id.numbers[ns.level]
}

// PIDFor implements vfs.Holder.
func (id *ID) PIDFor(c vfs.Caller) int32 {
	if t, ok := c.(*Task); ok {
		return int32(t.PIDOf(id))
	}
	return int32(id.numbers[0])
}

func (id *ID) own() PID { return id.numbers[id.ns.level] }

// Task returns the task that has the ID now, or nil.
func (id *ID) Task() *Task {
	if id == nil {
		return nil
	}
	id.ns.kernel.mu.RLock()
	defer id.ns.kernel.mu.RUnlock()
	return id.task
}

// Process returns the process that has the ID now, which may be a zombie, or nil.
func (id *ID) Process() *Process {
	if t := id.Task(); t != nil && t.process.id == id {
		return t.process
	}
	return nil
}

// Group returns the process group that has the ID now, or nil.
func (id *ID) Group() *ProcessGroup {
	if id == nil {
		return nil
	}
	id.ns.kernel.mu.RLock()
	defer id.ns.kernel.mu.RUnlock()
	return id.group
}

// process is Process for a caller that holds Kernel.mu.
func (id *ID) process() *Process {
	if id != nil && id.task != nil && id.task.process.id == id {
		return id.task.process
	}
	return nil
}

// A PIDNamespace numbers the tasks that are in it or below it.
type PIDNamespace struct {
	namespace
	kernel *Kernel
	parent *PIDNamespace
	level  int

	// Guarded by Kernel.mu.
	ids   map[PID]*ID // while there are any, they have a reference
	tasks int         // zombies and tasks in the making included
	last  PID
	init  *Process
	// ended is set once init has exited: no task may be made after that.
	ended bool
	// emptied is set while init waits for the others to go, to become a zombie.
	emptied func()
}

// NewPIDNamespace returns one below parent, for the caller to Release. The first
// process in it is its init.
func (k *Kernel) NewPIDNamespace(maker *auth.Credentials, parent *PIDNamespace) (*PIDNamespace, error) {
	if parent.level >= MaxPIDNesting {
		return nil, unix.ENOSPC
	}
	ns := &PIDNamespace{kernel: k, parent: parent, level: parent.level + 1, ids: map[PID]*ID{}}
	if err := ns.begin(k, PIDKind, maker); err != nil {
		return nil, err
	}
	parent.Hold()
	ns.end = parent.Release
	return ns, nil
}

// PIDNamespace is the first one, which sees every task.
func (k *Kernel) PIDNamespace() *PIDNamespace { return k.first.PID }

// Kernel is the namespace's kernel.
func (ns *PIDNamespace) Kernel() *Kernel { return ns.kernel }

// Parent is nil for the kernel's first.
func (ns *PIDNamespace) Parent() *PIDNamespace { return ns.parent }

// Contains reports whether other is ns or lies below it.
func (ns *PIDNamespace) Contains(other *PIDNamespace) bool {
	for other.level > ns.level {
		other = other.parent
	}
	return other == ns
}

// ID returns what a number stands for, or nil.
func (ns *PIDNamespace) ID(number PID) *ID {
	ns.kernel.mu.RLock()
	defer ns.kernel.mu.RUnlock()
	return ns.ids[number]
}

// Task returns the task with a number, or nil. A process's leader can be found
// until the process is reaped.
func (ns *PIDNamespace) Task(tid PID) *Task {
	ns.kernel.mu.RLock()
	defer ns.kernel.mu.RUnlock()
	if id := ns.ids[tid]; id != nil {
		return id.task
	}
	return nil
}

// Process returns the process with a number, which may be a zombie, or nil.
func (ns *PIDNamespace) Process(pid PID) *Process { return ns.ID(pid).Process() }

// ProcessGroup returns the group with a number, or nil.
func (ns *PIDNamespace) ProcessGroup(number PID) *ProcessGroup { return ns.ID(number).Group() }

// Processes lists all that ns sees, in order of number.
func (ns *PIDNamespace) Processes() []*Process {
	ns.kernel.mu.RLock()
	defer ns.kernel.mu.RUnlock()
	return ns.sorted(ns.processes)
}

// processes yields all that ns sees. The caller holds Kernel.mu.
func (ns *PIDNamespace) processes(yield func(*Process) bool) {
	for _, id := range ns.ids {
		if p := id.process(); p != nil && !yield(p) {
			return
		}
	}
}

func (ns *PIDNamespace) sorted(processes iter.Seq[*Process]) []*Process {
	return slices.SortedFunc(processes, func(a, b *Process) int { return cmp.Compare(a.id.In(ns), b.id.In(ns)) })
}

// Init is the namespace's first process, or nil if it has had none.
func (ns *PIDNamespace) Init() *Process {
	ns.kernel.mu.RLock()
	defer ns.kernel.mu.RUnlock()
	return ns.init
}

// TaskCount is the number of tasks that ns sees, zombies included.
func (ns *PIDNamespace) TaskCount() int {
	ns.kernel.mu.RLock()
	defer ns.kernel.mu.RUnlock()
	return ns.tasks
}

// LastPID is the number that was given out last.
func (ns *PIDNamespace) LastPID() PID {
	ns.kernel.mu.RLock()
	defer ns.kernel.mu.RUnlock()
	return ns.last
}

// SetLastPID makes the search for the next number start after last.
func (ns *PIDNamespace) SetLastPID(last PID) {
	ns.kernel.mu.Lock()
	defer ns.kernel.mu.Unlock()
	ns.last = last
}

// hasEnded reports whether the init of ns, or of one above, has exited. The
// caller holds Kernel.mu.
func (ns *PIDNamespace) hasEnded() bool {
	return ns.ended || ns.parent != nil && ns.parent.hasEnded()
}

// reserveID sets numbers aside for a new task in ns. chosen, innermost first, are
// those that it must have. The caller holds Kernel.mu.
func (ns *PIDNamespace) reserveID(chosen []PID) (*ID, error) {
	switch {
	case ns.hasEnded():
		return nil, unix.ENOMEM
	case ns.kernel.first.PID.tasks >= MaxTasks:
		return nil, unix.EAGAIN
	}
	for i, in := 0, ns; i < len(chosen); i, in = i+1, in.parent {
		switch {
		case chosen[i] != initPID && len(in.ids) == 0:
			return nil, unix.EINVAL
		case in.ids[chosen[i]] != nil:
			return nil, unix.EEXIST
		}
	}
	id := &ID{ns: ns, counted: true}
	id.numbers = slices.Grow(id.few[:0], ns.level+1)[:ns.level+1]
	for in := ns; in != nil; in = in.parent {
		if depth := ns.level - in.level; depth < len(chosen) {
			id.numbers[in.level] = chosen[depth]
		} else {
			id.numbers[in.level] = in.nextNumber()
		}
		if len(in.ids) == 0 {
			in.Hold()
		}
		in.ids[id.numbers[in.level]] = id
		in.tasks++
	}
	return id, nil
}

func (ns *PIDNamespace) nextNumber() PID {
	if len(ns.ids) == 0 && ns.parent != nil {
		ns.last = 0 // an earlier try at making init may have failed
	}
	// Each task keeps at most three numbers in use, so a free one exists.
	for {
		if ns.last++; ns.last >= MaxPID {
			ns.last = firstReusedPID
		}
		if ns.ids[ns.last] == nil {
			return ns.last
		}
	}
}

// releaseTask undoes reserveID. The caller holds Kernel.mu. If the task was the
// last of its process it holds no Process.mu, since an init may be waiting for it.
func (id *ID) releaseTask() {
	if t := id.task; t != nil {
		if id.exitStatus = t.exitStatus; id == t.process.id {
			id.exitStatus = t.process.status // which a zombie's no longer changes
		}
		id.gone.Store(true)
		t.process.stateEvents.Notify(waiter.ReadableEvents | waiter.EventHUp)
	}
	id.task, id.counted = nil, false
	id.freeIfUnused()
	for ns := id.ns; ns != nil; ns = ns.parent {
		ns.tasks--
	}
	for ns := id.ns; ns != nil; ns = ns.parent {
		ns.noteIfEmptied()
	}
}

func (ns *PIDNamespace) noteIfEmptied() {
	if emptied := ns.emptied; emptied != nil && ns.tasks == 1 {
		ns.emptied = nil
		emptied()
	}
}

func (id *ID) freeIfUnused() {
	if id.counted || id.group != nil || id.session != nil {
		return
	}
	for ns := id.ns; ns != nil; ns = ns.parent {
		if delete(ns.ids, id.numbers[ns.level]); len(ns.ids) == 0 {
			ns.Release() // closes no file
		}
	}
}

// PIDNamespace is the one that the task is in. Anyone may call it.
func (t *Task) PIDNamespace() *PIDNamespace { return t.process.id.ns }

// PIDNamespace is the one that the process is in.
func (p *Process) PIDNamespace() *PIDNamespace { return p.id.ns }

// PIDOf returns the number that t knows id by, or 0. Anyone may call it.
func (t *Task) PIDOf(id *ID) PID { return id.In(t.PIDNamespace()) }
