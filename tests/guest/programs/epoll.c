// epoll.
#include "check.h"
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <time.h>

static struct epoll_event got[8];

static int control(int ep, int op, int fd, uint32_t events) {
  return epoll_ctl(ep, op, fd, &(struct epoll_event){events, {.u64 = 0x1122334400000000 + fd}});
}

static int watching(int fd, uint32_t events) {
  int ep = OK(epoll_create1(0));
  OK(control(ep, EPOLL_CTL_ADD, fd, events));
  return ep;
}

static int ready(int ep) { return OK(epoll_wait(ep, got, 8, 0)); }

static void nothing(int sig) {}

TEST(level_repeats_until_drained) {
  int fd = OK(eventfd(0, 0)), ep = watching(fd, EPOLLIN);
  EQ(ready(ep), 0);
  OK(eventfd_write(fd, 1));
  EQ(ready(ep), 1);
  EQ(ready(ep), 1);
  EQ(got[0].events, EPOLLIN);
  EQ(got[0].data.u64, 0x1122334400000000 + fd);
  OK(eventfd_read(fd, &(eventfd_t){0}));
  EQ(ready(ep), 0);
}

TEST(edge_reports_each_write_once) {
  int p[2];
  OK(pipe(p));
  int ep = watching(p[0], EPOLLIN | EPOLLET);
  for (int i = 0; i < 2; i++) {
    EQ(write(p[1], "x", 1), 1);
    EQ(ready(ep), 1);
    EQ(ready(ep), 0);
  }
  OK(control(ep, EPOLL_CTL_MOD, p[0], EPOLLIN | EPOLLET));
  EQ(ready(ep), 1);
  close(p[1]);
  EQ(ready(ep), 1);
  EQ(got[0].events, EPOLLIN | EPOLLHUP);
}

TEST(oneshot_is_silent_until_modified) {
  int p[2];
  OK(pipe(p));
  int ep = watching(p[0], EPOLLIN | EPOLLONESHOT);
  EQ(write(p[1], "x", 1), 1);
  EQ(ready(ep), 1);
  close(p[1]);
  EQ(ready(ep), 0);
  FAILS(control(ep, EPOLL_CTL_ADD, p[0], EPOLLIN), EEXIST);
  OK(control(ep, EPOLL_CTL_MOD, p[0], 0));
  EQ(ready(ep), 1);
  EQ(got[0].events, EPOLLHUP);
}

TEST(short_buffer_takes_turns) {
  int ep = OK(epoll_create(1)), fds[3];
  for (int i = 0; i < 3; i++) OK(control(ep, EPOLL_CTL_ADD, fds[i] = OK(eventfd(1, 0)), EPOLLIN));
  for (int i = 0; i < 7; i++) {
    EQ(epoll_wait(ep, got, 1, -1), 1);
    EQ(got[0].data.fd, fds[i % 3]);
  }
}

TEST(fault_loses_no_event) {
  int ep = watching(OK(eventfd(1, 0)), EPOLLIN | EPOLLET | EPOLLONESHOT);
  FAILS(syscall(SYS_epoll_wait, ep, 8, 1, 0), EFAULT);
  EQ(ready(ep), 1);
}

TEST(watch_ends_with_the_last_descriptor) {
  int fd = OK(eventfd(1, 0)), ep = watching(fd, EPOLLIN), twin = OK(dup(fd));
  close(fd);
  EQ(ready(ep), 1);
  EQ(OK(eventfd(0, 0)), fd);
  FAILS(control(ep, EPOLL_CTL_DEL, fd, 0), ENOENT);
  OK(control(ep, EPOLL_CTL_ADD, twin, EPOLLIN));
  EQ(ready(ep), 2);
  close(twin);
  EQ(ready(ep), 0);
}

TEST(watch_keeps_no_file_open) {
  int p[2];
  OK(pipe(p));
  watching(p[1], EPOLLOUT);
  close(p[1]);
  EQ(read(p[0], got, 1), 0);
}

