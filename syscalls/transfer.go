package syscalls

import (
	"io"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/pipe"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// streamChunk is how much moves to or from a stream at a time. It bounds what a
// waiting task holds, and what is copied in vain for a file with little room.
const streamChunk = 64 << 10

// socketChunk is larger, because each piece that TCP is given ends in a short
// packet, and each that it gives up may cost one to reopen the window.
const socketChunk = 256 << 10

// ownOffset stands for the offset that the file itself keeps.
const ownOffset = -1

// A direction is the way that a transfer moves data, as the events that it waits for.
type direction waiter.EventMask

const (
	reading = direction(waiter.ReadableEvents)
	writing = direction(waiter.WritableEvents)
)

// A transfer is one syscall's reading or writing of one file.
type transfer struct {
	t         *kernel.Task
	file      *vfs.File
	direction direction
	flags     vfs.OpenFlags // the file's, as this call amends them
	offset    int64         // or ownOffset
	deadline  time.Time     // from vfs.Timeouts
	written   int
}

// startTransfer holds fd's file until finish.
func startTransfer(t *kernel.Task, fd vfs.FD, d direction, offset int64) (transfer, error) {
	file, err := t.Files().Get(fd)
	if err != nil {
		return transfer{}, err
	}
	x := transfer{t: t, file: file, direction: d, flags: file.Flags(), offset: offset}
	switch {
	case offset != ownOffset && !file.Positioned():
		err = unix.ESPIPE
	case d == reading && !x.flags.Readable(), d == writing && !x.flags.Writable():
		err = unix.EBADF
	}
	if err != nil {
		file.Release()
		return transfer{}, err
	}
	if limited, ok := file.Ops().(vfs.Timeouts); ok && !x.flags.Has(unix.O_NONBLOCK) {
		var timeout time.Duration
		if d == reading {
			timeout = limited.ReadTimeout()
		} else {
			timeout = limited.WriteTimeout()
		}
		if timeout > 0 {
			x.deadline = time.Now().Add(timeout)
		}
	}
	return x, nil
}

func (x *transfer) finish() { x.file.Release() }

// pipe returns the file's end of a pipe, or nil.
func (x *transfer) pipe() *pipe.End {
	end, _ := x.file.Ops().(*pipe.End)
	return end
}

func (x *transfer) movesMessages() bool {
	m, ok := x.file.Ops().(vfs.Messages)
	return ok && m.KeepsBoundaries()
}

// chunk returns a buffer for the pieces of a transfer of size bytes.
func (x *transfer) chunk(size int) []byte {
	switch {
	case size <= streamChunk, x.file.Positioned(), x.movesMessages():
	case x.file.Location().Type() == unix.S_IFSOCK:
		size = min(size, socketChunk)
	default:
		size = streamChunk
	}
	return x.t.Buffer(size)
}

// await repeats try for as long as it fails with EAGAIN and the transfer may wait.
func (x *transfer) await(try func() (int, error)) (int, error) {
	if x.flags.Has(unix.O_NONBLOCK) {
		return try()
	}
	n, err := x.t.Await(x.file, waiter.EventMask(x.direction), x.deadline, try)
	if !x.deadline.IsZero() {
		err = limitedWaitError(err, x.deadline)
	}
	return n, err
}

// limitedWaitError is how a wait under vfs.Timeouts ends: its deadline means EAGAIN, and
// it is never restarted.
func limitedWaitError(err error, deadline time.Time) error {
	switch {
	case err == unix.ETIMEDOUT && !time.Now().Before(deadline):
		return unix.EAGAIN
	case err == vfs.ErrRestartSys:
		return unix.EINTR
	}
	return err
}

// tryRead reads once, without waiting.
func (x *transfer) tryRead(dst []byte) (int, error) {
	if x.offset == ownOffset {
		return x.file.Read(x.t, dst)
	}
	n, err := x.file.ReadAt(x.t, dst, x.offset)
	x.offset += int64(n)
	return n, err
}

// unread moves a positioned file back over n bytes that could not be passed on.
func (x *transfer) unread(n int) {
	switch {
	case n == 0:
	case x.offset != ownOffset:
		x.offset -= int64(n)
	default:
		_, _ = x.file.SeekTo(x.t, -int64(n), io.SeekCurrent) // fails only if another task has moved the offset
	}
}

// A midWrite is a task that has written something already. Meeting RLIMIT_FSIZE
// then only makes its write short.
type midWrite struct{ *kernel.Task }

func (midWrite) ExceededFileSize() {}

// tryWrite writes once, without waiting, and raises SIGPIPE where Linux does.
func (x *transfer) tryWrite(src []byte) (n int, err error) {
	var caller vfs.Caller = x.t
	if x.written > 0 && x.file.Positioned() {
		caller = midWrite{x.t}
	}
	switch end := x.pipe(); {
	case x.offset != ownOffset:
		n, err = x.file.WriteAtAs(caller, src, x.offset, x.flags)
		x.offset += int64(n)
	case end != nil && x.flags.Has(unix.O_DIRECT):
		n, err = end.WritePackets(src)
	default:
		n, err = x.file.WriteAs(caller, src, x.flags)
	}
	x.written += n
	if err == unix.EPIPE && (x.written == 0 || x.pipe() != nil) && !x.movesMessages() {
		x.t.Raise(unix.SIGPIPE)
	}
	if n > 0 && err == unix.EAGAIN {
		err = nil
	}
	return n, err
}

// writeAll writes src, and waits for room as the file's flags say. A short count
// need not come with an error.
func (x *transfer) writeAll(src []byte) (int, error) {
	done := 0
	for {
		n, err := x.await(func() (int, error) { return x.tryWrite(src[done:]) })
		done += n
		if err != nil || n == 0 || done == len(src) || x.file.Positioned() || x.movesMessages() {
			return done, err
		}
	}
}

// progress is a syscall's result: any bytes moved outweigh an error.
func progress(done int, err error) (int, error) {
	if done > 0 {
		return done, nil
	}
	return 0, err
}

// writeFrom writes guest memory to the file.
func (x *transfer) writeFrom(src iovecs) (int, error) {
	size := src.size()
	if size > kernel.MaxBuffer && x.movesMessages() {
		return 0, unix.EMSGSIZE
	}
	buffer := x.chunk(size)
	for done := 0; ; {
		filled, fault := src.gather(x.t, done, buffer)
		if fault != nil && (filled == 0 || x.movesMessages()) {
			return progress(done, fault)
		}
		n, err := x.writeAll(buffer[:filled])
		if done += n; err != nil || n < len(buffer) || done == size || x.t.Killed() {
			return progress(done, err)
		}
	}
}

// readInto reads from the file to guest memory. It waits only for the first byte.
func (x *transfer) readInto(dst iovecs) (int, error) {
	size, positioned := dst.size(), x.file.Positioned()
	if _, stream := x.file.Ops().(vfs.Stream); size == 0 && stream {
		return 0, nil
	}
	buffer := x.chunk(size)
	if own, ok := x.file.Ops().(vfs.BlockingReader); ok && !x.flags.Has(unix.O_NONBLOCK) {
		if room := x.writable(dst, 0, len(buffer)); room > 0 {
			n, err := own.ReadBlocking(x.t, buffer[:room])
			if err != nil {
				return 0, err
			}
			return progress(dst.scatter(x.t, 0, buffer[:n]))
		}
	}
	for done := 0; ; {
		n, err := x.await(func() (int, error) {
			want := min(size-done, len(buffer))
			if !positioned {
				// A stream cannot take bytes back, so ask only for those that have a place.
				room := x.writable(dst, done, want)
				if room == 0 && want > 0 {
					return 0, x.faultUnlessEmpty()
				}
				if !x.movesMessages() {
					want = room
				}
			}
			return x.tryRead(buffer[:want])
		})
		if copied, fault := dst.scatter(x.t, done, buffer[:n]); fault != nil {
			if positioned {
				x.unread(n - copied)
			} else if x.movesMessages() {
				return 0, fault
			}
			return progress(done+copied, fault)
		}
		if done += n; err != nil || n < len(buffer) || done == size || x.movesMessages() || x.t.Killed() {
			return progress(done, err)
		}
		// An error is left for the next syscall, since a stream reports it only once.
		if x.file.Ready(waiter.EventIn)&(waiter.EventIn|waiter.EventErr) != waiter.EventIn {
			return done, nil
		}
		x.flags |= unix.O_NONBLOCK
	}
}

// writable returns how many of the length bytes at offset in dst can be written.
func (x *transfer) writable(dst iovecs, offset, length int) int {
	return dst.each(offset, length, func(addr guest.Addr, _, n int) int {
		return int(x.t.Memory().Accessible(addr, uint64(n), platform.ProtWrite))
	})
}

// faultUnlessEmpty is the result of reading a stream into a bad buffer, which
// Linux notices only when it has something to put there.
func (x *transfer) faultUnlessEmpty() error {
	switch ready := x.t.Pollable(x.file).Ready(waiter.EventIn); {
	case ready&(waiter.EventIn|waiter.EventErr) != 0:
		return unix.EFAULT
	case ready&waiter.EventHUp != 0:
		return nil
	}
	return unix.EAGAIN
}
