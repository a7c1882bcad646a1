package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/adhoc"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/image"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/workspace"
)

// The errors to look for with [errors.Is]. The text of an error says more, and may change.
var (
	// ErrClosed means that the sandbox has ended, for whatever reason.
	ErrClosed = errors.New("the sandbox has ended")
	// ErrTimedOut means that it ended for its [Policy.Timeout]. It comes with ErrClosed.
	ErrTimedOut = errors.New("its time ran out")

	// ErrNotFound means that the sandbox has no such program. It comes with [fs.ErrNotExist].
	ErrNotFound = exec.ErrNotFound
	// ErrCannotRun means that it has, but without permission, a known format or an interpreter.
	ErrCannotRun = errors.New("the program cannot be run")

	// ErrPolicy means that a policy cannot be read, or has a rule that makes no sense.
	ErrPolicy = errors.New("the policy is not valid")
	// ErrNoImage and ErrNoWorkspace mean that there is none of that name.
	ErrNoImage     = errors.New("no such image")
	ErrNoWorkspace = errors.New("no such workspace")
	// ErrInUse means that another has the workspace, or the name.
	ErrInUse = errors.New("it is in use")
	// ErrConflict means that [Workspace.Apply] refused files which the host has changed too.
	ErrConflict = errors.New("the host has changed some of the files meanwhile")
)

// An ExitError is a command that ran and did not succeed.
type ExitError struct {
	// Status is what a shell would show: the program's own, or 128+n if signal n killed it.
	Status int
	// Signal is that signal, or 0.
	Signal syscall.Signal
	// Stderr has the start of its standard error, if [Cmd.Output] ran it and had no other place for that.
	Stderr []byte
}

// Error implements error.
func (e *ExitError) Error() string {
	if e.Signal != 0 {
		return "killed by " + cmp.Or(unix.SignalName(e.Signal), e.Signal.String())
	}
	return fmt.Sprint("exit status ", e.Status)
}

// A classified error reads as its cause does, and is also of a class.
type classified struct{ cause, class error }

func (e classified) Error() string   { return e.cause.Error() }
func (e classified) Unwrap() []error { return []error{e.cause, e.class} }

// classify adds one of this package's errors to one from below, if any fits.
func classify(err error) error {
	_, badRule := errors.AsType[adhoc.RuleError](err)
	switch status := boot.ProgramStatus(err); {
	case status == boot.StatusNotFound:
		return classified{classified{err, ErrNotFound}, fs.ErrNotExist}
	case status != 0:
		return classified{err, ErrCannotRun}
	case badRule:
		return classified{err, ErrPolicy}
	case errors.Is(err, image.ErrNotFound):
		return classified{err, ErrNoImage}
	case errors.Is(err, workspace.ErrAbsent):
		return classified{err, ErrNoWorkspace}
	case errors.Is(err, workspace.ErrBusy), errors.Is(err, state.ErrExists):
		return classified{err, ErrInUse}
	}
	return err
}
