// pidfds beyond waiting for a process, and kcmp.
#include "namespaces.h"

#include <linux/kcmp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>

enum { of_thread = O_EXCL, to_group = 4, info_exit = 8 };

struct info {
  uint64_t mask, cgroup;
  uint32_t tid, pid, parent, ids[8];
  int32_t status;
};

#define GET_INFO _IOWR(0xff, 11, struct info)
#define GET_UTS_NAMESPACE _IO(0xff, 10)

static int pidfd_of(pid_t pid, int flags) { return syscall(SYS_pidfd_open, pid, flags); }

// Linux had all of what these tests use by 6.15. Redoubt has it under an older number.
static void need_recent_pidfds(void) {
  struct info info = {.mask = info_exit};
  struct utsname u;
  pid_t child = IN_CHILD();
  int fd = OK(pidfd_of(child, 0));
  wait_for(child);
  OK(uname(&u));
  if (ioctl(fd, GET_INFO, &info) == -1 && !strstr(u.release, "redoubt")) _exit(0);
}

static gate started, finish;
static pid_t thread_id;

static void *until_finished(void *unused) {
  thread_id = gettid();
  open_gate(started);
  pass_gate(finish);
  return unused;
}

TEST(a_thread_has_a_pidfd_of_its_own) {
  need_recent_pidfds();
  pthread_t thread;
  struct info info = {0};
  started = new_gate(), finish = new_gate();
  EQ(pthread_create(&thread, NULL, until_finished, NULL), 0);
  pass_gate(started);
  struct pollfd exited = {OK(pidfd_of(thread_id, of_thread)), POLLIN};
  OK(ioctl(exited.fd, GET_INFO, &info));
  EQ(info.tid, thread_id);
  EQ(info.pid, getpid());
  EQ(poll(&exited, 1, 0), 0);
  open_gate(finish);
  EQ(poll(&exited, 1, -1), 1);
}

TEST(information_outlasts_the_process) {
  need_recent_pidfds();
  enter_as(7);
  struct info info = {.mask = info_exit};
  pid_t child = IN_NEW(CLONE_NEWUTS, pause());
  int fd = OK(pidfd_of(child, 0));
  struct stat names;
  OK(ioctl(fd, GET_INFO, &info));
  EQ(info.mask & info_exit, 0);
  EQ(info.parent, getpid());
  EQ(info.ids[2], 7);
  OK(stat(format("/proc/%d/ns/uts", child), &names));
  EQ(fstat_of(OK(ioctl(fd, GET_UTS_NAMESPACE, 0))).st_ino, names.st_ino);
  end_child(child);
  FAILS(ioctl(fd, GET_INFO, &(struct info){0}), ESRCH);
  info.mask = info_exit;
  OK(ioctl(fd, GET_INFO, &info));
  EQ(info.status, SIGKILL);
}

TEST(a_signal_can_go_to_the_group) {
  need_recent_pidfds();
  pid_t leader = IN_CHILD(pause()), member = IN_CHILD(pause());
  OK(setpgid(leader, leader));
  OK(setpgid(member, leader));
  FAILS(syscall(SYS_pidfd_send_signal, pidfd_of(member, 0), SIGTERM, NULL, to_group), ESRCH);
  FAILS(syscall(SYS_pidfd_send_signal, pidfd_of(leader, 0), SIGTERM, NULL, to_group | 1), EINVAL);
  OK(syscall(SYS_pidfd_send_signal, pidfd_of(leader, 0), SIGTERM, NULL, to_group));
  EQ(wait_for(leader), SIGTERM);
  EQ(wait_for(member), SIGTERM);
}

TEST(a_pidfd_does_not_reach_out_of_a_namespace) {
  enter_as(0);
  int outer = OK(pidfd_of(getpid(), 0));
  EQ(wait_for(IN_NEW(CLONE_NEWPID, FAILS(syscall(SYS_pidfd_send_signal, outer, 0, NULL, 0), EINVAL))), 0);
}

TEST(fdinfo_names_the_process) {
  enter_as(0);
  pid_t child = IN_NEW(CLONE_NEWPID, pause());
  const char *info = format("/proc/self/fdinfo/%d", OK(pidfd_of(child, 0)));
  EQ(atoi(line_of(info, "Pid:")), child);
  STREQ(line_of(info, "NSpid:"), format("\t%d\t1", child));
  end_child(child);
  EQ(atoi(line_of(info, "Pid:")), -1);
}

static int compare(pid_t a, pid_t b, int kind, long first, long second) { return syscall(SYS_kcmp, a, b, kind, first, second); }

TEST(kcmp_tells_what_is_shared) {
  if (compare(getpid(), getpid(), KCMP_VM, 0, 0) == -1 && errno == ENOSYS) return; // Linux can be built without it
  int one = OK(open(".", O_RDONLY)), other = OK(open(".", O_RDONLY)), set = OK(epoll_create1(0));
  gate watched = new_gate();
  pid_t self = getpid(), child = IN_NEW(CLONE_FS, pause());
  EQ(compare(self, child, KCMP_FS, 0, 0), 0);
  EQ(compare(self, child, KCMP_FILE, one, one), 0);
  EQ(compare(self, child, KCMP_FILE, one, other) + compare(self, child, KCMP_FILE, other, one), 3);
  for (int *kind = (int[]){KCMP_VM, KCMP_FILES, KCMP_SIGHAND, 0}; *kind; kind++) CHECK(compare(self, child, *kind, 0, 0) > 0);
  FAILS(compare(self, child, KCMP_FILE, one, 999), EBADF);
  FAILS(compare(self, child, KCMP_TYPES, 0, 0), EINVAL);
  struct kcmp_epoll_slot slot = {set, watched.ends[0], 0};
  FAILS(compare(self, child, KCMP_EPOLL_TFD, slot.tfd, (long)&slot), ENOENT);
  OK(epoll_ctl(set, EPOLL_CTL_ADD, slot.tfd, &(struct epoll_event){EPOLLIN}));
  EQ(compare(self, child, KCMP_EPOLL_TFD, slot.tfd, (long)&slot), 0);
  end_child(child);
  FAILS(compare(self, child, KCMP_VM, 0, 0), ESRCH);
}
