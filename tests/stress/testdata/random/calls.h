// The calls, in themes. A theme is a function that makes the one of its calls that
// `choice` counts up to. Given NONE it makes no call, and says how many it has.

#define NONE INT_MAX
#define THEME(name, ...) static int name(int choice) { __VA_ARGS__ return NONE - choice; }
#define CALL(name, ...) if (choice-- == 0) make(SYS_##name, (long[6]){__VA_ARGS__});

// Those that the C library's headers may lack.
#ifndef SYS_cachestat
#define SYS_cachestat 451
#endif
#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif
#ifndef SYS_futex_wake
#define SYS_futex_wake 454
#define SYS_futex_wait 455
#define SYS_futex_requeue 456
#endif
#ifndef SYS_mseal
#define SYS_mseal 462
#endif

enum { SYSCALLS = 470 };

static void make(long number, long arguments[6]);

// The thread's last call, and the last file handle that it asked for.
static __thread long latest, handle;

// Bare numbers for descriptors are those that open_one_of_each gives.
static long sock(void) { return PICK(newest, newest, 10 + below(4), 16 + below(5), 22 + below(6)); }

static long notice_command(void) {
  return PICK(SECCOMP_IOCTL_NOTIF_RECV, SECCOMP_IOCTL_NOTIF_SEND, SECCOMP_IOCTL_NOTIF_ADDFD, 0xb700 + below(12), 0xff00 + below(12));
}

static long network_file(void) {
  return TEXT("/proc/net/tcp", "/proc/net/udp6", "/proc/net/unix", "/proc/net/route", "/proc/net/raw", "/proc/net/packet", "/proc/net/snmp",
              "/proc/sys/net/core/somaxconn", "/proc/sys/net/ipv4/ip_local_port_range", "/proc/sys/net/ipv4/ping_group_range", "/proc/sys/net/ipv4/tcp_rmem",
              "/proc/sys/net/ipv4/ip_default_ttl", "/proc/sys/net/ipv6/conf/lo/disable_ipv6");
}

