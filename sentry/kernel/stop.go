package kernel

import "golang.org/x/sys/unix"

// stopState is where a process is in job control.
type stopState struct {
	// signal is what the process stops or has stopped for, or 0.
	signal unix.Signal
	// count is how many threads have stopped. With all of them, it is complete.
	count    int
	complete bool
	// resumes counts SIGCONT.
	resumes uint64
	// unreported is the stop or the continuation that wait has yet to return.
	unreported unix.WaitStatus
	// tellParent is a SIGCHLD that one of the threads must send. Whoever sent
	// SIGCONT could not, because of the lock order.
	tellParent unix.WaitStatus
}

func (p *Process) isStopped() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stop.complete
}

// beginStop tells all threads to stop. The caller holds Process.mu, which is
// dropped for a moment.
func (t *Task) beginStop(sig unix.Signal) {
	p := t.process
	if sig != unix.SIGSTOP {
		// Nobody would continue an orphaned group, so the terminal's signals do not stop it.
		resumes := p.stop.resumes
		p.mu.Unlock()
		orphaned := p.Group().Orphaned()
		p.mu.Lock()
		if orphaned || p.stop.resumes != resumes || t.mustStop() || t.killed.Load() {
			return
		}
	}
	p.stop.signal = sig
	for _, other := range p.tasks {
		other.noteJobChange()
		other.alert()
	}
}

// mustStop reports whether the task has yet to join its process's stop. One
// that has may still run, if its tracer says so. The caller holds Process.mu.
func (t *Task) mustStop() bool { return t.process.stop.signal != 0 && !t.stopped }

// joinStop sleeps until the process is continued, or the task is killed or
// traced. The caller holds Process.mu, which is dropped meanwhile.
func (t *Task) joinStop() {
	p := t.process
	t.stopped = true
	p.stop.count++
	if tr := t.trace.Load(); tr != nil {
		tr.interrupted = true
	}
	status := p.completeStop()
	p.mu.Unlock()
	if status != 0 {
		p.tellParent(status)
	}
	t.sleepUntil(func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return !t.stopped || t.isTraced()
	})
	p.mu.Lock()
}

// completeStop returns the status to tell the parent if the last thread has
// just stopped, or else 0. The caller holds p.mu.
func (p *Process) completeStop() unix.WaitStatus {
	s := &p.stop
	if s.signal == 0 || s.complete || s.count < len(p.tasks) {
		return 0
	}
	s.complete, s.unreported = true, stoppedBy(s.signal)
	return s.unreported
}

// leaveStop is completeStop for when t has exited.
func (p *Process) leaveStop(t *Task) unix.WaitStatus {
	if t.stopped {
		t.stopped = false
		p.stop.count--
	}
	return p.completeStop()
}

// resume is the effect of sending SIGCONT. The caller holds p.mu.
func (p *Process) resume() {
	p.stop.resumes++
	for _, t := range p.tasks {
		if tr := t.trace.Load(); tr != nil && tr.seized {
			t.noteJobChange()
		}
	}
	if p.stop.signal == 0 {
		return
	}
	// A stop that was cut short is what the parent hears of, as on Linux.
	news := stoppedBy(p.stop.signal)
	if p.stop.complete {
		news = statusContinued
	}
	p.stop = stopState{resumes: p.stop.resumes, unreported: statusContinued, tellParent: news}
	for _, t := range p.tasks {
		t.stopped = false
		t.alert()
	}
}

// reportContinued sends the SIGCHLD that resume left. The caller holds
// Process.mu, which is dropped meanwhile.
func (t *Task) reportContinued() {
	p := t.process
	status := p.stop.tellParent
	p.stop.tellParent = 0
	p.mu.Unlock()
	p.tellParent(status)
	p.mu.Lock()
}

func (p *Process) tellParent(status unix.WaitStatus) {
	p.kernel.mu.RLock()
	defer p.kernel.mu.RUnlock()
	p.notifyJobControl(status)
}

// notifyJobControl tells the parent of a stop or a continuation. The caller
// holds Kernel.mu.
func (p *Process) notifyJobControl(status unix.WaitStatus) {
	parent := p.parent
	if parent == nil {
		return
	}
	p.mu.Lock()
	info := p.report(status, parent.leader).info(unix.SIGCHLD, p.leader.cpuTime())
	p.mu.Unlock()

	parent.mu.Lock()
	if action := parent.actions.get(unix.SIGCHLD); action.Handler != handlerIgnore && action.Flags&saNoChildStop == 0 {
		_ = parent.send(nil, queuedSignal{info: info}) // a standard signal never fails
	}
	parent.mu.Unlock()
	parent.wakeWaiters()
}
