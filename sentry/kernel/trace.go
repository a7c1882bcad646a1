package kernel

import (
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// TraceOptions is a set of unix.PTRACE_O_*.
type TraceOptions uint64

// A traceEvent is one of unix.PTRACE_EVENT_*. The option that asks for it is that bit.
type traceEvent int32

// A trace ties a task to its tracer. It outlives the task until the tracer has
// waited for that, and until then the task keeps its id and its process is no
// zombie to its parent.
type trace struct {
	task, tracer *Task
	credentials  *auth.Credentials // of whoever asked for it
	seized       bool
	options      atomic.Uint64

	// Guarded by Kernel.mu.
	ended  bool
	status unix.WaitStatus

	// Guarded by the task's Process.mu.
	stop *traceStop
	// Each of these asks for a job-control stop. Any stop answers the first.
	interrupted, jobChanged bool
}

// traceLinks is a process's part in tracing. Kernel.mu guards it.
type traceLinks struct {
	tracees []*trace // of its threads, oldest first
	traced  int      // how many of its threads have a trace
}

func (tr *trace) has(option TraceOptions) bool {
	return tr != nil && TraceOptions(tr.options.Load())&option != 0
}

func (t *Task) isTraced() bool { return t.trace.Load() != nil }

// Tracer is the task that traces t, or nil. Anyone may call it.
func (t *Task) Tracer() *ID {
	if tr := t.trace.Load(); tr != nil {
		return tr.tracer.ID()
	}
	return nil
}

func (t *Task) checkTraceOptions(options TraceOptions) error {
	switch {
	case options&^unix.PTRACE_O_MASK != 0:
		return unix.EINVAL
	case options&unix.PTRACE_O_SUSPEND_SECCOMP == 0:
	case !t.Credentials().Can(unix.CAP_SYS_ADMIN), t.confined.filter.Load() != nil, t.trace.Load().has(unix.PTRACE_O_SUSPEND_SECCOMP):
		return unix.EPERM
	}
	return nil
}

// link makes the trace known. The caller holds Kernel.mu.
func (tr *trace) link() {
	links := &tr.tracer.process.tracing
	links.tracees = append(links.tracees, tr)
	tr.task.process.tracing.traced++
	tr.task.trace.Store(tr)
}

func (tr *trace) unlink() {
	links := &tr.tracer.process.tracing
	links.tracees = slices.DeleteFunc(links.tracees, func(other *trace) bool { return other == tr })
	tr.task.process.tracing.traced--
	tr.task.trace.Store(nil)
}

// TraceMe makes the task's parent its tracer.
func (t *Task) TraceMe() error {
	t.kernel.mu.Lock()
	defer t.kernel.mu.Unlock()
	parent := t.process.creator
	if t.isTraced() || parent == nil {
		return unix.EPERM
	}
	c, own := parent.Credentials(), t.Credentials()
	if (c.UserNamespace != own.UserNamespace || !own.Permitted.Within(c.Permitted)) && !c.CanIn(own.UserNamespace, unix.CAP_SYS_PTRACE) {
		return unix.EPERM
	}
	if !parent.exited {
		(&trace{task: t, tracer: parent, credentials: own}).link()
	}
	return nil
}

// Attach is PTRACE_ATTACH, or with seize PTRACE_SEIZE.
func (t *Task) Attach(target *Task, seize bool, options TraceOptions) error {
	if err := t.checkTraceOptions(options); err != nil {
		return err
	}
	p := target.process
	t.kernel.mu.Lock()
	defer t.kernel.mu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p == t.process || target.exited || target.isTraced() {
		return unix.EPERM
	}
	tr := &trace{task: target, tracer: t, credentials: t.Credentials(), seized: seize}
	tr.options.Store(uint64(options))
	// execve makes the process undumpable and then, under p.mu, looks for a
	// tracer. So it sees this trace, or this check sees what it has done.
	if !t.MayAttach(target) {
		return unix.EPERM
	}
	tr.link()
	if target.stopped {
		tr.interrupted = true
		target.alert()
	}
	if !seize {
		_ = p.send(target, queuedSignal{info: KernelSignal(unix.SIGSTOP)}) // a standard signal never fails
	}
	return nil
}

// cloneEvent is how a clone is reported to a tracer that has asked for it, or 0.
func cloneEvent(o CloneOptions) traceEvent {
	switch {
	case o.Flags.Any(unix.CLONE_UNTRACED):
		return 0
	case o.Flags.Any(unix.CLONE_VFORK):
		return unix.PTRACE_EVENT_VFORK
	case o.ExitSignal != unix.SIGCHLD:
		return unix.PTRACE_EVENT_CLONE
	}
	return unix.PTRACE_EVENT_FORK
}

// passTraceTo gives a child that has not run yet t's tracer, if that wants it.
// The caller holds Kernel.mu.
func (t *Task) passTraceTo(child *Task, o CloneOptions) {
	own, event := t.trace.Load(), cloneEvent(o)
	if own == nil || !o.Flags.Any(unix.CLONE_PTRACE) && (event == 0 || !own.has(1<<event)) {
		return
	}
	tr := &trace{task: child, tracer: own.tracer, credentials: own.credentials, seized: own.seized, interrupted: own.seized}
	tr.options.Store(own.options.Load())
	p := child.process
	p.mu.Lock()
	defer p.mu.Unlock()
	tr.link()
	if !tr.seized {
		_ = p.enqueue(&child.pending, queuedSignal{info: SignalInfo{Signo: int32(unix.SIGSTOP)}}) // a standard signal never fails
	}
	child.attention.Store(true)
}

// detach ends a trace. The caller holds Kernel.mu.
func (tr *trace) detach() {
	t, p := tr.task, tr.task.process
	p.mu.Lock()
	tr.unlink()
	if tr.stop != nil {
		tr.stop.end(Continue)
	}
	if t.stopped && !t.exited {
		// The tracer may have let it run, so it joins its process's stop afresh.
		t.stopped = false
		p.stop.count--
		t.alert()
	}
	t.runner.Wake()
	p.mu.Unlock()
	if !tr.ended {
		return
	}
	zombie := p.zombie.Load()
	if t != p.leader {
		t.ID().releaseTask()
	}
	if zombie {
		p.notifyExit()
	}
}

// endTracing is for a task that has left its process. The caller holds Kernel.mu.
func (t *Task) endTracing() {
	p := t.process
	for _, tr := range slices.Clone(p.tracing.tracees) {
		if tr.tracer == t {
			if tr.has(unix.PTRACE_O_EXITKILL) {
				tr.task.process.Kill()
			}
			tr.detach()
		}
	}
	if tr := t.trace.Load(); tr != nil {
		p.mu.Lock()
		tr.ended, tr.status = true, t.endStatus()
		p.mu.Unlock()
		if t != p.leader {
			tr.tellTracer(tr.status, false)
		}
	}
}

// endStatus is the wait status of an exiting task. The caller holds Process.mu.
func (t *Task) endStatus() unix.WaitStatus {
	if t.process.dying {
		return t.process.status
	}
	return t.exitStatus
}
