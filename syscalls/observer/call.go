package observer

import (
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/syscalls"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// slowCall is how long a syscall runs before it is reported as blocked.
const slowCall = 200 * time.Millisecond

// An observedCall is a syscall that some tracer wants.
type observedCall struct {
	kernel.Syscall
	began   time.Time
	decoder syscalls.Decoder

	// While it runs, these are under Observer.mu.
	event          trace.Event
	args           [len(kernel.SyscallArgs{})]string
	reported       bool // as blocked
	previous, next *observedCall
}

// runningCalls are those that have not returned, oldest first.
type runningCalls struct {
	first, last *observedCall

	// The timer runs only while some have yet to be reported as blocked.
	timer *time.Timer
	armed bool

	spare sync.Pool
}

// Syscall implements kernel.Observer.
func (o *Observer) Syscall(t *kernel.Task, call kernel.Syscall) (result uint64, err error) {
	o.pace(t)
	c := o.begin(t, &call)
	var mark trace.Mark
	switch r := o.experiment.answer(&call); {
	case r != nil && r.Mark == trace.Denied:
		mark, err = r.Mark, r.Errno
	case r != nil:
		mark, result = r.Mark, uint64(r.Result)
	case call.Foreign:
		err = unix.ENOSYS
	case c == nil:
		result, err = t.DispatchUnseen(call.Number, call.Args)
	default:
		result, err = o.table.Dispatch(t, call.Number, call.Args)
	}
	if c != nil {
		o.finish(c, mark, willReturn(t, err), result, err)
	}
	return result, err
}

func willReturn(t *kernel.Task, err error) bool { return !t.Exiting() && (err == nil || !t.Killed()) }

// Waiting implements kernel.Observer.
func (o *Observer) Waiting(t *kernel.Task, call kernel.Syscall) func(uint64, error) {
	c := o.begin(t, &call)
	if c == nil {
		return nil
	}
	return func(result uint64, err error) { o.finish(c, "", willReturn(t, err), result, err) }
}

// Filtered implements kernel.Observer.
func (o *Observer) Filtered(t *kernel.Task, call kernel.Syscall, returns bool, result uint64, err error) {
	o.pace(t)
	if c := o.begin(t, &call); c != nil {
		o.finish(c, trace.Filtered, returns, result, err)
	}
}

// begin returns nil for a call that no tracer wants.
func (o *Observer) begin(t *kernel.Task, call *kernel.Syscall) *observedCall {
	wanted := false
	for _, tr := range *o.tracers.Load() {
		wanted = wanted || tr.Only.has(call)
	}
	if !wanted {
		return nil
	}
	c, ok := o.running.spare.Get().(*observedCall)
	if !ok {
		c = new(observedCall)
	}
	c.Syscall = *call
	e := &c.event
	if call.Foreign {
		e.Syscall = "i386_0x" + strconv.FormatUint(uint64(call.Number), 16)
	} else {
		e.Syscall = syscalls.Name(call.Number)
	}
	o.identify(e, t.Process(), t.ID())
	e.Args = c.decoder.Begin(o.table, t, call, c.args[:0])
	e.Code, e.Paths = c.decoder.Code(), c.decoder.Paths()

	o.mu.Lock()
	defer o.mu.Unlock()
	c.began = time.Now()
	o.running.add(c)
	if !o.running.armed {
		o.watchRunning(slowCall)
	}
	return c
}

func (o *Observer) finish(c *observedCall, mark trace.Mark, returns bool, result uint64, err error) {
	duration := time.Since(c.began)
	args, resultText, gap := c.args, "", trace.Gap("")
	errno, _ := err.(unix.Errno)
	switch {
	case !c.decoder.HasHandler():
		gap = trace.NoSyscall
	case mark != "" || !returns:
	case err == nil:
		resultText = c.decoder.Succeeded(result, args[:])
	case c.mayBeUnsupported(errno):
		gap = trace.NoArguments
	}

	o.mu.Lock()
	o.running.remove(c)
	e := &c.event
	c.args, e.Kind, e.Duration, e.Mark, e.Unsupported = args, trace.Syscall, duration, mark, gap
	if e.Unfinished = !returns; returns && err != nil {
		e.Errno = trace.ErrnoName(errno)
	} else if returns {
		e.Result, e.ResultText = int64(result), resultText
	}
	for _, tr := range *o.tracers.Load() {
		if tr.Only.has(&c.Syscall) {
			tr.record(e, c.began)
		}
	}
	o.mu.Unlock()

	*c = observedCall{decoder: c.decoder.Emptied()}
	o.running.spare.Put(c)
}

// mayBeUnsupported leaves out the usual way to ask whether a file is a terminal,
// which fails on Linux too.
func (c *observedCall) mayBeUnsupported(errno unix.Errno) bool {
	if c.Number == unix.SYS_IOCTL && errno == unix.ENOTTY {
		switch uint32(c.Args[1]) {
		case unix.TCGETS, unix.TCGETS2, unix.TIOCGWINSZ, unix.TIOCGPGRP:
			return false
		}
	}
	return c.decoder.MayHaveRefused(errno)
}

func (c *observedCall) recordUnfinished(kind trace.Kind, tr *Tracer) {
	if tr.Only.has(&c.Syscall) {
		e := c.event
		e.Kind, e.Unfinished, e.Duration = kind, true, time.Since(c.began)
		tr.record(&e, c.began)
	}
}

// watchRunning is called with o.mu held.
func (o *Observer) watchRunning(delay time.Duration) {
	if o.running.armed = true; o.running.timer == nil {
		o.running.timer = time.AfterFunc(delay, o.reportBlocked)
	} else {
		o.running.timer.Reset(delay)
	}
}

func (o *Observer) reportBlocked() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.running.armed = false
	for c := o.running.first; c != nil; c = c.next {
		if c.reported {
			continue
		}
		if left := slowCall - time.Since(c.began); left > 0 {
			o.watchRunning(max(left, slowCall/10))
			return
		}
		c.reported = true
		for _, tr := range *o.tracers.Load() {
			c.recordUnfinished(trace.Blocked, tr)
		}
	}
}

func (r *runningCalls) add(c *observedCall) {
	if c.previous = r.last; r.last != nil {
		r.last.next = c
	} else {
		r.first = c
	}
	r.last = c
}

func (r *runningCalls) remove(c *observedCall) {
	if c.previous != nil {
		c.previous.next = c.next
	} else {
		r.first = c.next
	}
	if c.next != nil {
		c.next.previous = c.previous
	} else {
		r.last = c.previous
	}
}
