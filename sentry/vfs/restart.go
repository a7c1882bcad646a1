package vfs

import "golang.org/x/sys/unix"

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
