package kernel

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// The host's OOM killer can take a stub just before a signal, and the platform's news of that comes later.
func TestAFrameOnADeadStubEndsInSIGKILL(t *testing.T) {
	for _, sig := range []unix.Signal{unix.SIGCHLD, unix.SIGSEGV} {
		k := newKernel(func(task *Task) (uint64, error) {
			task.thread.(*thread).failure, task.Registers().Rsp = platform.ErrDead, 1<<30
			info := KernelSignal(sig)
			task.enterHandler(&info, &SignalAction{Handler: 1 << 20, Flags: saRestorer})
			return 0, nil
		})
		wantStatus(t, spawn(t, k, specFor(alwaysSyscall)), killedBy(unix.SIGKILL))
	}
}