THEME(general,
  CALL(read, fd(), buffer(), size()) CALL(write, fd(), buffer(), size()) CALL(pread64, fd(), buffer(), size(), size())
  CALL(pwrite64, fd(), buffer(), size(), size()) CALL(readv, fd(), pieces(), small()) CALL(writev, fd(), pieces(), small())
  CALL(preadv2, fd(), pieces(), small(), size(), small(), flags()) CALL(pwritev2, fd(), pieces(), small(), size(), small(), flags())
  CALL(lseek, fd(), size(), small()) CALL(close, fd()) CALL(openat, fd(), path(), flags(), flags()) CALL(open, path(), flags(), flags())
  CALL(openat2, fd(), path(), buffer(), size()) CALL(dup, fd()) CALL(dup3, fd(), fd(), flags())
  CALL(fcntl, fd(), PICK(below(17), 36 + below(3), 1024 + below(12)), buffer())
  CALL(fcntl, fd(), PICK(below(17), 36 + below(3), 1024 + below(12)), flags()) CALL(flock, fd(), small())
  CALL(ioctl, fd(), PICK(0x5400 + below(0x60), 0x8900 + below(0x40)), buffer()) CALL(ftruncate, fd(), size())
  CALL(fallocate, fd(), small(), size(), length()) CALL(getdents64, fd(), buffer(), size()) CALL(statx, fd(), path(), flags(), flags(), buffer())
  CALL(fstatfs, fd(), buffer()) CALL(mkdir, path(), flags()) CALL(mknod, path(), flags(), flags()) CALL(rmdir, path()) CALL(unlink, path())
  CALL(symlink, path(), path()) CALL(linkat, fd(), path(), fd(), path(), flags()) CALL(renameat2, fd(), path(), fd(), path(), small())
  CALL(readlinkat, fd(), path(), buffer(), size()) CALL(chdir, path()) CALL(fchdir, fd()) CALL(getcwd, buffer(), size()) CALL(fchmod, fd(), flags())
  CALL(fchown, fd(), small(), small()) CALL(utimensat, fd(), path(), buffer(), flags()) CALL(fsetxattr, fd(), path(), buffer(), size(), small())
  CALL(flistxattr, fd(), buffer(), size()) CALL(pipe2, buffer(), flags()) CALL(splice, fd(), optional(), fd(), optional(), size(), small())
  CALL(tee, fd(), fd(), size(), small()) CALL(vmsplice, fd(), pieces(), small(), small()) CALL(sendfile, fd(), fd(), optional(), size())
  CALL(copy_file_range, fd(), optional(), fd(), optional(), size(), 0) CALL(memfd_create, path(), small()) CALL(poll, buffer(), small(), small())
  CALL(pselect6, size(), optional(), optional(), optional(), buffer(), 0) CALL(epoll_create1, 0) CALL(epoll_ctl, fd(), small(), fd(), buffer())
  CALL(epoll_wait, fd(), buffer(), size(), small()) CALL(mmap, memory(), size(), small(), map_flags(), fd(), size()) CALL(munmap, memory(), length())
  CALL(mprotect, memory(), length(), small()) CALL(mremap, memory(), length(), size(), small(), memory()) CALL(madvise, memory(), length(), small())
  CALL(msync, memory(), length(), small()) CALL(mincore, memory(), length(), buffer()) CALL(mlock2, memory(), length(), small())
  CALL(futex, buffer(), small(), small(), small(), buffer(), size()) CALL(futex, buffer(), small(), small(), 0, buffer(), size())
  CALL(set_robust_list, buffer(), size()) CALL(socket, small(), small(), 0) CALL(socketpair, small(), small(), 0, buffer())
  CALL(bind, fd(), address(), size()) CALL(connect, fd(), address(), size()) CALL(listen, fd(), small())
  CALL(accept4, fd(), optional(), buffer(), flags()) CALL(shutdown, fd(), small()) CALL(sendto, fd(), buffer(), size(), flags(), address(), size())
  CALL(sendmsg, fd(), message(), flags()) CALL(recvmsg, fd(), message(), flags()) CALL(recvfrom, fd(), buffer(), size(), flags(), optional(), buffer())
  CALL(setsockopt, fd(), small(), small(), buffer(), size()) CALL(getsockopt, fd(), small(), small(), buffer(), buffer())
  CALL(getpeername, fd(), buffer(), buffer()) CALL(timer_create, small(), optional(), buffer())
  CALL(timer_settime, small(), small(), buffer(), optional()) CALL(timer_delete, small()) CALL(timerfd_settime, fd(), small(), buffer(), optional())
  CALL(clock_gettime, size(), buffer()) CALL(signalfd4, fd(), buffer(), size(), flags()) CALL(rt_sigtimedwait, buffer(), optional(), buffer(), size())
  CALL(rt_sigqueueinfo, pid(), small(), buffer()) CALL(sigaltstack, optional(), optional()) CALL(kill, pid(), small()) CALL(pidfd_open, pid(), 0)
  CALL(pidfd_getfd, fd(), fd(), 0) CALL(waitid, small(), pid(), buffer(), flags(), optional()) CALL(setpgid, pid(), pid()) CALL(setsid)
  CALL(prctl, small(), buffer(), 0, 0, 0) CALL(prlimit64, pid(), small(), optional(), optional()) CALL(sched_setaffinity, pid(), size(), buffer())
  CALL(unshare, flags()) CALL(close_range, fd(), fd(), small()))

