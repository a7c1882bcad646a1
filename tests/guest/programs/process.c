// Making processes, their ends, and waiting for them.
#include "check.h"
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/times.h>
#include <time.h>

static char stack[1 << 16] __attribute__((aligned(16)));
#define STACK_TOP (stack + sizeof stack)

static sigset_t block(int sig) {
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, sig);
  OK(sigprocmask(SIG_BLOCK, &set, NULL));
  return set;
}

static void wait_for_eof(int fds[2]) {
  char c;
  close(fds[1]);
  EQ(read(fds[0], &c, 1), 0);
}

static int succeed(void *unused) { return 0; }

TEST(fork_copies_memory_and_sets_ids) {
  static int value = 1;
  pid_t parent = getpid();
  EQ(wait_for(IN_CHILD(EQ(getppid(), parent); CHECK(getpid() != parent); EQ(gettid(), getpid()); value = 2; _exit(0x142))), 0x4200);
  EQ(value, 1);
}

TEST(fork_copies_the_rounding_mode) {
  __builtin_ia32_ldmxcsr(0x7f80);
  EQ(wait_for(IN_CHILD(EQ(__builtin_ia32_stmxcsr(), 0x7f80))), 0);
}

TEST(vfork_shares_memory_and_holds_the_parent) {
  static volatile int value;
  pid_t child = vfork();
  if (child == 0) usleep(20000), value = 7, _exit(3);
  EQ(value, 7);
  EQ(wait_for(child), 0x300);
}

TEST(exec_frees_a_vfork_parent) {
  int fds[2];
  OK(pipe(fds));
  pid_t child = vfork();
  if (child == 0) dup2(fds[0], 0), close(fds[1]), execl("/bin/cat", "cat", NULL), _exit(1);
  close(fds[1]);
  EQ(wait_for(child), 0);
}

TEST(a_fatal_signal_ends_a_vfork_parent) {
  int fds[2];
  OK(pipe(fds));
  pid_t parent = IN_CHILD(if (vfork() == 0) { kill(getppid(), SIGTERM); wait_for_eof(fds); _exit(0); });
  EQ(wait_for(parent), SIGTERM);
}

TEST(wait_checks_its_arguments) {
  siginfo_t info;
  FAILS(wait(NULL), ECHILD);
  FAILS(waitpid(getpid(), NULL, 0), ECHILD);
  FAILS(waitpid(-1, NULL, WEXITED), EINVAL);
  FAILS(waitpid(INT32_MIN, NULL, 0), ESRCH);
  FAILS(waitid(P_ALL, 0, &info, WNOHANG), EINVAL);
  FAILS(waitid(P_PID, 0, &info, WEXITED), EINVAL);
  FAILS(waitid(99, 0, &info, WEXITED), EINVAL);
}

TEST(waitid_can_peek) {
  int fds[2];
  OK(pipe(fds));
  pid_t child = IN_CHILD(wait_for_eof(fds); _exit(5));
  siginfo_t info = {.si_pid = 1};
  OK(waitid(P_PID, child, &info, WEXITED | WNOHANG));
  EQ(info.si_pid, 0);
  close(fds[1]);
  OK(waitid(P_ALL, 0, &info, WEXITED | WNOWAIT));
  EQ(info.si_signo, SIGCHLD), EQ(info.si_code, CLD_EXITED), EQ(info.si_pid, child);
  EQ(info.si_status, 5), EQ(info.si_uid, getuid());
  OK(kill(child, 0));
  EQ(wait_for(child), 0x500);
  FAILS(kill(child, 0), ESRCH);
}

TEST(wait_selects_by_group) {
  pid_t other = IN_CHILD(OK(setpgid(0, 0)));
  siginfo_t info;
  OK(waitid(P_PID, other, &info, WEXITED | WNOWAIT));
  FAILS(waitpid(0, NULL, 0), ECHILD);
  pid_t same = IN_CHILD();
  EQ(waitpid(0, NULL, 0), same);
  EQ(waitpid(-other, NULL, 0), other);
}

