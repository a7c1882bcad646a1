package syscalls

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func timerCalls() []entry {
	return []entry{
		call1(unix.SYS_ALARM, alarm),
		call2(unix.SYS_GETITIMER, getitimer),
		call3(unix.SYS_SETITIMER, setitimer),
		call3(unix.SYS_TIMER_CREATE, timerCreate).partial("the alarm clocks return EOPNOTSUPP"),
		call4(unix.SYS_TIMER_SETTIME, timerSettime).partial(lateAfterStep),
		call2(unix.SYS_TIMER_GETTIME, timerGettime),
		call1(unix.SYS_TIMER_GETOVERRUN, timerGetoverrun),
		call1(unix.SYS_TIMER_DELETE, timerDelete),
	}
}

// alarm never reports a pending alarm as 0 seconds away.
func alarm(t *kernel.Task, seconds uint32) (int, error) {
	timer, err := t.Process().IntervalTimer(unix.ITIMER_REAL)
	if err != nil {
		return 0, err
	}
	left := timer.Set(kernel.TimerSetting{Value: time.Duration(seconds) * time.Second}, false).Value
	if left == 0 {
		return 0, nil
	}
	return int(max(left.Round(time.Second)/time.Second, 1)), nil
}

func asItimerval(s kernel.TimerSetting) unix.Itimerval {
	if s.Value > 0 {
		s.Value = max(s.Value, time.Microsecond) // 0 would mean disarmed
	}
	return unix.Itimerval{Value: asTimeval(s.Value), Interval: asTimeval(s.Interval)}
}

func getitimer(t *kernel.Task, kind kernel.IntervalTimerKind, out returned[unix.Itimerval]) (int, error) {
	timer, err := t.Process().IntervalTimer(kind)
	if err != nil {
		return 0, err
	}
	return 0, out.Store(t, asItimerval(timer.Get()))
}

// setitimer takes a null setting as one that disarms.
func setitimer(t *kernel.Task, kind kernel.IntervalTimerKind, in guest.Ptr[unix.Itimerval], old returned[unix.Itimerval]) (int, error) {
	var setting kernel.TimerSetting
	if in != 0 {
		v, err := in.Load(t)
		if err != nil {
			return 0, err
		}
		if setting.Value, err = timevalDuration(v.Value); err != nil {
			return 0, err
		}
		if setting.Interval, err = timevalDuration(v.Interval); err != nil {
			return 0, err
		}
	}
	timer, err := t.Process().IntervalTimer(kind)
	if err != nil {
		return 0, err
	}
	if setting.Value == 0 && kind == unix.ITIMER_REAL {
		setting.Interval = 0
	}
	return 0, old.StoreIfSet(t, asItimerval(timer.Set(setting, false)))
}

func loadTimerSetting(t *kernel.Task, in guest.Ptr[unix.ItimerSpec]) (s kernel.TimerSetting, err error) {
	spec, err := in.Load(t)
	if err != nil {
		return s, err
	}
	if s.Value, err = timespecDuration(spec.Value); err != nil {
		return s, err
	}
	s.Interval, err = timespecDuration(spec.Interval)
	return s, err
}

func asItimerspec(s kernel.TimerSetting) unix.ItimerSpec {
	return unix.ItimerSpec{Value: asTimespec(s.Value), Interval: asTimespec(s.Interval)}
}

// A sigevent is struct sigevent.
type sigevent struct {
	Value  uint64
	Signo  int32
	Notify int32
	TID    kernel.PID
	_      [44]byte
}

// The values of sigevent.Notify. To the kernel, SIGEV_THREAD is just a signal.
const (
	sigevSignal   = 0
	sigevNone     = 1
	sigevThread   = 2
	sigevThreadID = 4
)

func loadTimerEvent(t *kernel.Task, in guest.Ptr[sigevent]) (*kernel.TimerEvent, error) {
	if in == 0 {
		return nil, nil
	}
	s, err := in.Load(t)
	if err != nil {
		return nil, err
	}
	event := &kernel.TimerEvent{Signal: unix.Signal(s.Signo), Value: s.Value}
	switch s.Notify {
	case sigevNone:
		return &kernel.TimerEvent{}, nil
	case sigevSignal, sigevThread:
	case sigevThreadID:
		if event.Task = t.PIDNamespace().Task(s.TID); event.Task == nil || event.Task.Process() != t.Process() {
			return nil, unix.EINVAL
		}
	default:
		return nil, unix.EINVAL
	}
	if !kernel.ValidSignal(event.Signal) {
		return nil, unix.EINVAL
	}
	return event, nil
}

func timerCreate(t *kernel.Task, id clockID, in guest.Ptr[sigevent], out guest.Ptr[kernel.TimerID]) (int, error) {
	event, err := loadTimerEvent(t, in)
	if err != nil {
		return 0, err
	}
	clock, err := id.findForWaiting(t)
	if err != nil {
		return 0, err
	}
	timer, err := t.Process().CreateTimer(clock, event)
	if err != nil {
		return 0, err
	}
	if err := out.Store(t, timer); err != nil {
		_ = t.Process().DeleteTimer(timer) // fails only if another thread has deleted it
		return 0, err
	}
	return 0, nil
}

func timerSettime(t *kernel.Task, id kernel.TimerID, flags timerFlags, in guest.Ptr[unix.ItimerSpec], out returned[unix.ItimerSpec]) (int, error) {
	if in == 0 {
		return 0, unix.EINVAL
	}
	setting, err := loadTimerSetting(t, in)
	if err != nil {
		return 0, err
	}
	timer, err := t.Process().Timer(id)
	if err != nil {
		return 0, err
	}
	old, err := timer.Set(setting, flags.absolute())
	if err != nil {
		return 0, err
	}
	return 0, out.StoreIfSet(t, asItimerspec(old))
}

func timerGettime(t *kernel.Task, id kernel.TimerID, out returned[unix.ItimerSpec]) (int, error) {
	timer, err := t.Process().Timer(id)
	if err != nil {
		return 0, err
	}
	return 0, out.Store(t, asItimerspec(timer.Get()))
}

func timerGetoverrun(t *kernel.Task, id kernel.TimerID) (int32, error) {
	timer, err := t.Process().Timer(id)
	if err != nil {
		return 0, err
	}
	return timer.Overrun(), nil
}

func timerDelete(t *kernel.Task, id kernel.TimerID) (int, error) {
	return 0, t.Process().DeleteTimer(id)
}
