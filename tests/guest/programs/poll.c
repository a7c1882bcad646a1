// poll, select, and eventfd as something to wait for.
#include "check.h"
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <time.h>

static long now_ms(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec * 1000 + t.tv_nsec / 1000000;
}

static volatile int signals;
static void count(int sig) { signals++; }

// pend_blocked leaves SIGUSR1 pending, blocked and handled.
static void pend_blocked(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  signal(SIGUSR1, count);
  OK(sigprocmask(SIG_BLOCK, &set, NULL));
  raise(SIGUSR1);
}

static int still_blocked(void) {
  sigset_t set;
  OK(sigprocmask(SIG_BLOCK, NULL, &set));
  return sigismember(&set, SIGUSR1);
}

TEST(poll_reports_each_descriptor) {
  int p[2], gone[2], file = OK(open("f", O_CREAT | O_RDONLY, 0600));
  OK(pipe(p));
  OK(pipe(gone));
  close(gone[1]);
  struct pollfd fds[] = {{p[0], POLLIN, -1}, {p[1], POLLIN | POLLOUT}, {-1, POLLIN, -1}, {99, 0},
                         {gone[0], 0},       {file, POLLIN | POLLOUT | POLLPRI}};
  EQ(poll(fds, 6, -1), 4);
  int want[] = {0, POLLOUT, 0, POLLNVAL, POLLHUP, POLLIN | POLLOUT};
  for (int i = 0; i < 6; i++) EQ(fds[i].revents, want[i]);
}

TEST(poll_waits) {
  int p[2];
  OK(pipe(p));
  struct pollfd fd = {p[0], POLLIN, -1};
  long start = now_ms();
  EQ(poll(&fd, 1, 20), 0);
  EQ(fd.revents, 0);
  EQ(poll(NULL, 0, 10), 0);
  CHECK(now_ms() - start >= 30);
  IN_CHILD(usleep(10000));
  close(p[1]);
  EQ(poll(&fd, 1, -1), 1);
  EQ(fd.revents, POLLHUP);
}

static struct pollfd many[20];

static void *edit_and_wake(void *unused) {
  usleep(20000);
  for (int i = 0; i < 20; i++) many[i].events |= POLLPRI;
  OK(eventfd_write(many[0].fd, 1));
  return NULL;
}

TEST(poll_writes_only_revents) {
  pthread_t thread;
  int fd = OK(eventfd(0, 0));
  for (int i = 0; i < 20; i++) many[i] = (struct pollfd){fd, POLLIN};
  EQ(pthread_create(&thread, NULL, edit_and_wake, NULL), 0);
  CHECK(poll(many, 20, -1) > 0);
  EQ(pthread_join(thread, NULL), 0);
  for (int i = 0; i < 20; i++) EQ(many[i].events, POLLIN | POLLPRI);
  for (int i = 0; i < 20; i++) many[i].revents = 0;
  EQ(poll(many, 20, 0), 20);
  for (int i = 0; i < 20; i++) EQ(many[i].revents, POLLIN);
}

TEST(poll_errors) {
  OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 20}));
  struct pollfd fds[21] = {};
  FAILS(poll(fds, 21, 0), EINVAL);
  FAILS(syscall(SYS_poll, 8, 1, 0), EFAULT);
  FAILS(ppoll(fds, 0, &(struct timespec){0, 1000000000}, NULL), EINVAL);
  FAILS(syscall(SYS_ppoll, fds, 0, NULL, fds, 4), EINVAL);
}

TEST(handler_interrupts_despite_sa_restart) {
  signal(SIGALRM, count);
  ualarm(5000, 5000);
  FAILS(poll(NULL, 0, -1), EINTR);
  struct timeval left = {100, 0};
  FAILS(select(0, NULL, NULL, NULL, &left), EINTR);
  ualarm(0, 0);
  CHECK(left.tv_sec > 50 && left.tv_sec < 100);
}

TEST(stop_and_continue_resume_the_wait) {
  pid_t child = IN_CHILD(EQ(poll(NULL, 0, 60), 0); EQ(select(0, NULL, NULL, NULL, &(struct timeval){0, 60000}), 0));
  int status;
  do {
    usleep(15000);
    kill(child, SIGSTOP);
    OK(waitpid(child, &status, WUNTRACED));
    kill(child, SIGCONT);
  } while (WIFSTOPPED(status));
  EQ(status, 0);
}

