package host

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// InterruptSignal makes a running stub trap.
const InterruptSignal = unix.SIGUSR1

// The selectors of 64-bit user mode.
const (
	UserCS = 0x33
	UserSS = 0x2b
)

// Selectors returns the code and stack segments to run with.
func Selectors(r *platform.Registers) (cs, ss uint64) {
	if r.Cs == 0 || r.Ss == 0 {
		return UserCS, UserSS
	}
	return uint64(uint16(r.Cs)) | 3, uint64(uint16(r.Ss)) | 3
}

// The values of si_code.
const (
	CodeKernel = 0x80

	SegvUnmapped, SegvForbidden, SegvKey = 1, 2, 4
	BusAlignment, BusAddress             = 1, 2
	IllOperand                           = 2
	TrapBreakpoint, TrapStep             = 1, 2

	FPEIntegerDivide, FPEDivide, FPEOverflow, FPEUnderflow, FPEInexact, FPEInvalid = 1, 3, 4, 5, 6, 7
)

// SignalInfo is the start of a siginfo_t, for a fault or a seccomp trap.
type SignalInfo struct {
	Signal, _, Code, _ int32
	Addr               platform.Addr
	Syscall            int32
	Arch               uint32
}

// Trap says what a signal to a stub means, and completes the registers.
func (info *SignalInfo) Trap(r *platform.Registers) platform.Trap {
	r.Orig_rax = ^uint64(0)
	if info.Code <= 0 {
		return platform.Trap{Kind: platform.TrapInterrupt} // sent by a process
	}
	switch signal := unix.Signal(info.Signal); signal {
	case unix.SIGSYS:
		r.Orig_rax = uint64(info.Syscall)
		return SyscallTrap(info.Arch)
	case unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE, unix.SIGTRAP:
		return platform.Trap{Kind: platform.TrapFault, Signal: signal, Code: info.Code, Addr: info.Addr}
	}
	return platform.Trap{Kind: platform.TrapInterrupt}
}

// SyscallTrap is the trap for a syscall of an AUDIT_ARCH_* architecture.
func SyscallTrap(arch uint32) platform.Trap {
	if arch != unix.AUDIT_ARCH_X86_64 {
		return platform.Trap{Kind: platform.TrapForeignSyscall}
	}
	return platform.Trap{Kind: platform.TrapSyscall}
}
