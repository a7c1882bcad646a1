// User namespaces: maps, and the reach of capabilities.
#include "namespaces.h"

#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/sysmacros.h>

enum { overflow = 65534 };

TEST(ids_overflow_until_they_are_mapped) {
  OK(unshare(CLONE_NEWUSER));
  EQ(getuid(), overflow);
  EQ(getegid(), overflow);
  EQ(lstat_of(".").st_uid, overflow);
  STREQ(text_of("/proc/self/uid_map"), "");
  FAILS(setuid(0), EINVAL);
  FAILS(setgroups(0, NULL), EPERM);
  FAILS(unshare(CLONE_NEWUSER), EPERM);
}

TEST(a_user_maps_only_itself_and_only_once) {
  unprivileged();
  OK(prctl(PR_SET_DUMPABLE, 1));
  uid_t uid = geteuid();
  gid_t gid = getegid();
  OK(unshare(CLONE_NEWUSER));
  const char *bad[] = {"\n", "0 1", "0 1 0", "0 1 1 1", "x 1 1", "4294967295 1 1", "0 1 2\n1 5 1", "0 1 2\n5 2 1", "0 1 1\n\n"};
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) FAILS(try_write("/proc/self/uid_map", bad[i]), EINVAL);
  FAILS(try_write("/proc/self/uid_map", format("0 %d 1", uid + 1)), EPERM);
  FAILS(try_write("/proc/self/uid_map", format("0 %d 2", uid)), EPERM);
  OK(try_write("/proc/self/uid_map", format("5 %d 1\n", uid)));
  FAILS(try_write("/proc/self/uid_map", format("5 %d 1\n", uid)), EPERM);
  STREQ(text_of("/proc/self/uid_map"), format("%10d %10d %10d\n", 5, uid, 1));

  FAILS(try_write("/proc/self/gid_map", format("6 %d 1", gid)), EPERM);
  FAILS(try_write("/proc/self/setgroups", "maybe"), EINVAL);
  OK(try_write("/proc/self/setgroups", "deny\n"));
  FAILS(try_write("/proc/self/setgroups", "allow"), EPERM);
  OK(try_write("/proc/self/gid_map", format("6 %d 1", gid)));
  FAILS(setgroups(0, NULL), EPERM);
  EQ(getuid(), 5);
  EQ(getgid(), 6);
}

TEST(ids_are_translated_both_ways) {
  enter_as(42);
  struct statx x;
  siginfo_t info;
  put_file("file", "");
  EQ(lstat_of("file").st_gid, 42);
  OK(statx(AT_FDCWD, "file", 0, STATX_UID, &x));
  EQ(x.stx_uid, 42);
  OK(chown("file", 42, -1));
  FAILS(chown("file", 0, -1), EINVAL);
  OK(setresuid(42, -1, 42));
  FAILS(setregid(-1, 7), EINVAL);
  EQ(setfsuid(7), 42);
  EQ(setfsuid(-1), 42);
  STREQ(line_of("/proc/self/status", "Uid:"), "\t42\t42\t42\t42");
  OK(waitid(P_PID, IN_CHILD(enter_as(9)), &info, WEXITED));
  EQ(info.si_uid, 42);
}

TEST(a_signal_names_its_user_as_the_receiver_knows_it) {
  enter_as(42);
  sigset_t set;
  siginfo_t info;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  OK(sigprocmask(SIG_BLOCK, &set, NULL));
  EQ(wait_for(IN_CHILD(enter_as(9); OK(kill(getppid(), SIGUSR1)))), 0);
  EQ(sigwaitinfo(&set, &info), SIGUSR1);
  EQ(info.si_uid, 42);
}

TEST(capabilities_reach_only_what_the_namespace_owns) {
  unprivileged();
  enter_as(0);
  put_file("own", "x");
  OK(chmod("own", 0));
  STREQ(text_of("own"), "x");
  FAILS(mknod("device", S_IFCHR | 0600, makedev(1, 3)), EPERM);
  FAILS(setpriority(PRIO_PROCESS, 0, -20), EACCES);
  OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64}));
  FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 65}), EPERM);
  FAILS(sethostname("inner", 5), EPERM);
  OK(unshare(CLONE_NEWUTS));
  OK(sethostname("inner", 5));
  EQ(wait_for(IN_NEW(CLONE_NEWUSER, FAILS(sethostname("deeper", 6), EPERM))), 0);
  OK(chroot("."));
  FAILS(unshare(CLONE_NEWUSER), EPERM);
}

