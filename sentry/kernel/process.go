package kernel

import (
	"cmp"
	"container/list"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A Process is a group of threads.
type Process struct {
	kernel  *Kernel
	id      *ID
	started time.Time

	container *Container
	program   atomic.Pointer[string]
	// unobserved hides it, and its descendants, from the container's Observer.
	unobserved bool
	// held is set while a spawned process waits for Start.
	held atomic.Bool
	// oomKilled is set if it was killed for its container's lack of memory.
	oomKilled atomic.Bool
	// lost is set if the platform has lost one of its threads.
	lost atomic.Bool

	// protected is set for an init that takes only the signals it handles.
	protected bool
	// done is closed when a spawned process exits. Others have none.
	done chan struct{}

	limits      atomic.Pointer[Limits]
	secrecy     atomic.Pointer[secrecy]
	zombie      atomic.Bool // set under both locks
	signalled   vfs.Events  // a signal became pending in some thread
	stateEvents vfs.Events  // the process or a thread exited, or was reaped

	timers processTimers
	parked parkedAlarms
	ledger ledger

	// Guarded by Kernel.mu.
	parent     *Process // nil if the parent is outside the sandbox
	creator    *Task    // the thread of parent that counts as the parent
	sibling    *list.Element
	children   list.List // of *Process, oldest first
	waiters    []*Task   // asleep in wait4
	group      *ProcessGroup
	exitSignal unix.Signal
	execs      uint64 // counts execve, from the parent's count at fork
	// parentExecs is the parent's execs when exitSignal was chosen.
	parentExecs uint64
	hasExeced   bool
	adopted     bool // the parent that made it has exited
	subreaper   bool
	// hasTerminal is whether the session's terminal is this process's too.
	hasTerminal bool
	tracing     traceLinks

	mu      sync.Mutex
	leader  *Task   // changed under Kernel.mu too
	tasks   []*Task // those that have not exited
	forking []*Task
	actions *actionTable
	pending signalQueue
	queued  int // signals with details, in all of the process's queues
	// nextTarget is where the search for a thread to take a signal starts.
	nextTarget int
	stop       stopState
	// execer waits for its sibling threads to exit.
	execer *Task
	core   *coreDump
	// hurried is set by a SIGKILL that finds the process dying already.
	hurried bool
	// dying is set once every thread has been told to exit with status.
	dying       bool
	status      unix.WaitStatus
	exitedCPU   platform.CPUTime
	childrenCPU platform.CPUTime
}

// ID names the process in every namespace.
func (p *Process) ID() *ID { return p.id }

// PID is the process's number in its own PID namespace.
func (p *Process) PID() PID { return p.id.own() }

// Reaped reports whether the process is gone, so that its number may be another's.
func (p *Process) Reaped() bool { return p.id.gone.Load() }

// ParentPID is the number of the parent, or 0 if that is outside the process's namespace.
func (p *Process) ParentPID() PID { return p.ParentID().In(p.id.ns) }

// ParentID is nil if the parent is outside the sandbox.
func (p *Process) ParentID() *ID {
	p.kernel.mu.RLock()
	defer p.kernel.mu.RUnlock()
	return p.parentID()
}

func (p *Process) parentID() *ID {
	if p.parent == nil {
		return nil
	}
	return p.parent.id
}

// Leader is the task whose id is the process's. It may have exited.
func (p *Process) Leader() *Task {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.leader
}

// Tasks lists the leader and the other live threads, in order of id.
func (p *Process) Tasks() []*Task {
	p.mu.Lock()
	tasks := slices.Clone(p.tasks)
	if p.leader.exited {
		tasks = append(tasks, p.leader)
	}
	p.mu.Unlock()
	slices.SortFunc(tasks, func(a, b *Task) int { return cmp.Compare(a.TID(), b.TID()) })
	return tasks
}

// Children lists the processes that p can wait for, oldest first.
func (p *Process) Children() []*Process {
	p.kernel.mu.RLock()
	defer p.kernel.mu.RUnlock()
	return p.childList()
}

func (p *Process) childList() []*Process {
	children := make([]*Process, 0, p.children.Len())
	for e := p.children.Front(); e != nil; e = e.Next() {
		children = append(children, e.Value.(*Process))
	}
	return children
}

// Subreaper reports whether the process adopts its orphaned descendants.
func (p *Process) Subreaper() bool {
	p.kernel.mu.RLock()
	defer p.kernel.mu.RUnlock()
	return p.subreaper
}

// SetSubreaper changes Subreaper.
func (p *Process) SetSubreaper(on bool) {
	p.kernel.mu.Lock()
	defer p.kernel.mu.Unlock()
	p.subreaper = on
}

// addTask makes t a thread of p. The caller holds both locks.
func (p *Process) addTask(t *Task) {
	t.index = len(p.tasks)
	p.tasks = append(p.tasks, t)
	t.ID().task = t
}

// removeTask takes t off the live threads. The caller holds p.mu.
func (p *Process) removeTask(t *Task) {
	last := len(p.tasks) - 1
	p.tasks[t.index] = p.tasks[last]
	p.tasks[t.index].index = t.index
	p.tasks[last] = nil
	p.tasks = p.tasks[:last]
}

// adopt makes child a child of the thread creator. The caller holds Kernel.mu.
func (p *Process) adopt(child *Process, creator *Task) {
	child.parent, child.creator = p, creator
	child.sibling = p.children.PushBack(child)
	creator.hasChildren = true
}
