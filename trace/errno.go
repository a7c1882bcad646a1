package trace

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// ErrnoName is an Event's Errno. One that has no name is "E" and its number.
func ErrnoName(errno unix.Errno) string {
	switch errno {
	case unix.EOPNOTSUPP:
		return "EOPNOTSUPP"
	case 512:
		return "ERESTARTSYS"
	case 513:
		return "ERESTARTNOINTR"
	case 514:
		return "ERESTARTNOHAND"
	case 516:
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
