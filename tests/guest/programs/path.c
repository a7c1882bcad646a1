// How a path is resolved.
#include "files.h"

#include <limits.h>
#include <linux/openat2.h>

TEST(dots_and_slashes) {
  OK(mkdir("a", 0755));
  OK(mkdir("a/b//", 0755));
  put_file("a/f", "f");
  STREQ(text_of("./a//b/.././f"), "f");
  EQ(lstat_of("/../..").st_ino, lstat_of("/").st_ino);
  FAILS(open("", O_RDONLY), ENOENT);
  FAILS(open("a/f/", O_RDONLY), ENOTDIR);
  FAILS(open("a/f/.", O_RDONLY), ENOTDIR);
  FAILS(open("a/f/../f", O_RDONLY), ENOTDIR);
  FAILS(open("a/none/../f", O_RDONLY), ENOENT);
  FAILS(open("a/new/", O_RDWR | O_CREAT, 0644), EISDIR);
  FAILS(open("a/.", O_RDONLY | O_CREAT, 0644), EISDIR);
  FAILS(open("a/.", O_RDONLY | O_CREAT | O_EXCL, 0644), EEXIST);
  FAILS(symlink("x", "a/new/"), ENOENT);
  FAILS(mkfifo("a/f/", 0644), EEXIST);
  FAILS(mkdir("a/..", 0755), EEXIST);
  FAILS(mkdir("/", 0755), EEXIST);
  FAILS(unlink("a/f/"), ENOTDIR);
  FAILS(unlink("a/b/"), EISDIR);
  FAILS(unlink("a/."), EISDIR);
  FAILS(rmdir("a/b/."), EINVAL);
  FAILS(rmdir("a/b/.."), ENOTEMPTY);
  FAILS(rmdir("a/f"), ENOTDIR);
  FAILS(rmdir("a"), ENOTEMPTY);
  FAILS(rmdir("/"), EBUSY);
  OK(rmdir("a/b//"));
}

TEST(lengths) {
  static char path[PATH_MAX + 1];
  memset(path, 'n', NAME_MAX);
  put_file(path, "");
  path[NAME_MAX] = 'n';
  FAILS(open(path, O_RDONLY), ENAMETOOLONG);
  FAILS(mkdir(path, 0755), ENAMETOOLONG);
  memset(path, '/', PATH_MAX - 1);
  OK(access(path, F_OK));
  path[PATH_MAX - 1] = '/';
  FAILS(access(path, F_OK), ENAMETOOLONG);
  FAILS(syscall(SYS_access, 1, F_OK), EFAULT);
}

TEST(symlinks) {
  OK(mkdir("a", 0755));
  OK(mkdir("a/b", 0755));
  put_file("a/f", "inner");
  put_file("f", "outer");
  OK(symlink("a/b", "dir"));
  OK(symlink("../f", "a/b/up"));
  OK(symlink("f/", "slashed"));
  STREQ(text_of("dir/../f"), "inner");
  STREQ(text_of("dir/up"), "inner");
  CHECK(S_ISLNK(lstat_of("dir").st_mode));
  CHECK(S_ISDIR(lstat_of("dir/").st_mode));
  EQ(lstat_of("dir").st_size, 3);
  EQ(MODE("dir"), 0777);
  FAILS(open("slashed", O_RDONLY), ENOTDIR);
  FAILS(open("dir", O_RDONLY | O_NOFOLLOW), ELOOP);
  FAILS(open("dir", O_RDONLY | O_NOFOLLOW | O_DIRECTORY), ENOTDIR);
  OK(open("dir/", O_RDONLY | O_NOFOLLOW));
  FAILS(rmdir("dir"), ENOTDIR);
  FAILS(rmdir("dir/"), ENOTDIR);
  FAILS(unlink("dir/"), ENOTDIR);
  FAILS(symlink("", "empty"), ENOENT);

  char text[4] = "xxx";
  EQ(readlink("dir", text, 2), 2);
  STREQ(text, "a/x");
  FAILS(readlink("f", text, 2), EINVAL);
  FAILS(readlink("dir", text, 0), EINVAL);
  EQ(readlinkat(OK(open("dir", O_PATH | O_NOFOLLOW)), "", text, 3), 3);
  FAILS(readlinkat(OK(open("f", O_PATH)), "", text, 3), ENOENT);
}

