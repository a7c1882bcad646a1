// Descriptor tables, and what an open file keeps.
#include "files.h"

#include <sys/ioctl.h>
#include <sys/resource.h>

enum { LARGEFILE = 0100000 };

TEST(lowest_free_number) {
  OK(close_range(3, ~0U, 0));
  for (int fd = 3; fd < 8; fd++) EQ(open(".", O_RDONLY), fd);
  OK(close(6));
  OK(close(4));
  FAILS(close(4), EBADF);
  FAILS(close(-1), EBADF);
  FAILS(open("none", O_RDONLY), ENOENT);
  EQ(fcntl(3, F_DUPFD, 5), 6);
  EQ(fcntl(3, F_DUPFD, 100), 100);
  EQ(dup(3), 4);
  EQ(dup(3), 8);
}

TEST(duplicates_share_the_file_but_not_cloexec) {
  put_file("f", "abc");
  int fd = OK(open("f", O_RDONLY | O_CLOEXEC)), copy = OK(dup(fd));
  EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
  EQ(fcntl(copy, F_GETFD), 0);
  EQ(wait_for(IN_CHILD(OK(lseek(fd, 2, SEEK_SET)); OK(fcntl(fd, F_SETFL, O_NONBLOCK)); OK(close(copy)))), 0);
  EQ(lseek(copy, 0, SEEK_CUR), 2);
  CHECK(fcntl(copy, F_GETFL) & O_NONBLOCK);
  EQ(dup2(fd, fd), fd);
  EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
  EQ(fcntl(OK(dup3(fd, 50, O_CLOEXEC)), F_GETFD), FD_CLOEXEC);
  EQ(fcntl(OK(dup2(fd, 50)), F_GETFD), 0);
  EQ(fcntl(OK(fcntl(fd, F_DUPFD_CLOEXEC, 0)), F_GETFD), FD_CLOEXEC);
  OK(ioctl(fd, FIONCLEX));
  EQ(fcntl(fd, F_GETFD), 0);
  FAILS(dup3(fd, fd, 0), EINVAL);
  FAILS(dup3(fd, 51, O_APPEND), EINVAL);
  FAILS(dup2(99, 99), EBADF);
  FAILS(dup2(99, 50), EBADF);
  OK(close(50));
  FAILS(fcntl(fd, 12345), EINVAL);
}

TEST(dup2_closes_its_target) {
  int ends[2];
  char byte;
  OK(pipe(ends));
  OK(dup2(ends[0], ends[1]));
  EQ(read(ends[0], &byte, 1), 0);
}

TEST(limit) {
  OK(close_range(3, ~0U, 0));
  OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){5, 5}));
  FAILS(dup2(2, 5), EBADF);
  FAILS(fcntl(2, F_DUPFD, 5), EINVAL);
  FAILS(fcntl(2, F_DUPFD, -1), EINVAL);
  EQ(dup(2), 3);
  int ends[2];
  FAILS(pipe(ends), EMFILE);
  EQ(dup(2), 4);
  FAILS(dup(2), EMFILE);
  FAILS(creat("f", 0644), EMFILE);
  FAILS(access("f", F_OK), ENOENT);
}

TEST(ranges_and_exec) {
  for (int fd = 5; fd < 10; fd++) OK(dup2(2, fd));
  FAILS(close_range(6, 5, 0), EINVAL);
  FAILS(close_range(5, 6, 1), EINVAL);
  OK(close_range(5, 6, CLOSE_RANGE_UNSHARE));
  OK(close_range(8, ~0U, CLOSE_RANGE_CLOEXEC));
  FAILS(fcntl(6, F_GETFD), EBADF);
  EQ(fcntl(9, F_GETFD), FD_CLOEXEC);
  OK(execl("/bin/sh", "sh", "-c", "test -h /proc/self/fd/7 && ! test -h /proc/self/fd/8", NULL));
}

TEST(status_flags) {
  int fd = OK(open("f", O_RDWR | O_CREAT | O_EXCL | O_TRUNC | O_NOCTTY | O_CLOEXEC | O_APPEND | O_SYNC, 0644));
  EQ(fcntl(fd, F_GETFL), O_RDWR | O_APPEND | O_SYNC | LARGEFILE);
  OK(fcntl(fd, F_SETFL, O_RDONLY | O_NONBLOCK | O_TRUNC | O_ASYNC));
  EQ(fcntl(fd, F_GETFL), O_RDWR | O_NONBLOCK | O_SYNC | LARGEFILE);
  OK(ioctl(fd, FIONBIO, &(int){0}));
  EQ(fcntl(fd, F_GETFL), O_RDWR | O_SYNC | LARGEFILE);
  FAILS(ioctl(fd, FIOASYNC, &(int){1}), ENOTTY);
  FAILS(isatty(fd) - 1, ENOTTY);
  FAILS(fcntl(fd, F_GETPIPE_SZ), EBADF);
  EQ(fcntl(fd, F_GETLEASE), F_UNLCK);
  OK(fcntl(OK(open(".", O_RDONLY)), F_NOTIFY, DN_MULTISHOT));
}

