// Copies that stay inside the kernel: sendfile, splice, tee, vmsplice and copy_file_range.
#include "check.h"
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

static char big[1 << 20], text[100];

static int file_with(const char *name, const char *data) {
  int fd = OK(open(name, O_RDWR | O_CREAT | O_TRUNC, 0600));
  EQ(pwrite(fd, data, strlen(data), 0), strlen(data));
  return fd;
}

static const char *contents(int fd) {
  text[OK(pread(fd, text, 99, 0))] = 0;
  return text;
}

static const char *drain(int fd) {
  text[OK(read(fd, text, 99))] = 0;
  return text;
}

TEST(sendfile_offsets) {
  int in = file_with("in", "0123456789"), out = file_with("out", "");
  off_t at = 6;
  EQ(sendfile(out, in, &at, 100), 4);
  EQ(at, 10);
  EQ(sendfile(out, in, &at, 100), 0);
  EQ(sendfile(out, in, NULL, 3), 3);
  EQ(lseek(in, 0, SEEK_CUR), 3);
  STREQ(contents(out), "6789012");
}

TEST(sendfile_errors) {
  int in = file_with("in", "abc"), out = file_with("out", ""), p[2];
  off_t at = -1;
  OK(pipe(p));
  FAILS(sendfile(out, in, &at, 1), EINVAL);
  FAILS(sendfile(out, in, (off_t *)8, 1), EFAULT);
  FAILS(sendfile(OK(open("out", O_RDONLY)), in, NULL, 1), EBADF);
  FAILS(sendfile(out, OK(open("in", O_WRONLY)), NULL, 1), EBADF);
  FAILS(sendfile(OK(open("out", O_WRONLY | O_APPEND)), in, NULL, 1), EINVAL);
  FAILS(sendfile(out, OK(open(".", O_RDONLY)), NULL, 1), EINVAL);
  FAILS(sendfile(out, p[0], NULL, 1), EINVAL);
  at = 0;
  FAILS(sendfile(out, p[0], &at, 1), ESPIPE);
}

TEST(sendfile_advances_only_by_what_was_sent) {
  int in = file_with("in", ""), p[2], s[2];
  OK(ftruncate(in, 64 << 20));
  OK(pipe2(p, O_NONBLOCK));
  EQ(sendfile(p[1], in, NULL, 1 << 20), 65536);
  FAILS(sendfile(p[1], in, NULL, 1), EAGAIN);
  OK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, s));
  ssize_t sent = OK(sendfile(s[0], in, NULL, 32 << 20));
  CHECK(sent < 32 << 20);
  EQ(lseek(in, 0, SEEK_CUR), 65536 + sent);
}

TEST(sendfile_to_a_blocking_socket_completes) {
  int in = file_with("in", ""), s[2];
  for (size_t i = 0; i < sizeof big; i++) big[i] = i % 251;
  EQ(pwrite(in, big, sizeof big, 0), sizeof big);
  OK(socketpair(AF_UNIX, SOCK_STREAM, 0, s));
  pid_t child = IN_CHILD(EQ(sendfile(s[0], in, NULL, 2 * sizeof big), sizeof big));
  close(s[0]);
  char got[50000];
  size_t total = 0;
  for (ssize_t n; (n = OK(read(s[1], got, sizeof got))); total += n) CHECK(!memcmp(got, big + total, n));
  EQ(total, sizeof big);
  EQ(wait_for(child), 0);
}

TEST(splice_through_pipes) {
  int in = file_with("in", "0123456789"), out = file_with("out", "......"), p[2], q[2];
  OK(pipe(p));
  OK(pipe(q));
  off_t from = 2, to = 1;
  EQ(splice(in, &from, p[1], NULL, 5, 0), 5);
  EQ(from, 7);
  EQ(splice(p[0], NULL, q[1], NULL, 3, 0), 3);
  EQ(splice(q[0], NULL, out, &to, 100, 0), 3);
  EQ(to, 4);
  EQ(splice(p[0], NULL, out, NULL, 1, 0), 1);
  STREQ(contents(out), "5234..");
  STREQ(drain(p[0]), "6");
  FAILS(splice(p[0], NULL, out, NULL, 1, SPLICE_F_NONBLOCK), EAGAIN);
  close(p[1]);
  EQ(splice(p[0], NULL, out, NULL, 1, 0), 0);
}

TEST(splice_waits_for_data_then_for_room) {
  int p[2], q[2];
  OK(pipe(p));
  OK(pipe(q));
  EQ(write(q[1], big, 65536), 65536);
  pid_t child = IN_CHILD(EQ(splice(p[0], NULL, q[1], NULL, 100, 0), 2));
  usleep(10000);
  EQ(write(p[1], "hi", 2), 2);
  usleep(10000);
  EQ(read(q[0], big, 65536), 65536);
  STREQ(drain(q[0]), "hi");
  EQ(wait_for(child), 0);
}

