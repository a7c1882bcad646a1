package kernel

import "golang.org/x/sys/unix"

// report describes the task to its tracer. The caller holds Kernel.mu.
func (tr *trace) report(status unix.WaitStatus, trapped bool) ChildReport {
	to, t := tr.tracer, tr.task
	return ChildReport{PID: to.PIDOf(t.ID()), UID: to.UserNamespace().ShownUID(t.Credentials().RealUID), Status: status, trapped: trapped}
}

// tellTracer announces a stop or an exit. The caller holds Kernel.mu.
func (tr *trace) tellTracer(status unix.WaitStatus, trapped bool) {
	p, stopped := tr.tracer.process, status&0xff == 0x7f
	if stopped {
		status &= 0x7fff // the signal alone
	}
	info := tr.report(status, trapped).info(unix.SIGCHLD, tr.task.CPUTime())
	p.mu.Lock()
	if action := p.actions.get(unix.SIGCHLD); !stopped || action.Handler != handlerIgnore && action.Flags&saNoChildStop == 0 {
		_ = p.send(nil, queuedSignal{info: info}) // a standard signal never fails
	}
	p.mu.Unlock()
	p.wakeWaiters()
}

// heldByTracers reports whether a zombie's parent must wait its turn, and tells
// the leader's tracer if its own has come. The caller holds Kernel.mu.
func (p *Process) heldByTracers() bool {
	if tr := p.leader.trace.Load(); tr != nil && p.tracing.traced == 1 {
		tr.tellTracer(p.status, false)
	}
	return p.tracing.traced > 0
}

// tracedBy reports whether tracer learns of p's stops as a tracer does.
func (p *Process) tracedBy(tracer *Process) bool {
	tr := p.leader.trace.Load()
	return tr != nil && tr.tracer.process == tracer
}

// pollTracees is pollChildren for those whom the process traces. err is what
// that returned.
func (t *Task) pollTracees(o WaitOptions, err error) (ChildReport, error) {
	for _, tr := range t.process.tracing.tracees {
		switch {
		case o.Process != nil && o.Process != tr.task.ID(),
			o.Group != nil && o.Group != tr.task.process.group.id,
			o.Flags&unix.WNOTHREAD != 0 && tr.tracer != t,
			tr.collectable() && o.Flags&unix.WEXITED == 0,
			t.PIDOf(tr.task.ID()) == 0:
			continue
		}
		if report := tr.collect(t, o.Flags); report.PID != 0 {
			return report, nil
		}
		err = nil
	}
	return ChildReport{}, err
}

// collectable reports whether the task's exit can be waited for. A leader's comes last.
func (tr *trace) collectable() bool {
	p := tr.task.process
	return tr.ended && (tr.task != p.leader || p.zombie.Load() && p.tracing.traced == 1)
}

func (tr *trace) collect(waiter *Task, flags WaitFlags) (report ChildReport) {
	p, consume := tr.task.process, flags&unix.WNOWAIT == 0
	leads, exited := tr.task == p.leader, tr.collectable()
	if exited && consume && leads && p.parent == waiter.process {
		tr.unlink()
		return p.collect(waiter, flags)
	}

	p.mu.Lock()
	switch s := tr.stop; {
	case exited && leads:
		report = tr.report(p.status, false)
	case exited:
		report = tr.report(tr.status, false)
	case s != nil && !s.reported && !s.over:
		if report = tr.report(stoppedBy(unix.Signal(s.code)), true); consume {
			s.reported, s.signal = true, 0
		}
	}
	if report.PID != 0 {
		report.CPU, report.of = p.cpuTime().Add(p.childrenCPU), p
	}
	p.mu.Unlock()
	if exited && consume {
		tr.detach()
	}
	return report
}
