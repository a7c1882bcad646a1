package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// run is the life of a task.
func (t *Task) run() {
	for !t.exiting {
		if t.interruption != 0 || t.maskIsTemporary || t.attention.Load() {
			t.handleSignals()
			continue
		}
		// A sender sets attention and then reads inGuest, so one side sees the other.
		t.inGuest.Store(true)
		if t.attention.Load() {
			t.inGuest.Store(false)
			continue
		}
		trap := t.thread.Run(t.runner)
		t.inGuest.Store(false)

		switch trap.Kind {
		case platform.TrapSyscall:
			if t.kernel.patchSyscalls && !trap.Patched {
				t.countSite()
			}
			t.syscall()
		case platform.TrapForeignSyscall:
			t.thread.Registers().Rax = errnoResult(unix.ENOSYS)
		case platform.TrapFault:
			t.fault(trap)
		case platform.TrapDead:
			t.ExitGroup(killedBy(unix.SIGKILL))
		case platform.TrapInterrupt:
			t.leaveDetour()
		}
	}
	t.exit()
}

// fault turns a processor exception into a signal.
func (t *Task) fault(trap *platform.Trap) {
	const pageFault, notMapped, instructionFetch = 14, 1, 1 << 4
	if trap.Signal == unix.SIGSEGV && trap.Code == notMapped && t.memory.GrowStack(t.MemoryCaller(), trap.Addr) {
		return
	}
	if trap.Signal == unix.SIGSEGV && trap.Vector == pageFault && trap.ErrorCode&instructionFetch != 0 && t.memory.WasBeingPatched(trap.Addr) {
		t.leaveDetour()
		return
	}
	t.lastFault.vector, t.lastFault.errorCode = trap.Vector, trap.ErrorCode
	if trap.Vector == pageFault {
		t.lastFault.addr = trap.Addr
	}
	t.force(faultInfo(trap.Signal, SignalCode(trap.Code), trap.Addr))
}

// alert makes the task look at its signals soon, whether it runs or sleeps.
// The caller holds Process.mu.
func (t *Task) alert() {
	t.attention.Store(true)
	if t.inGuest.Load() {
		t.thread.Interrupt()
	} else {
		t.runner.Wake()
	}
}
