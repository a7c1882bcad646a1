package systrap

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// A thread that makes one syscall after another gets a line: its runner keeps its
// worker, and watches its own mailbox. Those syscalls take no lock, and pass through
// no listener. To the rest of the platform the stub has reported, and the runner is
// in one long syscall.
//
// While cores are split, both ends of a line spin. Otherwise they share a core.
type line struct {
	held, shared bool // changed under p.mu
	since, until time.Duration
	trips        int // since it was granted

	// These are for a shared line.
	away atomic.Bool   // the worker has yielded to guest code
	used time.Duration // by the stub, at since
}

const (
	// lineLasts is how often a line is reviewed, and lineWait how long its runner waits for a trap.
	lineLasts = 100 * time.Microsecond
	lineWait  = 50 * time.Microsecond

	// longestLine gives the worker its breath.
	longestLine = 4 * time.Millisecond
)

// keepsLine reports whether the thread can resume without p.mu.
func (t *thread) keepsLine() bool {
	return t.line.held && (t.attentive || t.line.shared && t.stub.box.waitBy.Load() == waitByYielding) &&
		t.suitsLine() && (t.frame != nil || t.canReturnLight()) && t.basesFit() && t.p.now() < t.line.until
}

func (t *thread) suitsLine() bool {
	return len(t.calls) == 0 && !t.interrupted.Load() && t.p.queued.Load() == 0
}

// prepare decides where and how t runs next, and reports whether that is on a line.
func (p *systrap) prepare(t *thread) bool {
	now, held, shared := p.now(), t.line.held, t.line.shared
	switch {
	case !held:
		t.line.since = now
	case shared:
		p.streak += t.line.trips
		p.lastResume, t.resumed = now, now
	}
	t.dropLine()
	if t.streak++; now-t.resumed > quickSyscall || len(t.calls) > 0 {
		t.streak = 0
	}
	suits := t.suitsLine() && now-t.line.since < longestLine
	if suits && (p.split || held && !shared) && p.grantSpinning(t, now) {
		return true
	}
	p.place(t, now)
	return suits && !p.split && p.grantShared(t, now, held && shared)
}

// grantSpinning gives t a line with two cores, if that keeps nobody waiting.
func (p *systrap) grantSpinning(t *thread, now time.Duration) bool {
	// Other stubs need a core each, and one for their worker.
	s, others := t.stub, len(p.active)
	if !t.attentive || s.waitBy != waitBySpinning || s.rung || s.sleeping || 2*(len(p.lines)+1)+others+min(others, 1) > p.cores {
		return false
	}
	if !p.seeToOthers(others) {
		return false
	}
	t.core, t.sentAway, t.resumed = currentCore(), true, now
	p.avoid(s, t.core)
	p.grant(t, now, false)
	return true
}

// seeToOthers has somebody listen for other stubs that run. If there are none, it
// reports whether a newborn's ring can be ruled out.
func (p *systrap) seeToOthers(others int) bool {
	if !p.listening && others > 0 {
		p.startWorker()
	}
	return p.listening || others > 0 || !p.listener.pending()
}

func (p *systrap) grant(t *thread, now time.Duration, shared bool) {
	p.lines = append(p.lines, t)
	p.noteProgress()
	t.line.held, t.line.shared, t.line.until = true, shared, now+lineLasts
}

func (t *thread) dropLine() {
	p := t.p
	if !t.line.held {
		return
	}
	i := slices.Index(p.lines, t)
	p.lines = slices.Delete(p.lines, i, i+1)
	if t.line.shared {
		t.stub.setWait(waitByRinging)
	} else {
		p.book(time.Duration(t.line.trips) * ringCost)
	}
	t.line.held, t.line.trips = false, 0
}

// runOnLine resumes a stub whose registers have been stored.
func (t *thread) runOnLine(b bell) platform.Trap {
	p, s := t.p, t.stub
	s.box.turn.Store(turnResume)
	b.ring()
	wait := t.spinForTrap
	if t.line.shared {
		wait = t.yieldForTrap
	}
	if wait() && t.checkFrame() {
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
