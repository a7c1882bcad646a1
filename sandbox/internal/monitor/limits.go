package monitor

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/limits"
)

// statusTimedOut is that of timeout(1).
const statusTimedOut = 124

// patience is how long a Sentry gets to kill a container, before it is killed itself.
const patience = 5 * time.Second

// A warden holds a guest to the limits that neither its Sentry nor its cgroup does.
type warden struct {
	timeout time.Duration
	host    *limits.Host

	timedOut bool

	// doomed says that the monitor has begun to end the guest.
	doomed atomic.Bool

	// reached tells, at the end, which of them the guest ran into.
	reached []string
}

// Limit takes over the host's part in the limits of the container that Create is to make.
func (m *Monitor) Limit(host *limits.Host) { m.warden.host = host }

// abort ends the guest without the Sentry's help. Any goroutine may call it.
func (m *Monitor) abort() {
	m.ending.Store(true)
	if m.sentry != nil {
		m.sentry.Kill()
	}
	if m.recorder.log == nil {
		m.gofer.Kill()
	} else {
		// It ends by itself, once it has reported the changes that were under way.
		time.AfterFunc(patience, m.gofer.Kill)
	}
	m.client.Close()
}

// Dismiss ends a guest that is Idle, with or without its Sentry's help, while another
// goroutine is in Wait. That may still have events to hand over when this returns.
func (m *Monitor) Dismiss() {
	m.warden.doomed.Store(true)
	go m.signal(boot.ToProcess, unix.SIGTERM)
	select {
	case <-m.exited:
	case <-time.After(patience):
		m.abort()
	}
}

// Ending reports whether the monitor has begun to end the guest.
func (m *Monitor) Ending() bool { return m.warden.doomed.Load() || m.ending.Load() }

// TimedOut reports, after Wait, whether the guest was ended for its Timeout.
func (m *Monitor) TimedOut() bool { return m.warden.timedOut }

// enforce returns a function that ends the watch, and notes which limits were reached.
func (m *Monitor) enforce() (finish func(*boot.Exit)) {
	w := &m.warden
	if w.timeout == 0 && w.host == nil {
		return func(*boot.Exit) {}
	}
	done := make(chan struct{})
	var watchers sync.WaitGroup
	if w.timeout > 0 {
		watchers.Go(func() { m.watchTime(done) })
	}
	if w.host != nil {
		files := func() int64 {
			u, _ := m.client.Usage(m.id) // A Sentry that has gone holds nothing.
			return u.Files
		}
		go w.host.Watch(done, files, m.abort)
	}
	return func(exit *boot.Exit) {
		var usage boot.Usage
		if w.host != nil {
			defer time.AfterFunc(patience, m.abort).Stop()
			usage, _ = m.client.Usage(m.id)
		}
		close(done)
		watchers.Wait()
		w.reached = w.host.Reached(usage)
		// The guest may have ended by itself at the last moment.
		if w.timedOut = w.timedOut && exit.Signal == unix.SIGKILL; w.timedOut {
			exit.Status = statusTimedOut
			w.reached = append(w.reached, fmt.Sprintf("killed the sandbox after %v; a larger --timeout would let it finish", w.timeout))
		}
	}
}

func (m *Monitor) watchTime(done <-chan struct{}) {
	select {
	case <-done:
		return
	case <-time.After(m.warden.timeout):
	}
	m.warden.timedOut = true
	m.warden.doomed.Store(true)
	m.tracer.hurry()
	go m.signal(boot.ToAll, unix.SIGKILL)
	select {
	case <-done:
	case <-time.After(patience):
		m.abort()
	}
}
