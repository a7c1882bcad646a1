package vfs

import "time"

// Timeouts is a Stream that limits how long a blocking transfer waits, as
// SO_RCVTIMEO and SO_SNDTIMEO do. Zero is no limit. A wait that runs out fails
// with EAGAIN, and a signal ends a limited wait with EINTR, never a restart.
type Timeouts interface {
	ReadTimeout() time.Duration
	WriteTimeout() time.Duration
}

// Messages is a Stream that may keep the boundaries between writes.
type Messages interface {
	// KeepsBoundaries reports whether each Read or Write is one whole message.
	// Then a syscall makes just one such call, a write too long for any buffer
	// fails with EMSGSIZE, and EPIPE raises no signal.
	KeepsBoundaries() bool
}

// A BlockingReader is a Stream that has its own rules for how long a read waits
// and for how much, as a terminal has. Without O_NONBLOCK, a syscall makes one
// call of ReadBlocking in place of Read.
type BlockingReader interface {
	ReadBlocking(c Caller, dst []byte) (int, error)
}
