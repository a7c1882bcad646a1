package syscalls

import (
	"unsafe"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func pollCalls() []entry {
	return []entry{
		call3(unix.SYS_POLL, poll),
		call5(unix.SYS_PPOLL, ppoll),
	}
}

// errWaitInterrupted is how a signal ends poll and select: SA_RESTART does not apply.
const errWaitInterrupted = vfs.ErrRestartNoHandler

// A polledFile is one of the files that poll or select waits for.
type polledFile struct {
	index         int // in the caller's terms
	file          *vfs.File
	wanted, ready waiter.EventMask
	entry         waiter.Entry
}

// A pollSet holds its files until release.
type pollSet []polledFile

func (s pollSet) release() {
	for i := range s {
		s[i].file.Release()
	}
}

// scan asks every file, and reports whether any is ready.
func (s pollSet) scan(t *kernel.Task) (found bool) {
	for i := range s {
		f := &s[i]
		f.ready = t.Pollable(f.file).Ready(f.wanted) & f.wanted
		found = found || f.ready != 0
	}
	return found
}

// wait returns when a file is ready or the time is up.
func (s pollSet) wait(t *kernel.Task, limit waitLimit) error {
	switch {
	case s.scan(t):
		return nil
	case t.Interrupted():
		return errWaitInterrupted
	case limit.immediate:
		return nil
	}
	for i := range s {
		s[i].entry.Init(t.Waker(), s[i].wanted|waiter.EventErr|waiter.EventHUp)
		t.Pollable(s[i].file).Subscribe(&s[i].entry)
	}
	defer func() {
		for i := range s {
			t.Pollable(s[i].file).Unsubscribe(&s[i].entry)
		}
	}()
	for !s.scan(t) {
		switch t.Block(limit.deadline) {
		case nil:
		case unix.ETIMEDOUT:
			return nil
		default:
			return errWaitInterrupted
		}
	}
	return nil
}

// maskDuringWait applies a signal mask, unless it is null, until the syscall returns.
func maskDuringWait(t *kernel.Task, p guest.Ptr[kernel.SignalSet], size uint64) error {
	if p == 0 {
		return nil
	}
	mask, err := loadSignalSet(t, p, size)
	if err == nil {
		t.SetTemporaryMask(mask)
	}
	return err
}

// A pollFD is struct pollfd.
type pollFD struct {
	FD              vfs.FD
	Events, Revents uint16
}

func pollArray(t *kernel.Task, array guest.Ptr[pollFD], count uint32, limit waitLimit) (int, error) {
	if uint64(count) > min(t.Process().Limit(unix.RLIMIT_NOFILE).Cur, vfs.MaxFDs) {
		return 0, unix.EINVAL
	}
	if err := t.Files().Borrow(int(count)); err != nil {
		return 0, err
	}
	defer t.Files().Repay(int(count))
	fds, err := array.LoadSlice(t, int(count))
	if err != nil {
		return 0, err
	}
	set, results := make(pollSet, 0, len(fds)), make([]uint16, len(fds))
	n := 0
	for i, fd := range fds {
		if fd.FD < 0 {
			continue
		}
		file, err := t.Files().Get(fd.FD)
		if err != nil {
			results[i], limit = unix.POLLNVAL, waitLimit{immediate: true}
			n++
			continue
		}
		wanted := waiter.EventMaskFromLinux(uint32(fd.Events)) | waiter.EventErr | waiter.EventHUp
		set = append(set, polledFile{index: i, file: file, wanted: wanted})
	}
	defer set.release()

	err = set.wait(t, limit)
	for i := range set {
		if f := &set[i]; f.ready != 0 {
			results[f.index] = uint16(f.ready)
			n++
		}
	}
	if err := storeRevents(t, array, fds, results); err != nil {
		return 0, err
	}
	return progress(n, err)
}

// storeRevents writes the results that differ from what fds had. Another thread
// may have changed the other fields during the wait, so they are not put back.
// Past a few results it is cheaper to load and store the rest of the array.
func storeRevents(t *kernel.Task, array guest.Ptr[pollFD], fds []pollFD, results []uint16) error {
	const singly = 4
	stored := 0
	for i, result := range results {
		if result == fds[i].Revents {
			continue
		}
		if stored++; stored > singly {
			rest := fds[i:]
			if _, err := t.CopyIn(guest.Addr(array.Index(i)), guest.SliceBytes(rest)); err != nil {
				return err
			}
			for j := range rest {
				rest[j].Revents = results[i+j]
			}
			return array.Index(i).StoreSlice(t, rest)
		}
		field := guest.Ptr[uint16](array.Index(i)) + guest.Ptr[uint16](unsafe.Offsetof(pollFD{}.Revents))
		if err := field.Store(t, result); err != nil {
			return err
		}
	}
	return nil
}

func poll(t *kernel.Task, array guest.Ptr[pollFD], count uint32, timeout milliseconds) (int, error) {
	return pollUntil(t, array, count, timeout.limit())
}

func pollUntil(t *kernel.Task, array guest.Ptr[pollFD], count uint32, limit waitLimit) (int, error) {
	n, err := pollArray(t, array, count, limit)
	if err == errWaitInterrupted {
		err = t.RestartWith(func(t *kernel.Task) (int, error) { return pollUntil(t, array, count, limit) })
	}
	return n, err
}

func ppoll(t *kernel.Task, array guest.Ptr[pollFD], count uint32, timeout guest.Ptr[unix.Timespec], mask guest.Ptr[kernel.SignalSet], maskSize uint64) (int, error) {
	limit, err := loadWaitLimit(t, timeout)
	if err != nil {
		return 0, err
	}
	if err := maskDuringWait(t, mask, maskSize); err != nil {
		return 0, err
	}
	n, err := pollArray(t, array, count, limit)
	return n, reportRest(t, limit, timeout, asTimespec, err)
}
