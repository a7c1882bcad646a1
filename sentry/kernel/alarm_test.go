package kernel

import (
	"testing"
	"time"
)

func TestNearAlarmsRingOnceAndNotEarly(t *testing.T) {
	const count = 50
	var c alarmClock
	early := make(chan time.Duration, 2*count)
	for i := range count {
		after := lastStretch * time.Duration(count-i) / count // each is sooner than those before
		due := time.Now().Add(after)
		c.newAlarm(func() { early <- time.Until(due) }).Reset(after)
	}
	for range count {
		if by := <-early; by > 0 {
			t.Errorf("an alarm rang %v early", by)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) != 0 || len(early) != 0 {
		t.Errorf("%d alarms are still queued, and %d rang again", len(c.queue), len(early))
	}
}

func TestOnlyNearAlarmsAreQueued(t *testing.T) {
	c := alarmClock{running: true} // nothing drains the queue
	a, other := c.newAlarm(func() {}), c.newAlarm(func() {})
	other.Reset(lastStretch)
	for i, step := range []struct {
		do     func()
		queued int
	}{
		{func() { a.Reset(0) }, 2},
		{func() { a.Reset(lastStretch) }, 2},
		{func() { a.Reset(time.Hour) }, 1},
		{func() { a.Reset(0) }, 2},
		{a.Stop, 1},
		{other.Stop, 0},
	} {
		if step.do(); len(c.queue) != step.queued {
			t.Errorf("step %d: %d alarms are queued, want %d", i, len(c.queue), step.queued)
		}
	}
}
