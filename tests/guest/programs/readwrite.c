// The read and write family.
#include "check.h"
#include <limits.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>

static char big[3 << 20], copy[3 << 20];

static int file_with(const char *text) {
  int fd = OK(open("file", O_RDWR | O_CREAT | O_TRUNC, 0600));
  EQ(pwrite(fd, text, strlen(text), 0), strlen(text));
  return fd;
}

static const char *contents(int fd) {
  copy[OK(pread(fd, copy, 100, 0))] = 0;
  return copy;
}

// before_hole returns memory of which only n bytes exist.
static char *before_hole(size_t n) {
  char *p = OK(mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  OK(mprotect(p + 4096, 4096, PROT_NONE));
  return p + 4096 - n;
}

static volatile int signals;
static void count(int sig) { signals++; }

TEST(offsets) {
  int fd = file_with("0123456789");
  char got[8] = "";
  EQ(read(fd, got, 3), 3);
  EQ(pread(fd, got + 3, 4, 8), 2);
  STREQ(got, "01289");
  EQ(write(fd, "ab", 2), 2);
  EQ(pwrite(fd, "Z", 1, 0), 1);
  EQ(lseek(fd, 0, SEEK_CUR), 5);
  STREQ(contents(fd), "Z12ab56789");
  EQ(pread(fd, got, 4, 100), 0);
  FAILS(pread(fd, got, 1, -1), EINVAL);
  FAILS(pwrite(fd, got, 1, -1), EINVAL);
  FAILS(pread(fd, got, 2, INT64_MAX), EINVAL);
}

TEST(bad_descriptors) {
  close(file_with("x"));
  FAILS(read(99, big, 0), EBADF);
  FAILS(read(OK(open("file", O_WRONLY)), big, 0), EBADF);
  FAILS(write(OK(open("file", O_RDONLY)), big, 0), EBADF);
  FAILS(read(OK(open("file", O_PATH)), big, 1), EBADF);
  FAILS(read(OK(open(".", O_RDONLY)), big, 1), EISDIR);
}

TEST(large_transfers_are_whole) {
  int fd = file_with("");
  for (size_t i = 0; i < sizeof big; i++) big[i] = i % 251;
  EQ(write(fd, big, sizeof big - 1), sizeof big - 1);
  EQ(pread(fd, copy, sizeof copy, 0), sizeof big - 1);
  CHECK(!memcmp(big, copy, sizeof big - 1));
  EQ(read(OK(open("/dev/zero", O_RDONLY)), big, sizeof big), sizeof big);
  EQ(big[sizeof big - 2], 0);
}

TEST(vectors) {
  int fd = file_with("");
  struct iovec out[] = {{"ab", 2}, {NULL, 0}, {"cde", 3}};
  EQ(writev(fd, out, 3), 5);
  EQ(pwritev(fd, out, 3, 3), 5);
  char a[4] = "", b[9] = "";
  struct iovec in[] = {{a, 3}, {b, 8}};
  EQ(preadv(fd, in, 2, 1), 7);
  STREQ(a, "bca");
  STREQ(b, "bcde");
  EQ(readv(fd, in, 2), 3);
  EQ(readv(fd, in, 0), 0);
  FAILS(syscall(SYS_readv, fd, in, IOV_MAX + 1), EINVAL);
  FAILS(syscall(SYS_readv, fd, in, -1), EINVAL);
  FAILS(syscall(SYS_readv, fd, 8, 1), EFAULT);
  in[1].iov_len = -1;
  FAILS(readv(fd, in, 2), EINVAL);
}

TEST(vector_flags) {
  int fd = file_with("abc"), p[2];
  struct iovec v = {big, 1};
  big[0] = 'X';
  EQ(pwritev2(fd, &v, 1, -1, RWF_DSYNC), 1);
  EQ(pwritev2(fd, &v, 1, 0, RWF_APPEND), 1);
  EQ(lseek(fd, 0, SEEK_CUR), 1);
  STREQ(contents(fd), "XbcX");
  FAILS(preadv2(fd, &v, 1, 0, 1 << 30), EOPNOTSUPP);
  FAILS(preadv2(fd, &v, 1, -2, 0), EINVAL);
  OK(pipe(p));
  FAILS(preadv2(p[0], &v, 1, -1, RWF_NOWAIT), EAGAIN);
}

TEST(append_ignores_the_offset) {
  int fd = file_with("abc"), appender = OK(open("file", O_WRONLY | O_APPEND));
  EQ(write(appender, "d", 1), 1);
  EQ(pwrite(appender, "e", 1, 0), 1);
  EQ(lseek(appender, 0, SEEK_CUR), 4);
  STREQ(contents(fd), "abcde");
}

TEST(fault_in_a_file_transfer_is_a_short_count) {
  int fd = file_with("0123456789");
  EQ(syscall(SYS_read, fd, before_hole(4), 10), 4);
  FAILS(syscall(SYS_read, fd, before_hole(0), 10), EFAULT);
  FAILS(syscall(SYS_write, fd, before_hole(0), 10), EFAULT);
  EQ(lseek(fd, 0, SEEK_CUR), 4);
  OK(lseek(fd, 0, SEEK_END));
  EQ(syscall(SYS_read, fd, before_hole(0), 10), 0);
  FAILS(syscall(SYS_read, fd, big, -1L), EFAULT);
}

TEST(fault_loses_no_data_from_a_pipe) {
  int p[2];
  OK(pipe2(p, O_NONBLOCK));
  FAILS(syscall(SYS_read, p[0], before_hole(0), 5), EAGAIN);
  EQ(write(p[1], "hello", 5), 5);
  FAILS(syscall(SYS_read, p[0], before_hole(0), 5), EFAULT);
  FAILS(syscall(SYS_read, p[0], "read-only", 5), EFAULT);
  FAILS(syscall(SYS_write, p[1], before_hole(0), 5), EFAULT);
  EQ(syscall(SYS_read, p[0], before_hole(5), 100), 5);
  close(p[1]);
  EQ(syscall(SYS_read, p[0], before_hole(0), 5), 0);
}

TEST(file_size_limit) {
  int fd = file_with(""), p[2];
  OK(pipe(p));
  signal(SIGXFSZ, count);
  pid_t child = IN_CHILD({
    OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){10, 10}));
    EQ(write(fd, big, 8), 8);
    EQ(write(fd, big, 8), 2);
    EQ(write(fd, big, 0), 0);
    EQ(signals, 0);
    FAILS(write(fd, big, 1), EFBIG);
    FAILS(pwrite(fd, big, 1, 10), EFBIG);
    FAILS(write(OK(open("file", O_WRONLY | O_APPEND)), big, 1), EFBIG);
    EQ(signals, 3);
    EQ(write(p[1], big, 100), 100);
  });
  EQ(wait_for(child), 0);
}

