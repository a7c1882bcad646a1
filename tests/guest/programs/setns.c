// Naming a namespace with a file, and entering it.
#include "namespaces.h"

#include <linux/magic.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

static const struct {
  const char *name;
  int flag;
} kinds[] = {{"uts", CLONE_NEWUTS}, {"ipc", CLONE_NEWIPC},       {"net", CLONE_NEWNET}, {"mnt", CLONE_NEWNS},
             {"pid", CLONE_NEWPID}, {"cgroup", CLONE_NEWCGROUP}, {"user", CLONE_NEWUSER}};

#define EACH_KIND(i) for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)

static int open_namespace(pid_t pid, const char *name) { return OK(open(format("/proc/%d/ns/%s", pid, name), O_RDONLY)); }

static ino_t number(pid_t pid, const char *name) {
  struct stat s;
  OK(stat(format("/proc/%d/ns/%s", pid, name), &s));
  return s.st_ino;
}

static const char *host_name(void) {
  static struct utsname u;
  OK(uname(&u));
  return u.nodename;
}

// named_child returns a sleeping child in new namespaces, whose host is "inner".
static pid_t named_child(int flags) {
  gate named = new_gate();
  pid_t child = IN_NEW(flags | CLONE_NEWUTS, OK(sethostname("inner", 5)); open_gate(named); pause());
  pass_gate(named);
  return child;
}

TEST(files_tell_their_kind_and_number) {
  EACH_KIND(i) {
    struct statfs fs;
    char byte;
    int fd = open_namespace(getpid(), kinds[i].name);
    const char *name = format("%s:[%lu]", kinds[i].name, fstat_of(fd).st_ino);
    STREQ(link_text(format("/proc/self/ns/%s", kinds[i].name)), name);
    STREQ(link_text(proc_fd(fd)), name);
    EQ(ioctl(fd, NS_GET_NSTYPE), kinds[i].flag);
    OK(fstatfs(fd, &fs));
    EQ(fs.f_type, NSFS_MAGIC);
    FAILS(read(fd, &byte, 1), EINVAL);
  }
}

TEST(each_flag_renews_one_kind) {
  enter_as(0);
  EACH_KIND(i) {
    pid_t child = IN_NEW(kinds[i].flag, pause());
    EACH_KIND(j) EQ(number(child, kinds[j].name) != number(getpid(), kinds[j].name), i == j);
    end_child(child);
  }
}

TEST(flags_that_conflict) {
  enter_as(0);
  FAILS(fork_with(CLONE_NEWNS | CLONE_FS), EINVAL);
  FAILS(fork_with(CLONE_NEWUSER | CLONE_FS), EINVAL);
  FAILS(fork_with(CLONE_NEWIPC | CLONE_SYSVSEM), EINVAL);
  FAILS(fork_with(CLONE_NEWPID | CLONE_THREAD | CLONE_SIGHAND | CLONE_VM), EINVAL);
}

TEST(a_descriptor_outlives_the_members) {
  enter_as(0);
  pid_t child = named_child(0);
  int fd = open_namespace(child, "uts");
  end_child(child);
  CHECK(strcmp(host_name(), "inner"));
  FAILS(setns(fd, CLONE_NEWIPC), EINVAL);
  FAILS(setns(OK(open(".", O_RDONLY)), 0), EINVAL);
  OK(setns(fd, CLONE_NEWUTS));
  STREQ(host_name(), "inner");
  STREQ(text_of("/proc/sys/kernel/hostname"), "inner\n");
}

TEST(the_maker_enters_by_way_of_the_user_namespace) {
  unprivileged();
  OK(prctl(PR_SET_DUMPABLE, 1));
  pid_t child = named_child(CLONE_NEWUSER);
  int outer = open_namespace(getpid(), "user"), users = open_namespace(child, "user"), names = open_namespace(child, "uts");
  FAILS(setns(outer, 0), EINVAL);
  FAILS(setns(names, 0), EPERM);
  OK(setns(users, 0));
  OK(setns(names, 0));
  STREQ(host_name(), "inner");
  FAILS(setns(outer, 0), EPERM);
  end_child(child);
}

TEST(a_pidfd_enters_several_or_none) {
  unprivileged();
  OK(prctl(PR_SET_DUMPABLE, 1));
  pid_t child = named_child(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS);
  int pidfd = OK(syscall(SYS_pidfd_open, child, 0)), flags = CLONE_NEWUSER | CLONE_NEWUTS | CLONE_NEWPID | CLONE_NEWNS;
  char folder[64];
  FAILS(setns(pidfd, 0), EINVAL);
  FAILS(setns(pidfd, flags | CLONE_NEWIPC), EPERM);
  CHECK(number(child, "user") != number(getpid(), "user"));
  OK(setns(pidfd, flags));
  STREQ(host_name(), "inner");
  STREQ(getcwd(folder, sizeof folder), "/");
  EQ(wait_for(IN_CHILD(EQ(getpid(), 2); EQ(getppid(), 0))), 0);
  end_child(child);
  FAILS(setns(pidfd, CLONE_NEWUTS), ESRCH);
}

TEST(a_shared_root_keeps_a_task_where_it_is) {
  enter_as(0);
  OK(unshare(CLONE_NEWNS));
  int mounts = open_namespace(getpid(), "mnt");
  pid_t sharer = IN_NEW(CLONE_FS, pause());
  FAILS(setns(mounts, 0), EINVAL);
  end_child(sharer);
  OK(setns(mounts, 0));
}

TEST(no_way_leads_up_to_another_pid_namespace) {
  enter_as(0);
  EQ(wait_for(IN_NEW(CLONE_NEWPID, {
       int outer = OK(open("/proc/self/ns/pid", O_RDONLY));
       EQ(wait_for(IN_NEW(CLONE_NEWPID, FAILS(setns(outer, 0), EINVAL))), 0);
     })),
     0);
}

TEST(ioctls_find_parents_and_owners) {
  enter_as(5);
  uid_t owner;
  pid_t child = named_child(CLONE_NEWUSER | CLONE_NEWPID);
  int users = open_namespace(child, "user"), pids = open_namespace(child, "pid"), names = open_namespace(child, "uts");
  EQ(fstat_of(OK(ioctl(names, NS_GET_USERNS))).st_ino, number(child, "user"));
  EQ(fstat_of(OK(ioctl(users, NS_GET_PARENT))).st_ino, number(getpid(), "user"));
  EQ(fstat_of(OK(ioctl(pids, NS_GET_PARENT))).st_ino, number(getpid(), "pid"));
  OK(ioctl(users, NS_GET_OWNER_UID, &owner));
  EQ(owner, 5);
  FAILS(ioctl(names, NS_GET_PARENT), EINVAL);
  FAILS(ioctl(names, NS_GET_OWNER_UID, &owner), EINVAL);
  FAILS(ioctl(open_namespace(getpid(), "user"), NS_GET_PARENT), EPERM);
  FAILS(ioctl(open_namespace(getpid(), "pid"), NS_GET_PARENT), EPERM);
  end_child(child);
}
