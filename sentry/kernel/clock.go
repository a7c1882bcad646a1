package kernel

import (
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A Clock tells the time since its own zero. Times saturate, 292 years on.
type Clock interface {
	Now() time.Duration

	// setAlarm makes a go off when the clock reaches due, or sooner.
	setAlarm(a *alarm, due time.Duration)
	clearAlarm(a *alarm)
}

// Later returns at+d for times that are not negative.
func Later(at, d time.Duration) time.Duration { return at + min(d, math.MaxInt64-at) }

// A HostClock is one of unix.CLOCK_*, as the host keeps it. Guests read the
// same clocks through the host's vDSO.
type HostClock int32

// Monotonic is the clock that measures timeouts.
const Monotonic HostClock = unix.CLOCK_MONOTONIC

// Now implements Clock.
func (c HostClock) Now() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(int32(c), &now) // every supported host has the clocks that guests may name
	return time.Duration(now.Nano())
}

// Deadline returns the moment at which the clock will show due, if nobody sets
// it meanwhile. It errs on the late side.
func (c HostClock) Deadline(due time.Duration) time.Time {
	left := due - c.Now()
	return time.Now().Add(left)
}

func (c HostClock) setAlarm(a *alarm, due time.Duration) { a.Reset(due - c.Now()) }

func (HostClock) clearAlarm(a *alarm) { a.Stop() }

// minCPUCheck is the least time between two looks at a CPU clock.
const minCPUCheck = time.Millisecond

// A CPUClock counts the processor time of a process, or of one of its tasks.
type CPUClock struct {
	Process  *Process
	Task     *Task // nil for the whole process
	UserOnly bool
}

// Now implements Clock.
func (c CPUClock) Now() time.Duration {
	c.Process.mu.Lock()
	defer c.Process.mu.Unlock()
	return c.now()
}

func (c CPUClock) now() time.Duration {
	read := c.Process.cpuTime
	if c.Task != nil {
		read = c.Task.cpuTime
	}
	if c.UserOnly {
		return read().User
	}
	return read().Total()
}

// parkedAlarms belong to CPU clocks that stand still because their tasks sleep.
// The first task to wake sets them going, so an idle process costs no ticks.
type parkedAlarms struct {
	any atomic.Bool
	// waits is how long each alarm then has to run. Process.mu guards it.
	waits map[*alarm]time.Duration
}

// setAlarm looks again at the soonest moment when the clock could reach due.
func (c CPUClock) setAlarm(a *alarm, due time.Duration) {
	p := c.Process
	p.mu.Lock()
	defer p.mu.Unlock()
	tasks, processors := p.tasks, runtime.NumCPU()
	if c.Task != nil {
		tasks, processors = []*Task{c.Task}, 1
	}
	// A task that wakes clears sleeping and then reads any, so one side sees the other.
	p.parked.any.Store(true)
	running := slices.ContainsFunc(tasks, func(t *Task) bool { return !t.exited && !t.asleep() })
	left := due - c.now()
	wait := max(left/time.Duration(processors), minCPUCheck)
	if running || left <= 0 {
		a.Reset(wait)
		return
	}
	if p.parked.waits == nil {
		p.parked.waits = map[*alarm]time.Duration{}
	}
	p.parked.waits[a] = wait
}

func (c CPUClock) clearAlarm(a *alarm) {
	c.Process.mu.Lock()
	defer c.Process.mu.Unlock()
	delete(c.Process.parked.waits, a)
	a.Stop()
}

// resumeCPUAlarms is called by each task that wakes.
func (p *Process) resumeCPUAlarms() {
	if !p.parked.any.Load() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.parked.any.Store(false)
	for a, wait := range p.parked.waits {
		a.Reset(wait)
	}
	clear(p.parked.waits)
}

// SleepUntil returns when the clock reaches due, or with Block's error for a signal.
func (t *Task) SleepUntil(clock Clock, due time.Duration) error {
	if host, ok := clock.(HostClock); ok {
		for host.Now() < due {
			if err := t.Block(host.Deadline(due)); err != nil && err != unix.ETIMEDOUT {
				return err
			}
		}
		return nil
	}
	timer := t.kernel.NewTimer(clock, func(uint64) bool { t.Wake(); return true })
	timer.Set(TimerSetting{Value: due}, true)
	defer timer.Stop()
	for clock.Now() < due {
		if err := t.Block(time.Time{}); err != nil {
			return err
		}
	}
	return nil
}
