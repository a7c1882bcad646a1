package kernel

import (
	"math"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxQueuedSignals bounds the signals that wait in a whole kernel, whatever
// RLIMIT_SIGPENDING says. Each task can still have one of each standard signal.
const maxQueuedSignals = 1 << 17

type queuedSignal struct {
	info  SignalInfo
	timer *TimerSignal
}

// A signalQueue is the pending signals of a task or a process. Process.mu
// guards it, but anyone may read which signals are pending.
type signalQueue struct {
	set atomic.Uint64
	// A pending signal has no entry if there was no room for its details.
	entries map[unix.Signal][]queuedSignal
}

func (q *signalQueue) signals() SignalSet { return SignalSet(q.set.Load()) }

// enqueue makes a signal pending, unless it is a standard one that already is.
func (p *Process) enqueue(q *signalQueue, s queuedSignal) error {
	sig, code := s.info.Signal(), s.info.Code
	standard := sig < firstRealTime
	if standard && s.timer == nil && q.signals().Has(sig) {
		return nil
	}
	full := uint64(p.queued) >= p.Limit(unix.RLIMIT_SIGPENDING).Cur || p.kernel.queuedSignals.Load() >= maxQueuedSignals
	switch {
	case !full, s.timer != nil, standard && code >= 0:
		if q.entries == nil {
			q.entries = map[unix.Signal][]queuedSignal{}
		}
		q.entries[sig] = append(q.entries[sig], s)
		p.countQueued(1)
		if s.timer != nil {
			s.timer.queue = q
		}
	case !standard && code != SIUser:
		return unix.EAGAIN
	}
	q.set.Or(uint64(setOf(sig)))
	return nil
}

func (p *Process) countQueued(n int) {
	p.queued += n
	p.kernel.queuedSignals.Add(int32(n))
}

// dequeue takes the most urgent of the wanted signals from q.
func (p *Process) dequeue(q *signalQueue, wanted SignalSet) (SignalInfo, bool) {
	ready := q.signals() & wanted
	if ready == 0 {
		return SignalInfo{}, false
	}
	if ready&faultSignals != 0 {
		ready &= faultSignals
	}
	sig := ready.lowest()
	entries := q.entries[sig]
	if len(entries) <= 1 {
		q.set.And(^uint64(setOf(sig)))
	}
	if len(entries) == 0 {
		return SignalInfo{Signo: int32(sig), Code: SIUser}, true
	}
	s := entries[0]
	switch {
	case len(entries) > 1:
		q.entries[sig] = entries[1:]
	case sig < firstRealTime:
		q.entries[sig] = entries[:0] // the next one then costs no allocation
	default:
		delete(q.entries, sig)
	}
	p.countQueued(-1)
	if s.timer != nil {
		s.info = s.timer.take()
	}
	return s.info, true
}

// dequeue takes one of the wanted signals: the task's own before its process's.
// The caller holds Process.mu.
func (t *Task) dequeue(wanted SignalSet) (SignalInfo, bool) {
	p := t.process
	info, ok := p.dequeue(&t.pending, wanted)
	if !ok {
		info, ok = p.dequeue(&p.pending, wanted)
	}
	t.updateAttention()
	return info, ok
}

// discard drops signals from q.
func (p *Process) discard(q *signalQueue, set SignalSet) {
	for sig := range (q.signals() & set).All() {
		for _, s := range q.entries[sig] {
			if s.timer != nil {
				s.timer.queue = nil
			}
		}
		p.countQueued(-len(q.entries[sig]))
		delete(q.entries, sig)
		q.set.And(^uint64(setOf(sig)))
	}
}

func (p *Process) discardEverywhere(set SignalSet) {
	p.discard(&p.pending, set)
	for _, t := range p.tasks {
		p.discard(&t.pending, set)
	}
}

// A TimerSignal is the signal of a POSIX timer. It is pending at most once:
// further expirations count as overruns.
type TimerSignal struct {
	Process *Process
	// Task, if set, is the one thread that gets the signal.
	Task   *Task
	Signal unix.Signal
	ID     int32
	Value  uint64

	// Guarded by Process.mu.
	queue                *signalQueue // where it is pending
	overrun, lastOverrun uint64
}

// Send reports that the timer has expired n more times, where n is at least 1.
func (s *TimerSignal) Send(n uint64) {
	p := s.Process
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.queue != nil {
		s.overrun = min(s.overrun+min(n, math.MaxInt32), math.MaxInt32)
		return
	}
	s.overrun = min(n-1, math.MaxInt32)
	_ = p.send(s.Task, queuedSignal{SignalInfo{Signo: int32(s.Signal), Code: SITimer}, s}) // fails only if the thread is gone
}

// Overrun is the overrun count of the signal that was last taken.
func (s *TimerSignal) Overrun() int32 {
	s.Process.mu.Lock()
	defer s.Process.mu.Unlock()
	return int32(s.lastOverrun)
}

// Cancel withdraws the signal if it is pending, and forgets its overruns.
func (s *TimerSignal) Cancel() {
	p := s.Process
	p.mu.Lock()
	defer p.mu.Unlock()
	q := s.queue
	s.queue, s.overrun, s.lastOverrun = nil, 0, 0
	if q == nil {
		return
	}
	q.entries[s.Signal] = slices.DeleteFunc(q.entries[s.Signal], func(e queuedSignal) bool { return e.timer == s })
	p.countQueued(-1)
	if len(q.entries[s.Signal]) == 0 {
		q.set.And(^uint64(setOf(s.Signal)))
	}
}

func (s *TimerSignal) take() SignalInfo {
	s.queue, s.lastOverrun = nil, s.overrun
	return SignalInfo{Signo: int32(s.Signal), Code: SITimer, Fields: [4]uint64{pair(uint32(s.ID), uint32(s.overrun)), s.Value}}
}
