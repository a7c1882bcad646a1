// Sending, queueing, blocking and waiting for signals, and restarting syscalls.
#include "check.h"
#include <poll.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <time.h>

static volatile sig_atomic_t calls;
static siginfo_t seen[64];
static sigset_t mask_in_handler;

static void record(int sig, siginfo_t *info, void *context) {
  seen[calls++ % 64] = *info;
  sigprocmask(SIG_BLOCK, NULL, &mask_in_handler);
}

static void catch(int sig, int flags) {
  OK(sigaction(sig, &(struct sigaction){.sa_sigaction = record, .sa_flags = SA_SIGINFO | flags}, NULL));
}

static sigset_t change(int how, int sig) {
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, sig);
  OK(sigprocmask(how, &set, NULL));
  return set;
}

static int blocked(int sig) {
  sigset_t set;
  OK(sigprocmask(SIG_BLOCK, NULL, &set));
  return sigismember(&set, sig);
}

static int pending(int sig) {
  sigset_t set;
  OK(sigpending(&set));
  return sigismember(&set, sig);
}

static void tick_every(int microseconds) {
  OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL));
}

TEST(a_handler_learns_the_sender) {
  catch(SIGUSR1, 0);
  OK(kill(getpid(), SIGUSR1)), OK(raise(SIGUSR1));
  EQ(calls, 2);
  EQ(seen[0].si_code, SI_USER), EQ(seen[0].si_pid, getpid()), EQ(seen[0].si_uid, getuid());
  EQ(seen[1].si_code, SI_TKILL), EQ(seen[1].si_signo, SIGUSR1);
}

TEST(bad_arguments_are_refused) {
  uint64_t set = 0;
  FAILS(kill(getpid(), 65), EINVAL), FAILS(kill(getpid(), -1), EINVAL);
  FAILS(syscall(SYS_tgkill, getppid(), gettid(), 0), ESRCH), FAILS(syscall(SYS_tkill, 0, 0), EINVAL);
  FAILS(sigaction(SIGKILL, &(struct sigaction){}, NULL), EINVAL), OK(sigaction(SIGKILL, NULL, &(struct sigaction){}));
  FAILS(syscall(SYS_rt_sigaction, 0, NULL, NULL, 8), EINVAL), FAILS(syscall(SYS_rt_sigaction, SIGINT, 1, NULL, 8), EFAULT);
  FAILS(syscall(SYS_rt_sigprocmask, 9, &set, NULL, 8), EINVAL), FAILS(syscall(SYS_rt_sigprocmask, 0, &set, NULL, 16), EINVAL);
  FAILS(syscall(SYS_rt_sigtimedwait, &set, NULL, &(struct timespec){0, 1000000000}, 8), EINVAL);
  FAILS(syscall(SYS_rt_sigqueueinfo, getppid(), 0, &(siginfo_t){.si_code = SI_KERNEL}), EPERM);
}

TEST(default_actions) {
  for (int sig = 1; sig <= SIGRTMAX; sig++) {
    if (sig == SIGSTOP || sig == SIGTSTP || sig == SIGTTIN || sig == SIGTTOU || (sig > 31 && sig < SIGRTMIN)) continue;
    int harmless = sig == SIGCHLD || sig == SIGCONT || sig == SIGURG || sig == SIGWINCH;
    EQ(wait_for(IN_CHILD(setrlimit(RLIMIT_CORE, &(struct rlimit){}); signal(sig, SIG_DFL); raise(sig))) & 0x7f, harmless ? 0 : sig);
  }
}

TEST(kill_and_stop_cannot_be_blocked) {
  change(SIG_BLOCK, SIGKILL), change(SIG_BLOCK, SIGSTOP);
  EQ(blocked(SIGKILL), 0), EQ(blocked(SIGSTOP), 0);
}

TEST(flags_shape_the_handlers_mask) {
  struct sigaction a = {.sa_sigaction = record, .sa_flags = SA_SIGINFO};
  sigaddset(&a.sa_mask, SIGUSR2);
  OK(sigaction(SIGUSR1, &a, NULL)), raise(SIGUSR1);
  EQ(sigismember(&mask_in_handler, SIGUSR1), 1), EQ(sigismember(&mask_in_handler, SIGUSR2), 1);
  EQ(blocked(SIGUSR1), 0), EQ(blocked(SIGUSR2), 0);
  catch(SIGUSR1, SA_NODEFER | SA_RESETHAND), raise(SIGUSR1);
  EQ(sigismember(&mask_in_handler, SIGUSR1), 0);
  CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL);
}

