// random SEED ROUNDS makes random syscalls with plausible arguments, to look
// for a way to crash or hang the Sentry. The seed fixes each thread's choices,
// but not how the threads interleave. It runs only as a sandbox's first process.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

// A shape has a letter for each argument: see argument.
#define CALL(name, shape) {SYS_##name, shape}
struct call {
  long number;
  const char *shape;
};

static const struct call general[] = {
    CALL(read, "dbn"), CALL(write, "dbn"), CALL(pread64, "dbnn"), CALL(pwrite64, "dbnn"), CALL(readv, "dvs"),
    CALL(writev, "dvs"), CALL(preadv2, "dvsnsf"), CALL(pwritev2, "dvsnsf"), CALL(lseek, "dns"), CALL(close, "d"),
    CALL(openat, "dpff"), CALL(open, "pff"), CALL(openat2, "dpbn"), CALL(dup, "d"), CALL(dup3, "ddf"),
    CALL(fcntl, "dcb"), CALL(fcntl, "dcf"), CALL(flock, "ds"), CALL(ioctl, "dib"), CALL(ftruncate, "dn"),
    CALL(fallocate, "dsnl"), CALL(getdents64, "dbn"), CALL(statx, "dpffb"), CALL(fstatfs, "db"),
    CALL(mkdir, "pf"), CALL(mknod, "pff"), CALL(rmdir, "p"), CALL(unlink, "p"), CALL(symlink, "pp"),
    CALL(linkat, "dpdpf"), CALL(renameat2, "dpdps"), CALL(readlinkat, "dpbn"), CALL(chdir, "p"), CALL(fchdir, "d"),
    CALL(getcwd, "bn"), CALL(fchmod, "df"), CALL(fchown, "dss"), CALL(utimensat, "dpbf"), CALL(fsetxattr, "dpbns"),
    CALL(flistxattr, "dbn"), CALL(pipe2, "bf"), CALL(splice, "dodons"), CALL(tee, "ddns"), CALL(vmsplice, "dvss"),
    CALL(sendfile, "ddon"), CALL(copy_file_range, "dodon0"), CALL(memfd_create, "ps"), CALL(poll, "bss"),
    CALL(pselect6, "nooob0"), CALL(epoll_create1, "0"), CALL(epoll_ctl, "dsdb"), CALL(epoll_wait, "dbns"),
    CALL(mmap, "mnsMdn"), CALL(munmap, "ml"), CALL(mprotect, "mls"), CALL(mremap, "mlnsm"), CALL(madvise, "mls"),
    CALL(msync, "mls"), CALL(mincore, "mlb"), CALL(mlock2, "mls"), CALL(futex, "bsssbn"), CALL(futex, "bss0bn"),
    CALL(set_robust_list, "bn"), CALL(socket, "ss0"), CALL(socketpair, "ss0b"), CALL(bind, "dan"),
    CALL(connect, "dan"), CALL(listen, "ds"), CALL(accept4, "dobf"), CALL(shutdown, "ds"), CALL(sendto, "dbnfan"),
    CALL(sendmsg, "dhf"), CALL(recvmsg, "dhf"), CALL(recvfrom, "dbnfob"), CALL(setsockopt, "dssbn"),
    CALL(getsockopt, "dssbb"), CALL(getpeername, "dbb"), CALL(timer_create, "sob"), CALL(timer_settime, "ssbo"),
    CALL(timer_delete, "s"), CALL(timerfd_settime, "dsbo"), CALL(clock_gettime, "nb"), CALL(signalfd4, "dbnf"),
    CALL(rt_sigtimedwait, "bobn"), CALL(rt_sigqueueinfo, "tsb"), CALL(sigaltstack, "oo"), CALL(kill, "ts"),
    CALL(pidfd_open, "t0"), CALL(pidfd_getfd, "dd0"), CALL(waitid, "stbfo"), CALL(setpgid, "tt"), CALL(setsid, ""),
    CALL(prctl, "sb000"), CALL(prlimit64, "tsoo"), CALL(sched_setaffinity, "tnb"), CALL(unshare, "f"),
    CALL(close_range, "dds"),
};

