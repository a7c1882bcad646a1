package syscalls

import (
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// slowCall is how long a syscall runs before the trace shows that it has begun.
const slowCall = 200 * time.Millisecond

// trace logs one line when a syscall returns, with its arguments as they were
// when it began.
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
	call := fmt.Sprintf("[%d] %s(%s)", t.TID(), Name(number), strings.Join(shown, ", "))

	slow := time.AfterFunc(slowCall, func() { log.Info(call, " ...") })
	result, err := table.call(t, number, args)
	slow.Stop()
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

func describeFailure(errno unix.Errno) string {
	if errno >= vfs.ErrRestartSys && errno <= vfs.ErrRestartBlock {
		return "? (interrupted by a signal)"
	}
	return fmt.Sprintf("-1 %s (%v)", unix.ErrnoName(errno), errno)
}
