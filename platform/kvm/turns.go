package kvm

import (
	"container/list"
	"slices"
	"sync"
	"time"
)

// timeSlice is how long a thread runs, in all, before those that wait come first.
const timeSlice = 8 * time.Millisecond

// turns shares the right to run among more threads than there are processors.
// While nobody waits, no timer ticks.
type turns struct {
	limit int

	mu      sync.Mutex
	running []*thread // the longest running first
	ticking bool

	// A thread with some of its slice left displaces a running one at once, so that
	// busy threads do not cost it a round of the queue for each syscall.
	urgent, patient list.List
}

// A turn is a thread's part in turns, under its lock.
type turn struct {
	since     time.Time
	spent     time.Duration
	displaced bool
	queue     *list.List
	place     *list.Element
}

// take waits for a turn. It gives up if the thread is interrupted.
func (s *turns) take(t *thread) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.running) < s.limit {
		s.grant(t)
		return true
	}
	if t.turn.queue = &s.patient; t.turn.spent < timeSlice {
		t.turn.queue = &s.urgent
		s.displace(1, 0)
	}
	t.turn.place = t.turn.queue.PushBack(t)
	s.keepTicking()
	for t.turn.place != nil {
		if t.interrupted.Load() {
			t.turn.queue.Remove(t.turn.place)
			t.turn.place = nil
			return false
		}
		s.mu.Unlock()
		<-t.alarm
		s.mu.Lock()
	}
	return true
}

func (s *turns) grant(t *thread) {
	t.turn = turn{since: time.Now(), spent: t.turn.spent % timeSlice}
	s.running = append(s.running, t)
}

// pass ends a turn.
func (s *turns) pass(t *thread) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.running, t)
	s.running = slices.Delete(s.running, i, i+1)
	if t.turn.spent += time.Since(t.turn.since); t.turn.displaced || t.turn.spent > timeSlice {
		t.turn.spent = timeSlice
	}
	queue := &s.urgent
	if queue.Len() == 0 {
		queue = &s.patient
	}
	if queue.Len() > 0 {
		next := queue.Remove(queue.Front()).(*thread)
		s.grant(next)
		next.ring()
	}
}

// displace interrupts up to count threads that have run for at least so long.
func (s *turns) displace(count int, least time.Duration) {
	for _, t := range s.running {
		if count == 0 || time.Since(t.turn.since) < least {
			return
		}
		if !t.turn.displaced {
			t.turn.displaced = true
			t.Interrupt()
			count--
		}
	}
}

func (s *turns) keepTicking() {
	if !s.ticking {
		s.ticking = true
		time.AfterFunc(timeSlice/2, s.tick)
	}
}

func (s *turns) tick() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ticking = false
	if waiting := s.urgent.Len() + s.patient.Len(); waiting > 0 {
		s.displace(waiting, timeSlice)
		s.keepTicking()
	}
}
