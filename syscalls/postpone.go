package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// mayPostpone is true of the common calls for which kernel.Task.Postpone is safe:
// nobody else hears of what they write or map before they have returned.
func mayPostpone(number kernel.SyscallNumber) bool {
	switch number {
	case unix.SYS_READ, unix.SYS_PREAD64, unix.SYS_READV, unix.SYS_RECVFROM, unix.SYS_RECVMSG, unix.SYS_GETDENTS64, unix.SYS_GETRANDOM,
		unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_FSTAT, unix.SYS_NEWFSTATAT, unix.SYS_STATX, unix.SYS_READLINK, unix.SYS_READLINKAT, unix.SYS_GETCWD,
		unix.SYS_EPOLL_WAIT, unix.SYS_EPOLL_PWAIT, unix.SYS_POLL, unix.SYS_PIPE, unix.SYS_PIPE2, unix.SYS_WAIT4,
		unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_PRLIMIT64, unix.SYS_CLOCK_GETTIME, unix.SYS_UNAME,
		unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MPROTECT, unix.SYS_BRK, unix.SYS_MADVISE:
		return true
	}
	return false
}
