package syscalls

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/pipe"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func spliceCalls() []entry {
	return []entry{
		call4(unix.SYS_SENDFILE, sendfile),
		call6(unix.SYS_COPY_FILE_RANGE, copyFileRange),
		call6(unix.SYS_SPLICE, splice),
		call4(unix.SYS_TEE, tee),
		call4(unix.SYS_VMSPLICE, vmsplice),
	}
}

// spliceFlags is a set of unix.SPLICE_F_*. All but SPLICE_F_NONBLOCK are hints.
type spliceFlags uint32

func (f spliceFlags) valid() bool {
	return f&^(unix.SPLICE_F_MOVE|unix.SPLICE_F_NONBLOCK|unix.SPLICE_F_MORE|unix.SPLICE_F_GIFT) == 0
}

// A relay moves data from one file to another.
type relay struct {
	in, out transfer
}

// withRelay runs move on two files. Each pointer that is set gives an offset to
// use instead of the file's own, and gets the offset at the end.
func withRelay(t *kernel.Task, in vfs.FD, inAt guest.Ptr[int64], out vfs.FD, outAt guest.Ptr[int64], move func(*relay) (int, error)) (n int, err error) {
	var r relay
	if r.in, err = startTransfer(t, in, reading, ownOffset); err != nil {
		return 0, err
	}
	defer r.in.finish()
	if r.out, err = startTransfer(t, out, writing, ownOffset); err != nil {
		return 0, err
	}
	defer r.out.finish()
	if err := r.in.loadOffset(inAt); err != nil {
		return 0, err
	}
	if err := r.out.loadOffset(outAt); err != nil {
		return 0, err
	}
	if n, err = move(&r); n == 0 && err != nil {
		return 0, err
	}
	if err := inAt.StoreIfSet(t, r.in.offset); err != nil {
		return 0, err
	}
	return n, outAt.StoreIfSet(t, r.out.offset)
}

func (x *transfer) loadOffset(at guest.Ptr[int64]) (err error) {
	if at == 0 {
		return nil
	}
	if !x.file.Positioned() {
		return unix.ESPIPE
	}
	if x.offset, err = at.Load(x.t); err == nil && x.offset < 0 {
		return unix.EINVAL
	}
	return err
}

// position is where the next byte of a positioned file is.
func (x *transfer) position() int64 {
	if x.offset == ownOffset {
		return x.file.Offset()
	}
	return x.offset
}

// copy moves up to size bytes from a positioned file.
func (r *relay) copy(size int) (int, error) {
	buffer := r.out.chunk(size)
	done := 0
	for done < size && (done == 0 || !r.in.t.Interrupted()) {
		filled, err := r.in.tryRead(buffer[:min(size-done, len(buffer))])
		if filled == 0 {
			return progress(done, err)
		}
		n, err := r.out.writeAll(buffer[:filled])
		if done += n; n < filled {
			r.in.unread(filled - n)
			return progress(done, err)
		}
	}
	return done, nil
}

// errOtherSide ends the wait for one file of a relay when the other one stalls.
var errOtherSide = errors.New("the other file is not ready")

// A pipeStep is a method of pipe.End that works with another file.
type pipeStep func(scratch []byte, other pipe.Transfer) (int, error)

// throughPipe repeats step, which belongs to the file near, until it moves
// something. It waits for whichever file stalled it.
func throughPipe(step pipeStep, near, far *transfer, size int) (int, error) {
	scratch := near.t.Buffer(min(size, near.pipe().PipeSize()))
	stalled := near
	other := func(buffer []byte) (int, error) {
		stalled = far
		if far.direction == reading {
			return far.tryRead(buffer)
		}
		return far.tryWrite(buffer)
	}
	for {
		awaited := stalled
		n, err := awaited.await(func() (int, error) {
			stalled = near
			n, err := step(scratch, other)
			if err == unix.EAGAIN && stalled != awaited {
				return 0, errOtherSide
			}
			return n, err
		})
		if err == unix.EPIPE && stalled == near {
			near.t.Raise(unix.SIGPIPE)
		}
		if err != errOtherSide {
			return progress(n, err)
		}
	}
}

