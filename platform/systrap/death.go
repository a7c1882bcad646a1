package systrap

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/breather"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// reap notices the death of every stub.
func (p *systrap) reap() {
	for breath := new(breather.Breather); ; {
		if breath.Due() {
			breath.Breathe()
		}
		exit, err := host.AnyChild.Wait(unix.WNOWAIT)
		if err != nil {
			return // even the source is gone, so there will be no more
		}
		p.mu.Lock()
		s := p.stubs[exit.PID]
		if s == nil {
			exit.PID.Reap() // under the lock, so that a ring of its last moment is not welcomed
			p.mu.Unlock()
			continue
		}
		last, leads := s.thread, s == s.space.leader
		if !s.dead {
			s.space.Lose()
			p.kill(s.space)
		}
		delete(p.stubs, s.pid)
		p.dispose(s)
		emptied := !slices.ContainsFunc(s.space.slots, func(other *stub) bool { return other != nil })
		p.mu.Unlock()
		if last != nil {
			last.stopwatch.Stop()
		}
		if leads {
			s.space.Detach()
		}
		exit.PID.ReapInto(&s.space.Tally, emptied)
		if emptied {
			s.space.Freed()
		}
	}
}

// bury makes s dead to the Sentry, and tells whoever waits for it.
func (p *systrap) bury(s *stub) {
	if s.dead {
		return
	}
	s.dead = true
	p.forgetRing(s)
	p.excuse(s)
	p.avoid(s, anyCore)
	was := s.turn
	if p.deactivate(s); was == turnResume {
		p.schedule(s.thread.runner)
		p.dispatch()
	}
	if s.thread != nil && s.thread.onDeath != nil {
		go s.thread.onDeath()
	}
	if s.pid == 0 {
		delete(p.unborn, s.birth.password)
		p.dispose(s)
	}
	if p.awaiting > 0 {
		p.listener.raiseAlarm()
		p.changed.Broadcast()
	}
}

// dispose frees what a stub had, once its host task is gone or never was.
func (p *systrap) dispose(s *stub) {
	s.reaped = true
	s.space.vacate(s)
	if s.thread == nil {
		s.slab.giveBack()
	}
	s.loans.recallAll()
}
