// A file's size, times and extended attributes.
#include "files.h"

#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <time.h>
#include <utime.h>

TEST(stat_calls_agree) {
  struct statx x;
  put_file("f", "12345");
  OK(symlink("f", "s"));
  struct stat s = lstat_of("f");
  OK(statx(AT_FDCWD, "s", 0, STATX_BASIC_STATS, &x));
  EQ(x.stx_mask & STATX_BASIC_STATS, STATX_BASIC_STATS);
  EQ(x.stx_size, 5);
  EQ(x.stx_ino, s.st_ino);
  EQ(x.stx_mode, s.st_mode);
  EQ(x.stx_mtime.tv_nsec, s.st_mtim.tv_nsec);
  EQ(makedev(x.stx_dev_major, x.stx_dev_minor), s.st_dev);
  EQ(x.stx_attributes & STATX_ATTR_MOUNT_ROOT, 0);
  OK(statx(AT_FDCWD, "/proc", 0, 0, &x));
  CHECK(x.stx_attributes & STATX_ATTR_MOUNT_ROOT);
  FAILS(statx(AT_FDCWD, "f", 0, STATX__RESERVED, &x), EINVAL);
  FAILS(statx(AT_FDCWD, "f", AT_STATX_FORCE_SYNC | AT_STATX_DONT_SYNC, 0, &x), EINVAL);
  FAILS(syscall(SYS_stat, "f", 1), EFAULT);
  EQ(lstat_of("/dev/null").st_rdev, makedev(1, 3));
}

TEST(filesystems) {
  struct statfs s;
  int ends[2];
  OK(statfs("/proc", &s));
  EQ(s.f_type, 0x9fa0);
  OK(fstatfs(OK(open(".", O_PATH)), &s));
  EQ(s.f_namelen, 255);
  EQ(s.f_flags & ST_RDONLY, 0);
  OK(pipe(ends));
  OK(fstatfs(ends[0], &s));
  EQ(s.f_type, 0x50495045);
  FAILS(statfs("none", &s), ENOENT);
}

TEST(sizes) {
  put_file("f", "0123456789");
  int fd = OK(open("f", O_RDWR)), reader = OK(open("f", O_RDONLY));
  OK(truncate("f", 4));
  STREQ(text_of("f"), "0123");
  OK(ftruncate(fd, 1 << 20));
  EQ(fstat_of(reader).st_size, 1 << 20);
  FAILS(ftruncate(reader, 0), EINVAL);
  FAILS(ftruncate(fd, -1), EINVAL);
  FAILS(truncate(".", 0), EISDIR);
  FAILS(truncate("/dev/null", 0), EINVAL);
  OK(fallocate(fd, FALLOC_FL_KEEP_SIZE, 1 << 20, 100));
  EQ(fstat_of(fd).st_size, 1 << 20);
  OK(fallocate(fd, 0, 1 << 20, 100));
  EQ(fstat_of(fd).st_size, (1 << 20) + 100);
  OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2, 1));
  STREQ(text_of("f"), "01");
  FAILS(fallocate(fd, FALLOC_FL_PUNCH_HOLE, 0, 1), EOPNOTSUPP);
  FAILS(fallocate(fd, 0, 0, 0), EINVAL);
  FAILS(fallocate(fd, 0, INT64_MAX, 1), EFBIG);
  FAILS(fallocate(reader, 0, 0, 1), EBADF);
}

TEST(size_limit) {
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, SIGXFSZ);
  OK(sigprocmask(SIG_BLOCK, &set, NULL));
  int fd = OK(open("f", O_RDWR | O_CREAT | O_APPEND, 0644));
  OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}));
  OK(ftruncate(fd, (1 << 20) - 2));
  EQ(write(fd, "abc", 3), 2);
  FAILS(sigtimedwait(&set, NULL, &(struct timespec){}), EAGAIN);
  FAILS(write(fd, "c", 1), EFBIG);
  EQ(sigtimedwait(&set, NULL, &(struct timespec){}), SIGXFSZ);
  FAILS(ftruncate(fd, (1 << 20) + 1), EFBIG);
  EQ(sigtimedwait(&set, NULL, &(struct timespec){}), SIGXFSZ);
}