THEME(mounts,
  CALL(mount, folder(), folder(), filesystem(), mount_flags(), setting()) CALL(mount, folder(), folder(), filesystem(), mount_flags(), 0)
  CALL(mount, folder(), folder(), filesystem(), 0, 0) CALL(umount2, folder(), small()) CALL(pivot_root, folder(), folder())
  CALL(open_tree, at(), folder(), tree_flags()) CALL(move_mount, fd(), TEXT(""), at(), folder(), 4)
  CALL(move_mount, at(), folder(), at(), folder(), PICK(0, 4, 4, 0x44, 0x100)) CALL(umount2, folder(), 2)
  CALL(mount, 0, folder(), filesystem(), mount_flags(), 0) CALL(chdir, TEXT("/tmp"))
  CALL(mount_setattr, at(), folder(), tree_flags(), WORDS(below(16), below(16), PICK(0, MS_SHARED, MS_SLAVE), 0), 32) CALL(fsopen, filesystem(), 0)
  CALL(fspick, at(), folder(), small()) CALL(fsconfig, fd(), PICK(6, 7), 0, 0, 0) CALL(fsconfig, fd(), small(), setting(), setting(), 0)
  CALL(fsmount, fd(), 0, small()) CALL(mkdir, folder(), 0777) CALL(rmdir, folder()) CALL(rename, folder(), folder()) CALL(creat, folder(), 0777)
  CALL(unlink, folder()) CALL(chdir, folder()) CALL(fchdir, fd()) CALL(chroot, folder()) CALL(getcwd, memory(), length()) CALL(open, folder(), 0)
  CALL(open, proc_file(), 0) CALL(read, fd(), memory(), length()) CALL(close, fd()) CALL(unshare, namespaces()) CALL(setns, fd(), 0)
  CALL(inotify_add_watch, fd(), folder(), watch_mask()) CALL(sync) CALL(open_by_handle_at, fd(), handle, flags())
  CALL(name_to_handle_at, at(), folder(), handle = WORDS(16, 0, 0), buffer(), 0))

THEME(watches,
  CALL(inotify_init1, flags()) CALL(inotify_add_watch, fd(), path(), watch_mask()) CALL(inotify_add_watch, fd(), proc_file(), watch_mask())
  CALL(inotify_rm_watch, fd(), small()) CALL(fcntl, fd(), PICK(F_SETLEASE, F_GETLEASE, F_NOTIFY), small())
  CALL(fcntl, fd(), PICK(F_SETLEASE, F_GETLEASE, F_NOTIFY), watch_mask()) CALL(fsetxattr, fd(), attribute(), access_list(), PICK(20, 28, 52), 0)
  CALL(setxattr, path(), attribute(), access_list(), PICK(20, 28, 52), 0) CALL(getxattr, path(), attribute(), buffer(), size())
  CALL(removexattr, path(), attribute()) CALL(open, path(), flags(), 0777) CALL(creat, path(), 0777) CALL(mkdir, path(), 0777)
  CALL(rename, path(), path()) CALL(link, path(), path()) CALL(unlink, path()) CALL(rmdir, path()) CALL(truncate, path(), size())
  CALL(chmod, path(), flags()) CALL(read, fd(), buffer(), size()) CALL(write, fd(), buffer(), size()) CALL(close, fd())
  CALL(fcntl, fd(), PICK(F_GETLK, F_SETLK, F_SETLKW, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW), file_lock())
  CALL(fcntl, fd(), PICK(F_SETOWN, F_SETSIG), PICK(pid(), signal_number())) CALL(fcntl, fd(), F_SETFL, O_ASYNC | flags())
  CALL(flock, fd(), PICK(LOCK_SH, LOCK_EX, LOCK_UN)) CALL(epoll_create1, 0)
  CALL(epoll_ctl, PICK(4, newest), 1 + below(3), fd(), WORDS(below(8) | below(16) << 28, 0))
  CALL(epoll_pwait2, PICK(4, newest), memory(), small(), MAYBE(moment()), MAYBE(signal_set()), 8) CALL(mknod, path(), S_IFIFO | 0777, 0)
  CALL(openat2, at(), path(), WORDS(flags(), 0, below(64)), 24) CALL(lsetxattr, path(), attribute(), buffer(), small(), below(3))
  CALL(fgetxattr, fd(), attribute(), buffer(), size()) CALL(fremovexattr, fd(), attribute()))

