package trace

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// AppendText adds the event to b in strace's style, with no control character and
// so with no end of line.
func (e *Event) AppendText(b []byte) []byte {
	b = append(strconv.AppendInt(append(b, '['), int64(e.TID), 10), "] "...)
	add := func(parts ...string) {
		for _, part := range parts {
			b = appendPrintable(b, part)
		}
	}
	switch e.Kind {
	case Syscall, Blocked:
		add(e.Syscall, "(", strings.Join(e.Args, ", "), ")", e.outcome())
		if e.Mark != "" {
			add(" (", string(e.Mark), ")")
		}
	case Signal:
		if add("--- ", e.Signal); e.Address != "" {
			add(" at ", e.Address)
		}
		add(" ---")
	case Fork:
		add("+++ forked from ", strconv.Itoa(int(e.Parent)), " +++")
	case Exec:
		add("+++ runs ", e.Program, " +++")
	case Exit:
		if e.Signal != "" {
			add("+++ killed by ", e.Signal, " +++")
		} else {
			add("+++ exited with ", strconv.Itoa(e.Status), " +++")
		}
	default:
		add(string(e.Kind))
	}
	return b
}

func (e *Event) outcome() string {
	switch {
	case e.Kind == Blocked:
		return " ..."
	case e.Unfinished && (e.Syscall == "exit" || e.Syscall == "exit_group"):
		return ""
	case e.Unfinished:
		return " = ?"
	case strings.HasPrefix(e.Errno, "ERESTART") && e.Errno != "ERESTART":
		return " = ? (interrupted by a signal)"
	case e.Errno != "":
		if errno, ok := errnoByName(e.Errno); ok {
			return " = -1 " + e.Errno + " (" + errno.Error() + ")"
		}
		return " = -1 " + e.Errno
	case e.ResultText != "":
		return " = " + e.ResultText
	}
	return " = " + strconv.FormatInt(e.Result, 10)
}

func appendPrintable(b []byte, text string) []byte {
	for _, r := range text {
		if strconv.IsPrint(r) {
			b = append(b, string(r)...)
		} else {
			b = append(b, strings.Trim(strconv.QuoteRune(r), "'")...)
		}
	}
	return b
}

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