TEST(a_child_with_another_exit_signal_needs_wclone) {
  sigset_t set = block(SIGUSR1);
  pid_t child = OK(clone(succeed, STACK_TOP, SIGUSR1, NULL));
  FAILS(waitpid(child, NULL, 0), ECHILD);
  EQ(waitpid(child, NULL, __WCLONE), child);
  EQ(sigwaitinfo(&set, NULL), SIGUSR1);
}

TEST(sigchld_describes_the_end) {
  sigset_t set = block(SIGCHLD);
  pid_t child = IN_CHILD(raise(SIGTERM));
  siginfo_t info;
  EQ(sigwaitinfo(&set, &info), SIGCHLD);
  EQ(info.si_code, CLD_KILLED), EQ(info.si_pid, child), EQ(info.si_status, SIGTERM);
}

static volatile sig_atomic_t signals;
static void count(int sig) { signals++; }

TEST(unwanted_children_leave_no_zombie) {
  signal(SIGCHLD, SIG_IGN);
  IN_CHILD(usleep(10000));
  FAILS(wait(NULL), ECHILD);
  OK(sigaction(SIGCHLD, &(struct sigaction){.sa_handler = count, .sa_flags = SA_NOCLDWAIT}, NULL));
  IN_CHILD(usleep(10000));
  FAILS(wait(NULL), ECHILD);
  EQ(signals, 1);
}

TEST(a_childs_own_sigchld_does_not_interrupt_its_wait) {
  OK(sigaction(SIGCHLD, &(struct sigaction){.sa_handler = count}, NULL));
  for (int i = 0; i < 50; i++) {
    pid_t child = IN_CHILD();
    EQ(waitpid(child, NULL, 0), child);
  }
}

TEST(a_subreaper_adopts_orphans) {
  int fds[2], on = 0;
  OK(pipe(fds));
  OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
  OK(prctl(PR_GET_CHILD_SUBREAPER, &on));
  EQ(on, 1);
  pid_t reaper = getpid();
  EQ(wait_for(IN_CHILD(IN_CHILD(wait_for_eof(fds); _exit(getppid() == reaper ? 9 : 1)))), 0);
  close(fds[1]);
  int status;
  OK(wait(&status));
  EQ(status, 0x900);
}

TEST(the_death_signal_follows_the_parents_exit) {
  int fds[2], status;
  OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
  FAILS(prctl(PR_SET_PDEATHSIG, 65), EINVAL);
  EQ(wait_for(IN_CHILD(OK(pipe(fds)); IN_CHILD(OK(prctl(PR_SET_PDEATHSIG, SIGUSR2)); close(fds[1]); pause()); wait_for_eof(fds))), 0);
  OK(wait(&status));
  EQ(status, SIGUSR2);
}

TEST(clone_parent_makes_a_sibling) {
  EQ(wait_for(IN_CHILD(OK(clone(succeed, STACK_TOP, CLONE_PARENT | SIGCHLD, NULL)); FAILS(wait(NULL), ECHILD))), 0);
  OK(wait(NULL));
}

static int change_shared_state(void *fd) {
  signal(SIGUSR1, SIG_IGN), umask(0123), close(*(int *)fd);
  return 0;
}

TEST(clone_shares_only_what_it_is_told_to) {
  int fd = OK(dup(2));
  umask(0);
  EQ(wait_for(OK(clone(change_shared_state, STACK_TOP, CLONE_VM | SIGCHLD, &fd))), 0);
  OK(fcntl(fd, F_GETFD)), EQ(umask(0), 0), CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL);
  EQ(wait_for(OK(clone(change_shared_state, STACK_TOP, CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | SIGCHLD, &fd))), 0);
  FAILS(fcntl(fd, F_GETFD), EBADF), EQ(umask(0), 0123), CHECK(signal(SIGUSR1, SIG_DFL) == SIG_IGN);
}

static int unshare_then_change(void *fd) { return unshare(CLONE_FS | CLONE_FILES) || change_shared_state(fd); }

