// random SEED ROUNDS makes random syscalls with plausible arguments, to look
// for a way to crash or hang the Sentry. The seed fixes each thread's choices,
// but not how the threads interleave. It runs only as a sandbox's first process.
#define _GNU_SOURCE
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

// A shape has a letter for each argument: see argument.
#define CALL(name, shape) {SYS_##name, shape}
static const struct {
  long number;
  const char *shape;
} calls[] = {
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

enum { ARENA = 1 << 20, THREADS = 3, CALLS = 400 };
static char *const arena = (char *)0x200000000000; // alone, so that the memory calls harm nothing else
static _Atomic long *made;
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

static long argument(char letter) {
  switch (letter) {
    case 'a': return (long)address();
    case 'b': return below(8) ? (long)buffer() : argument('m');
    case 'c': return PICK(long, below(17), 36 + below(3), 1024 + below(12)); // for fcntl
    case 'd': return below(16) ? (long)below(24) : AT_FDCWD;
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
    case 't': return PICK(long, 0, getpid(), gettid(), getpid() + 1);
    case 'v': return (long)pieces();
  }
  return 0;
}

static void *work(void *seed) {
  state = (uint64_t)seed;
  for (int i = 0; i < CALLS; i++) {
    int which = below(sizeof calls / sizeof *calls);
    long a[6] = {0};
    for (int j = 0; calls[which].shape[j]; j++) {
      a[j] = argument(calls[which].shape[j]);
      // The kernel must not write past a small buffer.
      if (j > 0 && calls[which].shape[j - 1] == 'b' && (unsigned long)a[j] > 512) a[j - 1] = argument('m');
    }
    syscall(calls[which].number, a[0], a[1], a[2], a[3], a[4], a[5]);
    ++*made;
  }
  return 0;
}

static void ignore(int signal) {}

// play starts with one file of each kind, and a timer that ends every wait.
static void play(uint64_t seed) {
  int pair[2];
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
  socket(AF_INET6, SOCK_DGRAM, 0), socket(AF_NETLINK, SOCK_RAW, 0);
  for (int signal = 1; signal < NSIG; signal++)
    if (signal != SIGSEGV && signal != SIGBUS) sigaction(signal, &(struct sigaction){.sa_handler = ignore}, 0);
  if (fork() == 0) seed = ~seed;
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, 0);
  pthread_t thread;
  for (uint64_t i = 1; i < THREADS; i++) pthread_create(&thread, 0, work, (void *)(seed * THREADS + i));
  work((void *)(seed * THREADS));
  _exit(0);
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
    if (fork() == 0) play(atol(argv[1]) << 20 | round);
    for (long seen = -1; seen != *made; usleep(10000)) seen = *made;
    kill(-1, SIGKILL);
    while (wait(0) > 0) {
    }
  }
  printf("%ld\n", *made);
}
