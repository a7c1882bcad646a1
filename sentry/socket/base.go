package socket

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Base is the state that every socket has. Embed it, and call Init.
type Base struct {
	vfs.Events
	listing
	core     *Core
	kind     Kind
	settings atomic.Pointer[Settings]
	pending  atomic.Uintptr // a unix.Errno
}

// Init prepares a new socket. One that a listener made inherits its settings;
// for any other, inherited is nil.
func (b *Base) Init(core *Core, kind Kind, inherited *Settings) {
	if inherited == nil {
		inherited = &Settings{SendBuffer: int(core.DefaultSendBuffer.Load()), ReceiveBuffer: int(core.DefaultReceiveBuffer.Load()), LowWater: 1}
	}
	b.core, b.kind = core, kind
	b.settings.Store(inherited)
}

// Core implements Socket.
func (b *Base) Core() *Core { return b.core }

// Kind implements Socket.
func (b *Base) Kind() Kind { return b.kind }

// Settings implements Socket.
func (b *Base) Settings() *Settings { return b.settings.Load() }

// ReadTimeout implements vfs.Timeouts.
func (b *Base) ReadTimeout() time.Duration { return b.Settings().ReceiveTimeout }

// WriteTimeout implements vfs.Timeouts.
func (b *Base) WriteTimeout() time.Duration { return b.Settings().SendTimeout }

// KeepsBoundaries implements vfs.Messages.
func (b *Base) KeepsBoundaries() bool { return b.kind.Type != unix.SOCK_STREAM }

// SetError leaves an error for the next call, or SO_ERROR, to report.
func (b *Base) SetError(errno unix.Errno) { b.pending.Store(uintptr(errno)) }

// HasError reports whether TakeError has something to return.
func (b *Base) HasError() bool { return b.pending.Load() != 0 }

// TakeError returns and clears the pending error.
func (b *Base) TakeError() error {
	if b.HasError() {
		if errno := b.pending.Swap(0); errno != 0 {
			return unix.Errno(errno)
		}
	}
	return nil
}
