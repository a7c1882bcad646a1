package vfs

import (
	"time"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// FileOps is the behaviour of one open file. It is also a Stream or a
// RandomAccess, or else it can be neither read nor written.
//
// Buffers are the Sentry's own memory, and are not kept after a call returns.
type FileOps interface {
	Pollable

	// Close is called once, when the last reference to the file goes. It may
	// be called from any goroutine, and does not block.
	Close()
}

// A Stream is a file with no offset: lseek and pread fail with ESPIPE. Both
// methods return unix.EAGAIN rather than wait. Read returns 0 and no error at
// the end. Write may be short; on unix.EPIPE its caller raises SIGPIPE.
type Stream interface {
	Read(c Caller, dst []byte) (int, error)
	Write(c Caller, src []byte) (int, error)
}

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

// RandomAccess is a file whose offset the VFS keeps. ReadAt is short only at
// the end of the file, and that is no error.
type RandomAccess interface {
	ReadAt(c Caller, dst []byte, offset int64) (int, error)
	WriteAt(c Caller, src []byte, offset int64) (int, error)
}

// An Appender is a RandomAccess that can write at its end atomically. It
// returns the offset after the data. Without it O_APPEND has no effect.
type Appender interface {
	Append(c Caller, src []byte) (n int, end int64, err error)
}

// AllocateMode is a set of unix.FALLOC_FL_*.
type AllocateMode uint32

// An Allocator supports fallocate.
type Allocator interface {
	Allocate(c Caller, mode AllocateMode, offset, length int64) error
}

// A Resident is a regular file whose data is in memory and nowhere else.
type Resident interface {
	// ResidentPages counts those that hold any of the bytes from first to last.
	ResidentPages(first, last int64) int64
}

// A Flusher is told each time that one of its descriptors is closed.
type Flusher interface {
	Flush(from *FDTable)
}

// IoctlRequest is the second argument of ioctl.
type IoctlRequest uint32

// An Ioctler answers ioctl, with unix.ENOTTY for a request that it does not know.
type Ioctler interface {
	Ioctl(c Caller, request IoctlRequest, arg guest.Addr) (int, error)
}

// A Describer is a FileOps that has lines of its own in /proc/PID/fdinfo.
type Describer interface {
	Describe(printf func(format string, args ...any))
}

// A PipeSizer is a pipe, for F_GETPIPE_SZ and F_SETPIPE_SZ.
type PipeSizer interface {
	PipeSize() int

	// SetPipeSize returns the size after rounding.
	SetPipeSize(c Caller, size uint32) (int, error)
}

// Mappable is a file that can be mapped and executed.
type Mappable interface {
	// Backing returns a host descriptor of the file's contents, which stays
	// open until Close, or platform.Anonymous for /dev/zero. For a shared
	// mapping of a file that is not open for writing, it must be a read-only
	// descriptor.
	Backing(c Caller, shared bool) (platform.HostFD, error)
}
