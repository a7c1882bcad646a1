// inotify and F_NOTIFY.
#include "watching.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

TEST(life_of_a_file) {
  int fd = watching(".", IN_ALL_EVENTS);
  put_file("a", "text");
  STREQ(events(fd), "1:CREATE:a 1:OPEN:a 1:MODIFY:a 1:CLOSE_WRITE:a");
  EQ(inotify_add_watch(fd, "a", IN_ALL_EVENTS), 2);
  text_of("a");
  STREQ(events(fd), "1:OPEN:a 2:OPEN 1:ACCESS:a 2:ACCESS 1:CLOSE_NOWRITE:a 2:CLOSE_NOWRITE");
  OK(chmod("a", 0600));
  OK(truncate("a", 1));
  STREQ(events(fd), "1:ATTRIB:a 2:ATTRIB 1:MODIFY:a 2:MODIFY");
  OK(link("a", "b"));
  OK(unlink("a"));
  STREQ(events(fd), "2:ATTRIB 1:CREATE:b 2:ATTRIB 1:DELETE:a");
  OK(unlink("b"));
  STREQ(events(fd), "2:ATTRIB 2:DELETE_SELF 2:IGNORED 1:DELETE:b");
  FAILS(inotify_rm_watch(fd, 2), EINVAL);
}

TEST(directories) {
  int fd = watching(".", IN_ALL_EVENTS);
  OK(mkdir("d", 0755));
  EQ(inotify_add_watch(fd, "d", IN_ALL_EVENTS), 2);
  char entries[256];
  int dir = OK(open("d", O_RDONLY));
  OK(syscall(SYS_getdents64, dir, entries, sizeof entries));
  OK(close(dir));
  STREQ(events(fd), "1:CREATE/:d 1:OPEN/:d 2:OPEN/ 1:ACCESS/:d 2:ACCESS/ 1:CLOSE_NOWRITE/:d 2:CLOSE_NOWRITE/");
  OK(rmdir("d"));
  STREQ(events(fd), "2:DELETE_SELF 2:IGNORED 1:DELETE/:d");
}

TEST(times_count_as_what_would_have_changed_them) {
  put_file("a", "");
  int fd = watching("a", IN_ALL_EVENTS);
  OK(utimensat(AT_FDCWD, "a", (struct timespec[]){{1, 0}, {0, UTIME_OMIT}}, 0));
  OK(utimensat(AT_FDCWD, "a", (struct timespec[]){{0, UTIME_OMIT}, {1, 0}}, 0));
  OK(utimensat(AT_FDCWD, "a", NULL, 0));
  STREQ(events(fd), "1:ACCESS 1:MODIFY 1:ATTRIB");
}

TEST(renames) {
  put_file("a", "");
  put_file("b", "");
  int fd = watching(".", IN_ALL_EVENTS);
  EQ(inotify_add_watch(fd, "a", IN_ALL_EVENTS), 2);
  EQ(inotify_add_watch(fd, "b", IN_ALL_EVENTS), 3);
  OK(renameat2(AT_FDCWD, "a", AT_FDCWD, "b", RENAME_EXCHANGE));
  STREQ(events(fd), "1:MOVED_FROM:a 1:MOVED_TO:b 2:MOVE_SELF 1:MOVED_FROM:b 1:MOVED_TO:a 3:MOVE_SELF");
  OK(rename("b", "a"));
  STREQ(events(fd), "1:MOVED_FROM:b 1:MOVED_TO:a 3:ATTRIB 2:MOVE_SELF 3:DELETE_SELF 3:IGNORED");
}

TEST(both_halves_of_a_rename_have_one_cookie) {
  put_file("a", "");
  int fd = watching(".", IN_MOVE);
  OK(rename("a", "b"));
  OK(rename("b", "c"));
  struct { int wd; uint32_t mask, cookie, length; char name[16]; } e[4];
  EQ(read(fd, e, sizeof e), sizeof e);
  CHECK(e[0].cookie && e[0].cookie == e[1].cookie && e[1].cookie != e[2].cookie && e[2].cookie == e[3].cookie);
}

TEST(an_open_file_outlives_its_name) {
  int file = OK(open("a", O_RDWR | O_CREAT, 0600));
  int fd = watching("a", IN_ALL_EVENTS), all = watching(".", IN_MODIFY), named = watching(".", IN_MODIFY | IN_EXCL_UNLINK);
  OK(unlink("a"));
  EQ(write(file, "x", 1), 1);
  STREQ(events(fd), "1:ATTRIB 1:MODIFY");
  STREQ(events(all), "1:MODIFY:a");
  STREQ(events(named), "");
  OK(close(file));
  STREQ(events(fd), "1:CLOSE_WRITE 1:DELETE_SELF 1:IGNORED");
}

TEST(masks) {
  put_file("a", "");
  OK(symlink("a", "link"));
  int fd = watching("a", IN_OPEN);
  EQ(inotify_add_watch(fd, "link", IN_CLOSE | IN_MASK_ADD), 1);
  EQ(inotify_add_watch(fd, "link", IN_OPEN | IN_DONT_FOLLOW), 2);
  text_of("a");
  STREQ(events(fd), "1:OPEN 1:CLOSE_NOWRITE");
  EQ(inotify_add_watch(fd, "a", IN_CLOSE | IN_ONESHOT), 1);
  text_of("a");
  text_of("a");
  STREQ(events(fd), "1:CLOSE_NOWRITE 1:IGNORED");
  OK(inotify_rm_watch(fd, 2));
  STREQ(events(fd), "2:IGNORED");
  EQ(inotify_add_watch(fd, "a", IN_OPEN | IN_MASK_CREATE), 3);
}