static const struct call mounts[] = {
    CALL(mount, "PPTGO"), CALL(mount, "PPTGO"), CALL(mount, "PPTG0"), CALL(mount, "PPT00"), CALL(umount2, "Ps"), CALL(pivot_root, "PP"),
    CALL(open_tree, "DPK"), CALL(move_mount, "deDP4"), CALL(move_mount, "DPDPV"),
    CALL(umount2, "P2"), CALL(mount, "0PTG0"), CALL(chdir, "/"), CALL(chdir, "/"), CALL(mount_setattr, "DPKU3"), CALL(fsopen, "T0"), CALL(fspick, "DPs"),
    CALL(fsconfig, "d6000"), CALL(fsconfig, "dsOO0"), CALL(fsmount, "d0s"), CALL(mkdir, "P7"), CALL(mkdir, "P7"), CALL(rmdir, "P"),
    CALL(rename, "PP"), CALL(creat, "P7"), CALL(unlink, "P"), CALL(chdir, "P"), CALL(fchdir, "d"), CALL(chroot, "P"), CALL(getcwd, "ml"),
    CALL(open, "P0"), CALL(open, "q0"), CALL(read, "dml"), CALL(close, "d"), CALL(unshare, "N"), CALL(setns, "d0"),
    CALL(name_to_handle_at, "DPHb0"), CALL(open_by_handle_at, "dHf"), CALL(inotify_add_watch, "dPI"), CALL(sync, ""),
};

static const struct call watches[] = {
    CALL(inotify_init1, "f"), CALL(inotify_add_watch, "dpI"), CALL(inotify_add_watch, "dqI"), CALL(inotify_rm_watch, "ds"),
    CALL(fcntl, "dLs"), CALL(fcntl, "dLI"), CALL(fsetxattr, "dXA50"), CALL(setxattr, "pXA50"), CALL(getxattr, "pXbn"), CALL(removexattr, "pX"),
    CALL(open, "pf7"), CALL(creat, "p7"), CALL(mkdir, "p7"), CALL(rename, "pp"), CALL(link, "pp"), CALL(unlink, "p"), CALL(rmdir, "p"),
    CALL(truncate, "pn"), CALL(chmod, "pf"), CALL(read, "dbn"), CALL(write, "dbn"), CALL(close, "d"),
};

static const struct call tasks[] = {
    CALL(ptrace, "Rrnb"), CALL(ptrace, "Rrbb"), CALL(ptrace, "Rr0s"), CALL(ptrace, "Rr00"), CALL(ptrace, "Rrmn"), CALL(ptrace, "Rr0I"),
    CALL(ptrace, "Rrsv"), CALL(ptrace, "Rrun"), CALL(ptrace, "Yt00"), CALL(ptrace, "Yt00"), CALL(ptrace, "Yt00"),
    CALL(wait4, "-oWo"), CALL(wait4, "-oWo"),
    CALL(getrusage, "-b"), CALL(kill, "ts"), CALL(tkill, "ts"), CALL(clone, "C0000"), CALL(execve, "E00"), CALL(unshare, "N"),
    CALL(setns, "dN"), CALL(setns, "d0"), CALL(pidfd_open, "tf"), CALL(pidfd_send_signal, "ds00"), CALL(kcmp, "ttsdd"),
    CALL(process_vm_readv, "tvsvs0"), CALL(process_vm_writev, "tvsvs0"), CALL(process_madvise, "dvss0"), CALL(membarrier, "f00"),
    CALL(seccomp, "1sF"), CALL(seccomp, "18F"), CALL(ioctl, "dJb"), CALL(ioctl, "dJZ"), CALL(ioctl, "dJ0"), CALL(open, "qs"),
    CALL(open, "q0"), CALL(pread64, "dbnm"), CALL(pwrite64, "dbnm"), CALL(read, "dml"), CALL(write, "dOn"), CALL(close, "d"),
};

