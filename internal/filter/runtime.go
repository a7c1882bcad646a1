package filter

import "golang.org/x/sys/unix"

// Runtime is what Go's runtime needs, and libc where it is linked in, in a
// process that is alone in its PID namespace but for its own children.
func Runtime() []Rule {
	noExec := When(Masked(2, unix.PROT_EXEC, 0))
	return []Rule{
		{Syscall: unix.SYS_FUTEX, Why: "locks and idle threads"},
		{Syscall: unix.SYS_NANOSLEEP, Why: "the runtime's monitor thread"},
		{Syscall: unix.SYS_RESTART_SYSCALL, Why: "resume a sleep after a stop"},
		{Syscall: unix.SYS_CLOCK_GETTIME, Why: "a clock that the vDSO cannot read"},
		{Syscall: unix.SYS_SCHED_YIELD, Why: "spinning locks"},
		{Syscall: unix.SYS_SCHED_GETAFFINITY, Why: "a new libc thread asks for its attributes"},
		{Syscall: unix.SYS_EPOLL_CREATE1, Why: "the runtime's timers"},
		{Syscall: unix.SYS_EPOLL_CTL, Why: "the runtime's timers"},
		{Syscall: unix.SYS_EPOLL_PWAIT, Why: "the runtime's timers"},
		{Syscall: unix.SYS_EVENTFD2, Why: "the runtime's timers"},
		{Syscall: unix.SYS_READ, Why: "the runtime's timers, and libc's count of processors"},
		{Syscall: unix.SYS_WRITE, Why: "the runtime's timers, and a last message"},
		{Syscall: unix.SYS_MMAP, When: noExec, Why: "the heap and stacks"},
		{Syscall: unix.SYS_MPROTECT, When: noExec, Why: "libc's heap and stacks"},
		{Syscall: unix.SYS_MUNMAP, Why: "the heap"},
		{Syscall: unix.SYS_MADVISE, Why: "give memory back"},
		{Syscall: unix.SYS_BRK, Why: "libc's heap"},
		{Syscall: unix.SYS_PRCTL, Action: Fail(unix.EINVAL), Why: "the runtime does without names for its mappings"},
		{Syscall: unix.SYS_CLONE, When: When(Masked(0, unix.CLONE_THREAD|unix.CLONE_NEWNS|unix.CLONE_NEWNET, unix.CLONE_THREAD)), Why: "threads, but no processes"},
		{Syscall: unix.SYS_CLONE3, Action: Fail(unix.ENOSYS), Why: "libc falls back on clone, whose flags can be checked"},
		{Syscall: unix.SYS_SET_ROBUST_LIST, Why: "a new libc thread"},
		{Syscall: unix.SYS_RSEQ, Why: "a new libc thread"},
		{Syscall: unix.SYS_GETTID, Why: "a new thread"},
		{Syscall: unix.SYS_SIGALTSTACK, Why: "a new thread"},
		{Syscall: unix.SYS_RT_SIGPROCMASK, Why: "a new thread"},
		{Syscall: unix.SYS_RT_SIGACTION, Why: "libc's first thread, and dying of a signal"},
		{Syscall: unix.SYS_RT_SIGRETURN, Why: "preemption"},
		{Syscall: unix.SYS_GETPID, Why: "preemption"},
		{Syscall: unix.SYS_TGKILL, Why: "preemption"},
		{Syscall: unix.SYS_EXIT, Why: "end a thread"},
		{Syscall: unix.SYS_EXIT_GROUP, Why: "end"},
	}
}