THEME(tasks,
  CALL(ptrace, trace_request(), tracee, size(), buffer()) CALL(ptrace, trace_request(), tracee, buffer(), buffer())
  CALL(ptrace, trace_request(), tracee, 0, small()) CALL(ptrace, trace_request(), tracee, 0, 0) CALL(ptrace, trace_request(), tracee, memory(), size())
  CALL(ptrace, trace_request(), tracee, 0, watch_mask()) CALL(ptrace, trace_request(), tracee, small(), pieces())
  CALL(ptrace, trace_request(), tracee, 8 * PICK(below(27), 106 + below(8)), size())
  CALL(ptrace, PICK(PTRACE_ATTACH, PTRACE_SEIZE, PTRACE_INTERRUPT, PTRACE_CONT), pid(), 0, 0)
  CALL(ptrace, PICK(PTRACE_ATTACH, PTRACE_SEIZE, PTRACE_INTERRUPT, PTRACE_CONT), pid(), 0, 0)
  CALL(ptrace, PICK(PTRACE_ATTACH, PTRACE_SEIZE, PTRACE_INTERRUPT, PTRACE_CONT), pid(), 0, 0)
  CALL(wait4, -1, optional(), __WALL | PICK(0, WNOHANG, WUNTRACED | WCONTINUED), optional())
  CALL(wait4, -1, optional(), __WALL | PICK(0, WNOHANG, WUNTRACED | WCONTINUED), optional()) CALL(getrusage, -1, buffer()) CALL(kill, pid(), small())
  CALL(tkill, pid(), small()) CALL(clone, clone_flags() | MAYBE(SIGCHLD), 0, 0, 0, 0) CALL(execve, below(8) ? TEXT("a") : TEXT("/bin/true"), 0, 0)
  CALL(unshare, namespaces()) CALL(setns, fd(), namespaces()) CALL(setns, fd(), 0) CALL(pidfd_open, pid(), flags())
  CALL(pidfd_send_signal, fd(), small(), 0, 0) CALL(kcmp, pid(), pid(), small(), fd(), fd())
  CALL(process_vm_readv, pid(), pieces(), small(), pieces(), small(), 0) CALL(process_vm_writev, pid(), pieces(), small(), pieces(), small(), 0)
  CALL(process_madvise, fd(), pieces(), small(), small(), 0) CALL(membarrier, flags(), 0, 0) CALL(seccomp, 1, small(), filter(latest))
  CALL(seccomp, 1, 8, filter(latest)) CALL(ioctl, fd(), notice_command(), buffer()) CALL(ioctl, fd(), notice_command(), zeros())
  CALL(ioctl, fd(), notice_command(), 0) CALL(open, proc_file(), small()) CALL(open, proc_file(), 0) CALL(pread64, fd(), buffer(), size(), memory())
  CALL(pwrite64, fd(), buffer(), size(), memory()) CALL(read, fd(), memory(), length()) CALL(write, fd(), setting(), size()) CALL(close, fd())
  CALL(clone3, WORDS(clone_flags() | MAYBE(CLONE_PIDFD), zeros(), 0, 0, MAYBE(SIGCHLD), 0, 0, 0, MAYBE(WORDS(small())), below(2), 0), PICK(64, 88, size()))
  CALL(execveat, fd(), path(), 0, 0, MAYBE(AT_EMPTY_PATH)))

