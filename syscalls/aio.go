package syscalls

import (
	"unsafe"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/aio"
	"github.com/redoubt-sandbox/redoubt/sentry/eventfd"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func aioCalls(s Services) []entry {
	return []entry{
		call2(unix.SYS_IO_SETUP, s.ioSetup),
		call1(unix.SYS_IO_DESTROY, ioDestroy),
		call3(unix.SYS_IO_SUBMIT, ioSubmit).partial("reads and writes are done before it returns, with O_DIRECT too"),
		call2(unix.SYS_IO_CANCEL, ioCancel),
		call5(unix.SYS_IO_GETEVENTS, ioGetevents),
		call6(unix.SYS_IO_PGETEVENTS, ioPgetevents),
	}
}

// An iocb is struct iocb.
type iocb struct {
	Data     uint64
	Key      uint32
	RWFlags  rwFlags
	Opcode   uint16
	Priority int16
	FD       vfs.FD
	Buffer   guest.Addr
	Count    uint64
	Offset   int64
	Reserved uint64
	Flags    uint32
	ResultFD vfs.FD
}

// The values of iocb.Opcode.
const (
	iocbRead, iocbWrite, iocbSync, iocbSyncData = 0, 1, 2, 3
	iocbPoll, iocbReadVector, iocbWriteVector   = 5, 7, 8
)

const iocbSignalsFD = 1

func (s Services) ioSetup(t *kernel.Task, events uint32, out guest.Ptr[guest.Addr]) (int, error) {
	const unthinkable = 1 << 22 // Linux tells this apart from too many for now
	old, err := out.Load(t)
	if err != nil {
		return 0, err
	}
	if old != 0 || events == 0 || events > unthinkable {
		return 0, unix.EINVAL
	}
	id, err := s.AIO.Setup(t, events)
	if err != nil {
		return 0, err
	}
	if err = out.Store(t, id); err != nil {
		_, _ = ioDestroy(t, id) // The fault is the error to report.
	}
	return 0, err
}

func ioDestroy(t *kernel.Task, id guest.Addr) (int, error) {
	c, err := aio.Find(t, id)
	if err != nil {
		return 0, err
	}
	return 0, c.Destroy(t, id)
}

func ioSubmit(t *kernel.Task, id guest.Addr, count int, list guest.Ptr[guest.Ptr[iocb]]) (int, error) {
	c, err := aio.Find(t, id)
	if err != nil || count < 0 {
		return 0, unix.EINVAL
	}
	count = min(count, aio.MaxEvents)
	for i := range count {
		at, err := list.Index(i).Load(t)
		if err == nil {
			err = submitRequest(t, c, at)
		}
		if err != nil {
			return progress(i, err)
		}
	}
	return count, nil
}

// completionSignal returns what tells the request's eventfd, if it has one.
func completionSignal(t *kernel.Task, cb iocb) (signal func(), err error) {
	if cb.Flags&iocbSignalsFD == 0 {
		return func() {}, nil
	}
	err = onFileOf(t, cb.ResultFD, unix.EINVAL, func(_ *vfs.File, counter *eventfd.Counter) error {
		signal = counter.Signal // A counter works on after it is closed.
		return nil
	})
	return signal, err
}

func submitRequest(t *kernel.Task, c *aio.Context, at guest.Ptr[iocb]) error {
	cb, err := at.Load(t)
	if err != nil {
		return err
	}
	if cb.Reserved != 0 || int64(cb.Count) < 0 {
		return unix.EINVAL
	}
	file, err := t.Files().Get(cb.FD)
	if err != nil {
		return err
	}
	defer file.Release()
	signal, err := completionSignal(t, cb)
	if err != nil {
		return err
	}
	if err := guest.Ptr[uint32](guest.Addr(at)+guest.Addr(unsafe.Offsetof(cb.Key))).Store(t, 0); err != nil {
		return err
	}
	r, err := c.Begin(guest.Addr(at), cb.Data, signal)
	if err != nil {
		return err
	}
	if err = startRequest(t, r, file, cb); err != nil {
		r.Abandon()
	}
	return err
}

// startRequest returns only the errors that come before the work. The others are its result.
func startRequest(t *kernel.Task, r *aio.Request, file *vfs.File, cb iocb) error {
	plain := cb.Count == 0 && cb.Offset == 0 && cb.RWFlags == 0
	switch cb.Opcode {
	case iocbRead, iocbReadVector:
		return transferRequest(t, r, file, cb, reading)
	case iocbWrite, iocbWriteVector:
		return transferRequest(t, r, file, cb, writing)
	case iocbSync, iocbSyncData:
		if kind := file.Location().Type(); plain && cb.Buffer == 0 && (kind.IsRegular() || kind.IsDir()) {
			r.Finish(requestResult(0, file.Sync(t, cb.Opcode == iocbSyncData)))
			return nil
		}
	case iocbPoll:
		if plain && cb.Buffer == guest.Addr(uint16(cb.Buffer)) {
			r.Poll(file, t.Pollable(file), waiter.EventMask(cb.Buffer))
			return nil
		}
	}
	return unix.EINVAL
}

func transferRequest(t *kernel.Task, r *aio.Request, file *vfs.File, cb iocb, d direction) error {
	offset := cb.Offset
	if !file.Positioned() {
		offset = ownOffset
	}
	x, err := startTransfer(t, cb.FD, d, offset)
	if err != nil {
		return err
	}
	defer x.finish()
	if err := cb.RWFlags.amend(&x); err != nil {
		return err
	}
	var memory iovecs
	if cb.Opcode == iocbReadVector || cb.Opcode == iocbWriteVector {
		memory, err = loadIovecs(t, guest.Ptr[iovec](cb.Buffer), cb.Count)
	} else if _, err = (iovec{cb.Buffer, cb.Count}).clipped(maxTransfer); err == nil {
		memory = oneIovec(cb.Buffer, cb.Count)
	}
	if err != nil {
		return err
	}
	if cb.Offset < 0 || cb.Offset+int64(memory.size()) < 0 || file.Location().Type().IsDir() {
		return unix.EINVAL
	}
	r.Finish(requestResult(x.move(memory)))
	return nil
}

func requestResult(n int, err error) int64 {
	switch errno, ok := err.(unix.Errno); {
	case err == nil:
		return int64(n)
	case !ok:
		return -int64(unix.EIO)
	case errno >= vfs.ErrRestartSys:
		return -int64(unix.EINTR)
	default:
		return -int64(errno)
	}
}

func ioCancel(t *kernel.Task, id guest.Addr, at guest.Ptr[iocb]) (int, error) {
	cb, err := at.Load(t)
	if err != nil {
		return 0, err
	}
	c, err := aio.Find(t, id)
	if err != nil || cb.Key != 0 {
		return 0, unix.EINVAL
	}
	return 0, c.Cancel(guest.Addr(at))
}

func ioGetevents(t *kernel.Task, id guest.Addr, least, room int, out guest.Ptr[aio.Event], timeout guest.Ptr[unix.Timespec]) (int, error) {
	n, err := ioPgetevents(t, id, least, room, out, timeout, 0)
	if err == errWaitInterrupted {
		err = unix.EINTR
	}
	return n, err
}

func ioPgetevents(t *kernel.Task, id guest.Addr, least, room int, out guest.Ptr[aio.Event], timeout guest.Ptr[unix.Timespec], mask guest.Ptr[sizedMask]) (int, error) {
	limit, err := loadWaitLimit(t, timeout)
	if err != nil {
		return 0, err
	}
	if mask != 0 {
		m, err := mask.Load(t)
		if err == nil {
			err = maskDuringWait(t, m.Mask, m.Size)
		}
		if err != nil {
			return 0, err
		}
	}
	c, err := aio.Find(t, id)
	if err != nil || least < 0 || least > room {
		return 0, unix.EINVAL
	}
	done := 0
	_, err = t.Await(c, waiter.ReadableEvents, limit.deadline, func() (int, error) {
		n, err := c.Collect(t, out.Index(done), room-done)
		if done += n; err == nil && done < least && !limit.immediate {
			err = unix.EAGAIN
		}
		return 0, err
	})
	switch err {
	case unix.ETIMEDOUT:
		err = nil
	case vfs.ErrRestartSys:
		err = errWaitInterrupted
	}
	return progress(done, err)
}
