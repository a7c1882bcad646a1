package boot

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// The errors that callers of a Client tell apart, with errors.Is.
var (
	// ErrGone reports that the Sentry has closed the channel, or died.
	ErrGone = errors.New("the sandbox has ended")
	// ErrUnconfined reports that the host denied the Sentry a step of its confinement.
	ErrUnconfined = errors.New("the Sentry could not confine itself")
	// ErrNoContainer reports that the sandbox has no container of an ID.
	ErrNoContainer = errors.New("container does not exist")
	// ErrNotRunning reports that a container or a process has ended.
	ErrNotRunning = errors.New("container not running")
)

// The statuses that shells give a program that did not start.
const (
	statusCannotRun = 126
	StatusNotFound  = 127
)

// A cause is one of those errors on the wire.
type cause uint8

const (
	causeOther cause = iota
	causeUnconfined
	causeNoContainer
	causeNotRunning
	causeErrno // which is in the place of the status
)

// A Failure is the Sentry's reason for not doing something.
type Failure struct {
	Text string

	// Status is what a shell would show if the program was to blame: 126, or
	// StatusNotFound. Otherwise it is 0.
	Status uint8

	cause cause
}

func failf(cause cause, format string, args ...any) *Failure {
	return &Failure{Text: fmt.Sprintf(format, args...), cause: cause}
}

// report puts any error in a message.
func report(op operation, err error) message {
	m := message{header: header{Op: op}, body: []byte(err.Error())}
	if f, ok := errors.AsType[*Failure](err); ok {
		m.Status, m.Cause = f.Status, f.cause
	} else if errors.Is(err, unix.EFBIG) {
		m.body = append(m.body, "; shared memory counts against the limit on file size, so raise that with `ulimit -f`"...)
	}
	return m
}

// Error implements error.
func (f *Failure) Error() string { return f.Text }

// Unwrap returns one of this package's errors, or nil.
func (f *Failure) Unwrap() error {
	switch f.cause {
	case causeUnconfined:
		return ErrUnconfined
	case causeNoContainer:
		return ErrNoContainer
	case causeNotRunning:
		return ErrNotRunning
	}
	return nil
}

// ProgramStatus is 126 or 127 for an error that a shell would blame on the program, and otherwise 0.
func ProgramStatus(err error) int {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return int(failure.Status)
	}
	return 0
}