TEST(unshare_ends_sharing) {
  int fd = OK(dup(2));
  umask(0);
  EQ(wait_for(OK(clone(unshare_then_change, STACK_TOP, CLONE_FS | CLONE_FILES | SIGCHLD, &fd))), 0);
  OK(fcntl(fd, F_GETFD)), EQ(umask(0), 0);
}

TEST(clone_rejects_flags_that_conflict) {
  FAILS(clone(succeed, STACK_TOP, CLONE_SIGHAND, NULL), EINVAL);
  FAILS(clone(succeed, STACK_TOP, CLONE_THREAD | CLONE_VM, NULL), EINVAL);
  FAILS(clone(succeed, STACK_TOP, CLONE_FS | CLONE_NEWNS, NULL), EINVAL);
}

TEST(clone3_checks_its_arguments_and_stores_ids) {
  struct {
    struct clone_args a;
    uint64_t newer[8];
  } big = {.newer[7] = 1};
  FAILS(syscall(SYS_clone3, &big, 8), EINVAL);
  FAILS(syscall(SYS_clone3, &big, sizeof big), E2BIG);
  FAILS(syscall(SYS_clone3, NULL, sizeof big.a), EFAULT);
  FAILS(syscall(SYS_clone3, &(struct clone_args){.exit_signal = 65}, sizeof big.a), EINVAL);
  FAILS(syscall(SYS_clone3, &(struct clone_args){.stack_size = 4096}, sizeof big.a), EINVAL);

  static volatile pid_t in_parent, in_child;
  signal(SIGUSR1, count);
  pid_t child = OK(syscall(SYS_clone3, &(struct clone_args){
    .flags = CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CLEAR_SIGHAND, .exit_signal = SIGCHLD,
    .parent_tid = (uintptr_t)&in_parent, .child_tid = (uintptr_t)&in_child}, sizeof big.a));
  if (child == 0) _exit(in_child != getpid() || in_parent != 0 || signal(SIGUSR1, SIG_DFL) != SIG_DFL);
  EQ(in_parent, child), EQ(in_child, 0), EQ(wait_for(child), 0);
}

TEST(a_pidfd_follows_one_process) {
  int fd = -1;
  pid_t child = OK(syscall(SYS_clone3, &(struct clone_args){.flags = CLONE_PIDFD, .pidfd = (uintptr_t)&fd, .exit_signal = SIGCHLD},
                           sizeof(struct clone_args)));
  if (child == 0) for (;;) pause();
  EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
  siginfo_t info;
  FAILS(waitid(P_PIDFD, OK(syscall(SYS_pidfd_open, child, O_NONBLOCK)), &info, WEXITED), EAGAIN);
  struct pollfd p = {fd, POLLIN};
  EQ(poll(&p, 1, 0), 0);
  OK(syscall(SYS_pidfd_send_signal, fd, SIGTERM, NULL, 0));
  EQ(poll(&p, 1, -1), 1);
  OK(waitid(P_PIDFD, fd, &info, WEXITED));
  EQ(info.si_pid, child), EQ(info.si_status, SIGTERM);
  FAILS(syscall(SYS_pidfd_send_signal, fd, SIGTERM, NULL, 0), ESRCH);
  FAILS(syscall(SYS_pidfd_send_signal, 2, SIGTERM, NULL, 0), EBADF);
}

TEST(a_proc_directory_takes_signals_like_a_pidfd) {
  char path[32];
  pid_t child = IN_CHILD(pause());
  snprintf(path, sizeof path, "/proc/%d", child);
  int fd = OK(open(path, O_DIRECTORY));
  OK(syscall(SYS_pidfd_send_signal, fd, SIGTERM, NULL, 0));
  EQ(wait_for(child), SIGTERM);
  FAILS(syscall(SYS_pidfd_send_signal, fd, 0, NULL, 0), ESRCH);
  FAILS(syscall(SYS_pidfd_send_signal, OK(open("/proc", O_DIRECTORY)), 0, NULL, 0), EBADF);
}

