package trace

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// Linux's codes for a call that a signal interrupts. No program sees them.
const (
	restartSys    unix.Errno = 512
	restartNoIntr unix.Errno = 513
	restartNoHand unix.Errno = 514
	restartBlock  unix.Errno = 516
)

// ErrnoName is an Event's Errno. One that has no name is "E" and its number.
func ErrnoName(errno unix.Errno) string {
	switch errno {
	case unix.EOPNOTSUPP:
		return "EOPNOTSUPP"
	case restartSys:
		return "ERESTARTSYS"
	case restartNoIntr:
		return "ERESTARTNOINTR"
	case restartNoHand:
		return "ERESTARTNOHAND"
	case restartBlock:
		return "ERESTART_RESTARTBLOCK"
	}
	if name := unix.ErrnoName(errno); name != "" {
		return name
	}
	return "E" + strconv.Itoa(int(errno))
}

// lastErrno is the highest that a program can get from Linux.
const lastErrno = unix.EHWPOISON

func errnoByName(name string) (unix.Errno, bool) {
	switch name {
	case "ENOTSUP":
		return unix.EOPNOTSUPP, true
	case "EWOULDBLOCK":
		return unix.EAGAIN, true
	case "EDEADLOCK":
		return unix.EDEADLK, true
	}
	for errno := unix.Errno(1); errno <= lastErrno; errno++ {
		if ErrnoName(errno) == name {
			return errno, true
		}
	}
	return 0, false
}