THEME(objects,
  CALL(semget, small(), small(), PICK(01600, 01600, 04000, 0)) CALL(semop, small(), semaphore_steps(), small())
  CALL(semtimedop, small(), semaphore_steps(), small(), buffer()) CALL(semctl, small(), small(), small(), buffer())
  CALL(semctl, small(), small(), small(), small()) CALL(msgget, small(), PICK(01600, 01600, 04000, 0))
  CALL(msgsnd, small(), buffer(), size(), PICK(01600, 01600, 04000, 0)) CALL(msgrcv, small(), buffer(), size(), size(), flags())
  CALL(msgctl, small(), small(), buffer()) CALL(shmget, small(), size(), PICK(01600, 01600, 04000, 0)) CALL(shmat, small(), memory(), flags())
  CALL(shmat, small(), memory(), SHM_REMAP) CALL(shmdt, memory()) CALL(shmctl, small(), small(), buffer()) CALL(munmap, memory(), length())
  CALL(mremap, memory(), length(), size(), small(), memory()) CALL(madvise, memory(), length(), small())
  CALL(mq_open, path(), O_CREAT | below(3) | MAYBE(O_NONBLOCK), 0777, optional()) CALL(mq_unlink, path())
  CALL(mq_timedsend, fd(), buffer(), size(), small(), optional()) CALL(mq_timedreceive, fd(), memory(), length(), optional(), optional())
  CALL(mq_notify, fd(), optional()) CALL(mq_getsetattr, fd(), optional(), optional()) CALL(mount, 0, folder(), filesystem(), 0, 0)
  CALL(creat, folder(), 0777) CALL(unlink, folder()) CALL(unshare, namespaces()) CALL(clone, clone_flags() | MAYBE(SIGCHLD), 0, 0, 0, 0)
  CALL(close, fd()) CALL(open, proc_file(), small()) CALL(read, fd(), memory(), length()) CALL(write, fd(), setting(), size()))

THEME(requests,
  CALL(io_setup, small(), (long)memset(&contexts[below(2)], 0, sizeof *contexts))
  CALL(io_submit, contexts[below(2)], small(), WORDS(request(), request(), request(), request()))
  CALL(io_getevents, contexts[below(2)], small(), small(), memory(), optional()) CALL(io_cancel, contexts[below(2)], request(), buffer())
  CALL(io_destroy, contexts[below(2)]) CALL(madvise, contexts[below(2)], length(), small()) CALL(close, fd()) CALL(write, fd(), buffer(), size())
  CALL(read, fd(), buffer(), size()) CALL(signalfd4, -1, buffer(), 8, 0) CALL(open, proc_file(), 0)
  CALL(add_key, TEXT("user", "keyring"), path(), buffer(), small(), key()) CALL(add_key, TEXT("user", "keyring"), path(), 0, 0, key())
  CALL(request_key, TEXT("user", "keyring"), path(), 0, key()) CALL(keyctl, small(), key(), key(), 0, 0)
  CALL(keyctl, small(), key(), key(), key(), small()) CALL(keyctl, small(), key(), buffer(), size(), 0)
  CALL(keyctl, small(), key(), TEXT("user", "keyring"), path(), key()) CALL(keyctl, 1, path()))

THEME(memories,
  CALL(mmap, memory(), (1 + below(16)) * PAGE, below(8), MAP_FIXED | map_flags() | MAYBE(PICK(MAP_POPULATE, MAP_LOCKED, MAP_NORESERVE)), PICK(1, 2, newest), below(4) * PAGE)
  CALL(mmap, memory(), length(), PROT_READ | PROT_WRITE, map_flags() | flags(), fd(), size() & -PAGE) CALL(munmap, memory(), below(4) * PAGE)
  CALL(mprotect, memory(), length(), below(8) | MAYBE(flags())) CALL(mremap, memory(), length(), length(), below(8), memory())
  CALL(madvise, memory(), length(), below(26)) CALL(remap_file_pages, memory(), length(), 0, PICK(small(), size()), 0) CALL(mlock, memory(), length())
  CALL(munlock, memory(), length()) CALL(mlockall, PICK(2, 6, flags() & ~1)) CALL(munlockall) CALL(mseal, memory(), PAGE, 0)
  CALL(mincore, memory(), length(), memory()) CALL(msync, memory(), length(), below(8))
  CALL(mbind, memory(), length(), below(6), MAYBE(WORDS(1)), small(), below(8))
  CALL(get_mempolicy, optional(), optional(), PICK(64, size()), memory(), below(8)) CALL(set_mempolicy, below(6), MAYBE(WORDS(1)), small())
  CALL(move_pages, pid(), small(), pieces(), MAYBE(zeros()), zeros(), 0) CALL(memfd_create, path(), below(16))
  CALL(fcntl, PICK(2, newest), F_ADD_SEALS, 1L << below(6)) CALL(ftruncate, PICK(1, 2, newest), length())
  CALL(fallocate, PICK(1, 2, newest), PICK(0, 1, 3, flags()), length(), length()) CALL(lseek, fd(), length(), below(5))
  CALL(pwrite64, fd(), memory(), length(), PICK(length(), size())) CALL(pread64, fd(), memory(), length(), PICK(length(), size()))
  CALL(cachestat, fd(), WORDS(length(), size()), zeros(), 0)
  CALL(copy_file_range, PICK(1, 2), MAYBE(WORDS(length())), PICK(1, 2, newest), MAYBE(WORDS(size())), length(), 0)
  CALL(splice, PICK(1, 2, 6, 8, 10), MAYBE(WORDS(length())), PICK(1, 2, 7, 9, 11), 0, length(), below(8))
  CALL(tee, PICK(6, 8), PICK(7, 9), length(), below(4)) CALL(fcntl, PICK(6, 8), F_SETPIPE_SZ, length())
  CALL(futex, futex_word(), PICK(FUTEX_WAKE_OP, FUTEX_LOCK_PI, FUTEX_UNLOCK_PI), 1, 0, memory(), flags()) CALL(clone, MAYBE(SIGCHLD), 0, 0, 0, 0)
  CALL(open, proc_file(), O_RDONLY))