TEST(datagram_is_one_call_however_scattered) {
  int s[2];
  OK(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, s));
  struct iovec out[] = {{big, 50000}, {big, 50000}}, in[] = {{copy, 70000}, {copy, 70000}};
  EQ(writev(s[0], out, 2), 100000);
  EQ(write(s[0], "", 0), 0);
  EQ(write(s[0], "abc", 3), 3);
  EQ(read(s[1], copy, 0), 0);
  EQ(readv(s[1], in, 2), 100000);
  EQ(read(s[1], copy, 9), 0);
  EQ(read(s[1], copy, 2), 2);
  FAILS(syscall(SYS_write, s[0], before_hole(2), 4), EFAULT);
  FAILS(write(s[0], big, sizeof big), EMSGSIZE);
  FAILS(read(s[1], copy, 9), EAGAIN);
}

TEST(socket_timeouts) {
  int s[2];
  struct timeval brief = {0, 20000}, long_time = {100, 0};
  OK(socketpair(AF_UNIX, SOCK_STREAM, 0, s));
  OK(setsockopt(s[0], SOL_SOCKET, SO_RCVTIMEO, &brief, sizeof brief));
  OK(setsockopt(s[0], SOL_SOCKET, SO_SNDTIMEO, &brief, sizeof brief));
  FAILS(read(s[0], big, 1), EAGAIN);
  while (write(s[0], big, sizeof big) > 0) continue;
  EQ(errno, EAGAIN);

  OK(setsockopt(s[0], SOL_SOCKET, SO_RCVTIMEO, &long_time, sizeof long_time));
  signal(SIGALRM, count);  // with SA_RESTART, which a timeout overrides
  ualarm(10000, 10000);
  FAILS(read(s[0], big, 1), EINTR);
  ualarm(0, 0);
}

TEST(read_restarts_only_with_sa_restart) {
  int p[2];
  OK(pipe(p));
  OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = count}, NULL));
  ualarm(5000, 5000);
  FAILS(read(p[0], big, 1), EINTR);
  signal(SIGALRM, count);
  IN_CHILD(usleep(30000); EQ(write(p[1], "x", 1), 1));
  EQ(read(p[0], big, 1), 1);
  ualarm(0, 0);
}

// reaches_the_end kills a child in a copy of nearly 2 GiB, and says if that went on.
static int reaches_the_end(int from_process) {
  enum { PIECE = 2 << 20, PIECES = 1000 };
  volatile char *shared = OK(mmap(NULL, PIECE + 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  static struct iovec to[PIECES], from[PIECES];
  for (int i = 0; i < PIECES; i++) to[i] = (struct iovec){(char *)shared, PIECE}, from[i] = (struct iovec){big, PIECE};
  to[PIECES - 1] = (struct iovec){(char *)shared + PIECE, 1};
  shared[0] = shared[PIECE] = 1;
  pid_t child = IN_CHILD(from_process ? process_vm_readv(getpid(), to, PIECES, from, PIECES, 0) : readv(OK(open("/dev/zero", O_RDONLY)), to, PIECES); shared[0] = 0);
  while (shared[0]) usleep(100);
  OK(kill(child, SIGKILL));
  wait_for(child);
  return !shared[PIECE];
}

TEST(a_kill_ends_a_long_copy) {
  for (int from_process = 0; from_process < 2; from_process++)
    for (int tries = 0; reaches_the_end(from_process); tries++) CHECK(tries < 5); // the kill may come late
}
