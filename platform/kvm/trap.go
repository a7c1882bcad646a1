package kvm

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

func isCanonical(addr uint64) bool { return int64(addr)<<16>>16 == int64(addr) }

// checkRegisters sets the trap for registers that would fault in ring 0.
func (t *thread) checkRegisters() bool {
	r := &t.registers
	cs, ss := host.Selectors(r)
	switch {
	case r.Fs_base >= platform.MaxSegmentBase && r.Fs_base != t.segments.fs.base,
		r.Gs_base >= platform.MaxSegmentBase && r.Gs_base != t.segments.gs.base:
		t.trap.Kind = platform.TrapDead
	case ss == host.UserSS && (cs == host.UserCS && isCanonical(r.Rip) || cs == userCS32 && r.Rip < 1<<32):
		return true
	default:
		t.raise(exit{exception: platform.GeneralProtection}, unix.SIGSEGV, host.CodeKernel, 0)
	}
	return false
}

func (t *thread) raise(e exit, signal unix.Signal, code int32, addr platform.Addr) {
	t.trap = platform.Trap{Kind: platform.TrapFault, Signal: signal, Code: code, Addr: addr, Exception: e.exception, ErrorCode: e.errorCode}
}

func (t *thread) syscall(kind platform.TrapKind, number uint64) {
	t.trap.Kind, t.registers.Orig_rax = kind, uint64(int32(number))
}

// handle reports whether guest code can go on. If not, it sets the trap as Linux would.
func (t *thread) handle(e exit) (resume bool) {
	r := &t.registers
	here := platform.Addr(r.Rip)
	switch e.exception {
	case viaSyscall:
		t.syscall(platform.TrapSyscall, r.Rax)
	case viaInt80, viaSyscall32:
		t.syscall(platform.TrapForeignSyscall, r.Rax)
	case platform.PageFault:
		return t.handlePageFault(e)
	case platform.DivideError:
		t.raise(e, unix.SIGFPE, host.FPEIntegerDivide, here)
	case platform.X87Error, platform.SIMDError:
		t.raise(e, unix.SIGFPE, t.floatingPointCode(e.exception), here)
	case platform.DebugTrap:
		if t.raise(e, unix.SIGTRAP, host.TrapStep, here); r.Eflags&flagTrap == 0 && !t.stepping {
			t.trap.Code = host.TrapBreakpoint
		}
	case platform.Breakpoint:
		t.raise(e, unix.SIGTRAP, host.CodeKernel, 0)
	case platform.InvalidOpcode:
		if meant, ok := t.decodeInt(); ok {
			return t.handle(meant)
		}
		t.raise(e, unix.SIGILL, host.IllOperand, here)
	case platform.SegmentAbsent, platform.StackFault:
		t.raise(e, unix.SIGBUS, host.CodeKernel, 0)
	case platform.AlignmentCheck:
		t.raise(e, unix.SIGBUS, host.BusAlignment, 0)
	default:
		t.raise(e, unix.SIGSEGV, host.CodeKernel, 0)
	}
	return false
}

// decodeInt does what the processor does for `int N`, and for `int3` in 32-bit code,
// which PVM takes for invalid opcodes.
func (t *thread) decodeInt() (e exit, ok bool) {
	const int3, intN, fromIDT = 0xcc, 0xcd, 2
	var code [2]byte
	n, _ := t.Read(platform.Addr(t.registers.Rip), code[:]) // The count says enough.
	if code[0] == int3 {
		t.registers.Rip++
		return exit{exception: platform.Breakpoint}, true
	} else if n < len(code) || code[0] != intN {
		return e, false
	}
	switch e.exception = platform.Exception(code[1]); e.exception {
	case int80:
		e.exception = viaInt80
	case platform.Breakpoint, platform.Overflow:
	default:
		return exit{exception: platform.GeneralProtection, errorCode: uint64(code[1])<<3 | fromIDT}, true
	}
	t.registers.Rip += uint64(len(code))
	return e, true
}

func (t *thread) handlePageFault(e exit) (resume bool) {
	right := platform.ProtRead
	switch {
	case e.errorCode&platform.FaultKey != 0:
		t.raise(e, unix.SIGSEGV, host.SegvKey, e.address)
		return false
	case e.errorCode&platform.FaultFetch != 0:
		right = platform.ProtExec
	case e.errorCode&platform.FaultWrite != 0:
		right = platform.ProtWrite
	}
	e.errorCode &= platform.FaultPresent | platform.FaultWrite | platform.FaultUser | platform.FaultFetch
	switch err := t.space.fault(e.address, right); {
	case err == nil:
		return true
	case errors.Is(err, errForbidden), t.space.m.system.vdso.Contains(e.address):
		t.raise(e, unix.SIGSEGV, host.SegvForbidden, e.address)
	case errors.Is(err, errUnmapped):
		if right == platform.ProtExec && t.emulateVsyscall() {
			break
		}
		// Linux says that the kernel's pages are present, whether or not they are.
		if e.errorCode &^= platform.FaultPresent; e.address >= platform.MaxSegmentBase {
			e.errorCode |= platform.FaultPresent
		}
		t.raise(e, unix.SIGSEGV, host.SegvUnmapped, e.address)
	case errors.Is(err, unix.EFAULT):
		e.errorCode &^= platform.FaultPresent
		t.raise(e, unix.SIGBUS, host.BusAddress, e.address)
	default:
		t.trap.Kind = platform.TrapDead
	}
	return false
}

// emulateVsyscall turns a call into the vsyscall page into a syscall that returns to the caller.
func (t *thread) emulateVsyscall() bool {
	const page, spacing = 0xffffffffff600000, 0x400
	calls := [...]uint64{unix.SYS_GETTIMEOFDAY, unix.SYS_TIME, unix.SYS_GETCPU}
	r := &t.registers
	offset := r.Rip - page
	if offset%spacing != 0 || offset/spacing >= uint64(len(calls)) {
		return false
	}
	var caller [8]byte
	if _, err := t.Read(platform.Addr(r.Rsp), caller[:]); err != nil {
		return false
	}
	r.Rip, r.Rsp = binary.LittleEndian.Uint64(caller[:]), r.Rsp+8
	t.syscall(platform.TrapSyscall, calls[offset/spacing])
	return true
}

// floatingPointCode names the gravest exception that is raised and not masked.
func (t *thread) floatingPointCode(e platform.Exception) int32 {
	const control, status, mxcsr, maskShift = 0, 2, 24, 7
	const invalid, denormal, divide, overflowed, underflowed = 1, 2, 4, 8, 16
	_ = t.recallVectorState(true) // At worst the code is that of an older state.
	state, le := t.vector.saved, binary.LittleEndian
	raised := le.Uint16(state[status:]) &^ le.Uint16(state[control:])
	if e == platform.SIMDError {
		raised = le.Uint16(state[mxcsr:]) &^ (le.Uint16(state[mxcsr:]) >> maskShift)
	}
	switch {
	case raised&invalid != 0:
		return host.FPEInvalid
	case raised&divide != 0:
		return host.FPEDivide
	case raised&overflowed != 0:
		return host.FPEOverflow
	case raised&(denormal|underflowed) != 0:
		return host.FPEUnderflow
	}
	return host.FPEInexact
}
