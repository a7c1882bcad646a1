package host

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// PID is a stub's host process. Once it is reaped the number may name another,
// so each platform uses it only under a lock that reaping takes.
type PID int32

// Signal sends a signal. A stub that has died is no error.
func (p PID) Signal(signal unix.Signal) { _ = unix.Kill(int(p), signal) }

// A Change is the part of a siginfo_t that waitid fills.
type Change struct {
	_      [2]int32
	Code   int32
	_      int32
	PID    PID
	_      uint32
	Status int32
	_      [100]byte
}

// AnyChild makes Wait return a change in any stub.
const AnyChild PID = 0

// Wait waits for the stub to exit, or to stop for its tracer. options are more
// of waitid's.
func (p PID) Wait(options int) (Change, error) { return p.wait(options, nil) }

func (p PID) wait(options int, used *unix.Rusage) (Change, error) {
	kind := unix.P_PID
	if p == AnyChild {
		kind = unix.P_ALL
	}
	var c Change
	for {
		err := unix.Waitid(kind, int(p), (*unix.Siginfo)(unsafe.Pointer(&c)), options|unix.WEXITED|unix.WALL, used)
		if !errors.Is(err, unix.EINTR) {
			return c, err
		}
	}
}

// Reap removes a stub that has exited or is about to.
func (p PID) Reap() { _, _ = p.Wait(0) }

// ReapInto is Reap, and counts what the stub has used. No platform lock is held.
func (p PID) ReapInto(tally *Tally, last bool) {
	var used unix.Rusage
	_, _ = p.wait(0, &used)
	tally.count(&used, last)
}
