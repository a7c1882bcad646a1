package boot

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/tty"
)

// serve carries out the supervisor's messages.
func (s *sentry) serve() {
	for {
		m, err := s.control.Receive()
		switch {
		case err != nil:
			s.first.Kill()
			return
		case m.Kind == Resize && s.console != nil:
			s.console.master.Resize(m.Size)
		case m.Kind == SignalJob, m.Kind == SignalProcess:
			s.signal(m)
		}
	}
}

func (s *sentry) signal(m Message) {
	if m.Signal == unix.SIGSTOP {
		s.stopKnown.Store(true)
	}
	job, info := s.job(), kernel.KernelSignal(m.Signal)
	toJob := job != nil && m.Kind == SignalJob
	if toJob {
		job.SendSignal(info)
	}
	// The first process may have been stopped outside the foreground job.
	if !toJob || m.Signal == unix.SIGCONT && job != s.first.Group() && s.firstIsStopped() {
		_ = s.first.SendSignal(info) // It fails only once the process has ended.
	}
	if m.Signal == unix.SIGCONT {
		s.stopKnown.Store(false)
	}
}

// job returns the group that a keyboard would signal, or nil if that is for the
// first process to decide.
func (s *sentry) job() *kernel.ProcessGroup {
	if terminal, ok := s.first.Terminal().(*tty.Terminal); ok {
		return terminal.Foreground().Group()
	}
	if s.config.Process.Init {
		return nil
	}
	return s.first.Group()
}

func (s *sentry) firstIsStopped() bool {
	leader := s.first.ID().Task()
	return leader != nil && leader.Snapshot().State == kernel.Stopped
}

// reportStop gets the user's shell back. While the user's terminal is raw, no key could.
func (s *sentry) reportStop() {
	if s.firstIsStopped() && !s.stopKnown.Swap(true) {
		s.send(Message{Kind: Stopped})
	}
}