TEST(splice_sockets) {
  int p[2], s[2];
  OK(pipe(p));
  OK(socketpair(AF_UNIX, SOCK_STREAM, 0, s));
  IN_CHILD(usleep(10000); EQ(write(s[0], "echo", 4), 4));
  EQ(splice(s[1], NULL, p[1], NULL, 100, 0), 4);
  EQ(splice(p[0], NULL, s[1], NULL, 100, 0), 4);
  STREQ(drain(s[0]), "echo");
}

TEST(splice_errors) {
  int fd = file_with("in", "abc"), p[2];
  off_t at = 0;
  OK(pipe(p));
  EQ(write(p[1], "x", 1), 1);
  EQ(splice(fd, NULL, fd, NULL, 0, 0), 0);
  FAILS(splice(fd, NULL, fd, NULL, 1, 0), EINVAL);
  FAILS(splice(p[0], NULL, p[1], NULL, 1, 0), EINVAL);
  FAILS(splice(p[0], &at, fd, NULL, 1, 0), ESPIPE);
  FAILS(splice(fd, NULL, p[0], NULL, 1, 0), EBADF);
  FAILS(splice(fd, NULL, p[1], NULL, 1, 0x100), EINVAL);
  FAILS(splice(p[0], NULL, OK(open("in", O_WRONLY | O_APPEND)), NULL, 1, 0), EINVAL);
  signal(SIGPIPE, SIG_IGN);
  close(p[0]);
  FAILS(splice(fd, NULL, p[1], NULL, 1, 0), EPIPE);
  EQ(lseek(fd, 0, SEEK_CUR), 0);
}

TEST(tee_leaves_the_source) {
  int p[2], q[2];
  OK(pipe(p));
  OK(pipe(q));
  FAILS(tee(p[0], q[1], 9, SPLICE_F_NONBLOCK), EAGAIN);
  EQ(write(p[1], "hello", 5), 5);
  EQ(tee(p[0], q[1], 4, 0), 4);
  FAILS(tee(p[0], p[1], 4, 0), EINVAL);
  FAILS(tee(p[0], file_with("out", ""), 4, 0), EINVAL);
  STREQ(drain(p[0]), "hello");
  STREQ(drain(q[0]), "hell");
}

TEST(vmsplice_both_ways) {
  int p[2];
  OK(pipe(p));
  EQ(vmsplice(p[1], (struct iovec[]){{"ab", 2}, {"c", 1}}, 2, 0), 3);
  EQ(vmsplice(p[0], &(struct iovec){text, 9}, 1, 0), 3);
  STREQ(text, "abc");
  FAILS(vmsplice(p[0], &(struct iovec){text, 9}, 1, SPLICE_F_NONBLOCK), EAGAIN);
  FAILS(vmsplice(file_with("out", ""), &(struct iovec){text, 9}, 1, 0), EBADF);
  CHECK(OK(vmsplice(p[1], &(struct iovec){big, sizeof big}, 1, 0)) <= 65536);
}

TEST(copy_file_range_offsets) {
  int in = file_with("in", "0123456789"), out = file_with("out", "");
  off_t from = 7, to = 2;
  EQ(copy_file_range(in, NULL, out, NULL, 2, 0), 2);
  EQ(copy_file_range(in, &from, out, &to, SIZE_MAX / 2 - 9, 0), 3);
  EQ(from, 10);
  EQ(to, 5);
  EQ(lseek(in, 0, SEEK_CUR), 2);
  EQ(lseek(out, 0, SEEK_CUR), 2);
  STREQ(contents(out), "01789");
  from = 0, to = 5;
  EQ(copy_file_range(out, &from, out, &to, 100, 0), 5);
  STREQ(contents(out), "0178901789");
}

TEST(copy_file_range_errors) {
  int in = file_with("in", "0123456789"), out = file_with("out", ""), p[2];
  off_t from = 0, to = 2;
  OK(pipe(p));
  FAILS(copy_file_range(in, NULL, out, NULL, 1, 1), EINVAL);
  FAILS(copy_file_range(in, NULL, p[1], NULL, 1, 0), EINVAL);
  FAILS(copy_file_range(in, &from, in, &to, 5, 0), EINVAL);
  FAILS(copy_file_range(OK(open(".", O_RDONLY)), NULL, out, NULL, 1, 0), EISDIR);
  FAILS(copy_file_range(in, NULL, OK(open("out", O_WRONLY | O_APPEND)), NULL, 1, 0), EBADF);
  FAILS(copy_file_range(OK(open("/proc/self/stat", O_RDONLY)), NULL, out, NULL, 1, 0), EXDEV);
}

TEST(sendfile_stores_the_offset_even_at_the_end) {
  static const off_t fixed = 0;
  int fd = OK(open("empty", O_RDWR | O_CREAT, 0600));
  FAILS(sendfile(fd, fd, (off_t *)&fixed, 1), EFAULT);
}
