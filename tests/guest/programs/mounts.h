// Helpers for programs that change mounts, in namespaces of their own.
#include "watching.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

// descend becomes root of a new user namespace, with a new mount namespace.
static inline void descend(void) {
  char users[32], groups[32];
  sprintf(users, "0 %d 1", geteuid()), sprintf(groups, "0 %d 1", getegid());
  OK(unshare(CLONE_NEWUSER | CLONE_NEWNS));
  put_file("/proc/self/setgroups", "deny");
  put_file("/proc/self/uid_map", users);
  put_file("/proc/self/gid_map", groups);
}

static inline void tmpfs_on(const char *path, unsigned long flags) {
  CHECK(mkdir(path, 0755) == 0 || errno == EEXIST);
  OK(mount("test", path, "tmpfs", flags, NULL));
}

static inline void bind_on(const char *path, const char *source, unsigned long flags) {
  CHECK(mkdir(path, 0755) == 0 || errno == EEXIST);
  OK(mount(source, path, NULL, MS_BIND | flags, NULL));
}

static inline int change(const char *path, unsigned long flags) { return mount(NULL, path, NULL, flags, NULL); }

// isolate leaves the test on an empty tmpfs that nobody else sees.
static inline void isolate(void) {
  descend();
  OK(change("/", MS_REC | MS_PRIVATE));
  tmpfs_on("top", 0);
  OK(chdir("top"));
}

static inline int exists(const char *path) { return access(path, F_OK) == 0; }

static inline int is_mount(const char *path) {
  struct statx s;
  OK(statx(AT_FDCWD, path, 0, 0, &s));
  return !!(s.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

static inline unsigned long flags_of(const char *path) {
  struct statvfs s;
  OK(statvfs(path, &s));
  return s.f_flag;
}

// mount_line returns the line of mountinfo for a path's mount.
static inline const char *mount_line(const char *path) {
  static char line[4096];
  struct statx s;
  OK(statx(AT_FDCWD, path, 0, STATX_MNT_ID, &s));
  FILE *info = fopen("/proc/self/mountinfo", "r");
  do CHECK(fgets(line, sizeof line, info));
  while (atoi(line) != s.stx_mnt_id);
  fclose(info);
  return line;
}
