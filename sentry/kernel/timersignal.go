package kernel

import (
	"math"
	"slices"
)

// A timerSignal is the signal of a POSIX timer. It is pending at most once:
// further expirations count as overruns.
type timerSignal struct {
	TimerEvent
	process *Process
	id      TimerID

	// Guarded by Process.mu.
	queue                *signalQueue // where it is pending
	overrun, lastOverrun uint64
}

// send reports that the timer has expired n more times, where n is at least 1.
func (s *timerSignal) send(n uint64) {
	p := s.process
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.queue != nil {
		s.overrun = min(s.overrun+min(n, math.MaxInt32), math.MaxInt32)
		return
	}
	s.overrun = min(n-1, math.MaxInt32)
	_ = p.send(s.Task, queuedSignal{SignalInfo{Signo: int32(s.Signal), Code: SITimer}, s}) // fails only if the thread is gone
}

// overruns is the overrun count of the signal that was last taken.
func (s *timerSignal) overruns() int32 {
	s.process.mu.Lock()
	defer s.process.mu.Unlock()
	return int32(s.lastOverrun)
}

// cancel withdraws the signal if it is pending, and forgets its overruns.
func (s *timerSignal) cancel() {
	p := s.process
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

func (s *timerSignal) take() SignalInfo {
	s.queue, s.lastOverrun = nil, s.overrun
	return SignalInfo{Signo: int32(s.Signal), Code: SITimer, Fields: [4]uint64{pair(uint32(s.id), uint32(s.overrun)), s.Value}}
}
