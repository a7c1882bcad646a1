// mount, umount2 and pivot_root.
#include "mounts.h"

#include <mntent.h>
#include <poll.h>
#include <time.h>

TEST(it_takes_privilege) {
  unprivileged();
  FAILS(mount("none", ".", "tmpfs", 0, NULL), EPERM);
  FAILS(umount("/proc"), EPERM);
  FAILS(syscall(SYS_pivot_root, ".", "."), EPERM);
  OK(unshare(CLONE_NEWUSER));
  FAILS(mount("none", ".", "tmpfs", 0, NULL), EPERM);
}

TEST(refusals) {
  isolate();
  put_file("file", "");
  OK(mkdir("d", 0755));
  FAILS(mount("none", "d", "nothing", 0, NULL), ENODEV);
  FAILS(mount("none", "d", NULL, 0, NULL), EINVAL);
  FAILS(mount("none", "d", "tmpfs", 0, "colour=red"), EINVAL);
  FAILS(mount("none", "d", "tmpfs", 0, "uid=5"), EINVAL);
  FAILS(mount("none", "file", "tmpfs", 0, NULL), ENOTDIR);
  FAILS(mount("none", "d", "proc", 0, NULL), EPERM);
  FAILS(mount("none", "d", "sysfs", 0, NULL), EPERM);
  FAILS(mount("file", "d", NULL, MS_BIND, NULL), ENOTDIR);
  FAILS(change("d", MS_REMOUNT), EINVAL);
  FAILS(change(".", MS_SHARED | MS_SLAVE), EINVAL);
  FAILS(umount("d"), EINVAL);
  FAILS(umount2(".", 0x100), EINVAL);
}

TEST(tmpfs_options) {
  isolate();
  OK(mkdir("m", 0755));
  OK(mount("small", "m", "tmpfs", MS_NOSUID, "size=8k,mode=0710"));
  EQ(MODE("m"), 0710);
  CHECK(strstr(mount_line("m"), " rw,nosuid,relatime - tmpfs small rw,size=8k,mode=710"));
  int fd = OK(open("m/a", O_WRONLY | O_CREAT, 0600));
  OK(fallocate(fd, 0, 0, 8192));
  FAILS(fallocate(fd, 0, 0, 16384), ENOSPC);
  FAILS(mount(NULL, "m", NULL, MS_REMOUNT, "size=4k"), EINVAL);
  OK(mount(NULL, "m", NULL, MS_REMOUNT, "size=16k"));
  OK(fallocate(fd, 0, 0, 16384));
}

TEST(devpts) {
  isolate();
  OK(mkdir("pts", 0755));
  OK(mount("devpts", "pts", "devpts", 0, "newinstance,ptmxmode=0666,mode=620,max=1"));
  OK(open("pts/ptmx", O_RDWR | O_NOCTTY));
  EQ(MODE("pts/0"), 0620);
  FAILS(open("pts/ptmx", O_RDWR | O_NOCTTY), ENOSPC);
}

TEST(read_only) {
  isolate();
  tmpfs_on("a", 0);
  bind_on("b", "a", 0);
  int fd = OK(open("a/file", O_WRONLY | O_CREAT, 0600));
  FAILS(change("a", MS_REMOUNT | MS_BIND | MS_RDONLY), EBUSY);
  FAILS(change("b", MS_REMOUNT | MS_RDONLY), EBUSY);
  OK(change("b", MS_REMOUNT | MS_BIND | MS_RDONLY));
  FAILS(mkdir("b/d", 0755), EROFS);
  OK(mkdir("a/d", 0755));
  OK(close(fd));
  OK(change("b", MS_REMOUNT | MS_RDONLY));
  FAILS(rmdir("a/d"), EROFS);
  OK(change("a", MS_REMOUNT));
  OK(rmdir("a/d"));
  CHECK(flags_of("b") & ST_RDONLY);
}