TEST(forty_links) {
  char name[16], target[16];
  put_file("0", "end");
  for (int i = 1; i <= 41; i++) {
    sprintf(name, "%d", i), sprintf(target, "%d", i - 1);
    OK(symlink(target, name));
  }
  STREQ(text_of("40"), "end");
  FAILS(open("41", O_RDONLY), ELOOP);
  OK(symlink("self", "self"));
  FAILS(open("self", O_RDWR | O_CREAT, 0644), ELOOP);
}

TEST(create_through_dangling_link) {
  OK(mkdir("a", 0755));
  OK(symlink("second", "a/first"));
  OK(symlink("../target", "a/second"));
  FAILS(open("a/first", O_RDWR | O_CREAT | O_EXCL, 0644), EEXIST);
  FAILS(open("a/first", O_RDWR | O_CREAT | O_NOFOLLOW, 0644), ELOOP);
  FAILS(mkdir("a/first", 0755), EEXIST);
  put_file("a/first", "made");
  STREQ(text_of("target"), "made");
}

TEST(relative_to_a_descriptor) {
  struct stat s;
  OK(mkdir("a", 0755));
  put_file("a/f", "12345");
  int dir = OK(open("a", O_PATH)), file = OK(openat(dir, "f", O_RDONLY));
  FAILS(openat(file, "f", O_RDONLY), ENOTDIR);
  FAILS(openat(file, ".", O_RDONLY), ENOTDIR);
  FAILS(openat(999, "f", O_RDONLY), EBADF);
  OK(openat(999, "/", O_RDONLY));
  FAILS(fstatat(file, "", &s, 0), ENOENT);
  OK(fstatat(file, "", &s, AT_EMPTY_PATH));
  EQ(s.st_size, 5);
  OK(fstatat(AT_FDCWD, "", &s, AT_EMPTY_PATH));
  EQ(s.st_ino, lstat_of(".").st_ino);
  FAILS(fstatat(dir, "f", &s, 1), EINVAL);
  FAILS(unlinkat(dir, "f", 1), EINVAL);
}

TEST(working_directory) {
  char path[PATH_MAX];
  OK(mkdir("a", 0755));
  OK(mkdir("a/b", 0755));
  put_file("f", "top");
  int top = OK(open(".", O_PATH));
  FAILS(chdir("f"), ENOTDIR);
  OK(chdir("a/b"));
  OK(renameat(top, "a", top, "moved"));
  long length = OK(syscall(SYS_getcwd, path, sizeof path));
  CHECK(ends_with(path, "/moved/b"));
  EQ(length, strlen(path) + 1);
  FAILS(syscall(SYS_getcwd, path, length - 1), ERANGE);

  OK(rmdir("../b"));
  FAILS(syscall(SYS_getcwd, path, sizeof path), ENOENT);
  FAILS(mkdir("x", 0755), ENOENT);
  FAILS(open("x", O_RDWR | O_CREAT, 0644), ENOENT);
  CHECK(ends_with(link_text("/proc/self/cwd"), "/moved/b (deleted)"));
  STREQ(text_of("../../f"), "top");
  OK(fchdir(top));
  STREQ(text_of("f"), "top");
}

TEST(magic_links) {
  int ends[2];
  char byte;
  put_file("f", "kept");
  int fd = OK(open("f", O_RDONLY));
  OK(rename("f", "g"));
  CHECK(ends_with(link_text(proc_fd(fd)), "/g"));
  OK(unlink("g"));
  CHECK(ends_with(link_text(proc_fd(fd)), "/g (deleted)"));
  STREQ(text_of(proc_fd(fd)), "kept");

  char name[32];
  OK(pipe(ends));
  sprintf(name, "pipe:[%lu]", fstat_of(ends[1]).st_ino);
  STREQ(link_text(proc_fd(ends[0])), name);
  EQ(write(OK(open(proc_fd(ends[0]), O_WRONLY)), "x", 1), 1);
  EQ(read(ends[0], &byte, 1), 1);
}