TEST(times) {
  put_file("f", "");
  OK(symlink("f", "s"));
  OK(utimensat(AT_FDCWD, "s", (struct timespec[]){{1, 2}, {3, 4}}, 0));
  OK(utimensat(AT_FDCWD, "s", (struct timespec[]){{5, 6}, {7, 8}}, AT_SYMLINK_NOFOLLOW));
  EQ(lstat_of("f").st_mtim.tv_nsec, 4);
  EQ(lstat_of("s").st_mtim.tv_nsec, 8);
  time_t before = time(NULL);
  OK(futimens(OK(open("f", O_RDONLY)), (struct timespec[]){{9, UTIME_OMIT}, {9, UTIME_NOW}}));
  EQ(lstat_of("f").st_atime, 1);
  CHECK(lstat_of("f").st_mtime >= before);
  OK(syscall(SYS_utimes, "f", (struct timeval[]){{1, 2}, {3, 4}}));
  EQ(lstat_of("f").st_mtim.tv_nsec, 4000);
  OK(syscall(SYS_utime, "f", &(struct utimbuf){10, 20}));
  EQ(lstat_of("f").st_mtime, 20);
  OK(open("f", O_WRONLY | O_TRUNC));
  CHECK(lstat_of("f").st_mtime >= before);
  FAILS(utimensat(AT_FDCWD, "f", (struct timespec[]){{0, 1000000000}, {}}, 0), EINVAL);
  FAILS(syscall(SYS_utimes, "f", (struct timeval[]){{0, -1}, {}}), EINVAL);
  FAILS(syscall(SYS_utimensat, AT_FDCWD, NULL, NULL, 0), EFAULT);
  OK(utimensat(AT_FDCWD, "none", (struct timespec[]){{0, UTIME_OMIT}, {0, UTIME_OMIT}}, 0));
}

TEST(extended_attributes) {
  char buffer[300] = {};
  unprivileged();
  put_file("f", "");
  OK(symlink("f", "s"));
  int fd = OK(open("f", O_RDONLY));
  FAILS(getxattr("f", "user.a", buffer, sizeof buffer), ENODATA);
  FAILS(setxattr("f", "user.a", "v", 1, XATTR_REPLACE), ENODATA);
  OK(setxattr("s", "user.a", "value", 5, XATTR_CREATE));
  FAILS(fsetxattr(fd, "user.a", "v", 1, XATTR_CREATE), EEXIST);
  EQ(fgetxattr(fd, "user.a", NULL, 0), 5);
  FAILS(getxattr("f", "user.a", buffer, 4), ERANGE);
  EQ(getxattr("f", "user.a", buffer, 5), 5);
  STREQ(buffer, "value");
  CHECK(memmem(buffer, OK(listxattr("f", buffer, sizeof buffer)), "user.a", 7));
  FAILS(lsetxattr("s", "user.a", "v", 1, 0), EPERM);
  FAILS(setxattr("f", "trusted.a", "v", 1, 0), EPERM);
  FAILS(setxattr("f", "nonsense.a", "v", 1, 0), EOPNOTSUPP);
  FAILS(setxattr("f", "", "v", 1, 0), ERANGE);
  FAILS(setxattr("f", "user.a", "v", 1, 4), EINVAL);
  OK(chmod("f", 0400));
  FAILS(removexattr("f", "user.a"), EACCES);
  OK(chmod("f", 0600));
  OK(fremovexattr(fd, "user.a"));
  FAILS(removexattr("f", "user.a"), ENODATA);
}

TEST(flushing) {
  int fd = OK(creat("f", 0644));
  EQ(write(fd, "x", 1), 1);
  OK(fsync(fd));
  OK(fdatasync(OK(open(".", O_RDONLY))));
  OK(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE));
  FAILS(sync_file_range(fd, -1, 0, 0), EINVAL);
  FAILS(fsync(OK(open("/dev/null", O_WRONLY))), EINVAL);
  FAILS(syncfs(-1), EBADF);
  EQ(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
  EQ(posix_fadvise(fd, 0, 0, 6), EINVAL);
  FAILS(readahead(fd, 0, 1), EBADF);
}