THEME(signals,
  CALL(rt_sigprocmask, below(3), signal_set(), optional(), 8)
  CALL(rt_sigaction, signal_number(), MAYBE(WORDS(below(2), flags(), 0, flags())), optional(), 8) CALL(rt_sigpending, buffer(), 8)
  CALL(rt_sigsuspend, signal_set(), 8) CALL(rt_sigtimedwait, signal_set(), optional(), moment(), 8)
  CALL(rt_sigqueueinfo, pid(), signal_number(), signal_info()) CALL(rt_tgsigqueueinfo, pid(), pid(), signal_number(), signal_info())
  CALL(tgkill, pid(), pid(), signal_number()) CALL(kill, pid(), signal_number()) CALL(pidfd_open, pid(), MAYBE(flags()))
  CALL(pidfd_send_signal, fd(), signal_number(), MAYBE(signal_info()), MAYBE(flags())) CALL(signalfd4, PICK(-1, fd()), signal_set(), 8, 0)
  CALL(read, fd(), memory(), PICK(8, 128, 256)) CALL(sigaltstack, WORDS(memory(), below(3), length()), optional())
  CALL(timer_create, clock_id(), MAYBE(event()), zeros()) CALL(timer_settime, small(), below(2), moment(), optional())
  CALL(timer_gettime, small(), buffer()) CALL(timer_getoverrun, small()) CALL(timer_delete, small()) CALL(timerfd_create, clock_id(), 0)
  CALL(timerfd_settime, PICK(5, newest), below(4), moment(), optional()) CALL(timerfd_gettime, PICK(5, newest), buffer())
  CALL(setitimer, 1 + below(2), WORDS(0, below(2000), MAYBE(size()), below(2000)), optional())
  CALL(clock_nanosleep, clock_id(), below(2), moment(), optional()) CALL(clock_gettime, clock_id(), buffer()) CALL(nanosleep, moment(), optional())
  CALL(restart_syscall) CALL(ppoll, WORDS(fd() | flags() << 32, fd() | small() << 32), small(), moment(), MAYBE(signal_set()), 8)
  CALL(futex, futex_word(), below(14) | MAYBE(FUTEX_PRIVATE_FLAG), below(2), PICK(0, 1, moment()), futex_word(), PICK(0, -1, flags()))
  CALL(futex, futex_word(), PICK(FUTEX_LOCK_PI, FUTEX_UNLOCK_PI, FUTEX_TRYLOCK_PI), 0, 0, 0, 0)
  CALL(futex_waitv, WORDS(below(2), futex_word(), 2, 0, futex_word(), 130), 1 + below(2), 0, MAYBE(moment()), below(2))
  CALL(futex_wait, futex_word(), 0, PICK(1, 0xffffffff), 2, MAYBE(moment()), below(2)) CALL(futex_wake, futex_word(), PICK(1, 0xffffffff), small(), 2)
  CALL(futex_requeue, WORDS(0, futex_word(), 2, 0, futex_word(), 2), 0, small(), small())
  CALL(set_robust_list, WORDS(futex_word(), small(), MAYBE(futex_word())), 24) CALL(get_robust_list, pid(), buffer(), buffer())
  CALL(prlimit64, pid(), PICK(RLIMIT_CPU, RLIMIT_SIGPENDING, RLIMIT_NOFILE, RLIMIT_STACK), WORDS(small(), 42), optional())
  CALL(clone, MAYBE(SIGCHLD), 0, 0, 0, 0) CALL(waitid, below(4), pid(), buffer(), below(16) | MAYBE(WNOWAIT), optional()))

