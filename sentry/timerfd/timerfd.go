// Package timerfd is the timer behind a timerfd descriptor. It is not an API.
//
// A periodic timer that nobody reads does not tick: its count is worked out
// from the clock at the next read.
package timerfd

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const countSize = 8

// A Timer is a vfs.Stream from which the number of expirations is read.
type Timer struct {
	vfs.Events
	*kernel.Timer
}

// New returns a disarmed timer.
func New(k *kernel.Kernel, clock kernel.Clock) *Timer {
	t := &Timer{}
	t.Timer = k.NewTimer(clock, func(uint64) bool {
		t.Notify(waiter.EventIn)
		return false
	})
	return t
}

// Read implements vfs.Stream.
func (t *Timer) Read(_ vfs.Caller, dst []byte) (int, error) {
	if len(dst) < countSize {
		return 0, unix.EINVAL
	}
	n := t.Collect()
	if n == 0 {
		return 0, unix.EAGAIN
	}
	binary.LittleEndian.PutUint64(dst, n)
	return countSize, nil
}

// Write implements vfs.Stream.
func (*Timer) Write(vfs.Caller, []byte) (int, error) { return 0, unix.EINVAL }

// Ready implements vfs.Pollable.
func (t *Timer) Ready(events waiter.EventMask) waiter.EventMask {
	if t.Expired() {
		return events & waiter.EventIn
	}
	return 0
}

// Close implements vfs.FileOps.
func (t *Timer) Close() { t.Stop() }
