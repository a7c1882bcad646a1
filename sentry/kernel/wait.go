package kernel

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// WaitFlags is a set of unix.W*.
type WaitFlags uint32

// WaitOptions says which children to wait for, and for what.
type WaitOptions struct {
	// Process or Group, if not nil, narrows the choice.
	Process, Group *ID
	Flags          WaitFlags
}

// A ChildReport is a change in a child's state, in the namespaces of whoever
// gets it.
type ChildReport struct {
	PID    PID
	UID    auth.UID
	Status unix.WaitStatus
	// CPU is what the child and its reaped descendants have used.
	CPU platform.CPUTime

	of      *Process
	trapped bool // it is a stop for a tracer
}

const statusContinued unix.WaitStatus = 0xffff

func stoppedBy(sig unix.Signal) unix.WaitStatus { return unix.WaitStatus(sig)<<8 | 0x7f }

// Info is the report as waitid gives it.
func (r ChildReport) Info() SignalInfo { return r.info(unix.SIGCHLD, platform.CPUTime{}) }

func (r ChildReport) info(sig unix.Signal, used platform.CPUTime) SignalInfo {
	code, status := cldExited, int32(r.Status>>8)
	switch {
	case r.Status == statusContinued:
		code, status = cldContinued, int32(unix.SIGCONT)
	case r.trapped:
		code = cldTrapped
	case r.Status&0xff == 0x7f:
		code = cldStopped
	case r.Status&statusDumped != 0:
		code, status = cldDumped, int32(r.Status&0x7f)
	case r.Status&0x7f != 0:
		code, status = cldKilled, int32(r.Status&0x7f)
	}
	return childInfo(sig, code, r.PID, r.UID, status, used)
}

// report describes the process with a status. The caller holds p.mu.
func (p *Process) report(status unix.WaitStatus, to *Task) ChildReport {
	return ChildReport{PID: to.PIDOf(p.id), UID: to.UserNamespace().ShownUID(p.leader.Credentials().RealUID), Status: status}
}

// Wait waits for a child to change state. Under WNOHANG, a report with a PID
// of 0 means that none has.
func (t *Task) Wait(o WaitOptions) (ChildReport, error) {
	k, p := t.kernel, t.process
	k.mu.Lock()
	defer k.mu.Unlock()
	var interrupted error
	for {
		report, err := t.pollChildren(o)
		if report.PID == 0 {
			report, err = t.pollTracees(o, err)
		}
		if err != nil || report.PID != 0 || o.Flags&unix.WNOHANG != 0 {
			return report, err
		}
		// The signal may be the SIGCHLD of a child that this wait is for, so
		// the children are polled once more before it counts.
		if interrupted != nil {
			return report, interrupted
		}
		p.waiters = append(p.waiters, t)
		k.mu.Unlock()
		interrupted = t.Block(time.Time{})
		k.mu.Lock()
		p.waiters = slices.DeleteFunc(p.waiters, func(other *Task) bool { return other == t })
	}
}

// wakeWaiters makes p's threads poll its children. The caller holds Kernel.mu.
func (p *Process) wakeWaiters() {
	for _, t := range p.waiters {
		t.Wake()
	}
}

func (t *Task) pollChildren(o WaitOptions) (ChildReport, error) {
	if o.Process != nil {
		child := o.Process.process()
		if child == nil || child.parent != t.process || !t.waitsFor(child, o) {
			return ChildReport{}, unix.ECHILD
		}
		return child.collect(t, o.Flags), nil
	}
	var err error = unix.ECHILD
	for e := t.process.children.Front(); e != nil; e = e.Next() {
		if child := e.Value.(*Process); t.waitsFor(child, o) {
			if report := child.collect(t, o.Flags); report.PID != 0 {
				return report, nil
			}
			err = nil
		}
	}
	return ChildReport{}, err
}

func (t *Task) waitsFor(child *Process, o WaitOptions) bool {
	isClone := child.exitSignal != unix.SIGCHLD
	switch {
	case o.Group != nil && child.group.id != o.Group,
		o.Flags&unix.WNOTHREAD != 0 && child.creator != t,
		o.Flags&unix.WALL == 0 && isClone != (o.Flags&unix.WCLONE != 0):
		return false
	}
	// A zombie will never stop or continue.
	return !child.zombie.Load() || child.tracing.traced > 0 || o.Flags&unix.WEXITED != 0
}

// collect takes the change of state that flags ask for, if p has one. The
// caller holds Kernel.mu.
func (p *Process) collect(waiter *Task, flags WaitFlags) ChildReport {
	consume, zombie := flags&unix.WNOWAIT == 0, p.zombie.Load()
	if zombie && p.tracing.traced > 0 || !zombie && flags&(unix.WSTOPPED|unix.WCONTINUED) == 0 {
		return ChildReport{}
	}

	p.mu.Lock()
	status := p.stop.unreported
	switch {
	case zombie:
		status = p.status
	case status == statusContinued && flags&unix.WCONTINUED != 0:
	case status != statusContinued && status != 0 && flags&unix.WSTOPPED != 0 && !p.tracedBy(waiter.process):
	default:
		p.mu.Unlock()
		return ChildReport{}
	}
	if consume {
		p.stop.unreported = 0
	}
	report := p.report(status, waiter)
	report.CPU, report.of = p.cpuTime().Add(p.childrenCPU), p
	p.mu.Unlock()

	if zombie && consume {
		p.parent.mu.Lock()
		p.parent.childrenCPU = p.parent.childrenCPU.Add(report.CPU)
		p.parent.mu.Unlock()
		p.ledger.bequeath(&p.parent.ledger)
		p.reap()
	}
	return report
}