THEME(identities,
  CALL(setresuid, id(), id(), id()) CALL(setresgid, id(), id(), id()) CALL(setreuid, id(), id()) CALL(setregid, id(), id()) CALL(setfsuid, id())
  CALL(setgroups, small(), zeros()) CALL(capget, WORDS(0x20080522 | pid() << 32), zeros()) CALL(capset, WORDS(0x20080522), PICK(zeros(), buffer()))
  CALL(prctl, below(72), small(), MAYBE(small()), 0, 0) CALL(prctl, below(72), buffer(), MAYBE(buffer()), 0, 0)
  CALL(prctl, PR_SET_MM, below(16), memory(), MAYBE(small()), 0) CALL(arch_prctl, PICK(0x1001, 0x1003, 0x1004, 0x1011), buffer())
  CALL(personality, flags()) CALL(setpriority, below(3), pid(), small()) CALL(ioprio_set, below(4), pid(), below(4) << 13 | below(8))
  CALL(sched_setscheduler, pid(), below(7), WORDS(MAYBE(small())))
  CALL(sched_setattr, pid(), WORDS(PICK(48, 56, size()) | below(7) << 32, below(2), small(), 0, 0, 0, 0), 0)
  CALL(sched_getattr, pid(), buffer(), PICK(48, 56, size()), 0) CALL(sched_getaffinity, pid(), size(), memory()) CALL(sethostname, path(), small())
  CALL(unshare, namespaces()) CALL(open, proc_file(), below(3)) CALL(write, fd(), setting(), small()) CALL(read, fd(), memory(), length())
  CALL(fchownat, at(), path(), id(), id(), 0) CALL(fchmodat2, at(), path(), below(010000), 0)
  CALL(faccessat2, at(), path(), below(8), MAYBE(AT_EACCESS)))

THEME(terminals,
  CALL(ioctl, PICK(14, 15, fd()), PICK(TCSETS, TCSETS, TCSETSW, TCSETSF), terminal_settings())
  CALL(ioctl, PICK(14, 15, fd()), 0x5400 + below(0x60), PICK(small(), buffer(), WORDS(pid())))
  CALL(ioctl, PICK(14, 15), PICK(TIOCSCTTY, TIOCNOTTY, TCFLSH, TCXONC, TIOCGPTPEER, TIOCSIG), below(4))
  CALL(ioctl, PICK(14, 15), PICK(TIOCPKT, TIOCSPGRP, TIOCSPTLCK, TIOCSTI, TIOCSWINSZ, FIONREAD), WORDS(PICK(pid(), small())))
  CALL(write, PICK(14, 15, fd()), keystrokes(), below(300)) CALL(write, 14, keystrokes(), below(300)) CALL(write, PICK(14, 15), memory(), length())
  CALL(read, PICK(14, 15, fd()), memory(), size()) CALL(poll, WORDS(14 | flags() << 32, 15 | small() << 32), 2, below(2))
  CALL(sendfile, PICK(14, 15), fd(), 0, size()) CALL(open, TEXT("/dev/ptmx", "/dev/tty", "/dev/pts/0", "/dev/pts/1"), O_RDWR | MAYBE(O_NOCTTY))
  CALL(fcntl, PICK(14, 15), F_SETFL, MAYBE(O_NONBLOCK) | MAYBE(O_ASYNC)) CALL(setsid) CALL(setpgid, pid(), pid()) CALL(vhangup)
  CALL(clone, SIGCHLD, 0, 0, 0, 0) CALL(close, fd()))

