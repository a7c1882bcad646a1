package inotify

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const headerSize = unix.SizeofInotifyEvent

type event struct {
	id     WatchID
	mask   vfs.EventMask
	cookie uint32
	name   string
}

// size includes the name's terminator, and padding.
func (e event) size() int {
	if e.name == "" {
		return headerSize
	}
	return headerSize + (len(e.name)+headerSize)&^(headerSize-1)
}

// encode fills dst, which has e's size, with a struct inotify_event.
func (e event) encode(dst []byte) {
	clear(dst)
	for i, field := range [...]uint32{uint32(e.id), uint32(e.mask), e.cookie, uint32(len(dst) - headerSize)} {
		binary.LittleEndian.PutUint32(dst[4*i:], field)
	}
	copy(dst[headerSize:], e.name)
}

type queue struct {
	pool       *Pool
	limit      int
	events     []event
	size       int  // of all events, encoded
	overflowed bool // IN_Q_OVERFLOW is among them
}

// add queues e, unless it only repeats the last event.
func (q *queue) add(e event) {
	n := len(q.events)
	switch {
	case n >= q.limit, q.pool.queued.Load() >= maxQueued:
		q.overflow()
	case n == 0 || q.events[n-1].id != e.id || q.events[n-1].mask != e.mask || q.events[n-1].name != e.name:
		q.push(e)
	}
}

func (q *queue) overflow() {
	if !q.overflowed {
		q.overflowed = true
		q.push(event{id: -1, mask: unix.IN_Q_OVERFLOW})
	}
}

func (q *queue) push(e event) {
	q.events, q.size = append(q.events, e), q.size+e.size()
	q.pool.queued.Add(1)
}

// drop removes the first n events.
func (q *queue) drop(n int) {
	for _, e := range q.events[:n] {
		q.size -= e.size()
		q.overflowed = q.overflowed && e.mask != unix.IN_Q_OVERFLOW
	}
	if q.events = q.events[n:]; len(q.events) == 0 {
		q.events = nil
	}
	q.pool.queued.Add(-int64(n))
}

func (in *Instance) announce() { in.Notify(waiter.ReadableEvents) }

func (in *Instance) unread() int {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.queue.size
}

// Ready implements vfs.Pollable.
func (in *Instance) Ready(events waiter.EventMask) waiter.EventMask {
	if in.unread() == 0 {
		return 0
	}
	return events & waiter.ReadableEvents
}

// Read implements vfs.Stream. It returns whole events only.
func (in *Instance) Read(_ vfs.Caller, dst []byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	done, count := 0, 0
	for _, e := range in.queue.events {
		end := done + e.size()
		if end > len(dst) {
			break
		}
		e.encode(dst[done:end])
		done, count = end, count+1
	}
	switch {
	case len(in.queue.events) == 0:
		return 0, unix.EAGAIN
	case count == 0:
		return 0, unix.EINVAL
	}
	in.queue.drop(count)
	return done, nil
}

// Write implements vfs.Stream, for a file that is never open for writing.
func (*Instance) Write(vfs.Caller, []byte) (int, error) { return 0, unix.EBADF }

// KeepsBoundaries implements vfs.Messages.
func (*Instance) KeepsBoundaries() bool { return true }

// SignalsReadiness implements vfs.Signaller.
func (*Instance) SignalsReadiness() {}

// Ioctl implements vfs.Ioctler.
func (in *Instance) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	if request != unix.TIOCINQ { // FIONREAD
		return 0, unix.ENOTTY
	}
	return 0, guest.Ptr[int32](arg).Store(c, int32(in.unread()))
}