// splice moves or, with keep, copies data between files of which one is a pipe.
func (r *relay) splice(size uint64, flags spliceFlags, keep bool) (int, error) {
	from, to := r.in.pipe(), r.out.pipe()
	switch {
	case from == nil && to == nil, keep && (from == nil || to == nil),
		from != nil && to != nil && from.SamePipe(to),
		to == nil && r.out.flags.Has(unix.O_APPEND),
		r.in.file.Location().Type().IsDir(), int64(size) < 0:
		return 0, unix.EINVAL
	}
	// No pipe waits if any pipe should not.
	nonblocking := flags&unix.SPLICE_F_NONBLOCK != 0 ||
		from != nil && r.in.flags.Has(unix.O_NONBLOCK) || to != nil && r.out.flags.Has(unix.O_NONBLOCK)
	for _, x := range []*transfer{&r.in, &r.out} {
		if nonblocking && x.pipe() != nil {
			x.flags |= unix.O_NONBLOCK
		}
	}
	switch {
	case keep:
		return throughPipe(from.Peek, &r.in, &r.out, int(size))
	case from != nil:
		return throughPipe(from.Drain, &r.in, &r.out, int(size))
	}
	return throughPipe(to.Fill, &r.out, &r.in, int(size))
}

func splice(t *kernel.Task, in vfs.FD, inAt guest.Ptr[int64], out vfs.FD, outAt guest.Ptr[int64], size uint64, flags spliceFlags) (int, error) {
	switch {
	case size == 0:
		return 0, nil
	case !flags.valid():
		return 0, unix.EINVAL
	}
	return withRelay(t, in, inAt, out, outAt, func(r *relay) (int, error) { return r.splice(size, flags, false) })
}

func tee(t *kernel.Task, in, out vfs.FD, size uint64, flags spliceFlags) (int, error) {
	switch {
	case !flags.valid():
		return 0, unix.EINVAL
	case size == 0:
		return 0, nil
	}
	return withRelay(t, in, 0, out, 0, func(r *relay) (int, error) { return r.splice(size, flags, true) })
}

// vmsplice copies, where Linux may share pages.
func vmsplice(t *kernel.Task, fd vfs.FD, array guest.Ptr[iovec], count uint64, flags spliceFlags) (int, error) {
	if !flags.valid() {
		return 0, unix.EINVAL
	}
	x, err := startTransfer(t, fd, writing, ownOffset)
	if err != nil {
		if x, err = startTransfer(t, fd, reading, ownOffset); err != nil {
			return 0, err
		}
	}
	defer x.finish()
	memory, err := loadIovecs(t, array, count)
	switch {
	case err != nil || len(memory) == 0:
		return 0, err
	case x.pipe() == nil:
		return 0, unix.EBADF
	}
	if x.flags &^= unix.O_NONBLOCK | unix.O_DIRECT; flags&unix.SPLICE_F_NONBLOCK != 0 {
		x.flags |= unix.O_NONBLOCK
	}
	if x.direction == reading {
		return x.readInto(memory)
	}
	buffer := t.Buffer(min(memory.size(), x.pipe().PipeSize()))
	filled, err := memory.gather(t, 0, buffer)
	if filled == 0 {
		return 0, err
	}
	return x.await(func() (int, error) { return x.tryWrite(buffer[:filled]) })
}

func sendfile(t *kernel.Task, out, in vfs.FD, at guest.Ptr[int64], size uint64) (int, error) {
	return withRelay(t, in, at, out, 0, func(r *relay) (int, error) {
		switch {
		case int64(size) < 0, r.in.pipe() != nil, r.in.file.Location().Type().IsDir():
			return 0, unix.EINVAL
		case r.out.pipe() != nil && size > 0:
			return r.splice(size, 0, false)
		case !r.in.file.Positioned(), r.out.flags.Has(unix.O_APPEND):
			return 0, unix.EINVAL
		}
		return r.copy(int(min(size, maxTransfer)))
	})
}

func copyFileRange(t *kernel.Task, in vfs.FD, inAt guest.Ptr[int64], out vfs.FD, outAt guest.Ptr[int64], size uint64, flags uint32) (int, error) {
	n, err := withRelay(t, in, inAt, out, outAt, func(r *relay) (int, error) {
		source, err := r.in.file.Stat(t)
		if err != nil {
			return 0, err
		}
		target, err := r.out.file.Stat(t)
		if err != nil {
			return 0, err
		}
		from, to := r.in.position(), r.out.position()
		count := int64(min(size, maxTransfer, uint64(max(source.Size-from, 0))))
		switch {
		case flags != 0:
			return 0, unix.EINVAL
		case source.Mode.IsDir():
			return 0, unix.EISDIR
		case !source.Mode.IsRegular() || !target.Mode.IsRegular():
			return 0, unix.EINVAL
		case r.out.flags.Has(unix.O_APPEND):
			return 0, unix.EBADF
		case source.Dev != target.Dev:
			return 0, unix.EXDEV
		case uint64(from)+size < size || uint64(to)+size < size:
			return 0, unix.EOVERFLOW
		case source.Ino == target.Ino && max(from-to, to-from) < count:
			return 0, unix.EINVAL
		}
		return r.copy(int(count))
	})
	if err == unix.ESPIPE {
		err = unix.EINVAL // as for any file that is not regular
	}
	return n, err
}