TEST(standard_signals_merge_and_real_time_ones_queue) {
  catch(SIGUSR1, 0), catch(SIGRTMIN, 0), change(SIG_BLOCK, SIGUSR1), change(SIG_BLOCK, SIGRTMIN);
  for (int i = 0; i < 5; i++) OK(kill(getpid(), SIGUSR1)), OK(sigqueue(getpid(), SIGRTMIN, (union sigval){i}));
  change(SIG_UNBLOCK, SIGRTMIN);
  EQ(calls, 5);
  for (int i = 0; i < 5; i++) EQ(seen[i].si_int, i), EQ(seen[i].si_code, SI_QUEUE);
  change(SIG_UNBLOCK, SIGUSR1);
  EQ(calls, 6);
}

TEST(lower_signals_are_taken_first) {
  sigset_t all;
  sigfillset(&all), sigprocmask(SIG_BLOCK, &all, NULL);
  int sent[] = {SIGRTMIN + 1, SIGRTMIN, SIGUSR2, SIGINT, SIGSEGV};
  for (int i = 0; i < 5; i++) OK(kill(getpid(), sent[i]));
  for (int i = 4; i >= 0; i--) EQ(sigwaitinfo(&all, NULL), sent[i]);
}

TEST(the_queue_is_bounded) {
  OK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}));
  sigset_t set = change(SIG_BLOCK, SIGRTMIN);
  FAILS(sigqueue(getpid(), SIGRTMIN, (union sigval){}), EAGAIN);
  OK(kill(getpid(), SIGRTMIN));
  siginfo_t info;
  EQ(sigwaitinfo(&set, &info), SIGRTMIN);
  EQ(info.si_pid, 0);
}

TEST(ignoring_a_signal_discards_it) {
  change(SIG_BLOCK, SIGUSR1), raise(SIGUSR1);
  EQ(pending(SIGUSR1), 1);
  EQ(wait_for(IN_CHILD(EQ(pending(SIGUSR1), 0); EQ(blocked(SIGUSR1), 1))), 0);
  signal(SIGUSR1, SIG_IGN);
  EQ(pending(SIGUSR1), 0);
  raise(SIGUSR1);
  EQ(pending(SIGUSR1), 1);
}

TEST(exec_resets_handlers_and_keeps_the_rest) {
  EQ(wait_for(IN_CHILD(catch(SIGUSR1, 0); execl("/bin/sh", "sh", "-c", "kill -USR1 $$", NULL))), SIGUSR1);
  EQ(wait_for(IN_CHILD(signal(SIGUSR1, SIG_IGN); execl("/bin/sh", "sh", "-c", "kill -USR1 $$; exit 4", NULL))), 0x400);
}

TEST(a_busy_loop_is_interrupted) {
  catch(SIGALRM, 0), tick_every(1000);
  while (calls < 10) {}
  EQ(seen[0].si_signo, SIGALRM);
}

static int channel[2];
static void write_on_third_call(int sig) {
  if (++calls == 3) EQ(write(channel[1], "x", 1), 1);
}

TEST(sa_restart_decides_whether_read_restarts) {
  char c;
  OK(pipe(channel));
  catch(SIGALRM, 0), tick_every(2000);
  FAILS(read(channel[0], &c, 1), EINTR);
  tick_every(0), calls = 0;
  OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = write_on_third_call, .sa_flags = SA_RESTART}, NULL));
  tick_every(2000);
  EQ(read(channel[0], &c, 1), 1);
}

TEST(sleeps_never_restart_after_a_handler) {
  catch(SIGALRM, SA_RESTART), tick_every(2000);
  FAILS(pause(), EINTR);
  FAILS(poll(NULL, 0, -1), EINTR);
  FAILS(nanosleep(&(struct timespec){100}, NULL), EINTR);
  sigset_t set = change(SIG_BLOCK, SIGUSR1);
  FAILS(sigwaitinfo(&set, NULL), EINTR);
  FAILS(syscall(SYS_restart_syscall), EINTR);
}

TEST(fork_gets_through_a_stream_of_signals) {
  catch(SIGALRM, 0), tick_every(500);
  for (int i = 0; i < 30; i++) EQ(wait_for(IN_CHILD()), 0);
}

TEST(a_temporary_mask_lasts_through_the_handler) {
  sigset_t during;
  sigemptyset(&during), sigaddset(&during, SIGUSR2);
  catch(SIGUSR1, 0), change(SIG_BLOCK, SIGUSR1);
  int epoll = OK(epoll_create1(0));
  for (int way = 0; way < 3; way++) {
    raise(SIGUSR1);
    if (way == 0) FAILS(sigsuspend(&during), EINTR);
    if (way == 1) FAILS(ppoll(NULL, 0, NULL, &during), EINTR);
    if (way == 2) FAILS(epoll_pwait(epoll, &(struct epoll_event){}, 1, -1, &during), EINTR);
    EQ(calls, way + 1), EQ(sigismember(&mask_in_handler, SIGUSR2), 1);
    EQ(blocked(SIGUSR1), 1), EQ(blocked(SIGUSR2), 0);
  }
}