TEST(errors) {
  int fd = OK(eventfd(0, 0)), ep = OK(epoll_create1(EPOLL_CLOEXEC));
  EQ(fcntl(ep, F_GETFD), FD_CLOEXEC);
  FAILS(epoll_create(0), EINVAL);
  FAILS(epoll_create1(1), EINVAL);
  FAILS(control(ep, EPOLL_CTL_ADD, 99, EPOLLIN), EBADF);
  FAILS(control(ep, EPOLL_CTL_ADD, ep, EPOLLIN), EINVAL);
  FAILS(control(fd, EPOLL_CTL_ADD, ep, EPOLLIN), EINVAL);
  FAILS(control(ep, EPOLL_CTL_ADD, OK(open("f", O_CREAT | O_RDWR, 0600)), EPOLLIN), EPERM);
  FAILS(control(ep, EPOLL_CTL_ADD, OK(open(".", O_RDONLY)), EPOLLIN), EPERM);
  FAILS(control(ep, EPOLL_CTL_MOD, fd, EPOLLIN), ENOENT);
  FAILS(control(ep, 9, fd, EPOLLIN), EINVAL);
  FAILS(epoll_ctl(ep, EPOLL_CTL_ADD, fd, NULL), EFAULT);
  FAILS(control(ep, EPOLL_CTL_ADD, fd, EPOLLEXCLUSIVE | EPOLLONESHOT), EINVAL);
  OK(control(ep, EPOLL_CTL_ADD, fd, EPOLLIN | EPOLLEXCLUSIVE));
  FAILS(control(ep, EPOLL_CTL_MOD, fd, EPOLLIN), EINVAL);
  OK(epoll_ctl(ep, EPOLL_CTL_DEL, fd, NULL));
  FAILS(epoll_wait(ep, got, 0, 0), EINVAL);
  FAILS(epoll_wait(fd, got, 1, 0), EINVAL);
  FAILS(read(ep, got, 8), EINVAL);
}

TEST(nesting_is_bounded) {
  int fd = OK(eventfd(0, 0)), first = watching(fd, EPOLLIN), last = first;
  for (int depth = 2; depth <= 5; depth++) last = watching(last, EPOLLIN);
  FAILS(control(OK(epoll_create(1)), EPOLL_CTL_ADD, last, EPOLLIN), ELOOP);
  FAILS(control(first, EPOLL_CTL_ADD, last, EPOLLIN), ELOOP);
  EQ(ready(last), 0);
  IN_CHILD(usleep(10000); OK(eventfd_write(fd, 1)));
  EQ(poll(&(struct pollfd){last, POLLIN}, 1, -1), 1);
  EQ(ready(last), 1);
  OK(eventfd_read(fd, &(eventfd_t){0}));
  EQ(ready(last), 0);
}

static void *wait_once(void *ep) {
  struct epoll_event e;
  EQ(epoll_wait((long)ep, &e, 1, -1), 1);
  return NULL;
}

TEST(adding_a_ready_file_wakes_every_waiter) {
  long ep = OK(epoll_create(1));
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) EQ(pthread_create(&threads[i], NULL, wait_once, (void *)ep), 0);
  usleep(10000);
  OK(control(ep, EPOLL_CTL_ADD, OK(eventfd(1, 0)), EPOLLIN));
  for (int i = 0; i < 3; i++) EQ(pthread_join(threads[i], NULL), 0);
}

