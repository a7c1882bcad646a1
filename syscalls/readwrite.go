package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func readWriteCalls() []entry {
	const flagLimits = "RWF_NOWAIT on a file with an offset, RWF_ATOMIC and RWF_DONTCACHE return EOPNOTSUPP"
	return []entry{
		call3(unix.SYS_READ, read),
		call3(unix.SYS_WRITE, write),
		call4(unix.SYS_PREAD64, pread),
		call4(unix.SYS_PWRITE64, pwrite),
		call3(unix.SYS_READV, readv),
		call3(unix.SYS_WRITEV, writev),
		call4(unix.SYS_PREADV, preadv),
		call4(unix.SYS_PWRITEV, pwritev),
		call6(unix.SYS_PREADV2, preadv2).partial(flagLimits),
		call6(unix.SYS_PWRITEV2, pwritev2).partial(flagLimits),
	}
}

// rwFlags is a set of unix.RWF_*.
type rwFlags uint32

const rwfNoAppend = 0x20

// amend applies one call's flags to a transfer. RWF_HIPRI is only a hint.
func (f rwFlags) amend(x *transfer) error {
	switch {
	case f&^(unix.RWF_HIPRI|unix.RWF_DSYNC|unix.RWF_SYNC|unix.RWF_NOWAIT|unix.RWF_APPEND|rwfNoAppend) != 0,
		f&unix.RWF_NOWAIT != 0 && x.file.Positioned():
		return unix.EOPNOTSUPP
	case f&unix.RWF_APPEND != 0 && f&rwfNoAppend != 0:
		return unix.EINVAL
	case f&rwfNoAppend != 0:
		x.flags &^= unix.O_APPEND
	case f&unix.RWF_APPEND != 0:
		x.flags |= unix.O_APPEND
	}
	if f&unix.RWF_DSYNC != 0 {
		x.flags |= unix.O_DSYNC
	}
	if f&unix.RWF_SYNC != 0 {
		x.flags |= unix.O_SYNC
	}
	if f&unix.RWF_NOWAIT != 0 {
		x.flags |= unix.O_NONBLOCK
	}
	return nil
}

func (x *transfer) move(memory iovecs) (int, error) {
	if x.direction == reading {
		return x.readInto(memory)
	}
	return x.writeFrom(memory)
}

func transferBuffer(t *kernel.Task, d direction, fd vfs.FD, buffer iovec, offset int64) (int, error) {
	x, err := startTransfer(t, fd, d, offset)
	if err != nil {
		return 0, err
	}
	defer x.finish()
	if buffer, err = buffer.clipped(maxTransfer); err != nil {
		return 0, err
	}
	return x.move(oneIovec(buffer.Base, buffer.Len))
}

func transferVector(t *kernel.Task, d direction, fd vfs.FD, array guest.Ptr[iovec], count uint32, offset int64, flags rwFlags) (int, error) {
	if offset < ownOffset {
		return 0, unix.EINVAL
	}
	x, err := startTransfer(t, fd, d, offset)
	if err != nil {
		return 0, err
	}
	defer x.finish()
	memory, err := loadIovecs(t, array, uint64(count))
	if err != nil || len(memory) == 0 {
		return 0, err
	}
	if err := flags.amend(&x); err != nil {
		return 0, err
	}
	return x.move(memory)
}

func read(t *kernel.Task, fd vfs.FD, dst returnedData, size uint64) (int, error) {
	return transferBuffer(t, reading, fd, iovec{guest.Addr(dst), size}, ownOffset)
}

func write(t *kernel.Task, fd vfs.FD, src givenData, size uint64) (int, error) {
	return transferBuffer(t, writing, fd, iovec{guest.Addr(src), size}, ownOffset)
}

func pread(t *kernel.Task, fd vfs.FD, dst returnedData, size uint64, offset int64) (int, error) {
	if offset < 0 {
		return 0, unix.EINVAL
	}
	return transferBuffer(t, reading, fd, iovec{guest.Addr(dst), size}, offset)
}

func pwrite(t *kernel.Task, fd vfs.FD, src givenData, size uint64, offset int64) (int, error) {
	if offset < 0 {
		return 0, unix.EINVAL
	}
	return transferBuffer(t, writing, fd, iovec{guest.Addr(src), size}, offset)
}

func readv(t *kernel.Task, fd vfs.FD, array returnedVector, count uint32) (int, error) {
	return transferVector(t, reading, fd, guest.Ptr[iovec](array), count, ownOffset, 0)
}

func writev(t *kernel.Task, fd vfs.FD, array givenVector, count uint32) (int, error) {
	return transferVector(t, writing, fd, guest.Ptr[iovec](array), count, ownOffset, 0)
}

func preadv(t *kernel.Task, fd vfs.FD, array returnedVector, count uint32, offset int64) (int, error) {
	if offset < 0 {
		return 0, unix.EINVAL
	}
	return transferVector(t, reading, fd, guest.Ptr[iovec](array), count, offset, 0)
}

func pwritev(t *kernel.Task, fd vfs.FD, array givenVector, count uint32, offset int64) (int, error) {
	if offset < 0 {
		return 0, unix.EINVAL
	}
	return transferVector(t, writing, fd, guest.Ptr[iovec](array), count, offset, 0)
}

// preadv2 and pwritev2 ignore the offset's upper half, which only 32-bit programs need.
func preadv2(t *kernel.Task, fd vfs.FD, array returnedVector, count uint32, offset, _ int64, flags rwFlags) (int, error) {
	return transferVector(t, reading, fd, guest.Ptr[iovec](array), count, offset, flags)
}

func pwritev2(t *kernel.Task, fd vfs.FD, array givenVector, count uint32, offset, _ int64, flags rwFlags) (int, error) {
	return transferVector(t, writing, fd, guest.Ptr[iovec](array), count, offset, flags)
}
