package kernel

import (
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxQueuedSignals bounds the signals that wait in a whole kernel, whatever
// RLIMIT_SIGPENDING says. Each task can still have one of each standard signal.
const maxQueuedSignals = 1 << 17

type queuedSignal struct {
	info  SignalInfo
	timer *timerSignal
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
