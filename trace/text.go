package trace

import (
	"strconv"
	"strings"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// AppendText adds the event to b in strace's style, with no control character and
// so with no end of line.
func (e *Event) AppendText(b []byte) []byte {
	b = append(strconv.AppendInt(append(b, '['), int64(e.TID), 10), "] "...)
	add := func(parts ...string) {
		for _, part := range parts {
			b = append(b, escape.Line(part)...)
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
