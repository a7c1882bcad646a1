// What a program gains from its file, and namespaces that take a mount to show.
#include "namespaces.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <pthread.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/utsname.h>
#include <sys/xattr.h>

#define ATTRIBUTE "security.capability"

static const struct vfs_cap_data may_kill = {VFS_CAP_REVISION_2 | VFS_CAP_FLAGS_EFFECTIVE, {{1 << CAP_KILL}}};

// work_in_memory moves to a new tmpfs that has a copy of cat with CAP_KILL.
static void work_in_memory(int flags) {
  enter_as(0);
  OK(unshare(CLONE_NEWNS));
  OK(mkdir("memory", 0755));
  OK(mount("none", "memory", "tmpfs", flags, NULL));
  OK(chdir("memory"));
  int from = OK(open("/bin/cat", O_RDONLY)), to = OK(open("cat", O_WRONLY | O_CREAT, 0755));
  while (OK(sendfile(to, from, NULL, 1 << 20)) > 0) continue;
  OK(close(to));
  OK(setxattr("cat", ATTRIBUTE, &may_kill, sizeof may_kill, 0));
}

// effective_after_exec runs cat, to which being root gives nothing.
static long effective_after_exec(void) {
  EQ(wait_for(IN_CHILD({
       OK(dup2(OK(open("status", O_WRONLY | O_CREAT | O_TRUNC, 0644)), 1));
       OK(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT));
       OK(execl("./cat", "cat", "/proc/self/status", NULL));
     })),
     0);
  return strtol(line_of("status", "CapEff:"), NULL, 16);
}

TEST(a_file_gives_capabilities_until_it_changes) {
  work_in_memory(0);
  struct vfs_ns_cap_data got;
  EQ(getxattr("cat", ATTRIBUTE, &got, sizeof got), sizeof may_kill);
  CHECK(!memcmp(&got, &may_kill, sizeof may_kill));
  FAILS(setxattr("cat", ATTRIBUTE, "junk", 4, 0), EINVAL);
  EQ(effective_after_exec(), 1 << CAP_KILL);

  int fd = OK(open("cat", O_WRONLY | O_APPEND));
  EQ(write(fd, "", 1), 1);
  OK(close(fd));
  FAILS(getxattr("cat", ATTRIBUTE, NULL, 0), ENODATA);
  EQ(effective_after_exec(), 0);
  OK(setxattr("cat", ATTRIBUTE, &may_kill, sizeof may_kill, 0));
  OK(chown("cat", 0, 0));
  FAILS(getxattr("cat", ATTRIBUTE, NULL, 0), ENODATA);
}

// report_without_capabilities prepares for a cat that has only what its file gives.
static void report_without_capabilities(void) {
  OK(dup2(OK(open("status", O_WRONLY | O_CREAT | O_TRUNC, 0644)), 1));
  OK(prctl(PR_SET_SECUREBITS, SECBIT_NOROOT));
  OK(syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3}, (struct __user_cap_data_struct[2]){}));
}

static long reported(const char *key) { return strtol(line_of("status", key), NULL, 16); }

TEST(a_program_gains_nothing_while_another_process_can_move_it) {
  work_in_memory(0);
  for (int shared = 0; shared < 2; shared++) {
    EQ(wait_for(IN_NEW(shared ? CLONE_FS : 0, report_without_capabilities(); OK(execl("./cat", "cat", "/proc/self/status", NULL)))), 0);
    EQ(reported("CapPrm:"), shared ? 0 : 1 << CAP_KILL);
  }
}

static void *filter_all_threads(void *delay) {
  struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  usleep((long)delay);
  syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &(struct sock_fprog){1, &allow});
  return NULL;
}

TEST(a_filter_that_comes_during_execve_does_not_rule_a_privileged_program) {
  work_in_memory(0);
  for (long delay = 0; delay < 2000; delay += 50) {
    EQ(wait_for(IN_CHILD({
         pthread_t thread;
         report_without_capabilities();
         EQ(pthread_create(&thread, NULL, filter_all_threads, (void *)delay), 0);
         OK(execl("./cat", "cat", "/proc/self/status", NULL));
       })),
       0);
    EQ(reported("CapPrm:"), reported("NoNewPrivs:") ? 0 : 1 << CAP_KILL);
  }
}