TEST(root_maps_ranges_and_keeps_its_own_files) {
  if (geteuid() != 0) return;
  gate mapped = new_gate();
  put_file("secret", "");
  OK(chmod("secret", 0600));
  pid_t child = IN_NEW(CLONE_NEWUSER, {
    pass_gate(mapped);
    OK(setgroups(1, (gid_t[]){3}));
    OK(setresgid(0, 0, 0));
    OK(setresuid(0, 0, 0));
    FAILS(open("secret", O_RDONLY), EACCES);
    FAILS(chown("secret", 0, 0), EPERM);
    FAILS(kill(getppid(), 0), EPERM);
    FAILS(setuid(10), EINVAL);
    OK(setuid(20));
    FAILS(setuid(0), EPERM);
  });
  OK(try_write(format("/proc/%d/uid_map", child), "0 1000 10\n20 2000 1\n"));
  OK(try_write(format("/proc/%d/gid_map", child), "0 1000 10\n"));
  FAILS(try_write(format("/proc/%d/setgroups", child), "deny"), EPERM);
  open_gate(mapped);
  siginfo_t info;
  OK(waitid(P_PID, child, &info, WEXITED));
  EQ(info.si_status, 0);
  EQ(info.si_uid, 2000);
}

TEST(only_the_namespaces_root_keeps_capabilities_over_exec) {
  for (int id = 0; id < 2; id++) {
    const char *script = id ? "grep -q 'CapEff:.0*$' /proc/self/status" : "grep -q 'CapEff:.*ffffffff$' /proc/self/status";
    EQ(wait_for(IN_CHILD(enter_as(id); OK(execl("/bin/sh", "sh", "-c", script, NULL)))), 0);
  }
}

TEST(limits_hold_in_the_namespaces_below) {
  enter_as(0);
  OK(try_write("/proc/sys/user/max_uts_namespaces", "1"));
  STREQ(text_of("/proc/sys/user/max_uts_namespaces"), "1\n");
  OK(unshare(CLONE_NEWUTS));
  FAILS(unshare(CLONE_NEWUTS), ENOSPC);
  FAILS(unshare(CLONE_NEWUSER | CLONE_NEWUTS), ENOSPC);
  EQ(getuid(), 0);
  OK(try_write("/proc/sys/user/max_user_namespaces", "0"));
  FAILS(unshare(CLONE_NEWUSER), ENOSPC);
}

TEST(a_socket_keeps_its_network_counted) {
  enter_as(0);
  OK(try_write("/proc/sys/user/max_net_namespaces", "2"));
  OK(unshare(CLONE_NEWNET));
  int held = OK(socket(AF_INET, SOCK_DGRAM, 0));
  OK(unshare(CLONE_NEWNET));
  usleep(100000); // A network ends in the background.
  FAILS(unshare(CLONE_NEWNET), ENOSPC);
  OK(close(held));
  for (int tries = 0; unshare(CLONE_NEWNET); tries++) {
    CHECK(errno == ENOSPC && tries < 3000);
    usleep(10000);
  }
}

TEST(a_look_at_proc_does_not_keep_a_namespace_counted) {
  enter_as(0);
  OK(try_write("/proc/sys/user/max_user_namespaces", "600"));
  for (int made = 0, refused = 0; made < 800;) {
    pid_t child = fork_with(CLONE_NEWUSER);
    if (child == 0) _exit(access("/proc/self/uid_map", F_OK));
    if (child > 0) {
      EQ(wait_for(child), 0);
      made++;
    } else { // Namespaces end in the background.
      CHECK(errno == ENOSPC && refused++ < 300);
      usleep(50000);
    }
  }
}

TEST(nesting_is_limited) {
  int depth = 0;
  for (pid_t probe; (probe = fork_with(CLONE_NEWUSER)) != -1; depth++) {
    if (probe == 0) _exit(0);
    wait_for(probe);
    enter_as(0);
  }
  EQ(errno, ENOSPC);
  CHECK(depth >= 30 && depth <= 33); // the test may start some way down
}
