// Process groups, sessions, and stopping and continuing.
#include "check.h"
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

static int wait_with(pid_t pid, int flags) {
  int status;
  EQ(waitpid(pid, &status, flags), pid);
  return status;
}

static void wait_for_eof(int fds[2]) {
  char c;
  close(fds[1]);
  EQ(read(fds[0], &c, 1), 0);
}

static sigset_t block(int sig) {
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, sig);
  OK(sigprocmask(SIG_BLOCK, &set, NULL));
  return set;
}

TEST(setsid_needs_a_process_that_leads_no_group) {
  EQ(wait_for(IN_CHILD(OK(setpgid(0, 0)); EQ(getpgrp(), getpid()); FAILS(setsid(), EPERM))), 0);
  EQ(setsid(), getpid());
  EQ(getsid(0), getpid()), EQ(getpgid(0), getpid());
  FAILS(setpgid(0, 0), EPERM);
  FAILS(getsid(INT32_MAX), ESRCH);
}

TEST(setpgid_has_limits) {
  int hold[2], ready[2];
  OK(pipe(hold)), OK(pipe2(ready, O_CLOEXEC));
  pid_t plain = IN_CHILD(close(ready[1]); wait_for_eof(hold));
  pid_t alone = IN_CHILD(OK(setsid()); close(ready[1]); wait_for_eof(hold));
  pid_t execed = IN_CHILD(dup2(hold[0], 0); close(hold[1]); execl("/bin/cat", "cat", NULL));
  wait_for_eof(ready);
  FAILS(setpgid(plain, -1), EINVAL);
  FAILS(setpgid(getppid(), 0), ESRCH);
  FAILS(setpgid(alone, 0), EPERM);
  FAILS(setpgid(plain, alone), EPERM);
  FAILS(setpgid(execed, 0), EACCES);
  OK(setpgid(plain, 0));
  OK(setpgid(0, plain));
  EQ(getpgrp(), plain);
}

TEST(a_group_signal_reaches_every_member) {
  pid_t first = IN_CHILD(pause()), second = IN_CHILD(pause());
  OK(setpgid(first, first)), OK(setpgid(second, first));
  OK(kill(-first, SIGTERM));
  EQ(wait_for(first), SIGTERM), EQ(wait_for(second), SIGTERM);
  FAILS(kill(-first, 0), ESRCH);
}

TEST(fork_cannot_outrun_a_group_kill) {
  OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
  for (int round = 0; round < 10; round++) {
    pid_t forker = IN_CHILD(setpgid(0, 0); for (int i = 0; i < 20; i++) IN_CHILD(pause()); pause());
    OK(setpgid(forker, forker));
    usleep(300 * round);
    OK(kill(-forker, SIGTERM));
    while (wait(NULL) > 0) {}
    EQ(errno, ECHILD);
  }
}

TEST(each_stop_and_continuation_is_reported_once) {
  sigset_t set = block(SIGCHLD);
  siginfo_t info;
  pid_t child = IN_CHILD(for (;;) pause());
  OK(kill(child, SIGSTOP));
  EQ(sigwaitinfo(&set, &info), SIGCHLD);
  EQ(info.si_code, CLD_STOPPED), EQ(info.si_status, SIGSTOP), EQ(info.si_pid, child);
  EQ(waitpid(child, NULL, WNOHANG), 0);
  EQ(wait_with(child, WUNTRACED), W_STOPCODE(SIGSTOP));
  EQ(waitpid(child, NULL, WUNTRACED | WNOHANG), 0);
  OK(kill(child, SIGCONT));
  CHECK(WIFCONTINUED(wait_with(child, WCONTINUED)));
  EQ(waitpid(child, NULL, WCONTINUED | WNOHANG), 0);
  EQ(sigwaitinfo(&set, &info), SIGCHLD);
  EQ(info.si_code, CLD_CONTINUED), EQ(info.si_status, SIGCONT);
  OK(kill(child, SIGKILL));
  EQ(wait_for(child), SIGKILL);
}

