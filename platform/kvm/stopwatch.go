package kvm

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// A stopwatch adds up what the host threads that run a guest thread use meanwhile.
// Time in the machine is the user's, and the rest, such as paging, the system's.
type stopwatch struct {
	mu       sync.Mutex
	tid      int // 0 while stopped
	started  time.Time
	startCPU time.Duration
	used     platform.CPUTime
	shown    time.Duration // the most user time that anyone has read
}

func threadTime(tid int) time.Duration {
	const exactPerThread = 6
	var now unix.Timespec
	_ = unix.ClockGettime(^int32(tid)<<3|exactPerThread, &now) // The thread is in Run.
	return time.Duration(now.Nano())
}

func (s *stopwatch) start(tid int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tid, s.started, s.startCPU = tid, time.Now(), threadTime(tid)
}

// stop divides the processor time as the time that has passed was divided.
func (s *stopwatch) stop(inGuest time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	total, passed := threadTime(s.tid)-s.startCPU, max(time.Since(s.started), 1)
	user := max(time.Duration(float64(total)*float64(inGuest)/float64(passed)), s.shown-s.used.User)
	s.tid, s.used = 0, s.used.Add(platform.CPUTime{User: user, System: max(total-user, 0)})
}

// read counts a Run that has not ended as the user's.
func (s *stopwatch) read() platform.CPUTime {
	s.mu.Lock()
	defer s.mu.Unlock()
	used := s.used
	if s.tid != 0 {
		used.User += threadTime(s.tid) - s.startCPU
		s.shown = used.User
	}
	return used
}
