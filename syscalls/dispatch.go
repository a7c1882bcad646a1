package syscalls

import (
	"errors"
	"runtime/debug"
	"sync/atomic"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// maxComplaints bounds the warnings about each syscall, so that a guest cannot
// fill the log.
const maxComplaints = 10

// Options say what a Table logs.
type Options struct {
	Log *logrus.Logger
}

// A Table is the kernel.Dispatcher of one sandbox.
type Table struct {
	options Options
	entries [TableSize]*entry

	// unsupported counts calls by number. The last slot is for numbers beyond the table.
	unsupported [TableSize + 1]atomic.Uint64
	// refused counts the calls to a partial syscall that failed as an unsupported
	// flag does. A plain mistake can fail in the same way.
	refused    [TableSize]atomic.Uint64
	complaints [TableSize]atomic.Uint64
}

// NewTable returns a table of all the families.
func NewTable(s Services, options Options) *Table {
	return &Table{options: options, entries: index(s)}
}

func (table *Table) find(number kernel.SyscallNumber) *entry {
	if number < TableSize {
		return table.entries[number]
	}
	return nil
}

// Dispatch implements kernel.Dispatcher.
func (table *Table) Dispatch(t *kernel.Task, number kernel.SyscallNumber, args kernel.SyscallArgs) (result uint64, err error) {
	e := table.find(number)
	if e == nil {
		if table.unsupported[min(number, TableSize)].Add(1) == 1 {
			table.options.Log.Debugf("%q (%d) called %s, which is not supported", t.Name(), t.TID(), Name(number))
		}
		return 0, refusal(number)
	}
	defer func() {
		if bug := recover(); bug != nil {
			table.complain(number, "a bug in Redoubt has killed process %d in %s: %v\n%s", t.Process().PID(), Name(number), bug, debug.Stack())
			t.ExitGroup(unix.WaitStatus(unix.SIGKILL))
			err = unix.EIO
		}
	}()
	if mayPostpone(number) {
		t.Postpone()
	}
	result, err = e.call(t, args)
	if err == nil {
		return result, nil
	}
	errno, ok := err.(unix.Errno)
	if !ok {
		errno, ok = errors.AsType[unix.Errno](err)
	}
	if ok {
		if e.mayHaveRefused(errno) {
			table.refused[number].Add(1)
		}
		return 0, errno
	}
	if errors.Is(err, platform.ErrDead) {
		return 0, unix.EFAULT // The task is dying, and the guest never sees it.
	}
	table.complain(number, "%s by task %d fails with EIO: %v", Name(number), t.TID(), err)
	return 0, unix.EIO
}

// mayHaveRefused reports whether a partial syscall has failed as an unsupported flag does.
func (e *entry) mayHaveRefused(errno unix.Errno) bool {
	switch errno {
	case unix.EINVAL, unix.ENOSYS, unix.EOPNOTSUPP, unix.ENOTTY, unix.ENOPROTOOPT, unix.EAFNOSUPPORT, unix.EPROTONOSUPPORT:
		return e.limits != ""
	}
	return false
}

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

func (table *Table) complain(number kernel.SyscallNumber, format string, args ...any) {
	if table.complaints[number].Add(1) <= maxComplaints {
		table.options.Log.Warnf(format, args...)
	}
}

// LogUnsupported adds to the debug log how often each unsupported syscall was
// called, and each partial one refused its arguments.
func (table *Table) LogUnsupported() {
	for number := range table.unsupported {
		name := "numbers that Linux does not have"
		if count := table.unsupported[number].Load(); count > 0 {
			if number < TableSize {
				name = Name(kernel.SyscallNumber(number))
			}
			table.options.Log.Debugf("unsupported calls to %s: %d", name, count)
		}
	}
	for number := range table.refused {
		if count := table.refused[number].Load(); count > 0 {
			table.options.Log.Debugf("refused calls to %s, which is partly supported: %d", names[number], count)
		}
	}
}
