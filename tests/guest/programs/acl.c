// Access control lists and inode flags, on the tmpfs at /dev/shm.
#include "files.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

enum { OWNER = 1, USER = 2, OWNING_GROUP = 4, GROUP = 8, MASK = 16, OTHER = 32 };
static const char access_name[] = "system.posix_acl_access", default_name[] = "system.posix_acl_default";

struct entry {
  uint16_t tag, rights;
  uint32_t id;
};

struct list {
  uint32_t version;
  struct entry entries[8];
};

#define SET(path, name, ...) setxattr(path, name, &(struct list){2, {__VA_ARGS__}}, 4 + sizeof((struct entry[]){__VA_ARGS__}), 0)

static char folder[] = "/dev/shm/acl-XXXXXX";

static void enter(void) {
  CHECK(mkdtemp(folder));
  OK(chmod(folder, 0755));
  OK(chdir(folder));
  put_file("a", "text");
}

static void leave(void) {
  OK(unlink("a"));
  OK(rmdir(folder));
}

TEST(the_mode_mirrors_the_list) {
  enter();
  struct list got;
  FAILS(getxattr("a", access_name, &got, sizeof got), ENODATA);
  OK(SET("a", access_name, {OWNER, 6}, {OWNING_GROUP, 4}, {OTHER, 0}));
  EQ(MODE("a"), 0640);
  FAILS(getxattr("a", access_name, &got, sizeof got), ENODATA);
  OK(SET("a", access_name, {OWNER, 7}, {USER, 6, 1001}, {OWNING_GROUP, 4}, {MASK, 6}, {OTHER, 1}));
  EQ(MODE("a"), 0761);
  OK(chmod("a", 0410));
  EQ(getxattr("a", access_name, &got, sizeof got), 44);
  CHECK(got.entries[0].rights == 4 && got.entries[1].id == 1001 && got.entries[2].rights == 4 && got.entries[3].rights == 1);
  char names[256];
  CHECK(memmem(names, OK(listxattr("a", names, sizeof names)), access_name, sizeof access_name));
  OK(removexattr("a", access_name));
  FAILS(getxattr("a", access_name, &got, sizeof got), ENODATA);
  leave();
}

TEST(bad_lists) {
  enter();
  FAILS(SET("a", access_name, {OWNER, 6}, {USER, 6, 1001}, {OWNING_GROUP, 4}, {OTHER, 0}), EINVAL);
  FAILS(SET("a", access_name, {OWNING_GROUP, 4}, {OWNER, 6}, {OTHER, 0}), EINVAL);
  FAILS(SET("a", access_name, {OWNER, 8}, {OWNING_GROUP, 4}, {OTHER, 0}), EINVAL);
  FAILS(SET("a", default_name, {OWNER, 6}, {OWNING_GROUP, 4}, {OTHER, 0}), EACCES);
  FAILS(setxattr("a", access_name, "\2\0\0\0x", 5, 0), EINVAL);
  leave();
}

TEST(named_users_and_groups) {
  if (geteuid() != 0) return;
  enter();
  OK(SET("a", access_name, {OWNER, 6}, {USER, 7, 1001}, {USER, 0, 1002}, {OWNING_GROUP, 0}, {GROUP, 2, 1003}, {MASK, 6}, {OTHER, 4}));
  AS(1001, OK(access("a", R_OK | W_OK)); FAILS(access("a", X_OK), EACCES); FAILS(removexattr("a", access_name), EPERM));
  AS(1002, FAILS(access("a", R_OK), EACCES));
  AS(1003, OK(access("a", W_OK)); FAILS(access("a", R_OK), EACCES));
  AS(1004, OK(access("a", R_OK)); FAILS(access("a", W_OK), EACCES));
  leave();
}

TEST(a_default_list_replaces_the_umask) {
  enter();
  struct list got;
  umask(077);
  OK(SET(".", default_name, {OWNER, 7}, {USER, 7, 1001}, {OWNING_GROUP, 5}, {MASK, 7}, {OTHER, 4}));
  OK(mkdir("d", 0777));
  OK(close(OK(open("d/file", O_CREAT, 0646))));
  EQ(MODE("d"), 0774);
  EQ(MODE("d/file"), 0644);
  EQ(getxattr("d/file", access_name, &got, sizeof got), 44);
  CHECK(got.entries[1].rights == 7 && got.entries[3].rights == 4);
  OK(unlink("d/file"));
  OK(rmdir("d"));
  leave();
}

TEST(inode_flags) {
  enter();
  int fd = OK(open("a", O_RDONLY)), flags = FS_NODUMP_FL;
  OK(ioctl(fd, FS_IOC_SETFLAGS, &flags));
  flags = 0;
  OK(ioctl(fd, FS_IOC_GETFLAGS, &flags));
  EQ(flags, FS_NODUMP_FL);
  struct statx s;
  OK(statx(AT_FDCWD, "a", 0, STATX_BTIME | STATX_CTIME, &s));
  CHECK(s.stx_attributes & STATX_ATTR_NODUMP && s.stx_mask & STATX_BTIME && s.stx_btime.tv_sec <= s.stx_ctime.tv_sec);
  leave();
  if (geteuid() == 0) {
    OK(fchown(fd, 1001, 1001));
    become(1001);
  }
  flags = FS_IMMUTABLE_FL;
  FAILS(ioctl(fd, FS_IOC_SETFLAGS, &flags), EPERM);
}

TEST(handles_tell_files_apart) {
  enter();
  struct { struct file_handle header; char bytes[MAX_HANDLE_SZ]; } h[3] = {};
  int mount, fd = OK(open("a", O_PATH));
  FAILS(name_to_handle_at(AT_FDCWD, "a", &h[0].header, &mount, 0), EOVERFLOW);
  h[1] = h[2] = h[0];
  OK(name_to_handle_at(AT_FDCWD, "a", &h[0].header, &mount, 0));
  OK(name_to_handle_at(fd, "", &h[1].header, &mount, AT_EMPTY_PATH));
  OK(name_to_handle_at(AT_FDCWD, ".", &h[2].header, &mount, 0));
  CHECK(!memcmp(&h[0], &h[1], sizeof *h) && memcmp(&h[0], &h[2], sizeof *h));
  leave();
}
