// Package vfs is the one view of all files: the path walker, the name cache,
// mounts, permissions, locks, open files and descriptor tables. It is not an API.
//
// The VFS owns the walk and every check that Linux makes above a filesystem. A
// filesystem answers for one name at a time. A file never sleeps: it reports
// EAGAIN, and its readiness through Pollable.
//
// Locks are taken in this order: File.position; tree.moving; node.changing, a
// directory before anything under it; VFS.mounting; a filesystem's own locks;
// nameCache.mu; node.mu. Nothing is called under any other lock of this package but Wake.
package vfs

import (
	"time"

	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// A Caller is the task on whose behalf an operation runs. Packages above the
// kernel may assert that it is a *kernel.Task; while a sandbox is being
// assembled, and in tests, it is not.
type Caller interface {
	guest.Memory

	Credentials() *auth.Credentials

	// Block sleeps until Wake has been called since it last returned, and then
	// returns nil. It may also do so for no reason. It returns unix.ETIMEDOUT at
	// the deadline, unless that is zero, and ErrRestartSys for a signal. The
	// caller holds no lock.
	Block(deadline time.Time) error

	// Wake never blocks, and may be called from anywhere.
	Wake()
}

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