// read_moves_atime reads a file whose access time is ahead of its other times, or behind.
static int read_moves_atime(const char *path, int ahead) {
  put_file(path, "text");
  struct timespec atime = {ahead ? time(NULL) + 100 : 1};
  OK(utimensat(AT_FDCWD, path, (struct timespec[]){atime, {0, UTIME_OMIT}}, 0));
  text_of(path);
  return lstat_of(path).st_atime != atime.tv_sec;
}

TEST(access_times) {
  isolate();
  tmpfs_on("never", MS_NOATIME);
  tmpfs_on("always", MS_STRICTATIME);
  CHECK(!read_moves_atime("never/a", 0) && read_moves_atime("a", 0));
  CHECK(!read_moves_atime("a", 1) && read_moves_atime("always/a", 1));
  OK(change("never", MS_REMOUNT | MS_NOSYMFOLLOW));
  EQ(flags_of("never") & (ST_NOATIME | ST_RELATIME), ST_NOATIME);
  OK(symlink("a", "never/link"));
  FAILS(open("never/link", O_RDONLY), ELOOP);
}

TEST(binds_and_moves) {
  isolate();
  tmpfs_on("a", 0);
  tmpfs_on("a/sub", 0);
  bind_on("plain", "a", 0);
  bind_on("deep", "a", MS_REC);
  CHECK(!is_mount("plain/sub") && is_mount("deep/sub"));
  FAILS(mount("a", "a/sub", NULL, MS_MOVE, NULL), ELOOP);
  OK(mkdir("b", 0755));
  OK(mount("a", "b", NULL, MS_MOVE, NULL));
  CHECK(!is_mount("a") && is_mount("b/sub"));
  OK(change("b/sub", MS_UNBINDABLE));
  FAILS(mount("b/sub", "a", NULL, MS_BIND, NULL), EINVAL);
  bind_on("a", "b", MS_REC);
  CHECK(!is_mount("a/sub") && strstr(mount_line("b/sub"), " unbindable "));
}

TEST(busy) {
  isolate();
  tmpfs_on("m", 0);
  put_file("m/a", "text");
  int fd = OK(open("m/a", O_PATH)), watch = watching("m/a", IN_OPEN);
  FAILS(umount("m"), EBUSY);
  OK(close(fd));
  OK(chdir("m"));
  FAILS(umount("."), EBUSY);
  tmpfs_on("sub", 0);
  OK(chdir(".."));
  FAILS(umount("m"), EBUSY);
  OK(umount("m/sub"));
  FAILS(umount2("m", MNT_EXPIRE), EAGAIN);
  CHECK(exists("m/a"));
  FAILS(umount2("m", MNT_EXPIRE), EAGAIN);
  OK(umount2("m", MNT_EXPIRE));
  CHECK(!exists("m/a"));
  STREQ(events(watch), "1:UNMOUNT 1:IGNORED");
}

TEST(lazy) {
  isolate();
  tmpfs_on("m", 0);
  tmpfs_on("m/sub", 0);
  put_file("m/a", "text");
  int dir = OK(open("m", O_RDONLY));
  OK(umount2("m", MNT_DETACH));
  CHECK(!exists("m/a"));
  OK(fchdir(dir));
  OK(close(dir));
  STREQ(text_of("a"), "text");
  CHECK(!is_mount("sub"));
}

TEST(propagation) {
  isolate();
  tmpfs_on("a", 0);
  OK(change("a", MS_SHARED));
  bind_on("peer", "a", 0);
  bind_on("slave", "a", 0);
  OK(change("slave", MS_SLAVE));
  OK(change("slave", MS_SHARED));
  bind_on("fellow", "slave", 0);
  bind_on("last", "slave", 0);
  OK(change("last", MS_SLAVE));
  tmpfs_on("peer/x", 0);
  CHECK(is_mount("a/x") && is_mount("slave/x") && is_mount("fellow/x") && is_mount("last/x"));
  CHECK(strstr(mount_line("fellow/x"), " shared:") && strstr(mount_line("fellow/x"), " master:") && !strstr(mount_line("last/x"), " shared:"));
  tmpfs_on("fellow/x/y", 0);
  CHECK(!is_mount("a/x/y") && is_mount("slave/x/y") && is_mount("last/x/y"));
  FAILS(mount("a/x", "last", NULL, MS_MOVE, NULL), EINVAL);
  OK(umount("a/x"));
  CHECK(!is_mount("peer/x") && is_mount("slave/x/y"));
  OK(umount2("slave/x", MNT_DETACH));
  CHECK(!is_mount("fellow/x") && !is_mount("last/x"));
}