TEST(access_modes) {
  char byte;
  put_file("f", "abc");
  FAILS(write(OK(open("f", O_RDONLY)), "x", 1), EBADF);
  FAILS(read(OK(open("f", O_WRONLY)), &byte, 1), EBADF);
  int neither = OK(open("f", O_ACCMODE));
  FAILS(read(neither, &byte, 1), EBADF);
  FAILS(write(neither, "x", 1), EBADF);
  FAILS(open(".", O_WRONLY), EISDIR);
  FAILS(open(".", O_RDONLY | O_TRUNC), EISDIR);
  FAILS(open("f", O_DIRECTORY), ENOTDIR);
  FAILS(read(OK(open(".", O_RDONLY)), &byte, 1), EISDIR);
  OK(open("f", O_RDONLY | O_TRUNC));
  EQ(lstat_of("f").st_size, 0);
  OK(mknod("socket", S_IFSOCK | 0644, 0));
  FAILS(open("socket", O_RDONLY), ENXIO);
}

TEST(path_only) {
  char byte;
  put_file("f", "abc");
  int fd = OK(open("f", O_PATH | O_RDWR | O_TRUNC));
  EQ(fcntl(fd, F_GETFL), O_PATH);
  EQ(fstat_of(OK(dup(fd))).st_size, 3);
  FAILS(read(fd, &byte, 1), EBADF);
  FAILS(lseek(fd, 0, SEEK_SET), EBADF);
  FAILS(fchmod(fd, 0600), EBADF);
  FAILS(fcntl(fd, F_SETFL, 0), EBADF);
  FAILS(ioctl(fd, FIOCLEX), EBADF);
  FAILS(open("new", O_PATH | O_CREAT, 0644), ENOENT);
  STREQ(text_of(proc_fd(fd)), "abc");
}

TEST(offsets) {
  int ends[2], unread;
  put_file("f", "0123456789");
  int fd = OK(open("f", O_RDWR));
  EQ(lseek(fd, -4, SEEK_END), 6);
  FAILS(lseek(fd, -7, SEEK_CUR), EINVAL);
  FAILS(lseek(fd, 0, 5), EINVAL);
  OK(ioctl(fd, FIONREAD, &unread));
  EQ(unread, 4);
  EQ(lseek(fd, 3, SEEK_DATA), 3);
  EQ(lseek(fd, 3, SEEK_HOLE), 10);
  FAILS(lseek(fd, 10, SEEK_DATA), ENXIO);
  OK(fcntl(fd, F_SETFL, O_APPEND));
  OK(lseek(fd, 0, SEEK_SET));
  EQ(pwrite(fd, "a", 1, 0), 1);
  EQ(lseek(fd, 0, SEEK_CUR), 0);
  EQ(write(fd, "b", 1), 1);
  EQ(lseek(fd, 0, SEEK_CUR), 12);
  STREQ(text_of("f"), "0123456789ab");
  OK(pipe(ends));
  FAILS(lseek(ends[0], 0, SEEK_CUR), ESPIPE);
  FAILS(fsync(ends[0]), EINVAL);
  EQ(posix_fadvise(ends[0], 0, 0, POSIX_FADV_NORMAL), ESPIPE);
}

TEST(signalled_input) {
  int ends[2];
  sigset_t wanted;
  siginfo_t info;
  struct timespec patience = {10, 0}, none = {};
  sigemptyset(&wanted), sigaddset(&wanted, SIGIO), sigaddset(&wanted, SIGRTMIN);
  OK(sigprocmask(SIG_BLOCK, &wanted, NULL));
  OK(pipe(ends));
  EQ(fcntl(ends[0], F_GETOWN), 0);
  FAILS(fcntl(ends[0], F_SETOWN, 0x7ffffff0), ESRCH);
  FAILS(fcntl(ends[0], F_SETSIG, 65), EINVAL);
  OK(fcntl(ends[0], F_SETOWN, getpid()));
  EQ(fcntl(ends[0], F_GETOWN), getpid());
  OK(fcntl(ends[0], F_SETFL, O_ASYNC));
  EQ(write(ends[1], "x", 1), 1);
  EQ(sigtimedwait(&wanted, &info, &patience), SIGIO);

  OK(fcntl(ends[0], F_SETSIG, SIGRTMIN));
  EQ(write(ends[1], "x", 1), 1);
  EQ(sigtimedwait(&wanted, &info, &patience), SIGRTMIN);
  EQ(info.si_code, POLL_IN);
  EQ(info.si_fd, ends[0]);

  OK(fcntl(ends[0], F_SETFL, 0));
  EQ(write(ends[1], "x", 1), 1);
  FAILS(sigtimedwait(&wanted, &info, &none), EAGAIN);
}
