// Package observer traces a container's syscalls, signals and processes, and answers the
// calls that an experiment denies or fakes. It is not an API.
//
// It stands between the kernel and the table of syscalls only while there is a trace or an
// experiment. Every trace of a container gets its events in the same order. A sink that
// falls behind stalls the tasks, and loses no event.
package observer

import (
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/syscalls"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// MaxExecArgs bounds the bytes of a program's arguments that its event has.
const MaxExecArgs = 64 << 10

// maxOpeningArgs is shared by the processes that a trace opens with. A fork has its
// parent's arguments at no cost to the guest.
const maxOpeningArgs = 2 << 20

// A Sink takes the events of a trace.
type Sink interface {
	// Record takes one at a time, and does not keep it.
	Record(e *trace.Event)
	// Pace stalls a task while the sink is far behind.
	Pace(t *kernel.Task)
}

// A Tracer is one trace of a container.
type Tracer struct {
	Sink  Sink
	Only  *Selection
	Start time.Time
}

// record leaves out the part of a call that came before the trace.
func (tr *Tracer) record(e *trace.Event, when time.Time) {
	since, whole := when.Sub(tr.Start), e.Duration
	e.Time, e.Duration = max(since, 0), max(whole+min(since, 0), 0)
	tr.Sink.Record(e)
	e.Duration = whole
}

// An Observer traces one container, and runs its experiment. While it has neither
// to do, the kernel does not know of it.
type Observer struct {
	table      *syscalls.Table
	container  *kernel.Container
	pids       *kernel.PIDNamespace
	experiment *Experiment

	// mu puts the events in an order. Nothing of the kernel's is locked under it.
	mu      sync.Mutex
	tracers atomic.Pointer[[]*Tracer] // replaced under mu
	running runningCalls
}

// New returns the observer of a container whose first process is in pids.
// The experiment may be nil.
func New(table *syscalls.Table, c *kernel.Container, pids *kernel.PIDNamespace, experiment *Experiment) *Observer {
	o := &Observer{table: table, container: c, pids: pids, experiment: experiment}
	o.setTracers(nil)
	return o
}

func (o *Observer) setTracers(tracers []*Tracer) {
	if o.tracers.Store(&tracers); len(tracers) > 0 || o.experiment != nil {
		o.container.SetObserver(o)
	} else {
		o.container.SetObserver(nil)
	}
}

// Attach starts a trace with an Exec for each process that exists, whose arguments
// args returns. It takes in the calls that are waiting.
func (o *Observer) Attach(tr *Tracer, args func(*kernel.Task) []string) {
	processes := o.container.Processes()
	slices.SortFunc(processes, func(a, b *kernel.Process) int { return int(a.ID().In(o.pids) - b.ID().In(o.pids)) })
	var opening []trace.Event
	for _, p := range processes {
		if tasks := p.Tasks(); len(tasks) > 0 && !p.Unobserved() {
			opening = append(opening, o.execEvent(tasks[0], args(tasks[0]), min(MaxExecArgs, maxOpeningArgs/len(processes))))
		}
	}
	o.mu.Lock()
	for i := range opening {
		tr.record(&opening[i], tr.Start)
	}
	for c := o.running.first; c != nil && c.reported; c = c.next {
		c.recordUnfinished(trace.Blocked, tr)
	}
	o.setTracers(append(slices.Clone(*o.tracers.Load()), tr))
	o.mu.Unlock()
	o.container.ShowWaitingCalls()
}

// Detach ends a trace with the calls that have yet to return.
func (o *Observer) Detach(tr *Tracer) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for c := o.running.first; c != nil; c = c.next {
		c.recordUnfinished(trace.Syscall, tr)
	}
	o.setTracers(slices.DeleteFunc(slices.Clone(*o.tracers.Load()), func(other *Tracer) bool { return other == tr }))
}

// identify fills in whose event it is.
func (o *Observer) identify(e *trace.Event, p *kernel.Process, thread *kernel.ID) {
	e.PID, e.TID, e.Program = trace.PID(p.ID().In(o.pids)), trace.PID(thread.In(o.pids)), syscalls.ShownPath(p.Program())
}

func (o *Observer) record(e *trace.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, tr := range *o.tracers.Load() {
		tr.record(e, time.Now())
	}
}

// Signal implements kernel.Observer.
func (o *Observer) Signal(t *kernel.Task, sig unix.Signal, fault *guest.Addr) {
	e := trace.Event{Kind: trace.Signal, Signal: syscalls.SignalName(sig)}
	if fault != nil {
		e.Address = "0x" + strconv.FormatUint(uint64(*fault), 16)
	}
	o.identify(&e, t.Process(), t.ID())
	o.record(&e)
	o.pace(t)
}

func (o *Observer) pace(t *kernel.Task) {
	for _, tr := range *o.tracers.Load() {
		tr.Sink.Pace(t)
	}
}

// Fork implements kernel.Observer.
func (o *Observer) Fork(t *kernel.Task, child *kernel.Process) {
	e := trace.Event{Kind: trace.Fork, Parent: trace.PID(t.Process().ID().In(o.pids))}
	o.identify(&e, child, child.ID())
	o.record(&e)
}

// Exec implements kernel.Observer.
func (o *Observer) Exec(t *kernel.Task, args []string) {
	o.record(new(o.execEvent(t, args, MaxExecArgs)))
}

func (o *Observer) execEvent(t *kernel.Task, args []string, room int) trace.Event {
	e := trace.Event{Kind: trace.Exec, Parent: trace.PID(t.Process().ParentID().In(o.pids))}
	o.identify(&e, t.Process(), t.ID())
	for _, arg := range args {
		if len(arg) >= room {
			e.Args = append(e.Args, string(audit.TextOf(arg[:room]))+"...")
			break
		}
		e.Args, room = append(e.Args, string(audit.TextOf(arg))), room-len(arg)-1
	}
	return e
}

// Exit implements kernel.Observer.
func (o *Observer) Exit(t *kernel.Task, status unix.WaitStatus) {
	e := trace.Event{Kind: trace.Exit, Status: status.ExitStatus()}
	if status.Signaled() {
		e.Status, e.Signal = 128+int(status.Signal()), syscalls.SignalName(status.Signal())
	}
	o.identify(&e, t.Process(), t.Process().ID())
	o.record(&e)
}
