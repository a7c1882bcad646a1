package vfs

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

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

// A Seeker is a RandomAccess that computes lseek's result itself, for every
// whence. Without it the VFS goes by the inode's size.
type Seeker interface {
	SeekTo(c Caller, current, offset int64, whence int) (int64, error)
}

// An Allocator supports fallocate. mode is unix.FALLOC_FL_*.
type Allocator interface {
	Allocate(c Caller, mode uint32, offset, length int64) error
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

// A Sealer is a FileOps or an Inode that supports F_GET_SEALS and F_ADD_SEALS.
// The VFS has checked that a file to seal is open for writing.
type Sealer interface {
	Seals() (uint32, error)
	AddSeals(seals uint32) error
}

// Mappable is a file that can be mapped and executed.
type Mappable interface {
	// Backing returns a host descriptor of the file's contents, which stays
	// open until Close, or platform.Anonymous for /dev/zero. For a shared
	// mapping of a file that is not open for writing, it must be a read-only
	// descriptor.
	Backing(c Caller, shared bool) (platform.HostFD, error)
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

// OpenFlags is a set of unix.O_*.
type OpenFlags uint32

func (f OpenFlags) String() string {
	mode := [...]string{"O_RDONLY", "O_WRONLY", "O_RDWR", "O_ACCMODE"}[f&unix.O_ACCMODE]
	if f &^= unix.O_ACCMODE; f == 0 {
		return mode
	}
	return mode + "|" + guest.FormatFlags(uint64(f), []guest.Flag{
		{Bits: unix.O_CREAT, Name: "O_CREAT"},
		{Bits: unix.O_EXCL, Name: "O_EXCL"},
		{Bits: unix.O_NOCTTY, Name: "O_NOCTTY"},
		{Bits: unix.O_TRUNC, Name: "O_TRUNC"},
		{Bits: unix.O_APPEND, Name: "O_APPEND"},
		{Bits: unix.O_NONBLOCK, Name: "O_NONBLOCK"},
		{Bits: unix.O_SYNC, Name: "O_SYNC"},
		{Bits: unix.O_DSYNC, Name: "O_DSYNC"},
		{Bits: unix.O_ASYNC, Name: "O_ASYNC"},
		{Bits: unix.O_DIRECT, Name: "O_DIRECT"},
		{Bits: unix.O_TMPFILE, Name: "O_TMPFILE"},
		{Bits: unix.O_DIRECTORY, Name: "O_DIRECTORY"},
		{Bits: unix.O_NOFOLLOW, Name: "O_NOFOLLOW"},
		{Bits: unix.O_NOATIME, Name: "O_NOATIME"},
		{Bits: unix.O_CLOEXEC, Name: "O_CLOEXEC"},
		{Bits: unix.O_PATH, Name: "O_PATH"},
		{Bits: uint64(LargeFile), Name: "O_LARGEFILE"},
	})
}

// Has reports whether all of bits are set.
func (f OpenFlags) Has(bits OpenFlags) bool { return f&bits == bits }

// Within reports whether no bit outside bits is set.
func (f OpenFlags) Within(bits OpenFlags) bool { return f&^bits == 0 }

// Readable reports whether a file opened with f can be read.
func (f OpenFlags) Readable() bool {
	mode := f & (unix.O_ACCMODE | unix.O_PATH)
	return mode == unix.O_RDONLY || mode == unix.O_RDWR
}

// Writable reports whether a file opened with f can be written.
func (f OpenFlags) Writable() bool {
	mode := f & (unix.O_ACCMODE | unix.O_PATH)
	return mode == unix.O_WRONLY || mode == unix.O_RDWR
}
