package systrap

import "time"

// The watchdog adds a worker when the others are held up in long syscalls, and
// kills stubs that do not answer. It ticks only while there is something to
// watch. It counts ticks, not time, so that a frozen sandbox loses nothing.
type watchdog struct {
	progress uint64        // runners resumed
	overdue  map[*stub]int // ticks for which each has owed a report
	patience int
	dormant  bool
	alert    chan struct{}
}

const (
	tick = 4 * time.Millisecond

	// patience allows for the fork of a huge process on a crowded host.
	patience = int(30 * time.Second / tick)

	// haste divides that for a thread that has been hurried.
	haste = 10

	// quietTicks without progress end the ticking.
	quietTicks = 10
)

func (w *watchdog) init() {
	w.overdue, w.patience, w.dormant, w.alert = map[*stub]int{}, patience, true, make(chan struct{}, 1)
}

func (w *watchdog) rouse() {
	if w.dormant {
		w.dormant = false
		w.alert <- struct{}{}
	}
}

func (w *watchdog) noteProgress() {
	w.progress++
	w.rouse()
}

// expect starts the deadline for s to report, and excuse ends it.
func (w *watchdog) expect(s *stub) {
	w.overdue[s] = 0
	w.rouse()
}

func (w *watchdog) excuse(s *stub) {
	if len(w.overdue) > 0 {
		delete(w.overdue, s)
	}
}

// chase repeats an interrupt, ever more rarely, since a stub ignores one that
// lands in its own code.
func (p *systrap) chase(s *stub) {
	p.overdue[s]++
	if ticks := p.overdue[s]; ticks > p.patience || ticks > p.patience/haste && s.thread != nil && s.thread.hurried {
		p.kill(s.space)
	} else if s.turn == turnResume && ticks&(ticks-1) == 0 {
		s.pid.Signal(interruptSignal)
	}
}

func (p *systrap) watch() {
	for range p.alert {
		var seen uint64
		for quiet, dormant := 0, false; !dormant; {
			time.Sleep(tick)
			p.mu.Lock()
			stuck := p.progress == seen
			seen = p.progress
			neglected := len(p.runnable) > 0 || !p.listening
			if neglected && (stuck || p.busy < p.cores/2) {
				p.startWorker()
			}
			p.expireMoves()
			p.forgive()
			for s := range p.overdue {
				p.chase(s)
			}
			if quiet++; !stuck || p.busy > 0 || len(p.overdue) > 0 {
				quiet = 0
			}
			dormant = quiet == quietTicks
			p.dormant = dormant
			p.mu.Unlock()
		}
	}
}
