// The calls that take mounts by descriptor.
#include "mounts.h"

TEST(a_filesystem_from_options) {
  isolate();
  FAILS(fsopen("nothing", 0), ENODEV);
  int fs = OK(fsopen("tmpfs", FSOPEN_CLOEXEC));
  FAILS(fsmount(fs, 0, 0), EINVAL);
  FAILS(fsconfig(fs, FSCONFIG_SET_STRING, "colour", "red", 0), EINVAL);
  FAILS(fsconfig(fs, FSCONFIG_SET_FLAG, "ro", "yes", 0), EINVAL);
  FAILS(fsconfig(fs, 99, NULL, NULL, 0), EOPNOTSUPP);
  OK(fsconfig(fs, FSCONFIG_SET_STRING, "source", "made", 0));
  OK(fsconfig(fs, FSCONFIG_SET_STRING, "size", "1m", 0));
  OK(fsconfig(fs, FSCONFIG_CMD_CREATE, NULL, NULL, 0));
  FAILS(fsconfig(fs, FSCONFIG_SET_STRING, "size", "2m", 0), EBUSY);
  int tree = OK(fsmount(fs, 0, MOUNT_ATTR_NOEXEC));
  FAILS(fsmount(fs, 0, 0), EBUSY);
  OK(mkdirat(tree, "inside", 0755));
  OK(mkdir("m", 0755));
  OK(move_mount(tree, "", AT_FDCWD, "m", MOVE_MOUNT_F_EMPTY_PATH));
  OK(close(tree));
  CHECK(exists("m/inside") && strstr(mount_line("m"), " rw,noexec,relatime - tmpfs made rw,size=1024k"));

  FAILS(fspick(AT_FDCWD, "m/inside", 0), EINVAL);
  int picked = OK(fspick(AT_FDCWD, "m", 0));
  OK(fsconfig(picked, FSCONFIG_SET_FLAG, "ro", NULL, 0));
  OK(fsconfig(picked, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0));
  FAILS(rmdir("m/inside"), EROFS);
}

TEST(a_copy_of_a_tree) {
  isolate();
  tmpfs_on("a", 0);
  tmpfs_on("a/sub", 0);
  OK(mkdir("b", 0755));
  FAILS(open_tree(AT_FDCWD, "a", AT_RECURSIVE), EINVAL);
  EQ(fcntl(OK(open_tree(AT_FDCWD, "a", 0)), F_GETFL), O_PATH);
  int tree = OK(open_tree(AT_FDCWD, "a", OPEN_TREE_CLONE | AT_RECURSIVE));
  struct mount_attr attr = {.attr_set = MOUNT_ATTR_RDONLY};
  OK(mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attr, sizeof attr));
  OK(move_mount(tree, "", AT_FDCWD, "b", MOVE_MOUNT_F_EMPTY_PATH));
  OK(close(tree));
  CHECK(is_mount("b/sub") && flags_of("b/sub") & ST_RDONLY && !(flags_of("a/sub") & ST_RDONLY));
}

TEST(attributes_change_together_or_not_at_all) {
  isolate();
  tmpfs_on("a", 0);
  tmpfs_on("a/sub", 0);
  int writer = OK(open("a/sub/file", O_WRONLY | O_CREAT, 0600));
  struct mount_attr attr = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOATIME, .propagation = MS_SHARED};
  FAILS(mount_setattr(AT_FDCWD, "a", AT_RECURSIVE, &attr, sizeof attr), EINVAL);
  attr.attr_clr = MOUNT_ATTR__ATIME;
  FAILS(mount_setattr(AT_FDCWD, "a", AT_RECURSIVE, &attr, sizeof attr), EBUSY);
  CHECK(!(flags_of("a") & ST_RDONLY));
  OK(close(writer));
  OK(mount_setattr(AT_FDCWD, "a", AT_RECURSIVE, &attr, sizeof attr));
  CHECK(strstr(mount_line("a/sub"), " ro,noatime shared:"));
  descend();
  attr = (struct mount_attr){.attr_clr = MOUNT_ATTR_RDONLY};
  FAILS(mount_setattr(AT_FDCWD, "a", 0, &attr, sizeof attr), EPERM);
}
