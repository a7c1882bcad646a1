package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// run is the life of a task.
func (t *Task) run() {
	for !t.exiting {
		if t.interruption != 0 || t.maskIsTemporary || t.attention.Load() {
			t.settle()
			t.handleSignals()
			continue
		}
		// A sender sets attention and then reads inGuest, so one side sees the other.
		t.inGuest.Store(true)
		if t.attention.Load() || t.errands.any.Load() {
			t.inGuest.Store(false)
			t.runErrands()
			continue
		}
		var trap *platform.Trap
		if t.pace&Step == 0 && !t.debug.armed() {
			trap = t.thread.Run(t.runner)
		} else {
			trap = t.step()
		}
		t.inGuest.Store(false)

		switch trap.Kind {
		case platform.TrapSyscall:
			if t.kernel.patchSyscalls && !trap.Patched {
				t.countSite()
			}
			t.syscall(unix.AUDIT_ARCH_X86_64)
		case platform.TrapForeignSyscall:
			t.syscall(unix.AUDIT_ARCH_I386)
		case platform.TrapFault:
			t.fault(trap)
		case platform.TrapDead:
			t.process.lose()
			t.ExitGroup(killedBy(unix.SIGKILL))
		case platform.TrapInterrupt:
			t.leaveDetour()
		}
	}
	t.beginExit()
	t.exit()
}

// fault turns a processor exception into a signal.
func (t *Task) fault(trap *platform.Trap) {
	const notMapped = 1
	if trap.Signal == unix.SIGSEGV && trap.Code == notMapped && t.memory.GrowStack(t.MemoryCaller(), trap.Addr) {
		return
	}
	if trap.Signal == unix.SIGSEGV && trap.Exception == platform.PageFault && trap.ErrorCode&platform.FaultFetch != 0 && t.memory.WasBeingPatched(trap.Addr) {
		t.leaveDetour()
		return
	}
	t.lastFault.vector, t.lastFault.errorCode = uint64(trap.Exception), trap.ErrorCode
	if trap.Exception == platform.PageFault {
		t.lastFault.addr = trap.Addr
	}
	t.force(faultInfo(trap.Signal, SignalCode(trap.Code), trap.Addr))
}

// alert makes the task look at its signals soon, whether it runs or sleeps.
// The caller holds Process.mu.
func (t *Task) alert() {
	t.attention.Store(true)
	t.rouse()
}

// rouse makes the task trap or wake. The caller holds Process.mu.
func (t *Task) rouse() {
	if t.inGuest.Load() {
		t.thread.Interrupt()
	} else {
		t.runner.Wake()
	}
}
