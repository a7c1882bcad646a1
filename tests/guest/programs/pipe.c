// Pipes and FIFOs.
#include "check.h"
#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>

static char big[1 << 20];

static int queued(int fd) {
  int n;
  OK(ioctl(fd, FIONREAD, &n));
  return n;
}

static int events(int fd) {
  struct pollfd p = {fd, POLLIN | POLLOUT};
  OK(poll(&p, 1, 0));
  return p.revents;
}

static volatile int signals;
static void count(int sig) { signals++; }

TEST(carries_bytes_in_order) {
  int p[2];
  char got[16] = "";
  OK(pipe(p));
  EQ(write(p[1], "abc", 3), 3);
  EQ(write(p[1], "def", 3), 3);
  EQ(queued(p[0]), 6);
  EQ(queued(p[1]), 6);
  EQ(read(p[0], got, 2), 2);
  EQ(read(p[0], got + 2, 10), 4);
  STREQ(got, "abcdef");
  EQ(read(p[0], got, 0), 0);
  close(p[1]);
  EQ(read(p[0], got, 1), 0);
}

TEST(ends_are_one_way_and_cannot_seek) {
  int p[2];
  struct stat r, w;
  OK(pipe2(p, O_CLOEXEC | O_NONBLOCK));
  EQ(fcntl(p[0], F_GETFL), O_RDONLY | O_NONBLOCK);
  EQ(fcntl(p[1], F_GETFL), O_WRONLY | O_NONBLOCK);
  EQ(fcntl(p[1], F_GETFD), FD_CLOEXEC);
  FAILS(write(p[0], "x", 1), EBADF);
  FAILS(read(p[1], big, 1), EBADF);
  FAILS(read(p[0], big, 1), EAGAIN);
  FAILS(lseek(p[0], 0, SEEK_CUR), ESPIPE);
  FAILS(pread(p[0], big, 1, 0), ESPIPE);
  FAILS(pwrite(p[1], big, 1, 0), ESPIPE);
  OK(fstat(p[0], &r));
  OK(fstat(p[1], &w));
  EQ(r.st_mode, S_IFIFO | 0600);
  EQ(r.st_ino, w.st_ino);
}

TEST(failed_creation_leaks_nothing) {
  int p[2], next = OK(dup(1));
  close(next);
  FAILS(pipe2(p, O_APPEND), EINVAL);
  FAILS(syscall(SYS_pipe2, 8, 0), EFAULT);
  EQ(dup(1), next);
}

TEST(room_is_counted_in_pages) {
  int p[2];
  OK(pipe2(p, O_NONBLOCK));
  EQ(write(p[1], big, sizeof big), 65536);
  FAILS(write(p[1], big, 1), EAGAIN);
  EQ(read(p[0], big, 4095), 4095);
  EQ(events(p[1]), 0);
  EQ(read(p[0], big, 1), 1);
  EQ(events(p[1]), POLLOUT);
  EQ(write(p[1], big, 4000), 4000);
  FAILS(write(p[1], big, 97), EAGAIN);
  EQ(write(p[1], big, 96), 96);
}

TEST(blocking_write_completes_in_full) {
  int p[2];
  OK(pipe(p));
  for (size_t i = 0; i < sizeof big; i++) big[i] = i % 251;
  pid_t child = IN_CHILD(EQ(write(p[1], big, sizeof big - 3), sizeof big - 3));
  close(p[1]);
  char got[30011];
  size_t total = 0;
  for (ssize_t n; (n = OK(read(p[0], got, sizeof got))); total += n) CHECK(!memcmp(got, big + total, n));
  EQ(total, sizeof big - 3);
  EQ(wait_for(child), 0);
}

TEST(small_writes_are_not_interleaved) {
  enum { WRITERS = 4, RECORDS = 100, SIZE = PIPE_BUF - 5 };
  int p[2];
  OK(pipe(p));
  for (int w = 0; w < WRITERS; w++)
    IN_CHILD(memset(big, 'a' + w, SIZE); for (int i = 0; i < RECORDS; i++) EQ(write(p[1], big, SIZE), SIZE));
  for (int i = 0; i < WRITERS * RECORDS; i++) {
    for (int n = 0; n < SIZE;) n += OK(read(p[0], big + n, SIZE - n < 3000 ? SIZE - n : 3000));
    CHECK(!memcmp(big, big + 1, SIZE - 1));
  }
}

TEST(broken_pipe_raises_sigpipe) {
  int p[2];
  OK(pipe(p));
  close(p[0]);
  EQ(events(p[1]), POLLOUT | POLLERR);
  signal(SIGPIPE, count);
  EQ(write(p[1], "", 0), 0);
  FAILS(write(p[1], "x", 1), EPIPE);
  EQ(signals, 1);
}