static const struct call objects[] = {
    CALL(semget, "ssx"), CALL(semop, "sSs"), CALL(semtimedop, "sSsb"), CALL(semctl, "sssb"), CALL(semctl, "ssss"), CALL(msgget, "sx"),
    CALL(msgsnd, "sbnx"), CALL(msgrcv, "sbnnf"), CALL(msgctl, "ssb"), CALL(shmget, "snx"), CALL(shmat, "smf"), CALL(shmat, "smy"),
    CALL(shmdt, "m"), CALL(shmctl, "ssb"), CALL(munmap, "ml"), CALL(mremap, "mlnsm"), CALL(madvise, "mls"), CALL(mq_open, "pz7o"),
    CALL(mq_unlink, "p"), CALL(mq_timedsend, "dbnso"), CALL(mq_timedreceive, "dmloo"), CALL(mq_notify, "do"), CALL(mq_getsetattr, "doo"),
    CALL(mount, "0PT00"), CALL(creat, "P7"), CALL(unlink, "P"), CALL(unshare, "N"), CALL(clone, "C0000"), CALL(close, "d"),
    CALL(open, "qs"), CALL(read, "dml"), CALL(write, "dOn"),
};

static const struct call requests[] = {
    CALL(io_setup, "sj"), CALL(io_submit, "gsB"), CALL(io_submit, "gsB"), CALL(io_submit, "gsB"), CALL(io_getevents, "gssmo"),
    CALL(io_cancel, "gQb"), CALL(io_destroy, "g"), CALL(madvise, "gls"), CALL(close, "d"), CALL(write, "dbn"), CALL(read, "dbn"),
    CALL(signalfd4, "-b80"), CALL(open, "q0"), CALL(add_key, "wpbsk"), CALL(add_key, "wp00k"), CALL(request_key, "wp0k"),
    CALL(keyctl, "skk00"), CALL(keyctl, "skkks"), CALL(keyctl, "skbn0"), CALL(keyctl, "skwpk"), CALL(keyctl, "1p"),
};

// A round makes most of its calls from one theme, so that they build on each other.
#define THEME(calls) {calls, sizeof calls / sizeof *calls}
static const struct theme {
  const struct call *calls;
  int count;
} themes[] = {THEME(general), THEME(mounts), THEME(watches), THEME(tasks), THEME(objects), THEME(requests)};
static const struct theme *theme;

enum { ARENA = 1 << 20, THREADS = 3, CALLS = 400, UNREADY = 77, THEMES = sizeof themes / sizeof *themes };
static char *const arena = (char *)0x200000000000; // alone, so that the memory calls harm nothing else
static _Atomic long *made;
static pid_t first; // of the round
static long contexts[2], keys[4];
static __thread long tracee, newest = 20; // the last descriptor that the thread got
static __thread uint64_t state;
static __thread long buffers[8][64];

static uint64_t below(uint64_t n) {
  state = state * 6364136223846793005 + 1442695040888963407;
  return (state >> 24) % n;
}

#define PICK(type, ...) ({ type choices[] = {__VA_ARGS__}; choices[below(sizeof choices / sizeof *choices)]; })

static long argument(char letter);

static void *buffer(void) {
  long *words = buffers[below(8)];
  for (int i = 0; i < 8; i++) words[i] = below(3) ? argument(PICK(char, '0', 's', 'n', 'f')) : argument('d') | argument('s') << 32;
  return words;
}

