package syscalls

import (
	"fmt"
	"slices"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// Name is what Linux calls a syscall.
func Name(number kernel.SyscallNumber) string {
	if number < TableSize && names[number] != "" {
		return names[number]
	}
	return fmt.Sprintf("syscall_%#x", uint64(number))
}

// Number is the inverse of Name, for the syscalls that Linux has.
func Number(name string) (kernel.SyscallNumber, bool) {
	number := slices.Index(names[:], name)
	return kernel.SyscallNumber(number), name != "" && number >= 0
}

// TableSize is above every x86-64 syscall's number. The x32 ones start here.
const TableSize = 512

// names has every x86-64 syscall, implemented or not. Each line starts with the
// number of its first name.
var names = [TableSize]string{
	0: "read", "write", "open", "close", "stat", "fstat", "lstat", "poll", "lseek", "mmap", "mprotect",
	11: "munmap", "brk", "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "ioctl", "pread64",
	18: "pwrite64", "readv", "writev", "access", "pipe", "select", "sched_yield", "mremap", "msync",
	27: "mincore", "madvise", "shmget", "shmat", "shmctl", "dup", "dup2", "pause", "nanosleep",
	36: "getitimer", "alarm", "setitimer", "getpid", "sendfile", "socket", "connect", "accept",
	44: "sendto", "recvfrom", "sendmsg", "recvmsg", "shutdown", "bind", "listen", "getsockname",
	52: "getpeername", "socketpair", "setsockopt", "getsockopt", "clone", "fork", "vfork", "execve",
	60: "exit", "wait4", "kill", "uname", "semget", "semop", "semctl", "shmdt", "msgget", "msgsnd",
	70: "msgrcv", "msgctl", "fcntl", "flock", "fsync", "fdatasync", "truncate", "ftruncate",
	78: "getdents", "getcwd", "chdir", "fchdir", "rename", "mkdir", "rmdir", "creat", "link", "unlink",
	88: "symlink", "readlink", "chmod", "fchmod", "chown", "fchown", "lchown", "umask", "gettimeofday",
	97: "getrlimit", "getrusage", "sysinfo", "times", "ptrace", "getuid", "syslog", "getgid", "setuid",
	106: "setgid", "geteuid", "getegid", "setpgid", "getppid", "getpgrp", "setsid", "setreuid",
	114: "setregid", "getgroups", "setgroups", "setresuid", "getresuid", "setresgid", "getresgid",
	121: "getpgid", "setfsuid", "setfsgid", "getsid", "capget", "capset", "rt_sigpending",
	128: "rt_sigtimedwait", "rt_sigqueueinfo", "rt_sigsuspend", "sigaltstack", "utime", "mknod",
	134: "uselib", "personality", "ustat", "statfs", "fstatfs", "sysfs", "getpriority", "setpriority",
	142: "sched_setparam", "sched_getparam", "sched_setscheduler", "sched_getscheduler",
	146: "sched_get_priority_max", "sched_get_priority_min", "sched_rr_get_interval", "mlock",
	150: "munlock", "mlockall", "munlockall", "vhangup", "modify_ldt", "pivot_root", "_sysctl",
	157: "prctl", "arch_prctl", "adjtimex", "setrlimit", "chroot", "sync", "acct", "settimeofday",
	165: "mount", "umount2", "swapon", "swapoff", "reboot", "sethostname", "setdomainname", "iopl",
	173: "ioperm", "create_module", "init_module", "delete_module", "get_kernel_syms", "query_module",
	179: "quotactl", "nfsservctl", "getpmsg", "putpmsg", "afs_syscall", "tuxcall", "security",
	186: "gettid", "readahead", "setxattr", "lsetxattr", "fsetxattr", "getxattr", "lgetxattr",
	193: "fgetxattr", "listxattr", "llistxattr", "flistxattr", "removexattr", "lremovexattr",
	199: "fremovexattr", "tkill", "time", "futex", "sched_setaffinity", "sched_getaffinity",
	205: "set_thread_area", "io_setup", "io_destroy", "io_getevents", "io_submit", "io_cancel",
	211: "get_thread_area", "lookup_dcookie", "epoll_create", "epoll_ctl_old", "epoll_wait_old",
	216: "remap_file_pages", "getdents64", "set_tid_address", "restart_syscall", "semtimedop",
	221: "fadvise64", "timer_create", "timer_settime", "timer_gettime", "timer_getoverrun",
	226: "timer_delete", "clock_settime", "clock_gettime", "clock_getres", "clock_nanosleep",
	231: "exit_group", "epoll_wait", "epoll_ctl", "tgkill", "utimes", "vserver", "mbind",
	238: "set_mempolicy", "get_mempolicy", "mq_open", "mq_unlink", "mq_timedsend", "mq_timedreceive",
	244: "mq_notify", "mq_getsetattr", "kexec_load", "waitid", "add_key", "request_key", "keyctl",
	251: "ioprio_set", "ioprio_get", "inotify_init", "inotify_add_watch", "inotify_rm_watch",
	256: "migrate_pages", "openat", "mkdirat", "mknodat", "fchownat", "futimesat", "newfstatat",
	263: "unlinkat", "renameat", "linkat", "symlinkat", "readlinkat", "fchmodat", "faccessat",
	270: "pselect6", "ppoll", "unshare", "set_robust_list", "get_robust_list", "splice", "tee",
	277: "sync_file_range", "vmsplice", "move_pages", "utimensat", "epoll_pwait", "signalfd",
	283: "timerfd_create", "eventfd", "fallocate", "timerfd_settime", "timerfd_gettime", "accept4",
	289: "signalfd4", "eventfd2", "epoll_create1", "dup3", "pipe2", "inotify_init1", "preadv",
	296: "pwritev", "rt_tgsigqueueinfo", "perf_event_open", "recvmmsg", "fanotify_init",
	301: "fanotify_mark", "prlimit64", "name_to_handle_at", "open_by_handle_at", "clock_adjtime",
	306: "syncfs", "sendmmsg", "setns", "getcpu", "process_vm_readv", "process_vm_writev", "kcmp",
	313: "finit_module", "sched_setattr", "sched_getattr", "renameat2", "seccomp", "getrandom",
	319: "memfd_create", "kexec_file_load", "bpf", "execveat", "userfaultfd", "membarrier", "mlock2",
	326: "copy_file_range", "preadv2", "pwritev2", "pkey_mprotect", "pkey_alloc", "pkey_free", "statx",
	333: "io_pgetevents", "rseq", "uretprobe",
	424: "pidfd_send_signal", "io_uring_setup", "io_uring_enter", "io_uring_register", "open_tree",
	429: "move_mount", "fsopen", "fsconfig", "fsmount", "fspick", "pidfd_open", "clone3",
	436: "close_range", "openat2", "pidfd_getfd", "faccessat2", "process_madvise", "epoll_pwait2",
	442: "mount_setattr", "quotactl_fd", "landlock_create_ruleset", "landlock_add_rule",
	446: "landlock_restrict_self", "memfd_secret", "process_mrelease", "futex_waitv",
	450: "set_mempolicy_home_node", "cachestat", "fchmodat2", "map_shadow_stack", "futex_wake",
	455: "futex_wait", "futex_requeue", "statmount", "listmount", "lsm_get_self_attr",
	460: "lsm_set_self_attr", "lsm_list_modules", "mseal", "setxattrat", "getxattrat", "listxattrat",
	466: "removexattrat", "open_tree_attr",
}

// Numbers returns the number of every x86-64 syscall by its name, for seccomp.FromProfile.
func Numbers() map[string]uint32 {
	numbers := make(map[string]uint32, len(names))
	for number, name := range names {
		if name != "" {
			numbers[name] = uint32(number)
		}
	}
	return numbers
}
