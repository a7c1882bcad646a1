// Controlling terminals, foreground jobs, and the signals between them.
#include "check.h"
#include "terminal.h"

static void lead(void) {
  OK(setsid());
  OK(ioctl(replica, TIOCSCTTY, 0));
}

static void block(int sig) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, sig);
  OK(sigprocmask(SIG_BLOCK, &set, NULL));
}

// await_code waits for a blocked signal, and returns its si_code.
static int await_code(int sig) {
  sigset_t set;
  siginfo_t info;
  sigemptyset(&set);
  sigaddset(&set, sig);
  EQ(sigtimedwait(&set, &info, &(struct timespec){10}), sig);
  return info.si_code;
}

static void await(int sig) { EQ(await_code(sig), SI_KERNEL); }

// JOB runs statements in a new process group.
#define JOB(...)                                         \
  ({                                                     \
    pid_t job_ = IN_CHILD(OK(setpgid(0, 0)); __VA_ARGS__); \
    setpgid(job_, job_);                                 \
    job_;                                                \
  })

static int stop_signal(pid_t pid) {
  int status;
  EQ(waitpid(pid, &status, WUNTRACED), pid);
  CHECK(WIFSTOPPED(status));
  return WSTOPSIG(status);
}

TEST(opening_acquires) {
  open_pty();
  OK(setsid());
  FAILS(open("/dev/tty", O_RDWR), ENXIO);
  FAILS(tcgetpgrp(replica), ENOTTY);
  EQ(tcgetpgrp(master), 0);
  OK(open(ptsname(master), O_WRONLY));
  EQ(wait_for(IN_CHILD(OK(open(ptsname(master), O_RDWR)))), 0);
  FAILS(tcgetsid(master), ENOTTY);
  OK(open(ptsname(master), O_RDWR));
  EQ(tcgetsid(replica), getpid());
  EQ(tcgetpgrp(master), getpid());
  SEND(OK(open("/dev/tty", O_WRONLY)), "x");
  RECEIVE(master, "x");
  block(SIGHUP);
}

TEST(one_session_each) {
  open_pty();
  FAILS(ioctl(replica, TIOCSCTTY, 0), EPERM);
  lead();
  block(SIGHUP);
  OK(ioctl(replica, TIOCSCTTY, 0));
  EQ(wait_for(IN_CHILD(OK(setsid()); FAILS(ioctl(replica, TIOCSCTTY, 0), EPERM))), 0);
  EQ(wait_for(IN_CHILD(OK(ioctl(replica, TIOCNOTTY)); FAILS(open("/dev/tty", O_RDWR), ENXIO))), 0);
  int first = replica;
  open_pty();
  FAILS(ioctl(replica, TIOCSCTTY, 0), EPERM);
  FAILS(ioctl(replica, TIOCNOTTY), ENOTTY);
  OK(ioctl(first, TIOCNOTTY));
  EQ(await_code(SIGHUP), SI_USER);
  OK(ioctl(replica, TIOCSCTTY, 0));
}

TEST(choosing_the_foreground) {
  open_pty();
  pid_t outside = getpgrp();
  FAILS(tcsetpgrp(replica, outside), ENOTTY);
  pid_t other = JOB(pause());
  lead();
  block(SIGHUP);
  FAILS(tcsetpgrp(replica, -1), EINVAL);
  FAILS(tcsetpgrp(replica, 0x7fffffff), ESRCH);
  FAILS(tcsetpgrp(replica, other), EPERM);
  OK(kill(other, SIGKILL));
}

TEST(keys_signal_the_foreground) {
  open_pty();
  lead();
  block(SIGHUP), block(SIGTTOU);
  signal(SIGINT, SIG_DFL), signal(SIGTSTP, SIG_DFL);
  pid_t job = JOB(for (;;) pause());
  OK(tcsetpgrp(replica, job));
  SEND(master, "\32");
  EQ(stop_signal(job), SIGTSTP);
  OK(kill(job, SIGCONT));
  SEND(master, "\3");
  EQ(wait_for(job), SIGINT);
  EQ(tcgetpgrp(replica), job);

  OK(tcsetpgrp(replica, getpid()));
  block(SIGQUIT), block(SIGWINCH);
  SEND(master, "\34");
  await(SIGQUIT);
  OK(ioctl(master, TIOCSIG, SIGQUIT));
  await(SIGQUIT);
  OK(ioctl(master, TIOCSWINSZ, &(struct winsize){1, 2}));
  await(SIGWINCH);
}