TEST(a_ppoll_that_succeeds_leaves_the_signal_pending) {
  sigset_t none;
  sigemptyset(&none), OK(pipe(channel));
  catch(SIGUSR1, 0), change(SIG_BLOCK, SIGUSR1), raise(SIGUSR1);
  EQ(ppoll(&(struct pollfd){channel[1], POLLOUT}, 1, NULL, &none), 1);
  EQ(calls, 0), EQ(pending(SIGUSR1), 1);
}

TEST(sigtimedwait_times_out_or_wakes) {
  sigset_t set = change(SIG_BLOCK, SIGUSR1);
  FAILS(sigtimedwait(&set, NULL, &(struct timespec){}), EAGAIN);
  FAILS(sigtimedwait(&set, NULL, &(struct timespec){0, 5000000}), EAGAIN);
  pid_t child = IN_CHILD(usleep(10000); kill(getppid(), SIGUSR1));
  siginfo_t info;
  EQ(sigtimedwait(&set, &info, &(struct timespec){INT64_MAX}), SIGUSR1);
  EQ(info.si_pid, child);
}

TEST(signalfd_reads_signals) {
  sigset_t set = change(SIG_BLOCK, SIGRTMIN);
  int fd = OK(signalfd(-1, &set, SFD_NONBLOCK));
  struct signalfd_siginfo got[3];
  FAILS(read(fd, got, sizeof got), EAGAIN);
  FAILS(read(fd, got, 127), EINVAL);
  for (int i = 0; i < 2; i++) OK(sigqueue(getpid(), SIGRTMIN, (union sigval){10 + i}));
  EQ(poll(&(struct pollfd){fd, POLLIN}, 1, 0), 1);
  EQ(read(fd, got, sizeof got), 2 * sizeof got[0]);
  EQ(got[1].ssi_signo, SIGRTMIN), EQ(got[1].ssi_int, 11), EQ(got[1].ssi_pid, getpid()), EQ(got[1].ssi_code, SI_QUEUE);

  set = change(SIG_BLOCK, SIGCHLD);
  EQ(signalfd(fd, &set, 0), fd), OK(fcntl(fd, F_SETFL, 0));
  pid_t child = IN_CHILD(usleep(10000); _exit(6));
  EQ(read(fd, got, sizeof got), sizeof got[0]);
  EQ(got[0].ssi_pid, child), EQ(got[0].ssi_status, 6), EQ(got[0].ssi_code, CLD_EXITED);
  FAILS(signalfd(2, &set, 0), EINVAL);
}

TEST(a_signalfd_sends_no_sigio) {
  sigset_t set = change(SIG_BLOCK, SIGUSR1);
  int fd = OK(signalfd(-1, &set, 0));
  OK(fcntl(fd, F_SETOWN, getpid())), OK(fcntl(fd, F_SETFL, O_ASYNC));
  OK(raise(SIGUSR1));
  EQ(poll(&(struct pollfd){fd, POLLIN}, 1, 0), 1);
}

TEST(an_inherited_signalfd_reports_the_childs_signals) {
  sigset_t set = change(SIG_BLOCK, SIGALRM);
  int fd = OK(signalfd(-1, &set, 0));
  EQ(wait_for(IN_CHILD({
    struct signalfd_siginfo got;
    int epoll = OK(epoll_create1(0));
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN}));
    tick_every(5000);
    EQ(read(fd, &got, sizeof got), sizeof got);
    EQ(poll(&(struct pollfd){fd, POLLIN}, 1, 5000), 1);
    EQ(read(fd, &got, sizeof got), sizeof got);
    EQ(epoll_wait(epoll, &(struct epoll_event){}, 1, 5000), 1);
  })), 0);
}

static void do_nothing(int sig) {}

TEST(reaches_a_child_that_has_not_run_yet) {
  sigset_t term = {{1 << (SIGTERM - 1)}};
  OK(sigaction(SIGWINCH, &(struct sigaction){.sa_handler = do_nothing}, 0));
  OK(sigprocmask(SIG_UNBLOCK, &term, 0));
  for (int i = 0; i < 200; i++) {
    pid_t child = IN_CHILD(for (;;));
    for (int j = 0; j < i % 4; j++) OK(kill(child, SIGWINCH));
    OK(kill(child, SIGTERM));
    EQ(wait_for(child), SIGTERM);
  }
}
