package systrap

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A hint has the stub copy one of a syscall's arguments to its mailbox before it
// reports, which spares the Sentry a copy from afar. That copy shows memory as it
// was when the call began, so no hint is for a call that waits for a word to change.
type hint struct {
	pointer register // none if 0
	size    uint8    // a register, or from fixedSize on a number of sizeUnits
}

// A register is an offset in general.
type register = uint8

const (
	hintCount = 448
	fixedSize = 128
	sizeUnit  = 32

	lowestAddress = host.LowestAddress //nolint:unused // The stub uses it.
)

func hintTable() []byte {
	var g general
	first, second, third := register(unsafe.Offsetof(g.rdi)), register(unsafe.Offsetof(g.rsi)), register(unsafe.Offsetof(g.rdx))
	fourth, stack := register(unsafe.Offsetof(g.r10)), register(unsafe.Offsetof(g.rsp))
	bytes := func(n int) uint8 { return uint8(fixedSize + min((n+sizeUnit-1)/sizeUnit, fixedSize-1)) }
	const path, signalContext = 256, 448 // as much as the Sentry reads of each at first

	table := make([]hint, hintCount)
	give := func(h hint, calls ...int) {
		for _, call := range calls {
			table[call] = h
		}
	}
	give(hint{first, bytes(path)}, unix.SYS_OPEN, unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_ACCESS, unix.SYS_READLINK,
		unix.SYS_UNLINK, unix.SYS_MKDIR, unix.SYS_RMDIR, unix.SYS_RENAME, unix.SYS_LINK, unix.SYS_CHDIR, unix.SYS_CHMOD, unix.SYS_EXECVE)
	give(hint{second, bytes(path)}, unix.SYS_OPENAT, unix.SYS_NEWFSTATAT, unix.SYS_STATX, unix.SYS_FACCESSAT, unix.SYS_FACCESSAT2,
		unix.SYS_READLINKAT, unix.SYS_UNLINKAT, unix.SYS_MKDIRAT, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_FCHMODAT, unix.SYS_FCHOWNAT)
	give(hint{second, third}, unix.SYS_WRITE, unix.SYS_PWRITE64, unix.SYS_SENDTO)
	give(hint{second, bytes(8 * unix.SizeofIovec)}, unix.SYS_READV, unix.SYS_WRITEV)
	give(hint{second, bytes(unix.SizeofMsghdr)}, unix.SYS_SENDMSG, unix.SYS_RECVMSG)
	give(hint{first, bytes(8 * 8)}, unix.SYS_POLL, unix.SYS_PPOLL)
	give(hint{second, bytes(32)}, unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK)
	give(hint{third, bytes(32)}, unix.SYS_FCNTL, unix.SYS_UTIMENSAT, unix.SYS_CLOCK_NANOSLEEP)
	give(hint{fourth, bytes(32)}, unix.SYS_EPOLL_CTL)
	give(hint{stack, bytes(signalContext + platform.FPStateSize())}, unix.SYS_RT_SIGRETURN)
	return unsafe.Slice(&table[0].pointer, 2*hintCount)
}