TEST(background_read_stops) {
  open_pty();
  lead();
  block(SIGHUP);
  signal(SIGTTIN, SIG_DFL);
  char c;
  EQ(wait_for(JOB(block(SIGTTIN); FAILS(read(replica, &c, 1), EIO))), 0);
  pid_t job = JOB(EQ(read(replica, &c, 1), 1));
  EQ(stop_signal(job), SIGTTIN);
  OK(tcsetpgrp(replica, job));
  OK(kill(job, SIGCONT));
  SEND(master, "\n");
  EQ(wait_for(job), 0);

  // The leader's own group is orphaned, and now in the background.
  signal(SIGTTOU, SIG_DFL);
  FAILS(read(replica, &c, 1), EIO);
  FAILS(tcflush(replica, TCIFLUSH), EIO);
  FAILS(tcsetpgrp(replica, getpid()), ENOTTY);
}

TEST(background_changes_stop) {
  open_pty();
  lead();
  block(SIGHUP);
  signal(SIGTTOU, SIG_DFL);
  EQ(wait_for(JOB(SEND(replica, "a"))), 0);
  SET(t.c_lflag |= TOSTOP);
  EQ(wait_for(JOB(signal(SIGTTOU, SIG_IGN); SEND(replica, "b"))), 0);
  RECEIVE(master, "ab");
  pid_t jobs[] = {JOB(SEND(replica, "c")), JOB(SET()), JOB(tcsetpgrp(replica, getpid()))};
  for (int i = 0; i < 3; i++) {
    EQ(stop_signal(jobs[i]), SIGTTOU);
    OK(kill(jobs[i], SIGKILL));
  }
  QUIET(master);
}

TEST(closing_the_master_hangs_up_the_leader) {
  open_pty();
  lead();
  block(SIGHUP), block(SIGCONT);
  OK(close(master));
  await(SIGHUP);
  await(SIGCONT);
  FAILS(open("/dev/tty", O_RDWR), ENXIO);
}

// foreground_is_hung_up has a leader exit, perhaps after the master has closed.
static void foreground_is_hung_up(int close_master) {
  int done[2];
  OK(pipe(done));
  open_pty();
  pid_t leader = IN_CHILD({
    OK(close(master));
    lead();
    block(SIGHUP);
    OK(tcsetpgrp(replica, JOB(await(SIGHUP); SEND(done[1], "hung up"))));
    SEND(done[1], "ready");
    if (close_master) await(SIGHUP);
  });
  RECEIVE(done[0], "ready");
  if (close_master) OK(close(master));
  EQ(wait_for(leader), 0);
  RECEIVE(done[0], "hung up");
}

TEST(leader_exit_hangs_up_the_foreground) { foreground_is_hung_up(0); }

TEST(leader_exit_after_hang_up) { foreground_is_hung_up(1); }

// shown reads the screen until text appears.
static void shown(const char *text) {
  char screen[8192] = "";
  for (size_t n = 0; !strstr(screen, text); n++) {
    if (n == sizeof screen - 1 || !events_within(master, POLLIN, 10000)) FAIL("no \"%s\" in \"%s\"", text, screen);
    EQ(read(master, screen + n, 1), 1);
  }
}

TEST(bash) {
  open_pty();
  pid_t shell = IN_CHILD({
    lead();
    for (int sig = 1; sig < 32; sig++) signal(sig, SIG_DFL);
    for (int fd = 0; fd < 3; fd++) OK(dup2(replica, fd));
    OK(execle("/bin/bash", "bash", "--norc", "-i", NULL, (char *[]){"PS1=ready> ", "TERM=dumb", "HISTFILE=", "PATH=/bin:/usr/bin", NULL}));
  });
  shown("ready> ");
  SEND(master, "cat -n\none\n");
  shown("1\tone");
  SEND(master, "\32");
  shown("Stopped");
  shown("ready> ");
  SEND(master, "fg\n");
  shown("cat -n");
  SEND(master, "two\n");
  shown("2\ttwo");
  SEND(master, "\3");
  shown("ready> ");
  SEND(master, "exit $?\n");
  EQ(wait_for(shell), (128 + SIGINT) << 8);
}
