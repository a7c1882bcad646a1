package tty

import (
	"slices"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A Master is the end of a pty that plays the keyboard and the screen. It is a
// vfs.Stream that needs no Caller, so any goroutine can relay it.
type Master struct {
	terminal *Terminal
	fs       *Devpts
	ptmx     vfs.Location // zero for a console
}

// Index is the terminal's name in its Devpts.
func (m *Master) Index() int { return m.terminal.index }

// Resize sets the window's size, and tells the foreground job.
func (m *Master) Resize(size unix.Winsize) { m.terminal.resize(size) }

// OnDemand names a function to call whenever a program finds no input to read.
// It is called with the terminal locked.
func (m *Master) OnDemand(demand func()) {
	m.terminal.mu.Lock()
	defer m.terminal.mu.Unlock()
	m.terminal.demand = demand
}

// Control makes this the controlling terminal of p, which leads a session that
// has none. It reports whether it did.
func (m *Master) Control(p *kernel.Process) bool {
	m.terminal.mu.Lock()
	defer m.terminal.mu.Unlock()
	return m.terminal.acquire(p)
}

// Close implements vfs.FileOps. It hangs the terminal up.
func (m *Master) Close() {
	m.terminal.hangUp()
	m.fs.remove(m.terminal.index)
}

// Read implements vfs.Stream. It fails with unix.EIO once the last replica has
// been closed and all its output read.
func (m *Master) Read(_ vfs.Caller, dst []byte) (n int, err error) {
	if len(dst) == 0 {
		return 0, nil
	}
	t := m.terminal
	t.change(func() {
		switch {
		case t.status != 0:
			dst[0], t.status, n = t.status, 0, 1
		case len(t.output) > 0:
			if t.packets {
				dst[0], n = unix.TIOCPKT_DATA, 1
			}
			copied := copy(dst[n:], t.output)
			t.output, n = slices.Delete(t.output, 0, copied), n+copied
		case t.abandoned:
			err = unix.EIO
		default:
			err = unix.EAGAIN
		}
	})
	return n, err
}

// Write implements vfs.Stream.
func (m *Master) Write(_ vfs.Caller, src []byte) (n int, err error) {
	t := m.terminal
	t.change(func() {
		n = min(len(src), max(bufferLimit-len(t.backlog), 0))
		t.backlog = append(t.backlog, src[:n]...)
	})
	if n == 0 && len(src) > 0 {
		return 0, unix.EAGAIN
	}
	return n, nil
}

// Ready implements vfs.Pollable.
func (m *Master) Ready(waiter.EventMask) (events waiter.EventMask) {
	t := m.terminal
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.output) > 0 {
		events |= waiter.ReadableEvents
	}
	if t.status != 0 {
		events |= waiter.ReadableEvents | waiter.EventPri
	}
	if len(t.backlog) < bufferLimit {
		events |= waiter.WritableEvents
	}
	if t.abandoned {
		events |= waiter.EventHUp
	}
	return events
}

// Subscribe implements vfs.Pollable.
func (m *Master) Subscribe(e *waiter.Entry) { m.terminal.masterEvents.Subscribe(e) }

// Unsubscribe implements vfs.Pollable.
func (m *Master) Unsubscribe(e *waiter.Entry) { m.terminal.masterEvents.Unsubscribe(e) }