// Every address that it returns is local.
static void *address(void) {
  static __thread struct sockaddr_storage a;
  in_port_t port = htons(5000 + below(3));
  switch (below(3)) {
    case 0: *(struct sockaddr_in *)&a = (struct sockaddr_in){AF_INET, port, {htonl(INADDR_LOOPBACK)}}; break;
    case 1: *(struct sockaddr_in6 *)&a = (struct sockaddr_in6){AF_INET6, port, 0, in6addr_loopback}; break;
    default: *(struct sockaddr_un *)&a = (struct sockaddr_un){PICK(int, AF_UNIX, AF_UNSPEC), {PICK(char, 0, 'a', 'b')}};
  }
  return &a;
}

static void *pieces(void) {
  static __thread struct iovec v[64];
  for (int i = 0; i < 4; i++) v[i] = (struct iovec){(void *)argument('m'), argument('n')};
  return v;
}

static void *message(void) {
  static __thread struct msghdr m;
  static __thread long control[8];
  *(struct cmsghdr *)control = (struct cmsghdr){PICK(long, 20, 24, 28, argument('n')), PICK(int, 1, 1, 0, 41), PICK(int, 1, 1, 2, 8)};
  control[2] = argument('d') | argument('d') << 32;
  m = (struct msghdr){below(2) ? address() : 0, argument('n'), pieces(), below(4), control, PICK(int, 0, 24, 32)};
  return &m;
}

// A filter treats one syscall, or a few, in a special way.
static void *filter(void) {
  static __thread struct sock_filter code[4];
  static __thread struct sock_fprog program;
  code[0] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0);
  code[1] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, theme->calls[below(theme->count)].number, 0, 1);
  code[2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, PICK(uint32_t, SECCOMP_RET_USER_NOTIF, SECCOMP_RET_USER_NOTIF, SECCOMP_RET_TRACE,
                                                               SECCOMP_RET_TRAP, SECCOMP_RET_ERRNO | 1, SECCOMP_RET_KILL_THREAD));
  code[3] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  program = (struct sock_fprog){4, code};
  return &program;
}

static struct iocb **submissions(void) {
  static __thread struct iocb blocks[4], *list[64];
  for (int i = 0; i < 4; i++)
    *(list[i] = &blocks[i]) = below(2) ? (struct iocb){.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = argument('d'), .aio_buf = below(8)}
                                       : (struct iocb){.aio_lio_opcode = below(4), .aio_fildes = argument('d'), .aio_buf = argument('m'),
                                                       .aio_nbytes = argument('n'), .aio_flags = below(2), .aio_resfd = 3};
  return list;
}

static void *steps(void) {
  static __thread short list[64][3];
  for (int i = 0; i < 4; i++) list[i][0] = below(3), list[i][1] = below(5) - 2, list[i][2] = PICK(short, 0, 04000, 0x1000);
  return list;
}

static void *access_list(void) {
  static __thread uint32_t words[1 << 14];
  words[0] = 2;
  int whole = below(2);
  for (int i = 0; i < 6; i++) words[1 + 2 * i] = (whole ? 1 << i : i < 2 ? 1 << 2 * i : 32) | below(8) << 16;
  return words;
}

// own_file names a file in /proc, often that of another process of the round.
static const char *own_file(void) {
  static __thread char path[64];
  if (!below(4))
    return PICK(const char *, "/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sys/kernel/sem", "/proc/sys/kernel/shm_rmid_forced",
                "/proc/sys/kernel/ns_last_pid", "/proc/sys/fs/mqueue/msg_max", "/proc/sys/user/max_mnt_namespaces");
  snprintf(path, sizeof path, "/proc/%ld/%s", argument('t'),
           PICK(const char *, "mem", "pagemap", "smaps", "syscall", "wchan", "status", "stat", "mountinfo", "uid_map", "cwd", "fdinfo/20",
                "fdinfo/21", "fd/21", "oom_score", "net/dev", "ns/mnt", "ns/mnt", "ns/user", "ns/ipc", "ns/pid", "ns/pid_for_children", "ns/net"));
  return path;
}

