package systrap

import (
	"time"

	"golang.org/x/sys/unix"
)

// On a shared line the stub and the worker yield one core to each other. Neither
// sleeps, so that costs half as much as a ring, and needs no spare core.
//
// But a yield gives a third task on that core its whole time slice. So a wait that
// the stub's own processor time does not explain ends all sharing for a while.

const (
	// A thread earns a shared line by so many quick syscalls. Where other stubs run, it
	// costs another worker.
	streakToShare, streakToShareInCompany = 3, 8

	// stubYields is how often a stub yields in vain before it rings.
	stubYields = 6 //nolint:unused // The stub uses it.

	// Sharing rests for restFactor times as long as it has lost, up to maxLoss.
	restFactor = 32
	maxLoss    = 10 * time.Millisecond
)

// grantShared gives t a line on this core, if each stub that runs can have a core.
func (p *systrap) grantShared(t *thread, now time.Duration, renews bool) bool {
	s, others := t.stub, len(p.active)+len(p.lines)
	switch {
	case t.sentAway, t.streak < streakToShare, now < p.contendedUntil:
		return false
	case others > 0 && (others >= p.cores || t.streak < streakToShareInCompany):
		return false
	case !renews && !s.rung: // Only the answer to a ring brings it to this core.
		return false
	case !p.seeToOthers(others):
		return false
	case !renews:
		t.line.used = s.pid.CPUTime()
	}
	t.attentive = false
	s.setWait(waitByYielding)
	p.grant(t, now, true)
	return true
}

func (t *thread) yieldForTrap() bool {
	t.line.away.Store(true)
	defer t.line.away.Store(false)
	for start := t.p.now(); t.suitsLine(); {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		switch waited := t.p.now() - start; {
		case waited > worthACore:
			t.explain(waited)
			return false
		case t.stub.box.turn.Load() == turnSentry:
			return true
		case waited > lineWait:
			return false
		}
	}
	return false
}

// explain follows a long wait.
func (t *thread) explain(waited time.Duration) {
	p := t.p
	p.mu.Lock()
	defer p.mu.Unlock()
	if lost := waited - (t.stub.pid.CPUTime() - t.line.used); lost > worthACore && !t.stub.dead {
		p.contendedUntil = p.now() + restFactor*min(lost, maxLoss)
	}
}

// awayWorkers counts those that may not get their core back before guest code traps.
func (p *systrap) awayWorkers() (n int) {
	for _, t := range p.lines {
		if t.line.away.Load() {
			n++
		}
	}
	return n
}
