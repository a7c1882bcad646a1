package kernel

import (
	"math"
	"testing"
	"time"
)

// A manualClock moves, and rings its alarm, only when a test says so.
type manualClock struct {
	now, alarmAt time.Duration
}

func (c *manualClock) Now() time.Duration                   { return c.now }
func (c *manualClock) setAlarm(_ *alarm, due time.Duration) { c.alarmAt = due }
func (c *manualClock) clearAlarm(*alarm)                    { c.alarmAt = 0 }

func (c *manualClock) advanceTo(now time.Duration, timer *Timer) {
	if c.now = now; c.alarmAt != 0 && c.alarmAt <= now {
		c.alarmAt = 0
		timer.tick()
	}
}

func TestUnreadTimerStopsTickingButKeepsCounting(t *testing.T) {
	clock, reports := &manualClock{}, 0
	timer := new(Kernel).NewTimer(clock, func(uint64) bool { reports++; return false })
	timer.Set(TimerSetting{Value: time.Second, Interval: time.Second}, false)
	clock.advanceTo(time.Second, timer)
	clock.advanceTo(10*time.Second+300*time.Millisecond, timer)
	if reports != 1 || clock.alarmAt != 0 {
		t.Errorf("%d reports and an alarm at %v, want one report and no alarm", reports, clock.alarmAt)
	}
	if left := timer.Get().Value; left != 700*time.Millisecond {
		t.Errorf("%v left, want 700ms", left)
	}
	if n := timer.Collect(); n != 10 || clock.alarmAt != 11*time.Second || timer.Expired() {
		t.Errorf("collected %d with the next alarm at %v, want 10 and 11s", n, clock.alarmAt)
	}
}

func TestFastTimerIsReportedInBatches(t *testing.T) {
	clock := &manualClock{}
	var reports, total uint64
	timer := new(Kernel).NewTimer(clock, func(n uint64) bool { reports, total = reports+1, total+n; return true })
	timer.Set(TimerSetting{Value: 1, Interval: 1}, false)
	for now := time.Microsecond; now <= time.Millisecond; now += time.Microsecond {
		clock.advanceTo(now, timer)
	}
	timer.Stop()
	if reports > 11 || total != uint64(time.Millisecond) {
		t.Errorf("%d expirations in %d reports, want a million in at most 11", total, reports)
	}
}

func TestDistantTimerDoesNotWrap(t *testing.T) {
	clock := &manualClock{now: time.Hour}
	timer := new(Kernel).NewTimer(clock, func(uint64) bool { return false })
	timer.Set(TimerSetting{Value: math.MaxInt64}, false)
	if timer.Expired() || clock.alarmAt != math.MaxInt64 {
		t.Errorf("the alarm is at %v", clock.alarmAt)
	}
}

func TestCPUAlarmWaitsForATaskToWake(t *testing.T) {
	p := &Process{}
	task := &Task{process: p}
	p.tasks = []*Task{task}
	task.sleeping.Store(1)
	alarm := new(alarmClock).newAlarm(func() {})

	CPUClock{Process: p}.setAlarm(alarm, time.Hour)
	if alarm.coarse.Stop() {
		t.Error("the alarm runs while every task sleeps")
	}
	p.resumeCPUAlarms()
	if !alarm.coarse.Stop() {
		t.Error("the alarm does not run after a task has woken")
	}
}