TEST(temporary_masks) {
  sigset_t none;
  sigemptyset(&none);
  pend_blocked();
  FAILS(ppoll(NULL, 0, NULL, &none), EINTR);
  EQ(signals, 1);
  CHECK(still_blocked());
  pend_blocked();
  FAILS(pselect(0, NULL, NULL, NULL, &(struct timespec){0, 0}, &none), EINTR);
  EQ(signals, 2);
  CHECK(still_blocked());

  // A ready descriptor wins, and the signal stays pending.
  pend_blocked();
  EQ(ppoll(&(struct pollfd){OK(eventfd(1, 0)), POLLIN}, 1, NULL, &none), 1);
  EQ(signals, 2);
  CHECK(still_blocked());
}

TEST(select_counts_bits) {
  int p[2], both = OK(dup2(OK(eventfd(1, 0)), 130));
  OK(pipe(p));
  fd_set r, w, x;
  FD_ZERO(&r);
  FD_SET(p[0], &r);
  FD_SET(p[1], &r);
  FD_SET(both, &r);
  w = x = r;
  EQ(select(both + 1, &r, &w, &x, NULL), 3);
  CHECK(FD_ISSET(both, &r) && !FD_ISSET(p[0], &r) && !FD_ISSET(p[1], &r));
  CHECK(FD_ISSET(both, &w) && FD_ISSET(p[1], &w) && !FD_ISSET(p[0], &w));
  CHECK(!FD_ISSET(both, &x));
}

TEST(select_timeout_clears_the_sets) {
  int p[2];
  OK(pipe(p));
  close(p[1]);
  fd_set x;
  FD_ZERO(&x);
  FD_SET(p[0], &x);  // a hang-up is not an exceptional condition
  struct timeval left = {0, 20000};
  long start = now_ms();
  EQ(select(p[0] + 1, NULL, NULL, &x, &left), 0);
  CHECK(now_ms() - start >= 20);
  CHECK(!FD_ISSET(p[0], &x));
  EQ(left.tv_sec + left.tv_usec, 0);
}

TEST(select_errors) {
  fd_set r;
  FD_ZERO(&r);
  FD_SET(40, &r);
  FAILS(select(41, &r, NULL, NULL, NULL), EBADF);
  EQ(select(40, &r, NULL, NULL, &(struct timeval){0, 0}), 0);
  FAILS(select(-1, NULL, NULL, NULL, NULL), EINVAL);
  FAILS(syscall(SYS_select, 0, NULL, NULL, NULL, &(struct timeval){-1, 0}), EINVAL);
  FAILS(syscall(SYS_select, 1, 8, NULL, NULL, NULL), EFAULT);
}

TEST(eventfd_counts) {
  int fd = OK(eventfd(2, EFD_NONBLOCK));
  uint64_t v[2];
  OK(eventfd_write(fd, 5));
  FAILS(read(fd, v, 7), EINVAL);
  EQ(read(fd, v, 16), 8);
  EQ(v[0], 7);
  FAILS(eventfd_read(fd, v), EAGAIN);
  FAILS(eventfd_write(fd, UINT64_MAX), EINVAL);
  FAILS(write(fd, v, 4), EINVAL);
  OK(eventfd_write(fd, UINT64_MAX - 1));
  FAILS(eventfd_write(fd, 1), EAGAIN);
  struct pollfd p = {fd, POLLIN | POLLOUT};
  EQ(poll(&p, 1, 0), 1);
  EQ(p.revents, POLLIN);
  FAILS(eventfd(0, 8), EINVAL);
}

TEST(eventfd_semaphore_blocks_at_zero) {
  int fd = OK(eventfd(0, EFD_SEMAPHORE));
  IN_CHILD(usleep(10000); OK(eventfd_write(fd, 2)));
  for (int i = 0; i < 2; i++) {
    eventfd_t v;
    OK(eventfd_read(fd, &v));
    EQ(v, 1);
  }
  EQ(poll(&(struct pollfd){fd, POLLIN}, 1, 0), 0);
}
