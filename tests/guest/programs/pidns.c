// PID namespaces: numbers, and the duties and protection of init.
#include "namespaces.h"

#include <pthread.h>
#include <sys/mount.h>
#include <sys/socket.h>

static siginfo_t await_signal(int sig) {
  sigset_t set;
  siginfo_t info;
  sigemptyset(&set);
  sigaddset(&set, sig);
  EQ(sigwaitinfo(&set, &info), sig);
  return info;
}

static void block(int sig) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, sig);
  OK(sigprocmask(SIG_BLOCK, &set, NULL));
}

TEST(making_one_takes_privilege) {
  unprivileged();
  FAILS(fork_with(CLONE_NEWPID), EPERM);
  FAILS(unshare(CLONE_NEWPID), EPERM);
  EQ(wait_for(IN_NEW(CLONE_NEWUSER | CLONE_NEWPID, EQ(getpid(), 1))), 0);
}

TEST(numbers_start_again_and_hide_the_outside) {
  enter_as(0);
  pid_t outer = getpid();
  EQ(wait_for(IN_NEW(CLONE_NEWPID, {
       EQ(getpid(), 1);
       EQ(gettid(), 1);
       EQ(getppid(), 0);
       EQ(getpgrp(), 0);
       EQ(getsid(0), 0);
       FAILS(kill(outer, 0), ESRCH);
       FAILS(kill(-1, 0), ESRCH);
       pid_t child = IN_NEW(0, EQ(getpid(), 2); EQ(getppid(), 1));
       EQ(child, 2);
       EQ(waitpid(0, NULL, 0), 2);
       EQ(setsid(), 1);
       EQ(getpgrp(), 1);
     })),
     0);
}

static void *nothing(void *unused) { return unused; }

TEST(unshare_moves_only_children) {
  enter_as(0);
  pid_t before = getpid();
  pthread_t thread;
  OK(unshare(CLONE_NEWPID));
  EQ(getpid(), before);
  FAILS(unshare(CLONE_NEWPID), EINVAL);
  EQ(pthread_create(&thread, NULL, nothing, NULL), EINVAL);
  EQ(wait_for(IN_CHILD(EQ(getpid(), 1))), 0);
  FAILS(fork(), ENOMEM);
}

TEST(init_adopts_orphans) {
  enter_as(0);
  OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
  EQ(wait_for(IN_NEW(CLONE_NEWPID, {
       gate orphaned = new_gate();
       EQ(wait_for(IN_NEW(0, IN_NEW(0, pass_gate(orphaned); _exit(getppid())))), 0);
       open_gate(orphaned);
       EQ(wait_for(3), 1 << 8);
       FAILS(fork_with(CLONE_PARENT), EINVAL);
     })),
     0);
}

TEST(the_namespace_is_empty_once_init_is_reaped) {
  enter_as(0);
  int ends[2];
  char byte;
  gate ready = new_gate();
  OK(pipe2(ends, O_NONBLOCK));
  pid_t init = IN_NEW(CLONE_NEWPID, {
    for (int i = 0; i < 4; i++) IN_NEW(0, pause());
    IN_NEW(CLONE_NEWPID, IN_NEW(0, pause()); open_gate(ready); pause());
    pass_gate(ready);
    _exit(7);
  });
  OK(close(ends[1]));
  EQ(wait_for(init), 7 << 8);
  EQ(read(ends[0], &byte, 1), 0);
}

TEST(init_waits_for_a_child_of_the_outside) {
  enter_as(0);
  siginfo_t info;
  OK(unshare(CLONE_NEWPID));
  pid_t init = IN_CHILD(pause()), guest = IN_CHILD(pause());
  OK(kill(init, SIGKILL));
  OK(waitid(P_PID, guest, &info, WEXITED | WNOWAIT));
  EQ(waitpid(init, NULL, WNOHANG), 0);
  EQ(wait_for(guest), SIGKILL);
  EQ(wait_for(init), SIGKILL);
}

TEST(only_the_outside_can_kill_or_stop_init) {
  enter_as(0);
  int status;
  gate survived = new_gate();
  pid_t init = IN_NEW(CLONE_NEWPID, {
    EQ(wait_for(IN_NEW(0, OK(kill(1, SIGKILL)); OK(kill(1, SIGSTOP)); OK(kill(1, SIGTERM)))), 0);
    open_gate(survived);
    pause();
  });
  pass_gate(survived);
  OK(kill(init, SIGTERM));
  OK(kill(init, SIGSTOP));
  EQ(waitpid(init, &status, WUNTRACED), init);
  CHECK(WIFSTOPPED(status));
  end_child(init);
}

