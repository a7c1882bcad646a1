package kernel

import (
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A SignalFD is a file from which a task reads its own pending signals. Polled
// without Task.Pollable, it reports those of the task that made it.
type SignalFD struct {
	signalView
	mask atomic.Uint64
}

// NewSignalFD returns a SignalFD for the signals in mask.
func (t *Task) NewSignalFD(mask SignalSet) *SignalFD {
	fd := &SignalFD{}
	fd.signalView = signalView{fd, t}
	fd.mask.Store(uint64(mask &^ unblockable))
	return fd
}

// SetMask changes which signals the file reads.
func (fd *SignalFD) SetMask(t *Task, mask SignalSet) {
	fd.mask.Store(uint64(mask &^ unblockable))
	t.process.signalled.Notify(waiter.ReadableEvents)
}

// Read implements vfs.Stream.
func (fd *SignalFD) Read(c vfs.Caller, dst []byte) (int, error) {
	var record unix.SignalfdSiginfo
	bytes := guest.Bytes(&record)
	t, ok := c.(*Task)
	if !ok || len(dst) < len(bytes) {
		return 0, unix.EINVAL
	}
	n := 0
	for len(dst)-n >= len(bytes) {
		info, ok := t.takeSignal(SignalSet(fd.mask.Load()))
		if !ok {
			break
		}
		record = info.record()
		n += copy(dst[n:], bytes)
	}
	if n == 0 {
		return 0, unix.EAGAIN
	}
	return n, nil
}

// Write implements vfs.Stream.
func (fd *SignalFD) Write(vfs.Caller, []byte) (int, error) { return 0, unix.EINVAL }

// Close implements vfs.FileOps.
func (fd *SignalFD) Close() {}

// A signalView is a SignalFD as one task polls it.
type signalView struct {
	fd   *SignalFD
	task *Task
}

func (v signalView) Ready(events waiter.EventMask) waiter.EventMask {
	if v.task.PendingSignals()&SignalSet(v.fd.mask.Load()) == 0 {
		return 0
	}
	return events & waiter.EventIn
}

func (v signalView) Subscribe(e *waiter.Entry)   { v.task.process.signalled.Subscribe(e) }
func (v signalView) Unsubscribe(e *waiter.Entry) { v.task.process.signalled.Unsubscribe(e) }

// record spells out the union.
func (info *SignalInfo) record() unix.SignalfdSiginfo {
	r := unix.SignalfdSiginfo{Signo: uint32(info.Signo), Errno: info.Errno, Code: int32(info.Code)}
	f, sig := &info.Fields, info.Signal()
	low, high := uint32(f[0]), uint32(f[0]>>32)
	specific := info.Code > SIUser && info.Code < SIKernel
	switch {
	case info.Code == SITimer:
		r.Tid, r.Overrun, r.Ptr, r.Int = low, high, f[1], int32(f[1])
	case specific && sig == unix.SIGCHLD:
		r.Pid, r.Uid, r.Status, r.Utime, r.Stime = low, high, int32(f[1]), f[2], f[3]
	case specific && sig == unix.SIGSYS:
		r.Call_addr, r.Syscall, r.Arch = f[0], int32(f[1]), uint32(f[1]>>32)
	case specific && faultSignals.Has(sig):
		r.Addr = f[0]
	case specific, info.Code == siIO:
		r.Band, r.Fd = low, int32(f[1])
	case info.Code < 0:
		r.Pid, r.Uid, r.Ptr, r.Int = low, high, f[1], int32(f[1])
	default:
		r.Pid, r.Uid = low, high
	}
	return r
}