TEST(refusals) {
  unprivileged();
  put_file("a", "");
  int fd = watching("a", IN_OPEN);
  FAILS(inotify_init1(O_APPEND), EINVAL);
  FAILS(inotify_add_watch(fd, "a", 0), EINVAL);
  FAILS(inotify_add_watch(fd, "a", IN_OPEN | IN_MASK_CREATE), EEXIST);
  FAILS(inotify_add_watch(fd, "a", IN_OPEN | IN_MASK_CREATE | IN_MASK_ADD), EINVAL);
  FAILS(inotify_add_watch(fd, "a", IN_OPEN | IN_ONLYDIR), ENOTDIR);
  FAILS(inotify_add_watch(fd, "none", IN_OPEN), ENOENT);
  FAILS(inotify_add_watch(1, "a", IN_OPEN), EINVAL);
  FAILS(inotify_add_watch(99, "a", IN_OPEN), EBADF);
  OK(chmod("a", 0200));
  FAILS(inotify_add_watch(fd, "a", IN_OPEN), EACCES);
  FAILS(write(fd, "x", 1), EBADF);
}

TEST(reading) {
  int file = OK(open("a", O_WRONLY | O_CREAT, 0600)), fd = watching(".", IN_MODIFY), unread;
  struct pollfd p = {fd, POLLIN};
  EQ(poll(&p, 1, 0), 0);
  for (int i = 0; i < 3; i++) EQ(write(file, "x", 1), 1);
  EQ(poll(&p, 1, 0), 1);
  OK(ioctl(fd, FIONREAD, &unread));
  EQ(unread, 32);
  char buffer[64];
  FAILS(read(fd, buffer, 31), EINVAL);
  EQ(read(fd, buffer, sizeof buffer), 32);
  OK(fcntl(fd, F_SETFL, 0));
  pid_t child = IN_CHILD(usleep(20000); EQ(write(file, "x", 1), 1));
  EQ(read(fd, buffer, sizeof buffer), 32);
  EQ(wait_for(child), 0);
}

TEST(overflow) {
  int limit = atoi(text_of("/proc/sys/fs/inotify/max_queued_events"));
  int file = OK(open("a", O_RDWR | O_CREAT, 0600)), fd = watching("a", IN_MODIFY | IN_ACCESS);
  char byte = 0;
  for (int i = 0; i < limit / 2 + 5; i++) EQ(pwrite(file, &byte, 1, 0) + pread(file, &byte, 1, 0), 2);
  struct inotify_event *all = calloc(limit + 10, sizeof *all);
  EQ(read(fd, all, (limit + 10) * sizeof *all), (limit + 1) * sizeof *all);
  CHECK(all[limit].wd == -1 && all[limit].mask == IN_Q_OVERFLOW);
  EQ(write(file, &byte, 1), 1);
  STREQ(events(fd), "1:MODIFY");
}

TEST(fdinfo) {
  char path[64], line[64];
  int fd = watching(".", IN_CREATE | IN_ONESHOT);
  STREQ(link_text(proc_fd(fd)), "anon_inode:inotify");
  sprintf(path, "/proc/self/fdinfo/%d", fd);
  sprintf(line, "inotify wd:1 ino:%lx ", lstat_of(".").st_ino);
  CHECK(strstr(text_of(path), line) && strstr(text_of(path), " mask:80000100 "));
}

// signalled takes a pending signal, and returns the descriptor that it is about.
static int signalled(int number) {
  sigset_t set;
  siginfo_t info;
  sigemptyset(&set), sigaddset(&set, number);
  OK(sigprocmask(SIG_BLOCK, &set, NULL));
  return sigtimedwait(&set, &info, &(struct timespec){0}) == number ? info.si_fd : -1;
}

TEST(async) {
  int fd = watching(".", IN_CREATE);
  EQ(signalled(SIGRTMIN), -1);
  OK(fcntl(fd, F_SETSIG, SIGRTMIN));
  OK(fcntl(fd, F_SETOWN, getpid()));
  OK(fcntl(fd, F_SETFL, O_ASYNC));
  OK(mkdir("d", 0700));
  EQ(signalled(SIGRTMIN), fd);
}

TEST(dnotify) {
  int dir = OK(open(".", O_RDONLY));
  EQ(signalled(SIGRTMIN), -1);
  OK(fcntl(dir, F_SETSIG, SIGRTMIN));
  OK(fcntl(dir, F_NOTIFY, DN_CREATE));
  put_file("a", "");
  OK(mkdir("d", 0700));
  EQ(signalled(SIGRTMIN), dir);
  EQ(signalled(SIGRTMIN), -1);
  OK(fcntl(dir, F_NOTIFY, DN_RENAME | DN_MULTISHOT));
  OK(rename("a", "b"));
  OK(rename("b", "c"));
  OK(rename("c", "d/c"));
  EQ(signalled(SIGRTMIN), dir);
  EQ(signalled(SIGRTMIN), dir);
  OK(fcntl(dir, F_NOTIFY, 0));
  OK(rename("d", "e"));
  EQ(signalled(SIGRTMIN), -1);
  FAILS(fcntl(OK(open("e/c", O_RDONLY)), F_NOTIFY, DN_MODIFY), ENOTDIR);
}
