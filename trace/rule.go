package trace

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Rule answers some calls of a container in the kernel's stead. Its text is
// SYSCALL[:CODE][@N][=ANSWER]. Whether the names exist is for package syscalls to say.
type Rule struct {
	Mark    Mark // Denied or Faked
	Syscall string

	// Code, if not empty, is the one operation that it is for: a name or a number.
	Code string
	// Nth, if not 0, is the one call that it is for, of those that the rest matches.
	// They are counted from 1, over all of the container's processes.
	Nth uint64

	Errno  unix.Errno // of a call that is Denied
	Result int64      // of one that is Faked
}

// ParseRule reads the value of --deny, whose answer is an errno and by default
// ENOSYS, or that of --fake, whose answer is a number and by default 0.
func ParseRule(mark Mark, text string) (Rule, error) {
	r := Rule{Mark: mark}
	text, answer, hasAnswer := strings.Cut(text, "=")
	text, nth, hasNth := strings.Cut(text, "@")
	var hasCode bool
	var err error
	if r.Syscall, r.Code, hasCode = strings.Cut(text, ":"); r.Syscall == "" {
		return r, errors.New("it names no syscall")
	} else if hasCode && r.Code == "" {
		return r, errors.New("a code must follow the colon, as in ioctl:TCGETS")
	}
	if hasNth {
		if r.Nth, err = strconv.ParseUint(nth, 10, 64); err != nil || r.Nth == 0 {
			return r, fmt.Errorf("%q is not the number of a call; they count from 1, as in openat@3", nth)
		}
	}
	switch {
	case mark == Denied && hasAnswer:
		r.Errno, err = parseErrno(answer)
	case mark == Denied:
		r.Errno = unix.ENOSYS
	case hasAnswer:
		if r.Result, err = strconv.ParseInt(answer, 0, 64); err != nil || r.Result < 0 {
			err = fmt.Errorf("%q is not a result: use a number from 0 up, or --deny for an error", answer)
		}
	}
	return r, err
}

func parseErrno(text string) (unix.Errno, error) {
	if errno, ok := errnoByName(strings.ToUpper(text)); ok {
		return errno, nil
	}
	if n, err := strconv.Atoi(text); err == nil && n >= 1 && n <= int(lastErrno) {
		return unix.Errno(n), nil
	}
	return 0, fmt.Errorf("%q is not an errno: use a name such as EPERM, or a number from 1 to %d", text, int(lastErrno))
}

// String is a text from which ParseRule makes the rule again.
func (r Rule) String() string {
	text := r.Syscall
	if r.Code != "" {
		text += ":" + r.Code
	}
	if r.Nth != 0 {
		text += "@" + strconv.FormatUint(r.Nth, 10)
	}
	if r.Mark == Denied && r.Errno != unix.ENOSYS {
		text += "=" + ErrnoName(r.Errno)
	} else if r.Mark == Faked && r.Result != 0 {
		text += "=" + strconv.FormatInt(r.Result, 10)
	}
	return text
}
