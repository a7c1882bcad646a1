package boot

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/tty"
)

// signal sends a signal from outside. Signal 0 only looks for the target.
func (c *container) signal(target Target, pid PID, sig unix.Signal) error {
	phase := c.phase()
	p := c.spawned(pid)
	switch {
	case target == ToAll && (sig == 0 || phase == PhaseStopped):
	case phase == PhaseStopped:
		return c.notRunning()
	case (p == c.init || target == ToAll) && c.init.dismiss(sig):
	case phase == PhaseCreated && (p == c.init || target == ToAll) && (sig == unix.SIGTERM || sig == unix.SIGINT):
		// An init would ignore these, and no program is there yet to be asked.
		c.init.guest.Kill()
	case target == ToAll:
		if sig == unix.SIGKILL {
			c.doomed.Store(true)
		}
		c.group.Signal(sig)
	case target == ToGroup && p != nil:
		if sig != 0 {
			p.guest.Group().SendSignal(kernel.KernelSignal(sig))
		}
	case p != nil && !p.guest.Reaped():
		if sig != 0 {
			p.signal(target, sig)
		}
	case p == c.init:
		return c.notRunning()
	default:
		guest, err := c.member(pid)
		if err != nil || sig == 0 {
			return err
		}
		return guest.SendSignal(kernel.KernelSignal(sig))
	}
	return nil
}

func (p *process) signal(target Target, sig unix.Signal) {
	if sig == unix.SIGSTOP {
		p.stopKnown.Store(true)
	}
	job, info := p.job(), kernel.KernelSignal(sig)
	toJob := job != nil && target == ToJob
	if toJob {
		job.SendSignal(info)
	}
	// The process may have been stopped outside the foreground job.
	if !toJob || sig == unix.SIGCONT && job != p.guest.Group() && p.isStopped() {
		_ = p.guest.SendSignal(info) // It fails only if its queue of real-time signals is full.
	}
	if sig == unix.SIGCONT {
		p.stopKnown.Store(false)
	}
}

// job returns the group that a keyboard would signal, or nil if that is for the
// process to decide.
func (p *process) job() *kernel.ProcessGroup {
	if terminal, ok := p.guest.Terminal().(*tty.Terminal); ok {
		return terminal.Foreground().Group()
	}
	if !p.command {
		return nil
	}
	return p.guest.Group()
}

func (p *process) isStopped() bool {
	leader := p.guest.ID().Task()
	return leader != nil && leader.Snapshot().State == kernel.Stopped
}

// reportStop gets the user's shell back. While the user's terminal is raw, no key could.
func (p *process) reportStop() {
	if p.isStopped() && !p.stopKnown.Swap(true) {
		p.lifeline.tell(opStopped, "")
	}
}
