package platform

import "golang.org/x/sys/unix"

// Registers has the layout of Linux's user_regs_struct. On TrapSyscall,
// Orig_rax is the syscall's number and Rip is past the instruction. Run ignores
// Orig_rax and the privileged bits of Eflags, and a thread whose Fs_base or
// Gs_base is not below MaxSegmentBase dies. Zero Cs and Ss mean 64-bit mode.
type Registers = unix.PtraceRegs

// MaxSegmentBase is the end of user space, as arch_prctl checks it.
const MaxSegmentBase = 1<<47 - PageSize

// TrapKind says why guest code stopped.
type TrapKind uint8

const (
	// TrapInterrupt follows Thread.Interrupt, and may also come for no reason.
	TrapInterrupt TrapKind = iota
	// TrapSyscall is a syscall instruction, or a call into the vsyscall page.
	TrapSyscall
	// TrapForeignSyscall is a 32-bit syscall, such as int 0x80.
	TrapForeignSyscall
	// TrapFault is a processor exception.
	TrapFault
	// TrapDead means that the thread is gone, as for ErrDead.
	TrapDead
)

// A Trap is the reason that Thread.Run returned.
type Trap struct {
	Kind TrapKind

	// Patched marks a TrapSyscall that came by Layout.SyscallEntry.
	Patched bool

	// The rest describes a TrapFault as Linux would. Signal is SIGSEGV, SIGBUS,
	// SIGILL, SIGFPE or SIGTRAP, and Code is positive.
	Signal    unix.Signal
	Code      int32     // si_code
	Addr      Addr      // si_addr
	Exception Exception // sigcontext's trapno
	ErrorCode uint64    // sigcontext's err
}
