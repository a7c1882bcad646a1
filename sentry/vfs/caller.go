package vfs

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// A Caller is the task on whose behalf an operation runs. Packages above the
// kernel may assert that it is a *kernel.Task; while a sandbox is being
// assembled, and in tests, it is not.
type Caller interface {
	guest.Memory

	Credentials() *auth.Credentials

	// Block sleeps until Wake has been called since it last returned, and then
	// returns nil. It may also do so for no reason. It returns unix.ETIMEDOUT at
	// the deadline, unless that is zero, and ErrRestartSys for a signal. The
	// caller holds no lock.
	Block(deadline time.Time) error

	// Wake never blocks, and may be called from anywhere.
	Wake()
}

// Linux's restart codes. An interrupted syscall returns one, and the kernel
// turns it into EINTR or a restart before the guest sees it.
const (
	// ErrRestartSys restarts unless a handler without SA_RESTART runs.
	ErrRestartSys unix.Errno = 512
	// ErrRestartAlways restarts whatever happens.
	ErrRestartAlways unix.Errno = 513
	// ErrRestartNoHandler restarts unless a handler runs.
	ErrRestartNoHandler unix.Errno = 514
	// ErrRestartBlock is ErrRestartNoHandler by way of restart_syscall.
	ErrRestartBlock unix.Errno = 516
)
