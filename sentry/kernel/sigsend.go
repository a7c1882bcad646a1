package kernel

import (
	"cmp"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"
)

// SendSignal sends a valid signal to the process, with no check of permission.
// It fails only with unix.EAGAIN, when a real-time signal finds its queue full.
func (p *Process) SendSignal(info SignalInfo) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.send(nil, queuedSignal{info: info})
}

// SendSignal is Process.SendSignal for one thread. Anyone may call it.
func (t *Task) SendSignal(info SignalInfo) error {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	return t.process.send(t, queuedSignal{info: info})
}

// Raise sends the task a standard signal that its own syscall caused.
func (t *Task) Raise(sig unix.Signal) {
	_ = t.SendSignal(t.UserSignal(sig, SIUser)) // SI_USER never fails
}

// SendSignal sends a standard signal to every member, with no check of permission.
func (g *ProcessGroup) SendSignal(info SignalInfo) {
	g.session.kernel.mu.RLock()
	defer g.session.kernel.mu.RUnlock()
	g.send(info)
}

// SendSignalFrom is SendSignal in the name of a task.
func (g *ProcessGroup) SendSignalFrom(sender *Task, sig unix.Signal) {
	g.session.kernel.mu.RLock()
	defer g.session.kernel.mu.RUnlock()
	for p := range g.members {
		p.sendAsOneOfMany(sender.UserSignal(sig, SIUser).passedTo(p.leader, sender))
	}
}

func (g *ProcessGroup) send(info SignalInfo) {
	for p := range g.members {
		p.sendAsOneOfMany(info)
	}
}

// sendAsOneOfMany also reaches the children that p is in the middle of making.
// The caller holds Kernel.mu.
func (p *Process) sendAsOneOfMany(info SignalInfo) {
	p.mu.Lock()
	defer p.mu.Unlock()
	sig := info.Signal()
	for _, t := range p.forking {
		t.missed = t.missed&^cancelledBy(sig) | setOf(sig)
	}
	_ = p.send(nil, queuedSignal{info: info}) // standard signals and SI_USER never fail
}

// cancelledBy is the pending signals that sig withdraws.
func cancelledBy(sig unix.Signal) SignalSet {
	switch {
	case sig == unix.SIGCONT:
		return stopSignals
	case stopSignals.Has(sig):
		return setOf(unix.SIGCONT)
	}
	return 0
}

// send makes a signal pending for target, or for any thread if that is nil. The
// caller holds p.mu.
func (p *Process) send(target *Task, s queuedSignal) error {
	sig := s.info.Signal()
	if p.dying && sig == unix.SIGKILL {
		p.hurry()
	}
	if p.dying || target != nil && target.exited {
		return nil
	}
	if cancelled := cancelledBy(sig); cancelled != 0 {
		p.discardEverywhere(cancelled)
	}
	if sig == unix.SIGCONT {
		p.resume()
	}

	queue, first := &p.pending, p.leader
	if target != nil {
		queue, first = &target.pending, target
	}
	// A blocked signal stays pending, since its action may change before it is taken.
	// A tracer sees even those that are ignored.
	action := p.actions.get(sig)
	if !first.mask.Has(sig) && (!first.isTraced() || sig == unix.SIGKILL) && (action.ignores(sig) || p.shrugsOff(&s.info, action)) {
		return nil
	}
	if sig == unix.SIGKILL {
		p.die(killedBy(sig))
		return nil
	}
	if err := p.enqueue(queue, s); err != nil {
		return err
	}
	p.signalled.Notify(waiter.ReadableEvents)

	taker := first
	if target == nil && (sig == unix.SIGPROF || sig == unix.SIGVTALRM) && (s.info.Code == SIKernel || s.timer != nil) {
		taker = cmp.Or(p.findBusyTaker(sig), first)
	}
	if !taker.takes(sig) {
		if taker = nil; target == nil {
			taker = p.findTaker(sig)
		}
	}
	switch {
	case taker == nil:
	case action.Handler == handlerDefault && !(ignoredByDefault | stopSignals | coreSignals | taker.mask).Has(sig) && !p.protected && !taker.isTraced() && !first.isTraced():
		// A fatal signal also ends waits that others do not, such as vfork's.
		p.die(killedBy(sig))
	default:
		taker.alert()
	}
	return nil
}

// shrugsOff reports whether p is an init that the signal cannot touch. Only the
// kernel, and the world outside its PID namespace, can kill or stop it.
func (p *Process) shrugsOff(info *SignalInfo, action SignalAction) bool {
	forced := unblockable.Has(info.Signal()) && info.Code == SIKernel || faultSignals.Has(info.Signal()) && info.Code > 0
	return p.protected && action.Handler == handlerDefault && !forced
}

// takes reports whether the task would act on sig now. The caller holds Process.mu.
func (t *Task) takes(sig unix.Signal) bool {
	halted := t.stopped
	if tr := t.trace.Load(); tr != nil {
		halted = tr.stop != nil
	}
	return !(t.mask &^ t.awaited).Has(sig) && !t.leaving && !halted && !t.killed.Load()
}

// findTaker returns a thread that would act on sig, or nil. It starts with the
// last one that it found, so that sleeping threads that block signals cost little.
func (p *Process) findTaker(sig unix.Signal) *Task {
	for i := range p.tasks {
		at := (p.nextTarget + i) % len(p.tasks)
		if p.tasks[at].takes(sig) {
			p.nextTarget = at
			return p.tasks[at]
		}
	}
	return nil
}

// findBusyTaker is findTaker for a profiler's timer, whose signal Linux gives to
// the thread that is using the time. Those that run guest code take turns.
func (p *Process) findBusyTaker(sig unix.Signal) *Task {
	for i := range p.tasks {
		at := (p.nextTarget + 1 + i) % len(p.tasks)
		if p.tasks[at].inGuest.Load() && p.tasks[at].takes(sig) {
			p.nextTarget = at
			return p.tasks[at]
		}
	}
	return nil
}

// redirect finds new takers for those of the process's pending signals that are
// in set, when a thread can no longer take them. The caller holds p.mu.
func (p *Process) redirect(set SignalSet) {
	for sig := range (p.pending.signals() & set).All() {
		if t := p.findTaker(sig); t != nil {
			t.alert()
		}
	}
}

// force sends the task a signal that it can neither block nor ignore: if it
// does either, it dies.
func (t *Task) force(info SignalInfo) {
	p, sig := t.process, info.Signal()
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.mask.Has(sig) || p.actions.get(sig).Handler == handlerIgnore {
		p.actions.resetHandler(sig)
		t.mask &^= setOf(sig)
	}
	_ = p.enqueue(&t.pending, queuedSignal{info: info}) // a standard signal never fails
	t.attention.Store(true)
}