TEST(timeouts_and_signals) {
  int ep = OK(epoll_create(1));
  EQ(epoll_wait(ep, got, 1, 5), 0);
  EQ(syscall(SYS_epoll_pwait2, ep, got, 1, &(struct timespec){0, 1000}, NULL, 8), 0);
  sigset_t none, usr1;
  sigemptyset(&none);
  usr1 = none;
  sigaddset(&usr1, SIGUSR1);
  signal(SIGUSR1, nothing);
  OK(sigprocmask(SIG_BLOCK, &usr1, NULL));
  raise(SIGUSR1);
  EQ(epoll_pwait(ep, got, 1, 0, &none), 0);
  FAILS(epoll_pwait(ep, got, 1, -1, &none), EINTR);
  OK(sigpending(&usr1));
  CHECK(!sigismember(&usr1, SIGUSR1));
  OK(sigprocmask(SIG_BLOCK, NULL, &usr1));
  CHECK(sigismember(&usr1, SIGUSR1));
}

enum { HANDOFFS = 150 };
static int shared_set, finished;
static long handled[8];

// relay replaces each ready file with a new one. A one-shot event must reach just one thread.
static void *relay(void *unused) {
  for (struct epoll_event e;;) {
    EQ(epoll_wait(shared_set, &e, 1, -1), 1);
    int lane = e.data.u64 >> 32, fd = e.data.u32;
    if (fd == finished) return NULL;
    OK(eventfd_read(fd, &(eventfd_t){0}));
    if (++handled[lane] == HANDOFFS) {
      OK(eventfd_write(finished, 1));
      continue;
    }
    close(fd);
    fd = OK(eventfd(0, EFD_NONBLOCK));
    e = (struct epoll_event){EPOLLIN | EPOLLONESHOT, {.u64 = (uint64_t)lane << 32 | fd}};
    int twin = OK(dup(fd));  // the next thread may close fd before the write returns
    OK(epoll_ctl(shared_set, EPOLL_CTL_ADD, fd, &e));
    OK(eventfd_write(twin, 1));
    close(twin);
  }
}

TEST(threads_share_a_set_while_files_come_and_go) {
  pthread_t threads[4];
  shared_set = OK(epoll_create(1));
  finished = OK(eventfd(0, EFD_SEMAPHORE));
  for (uint64_t lane = 0; lane < 8; lane++) {
    int fd = OK(eventfd(1, EFD_NONBLOCK));
    OK(epoll_ctl(shared_set, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN | EPOLLONESHOT, {.u64 = lane << 32 | fd}}));
  }
  for (int i = 0; i < 4; i++) EQ(pthread_create(&threads[i], NULL, relay, NULL), 0);
  for (int lane = 0; lane < 8; lane++) OK(eventfd_read(finished, &(eventfd_t){0}));
  OK(eventfd_write(finished, 1));
  OK(control(shared_set, EPOLL_CTL_ADD, finished, EPOLLIN));
  for (int i = 0; i < 4; i++) EQ(pthread_join(threads[i], NULL), 0);
  for (int lane = 0; lane < 8; lane++) EQ(handled[lane], HANDOFFS);
}

static int is_asleep(pid_t pid) {
  char path[32], line[256] = "";
  sprintf(path, "/proc/%d/stat", pid);
  int fd = OK(open(path, O_RDONLY));
  OK(read(fd, line, sizeof line - 1));
  OK(close(fd));
  return strstr(line, ") S ") != NULL;
}

TEST(an_exclusive_event_wakes_one_sleeper) {
  int ends[2], status;
  OK(pipe(ends));
  pid_t sleepers[3];
  for (int i = 0; i < 3; i++) {
    struct epoll_event e = {EPOLLIN | EPOLLET | EPOLLEXCLUSIVE};
    int set = OK(epoll_create1(0));
    OK(epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &e));
    sleepers[i] = IN_CHILD(EQ(epoll_wait(set, &e, 1, 60000), 1));
    OK(close(set));
    while (!is_asleep(sleepers[i])) usleep(1000);
  }
  for (int left = 2; left >= 0; left--) {
    char byte;
    EQ(write(ends[1], "x", 1), 1);
    CHECK(wait(&status) > 0 && status == 0);
    usleep(20000);
    EQ(waitpid(-1, NULL, WNOHANG), left ? 0 : -1);
    EQ(read(ends[0], &byte, 1), 1);
  }
}