THEME(network,
  CALL(socket, PICK(AF_INET, AF_INET6, AF_UNIX), PICK(SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET), 0)
  CALL(socket, PICK(AF_INET, AF_INET6), PICK(SOCK_RAW, SOCK_DGRAM), PICK(IPPROTO_ICMP, IPPROTO_ICMPV6, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_RAW))
  CALL(socket, PICK(AF_PACKET, AF_NETLINK), PICK(SOCK_RAW, SOCK_DGRAM), PICK(0, 0, 2, 4, 9, 15, htons(3)))
  CALL(bind, sock(), address(), address_size()) CALL(connect, sock(), address(), address_size()) CALL(listen, sock(), PICK(small(), size()))
  CALL(accept4, sock(), optional(), WORDS(size()), 0) CALL(shutdown, sock(), below(3))
  CALL(setsockopt, sock(), level(), below(80), WORDS(PICK(1, small(), size())), PICK(4, 4, size()))
  CALL(setsockopt, sock(), level(), small(), buffer(), PICK(8, 12, 16, 20, 32))
  CALL(setsockopt, sock(), SOL_IP, PICK(IP_ADD_MEMBERSHIP, IP_DROP_MEMBERSHIP, IP_MULTICAST_IF), WORDS(htonl(INADDR_ALLHOSTS_GROUP + below(3)), 1), 12)
  CALL(setsockopt, sock(), SOL_SOCKET, SO_ATTACH_FILTER, filter(small()), sizeof(struct sock_fprog))
  CALL(getsockopt, sock(), level(), below(80), zeros(), WORDS(size())) CALL(getsockname, sock(), zeros(), WORDS(size()))
  CALL(getpeername, sock(), zeros(), WORDS(size())) CALL(sendto, sock(), memory(), size(), message_flags(), MAYBE(address()), address_size())
  CALL(sendto, sock(), ip_packet(), PICK(64, small()), 0, address(), 28) CALL(write, PICK(20, newest), netlink_request(), 128)
  CALL(write, 20, netlink_request(), 128) CALL(sendmsg, sock(), message(), message_flags()) CALL(sendmmsg, sock(), message(), small(), message_flags())
  CALL(recvmsg, sock(), message(), message_flags()) CALL(recvmmsg, sock(), message(), small(), message_flags(), MAYBE(moment()))
  CALL(recvfrom, sock(), memory(), size(), message_flags() | MSG_DONTWAIT, optional(), WORDS(size()))
  CALL(ioctl, sock(), PICK(0x8900 + below(0x60), FIONREAD, TIOCOUTQ), interface_request()) CALL(sendfile, sock(), fd(), 0, size())
  CALL(open, network_file(), below(3)) CALL(write, newest, setting(), small()) CALL(read, newest, memory(), length()) CALL(close, sock()))

// wild makes any syscall with any arguments, but for those that would only end the
// thread, or share its stack with another.
static int wild(int choice) {
  switch (choice) {
    case NONE: return SYSCALLS;
    case SYS_clone: case SYS_clone3: case SYS_vfork: case SYS_exit: case SYS_exit_group: break;
    default: make(choice, (long[6]){anything(), anything(), anything(), anything(), anything(), anything()});
  }
  return 0;
}

static int (*const themes[])(int) = {general, mounts, watches, tasks, objects, requests, memories, signals, identities, terminals, network, wild};
enum { THEMES = sizeof themes / sizeof *themes };
