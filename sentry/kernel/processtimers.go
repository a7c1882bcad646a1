package kernel

import (
	"math"
	"sync"

	"golang.org/x/sys/unix"
)

// maxPOSIXTimers bounds the POSIX timers of a whole kernel, whatever
// RLIMIT_SIGPENDING says.
const maxPOSIXTimers = 1 << 16

// processTimers are the timers that a process owns. A child inherits none.
type processTimers struct {
	mu       sync.Mutex
	interval [unix.ITIMER_PROF + 1]*Timer
	posix    map[TimerID]*POSIXTimer
	nextID   TimerID
	cpuLimit *Timer
	stopped  bool // the process has exited
}

// IntervalTimerKind is one of unix.ITIMER_*.
type IntervalTimerKind uint32

// IntervalTimer returns the timer behind setitimer and alarm.
func (p *Process) IntervalTimer(kind IntervalTimerKind) (*Timer, error) {
	var clock Clock
	var sig unix.Signal
	switch kind {
	case unix.ITIMER_REAL:
		clock, sig = Monotonic, unix.SIGALRM
	case unix.ITIMER_VIRTUAL:
		clock, sig = CPUClock{Process: p, UserOnly: true}, unix.SIGVTALRM
	case unix.ITIMER_PROF:
		clock, sig = CPUClock{Process: p}, unix.SIGPROF
	default:
		return nil, unix.EINVAL
	}
	p.timers.mu.Lock()
	defer p.timers.mu.Unlock()
	if p.timers.interval[kind] == nil {
		p.timers.interval[kind] = p.kernel.NewTimer(clock, func(uint64) bool {
			_ = p.SendSignal(KernelSignal(sig)) // a standard signal never fails
			return true
		})
	}
	return p.timers.interval[kind], nil
}

// TimerID names a POSIX timer within its process.
type TimerID int32

// A TimerEvent says what a POSIX timer does when it expires.
type TimerEvent struct {
	Signal unix.Signal // 0 for nothing
	Task   *Task       // the one thread to signal, or nil
	Value  uint64
}

// A POSIXTimer is what timer_create makes.
type POSIXTimer struct {
	timer  *Timer
	signal timerSignal

	mu      sync.Mutex
	deleted bool
}

// CreateTimer adds a disarmed POSIX timer. A nil event is SIGALRM, with the
// timer's id as its value.
func (p *Process) CreateTimer(clock Clock, event *TimerEvent) (TimerID, error) {
	timers := &p.timers
	timers.mu.Lock()
	defer timers.mu.Unlock()
	if uint64(len(timers.posix)) >= p.Limit(unix.RLIMIT_SIGPENDING).Cur || p.kernel.posixTimers.Load() >= maxPOSIXTimers {
		return 0, unix.EAGAIN
	}
	id := timers.nextID
	for timers.posix[id] != nil {
		id = (id + 1) & math.MaxInt32
	}
	timers.nextID = (id + 1) & math.MaxInt32
	if event == nil {
		event = &TimerEvent{Signal: unix.SIGALRM, Value: uint64(id)}
	}
	t := &POSIXTimer{signal: timerSignal{TimerEvent: *event, process: p, id: id}}
	t.timer = p.kernel.NewTimer(clock, func(n uint64) bool {
		if t.signal.Signal == 0 {
			return false
		}
		t.signal.send(n)
		return true
	})
	if timers.posix == nil {
		timers.posix = map[TimerID]*POSIXTimer{}
	}
	timers.posix[id] = t
	p.kernel.posixTimers.Add(1)
	return id, nil
}

// Timer finds a POSIX timer.
func (p *Process) Timer(id TimerID) (*POSIXTimer, error) {
	p.timers.mu.Lock()
	defer p.timers.mu.Unlock()
	if t := p.timers.posix[id]; t != nil {
		return t, nil
	}
	return nil, unix.EINVAL
}

// DeleteTimer removes a POSIX timer, and its signal if that is pending.
func (p *Process) DeleteTimer(id TimerID) error {
	p.timers.mu.Lock()
	defer p.timers.mu.Unlock()
	if p.timers.posix[id] == nil {
		return unix.EINVAL
	}
	p.deleteTimer(id)
	return nil
}

func (p *Process) deleteTimer(id TimerID) {
	t := p.timers.posix[id]
	delete(p.timers.posix, id)
	p.kernel.posixTimers.Add(-1)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.deleted = true
	t.timer.Stop()
	t.signal.cancel()
}

// Get is Timer.Get.
func (t *POSIXTimer) Get() TimerSetting { return t.timer.Get() }

// Set is Timer.Set, and withdraws the signal of the old setting.
func (t *POSIXTimer) Set(s TimerSetting, absolute bool) (TimerSetting, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.deleted {
		return TimerSetting{}, unix.EINVAL
	}
	old := t.timer.Set(TimerSetting{}, false)
	t.signal.cancel()
	if s.Value != 0 {
		t.timer.Set(s, absolute)
	}
	return old, nil
}

// Overrun is the number of expirations that the last signal taken stood for, less one.
func (t *POSIXTimer) Overrun() int32 { return t.signal.overruns() }

// deletePOSIXTimers is for execve, which keeps the other timers.
func (p *Process) deletePOSIXTimers() {
	p.timers.mu.Lock()
	defer p.timers.mu.Unlock()
	for id := range p.timers.posix {
		p.deleteTimer(id)
	}
}

// stopTimers is for a process that has no threads left.
func (p *Process) stopTimers() {
	p.deletePOSIXTimers()
	p.timers.mu.Lock()
	defer p.timers.mu.Unlock()
	p.timers.stopped = true
	for _, t := range append(p.timers.interval[:], p.timers.cpuLimit) {
		if t != nil {
			t.Stop()
		}
	}
}
