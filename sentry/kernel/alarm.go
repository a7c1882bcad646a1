package kernel

import (
	"container/heap"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// lastStretch is how late a Go timer can be: an idle runtime sleeps in whole
// milliseconds. Linux is late by about 50 µs.
const lastStretch = 1200 * time.Microsecond

// An alarm calls a function once a time has passed, or sooner: its user then
// sets it again for what is left. A Go timer covers all but the last stretch, so
// a long timeout that never expires costs no shared lock and no host call.
type alarm struct {
	clock  *alarmClock
	ring   func()
	coarse *time.Timer
	near   atomic.Bool // it is in the clock's queue; changed under alarmClock.mu

	// Guarded by alarmClock.mu.
	due   time.Time
	index int
}

// An alarmClock rings the alarms that are in their last stretch. It has a
// goroutine only while there are any.
type alarmClock struct {
	// changes is the host futex on which the goroutine sleeps.
	changes atomic.Uint32

	mu      sync.Mutex
	queue   alarmQueue
	running bool
	wakeAt  time.Time // zero unless the goroutine sleeps
}

func (c *alarmClock) newAlarm(ring func()) *alarm {
	a := &alarm{clock: c, ring: ring, coarse: time.AfterFunc(time.Hour, ring)}
	a.coarse.Stop()
	return a
}

// Reset replaces the alarm's setting.
func (a *alarm) Reset(after time.Duration) {
	a.Stop()
	if after > lastStretch {
		a.coarse.Reset(after - lastStretch)
		return
	}
	c := a.clock
	c.mu.Lock()
	defer c.mu.Unlock()
	if a.due = time.Now().Add(after); a.near.Load() {
		heap.Fix(&c.queue, a.index)
	} else {
		heap.Push(&c.queue, a)
	}
	if !c.running {
		c.running = true
		go c.run()
	} else if a.due.Before(c.wakeAt) {
		c.wakeAt = time.Time{}
		c.changes.Add(1)
		c.futex(hostFutexWake, 1, nil)
	}
}

// Stop cancels the alarm. It may still ring if it was just about to.
func (a *alarm) Stop() {
	a.coarse.Stop()
	if !a.near.Load() {
		return
	}
	a.clock.mu.Lock()
	defer a.clock.mu.Unlock()
	if a.near.Load() {
		heap.Remove(&a.clock.queue, a.index)
	}
}

func (c *alarmClock) run() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for rang := false; len(c.queue) > 0; {
		next := c.queue[0]
		switch left := time.Until(next.due); {
		case left <= 0:
			heap.Pop(&c.queue)
			c.mu.Unlock()
			next.ring()
			rang = true
		case rang:
			// What the alarms woke is queued behind this goroutine, and must
			// not wait there through a host call.
			c.mu.Unlock()
			runtime.Gosched()
			rang = false
		default:
			c.wakeAt = next.due
			seen, timeout := c.changes.Load(), unix.NsecToTimespec(int64(left))
			c.mu.Unlock()
			c.futex(hostFutexWait, seen, &timeout)
		}
		c.mu.Lock()
		c.wakeAt = time.Time{}
	}
	c.running = false
}

// FUTEX_WAIT_PRIVATE and FUTEX_WAKE_PRIVATE.
const hostFutexWait, hostFutexWake = 128, 129

// futex has no result, because run looks at the queue again however a wait ends.
func (c *alarmClock) futex(op uintptr, value uint32, timeout *unix.Timespec) {
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&c.changes)), op, uintptr(value), uintptr(unsafe.Pointer(timeout)), 0, 0)
}

// An alarmQueue is a heap, soonest first.
type alarmQueue []*alarm

func (q alarmQueue) Len() int           { return len(q) }
func (q alarmQueue) Less(i, j int) bool { return q[i].due.Before(q[j].due) }

func (q alarmQueue) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = i, j
}

func (q *alarmQueue) Push(x any) {
	a := x.(*alarm)
	a.index = len(*q)
	a.near.Store(true)
	*q = append(*q, a)
}

func (q *alarmQueue) Pop() any {
	last := len(*q) - 1
	a := (*q)[last]
	(*q)[last], *q = nil, (*q)[:last]
	a.near.Store(false)
	return a
}
