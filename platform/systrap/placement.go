package systrap

import (
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// Each answer brings its stub to the worker's core. That is what makes a ring
// cheap, but it also gathers busy threads on one core faster than the host
// spreads them. So a stub can be told to avoid a core, for a short while.
type placement struct {
	allCores unix.CPUSet
	moved    []*stub // those that avoid a core
}

// core is a host processor's number.
type core int32

const anyCore core = -1

const (
	// worthACore is how long a thread must have gone without sleeping before it is
	// worth waking an idle core for. Threads that take turns never get there.
	worthACore = 400 * time.Microsecond

	// Threads that trap more often than longStint are better off on one core, since
	// the worker would have to go back and forth between two.
	longStint = 250 * time.Microsecond

	// moveLasts bounds how long a thread that makes no syscalls is kept off a core.
	moveLasts = 3 * time.Millisecond

	maxMoved = 32
)

func currentCore() core

// avoid keeps s off one core, or with anyCore off none.
func (p *systrap) avoid(s *stub, c core) {
	if s.avoids == c {
		return
	}
	if c == anyCore {
		i := slices.Index(p.moved, s)
		p.moved = slices.Delete(p.moved, i, i+1)
	} else if s.avoids == anyCore {
		p.moved = append(p.moved, s)
	}
	s.avoids = c
	p.setAffinity(s)
}

// setAffinity lets the guest's own choice win over avoiding a core.
func (p *systrap) setAffinity(s *stub) {
	cores := p.allCores
	if s.pinned != nil {
		cores = *s.pinned
	}
	if s.avoids != anyCore && cores.Count() > 1 {
		cores.Clear(int(s.avoids))
	}
	if !s.dead {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_SETAFFINITY, uintptr(s.pid), unsafe.Sizeof(cores), uintptr(unsafe.Pointer(&cores)))
	}
}

// Pin implements platform.Pinner.
func (t *thread) Pin(cpus *unix.CPUSet) {
	t.p.mu.Lock()
	defer t.p.mu.Unlock()
	if !t.released {
		t.stub.pinned = cpus
		t.p.setAffinity(t.stub)
	}
}

// spread is called before t resumes, while cores are not split. It sends t
// elsewhere if another busy thread has this core and some core has none.
func (p *systrap) spread(t *thread, now time.Duration) {
	s, here := t.stub, currentCore()
	if t.awakeSince == 0 {
		t.awakeSince = now
	} else {
		t.stint += (min(now-t.resumed, 4*worthACore) - t.stint) / 8
	}
	rival := func(other *stub) bool {
		if other.turn != turnResume || (other.thread.core == here) == other.thread.sentAway {
			return false
		}
		return now-other.thread.resumed > worthACore ||
			now-max(other.thread.awakeSince, t.awakeSince) > worthACore && max(other.thread.stint, t.stint) > longStint
	}
	t.core, t.resumed = here, now
	hasThisCore := func(other *thread) bool { return other.core == here }
	t.sentAway = len(p.active)+len(p.lines) < p.cores && len(p.moved) < maxMoved && (slices.ContainsFunc(p.active, rival) || slices.ContainsFunc(p.lines, hasThisCore))
	if t.sentAway {
		p.avoid(s, here)
	} else if s.avoids == here {
		p.avoid(s, anyCore)
	}
}

// expireMoves leaves the host to place the threads that have been quiet.
func (p *systrap) expireMoves() {
	now := p.now()
	for _, s := range slices.Backward(p.moved) {
		if !p.split && (s.thread == nil || now-s.thread.resumed > moveLasts) {
			p.avoid(s, anyCore)
		}
	}
}

func (p *systrap) undoMoves() {
	for len(p.moved) > 0 {
		p.avoid(p.moved[len(p.moved)-1], anyCore)
	}
}

// letWorkersFinish keeps the source's descendants from preempting the worker that
// answers them, which is about to listen again. It is a preference, so a host that
// refuses it is no error.
func letWorkersFinish(source host.PID) {
	if attr, err := unix.SchedGetAttr(int(source), 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Policy, attr.Runtime = unix.SCHED_BATCH, 0
		_ = unix.SchedSetAttr(int(source), attr, 0)
	}
}