TEST(a_propagated_mount_goes_beneath_one_that_was_there) {
  isolate();
  tmpfs_on("a", 0);
  OK(change("a", MS_SHARED));
  bind_on("slave", "a", 0);
  OK(change("slave", MS_SLAVE));
  tmpfs_on("slave/x", 0);
  put_file("slave/x/own", "");
  tmpfs_on("a/x", 0);
  CHECK(exists("slave/x/own"));
  OK(umount("a/x"));
  CHECK(exists("slave/x/own"));
  OK(umount("slave/x"));
  CHECK(!is_mount("slave/x"));
}

TEST(namespaces) {
  isolate();
  tmpfs_on("shared", 0);
  OK(change("shared", MS_SHARED));
  EQ(wait_for(IN_CHILD(OK(unshare(CLONE_NEWNS)); tmpfs_on("shared/x", 0); tmpfs_on("own", 0))), 0);
  EQ(wait_for(IN_CHILD(descend(); tmpfs_on("shared/y", 0))), 0);
  CHECK(is_mount("shared/x") && !is_mount("own") && !is_mount("shared/y"));
}

TEST(a_mount_point_of_another_namespace_can_be_removed) {
  isolate();
  int own = OK(open("/proc/self/ns/mnt", O_RDONLY)), dir = OK(open(".", O_PATH));
  OK(unshare(CLONE_NEWNS));
  tmpfs_on("m", 0);
  FAILS(rmdir("m"), EBUSY);
  EQ(wait_for(IN_CHILD(OK(setns(own, CLONE_NEWNS)); OK(unlinkat(dir, "m", AT_REMOVEDIR)))), 0);
  CHECK(!exists("m"));
}

TEST(a_less_privileged_namespace_cannot_undo_mounts) {
  isolate();
  tmpfs_on("a", MS_NOEXEC);
  OK(mkdir("a/masked", 0755));
  put_file("a/masked/secret", "");
  tmpfs_on("a/masked", MS_RDONLY);
  OK(mkdir("b", 0755));
  descend();
  FAILS(umount("a/masked"), EINVAL);
  FAILS(umount2("a", MNT_DETACH), EINVAL);
  FAILS(mount("a/masked", "b", NULL, MS_MOVE, NULL), EINVAL);
  FAILS(mount("a", "b", NULL, MS_BIND, NULL), EINVAL);
  FAILS(open_tree(AT_FDCWD, "a", OPEN_TREE_CLONE), EINVAL);
  FAILS(syscall(SYS_pivot_root, "a", "a"), EINVAL);
  FAILS(rename("a/masked", "a/other"), EBUSY);
  FAILS(change("a/masked", MS_REMOUNT | MS_BIND), EPERM);
  FAILS(change("a", MS_REMOUNT | MS_BIND), EPERM);
  FAILS(change("a", MS_REMOUNT | MS_BIND | MS_NOEXEC | MS_NOATIME), EPERM);
  FAILS(change("a", MS_REMOUNT | MS_NOEXEC), EPERM);
  OK(change("a", MS_REMOUNT | MS_BIND | MS_NOEXEC | MS_RDONLY));
  OK(change("a", MS_REMOUNT | MS_BIND | MS_NOEXEC));

  bind_on("b", "a", MS_REC);
  FAILS(umount("b/masked"), EINVAL);
  FAILS(change("b/masked", MS_REMOUNT | MS_BIND), EPERM);
  int dir = OK(open("b", O_PATH));
  OK(umount2("b", MNT_DETACH));
  FAILS(faccessat(dir, "masked/secret", F_OK, 0), ENOENT);
  OK(change("a/masked", MS_UNBINDABLE));
  FAILS(mount("a", "b", NULL, MS_BIND | MS_REC, NULL), EPERM);
}

