package systrap

import (
	"slices"
	"time"
)

// A ring costs two context switches. When syscalls come thick and fast it is
// cheaper to split the cores: a worker takes one and polls the mailboxes, and
// the stubs take the rest and spin for their answers.
//
// A split has a price, so it must be earned by a streak of quick syscalls, and
// it keeps an account: each ring saved is a credit, and each wait a debit. It
// ends when the credit does. The streak needed doubles whenever a split did not
// pay, as on a host whose cores are taken.
type spinner struct {
	split   bool
	polling bool // a worker is spinning now

	lines          []*thread     // those that have one
	contendedUntil time.Duration // no line is shared before then

	epoch      time.Time
	lastResume time.Duration
	streak     int
	needed     int

	credit, profit time.Duration
	lastListen     time.Duration

	loiterers []*stub // their tasks sleep, but they stay awake, in case that is brief
}

const (
	minStreak, maxStreak = 20, 2048
	quickSyscall         = 100 * time.Microsecond // from one to the next, rings included

	// The account, in time saved or lost.
	ringCost  = 7 * time.Microsecond
	orderCost = 40 * time.Microsecond
	splitCost = 80 * time.Microsecond
	maxCredit = 400 * time.Microsecond

	// spareCoreDiscount divides the cost of a wait that keeps no stub from a core.
	spareCoreDiscount = 16

	// spinTime bounds a worker's wait, and spinCycles, in time-stamp ticks, a stub's.
	spinTime   = 500 * time.Microsecond
	spinCycles = 1_200_000

	// listenEvery is how often a polling worker looks for rings.
	listenEvery = 50 * time.Microsecond

	maxPolled    = 8
	maxLoiterers = 2
)

func pause()

func (s *spinner) init() { s.epoch, s.needed = time.Now(), minStreak }

func (s *spinner) now() time.Duration { return time.Since(s.epoch) }

func (s *spinner) book(amount time.Duration) {
	s.credit, s.profit = min(s.credit+amount, maxCredit), s.profit+amount
}

// noteOrder counts a stub's host call against splitting: it waits for leave in a
// notification, from which it then has to be woken on another core.
func (s *spinner) noteOrder() {
	if s.streak = 0; s.split {
		s.book(-orderCost)
	}
}

// forgive lets a workload earn a split that the one before it did not.
func (s *spinner) forgive() { s.needed = max(s.needed-s.needed/32, minStreak) }

// place is called before t resumes. It splits the cores, if that has been earned.
func (p *systrap) place(t *thread, now time.Duration) {
	if p.cores < 2 {
		t.resumed = now
		return
	}
	if p.split {
		t.core, t.sentAway, t.resumed = currentCore(), true, now
		return
	}
	if p.streak++; now-p.lastResume > quickSyscall {
		p.streak = 0
	}
	p.lastResume = now
	computes := func(s *stub) bool { return s.turn == turnResume && now-s.thread.resumed > worthACore }
	crowded := len(p.active)+2 > p.cores && slices.ContainsFunc(p.active, computes)
	if p.streak < p.needed || p.listening || len(p.active) >= maxPolled || crowded || len(p.lines) > 0 {
		p.spread(t, now)
		return
	}
	p.split, p.credit, p.profit = true, splitCost, -splitCost
	for _, s := range p.active {
		p.enlist(s)
	}
}

// enlist tells a stub that has the turn, or is about to, how to wait next.
func (p *systrap) enlist(s *stub) {
	if p.split && (len(p.active) > maxPolled || len(p.moved) > maxMoved) {
		p.endSplit()
	}
	if !p.split || s.thread == nil {
		s.setWait(waitByRinging)
		return
	}
	s.setWait(waitBySpinning)
	p.forgetLoiterer(s)
	// The host would rather keep a waker and its wakee together.
	p.avoid(s, currentCore())
}

func (s *stub) setWait(how waitBy) {
	if s.waitBy != how || how == waitByYielding {
		s.waitBy = how
		s.box.waitBy.Store(how)
	}
}

// rest is called when the task of a stub that has reported goes to sleep.
func (p *systrap) rest(s *stub) {
	if s.waitBy == waitByLoitering {
		return // It has not run since its task last slept.
	}
	if !p.split || s.dead || s.waitBy != waitBySpinning {
		p.dismiss(s)
		return
	}
	if len(p.loiterers) == maxLoiterers {
		p.dismiss(p.loiterers[0])
	}
	p.loiterers = append(p.loiterers, s)
	s.setWait(waitByLoitering)
}

func (p *systrap) forgetLoiterer(s *stub) {
	if i := slices.Index(p.loiterers, s); i >= 0 {
		p.loiterers = slices.Delete(p.loiterers, i, i+1)
	}
}

// dismiss stops a stub that has reported from spinning.
func (p *systrap) dismiss(s *stub) {
	p.forgetLoiterer(s)
	if !s.dead && (s.waitBy == waitBySpinning || s.waitBy == waitByLoitering) {
		s.setWait(waitBySleeping)
		s.sleeping = !s.rung
	}
}

func (p *systrap) endSplit() {
	if p.streak = 0; !p.split {
		return
	}
	p.split = false
	if p.profit < 0 {
		p.needed = min(2*p.needed, maxStreak)
	} else {
		p.needed = max(p.needed/4, minStreak)
	}
	for len(p.loiterers) > 0 {
		p.dismiss(p.loiterers[0])
	}
	for _, s := range p.active {
		s.setWait(waitByRinging)
	}
	p.undoMoves()
}

// poll is listen for split cores. A worker also stops for a runnable task; a
// caller of await cannot run one, and expects a notification.
func (p *systrap) poll(worker bool) {
	if !worker && len(p.moved) >= p.cores {
		// No answer can come before this wait ends, and it may need their core.
		for _, s := range p.moved {
			if s.waiting() && (s.thread == nil || !s.thread.line.held) {
				p.dismiss(s)
			}
		}
	}
	var array [maxPolled]*stub
	watched := array[:copy(array[:], p.active)]
	expectsCall := !worker
	for _, s := range watched {
		s.slab.pin()
		expectsCall = expectsCall || s.attempts < len(s.orders)
	}
	discount := time.Duration(1)
	if len(p.active) > 0 && len(p.active) < p.cores {
		discount = spareCoreDiscount
	}
	start := p.now()
	now, deadline, lastListen := start, start+min(spinTime, p.credit*discount), p.lastListen
	p.listening, p.polling = true, worker
	p.mu.Unlock()

	rung := false
	for found := false; !found && !rung; {
		if expectsCall || now-lastListen > listenEvery {
			rung, lastListen = p.listener.pending(), now
		}
		for i := 0; i < 16 && !found && !rung; i++ {
			pause()
			found = worker && p.queued.Load() > 0
			for _, s := range watched {
				found = found || s.box.turn.Load() == turnSentry
			}
		}
		if now = p.now(); now > deadline {
			break
		}
	}

	p.mu.Lock()
	p.polling, p.lastListen = false, lastListen
	p.book(-(now - start) / discount)
	for _, s := range watched {
		if !s.waiting() && s.box.turn.Load() == turnSentry {
			if s.turn == turnResume {
				p.book(ringCost)
			}
			p.reported(s)
		}
		s.slab.giveBack()
	}
	if now > deadline || p.credit <= 0 {
		p.endSplit()
	}
	if rung {
		p.listen(false)
	} else {
		p.stopListening()
	}
}
