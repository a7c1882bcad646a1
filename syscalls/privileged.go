package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// refusal is the error of a syscall that has no handler: what an unprivileged
// process gets on Linux, which may have been built without any of the others.
func refusal(number kernel.SyscallNumber) unix.Errno {
	switch number {
	case unix.SYS_ACCT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_REBOOT, unix.SYS_IOPL, unix.SYS_IOPERM,
		unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
		unix.SYS_BPF, unix.SYS_USERFAULTFD, unix.SYS_FANOTIFY_INIT:
		return unix.EPERM
	case unix.SYS_PERF_EVENT_OPEN:
		return unix.EACCES
	}
	return unix.ENOSYS
}
