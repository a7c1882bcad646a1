package kernel

import "golang.org/x/sys/unix"

// A Terminal is a controlling terminal. It keeps its own foreground group.
type Terminal interface {
	// LeaderExited is called, with no lock held, once the leader of the session
	// that the terminal controlled has exited and the session has lost it.
	LeaderExited(s *Session)
}

// Terminal is the process's controlling terminal, or nil.
func (p *Process) Terminal() Terminal {
	p.kernel.mu.RLock()
	defer p.kernel.mu.RUnlock()
	if !p.hasTerminal {
		return nil
	}
	return p.group.session.terminal
}

// AcquireTerminal makes terminal control p's session, and reports whether it
// did: p must lead a session that has none. Of the session's processes only p,
// and its children from now on, have the terminal.
func (p *Process) AcquireTerminal(terminal Terminal) bool {
	p.kernel.mu.Lock()
	defer p.kernel.mu.Unlock()
	s := p.group.session
	if s.id != p.id || s.terminal != nil {
		return false
	}
	s.terminal, p.hasTerminal = terminal, true
	s.formerForeground.Store(nil)
	return true
}

// DropTerminal is TIOCNOTTY for a process that does not lead its session.
func (p *Process) DropTerminal() {
	p.kernel.mu.Lock()
	defer p.kernel.mu.Unlock()
	p.hasTerminal = false
}

// ReleaseTerminal takes the terminal from every process of the session, and
// returns it, or nil.
func (s *Session) ReleaseTerminal() Terminal {
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	terminal := s.terminal
	if terminal == nil {
		return nil
	}
	s.terminal = nil
	for p := range s.kernel.first.PID.processes {
		if p.group.session == s {
			p.hasTerminal = false
		}
	}
	return terminal
}

// HangUp takes away a terminal whose other end has closed. The leader gets SIGHUP
// now, and the job that was in the foreground gets it when the leader exits.
func (s *Session) HangUp(foreground *ProcessGroup) {
	s.formerForeground.Store(foreground)
	if s.ReleaseTerminal() == nil {
		return
	}
	if leader := s.Leader(); leader != nil {
		// A standard signal always fits in the queue.
		_ = leader.SendSignal(KernelSignal(unix.SIGHUP))
		_ = leader.SendSignal(KernelSignal(unix.SIGCONT))
	}
}

// Leader is the process that made the session, or nil once that is reaped.
func (s *Session) Leader() *Process { return s.id.Process() }

// hangUpTerminal takes the terminal from the session of an exiting leader.
func (p *Process) hangUpTerminal() {
	if s := p.Session(); s.id == p.id {
		if terminal := s.ReleaseTerminal(); terminal != nil {
			terminal.LeaderExited(s)
		} else if g := s.formerForeground.Load(); g != nil {
			g.SendSignal(KernelSignal(unix.SIGHUP))
			g.SendSignal(KernelSignal(unix.SIGCONT))
		}
	}
}
