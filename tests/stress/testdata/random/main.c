// This program makes random syscalls with plausible arguments, to look for a way
// to crash, hang or swell the Sentry. It runs only as a sandbox's first process.
//
// Each line of its input is the number of a round. That fixes each thread's
// choices, but not how the threads interleave. Once nothing is left of the round
// it answers with three totals: calls made, calls that succeeded, and different
// syscalls that have succeeded.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "arguments.h"
#include "calls.h"

enum { THREADS = 3, CALLS = 600, UNREADY = 77 };

// totals is in memory that all processes share.
static struct {
  _Atomic long made, succeeded;
  char worked[SYSCALLS];
} *totals;

// A round makes most of its calls from one theme, so that they build on each other.
static int (*theme)(int);
static __thread int remaining;

static void make(long number, long a[6]) {
  long result = syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
  latest = number, totals->made++;
  if (result == -1) return;
  totals->worked[number] = 1, totals->succeeded++;
  if (result > 20 && result < 100 && fcntl(result, F_GETFD) >= 0) newest = result;
  if (number == SYS_ptrace && result == 0) tracee = a[1];
  if (number == SYS_add_key) keys[below(4)] = result;
  if ((number == SYS_clone || number == SYS_clone3 || number == SYS_fork) && result == 0) remaining /= 32, state = ~state; // a child lives briefly
}

static void *work(void *seed) {
  state = (uint64_t)seed;
  char *place = arena + (2 + (uint64_t)seed % THREADS) * (1L << 32);
  scratch = mmap(place, SCRATCH, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  for (remaining = CALLS; remaining > 0 && scratch == place; remaining--) {
    // Only a round that is cut off from this program's first process may be wild.
    int (*from)(int) = below(8) || theme == general ? theme : themes[below(THEMES)];
    from(below(from(NONE)));
  }
  return 0;
}

static void ignore(int signal) {}

static void put(const char *path, const char *format, int id) {
  int fd = open(path, O_WRONLY);
  dprintf(fd, format, id);
  close(fd);
}

static void limit(int resource, long value) { setrlimit(resource, &(struct rlimit){value, value}); }

// isolate gives the round every capability, and namespaces of its own. It returns
// in the second process there, since the first would ignore most signals.
static void isolate(void) {
  int uid = getuid(), gid = getgid(), status;
  setsid();
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWNET | CLONE_NEWPID)) err(UNREADY, "unshare");
  put("/proc/self/uid_map", "0 %d 1", uid), put("/proc/self/setgroups", "deny", 0), put("/proc/self/gid_map", "0 %d 1", gid);
  if (mount("none", "/tmp", "tmpfs", 0, "size=8m") || chdir("/tmp")) err(UNREADY, "mount /tmp");
  mkdir("a", 0777), mkdir("a/a", 0777), mkdir("c", 0777);
  if (ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP})) err(UNREADY, "loopback");
  if (fork()) _exit(wait(&status) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 0);
  if (mount("none", "/proc", "proc", 0, 0)) err(UNREADY, "mount /proc");
  close_range(0, ~0U, 0);
  if (fork()) {
    while (waitpid(-1, 0, __WALL) > 0) continue;
    _exit(0);
  }
}

static void open_one_of_each(void) {
  int pair[2];
  close_range(0, ~0U, 0);
  open(".", O_RDONLY), open("b", O_CREAT | O_RDWR, 0666), memfd_create("m", MFD_ALLOW_SEALING);             // 0 to 2
  eventfd(1, 0), epoll_create1(0), timerfd_create(CLOCK_MONOTONIC, 0);                                      // 3 to 5
  if (pipe(pair) || pipe(pair)) _exit(UNREADY);                                                             // 6 to 9
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, pair) || socketpair(AF_UNIX, SOCK_DGRAM, 0, pair)) _exit(UNREADY); // 10 to 13
  int master = posix_openpt(O_RDWR);                                                                        // 14 and 15
  unlockpt(master), open(ptsname(master), O_RDWR);
  struct sockaddr_in here = {AF_INET, htons(5000), {htonl(INADDR_LOOPBACK)}};
  int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), client = socket(AF_INET, SOCK_STREAM, 0); // 16 to 18
  setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
  if (!bind(listener, (void *)&here, sizeof here) && !listen(listener, 4) && !connect(client, (void *)&here, sizeof here)) accept(listener, 0, 0);
  socket(AF_INET6, SOCK_DGRAM, 0), socket(AF_NETLINK, SOCK_RAW, 0), inotify_init1(0);                       // 19 to 21
}

// play has two processes make calls, with a timer that ends every wait.
static void play(uint64_t round) {
  theme = themes[round % THEMES];
  limit(RLIMIT_CORE, 1 << 16), limit(RLIMIT_AS, 256 << 20);
  if (theme != general) isolate(), limit(RLIMIT_FSIZE, 64 << 20);
  first = getpid();
  setpgid(0, 0);
  mmap(arena, ARENA, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  open_one_of_each();
  for (int signal = 1; signal < NSIG; signal++)
    if (signal != SIGSEGV && signal != SIGBUS) sigaction(signal, &(struct sigaction){.sa_handler = ignore}, 0);
  uint64_t seed = (2 * round + (fork() == 0)) * THREADS;
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, 0);
  pthread_t thread;
  for (int i = 1; i < THREADS; i++) pthread_create(&thread, 0, work, (void *)(seed + i));
  work((void *)seed);
  _exit(0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
  if (place->level > 0) remove(path);
  return 0;
}

// reopen undoes what a round may have done to a folder that the next one needs.
static void reopen(const char *path, mode_t mode) {
  struct stat now;
  if (!stat(path, &now) && (now.st_mode & 0777) != (mode & 0777) && (chown(path, getuid(), getgid()) || chmod(path, mode))) err(1, "%s", path);
}

static int has_ended(pid_t child) {
  siginfo_t ended = {0};
  return waitid(P_PID, child, &ended, WEXITED | WNOHANG | WNOWAIT) || ended.si_pid;
}

// supervise ends a round once its first process has, or it has begun and then stalled.
static void supervise(uint64_t round) {
  enum { STALL_MS = 20 };
  long before = totals->made, seen = before;
  pid_t child = fork();
  if (child < 0) err(1, "fork");
  if (child == 0) play(round);
  for (int idle = 0; idle < STALL_MS && !has_ended(child); usleep(1000)) {
    idle = seen == totals->made && seen != before ? idle + 1 : 0;
    seen = totals->made;
  }
  kill(-1, SIGKILL);
  for (int status; waitpid(-1, &status, __WALL) > 0;)
    if (WIFEXITED(status) && WEXITSTATUS(status) == UNREADY) errx(1, "round %lu could not start", round);
  reopen("/", 0755), reopen("/tmp", 01777);
  nftw("/tmp/", remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

int main(void) {
  struct utsname system;
  if (uname(&system) || !strstr(system.release, "redoubt") || getpid() != 1) errx(2, "this program runs only as the first process of a sandbox");
  totals = mmap(0, sizeof *totals, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (chdir("/tmp")) err(1, "/tmp");
  for (uint64_t round; scanf("%lu", &round) == 1;) {
    supervise(round);
    int kinds = 0;
    for (int i = 0; i < SYSCALLS; i++) kinds += totals->worked[i];
    dprintf(1, "%ld %ld %d\n", totals->made, totals->succeeded, kinds);
  }
}