TEST(pidfd_getfd_copies_a_descriptor) {
  int fds[2];
  OK(pipe(fds));
  pid_t child = IN_CHILD(wait_for_eof(fds); _exit(3));
  int pidfd = OK(syscall(SYS_pidfd_open, child, 0));
  close(fds[0]);
  int copy = OK(syscall(SYS_pidfd_getfd, pidfd, fds[0], 0));
  EQ(fcntl(copy, F_GETFD), FD_CLOEXEC);
  struct stat ours, theirs;
  OK(fstat(fds[1], &ours)), OK(fstat(copy, &theirs)), EQ(theirs.st_ino, ours.st_ino);
  FAILS(syscall(SYS_pidfd_getfd, pidfd, 999, 0), EBADF);
  close(fds[1]);
  EQ(wait_for(child), 0x300);
  FAILS(syscall(SYS_pidfd_getfd, pidfd, 0, 0), ESRCH);
}

TEST(rlimit_nproc_stops_fork) {
  if (getuid() == 0) OK(setuid(54321));
  OK(setrlimit(RLIMIT_NPROC, &(struct rlimit){1, 1}));
  FAILS(fork(), EAGAIN);
}

TEST(another_users_process_cannot_be_signalled) {
  if (getuid() != 0) FAILS(kill(INT32_MAX, 0), ESRCH);
  else EQ(wait_for(IN_CHILD(OK(setuid(54321)); FAILS(kill(getppid(), 0), EPERM); OK(kill(getppid(), SIGCONT)))), 0);
}

TEST(a_childs_time_counts_once_it_is_reaped) {
  pid_t child = IN_CHILD(while (clock() < CLOCKS_PER_SEC / 20) for (volatile int i = 0; i < 100000; i++););
  siginfo_t info;
  struct rusage own, all;
  OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
  OK(getrusage(RUSAGE_CHILDREN, &all));
  EQ(all.ru_utime.tv_usec + all.ru_stime.tv_usec, 0);
  OK(wait4(child, NULL, 0, &own));
  OK(getrusage(RUSAGE_CHILDREN, &all));
  CHECK(own.ru_utime.tv_usec + own.ru_stime.tv_usec >= 40000);
  CHECK(all.ru_utime.tv_usec + all.ru_stime.tv_usec >= 40000);
  struct tms t;
  OK(times(&t));
  CHECK(t.tms_cutime + t.tms_cstime >= 3);
  FAILS(getrusage(5, &all), EINVAL);
}

TEST(prctl_keeps_names_and_flags) {
  char name[16];
  OK(prctl(PR_SET_NAME, "a-name-that-is-too-long"));
  OK(prctl(PR_GET_NAME, name));
  STREQ(name, "a-name-that-is-");
  EQ(prctl(PR_GET_DUMPABLE), 1), OK(prctl(PR_SET_DUMPABLE, 0)), FAILS(prctl(PR_SET_DUMPABLE, 2), EINVAL);
  FAILS(prctl(PR_SET_NO_NEW_PRIVS, 0, 0, 0, 0), EINVAL), OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  OK(prctl(PR_SET_TIMERSLACK, 1234));
  EQ(wait_for(IN_CHILD(EQ(prctl(PR_GET_DUMPABLE), 0); EQ(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
                       EQ(prctl(PR_GET_TIMERSLACK), 1234))), 0);
  FAILS(prctl(9999, 0, 0, 0, 0), EINVAL);
}

TEST(arch_prctl_sets_the_gs_base) {
  enum { SET_GS = 0x1001, GET_GS = 0x1004 };
  static long word = 42;
  long got;
  OK(syscall(SYS_arch_prctl, SET_GS, &word));
  __asm__ volatile("mov %%gs:0, %0" : "=r"(got));
  EQ(got, 42);
  OK(syscall(SYS_arch_prctl, GET_GS, &got));
  EQ(got, &word);
  FAILS(syscall(SYS_arch_prctl, SET_GS, -4096L), EPERM);
}

TEST(unknown_syscalls_fail) {
  FAILS(syscall(9999), ENOSYS);
  FAILS(syscall(-1), ENOSYS);
  FAILS(syscall(0x40000000 | 9999), ENOSYS);
}
