package syscalls

import (
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/epoll"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func epollCalls() []entry {
	maker := epollMaker{new(epoll.Graph)}
	return []entry{
		call1(unix.SYS_EPOLL_CREATE, maker.create),
		call1(unix.SYS_EPOLL_CREATE1, maker.create1),
		call4(unix.SYS_EPOLL_CTL, epollCtl),
		call4(unix.SYS_EPOLL_WAIT, epollWait),
		call6(unix.SYS_EPOLL_PWAIT, epollPwait),
		call6(unix.SYS_EPOLL_PWAIT2, epollPwait2),
	}
}

const epollEventSize = int(unsafe.Sizeof(epoll.Event{}))

// An epollMaker makes all the sets of one syscall table.
type epollMaker struct{ graph *epoll.Graph }

func (m epollMaker) create(t *kernel.Task, sizeHint int32) (vfs.FD, error) {
	if sizeHint <= 0 {
		return 0, unix.EINVAL
	}
	return m.create1(t, 0)
}

func (m epollMaker) create1(t *kernel.Task, flags vfs.OpenFlags) (vfs.FD, error) {
	if !flags.Within(unix.EPOLL_CLOEXEC) {
		return 0, unix.EINVAL
	}
	return addEventFile(t, "eventpoll", flags, m.graph.NewSet())
}

// An epollOp is one of unix.EPOLL_CTL_*.
type epollOp int32

func epollCtl(t *kernel.Task, setFD vfs.FD, op epollOp, fd vfs.FD, event guest.Ptr[epoll.Event]) (_ int, err error) {
	var interest epoll.Event
	if op != unix.EPOLL_CTL_DEL {
		if interest, err = event.Load(t); err != nil {
			return 0, err
		}
	}
	setFile, err := t.Files().Get(setFD)
	if err != nil {
		return 0, err
	}
	defer setFile.Release()
	file, err := t.Files().Get(fd)
	if err != nil {
		return 0, err
	}
	defer file.Release()

	set, isSet := setFile.Ops().(*epoll.Set)
	target := epoll.Target{File: file, FD: fd}
	switch {
	case !vfs.CanWait(file.Ops()):
		return 0, unix.EPERM
	case !isSet || file == setFile:
		return 0, unix.EINVAL
	case op == unix.EPOLL_CTL_ADD:
		return 0, set.Add(target, t.Pollable(file), interest)
	case op == unix.EPOLL_CTL_MOD:
		return 0, set.Modify(target, interest)
	case op == unix.EPOLL_CTL_DEL:
		return 0, set.Remove(target)
	}
	return 0, unix.EINVAL
}

func collectEvents(t *kernel.Task, fd vfs.FD, out guest.Ptr[epoll.Event], room int32, limit waitLimit) (n int, err error) {
	file, err := t.Files().Get(fd)
	if err != nil {
		return 0, err
	}
	defer file.Release()
	set, isSet := file.Ops().(*epoll.Set)
	if !isSet || room <= 0 || int(room) > math.MaxInt32/epollEventSize {
		return 0, unix.EINVAL
	}
	try := func() (int, error) {
		return set.Collect(int(room), func(events []epoll.Event) (int, error) {
			copied, err := t.CopyOut(guest.Addr(out), guest.SliceBytes(events))
			return copied / epollEventSize, err
		})
	}
	if limit.immediate {
		n, err = try()
	} else {
		n, err = t.Await(epoll.Sleeper{Set: set}, waiter.ReadableEvents, limit.deadline, try)
	}
	switch err {
	case unix.EAGAIN, unix.ETIMEDOUT:
		return 0, nil
	case vfs.ErrRestartSys:
		return 0, unix.EINTR
	}
	return n, err
}

func epollWait(t *kernel.Task, fd vfs.FD, out returnedEvents, room int32, timeout milliseconds) (int, error) {
	return collectEvents(t, fd, guest.Ptr[epoll.Event](out), room, timeout.limit())
}

func epollPwait(t *kernel.Task, fd vfs.FD, out returnedEvents, room int32, timeout milliseconds, mask guest.Ptr[kernel.SignalSet], maskSize uint64) (int, error) {
	if err := maskDuringWait(t, mask, maskSize); err != nil {
		return 0, err
	}
	return collectEvents(t, fd, guest.Ptr[epoll.Event](out), room, timeout.limit())
}

func epollPwait2(t *kernel.Task, fd vfs.FD, out returnedEvents, room int32, timeout guest.Ptr[unix.Timespec], mask guest.Ptr[kernel.SignalSet], maskSize uint64) (int, error) {
	limit, err := loadWaitLimit(t, timeout)
	if err != nil {
		return 0, err
	}
	if err := maskDuringWait(t, mask, maskSize); err != nil {
		return 0, err
	}
	return collectEvents(t, fd, guest.Ptr[epoll.Event](out), room, limit)
}
