package systrap

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A stub that is allowed to map a descriptor can put that off, while a sibling
// forges its report. Were the number closed and used again by then, it would map
// somebody else's file. So an order names a duplicate, which stays open until
// the host itself shows that the stub has moved on: by a later notification, or
// by its death.
type loans struct {
	current []platform.HostFD // of the orders in force
	earlier []platform.HostFD // of those that have been reported
}

// lend replaces the descriptor in an order, if it has one, and adds the new one to lent.
func lend(call *host.Call, lent []platform.HostFD) ([]platform.HostFD, error) {
	const flagsArg, fdArg = 3, 4
	if call.Number != unix.SYS_MMAP || call.Args[flagsArg]&unix.MAP_ANONYMOUS != 0 {
		return lent, nil
	}
	fd, err := unix.FcntlInt(uintptr(call.Args[fdArg]), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return lent, unix.ENOMEM
	}
	call.Args[fdArg] = uint64(fd)
	return append(lent, platform.HostFD(fd)), nil
}

func closeAll(lent []platform.HostFD) []platform.HostFD {
	for _, fd := range lent {
		unix.Close(int(fd))
	}
	return lent[:0]
}

// lend is for an order that is about to be given.
func (l *loans) lend(call *host.Call) (err error) {
	l.current, err = lend(call, l.current)
	return err
}

// expire follows a report. It fails if there was no notification since the
// last loans expired, which means that the stub never asked to make these calls.
func (l *loans) expire() bool {
	if len(l.earlier) == 0 {
		l.earlier, l.current = l.current, l.earlier
	}
	return len(l.current) == 0
}

// recall follows a notification.
func (l *loans) recall() { l.earlier = closeAll(l.earlier) }

// recallAll follows the stub's death.
func (l *loans) recallAll() { l.earlier, l.current = closeAll(l.earlier), closeAll(l.current) }
