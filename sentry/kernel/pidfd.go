package kernel

import "gvisor.dev/gvisor/pkg/waiter"

// A PIDFD is a file that names one process for good, and becomes readable when
// that exits.
type PIDFD struct {
	Process *Process
}

// Ready implements vfs.Pollable.
func (fd PIDFD) Ready(events waiter.EventMask) waiter.EventMask {
	switch {
	case fd.Process.Reaped():
		return events&waiter.ReadableEvents | waiter.EventHUp
	case fd.Process.zombie.Load():
		return events & waiter.ReadableEvents
	}
	return 0
}

// Subscribe implements vfs.Pollable.
func (fd PIDFD) Subscribe(e *waiter.Entry) { fd.Process.stateEvents.Subscribe(e) }

// Unsubscribe implements vfs.Pollable.
func (fd PIDFD) Unsubscribe(e *waiter.Entry) { fd.Process.stateEvents.Unsubscribe(e) }

// Close implements vfs.FileOps.
func (PIDFD) Close() {}

// Reaped reports whether the process is gone, so that its id may be another's.
func (p *Process) Reaped() bool { return p.reaped.Load() }
