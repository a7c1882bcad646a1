package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

func mlockCalls() []entry {
	const notPinned = "pages are faulted in and counted, but a host with swap may still page them out"
	return []entry{
		call2(unix.SYS_MLOCK, mlock).partial(notPinned),
		call3(unix.SYS_MLOCK2, mlock2).partial(notPinned),
		call2(unix.SYS_MUNLOCK, munlock),
		call1(unix.SYS_MLOCKALL, mlockall).partial(notPinned + "; MCL_FUTURE faults nothing in, and MCL_CURRENT leaves the first stack out"),
		call0(unix.SYS_MUNLOCKALL, munlockall),
	}
}

// mlockFlags is MLOCK_ONFAULT for mlock2, and a set of unix.MCL_* for mlockall.
type mlockFlags uint32

func locking(onFault bool) mm.Locking {
	if onFault {
		return mm.LockOnFault
	}
	return mm.LockNow
}

func mlock(t *kernel.Task, addr guest.Addr, length uint64) (int, error) {
	return mlock2(t, addr, length, 0)
}

func mlock2(t *kernel.Task, addr guest.Addr, length uint64, flags mlockFlags) (int, error) {
	const onFault = 1
	caller := t.MemoryCaller()
	switch {
	case flags&^onFault != 0:
		return 0, unix.EINVAL
	case caller.MaxLocked == 0:
		return 0, unix.EPERM
	}
	return 0, t.Memory().Lock(caller, addr, length, locking(flags == onFault))
}

func munlock(t *kernel.Task, addr guest.Addr, length uint64) (int, error) {
	return 0, t.Memory().Lock(t.MemoryCaller(), addr, length, mm.Unlock)
}

func mlockall(t *kernel.Task, flags mlockFlags) (int, error) {
	const which = unix.MCL_CURRENT | unix.MCL_FUTURE
	caller := t.MemoryCaller()
	switch {
	case flags&which == 0 || flags&^(which|unix.MCL_ONFAULT) != 0:
		return 0, unix.EINVAL
	case caller.MaxLocked == 0:
		return 0, unix.EPERM
	}
	return 0, t.Memory().LockAll(caller, locking(flags&unix.MCL_ONFAULT != 0), flags&unix.MCL_CURRENT != 0, flags&unix.MCL_FUTURE != 0)
}

func munlockall(t *kernel.Task) (int, error) {
	return 0, t.Memory().LockAll(t.MemoryCaller(), mm.Unlock, true, false)
}
