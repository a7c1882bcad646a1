package syscalls

import (
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/futex"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

func futex2Calls() []entry {
	return []entry{
		call5(unix.SYS_FUTEX_WAITV, futexWaitv),
		call6(unix.SYS_FUTEX_WAIT, futex2Wait),
		call4(unix.SYS_FUTEX_WAKE, futex2Wake),
		call4(unix.SYS_FUTEX_REQUEUE, futex2Requeue),
	}
}

// futex2Flags is a word's size, and FUTEX2_PRIVATE.
type futex2Flags uint32

// word checks the flags, and that values fit the only size that Linux has.
func (f futex2Flags) word(addr guest.Addr, values uint64) (futex.Word, error) {
	const size32, private = 2, 128
	if f&^private != size32 || values > math.MaxUint32 {
		return futex.Word{}, unix.EINVAL
	}
	return futex.Word{Addr: addr, Private: f&private != 0}, nil
}

// futexWaiter is struct futex_waitv.
type futexWaiter struct {
	Value    uint64
	Addr     guest.Addr
	Flags    futex2Flags
	Reserved uint32
}

func loadExpectations(t *kernel.Task, in guest.Ptr[futexWaiter], count int) ([]futex.Expectation, error) {
	waiters, err := in.LoadSlice(t, count)
	if err != nil {
		return nil, err
	}
	words := make([]futex.Expectation, count)
	for i, w := range waiters {
		word, err := w.Flags.word(w.Addr, w.Value)
		if err != nil || w.Reserved != 0 {
			return nil, unix.EINVAL
		}
		words[i] = futex.Expectation{Word: word, Value: uint32(w.Value)}
	}
	return words, nil
}

func futex2Deadline(t *kernel.Task, timeout guest.Ptr[unix.Timespec], clock clockID) (time.Time, error) {
	switch {
	case timeout == 0:
		return time.Time{}, nil
	case clock == unix.CLOCK_REALTIME:
		return futexDeadline(t, futexWaitBitset|futexRealtime, timeout)
	case clock == unix.CLOCK_MONOTONIC:
		return futexDeadline(t, futexWaitBitset, timeout)
	}
	return time.Time{}, unix.EINVAL
}

func futexWaitv(t *kernel.Task, in guest.Ptr[futexWaiter], count, flags uint32, timeout guest.Ptr[unix.Timespec], clock clockID) (int, error) {
	const maxWaiters = 128
	if flags != 0 || count == 0 || count > maxWaiters || in == 0 {
		return 0, unix.EINVAL
	}
	deadline, err := futex2Deadline(t, timeout, clock)
	if err != nil {
		return 0, err
	}
	words, err := loadExpectations(t, in, int(count))
	if err != nil {
		return 0, err
	}
	return t.Kernel().Futexes().WaitAny(t, words, deadline)
}

func futex2Wait(t *kernel.Task, addr guest.Addr, value, mask uint64, flags futex2Flags, timeout guest.Ptr[unix.Timespec], clock clockID) (int, error) {
	word, err := flags.word(addr, value|mask)
	if err != nil {
		return 0, err
	}
	deadline, err := futex2Deadline(t, timeout, clock)
	if err != nil {
		return 0, err
	}
	return 0, t.Kernel().Futexes().Wait(t, word, uint32(value), futex.Bitset(mask), deadline)
}

func futex2Wake(t *kernel.Task, addr guest.Addr, mask uint64, count int32, flags futex2Flags) (int, error) {
	word, err := flags.word(addr, mask)
	if err != nil || count == 0 && mask != 0 {
		return 0, err
	}
	return t.Kernel().Futexes().Wake(t, word, futex.Bitset(mask), int(count))
}

func futex2Requeue(t *kernel.Task, in guest.Ptr[futexWaiter], flags uint32, wake, move int32) (int, error) {
	if flags != 0 || in == 0 {
		return 0, unix.EINVAL
	}
	words, err := loadExpectations(t, in, 2)
	if err != nil {
		return 0, err
	}
	return t.Kernel().Futexes().Requeue(t, futex.Requeue{
		From: words[0].Word, To: words[1].Word, Wake: int(wake), Move: int(move), Compare: true, Value: words[0].Value,
	})
}
