package tty

import (
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A replica is an open file at the end of a pty that programs take for a terminal.
type replica struct {
	terminal    *Terminal
	readable    bool
	revocations uint64 // the terminal's, when it was opened
}

func (t *Terminal) openReplica(c vfs.Caller, flags vfs.OpenFlags) (vfs.FileOps, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.locked || t.hungUp:
		return nil, unix.EIO
	case t.exclusive && !c.Credentials().Can(unix.CAP_SYS_ADMIN):
		return nil, unix.EBUSY
	}
	t.replicas++
	t.abandoned = false
	if task, ok := c.(*kernel.Task); ok && flags.Readable() && !flags.Has(unix.O_NOCTTY) {
		t.acquire(task.Process())
	}
	return &replica{terminal: t, readable: flags.Readable(), revocations: t.revocations}, nil
}

// Close implements vfs.FileOps.
func (r *replica) Close() {
	t := r.terminal
	t.mu.Lock()
	t.replicas--
	last := t.replicas == 0
	t.abandoned = last
	t.mu.Unlock()
	if last {
		t.masterEvents.Notify(allEvents)
	}
}

// Read implements vfs.Stream, for O_NONBLOCK: whatever is there is enough.
func (r *replica) Read(c vfs.Caller, dst []byte) (int, error) {
	if err := r.terminal.checkForeground(c, unix.SIGTTIN); err != nil {
		return 0, err
	}
	return r.take(dst, nil)
}

// take returns hangUp as its error if the master has gone.
func (r *replica) take(dst []byte, hangUp error) (n int, err error) {
	t := r.terminal
	t.change(func() {
		s := &t.settings
		switch {
		case r.hungUp():
			err = hangUp
		case len(dst) == 0:
		case t.readable() > 0:
			n = t.read(dst)
		case s.doing(unix.ICANON) || s.chars[unix.VMIN] > 0 || s.chars[unix.VTIME] > 0:
			err = unix.EAGAIN
			fallthrough
		default:
			t.demand()
		}
	})
	return n, err
}

// ReadBlocking implements vfs.BlockingReader. Outside canonical mode it waits
// for VMIN bytes, and VTIME limits the wait after each byte or, if VMIN is 0,
// for the first.
func (r *replica) ReadBlocking(c vfs.Caller, dst []byte) (int, error) {
	t := r.terminal
	if err := t.checkForeground(c, unix.SIGTTIN); err != nil {
		return 0, err
	}
	t.mu.Lock()
	s, hungUp := t.settings, r.hungUp()
	t.mu.Unlock()
	task, ok := c.(*kernel.Task)
	if hungUp || !ok {
		return r.take(dst, nil)
	}
	var enough int
	var patience time.Duration
	if !s.doing(unix.ICANON) {
		enough, patience = min(int(s.chars[unix.VMIN]), len(dst)), time.Duration(s.chars[unix.VTIME])*time.Second/10
	}
	for done := 0; ; {
		var deadline time.Time
		if patience > 0 && (done > 0 || enough == 0) {
			deadline = time.Now().Add(patience)
		}
		n, err := task.Await(r, waiter.ReadableEvents, deadline, func() (int, error) { return r.take(dst[done:], unix.EIO) })
		done += n
		switch {
		case err != nil && err != unix.ETIMEDOUT && done == 0:
			return 0, err
		case n == 0 || done >= enough:
			return done, nil
		}
	}
}

// Write implements vfs.Stream.
func (r *replica) Write(c vfs.Caller, src []byte) (n int, err error) {
	t := r.terminal
	t.mu.Lock()
	stopsJobs := t.settings.doing(unix.TOSTOP)
	t.mu.Unlock()
	if stopsJobs {
		if err := t.checkForeground(c, unix.SIGTTOU); err != nil {
			return 0, err
		}
	}
	t.change(func() {
		if r.hungUp() {
			err = unix.EIO
		} else if n = t.write(src); n == 0 && len(src) > 0 {
			err = unix.EAGAIN
		}
	})
	return n, err
}

// Ready implements vfs.Pollable.
func (r *replica) Ready(interest waiter.EventMask) (events waiter.EventMask) {
	t := r.terminal
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.hungUp() {
		return allEvents &^ waiter.EventPri
	}
	enough := 1
	if s := &t.settings; !s.canonical() && s.chars[unix.VTIME] == 0 {
		enough = max(int(s.chars[unix.VMIN]), 1)
	}
	if t.readable() >= enough {
		events |= waiter.ReadableEvents
	} else if interest&waiter.ReadableEvents != 0 {
		t.demand()
	}
	if t.canWrite() {
		events |= waiter.WritableEvents
	}
	return events
}

// Subscribe implements vfs.Pollable.
func (r *replica) Subscribe(e *waiter.Entry) { r.terminal.replicaEvents.Subscribe(e) }

// Unsubscribe implements vfs.Pollable.
func (r *replica) Unsubscribe(e *waiter.Entry) { r.terminal.replicaEvents.Unsubscribe(e) }