static long argument(char letter) {
  static __thread long scratch[64];
  switch (letter) {
    case '-': return -1;
    case '/': return (long)"/tmp";
    case '1': return 1;
    case '2': return 2;
    case '3': return 32;
    case '4': return 4;
    case '5': return PICK(long, 20, 28, 52); // the sizes of attributes
    case '6': return PICK(long, 6, 7); // create, or reconfigure
    case '7': return 0777;
    case '8': return 8;
    case 'A': return (long)access_list();
    case 'B': return (long)submissions();
    case 'C': return PICK(long, 0, argument('N'), CLONE_FS, CLONE_FILES, CLONE_SYSVSEM, CLONE_PARENT, CLONE_PTRACE, CLONE_VFORK) | PICK(long, 0, SIGCHLD);
    case 'D': return below(4) ? AT_FDCWD : argument('d');
    case 'E': return (long)(below(8) ? "a" : "/bin/true");
    case 'F': return (long)filter();
    case 'G': return PICK(long, 0, MS_BIND, MS_BIND, MS_MOVE, MS_SHARED, MS_SHARED, MS_SLAVE, MS_PRIVATE, MS_UNBINDABLE, MS_REMOUNT | below(4),
                          MS_REMOUNT | MS_BIND | below(4)) | PICK(long, 0, MS_REC);
    case 'H': return *(int *)scratch = 16, (long)scratch;
    case 'I': return PICK(long, IN_ALL_EVENTS, below(128), IN_ALL_EVENTS | 1L << (24 + below(8)));
    case 'J': return PICK(long, SECCOMP_IOCTL_NOTIF_RECV, SECCOMP_IOCTL_NOTIF_SEND, SECCOMP_IOCTL_NOTIF_ADDFD, 0xb700 + below(12), 0xff00 + below(12));
    case 'K': return PICK(long, 0, 1, AT_RECURSIVE, 1 | AT_RECURSIVE) | PICK(long, 0, AT_EMPTY_PATH);
    case 'L': return PICK(long, F_SETLEASE, F_GETLEASE, F_NOTIFY);
    case 'N': return PICK(long, CLONE_NEWNS, CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWPID, CLONE_NEWUTS, CLONE_NEWUSER | CLONE_NEWNS, below(8) ? CLONE_FS : CLONE_NEWNET);
    case 'O': return (long)PICK(const char *, "", "1", "0 0 1", "size=4k", "nr_inodes=3", "size", "ro", "mode=0,max=1");
    case 'P': return below(24) ? (long)PICK(const char *, "", ".", "a", "a", "b", "c", "c", "a/a", "a/a", "a/c", "c/a", "a/a/a", "a/a/..") : argument('q');
    case 'Q': return (long)submissions()[below(4)];
    case 'R': return PICK(long, below(34), 0x4200 + below(16), PTRACE_CONT, PTRACE_SYSCALL, PTRACE_SINGLESTEP, PTRACE_SETOPTIONS);
    case 'S': return (long)steps();
    case 'T': return (long)PICK(const char *, "tmpfs", "tmpfs", "tmpfs", "proc", "sysfs", "devpts", "mqueue", "cgroup2");
    case 'U': return scratch[0] = below(16), scratch[1] = below(16), scratch[2] = PICK(long, 0, MS_SHARED, MS_SLAVE), scratch[3] = 0, (long)scratch;
    case 'V': return PICK(long, 0, 4, 4, 0x44, 0x100); // for move_mount
    case 'W': return __WALL | PICK(long, 0, WNOHANG, WUNTRACED | WCONTINUED);
    case 'X': return (long)PICK(const char *, "system.posix_acl_access", "system.posix_acl_default", "security.capability");
    case 'Y': return PICK(long, PTRACE_ATTACH, PTRACE_SEIZE, PTRACE_INTERRUPT, PTRACE_CONT);
    case 'Z': return (long)memset(scratch, 0, sizeof scratch);
    case 'g': return contexts[below(2)];
    case 'j': return (long)memset(&contexts[below(2)], 0, sizeof *contexts);
    case 'k': return below(2) ? keys[below(4)] : -1 - (long)below(5);
    case 'q': return (long)own_file();
    case 'u': return 8 * PICK(long, below(27), 106 + below(8)); // in struct user
    case 'w': return (long)PICK(const char *, "user", "keyring");
    case 'x': return PICK(long, 01600, 01600, 04000, 0);
    case 'y': return 040000; // SHM_REMAP
    case 'z': return O_CREAT | below(3) | PICK(long, 0, O_NONBLOCK);
    case 'a': return (long)address();
    case 'b': return below(8) ? (long)buffer() : argument('m');
    case 'c': return PICK(long, below(17), 36 + below(3), 1024 + below(12)); // for fcntl
    case 'd': return theme != themes && below(2) ? newest : below(16) ? (long)below(24) : AT_FDCWD;
    case 'e': return (long)"";
    case 'r': return tracee;
    case 'f': return PICK(long, 0, below(4), 1L << below(32), 1L << below(22) | 1L << below(22) | below(4));
    case 'h': return (long)message();
    case 'i': return PICK(long, 0x5400 + below(0x60), 0x8900 + below(0x40));
    case 'l': return PICK(long, below(16) << 12, below(ARENA), -below(8192));
    case 'm': return (long)arena + (below(ARENA) & (below(8) ? -4096 : -1));
    case 'M': return PICK(long, MAP_SHARED, MAP_PRIVATE) | PICK(long, 0, MAP_ANONYMOUS, MAP_GROWSDOWN | MAP_ANONYMOUS, MAP_FIXED_NOREPLACE);
    case 'n': return PICK(long, 0, 1, 4, 8, 16, 24, 28, 4096, 65536, below(300), -1, INT32_MAX, INT64_MAX - below(8192), INT64_MIN);
    case 'o': return below(2) ? 0 : argument('b');
    case 'p': return (long)PICK(const char *, "", ".", "a", "b", "a/a", "a/b/", "a/..", "user.a", "/dev/ptmx", "/dev/tty", "/dev/zero",
                                "/proc/self/fd/5", "/proc/self/fd/9", "/proc/self/maps", "/proc/self/task", "/proc/self/stat");
    case 's': return below(2) ? below(4) : below(42);
    case 't': return PICK(long, 0, getpid(), gettid(), first + below(2), first + below(10));
    case 'v': return (long)pieces();
  }
  return 0;
}

