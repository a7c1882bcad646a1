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
	current platform.HostFD // of the order in force
	earlier platform.HostFD // of one that has been reported
}

const noLoan = platform.Anonymous

// lend replaces the descriptor in an order, if it has one.
func (l *loans) lend(call *host.Call) error {
	const flagsArg, fdArg = 3, 4
	if call.Number != unix.SYS_MMAP || call.Args[flagsArg]&unix.MAP_ANONYMOUS != 0 {
		return nil
	}
	fd, err := unix.FcntlInt(uintptr(call.Args[fdArg]), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return unix.ENOMEM
	}
	l.current, call.Args[fdArg] = platform.HostFD(fd), uint64(fd)
	return nil
}

// expire follows a report. It fails if there was no notification since the
// last loan expired, which means that the stub never asked to make this call.
func (l *loans) expire() bool {
	if l.earlier == noLoan {
		l.earlier, l.current = l.current, noLoan
	}
	return l.current == noLoan
}

// recall follows a notification.
func (l *loans) recall() {
	if l.earlier != noLoan {
		unix.Close(int(l.earlier))
		l.earlier = noLoan
	}
}

// recallAll follows the stub's death.
func (l *loans) recallAll() {
	l.recall()
	l.expire()
	l.recall()
}