TEST(mount_points) {
  EQ(lstat_of("/proc/..").st_ino, lstat_of("/").st_ino);
  CHECK(lstat_of("/proc").st_dev != lstat_of("/").st_dev);
  put_file("f", "");
  FAILS(rename("f", "/proc/f"), EXDEV);
  FAILS(link("/proc/version", "version"), EXDEV);
}

TEST(chroot_confines) {
  char path[PATH_MAX];
  OK(mkdir("jail", 0755));
  if (geteuid() != 0) {
    FAILS(chroot("jail"), EPERM);
    return;
  }
  put_file("jail/f", "inside");
  OK(symlink("/../f", "jail/link"));
  OK(chroot("jail"));
  OK(syscall(SYS_getcwd, path, sizeof path));
  CHECK(!strncmp(path, "(unreachable)/", 14));
  STREQ(text_of("jail/../link"), "inside");
  OK(chdir("/.."));
  STREQ(getcwd(path, sizeof path), "/");
}

static long resolve(int dir, const char *path, uint64_t flags) {
  struct open_how how = {.resolve = flags};
  // A rename anywhere on the host can make a scoped walk give up.
  for (;;) {
    long fd = syscall(SYS_openat2, dir, path, &how, sizeof how);
    if (fd != -1 || errno != EAGAIN) return fd;
  }
}

TEST(openat2_restrictions) {
  OK(mkdir("a", 0755));
  OK(mkdir("a/b", 0755));
  put_file("a/f", "");
  OK(symlink("/f", "a/absolute"));
  OK(symlink("f", "a/relative"));
  int a = OK(open("a", O_PATH)), root = OK(open("/", O_PATH));
  ino_t f = lstat_of("a/f").st_ino;

  OK(resolve(a, "b/../relative", RESOLVE_BENEATH));
  FAILS(resolve(a, "../a/f", RESOLVE_BENEATH), EXDEV);
  FAILS(resolve(a, "/", RESOLVE_BENEATH), EXDEV);
  FAILS(resolve(a, "absolute", RESOLVE_BENEATH), EXDEV);
  EQ(fstat_of(OK(resolve(a, "../../absolute", RESOLVE_IN_ROOT))).st_ino, f);
  EQ(fstat_of(OK(resolve(a, "/f", RESOLVE_IN_ROOT))).st_ino, f);
  FAILS(resolve(a, "relative", RESOLVE_NO_SYMLINKS), ELOOP);
  OK(resolve(a, "relative", RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV));
  FAILS(resolve(a, proc_fd(a), RESOLVE_NO_MAGICLINKS), ELOOP);
  FAILS(resolve(root, proc_fd(a), RESOLVE_IN_ROOT), EXDEV);
  FAILS(resolve(root, "proc", RESOLVE_NO_XDEV), EXDEV);
  FAILS(resolve(OK(open("/proc", O_PATH)), "..", RESOLVE_NO_XDEV), EXDEV);
}

TEST(openat2_arguments) {
  struct {
    struct open_how how;
    uint64_t later;
  } arg = {};
  OK(syscall(SYS_openat2, AT_FDCWD, ".", &arg, sizeof arg));
  FAILS(syscall(SYS_openat2, AT_FDCWD, ".", &arg, sizeof arg.how - 1), EINVAL);
  arg.later = 1;
  FAILS(syscall(SYS_openat2, AT_FDCWD, ".", &arg, sizeof arg), E2BIG);
  struct open_how bad[] = {
      {.flags = 1ULL << 62}, {.mode = 0644}, {.flags = O_CREAT, .mode = 010000}, {.flags = O_PATH | O_RDWR},
      {.resolve = 1 << 20},  {.resolve = RESOLVE_BENEATH | RESOLVE_IN_ROOT},
  };
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) FAILS(syscall(SYS_openat2, AT_FDCWD, ".", &bad[i], sizeof *bad), EINVAL);
}
