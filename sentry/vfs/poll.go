package vfs

import "gvisor.dev/gvisor/pkg/waiter"

// Pollable is something that can be waited for.
type Pollable interface {
	// Ready returns those of events that hold now. It may add EventErr and
	// EventHUp, and more of the caller's interest than was asked for.
	Ready(events waiter.EventMask) waiter.EventMask

	// Subscribe notifies e of events until Unsubscribe. The entry's callback
	// may run under the file's locks, so it only records and wakes.
	Subscribe(e *waiter.Entry)
	Unsubscribe(e *waiter.Entry)
}

// A Signaller is a file with no type that can have O_ASYNC all the same.
type Signaller interface {
	SignalsReadiness()
}

// AlwaysReady is the Pollable of a file that never makes anyone wait. Such a
// file cannot be added to an epoll set.
type AlwaysReady struct{}

// Ready implements Pollable.
func (AlwaysReady) Ready(events waiter.EventMask) waiter.EventMask {
	return events & (waiter.ReadableEvents | waiter.WritableEvents)
}

// Subscribe implements Pollable.
func (AlwaysReady) Subscribe(*waiter.Entry) {}

// Unsubscribe implements Pollable.
func (AlwaysReady) Unsubscribe(*waiter.Entry) {}

func (AlwaysReady) neverWaits() {}

// CanWait reports whether ops ever makes anyone wait.
func CanWait(ops FileOps) bool {
	_, never := ops.(interface{ neverWaits() })
	return !never
}

// Events gives a file the Subscribe and Unsubscribe of a queue of its own.
type Events struct {
	queue waiter.Queue
}

// Subscribe implements Pollable.
func (e *Events) Subscribe(entry *waiter.Entry) { e.queue.EventRegister(entry) }

// Unsubscribe implements Pollable.
func (e *Events) Unsubscribe(entry *waiter.Entry) { e.queue.EventUnregister(entry) }

// Notify tells the subscribers that events may now hold.
func (e *Events) Notify(events waiter.EventMask) { e.queue.Notify(events) }
