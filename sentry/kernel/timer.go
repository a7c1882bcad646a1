package kernel

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// minTick is the least time between two reports of a periodic timer. Faster
// expirations are counted together.
const minTick = 100 * time.Microsecond

// A TimerSetting is struct itimerspec. A Value of 0 disarms, and an Interval of
// 0 makes the timer expire once.
type TimerSetting struct {
	Value, Interval time.Duration
}

// A Timer counts expirations on a clock.
type Timer struct {
	absolute, relative Clock
	expired            func(n uint64) (taken bool)

	mu       sync.Mutex
	clock    Clock // of the current setting
	alarm    *alarm
	due      time.Duration // 0 while disarmed
	interval time.Duration
	kept     uint64 // expirations that wait for Collect
}

// NewTimer returns a disarmed timer. It reports n new expirations to expired,
// which runs under the timer's lock. If that does not take them, the timer is
// silent until the next Collect or Set.
func (k *Kernel) NewTimer(clock Clock, expired func(n uint64) (taken bool)) *Timer {
	t := &Timer{absolute: clock, relative: ClockForIntervals(clock), clock: clock, expired: expired}
	t.alarm = k.alarms.newAlarm(t.tick)
	return t
}

// ClockForIntervals returns the clock that measures a length of time given on
// clock. Setting the wall clock moves no such deadline.
func ClockForIntervals(clock Clock) Clock {
	if clock == HostClock(unix.CLOCK_REALTIME) {
		return Monotonic
	}
	return clock
}

// Get returns the time until the next expiration, and the interval.
func (t *Timer) Get() TimerSetting {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.setting()
}

func (t *Timer) setting() TimerSetting {
	s := TimerSetting{Interval: t.interval}
	if t.due == 0 {
		return s
	}
	switch left := t.due - t.clock.Now(); {
	case left > 0:
		s.Value = left
	case t.interval > 0:
		s.Value = t.interval + left%t.interval
	}
	return s
}

// Set replaces the setting, and returns the old one as Get does. With absolute,
// Value is a time on the clock.
func (t *Timer) Set(s TimerSetting, absolute bool) TimerSetting {
	t.mu.Lock()
	defer t.mu.Unlock()
	// An expiration that has come is not lost because its alarm is late.
	t.report()
	old := t.setting()
	t.clock.clearAlarm(t.alarm)
	t.clock, t.due, t.interval, t.kept = t.absolute, s.Value, s.Interval, 0
	if s.Value == 0 {
		return old
	}
	if !absolute {
		t.clock = t.relative
		t.due = Later(t.clock.Now(), s.Value)
	}
	t.clock.setAlarm(t.alarm, t.due)
	return old
}

// Stop disarms the timer.
func (t *Timer) Stop() { t.Set(TimerSetting{}, false) }

// Expired reports whether Collect would return any expirations.
func (t *Timer) Expired() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.kept > 0 || t.due != 0 && t.due <= t.clock.Now()
}

// Collect takes the expirations that nobody has taken.
func (t *Timer) Collect() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.kept + t.advance()
	if t.kept = 0; n > 0 && t.due != 0 {
		t.clock.setAlarm(t.alarm, t.due)
	}
	return n
}

// advance moves due past the present, and returns how many expirations it passed.
func (t *Timer) advance() uint64 {
	if t.due == 0 {
		return 0
	}
	now := t.clock.Now()
	switch late := now - t.due; {
	case late < 0:
		return 0
	case t.interval == 0:
		t.due = 0
		return 1
	default:
		t.due = Later(now, t.interval-late%t.interval)
		return 1 + uint64(late/t.interval)
	}
}

// report passes on new expirations, and says whether there were any.
func (t *Timer) report() bool {
	n := t.advance()
	if n > 0 && !t.expired(n) {
		t.kept += n
	}
	return n > 0
}

// tick runs when the alarm goes off, which may be early or for an older setting.
func (t *Timer) tick() {
	t.mu.Lock()
	defer t.mu.Unlock()
	reported := t.report()
	switch {
	case t.due == 0 || t.kept > 0:
	case reported && t.interval < minTick:
		t.clock.setAlarm(t.alarm, Later(t.due, minTick))
	default:
		t.clock.setAlarm(t.alarm, t.due)
	}
}