TEST(nosuid_ignores_them) {
  work_in_memory(MS_NOSUID);
  EQ(effective_after_exec(), 0);
}

TEST(a_program_does_not_start_without_what_it_needs) {
  work_in_memory(0);
  OK(prctl(PR_CAPBSET_DROP, CAP_KILL));
  FAILS(execl("./cat", "cat", "/nonexistent", NULL), EPERM);
}

TEST(they_count_below_the_namespace_that_gave_them) {
  work_in_memory(0);
  struct vfs_ns_cap_data got;
  enter_as(5);
  EQ(getxattr("cat", ATTRIBUTE, &got, sizeof got), sizeof got);
  EQ(got.rootid, 5);
  EQ(effective_after_exec(), 1 << CAP_KILL);
}

TEST(a_mounted_file_keeps_its_namespace) {
  work_in_memory(0);
  struct utsname u;
  gate named = new_gate();
  pid_t child = IN_NEW(CLONE_NEWUTS, OK(sethostname("kept", 4)); open_gate(named); pause());
  pass_gate(named);
  put_file("uts", "");
  OK(mount(format("/proc/%d/ns/uts", child), "uts", NULL, MS_BIND, NULL));
  end_child(child);
  OK(setns(OK(open("uts", O_RDONLY)), CLONE_NEWUTS));
  OK(uname(&u));
  STREQ(u.nodename, "kept");
  put_file("mnt", "");
  FAILS(mount("/proc/self/ns/mnt", "mnt", NULL, MS_BIND, NULL), EINVAL);
}

TEST(proc_shows_the_namespace_that_mounted_it) {
  enter_as(0);
  OK(unshare(CLONE_NEWNS));
  OK(mkdir("proc", 0755));
  gate mounted = new_gate();
  pid_t init = IN_NEW(CLONE_NEWPID, {
    int result = mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL);
    open_gate(mounted);
    CHECK(result == 0 || errno == EPERM); // a container's /proc has parts covered
    pause();
  });
  pass_gate(mounted);
  if (access("proc/uptime", F_OK) == 0 || strstr(text_of("/proc/version"), "redoubt")) {
    STREQ(line_of("proc/1/status", "NSpid:"), "\t1");
    STREQ(line_of("proc/1/status", "PPid:"), "\t0");
    FAILS(access("proc/self", F_OK), ENOENT);
    FAILS(access(format("proc/%d", init), F_OK), ENOENT);
  }
  end_child(init);
}

TEST(calls_that_look_into_a_process_go_by_what_is_permitted) {
  enter_as(0);
  pid_t child = IN_CHILD(pause());
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct sets[2];
  OK(syscall(SYS_capget, &header, sets));
  sets[0].effective = sets[1].effective = 0;
  OK(syscall(SYS_capset, &header, sets));
  FAILS(open(format("/proc/%d/mem", child), O_RDONLY), EACCES);
  OK(syscall(SYS_pidfd_getfd, OK(syscall(SYS_pidfd_open, child, 0)), 1, 0));
  OK(syscall(SYS_get_robust_list, child, &(void *){0}, &(size_t){0}));
  end_child(child);
}

static int hide_memory(void *unused) { return prctl(PR_SET_DUMPABLE, 0); }

static int run_true(void *unused) { return execl("/bin/true", "true", NULL); }

TEST(processes_that_share_memory_are_dumpable_together) {
  static char stack[1 << 16];
  OK(prctl(PR_SET_DUMPABLE, 1));
  EQ(wait_for(IN_CHILD(hide_memory(NULL))), 0);
  EQ(wait_for(OK(clone(run_true, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL))), 0);
  EQ(prctl(PR_GET_DUMPABLE), 1);
  EQ(wait_for(OK(clone(hide_memory, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL))), 0);
  EQ(prctl(PR_GET_DUMPABLE), 0);
}