TEST(write_cut_short_by_close_reports_its_progress) {
  int p[2];
  OK(pipe(p));
  signal(SIGPIPE, count);
  IN_CHILD(while (queued(p[0]) < 65536) usleep(1000));
  close(p[0]);
  EQ(write(p[1], big, sizeof big), 65536);
  EQ(signals, 1);
}

TEST(write_cut_short_by_signal_reports_its_progress) {
  int p[2];
  OK(pipe(p));
  signal(SIGUSR1, count);
  IN_CHILD(while (queued(p[0]) < 65536) usleep(1000); kill(getppid(), SIGUSR1));
  EQ(write(p[1], big, sizeof big), 65536);
}

TEST(size_can_change) {
  int p[2];
  OK(pipe2(p, O_NONBLOCK));
  EQ(fcntl(p[0], F_GETPIPE_SZ), 65536);
  EQ(fcntl(p[1], F_SETPIPE_SZ, 0), 4096);
  EQ(fcntl(p[1], F_SETPIPE_SZ, 4097), 8192);
  memset(big, 'x', sizeof big);
  big[8191] = 'y';
  EQ(write(p[1], big, sizeof big), 8192);
  FAILS(fcntl(p[1], F_SETPIPE_SZ, 4096), EBUSY);
  FAILS(fcntl(p[1], F_SETPIPE_SZ, -1), EINVAL);
  EQ(fcntl(p[1], F_SETPIPE_SZ, 200000), 262144);
  EQ(write(p[1], big, sizeof big), 262144 - 8192);
  memset(big, 0, sizeof big);
  EQ(read(p[0], big, sizeof big), 262144);
  EQ(big[8191], 'y');
}

TEST(packets_keep_their_boundaries) {
  int p[2];
  OK(pipe2(p, O_DIRECT | O_NONBLOCK));
  EQ(write(p[1], "first", 5), 5);
  EQ(write(p[1], "second", 6), 6);
  EQ(write(p[1], big, 5000), 5000);
  EQ(read(p[0], big, 100), 5);
  EQ(read(p[0], big, 3), 3);
  EQ(read(p[0], big, 9000), 4096);
  EQ(read(p[0], big, 9000), 904);
  OK(fcntl(p[1], F_SETFL, 0));
  EQ(write(p[1], "a", 1), 1);
  EQ(write(p[1], "b", 1), 1);
  EQ(read(p[0], big, 100), 2);
}

TEST(reopens_through_proc) {
  int p[2];
  char path[64];
  OK(pipe(p));
  sprintf(path, "/proc/self/fd/%d", p[0]);
  int w = OK(open(path, O_WRONLY));
  close(p[1]);
  EQ(write(w, "x", 1), 1);
  close(w);
  int r = OK(open(path, O_RDONLY));  // unlike a FIFO, it does not wait for a writer
  EQ(read(r, big, 5), 1);
  EQ(read(p[0], big, 5), 0);
}

TEST(fifo_open_without_waiting) {
  OK(mkfifo("f", 0600));
  FAILS(open("f", O_WRONLY | O_NONBLOCK), ENXIO);
  int r = OK(open("f", O_RDONLY | O_NONBLOCK));
  EQ(events(r), 0);
  EQ(read(r, big, 1), 0);
  int w = OK(open("f", O_WRONLY | O_NONBLOCK));
  FAILS(read(r, big, 1), EAGAIN);
  EQ(write(w, "x", 1), 1);
  close(w);
  EQ(events(r), POLLIN | POLLHUP);
  close(r);
  int both = OK(open("f", O_RDWR));
  EQ(queued(both), 0);
  EQ(events(both), POLLOUT);
}

TEST(fifo_open_waits_for_the_other_end) {
  OK(mkfifo("f", 0600));
  for (int slow_writer = 0; slow_writer < 2; slow_writer++) {
    pid_t child = IN_CHILD(usleep(slow_writer * 20000); EQ(write(OK(open("f", O_WRONLY)), "hi", 2), 2));
    usleep(!slow_writer * 20000);
    int r = OK(open("f", O_RDONLY));
    EQ(read(r, big, 9), 2);
    EQ(wait_for(child), 0);
    close(r);
  }
}

TEST(interrupted_fifo_open_leaves_no_end) {
  OK(mkfifo("f", 0600));
  OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count}, NULL));
  ualarm(10000, 10000);
  FAILS(open("f", O_RDONLY), EINTR);
  ualarm(0, 0);
  FAILS(open("f", O_WRONLY | O_NONBLOCK), ENXIO);
}