static void *work(void *seed) {
  state = (uint64_t)seed;
  for (int i = 0; i < CALLS; i++) {
    const struct theme *from = below(8) || theme == themes ? theme : &themes[below(THEMES)];
    struct call call = from->calls[below(from->count)];
    long a[6] = {0};
    for (int j = 0; call.shape[j]; j++) {
      a[j] = argument(call.shape[j]);
      // The kernel must not write past a small buffer.
      if (j > 0 && call.shape[j - 1] == 'b' && (unsigned long)a[j] > 512) a[j - 1] = argument('m');
    }
    long result = syscall(call.number, a[0], a[1], a[2], a[3], a[4], a[5]);
    if (call.number == SYS_ptrace && result == 0) tracee = a[1];
    if (result > 20 && result < 100 && fcntl(result, F_GETFD) >= 0) newest = result;
    if (call.number == SYS_add_key && result > 0) keys[below(4)] = result;
    if (call.number == SYS_clone && result == 0) i = (i + CALLS * 9) / 10, state = ~state; // a child lives briefly
    ++*made;
  }
  return 0;
}

static void ignore(int signal) {}

static void put(const char *path, const char *format, int id) {
  int fd = open(path, O_WRONLY);
  dprintf(fd, format, id);
  close(fd);
}

// isolate gives the round every capability, and mounts and IPC objects of its own.
static void isolate(void) {
  int uid = getuid(), gid = getgid();
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWIPC)) err(UNREADY, "unshare");
  put("/proc/self/uid_map", "0 %d 1", uid), put("/proc/self/setgroups", "deny", 0), put("/proc/self/gid_map", "0 %d 1", gid);
  if (mount("none", "/tmp", "tmpfs", 0, "size=8m") || chdir("/tmp")) err(UNREADY, "mount");
  mkdir("a", 0777), mkdir("a/a", 0777), mkdir("c", 0777);
  setrlimit(RLIMIT_CORE, &(struct rlimit){1 << 16, 1 << 16});
}