TEST(a_new_proc_shows_no_more_than_the_old) {
  isolate();
  OK(mkdir("proc", 0755));
  OK(mount("none", "/proc/sys", "tmpfs", 0, NULL));
  // Any other that the host has, as in a chroot, would do as the old one.
  FILE *table = setmntent("/proc/self/mounts", "r");
  for (struct mntent *m; (m = getmntent(table));) {
    char *part;
    OK(asprintf(&part, "%s/sys", m->mnt_dir));
    if (!strcmp(m->mnt_type, "proc") && strncmp(m->mnt_dir, "/proc", 5)) mount("none", part, "tmpfs", 0, NULL);
  }
  descend();
  OK(unshare(CLONE_NEWPID));
  EQ(wait_for(IN_CHILD(FAILS(mount("proc", "proc", "proc", 0, NULL), EPERM))), 0);
}

TEST(pivot_root) {
  isolate();
  tmpfs_on("new", 0);
  OK(mkdir("new/old", 0755));
  put_file("new/mark", "");
  FAILS(syscall(SYS_pivot_root, "new/old", "new/old"), EINVAL);
  FAILS(syscall(SYS_pivot_root, "new", "."), EINVAL);
  int done[2];
  char byte;
  OK(pipe(done));
  pid_t other = IN_CHILD(EQ(read(done[0], &byte, 1), 1); CHECK(exists("/mark")));
  OK(syscall(SYS_pivot_root, "new", "new/old"));
  EQ(write(done[1], "x", 1), 1);
  EQ(wait_for(other), 0);
  CHECK(exists("/mark") && exists("/old/proc/self"));
  OK(umount2("/old", MNT_DETACH));
  CHECK(!exists("/old/proc") && exists("/../mark"));
}

TEST(pivot_root_in_place) {
  isolate();
  put_file("mark", "");
  OK(syscall(SYS_pivot_root, ".", "."));
  OK(umount2(".", MNT_DETACH));
  CHECK(exists("/../mark") && !exists("/../proc"));
}

TEST(mountinfo_can_be_polled) {
  isolate();
  struct pollfd p = {OK(open("/proc/self/mountinfo", O_RDONLY)), POLLPRI};
  EQ(poll(&p, 1, 0), 0);
  pid_t child = IN_CHILD(usleep(20000); tmpfs_on("m", 0));
  EQ(poll(&p, 1, 20000), 1);
  EQ(p.revents, POLLPRI | POLLERR);
  EQ(wait_for(child), 0);
  EQ(poll(&p, 1, 0), 0);
}

TEST(a_mount_on_top_outlasts_the_propagated_ones_beneath_it) {
  isolate();
  tmpfs_on("a", 0);
  OK(change("a", MS_SHARED));
  bind_on("slave", "a", 0);
  OK(change("slave", MS_SLAVE));
  tmpfs_on("a/x", 0);
  tmpfs_on("a/x", 0);
  tmpfs_on("slave/x", 0);
  put_file("slave/x/own", "");
  OK(umount2("a", MNT_DETACH));
  CHECK(exists("slave/x/own"));
  OK(umount("slave/x"));
  CHECK(!is_mount("slave/x"));
}

TEST(a_namespace_cannot_keep_itself) {
  isolate();
  put_file("file", "");
  CHECK(mount("/proc/self/ns/mnt", "file", NULL, MS_BIND, NULL) == -1);
  OK(mount("/proc/self/ns/uts", "file", NULL, MS_BIND, NULL));
  EQ(lstat_of("file").st_ino, fstat_of(OK(open("/proc/self/ns/uts", O_RDONLY))).st_ino);
}
