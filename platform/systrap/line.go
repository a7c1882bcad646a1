package systrap

import (
	"time"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// While cores are split and there are enough of them, a thread gets a line: its
// runner keeps its worker, and spins on its own mailbox. Its syscalls then take no
// lock and share no cache line with another thread's. To the rest of the platform
// the stub has reported, and the runner is in one long syscall.
type line struct {
	held         bool // changed under p.mu
	since, until time.Duration
	trips        int // not yet booked
}

const (
	// lineLasts is how often a line is reviewed, and lineWait how long its runner spins for a trap.
	lineLasts = 100 * time.Microsecond
	lineWait  = 50 * time.Microsecond

	// longestLine gives the worker its breath.
	longestLine = 4 * time.Millisecond
)

// keepsLine reports whether the thread can resume without p.mu.
func (t *thread) keepsLine() bool {
	return t.line.held && t.suitsLine() && (t.frame != nil || t.canReturnLight()) && t.basesFit() && t.p.now() < t.line.until
}

func (t *thread) suitsLine() bool {
	return t.attentive && len(t.calls) == 0 && !t.interrupted.Load() && t.p.queued.Load() == 0
}

// grantLine gives or renews a line, if that keeps nobody waiting.
func (p *systrap) grantLine(t *thread, now time.Duration) bool {
	s, renews := t.stub, t.line.held
	if t.dropLine(); !renews {
		t.line.since = now
	}
	spins := s.waitBy == waitBySpinning && !s.rung && !s.sleeping
	if !p.split && !renews || !spins || !t.suitsLine() || now-t.line.since > longestLine {
		return false
	}
	// Each line takes two cores. Other stubs need one each, and one for their worker.
	others := len(p.active)
	if 2*(p.lines+1)+others+min(others, 1) > p.cores {
		return false
	}
	switch {
	case p.listening:
	case others > 0:
		p.startWorker()
	case now-p.lastListen < listenEvery:
	case p.listener.pending():
		return false
	default:
		p.lastListen = now
	}
	p.lines++
	p.noteProgress()
	t.core, t.sentAway, t.resumed = currentCore(), true, now
	p.avoid(s, t.core)
	t.line.held, t.line.until = true, now+lineLasts
	return true
}

func (t *thread) dropLine() {
	if t.line.held {
		t.p.lines--
		t.p.book(time.Duration(t.line.trips) * ringCost)
		t.line.held, t.line.trips = false, 0
	}
}

// runOnLine resumes a stub whose registers have been stored.
func (t *thread) runOnLine() platform.Trap {
	p, s := t.p, t.stub
	s.box.turn.Store(turnResume)
	if t.spinForTrap() && t.checkFrame() {
		t.line.trips++
		return t.loadRegisters()
	}
	p.mu.Lock()
	if t.dropLine(); s.dead {
		p.mu.Unlock()
		return platform.Trap{Kind: platform.TrapDead}
	}
	// Its ring may have been taken meanwhile, before it got the turn or after it gave it back.
	if p.activate(s, turnResume); s.box.turn.Load() == turnSentry {
		p.reported(s)
		return t.awaitTrap(bell{})
	}
	return t.awaitTrap(p.bellOf(s))
}

func (t *thread) spinForTrap() bool {
	var deadline time.Duration
	for {
		for range 32 {
			if pause(); t.stub.box.turn.Load() == turnSentry {
				return true
			}
		}
		now := t.p.now()
		if deadline == 0 {
			deadline = now + lineWait
		}
		if now > deadline || !t.suitsLine() {
			return false
		}
	}
}