// play starts with one file of each kind, and a timer that ends every wait.
static void play(uint64_t seed) {
  int pair[2];
  first = getpid(), theme = &themes[seed % THEMES];
  if (theme != themes) isolate();
  close_range(0, ~0U, 0);
  setpgid(0, 0);
  mmap(arena, ARENA, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  open(".", O_RDONLY), open("b", O_CREAT | O_RDWR, 0666), memfd_create("m", MFD_ALLOW_SEALING);
  eventfd(1, 0), epoll_create1(0), timerfd_create(CLOCK_MONOTONIC, 0);
  if (pipe(pair) || pipe(pair)) _exit(1);
  socketpair(AF_UNIX, SOCK_STREAM, 0, pair), socketpair(AF_UNIX, SOCK_DGRAM, 0, pair);
  int master = posix_openpt(O_RDWR);
  unlockpt(master), open(ptsname(master), O_RDWR);
  struct sockaddr_in here = {AF_INET, htons(5000), {htonl(INADDR_LOOPBACK)}};
  int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), client = socket(AF_INET, SOCK_STREAM, 0);
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
  if (!bind(listener, (void *)&here, sizeof here) && !listen(listener, 4) && !connect(client, (void *)&here, sizeof here)) accept(listener, 0, 0);
  socket(AF_INET6, SOCK_DGRAM, 0), socket(AF_NETLINK, SOCK_RAW, 0), inotify_init1(0);
  for (int signal = 1; signal < NSIG; signal++)
    if (signal != SIGSEGV && signal != SIGBUS) sigaction(signal, &(struct sigaction){.sa_handler = ignore}, 0);
  if (fork() == 0) seed = ~seed;
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, 0);
  pthread_t thread;
  for (uint64_t i = 1; i < THREADS; i++) pthread_create(&thread, 0, work, (void *)(seed * THREADS + i));
  work((void *)(seed * THREADS));
  _exit(0);
}

// reopen undoes what a round may have done to a folder that the next one needs.
static void reopen(const char *path, mode_t mode) {
  struct stat now;
  if (!stat(path, &now) && (now.st_mode & 0111) != 0111 && (chown(path, getuid(), getgid()) || chmod(path, mode))) err(1, "%s", path);
}

int main(int argc, char **argv) {
  struct utsname system;
  if (argc != 3 || uname(&system) || !strstr(system.release, "redoubt") || getpid() != 1) {
    fputs("usage: redoubt do -- random SEED ROUNDS\n", stderr);
    return 2;
  }
  made = mmap(0, sizeof *made, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (chdir("/tmp")) return 1;
  for (long round = 0; round < atol(argv[2]); round++) {
    reopen("/", 0755), reopen("/tmp", 01777);
    long before = *made;
    pid_t child = fork();
    if (child == 0) play(atol(argv[1]) << 20 | round);
    // A round ends once it has begun and then stalled.
    for (siginfo_t ended = {0}; *made == before && !ended.si_pid; usleep(1000)) waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT);
    for (long seen = -1; seen != *made; usleep(30000)) seen = *made;
    kill(-1, SIGKILL);
    for (int status; waitpid(-1, &status, __WALL) > 0;)
      if (WIFEXITED(status) && WEXITSTATUS(status) == UNREADY) return 1;
  }
  printf("%ld\n", *made);
}
