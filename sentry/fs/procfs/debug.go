package procfs

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// debuggerFiles are those through which a debugger looks at the subject.
func (s subject) debuggerFiles() []textfs.Node {
	return []textfs.Node{
		{Name: "mem", Mode: unix.S_IFREG | 0o600, Open: s.openMemory},
		{Name: "pagemap", Mode: unix.S_IFREG | 0o400, Open: s.openPageMap},
		s.file("syscall", showSyscall).WithPermissions(0o400),
		s.file("wchan", showWaitChannel),
	}
}

// memoryFor returns the subject's address space, which is not held, if c may look into it.
func (s subject) memoryFor(c vfs.Caller) (*mm.AddressSpace, error) {
	t := s.task()
	caller, ok := c.(*kernel.Task)
	switch {
	case t == nil:
		return nil, unix.ESRCH
	case !ok:
		return nil, unix.EACCES
	}
	memory, err := caller.HoldMemoryOf(t, caller.MayInspect)
	switch err {
	case nil:
		memory.Release()
	case unix.EPERM:
		err = unix.EACCES
	}
	return memory, err
}

func showSyscall(r reading) error {
	caller, ok := r.caller.(*kernel.Task)
	if !ok {
		return unix.EPERM
	}
	regs, blocked := caller.BlockedRegisters(r.t)
	switch {
	case !caller.MayInspect(r.t):
		return unix.EPERM
	case !blocked && r.t.Snapshot().State != kernel.Zombie:
		r.Printf("running\n")
	case !blocked || uint32(regs.Orig_rax) > math.MaxInt32:
		r.Printf("-1 %#x %#x\n", regs.Rsp, regs.Rip)
	default:
		r.Printf("%d %#x %#x %#x %#x %#x %#x %#x %#x\n", regs.Orig_rax, regs.Rdi, regs.Rsi, regs.Rdx, regs.R10, regs.R8, regs.R9, regs.Rsp, regs.Rip)
	}
	return nil
}

// showWaitChannel names the function of Linux that would sleep, as far as the syscall tells.
func showWaitChannel(r reading) error {
	name := "0"
	if caller, ok := r.caller.(*kernel.Task); ok && caller != r.t && caller.MayInspect(r.t) {
		regs, blocked := caller.BlockedRegisters(r.t)
		switch state := r.t.Snapshot().State; {
		case state == kernel.Traced:
			name = "ptrace_stop"
		case state == kernel.Stopped:
			name = "do_signal_stop"
		case blocked:
			name = sleeperIn(regs.Orig_rax)
		}
	}
	r.Printf("%s", name)
	return nil
}

func sleeperIn(syscall uint64) string {
	switch syscall {
	case unix.SYS_WAIT4, unix.SYS_WAITID:
		return "do_wait"
	case unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP:
		return "hrtimer_nanosleep"
	case unix.SYS_FUTEX:
		return "futex_wait_queue"
	case unix.SYS_POLL, unix.SYS_PPOLL:
		return "do_poll"
	case unix.SYS_SELECT, unix.SYS_PSELECT6:
		return "do_select"
	case unix.SYS_EPOLL_WAIT, unix.SYS_EPOLL_PWAIT, unix.SYS_EPOLL_PWAIT2:
		return "ep_poll"
	case unix.SYS_RT_SIGSUSPEND:
		return "sigsuspend"
	case unix.SYS_RT_SIGTIMEDWAIT:
		return "do_sigtimedwait"
	case unix.SYS_PAUSE:
		return "__do_sys_pause"
	}
	return "wait_woken"
}
