// A blocked call can be stopped, continued and killed, whatever it waits for.
#include "check.h"

#include <linux/futex.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

static char buffer[1 << 16];
static int ends[2];

static void await_sleep(pid_t pid) {
  char path[64];
  sprintf(path, "/proc/%d/stat", pid);
  for (;; usleep(500)) {
    int fd = OK(open(path, O_RDONLY));
    buffer[OK(read(fd, buffer, 1000))] = 0;
    close(fd);
    char state = strrchr(buffer, ')')[2];
    if (state == 'S') return;
    CHECK(state != 'Z');
  }
}

// stop_and_kill takes a child whose call fails at most with EINTR, and is then made again.
static void stop_and_kill(pid_t pid) {
  for (int i = 0; i < 2; i++) {
    int status;
    await_sleep(pid);
    OK(kill(pid, SIGSTOP));
    EQ(waitpid(pid, &status, WUNTRACED), pid);
    CHECK(WIFSTOPPED(status));
    OK(kill(pid, SIGCONT));
  }
  await_sleep(pid);
  OK(kill(pid, SIGKILL));
  EQ(wait_for(pid), SIGKILL);
}

// RESUMES is for a call that goes on by itself, and GIVES_EINTR for one of those that signal(7) says do not.
#define RESUMES(call) stop_and_kill(IN_CHILD(FAIL("%s = %ld", #call, (long)(call))))
#define GIVES_EINTR(call) stop_and_kill(IN_CHILD(for (;;) FAILS(call, EINTR)))

static void fill(int fd) {
  OK(fcntl(fd, F_SETFL, O_NONBLOCK));
  while (write(fd, buffer, 4096) > 0) {
  }
  OK(fcntl(fd, F_SETFL, 0));
}

TEST(pipes) {
  int other[2];
  OK(pipe(ends));
  OK(pipe(other));
  RESUMES(read(ends[0], buffer, 1));
  RESUMES(splice(ends[0], 0, other[1], 0, 1, 0));
  RESUMES(tee(ends[0], other[1], 1, 0));
  fill(ends[1]);
  RESUMES(write(ends[1], buffer, 1));
  OK(mkfifo("fifo", 0600));
  RESUMES(open("fifo", O_RDONLY));
  RESUMES(open("fifo", O_WRONLY));
}

TEST(sockets) {
  OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  RESUMES(recv(ends[0], buffer, 1, 0));
  fill(ends[0]);
  RESUMES(send(ends[0], buffer, 4096, 0));
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  int tcp = OK(socket(AF_INET, SOCK_STREAM, 0)), udp = OK(socket(AF_INET, SOCK_DGRAM, 0));
  OK(bind(tcp, (void *)&address, sizeof address));
  OK(bind(udp, (void *)&address, sizeof address));
  OK(listen(tcp, 1));
  RESUMES(accept(tcp, 0, 0));
  RESUMES(recv(udp, buffer, 1, 0));
}

TEST(events) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  OK(sigprocmask(SIG_BLOCK, &set, 0));
  RESUMES(read(eventfd(0, 0), buffer, 8));
  RESUMES(read(timerfd_create(CLOCK_MONOTONIC, 0), buffer, 8));
  RESUMES(read(signalfd(-1, &set, 0), buffer, 1000));
  RESUMES(read(inotify_init(), buffer, 1000));
  RESUMES(read(posix_openpt(O_RDWR), buffer, 1));
  RESUMES(poll(0, 0, 1000000));
  RESUMES(select(0, 0, 0, 0, 0));
  RESUMES(sleep(1000));
  RESUMES(pause());
  RESUMES(sigsuspend(&set));
  RESUMES(syscall(SYS_futex, &(int){0}, FUTEX_WAIT, 0, 0));
  int epoll = OK(epoll_create1(0));
  GIVES_EINTR(epoll_wait(epoll, (void *)buffer, 1, -1));
  GIVES_EINTR(sigwaitinfo(&set, 0));
}

TEST(locks) {
  int fd = OK(open("file", O_RDWR | O_CREAT, 0600));
  struct flock whole = {.l_type = F_WRLCK};
  OK(flock(fd, LOCK_EX));
  OK(fcntl(fd, F_SETLK, &whole));
  RESUMES(flock(open("file", O_RDWR), LOCK_EX));
  RESUMES(fcntl(fd, F_SETLKW, &whole));
}

TEST(system_v) {
  int queue = OK(msgget(IPC_PRIVATE, 0600)), set = OK(semget(IPC_PRIVATE, 1, 0600));
  RESUMES(msgrcv(queue, buffer, 1, 0, 0));
  GIVES_EINTR(semop(set, &(struct sembuf){0, -1, 0}, 1));
  OK(msgctl(queue, IPC_RMID, 0));
  OK(semctl(set, 0, IPC_RMID));
}

TEST(children) {
  OK(pipe(ends));
  RESUMES(waitpid(IN_CHILD(close(ends[1]); EQ(read(ends[0], buffer, 1), 0)), 0, 0));
}