TEST(signals_name_the_sender_as_the_receiver_knows_it) {
  enter_as(0);
  block(SIGUSR1);
  block(SIGRTMIN);
  block(SIGCHLD);
  pid_t init = IN_NEW(CLONE_NEWPID, {
    EQ(await_signal(SIGUSR1).si_pid, 0);
    EQ(await_signal(SIGRTMIN).si_pid, 0);
    IN_NEW(0, OK(kill(1, SIGUSR1)));
    EQ(await_signal(SIGUSR1).si_pid, 2);
    EQ(await_signal(SIGCHLD).si_pid, 2);
  });
  OK(kill(init, SIGUSR1));
  OK(sigqueue(init, SIGRTMIN, (union sigval){0}));
  siginfo_t info = await_signal(SIGCHLD);
  EQ(info.si_pid, init);
  EQ(info.si_status, 0);
}

TEST(locks_sockets_and_owners_are_translated) {
  enter_as(0);
  int file = OK(open("file", O_RDWR | O_CREAT, 0644)), pair[2], on = 1;
  struct flock outer = {.l_type = F_WRLCK, .l_len = 1}, inner = {.l_type = F_WRLCK, .l_start = 1, .l_len = 1};
  OK(fcntl(file, F_SETLK, &outer));
  OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
  OK(setsockopt(pair[0], SOL_SOCKET, SO_PASSCRED, &on, sizeof on));
  pid_t init = IN_NEW(CLONE_NEWPID, {
    struct ucred peer;
    OK(getsockopt(pair[1], SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}));
    EQ(peer.pid, 0);
    OK(fcntl(file, F_GETLK, &outer));
    EQ(outer.l_pid, 0);
    OK(fcntl(file, F_SETLK, &inner));
    OK(fcntl(pair[1], F_SETOWN, 1));
    EQ(write(pair[1], "", 1), 1);
    pause();
  });
  char byte, control[CMSG_SPACE(sizeof(struct ucred))];
  struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
  EQ(recvmsg(pair[0], &message, 0), 1);
  EQ(((struct ucred *)CMSG_DATA(CMSG_FIRSTHDR(&message)))->pid, init);
  OK(fcntl(file, F_GETLK, &inner));
  EQ(inner.l_pid, init);
  EQ(fcntl(pair[1], F_GETOWN), init);
  end_child(init);
}

TEST(status_has_a_number_for_each_level) {
  enter_as(0);
  pid_t init = IN_NEW(CLONE_NEWPID, pause());
  const char *status = format("/proc/%d/status", init);
  STREQ(line_of(status, "NSpid:"), format("\t%d\t1", init));
  STREQ(line_of(status, "NSpgid:"), format("\t%d\t0", getpgrp()));
  EQ(atoi(line_of(status, "PPid:")), getpid());
  end_child(init);
}

static pid_t fork_as(long flags, pid_t *numbers, int count) {
  struct clone_args args = {.flags = flags, .exit_signal = SIGCHLD, .set_tid = (uintptr_t)numbers, .set_tid_size = count};
  pid_t pid = syscall(SYS_clone3, &args, sizeof args);
  if (pid == 0) _exit(getpid());
  return pid;
}

TEST(numbers_can_be_chosen) {
  enter_as(0);
  FAILS(fork_as(0, (pid_t[]){77}, 1), EPERM);
  EQ(wait_for(IN_NEW(CLONE_NEWPID, {
       EQ(fork_as(0, (pid_t[]){77}, 1), 77);
       FAILS(fork_as(0, (pid_t[]){77}, 1), EEXIST);
       EQ(wait_for(77), 77 << 8);
       FAILS(fork_as(0, (pid_t[]){0}, 1), EINVAL);
       FAILS(fork_as(CLONE_NEWPID, (pid_t[]){2}, 1), EINVAL);
       EQ(fork_as(CLONE_NEWPID, (pid_t[]){1, 88}, 2), 88);
       EQ(wait_for(88), 1 << 8);
       OK(try_write("/proc/sys/kernel/ns_last_pid", "499"));
       EQ(IN_NEW(0), 500);
     })),
     0);
}

static int depth_left(void) {
  pid_t pid = fork_with(CLONE_NEWPID);
  if (pid == 0) _exit(depth_left() + 1);
  if (pid > 0) return WEXITSTATUS(wait_for(pid));
  EQ(errno, ENOSPC);
  return 0;
}

TEST(nesting_is_limited) {
  enter_as(0);
  int depth = depth_left();
  CHECK(depth >= 28 && depth <= 32); // the test may start some way down
}
