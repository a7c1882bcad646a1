package syscalls

import (
	"fmt"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/futex"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func futexCalls() []entry {
	return []entry{
		call6(unix.SYS_FUTEX, futexCall).partial("PI locks exclude and hand over, but inherit no priority and detect no cycle of owners"),
		call2(unix.SYS_SET_ROBUST_LIST, setRobustList),
		call3(unix.SYS_GET_ROBUST_LIST, getRobustList),
	}
}

// futexOp is a command and its flags.
type futexOp uint32

const (
	futexWait futexOp = iota
	futexWake
	_
	futexRequeue
	futexCompareRequeue
	futexWakeOp
	futexLockPI
	futexUnlockPI
	futexTryLockPI
	futexWaitBitset
	futexWakeBitset
	futexWaitRequeuePI
	futexCompareRequeuePI
	futexLockPI2

	futexPrivate  futexOp = 128
	futexRealtime futexOp = 256
)

func (op futexOp) command() futexOp { return op &^ (futexPrivate | futexRealtime) }

func (op futexOp) sleeps() bool {
	switch op.command() {
	case futexWait, futexWaitBitset, futexWaitRequeuePI, futexLockPI, futexLockPI2:
		return true
	}
	return false
}

func (op futexOp) String() string {
	names := [...]string{
		"WAIT", "WAKE", "FD", "REQUEUE", "CMP_REQUEUE", "WAKE_OP", "LOCK_PI", "UNLOCK_PI", "TRYLOCK_PI",
		"WAIT_BITSET", "WAKE_BITSET", "WAIT_REQUEUE_PI", "CMP_REQUEUE_PI", "LOCK_PI2",
	}
	if int(op.command()) >= len(names) {
		return fmt.Sprintf("%#x", uint32(op))
	}
	name := "FUTEX_" + names[op.command()]
	if op&futexPrivate != 0 {
		name += "_PRIVATE"
	}
	if op&futexRealtime != 0 {
		name += "|FUTEX_CLOCK_REALTIME"
	}
	return name
}

// futexCall is futex(2). Commands that never sleep take a count for timeout.
func futexCall(t *kernel.Task, addr guest.Addr, op futexOp, value uint32, timeout futexTimeout, addr2 guest.Addr, value3 uint32) (int, error) {
	command, table := op.command(), t.Kernel().Futexes()
	deadline, err := futexDeadline(t, op, guest.Ptr[unix.Timespec](timeout))
	if err != nil {
		return 0, err
	}
	if op&futexRealtime != 0 && command != futexWaitBitset && command != futexWaitRequeuePI && command != futexLockPI2 {
		return 0, unix.ENOSYS
	}
	word := futex.Word{Addr: addr, Private: op&futexPrivate != 0}
	word2 := futex.Word{Addr: addr2, Private: word.Private}
	count, count2 := int(int32(value)), int(int32(timeout))
	requeue := futex.Requeue{From: word, To: word2, Wake: count, Move: count2, Compare: command != futexRequeue, Value: value3}

	switch command {
	case futexWait:
		return waitOnFutex(t, word, value, futex.AnyBit, deadline)
	case futexWaitBitset:
		return waitOnFutex(t, word, value, futex.Bitset(value3), deadline)
	case futexWake:
		return table.Wake(t, word, futex.AnyBit, count)
	case futexWakeBitset:
		return table.Wake(t, word, futex.Bitset(value3), count)
	case futexRequeue, futexCompareRequeue:
		return table.Requeue(t, requeue)
	case futexWakeOp:
		return table.WakeOp(t, word, word2, count, count2, futex.Operation(value3))
	case futexLockPI, futexLockPI2, futexTryLockPI:
		lock := piLock(t, word, deadline)
		lock.Try = command == futexTryLockPI
		return 0, alwaysRestart(table.LockPI(t, lock))
	case futexUnlockPI:
		return 0, table.UnlockPI(t, word, t.FutexOwner())
	case futexWaitRequeuePI:
		return 0, alwaysRestart(table.WaitRequeuePI(t, word, value, piLock(t, word2, deadline)))
	case futexCompareRequeuePI:
		return table.RequeuePI(t, requeue)
	}
	return 0, unix.ENOSYS
}

// futexDeadline returns when op gives up, or zero for never.
func futexDeadline(t *kernel.Task, op futexOp, timeout guest.Ptr[unix.Timespec]) (time.Time, error) {
	command := op.command()
	if !op.sleeps() || timeout == 0 {
		return time.Time{}, nil
	}
	d, err := loadDuration(t, timeout)
	switch {
	case err != nil:
		return time.Time{}, err
	case op&futexRealtime != 0 || command == futexLockPI:
		return time.Unix(0, int64(d)), nil
	case command == futexWait:
		return time.Now().Add(d), nil
	}
	return kernel.Monotonic.Deadline(d), nil
}

// waitOnFutex keeps the deadline of a wait that a signal interrupts.
func waitOnFutex(t *kernel.Task, word futex.Word, value uint32, bitset futex.Bitset, deadline time.Time) (int, error) {
	err := t.Kernel().Futexes().Wait(t, word, value, bitset, deadline)
	if err == vfs.ErrRestartSys && !deadline.IsZero() {
		err = t.RestartWith(func(t *kernel.Task) (int, error) { return waitOnFutex(t, word, value, bitset, deadline) })
	}
	return 0, err
}

func piLock(t *kernel.Task, word futex.Word, deadline time.Time) futex.PILock {
	owners := func(tid futex.TID) *futex.Owner {
		if other := t.PIDNamespace().Task(kernel.PID(tid)); other != nil {
			return other.FutexOwner()
		}
		return nil
	}
	return futex.PILock{Word: word, Self: t.FutexOwner(), Owners: owners, Deadline: deadline}
}

// alwaysRestart is for PI locks, which never fail with EINTR.
func alwaysRestart(err error) error {
	if err == vfs.ErrRestartSys {
		return vfs.ErrRestartAlways
	}
	return err
}

const robustListSize = uint64(unsafe.Sizeof(futex.RobustList{}))

func setRobustList(t *kernel.Task, head guest.Ptr[futex.RobustList], size uint64) (int, error) {
	if size != robustListSize {
		return 0, unix.EINVAL
	}
	t.FutexOwner().SetRobustList(head)
	return 0, nil
}

func getRobustList(t *kernel.Task, tid kernel.PID, head guest.Ptr[guest.Ptr[futex.RobustList]], size guest.Ptr[uint64]) (int, error) {
	target, err := taskOrSelf(t, tid)
	switch {
	case err != nil:
		return 0, err
	case !t.MayAttach(target):
		return 0, unix.EPERM
	}
	if err := size.Store(t, robustListSize); err != nil {
		return 0, err
	}
	return 0, head.Store(t, target.FutexOwner().RobustList())
}
