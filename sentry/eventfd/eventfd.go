// Package eventfd is the counter behind an eventfd descriptor. It is not an API.
package eventfd

import (
	"encoding/binary"
	"math"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const (
	valueSize = 8
	maxCount  = math.MaxUint64 - 1
)

// A Counter is a vfs.Stream of 8-byte values: a write adds, and a read takes.
type Counter struct {
	vfs.Events
	semaphore bool

	mu    sync.Mutex
	count uint64
}

// New returns a counter. A read takes all of it, or 1 from a semaphore.
func New(initial uint64, semaphore bool) *Counter {
	return &Counter{count: initial, semaphore: semaphore}
}

// Read implements vfs.Stream.
func (e *Counter) Read(_ vfs.Caller, dst []byte) (int, error) {
	if len(dst) < valueSize {
		return 0, unix.EINVAL
	}
	e.mu.Lock()
	taken := e.count
	if e.semaphore {
		taken = min(taken, 1)
	}
	e.count -= taken
	e.mu.Unlock()
	if taken == 0 {
		return 0, unix.EAGAIN
	}
	binary.LittleEndian.PutUint64(dst, taken)
	e.Notify(waiter.WritableEvents)
	return valueSize, nil
}

// Write implements vfs.Stream.
func (e *Counter) Write(_ vfs.Caller, src []byte) (int, error) {
	if len(src) != valueSize {
		return 0, unix.EINVAL
	}
	added := binary.LittleEndian.Uint64(src)
	if added > maxCount {
		return 0, unix.EINVAL
	}
	e.mu.Lock()
	fits := e.count <= maxCount-added
	if fits {
		e.count += added
	}
	e.mu.Unlock()
	if !fits {
		return 0, unix.EAGAIN
	}
	e.Notify(waiter.ReadableEvents)
	return valueSize, nil
}

// Signal adds 1 on the kernel's behalf. Only that can overflow the counter.
func (e *Counter) Signal() {
	e.mu.Lock()
	e.count = min(e.count, maxCount) + 1
	e.mu.Unlock()
	e.Notify(waiter.ReadableEvents)
}

// KeepsBoundaries implements vfs.Messages.
func (e *Counter) KeepsBoundaries() bool { return true }

// Ready implements vfs.Pollable.
func (e *Counter) Ready(events waiter.EventMask) waiter.EventMask {
	e.mu.Lock()
	defer e.mu.Unlock()
	var ready waiter.EventMask
	if e.count > 0 {
		ready |= waiter.EventIn
	}
	if e.count < maxCount {
		ready |= waiter.EventOut
	}
	if e.count > maxCount {
		ready |= waiter.EventErr
	}
	return ready & (events | waiter.EventErr)
}

// Close implements vfs.FileOps.
func (e *Counter) Close() {}

// Describe implements vfs.Describer.
func (e *Counter) Describe(printf func(format string, args ...any)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	semaphore := 0
	if e.semaphore {
		semaphore = 1
	}
	printf("eventfd-count: %16x\neventfd-semaphore: %d\n", e.count, semaphore)
}
