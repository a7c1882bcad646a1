package kernel

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// SyscallNumber is an x86-64 syscall's number.
type SyscallNumber uint64

// SyscallArgs is the six argument registers.
type SyscallArgs [6]uint64

// A syscallArch is the convention that a syscall came by: unix.AUDIT_ARCH_X86_64, or
// unix.AUDIT_ARCH_I386 for int 0x80.
type syscallArch uint32

// A Dispatcher runs syscalls. Its errors are all unix.Errno.
type Dispatcher interface {
	Dispatch(t *Task, number SyscallNumber, args SyscallArgs) (uint64, error)
}

const (
	x32SyscallBit     = 1 << 30
	syscallInsnLength = 2
	maxErrno          = 4095
)

func errnoResult(errno unix.Errno) uint64 { return -uint64(errno) }

func syscallArguments(r *platform.Registers, arch syscallArch) SyscallArgs {
	if arch == unix.AUDIT_ARCH_I386 {
		return SyscallArgs{r.Rbx, r.Rcx, r.Rdx, r.Rsi, r.Rdi, r.Rbp}
	}
	return SyscallArgs{r.Rdi, r.Rsi, r.Rdx, r.R10, r.R8, r.R9}
}

// syscall runs the syscall that the registers ask for, past any tracer and filters.
func (t *Task) syscall(arch syscallArch) {
	run, emulated := true, false
	if t.pace != Continue {
		run, emulated = t.beforeSyscall(arch)
	}
	if f := t.confined.filter.Load(); run && f != nil {
		run = arch == unix.AUDIT_ARCH_X86_64 && f.AlwaysAllows(uint32(t.Registers().Orig_rax)) || t.passesFilter(arch, false)
	}
	if run {
		t.dispatch(arch)
	}
	if t.pace != Continue && !emulated {
		t.afterSyscall(arch)
	}
}

func (t *Task) dispatch(arch syscallArch) {
	r := t.thread.Registers()
	number := SyscallNumber(uint32(r.Orig_rax)) // Linux ignores the upper half
	var result uint64
	var err error
	if o, foreign := t.observer(), arch != unix.AUDIT_ARCH_X86_64; o != nil {
		result, err = o.Syscall(t, Syscall{number, syscallArguments(r, arch), foreign})
	} else if foreign || number&x32SyscallBit != 0 {
		err = unix.ENOSYS
	} else {
		result, err = t.DispatchUnseen(number, syscallArguments(r, arch))
	}
	t.releaseBuffer()
	t.setResult(result, t.endPostponing(err))
}

func (t *Task) setResult(result uint64, err error) {
	if err != nil {
		errno, ok := err.(unix.Errno)
		if !ok {
			errno = unix.EIO
		}
		if errno >= vfs.ErrRestartSys && errno <= vfs.ErrRestartBlock {
			t.interruption, errno = errno, unix.EINTR
		}
		result = errnoResult(errno)
	}
	// After execve this is another thread.
	t.thread.Registers().Rax = result
}

// settleInterruption decides whether an interrupted syscall starts again or
// keeps its EINTR. handler is the action about to run, or nil.
func (t *Task) settleInterruption(handler *SignalAction) {
	code := t.interruption
	t.interruption = 0
	switch {
	case code == 0:
		return
	case handler == nil, code == vfs.ErrRestartAlways:
	case code == vfs.ErrRestartSys && handler.Flags&saRestart != 0:
	default:
		t.restart = nil
		return
	}
	r := t.thread.Registers()
	r.Rip -= syscallInsnLength
	r.Rax = r.Orig_rax
	if code == vfs.ErrRestartBlock {
		r.Rax = unix.SYS_RESTART_SYSCALL
	}
}

// RestartWith returns the error with which an interrupted syscall asks to be
// continued by resume, unless a signal handler runs first.
func (t *Task) RestartWith(resume func(t *Task) (int, error)) error {
	t.restart = resume
	return vfs.ErrRestartBlock
}

// Restart is restart_syscall.
func (t *Task) Restart() (int, error) {
	resume := t.restart
	if resume == nil {
		return 0, unix.EINTR
	}
	t.restart = nil
	return resume(t)
}
