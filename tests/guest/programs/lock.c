// POSIX locks, open file description locks and flock.
#include "files.h"

#include <sys/file.h>
#include <sys/time.h>

static int open_file(void) { return OK(open("f", O_RDWR | O_CREAT, 0644)); }

static int set(int fd, int command, int type, off_t start, off_t length) {
  return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = start, .l_len = length});
}

// held describes the first lock from start on, as another open file sees it. It
// leaks the descriptor, because closing would drop the process's locks.
static const char *held(off_t start) {
  static char text[64];
  struct flock l = {.l_type = F_WRLCK, .l_start = start};
  OK(fcntl(open_file(), F_OFD_GETLK, &l));
  if (l.l_type == F_UNLCK) return "none";
  sprintf(text, "%c %ld+%ld", l.l_type == F_RDLCK ? 'R' : 'W', l.l_start, l.l_len);
  return text;
}

TEST(ranges_split_and_merge) {
  int fd = open_file();
  OK(set(fd, F_SETLK, F_WRLCK, 10, 10));
  OK(set(fd, F_SETLK, F_WRLCK, 20, 10));
  STREQ(held(0), "W 10+20");
  OK(set(fd, F_SETLK, F_RDLCK, 15, 5));
  STREQ(held(0), "W 10+5");
  STREQ(held(15), "R 15+5");
  STREQ(held(20), "W 20+10");
  OK(set(fd, F_SETLK, F_UNLCK, 0, 17));
  STREQ(held(0), "R 17+3");
  OK(set(fd, F_SETLK, F_RDLCK, 19, 0));
  STREQ(held(0), "R 17+0");
  OK(set(fd, F_SETLK, F_UNLCK, 0, 0));
  STREQ(held(0), "none");
}

TEST(range_arguments) {
  put_file("f", "0123456789");
  int fd = open_file();
  OK(lseek(fd, 4, SEEK_SET));
  OK(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_RDLCK, .l_whence = SEEK_CUR, .l_start = 1, .l_len = -3}));
  OK(fcntl(fd, F_SETLK, &(struct flock){.l_type = F_WRLCK, .l_whence = SEEK_END, .l_start = -1, .l_len = 2}));
  STREQ(held(0), "R 2+3");
  STREQ(held(5), "W 9+2");
  FAILS(set(fd, F_SETLK, F_RDLCK, -1, 1), EINVAL);
  FAILS(set(fd, F_SETLK, F_RDLCK, 1, -2), EINVAL);
  FAILS(set(fd, F_SETLK, F_RDLCK, INT64_MAX, 2), EOVERFLOW);
  FAILS(set(fd, F_SETLK, 7, 0, 0), EINVAL);
  FAILS(set(fd, F_GETLK, F_UNLCK, 0, 0), EINVAL);
  FAILS(fcntl(fd, F_SETLK, &(struct flock){.l_whence = 3}), EINVAL);
  FAILS(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_pid = 1}), EINVAL);
  FAILS(fcntl(fd, F_SETLK, NULL), EFAULT);
  FAILS(set(OK(open("f", O_RDONLY)), F_SETLK, F_WRLCK, 0, 0), EBADF);
  FAILS(set(OK(open("f", O_WRONLY)), F_SETLK, F_RDLCK, 0, 0), EBADF);
}

TEST(posix_locks_belong_to_the_process) {
  int fd = open_file();
  OK(link("f", "other"));
  OK(set(fd, F_SETLK, F_RDLCK, 0, 10));
  OK(set(open_file(), F_SETLK, F_WRLCK, 5, 5));
  EQ(wait_for(IN_CHILD({
       struct flock l = {.l_type = F_RDLCK};
       OK(fcntl(fd, F_GETLK, &l));
       EQ(l.l_pid, getppid());
       EQ(l.l_start, 5);
       OK(set(fd, F_SETLK, F_RDLCK, 0, 5));
       FAILS(set(fd, F_SETLK, F_WRLCK, 0, 5), EAGAIN);
       OK(set(fd, F_SETLK, F_WRLCK, 10, 0));
     })),
     0);
  STREQ(held(10), "none");
  OK(close(OK(open("f", O_PATH))));
  STREQ(held(0), "R 0+5");
  OK(close(OK(open("other", O_RDONLY))));
  STREQ(held(0), "none");
}

