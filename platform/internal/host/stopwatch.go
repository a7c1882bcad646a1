package host

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// The kinds of a process's CPU clock. Only the last is finer than a host tick.
const (
	clockTicks = iota
	clockUserTicks
	clockExact
)

func (p PID) clock(kind int32) (time.Duration, error) {
	var now unix.Timespec
	err := unix.ClockGettime(^int32(p)<<3|kind, &now)
	return time.Duration(now.Nano()), err
}

// CPUTime is all that the stub has used, or 0 if it has gone.
func (p PID) CPUTime() time.Duration {
	used, _ := p.clock(clockExact)
	return used
}

// A Stopwatch measures the processor time of one stub while it stands for one
// guest thread.
type Stopwatch struct {
	mu    sync.Mutex
	pid   PID // 0 once stopped
	start [3]time.Duration
	last  platform.CPUTime
}

func (s *Stopwatch) sample() (now [3]time.Duration, ok bool) {
	for kind := range now {
		var err error
		if now[kind], err = s.pid.clock(int32(kind)); err != nil {
			return now, false
		}
	}
	return now, true
}

// Start counts from now, or for a fresh stub from its birth.
func (s *Stopwatch) Start(pid PID, fresh bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pid = pid; !fresh {
		s.start, _ = s.sample()
	}
}

// Read divides the exact total as the ticks fell, and never goes backwards.
func (s *Stopwatch) Read() platform.CPUTime {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pid == 0 {
		return s.last
	}
	now, ok := s.sample()
	total := now[clockExact] - s.start[clockExact]
	if !ok || total <= s.last.Total() {
		return s.last
	}
	user := total
	if ticks := now[clockTicks] - s.start[clockTicks]; ticks > 0 {
		user = time.Duration(float64(total) * float64(now[clockUserTicks]-s.start[clockUserTicks]) / float64(ticks))
	}
	user = min(max(user, s.last.User), total-s.last.System)
	s.last = platform.CPUTime{User: user, System: total - user}
	return s.last
}

// Stop fixes the reading. It must come before the stub is reaped.
func (s *Stopwatch) Stop() {
	s.Read()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pid = 0
}
