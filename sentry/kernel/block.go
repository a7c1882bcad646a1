package kernel

import (
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Block implements vfs.Caller.
func (t *Task) Block(deadline time.Time) error {
	for {
		if t.woken.Swap(false) {
			return nil
		}
		if t.attention.Load() {
			return vfs.ErrRestartSys
		}
		if deadline.IsZero() {
			t.sleep()
			continue
		}
		left := time.Until(deadline)
		if left <= 0 {
			return unix.ETIMEDOUT
		}
		if t.alarm == nil {
			t.alarm = t.kernel.alarms.newAlarm(t.runner.Wake)
		}
		t.alarm.Reset(left)
		t.sleep()
		t.alarm.Stop()
	}
}

// Wake implements vfs.Caller. Anyone may call it.
func (t *Task) Wake() {
	if !t.woken.Swap(true) {
		t.runner.Wake()
	}
}

// Interrupted reports whether Block would end for a signal. A syscall that
// works for long without blocking asks it now and then.
func (t *Task) Interrupted() bool { return t.attention.Load() }

// Killed is Interrupted for work that only the task's end may cut short.
func (t *Task) Killed() bool { return t.killed.Load() }

// Await calls try until it returns something other than unix.EAGAIN, and sleeps
// in between until p reports one of events. It fails as Block does. try must
// not call Await.
func (t *Task) Await(p vfs.Pollable, events waiter.EventMask, deadline time.Time, try func() (int, error)) (int, error) {
	if n, err := try(); err != unix.EAGAIN {
		return n, err
	}
	p = t.Pollable(p)
	t.waiting.Init(t.Waker(), events|waiter.EventErr|waiter.EventHUp)
	p.Subscribe(&t.waiting)
	defer p.Unsubscribe(&t.waiting)
	for {
		t.woken.Store(false) // try sees whatever an earlier Wake was about
		if n, err := try(); err != unix.EAGAIN {
			return n, err
		}
		if err := t.Block(deadline); err != nil {
			return 0, err
		}
	}
}

// Pollable returns p as this task sees it. Only a signalfd differs from task
// to task: it reports the signals of whoever asks.
func (t *Task) Pollable(p vfs.Pollable) vfs.Pollable {
	if file, ok := p.(*vfs.File); ok {
		if fd, ok := file.Ops().(*SignalFD); ok {
			return signalView{fd, t}
		}
	}
	return p
}

// Waker returns a listener that calls Wake, for a wait on many files.
func (t *Task) Waker() waiter.EventListener { return (*waker)(t) }

// A waker is a task as a listener of a waiter.Queue.
type waker Task

func (w *waker) NotifyEvent(waiter.EventMask) { (*Task)(w).Wake() }

// sleepUntil waits for done, through every signal but a fatal one, and reports
// whether it came true. Whoever makes it true wakes the task's runner.
func (t *Task) sleepUntil(done func() bool) bool {
	for !done() {
		if t.killed.Load() {
			return false
		}
		t.sleep()
	}
	return true
}

func (t *Task) asleep() bool { return t.sleeping.Load() != 0 }

func (t *Task) sleep() {
	t.settle()
	t.runErrands()
	t.sleeping.Store(t.sleeps.Add(1))
	t.runner.Sleep()
	t.sleeping.Store(0)
	t.process.resumeCPUAlarms()
}