TEST(ofd_locks_belong_to_the_file) {
  int fd = open_file(), copy = OK(dup(fd)), other = open_file();
  struct flock l = {.l_type = F_RDLCK};
  OK(set(fd, F_OFD_SETLK, F_WRLCK, 0, 10));
  FAILS(set(other, F_OFD_SETLK, F_RDLCK, 9, 1), EAGAIN);
  FAILS(set(fd, F_SETLK, F_RDLCK, 9, 1), EAGAIN);
  OK(fcntl(fd, F_GETLK, &l));
  EQ(l.l_pid, -1);
  EQ(wait_for(IN_CHILD(OK(set(fd, F_OFD_SETLK, F_WRLCK, 10, 10)))), 0);
  OK(close(fd));
  STREQ(held(0), "W 0+20");
  OK(close(copy));
  STREQ(held(0), "none");
}

TEST(flock_belongs_to_the_file) {
  int a = open_file(), b = OK(open("f", O_RDONLY)), copy = OK(dup(a));
  FAILS(flock(a, LOCK_NB), EINVAL);
  FAILS(flock(a, LOCK_SH | LOCK_EX), EINVAL);
  FAILS(flock(OK(open("f", O_PATH)), LOCK_SH), EBADF);
  OK(flock(a, LOCK_SH));
  OK(flock(b, LOCK_SH));
  STREQ(held(0), "none");
  FAILS(flock(b, LOCK_EX | LOCK_NB), EWOULDBLOCK);
  OK(flock(a, LOCK_EX | LOCK_NB));  // b's failed upgrade lost its lock
  OK(close(a));
  FAILS(flock(b, LOCK_SH | LOCK_NB), EWOULDBLOCK);
  OK(close(copy));
  OK(flock(b, LOCK_EX | LOCK_NB));
  OK(flock(OK(open(".", O_RDONLY)), LOCK_EX));
}

TEST(waiters_get_their_turn) {
  int fd = open_file();
  OK(set(fd, F_SETLK, F_WRLCK, 0, 0));
  OK(flock(fd, LOCK_EX));
  pid_t record = IN_CHILD(OK(set(fd, F_SETLKW, F_RDLCK, 3, 1)); STREQ(text_of("f"), "done"));
  pid_t whole = IN_CHILD(OK(flock(open_file(), LOCK_SH)); STREQ(text_of("f"), "done"));
  usleep(30000);
  EQ(write(fd, "done", 4), 4);
  OK(set(fd, F_SETLK, F_RDLCK, 0, 0));
  OK(flock(fd, LOCK_UN));
  EQ(wait_for(record), 0);
  EQ(wait_for(whole), 0);
}

static void ignore(int sig) {}

TEST(signals_interrupt_a_wait) {
  int fd = open_file(), other = open_file();
  OK(set(fd, F_OFD_SETLK, F_WRLCK, 0, 0));
  OK(flock(fd, LOCK_EX));
  OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL));
  OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL));
  FAILS(set(other, F_OFD_SETLKW, F_WRLCK, 0, 0), EINTR);
  FAILS(flock(other, LOCK_EX), EINTR);
}

// take_both holds one byte, waits until the other is held too, and asks for it.
static void take_both(int mine, int tell, int hear) {
  int fd = open_file();
  char byte;
  OK(set(fd, F_SETLK, F_WRLCK, mine, 1));
  EQ(write(tell, "x", 1), 1);
  EQ(read(hear, &byte, 1), 1);
  if (set(fd, F_SETLKW, F_WRLCK, !mine, 1) == 0) _exit(0);
  EQ(errno, EDEADLK);
  _exit(2);
}

TEST(deadlock_is_refused_once) {
  int p[2], q[2];
  OK(pipe(p));
  OK(pipe(q));
  pid_t a = IN_CHILD(take_both(0, p[1], q[0])), b = IN_CHILD(take_both(1, q[1], p[0]));
  int first = WEXITSTATUS(wait_for(a)), second = WEXITSTATUS(wait_for(b));
  CHECK((first == 0 && second == 2) || (first == 2 && second == 0));
}
