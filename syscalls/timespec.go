package syscalls

import (
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// timespecDuration checks a guest's time. One too long for a Duration saturates.
func timespecDuration(ts unix.Timespec) (time.Duration, error) {
	if ts.Sec < 0 || ts.Nsec < 0 || ts.Nsec >= int64(time.Second) {
		return 0, unix.EINVAL
	}
	if ts.Sec >= int64(math.MaxInt64/time.Second) {
		return math.MaxInt64, nil
	}
	return time.Duration(ts.Nano()), nil
}

// timevalDuration is timespecDuration for microseconds.
func timevalDuration(tv unix.Timeval) (time.Duration, error) {
	if tv.Usec < 0 || tv.Usec >= 1e6 {
		return 0, unix.EINVAL
	}
	return timespecDuration(unix.Timespec{Sec: tv.Sec, Nsec: tv.Usec * 1e3})
}

func loadDuration(m guest.Memory, p guest.Ptr[unix.Timespec]) (time.Duration, error) {
	ts, err := p.Load(m)
	if err != nil {
		return 0, err
	}
	return timespecDuration(ts)
}

func asTimespec(d time.Duration) unix.Timespec { return unix.NsecToTimespec(int64(d)) }

// asTimeval rounds down.
func asTimeval(d time.Duration) unix.Timeval {
	return unix.Timeval{Sec: int64(d / time.Second), Usec: int64(d % time.Second / time.Microsecond)}
}

// A waitLimit says how long poll, select or epoll_wait may wait. The zero value
// is for ever.
type waitLimit struct {
	immediate bool
	deadline  time.Time
}

// limitTo returns the limit for a timeout, where a negative one is none.
func limitTo(timeout time.Duration) waitLimit {
	if timeout <= 0 {
		return waitLimit{immediate: timeout == 0}
	}
	return waitLimit{deadline: time.Now().Add(timeout)}
}

// milliseconds is a timeout that is negative for none.
type milliseconds int32

func (ms milliseconds) limit() waitLimit { return limitTo(time.Duration(ms) * time.Millisecond) }

// loadWaitLimit reads a timeout that is null for none.
func loadWaitLimit(m guest.Memory, p guest.Ptr[unix.Timespec]) (waitLimit, error) {
	if p == 0 {
		return waitLimit{}, nil
	}
	timeout, err := loadDuration(m, p)
	return limitTo(timeout), err
}

// reportRest stores what is left of a wait's timeout, from which a restarted
// syscall goes on. It returns the wait's error, which is EINTR rather than a
// restart if the timeout cannot be written, or the task's personality forbids that.
func reportRest[T any](t *kernel.Task, l waitLimit, out guest.Ptr[T], convert func(time.Duration) T, err error) error {
	if l.deadline.IsZero() {
		return err
	}
	kept := t.Attributes().Personality&kernel.StickyTimeouts != 0 || out.Store(t, convert(max(time.Until(l.deadline), 0))) != nil
	if kept && err == errWaitInterrupted {
		return unix.EINTR
	}
	return err
}
