package systrap

import "time"

// A ring costs two context switches. When one thread makes syscall after
// syscall and a core is spare, it is cheaper for its stub and a worker to take
// a core each and spin. Moving them apart costs as much as several rings, so a
// thread must earn it with a streak, and the streak needed grows whenever
// spinning does not pay, as on a host whose cores are taken.
type spinner struct {
	hot     *stub // whose mailbox a worker watches
	polling bool  // a worker is doing so now
	hits    int   // traps caught that way since it became hot
	streak  int
}

const (
	minStreak, maxStreak = 8, 4096

	// worthwhile is the number of hits that repays the move.
	worthwhile = 8

	// spinTime bounds a worker's wait for the next trap, and spinCycles, in
	// time-stamp ticks, a stub's wait for its answer.
	spinTime   = 100 * time.Microsecond
	spinCycles = 400_000
)

func pause()

func (s *spinner) init() { s.streak = minStreak }

// considerSpinning is called as t resumes. It reports whether t has just become
// hot, and so should wake on another core.
func (p *systrap) considerSpinning(t *thread) (apart bool) {
	s := t.stub
	t.streak++
	if p.running+len(p.runnable)+2 > p.cores || p.listening {
		if p.hot != nil {
			p.coolDown(p.hot)
		}
		t.streak = 0
		return false
	}
	if p.hot == s && s.rung {
		p.coolDown(s) // it gave up, and its ring has brought this thread to its core
	}
	if p.hot != nil || t.streak < p.streak {
		return false
	}
	p.hot, p.hits = s, 0
	s.box.polled.Store(1)
	return true
}

// coolDown ends a streak, and any spinning for s.
func (p *systrap) coolDown(s *stub) {
	if s.thread != nil {
		s.thread.streak = 0
	}
	if p.hot != s {
		return
	}
	p.hot = nil
	s.box.polled.Store(0)
	if p.hits < worthwhile {
		p.streak = min(2*p.streak, maxStreak)
	} else {
		p.streak = max(p.streak/2, minStreak)
	}
}

// spin waits briefly for the hot stub's report, or for anything else to do.
func (p *systrap) spin() {
	s := p.hot
	if s.turn != turnResume {
		p.coolDown(s) // another worker has its syscall
		return
	}
	p.listening, p.polling = true, true
	s.slab.pin()
	p.mu.Unlock()
	reported, rung := false, false
	for start := time.Now(); !reported && !rung && p.queued.Load() == 0 && time.Since(start) < spinTime; {
		for i := 0; i < 128 && !reported; i++ {
			pause()
			reported = s.box.turn.Load() == turnSentry
		}
		rung = !reported && p.listener.pending()
	}
	p.mu.Lock()
	s.slab.giveBack()
	p.polling = false
	p.stopListening()
	switch {
	case s.dead:
	case reported:
		p.hits++
		p.reported(s)
	case rung:
		p.listen(false)
	case len(p.runnable) == 0:
		p.coolDown(s)
	}
}
