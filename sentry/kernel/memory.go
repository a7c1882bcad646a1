package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

// MemoryCaller is the task as one who changes its address space.
func (t *Task) MemoryCaller() mm.Caller {
	limits := t.process.limits.Load()
	c := mm.Caller{
		Thread: t.thread, Courier: t.courier, Killed: &t.killed,
		MaxTotal: limits[unix.RLIMIT_AS].Cur, MaxData: limits[unix.RLIMIT_DATA].Cur,
		MaxStack: limits[unix.RLIMIT_STACK].Cur, MaxLocked: limits[unix.RLIMIT_MEMLOCK].Cur,
	}
	if t.Credentials().Can(unix.CAP_IPC_LOCK) {
		c.MaxLocked = unix.RLIM_INFINITY
	}
	return c
}
