package ptrace

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A thread is one stub.
type thread struct {
	p         *ptrace
	pid       host.PID
	pidfd     int
	space     *space
	stopwatch host.Stopwatch

	attached  bool // for good, by its Runner
	registers platform.Registers
	trap      platform.Trap
	fpState   []byte
	fpChanged bool // fpState is newer than the stub's

	// Guarded by p.mu.
	dead        bool
	running     bool
	interrupted bool
	onDeath     func()
}

// kill is called with p.mu held.
func (t *thread) kill() {
	if t.dead {
		return
	}
	t.dead = true
	t.pid.Signal(unix.SIGKILL)
	if t.onDeath != nil {
		go t.onDeath()
	}
}

// fail gives up on a stub that could not be traced.
func (t *thread) fail() error {
	t.p.mu.Lock()
	defer t.p.mu.Unlock()
	if !t.dead {
		t.space.Lose()
	}
	t.space.kill()
	return platform.ErrDead
}

func (t *thread) Registers() *platform.Registers { return &t.registers }

func (t *thread) Run(platform.Runner) *platform.Trap {
	// An interrupt would kill a stub that has no tracer yet.
	if !t.attached && t.takeOver() != nil {
		_ = t.fail()
	}
	t.p.mu.Lock()
	dead, interrupted := t.dead, t.interrupted
	t.running = !dead && !interrupted
	t.p.mu.Unlock()

	var err error
	switch {
	case dead:
		err = platform.ErrDead
	case interrupted:
		t.trap, t.registers.Orig_rax = platform.Trap{Kind: platform.TrapInterrupt}, ^uint64(0)
	default:
		t.trap, err = t.run()
	}
	if err != nil {
		_ = t.fail()
		t.trap = platform.Trap{Kind: platform.TrapDead}
	}

	t.p.mu.Lock()
	t.running, t.interrupted = false, false
	t.p.mu.Unlock()
	return &t.trap
}

// takeOver attaches for good.
func (t *thread) takeOver() error {
	if err := t.attach(); err != nil {
		return err
	}
	t.attached = true
	var none uint64
	return t.request(unix.PTRACE_SETSIGMASK, unsafe.Sizeof(none), unsafe.Pointer(&none))
}

// prepare loads the thread into its stub.
func (t *thread) prepare() error {
	if t.fpChanged {
		t.fpChanged = false
		if err := t.transferFPState(unix.PTRACE_SETREGSET); err != nil {
			return err
		}
	}
	return t.setRegisters(t.registers)
}

func (t *thread) run() (trap platform.Trap, err error) {
	if err := t.prepare(); err != nil {
		return trap, err
	}
	stop, err := t.proceed(unix.PTRACE_SYSEMU)
	if err != nil {
		return trap, err
	}
	if err := t.request(unix.PTRACE_GETREGS, 0, unsafe.Pointer(&t.registers)); err != nil {
		return trap, err
	}
	if stop == stopSyscall {
		var call struct{ _, arch uint32 } // the start of struct ptrace_syscall_info
		err := t.request(unix.PTRACE_GET_SYSCALL_INFO, unsafe.Sizeof(call), unsafe.Pointer(&call))
		t.registers.Orig_rax = uint64(int32(t.registers.Orig_rax))
		return host.SyscallTrap(call.arch), err
	}
	var info struct {
		host.SignalInfo
		_ [128 - unsafe.Sizeof(host.SignalInfo{})]byte
	}
	if stop>>8 == 0 {
		err = t.request(unix.PTRACE_GETSIGINFO, 0, unsafe.Pointer(&info))
	}
	if trap = info.Trap(&t.registers); trap.Kind == platform.TrapFault {
		t.describeFault(&trap)
	}
	return trap, err
}

// describeFault infers the exception from the signal, since ptrace does not show
// it. It cannot tell a read from a write to a page that allows neither.
func (t *thread) describeFault(trap *platform.Trap) {
	switch signal := trap.Signal; {
	case signal == unix.SIGFPE && trap.Code == host.FPEIntegerDivide:
		trap.Exception = platform.DivideError
	case signal == unix.SIGFPE:
		trap.Exception = platform.SIMDError
	case signal == unix.SIGTRAP && trap.Code == host.CodeKernel:
		trap.Exception = platform.Breakpoint
	case signal == unix.SIGTRAP:
		trap.Exception = platform.DebugTrap
	case signal == unix.SIGILL:
		trap.Exception = platform.InvalidOpcode
	case trap.Code == host.CodeKernel:
		trap.Exception = platform.GeneralProtection
	case signal == unix.SIGBUS && trap.Code == host.BusAlignment:
		trap.Exception = platform.AlignmentCheck
	default:
		trap.Exception, trap.ErrorCode = platform.PageFault, platform.FaultUser
		if uint64(trap.Addr) == t.registers.Rip {
			trap.ErrorCode |= platform.FaultFetch
		} else if _, err := t.space.Read(trap.Addr, make([]byte, 1)); err == nil && trap.Code == host.SegvForbidden {
			trap.ErrorCode |= platform.FaultPresent | platform.FaultWrite
		}
	}
}

func (t *thread) Read(addr platform.Addr, dst []byte) (int, error) { return t.space.Read(addr, dst) }

func (t *thread) Write(addr platform.Addr, src []byte) (int, error) {
	return t.space.Write(addr, src)
}

func (t *thread) FPState(dst []byte) error {
	if !t.fpChanged && t.transferFPState(unix.PTRACE_GETREGSET) != nil {
		return t.fail()
	}
	copy(dst, t.fpState)
	return nil
}

func (t *thread) SetFPState(src []byte) error {
	err := platform.CleanFPState(t.fpState, src)
	t.fpChanged = t.fpChanged || err == nil
	return err
}

func (t *thread) Interrupt() {
	t.p.mu.Lock()
	defer t.p.mu.Unlock()
	if t.running && !t.interrupted && !t.dead {
		t.pid.Signal(host.InterruptSignal)
	}
	t.interrupted = true
}

func (t *thread) OnDeath(notify func()) {
	t.p.mu.Lock()
	defer t.p.mu.Unlock()
	if t.onDeath = notify; t.dead {
		go notify()
	}
}

func (t *thread) CPUTime() platform.CPUTime { return t.stopwatch.Read() }

func (t *thread) Release() {
	t.stopwatch.Stop()
	t.p.mu.Lock()
	defer t.p.mu.Unlock()
	if t.onDeath = nil; t != t.space.leader {
		t.kill()
	}
}

// Pin implements platform.Pinner.
func (t *thread) Pin(cpus *unix.CPUSet) {
	t.p.mu.Lock()
	defer t.p.mu.Unlock()
	if !t.dead {
		_ = unix.SchedSetaffinity(int(t.pid), cpus) // It fails only if the sandbox has lost those processors.
	}
}
