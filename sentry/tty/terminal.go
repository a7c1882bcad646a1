// Package tty is pseudo-terminals: the line discipline, job control, and the
// devpts filesystem. It is not an API.
//
// What the master writes is the terminal's input, and what a replica writes is
// its output. Both are processed as they are written, by the writer, so there is
// no goroutine here.
//
// One lock guards a whole terminal. Signals are sent under it, and guest memory
// is never copied under it. A Devpts's lock is never held with a terminal's.
package tty

import (
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const allEvents = waiter.ReadableEvents | waiter.WritableEvents | waiter.EventPri | waiter.EventErr | waiter.EventHUp

// A Terminal is one pty. It is what kernel.Process.Terminal returns.
type Terminal struct {
	index                       int
	masterEvents, replicaEvents vfs.Events

	mu sync.Mutex
	discipline
	size       unix.Winsize
	session    *kernel.Session
	foreground *kernel.ProcessGroup
	demand     func() // see Master.OnDemand

	locked      bool // no replica may be opened
	exclusive   bool // only an administrator may open one
	replicas    int
	abandoned   bool   // the last replica was closed
	hungUp      bool   // the master was closed
	revocations uint64 // by vhangup
}

func newTerminal(index int) *Terminal {
	t := &Terminal{index: index, locked: true, demand: func() {}}
	t.settings = defaultSettings()
	t.signal = t.signalForeground
	return t
}

// Device is the number of the terminal's replica.
func (t *Terminal) Device() vfs.Device { return replicaDevice(t.index) }

func replicaDevice(index int) vfs.Device { return vfs.Device(unix.Mkdev(replicaMajor, uint32(index))) }

// readiness is what can change for each end in one operation.
type readiness struct {
	input, output int // bytes that can be read
	inputFull     bool
	outputBlocked bool
	status        byte
}

func (t *Terminal) readiness() readiness {
	return readiness{t.readable(), len(t.output), len(t.backlog) >= bufferLimit, !t.canWrite(), t.status}
}

// change runs f under the lock, lets the line discipline catch up, and wakes
// only those who have something new to see.
func (t *Terminal) change(f func()) {
	t.mu.Lock()
	before := t.readiness()
	f()
	t.received = false
	t.drainBacklog()
	after, received := t.readiness(), t.received
	t.mu.Unlock()

	var master, replica waiter.EventMask
	if after.input > before.input || received && after.input > 0 {
		replica |= waiter.ReadableEvents
	}
	if before.outputBlocked && !after.outputBlocked {
		replica |= waiter.WritableEvents
	}
	if after.output > before.output || received && after.output > 0 {
		master |= waiter.ReadableEvents
	}
	if after.status != before.status && after.status != 0 {
		master |= waiter.ReadableEvents | waiter.EventPri
	}
	if before.inputFull && !after.inputFull {
		master |= waiter.WritableEvents
	}
	if replica != 0 {
		t.replicaEvents.Notify(replica)
	}
	if master != 0 {
		t.masterEvents.Notify(master)
	}
}

func (t *Terminal) setSettings(next settings, flushInput bool) {
	t.change(func() {
		if flushInput {
			t.flushInput()
		}
		t.configure(next)
	})
	// A lower VMIN can make the same input enough.
	t.replicaEvents.Notify(waiter.ReadableEvents)
}

func (t *Terminal) resize(size unix.Winsize) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if size != t.size {
		t.size = size
		t.signalForeground(unix.SIGWINCH)
	}
}