TEST(nocldstop_silences_stops) {
  sigset_t set = block(SIGCHLD);
  OK(sigaction(SIGCHLD, &(struct sigaction){.sa_flags = SA_NOCLDSTOP}, NULL));
  pid_t child = IN_CHILD(raise(SIGSTOP));
  EQ(wait_with(child, WUNTRACED), W_STOPCODE(SIGSTOP));
  OK(kill(child, SIGKILL));
  siginfo_t info;
  EQ(sigwaitinfo(&set, &info), SIGCHLD);
  EQ(info.si_code, CLD_KILLED);
}

TEST(a_stopped_process_keeps_a_fatal_signal_for_later) {
  pid_t child = IN_CHILD(raise(SIGSTOP));
  EQ(wait_with(child, WUNTRACED), W_STOPCODE(SIGSTOP));
  OK(kill(child, SIGTERM));
  usleep(20000);
  EQ(waitpid(child, NULL, WNOHANG), 0);
  OK(kill(child, SIGCONT));
  EQ(wait_for(child), SIGTERM);
}

static _Noreturn void *spin(void *counter) {
  for (;;) __atomic_add_fetch((long *)counter, 1, __ATOMIC_RELAXED);
}

TEST(a_stop_halts_every_thread) {
  volatile long *counter = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  pid_t child = IN_CHILD(pthread_t t; for (int i = 0; i < 3; i++) pthread_create(&t, NULL, spin, (void *)counter); pause());
  for (int round = 0; round < 5; round++) {
    for (long before = *counter; *counter == before;) usleep(1000);
    OK(kill(child, SIGSTOP));
    EQ(wait_with(child, WUNTRACED), W_STOPCODE(SIGSTOP));
    long frozen = *counter;
    usleep(5000);
    EQ(*counter, frozen);
    OK(kill(child, SIGCONT));
  }
  OK(kill(child, SIGKILL));
  EQ(wait_for(child), SIGKILL);
}

TEST(a_sleep_survives_a_stop) {
  pid_t child = IN_CHILD(OK(nanosleep(&(struct timespec){0, 100000000}, NULL)));
  usleep(20000);
  OK(kill(child, SIGSTOP));
  int status = wait_with(child, WUNTRACED);
  if (WIFSTOPPED(status)) OK(kill(child, SIGCONT)), status = wait_for(child);
  EQ(status, 0);
}

TEST(stop_and_continue_cancel_each_other) {
  sigset_t pending;
  block(SIGTSTP), block(SIGCONT);
  raise(SIGTSTP), kill(getpid(), SIGCONT), sigpending(&pending);
  EQ(sigismember(&pending, SIGTSTP), 0), EQ(sigismember(&pending, SIGCONT), 1);
  raise(SIGTSTP), sigpending(&pending);
  EQ(sigismember(&pending, SIGTSTP), 1), EQ(sigismember(&pending, SIGCONT), 0);
}

TEST(sigtstp_stops_only_a_group_that_is_not_orphaned) {
  signal(SIGTSTP, SIG_DFL);
  EQ(wait_with(IN_CHILD(OK(setsid()); raise(SIGTSTP)), WUNTRACED), 0);
  pid_t child = IN_CHILD(OK(setpgid(0, 0)); raise(SIGTSTP));
  EQ(wait_with(child, WUNTRACED), W_STOPCODE(SIGTSTP));
  OK(kill(child, SIGCONT));
  EQ(wait_for(child), 0);
}

TEST(a_stopped_group_is_hung_up_when_it_is_orphaned) {
  signal(SIGHUP, SIG_DFL);
  OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
  EQ(wait_for(IN_CHILD(OK(setsid()); wait_with(IN_CHILD(OK(setpgid(0, 0)); raise(SIGSTOP)), WUNTRACED))), 0);
  int status;
  OK(wait(&status));
  EQ(status, SIGHUP);
}
