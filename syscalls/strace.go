package syscalls

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// slowCall is how long a syscall runs before the trace shows that it has begun.
const slowCall = 200 * time.Millisecond

// maxShownData is how many bytes of a read or a write the trace shows.
const maxShownData = 32

// trace logs one line when a syscall returns, with its arguments as they were
// when it began, and any data that it read.
func (table *Table) trace(t *kernel.Task, number kernel.SyscallNumber, args kernel.SyscallArgs) (uint64, error) {
	e, log := table.find(number), table.options.Log
	var shown []string
	for i, register := range args {
		if e == nil {
			shown = append(shown, fmt.Sprintf("%#x", register))
		} else if i < len(e.params) {
			shown = append(shown, e.params[i](t, register))
		}
	}
	switch number {
	case unix.SYS_WRITE, unix.SYS_PWRITE64, unix.SYS_SENDTO:
		shown[1] = describeData(t, guest.Addr(args[1]), args[2])
	}
	describe := func() string {
		return fmt.Sprintf("[%d] %s(%s)", t.TID(), syscallName(number), strings.Join(shown, ", "))
	}
	begun := describe()

	slow := time.AfterFunc(slowCall, func() { log.Info(begun, " ...") })
	result, err := table.call(t, number, args)
	slow.Stop()
	call := begun
	switch number {
	case unix.SYS_READ, unix.SYS_PREAD64, unix.SYS_RECVFROM:
		if err == nil {
			// With MSG_TRUNC the result can be more than the buffer holds.
			shown[1] = describeData(t, guest.Addr(args[1]), min(result, args[2]))
			call = describe()
		}
	}
	switch {
	case err != nil:
		log.Info(call, " = ", describeFailure(err.(unix.Errno)))
	case number == unix.SYS_EXIT || number == unix.SYS_EXIT_GROUP:
		log.Info(call)
	default:
		log.Info(call, " = ", e.result(t, result))
	}
	return result, err
}

// describeData quotes the start of a buffer.
func describeData(m guest.Memory, addr guest.Addr, size uint64) string {
	data := make([]byte, min(size, maxShownData))
	if _, err := m.CopyIn(addr, data); err != nil {
		return addr.String()
	}
	if size > maxShownData {
		return fmt.Sprintf("%q...", data)
	}
	return fmt.Sprintf("%q", data)
}

func describeFailure(errno unix.Errno) string {
	if errno >= vfs.ErrRestartSys && errno <= vfs.ErrRestartBlock {
		return "? (interrupted by a signal)"
	}
	return fmt.Sprintf("-1 %s (%v)", unix.ErrnoName(errno), errno)
}
