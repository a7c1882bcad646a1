// Limits, scheduling, and facts about the system.
#include "check.h"
#include <sched.h>
#include <sys/personality.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#define NO_SUCH_PID 0x3fffffff

static void drop_root(void) {
  if (getuid() == 0) OK(setuid(1000));
}

TEST(limits_only_go_down) {
  drop_root();
  struct rlimit got;
  OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){10, 50}));
  OK(syscall(SYS_setrlimit, RLIMIT_NOFILE, &(struct rlimit){20, 40}));
  FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 41}), EPERM);
  FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){30, 20}), EINVAL);
  FAILS(getrlimit(16, &got), EINVAL);
  OK(syscall(SYS_getrlimit, RLIMIT_NOFILE, &got));
  CHECK(got.rlim_cur == 20 && got.rlim_max == 40);
  OK(dup2(1, 19));
  FAILS(dup2(1, 20), EBADF);
}

TEST(limits_of_another_process) {
  drop_root();
  OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){30, 40}));
  pid_t child = IN_CHILD(pause());
  struct rlimit old;
  OK(prlimit(child, RLIMIT_NOFILE, &(struct rlimit){5, 6}, &old));
  EQ(old.rlim_cur, 30);
  OK(prlimit(child, RLIMIT_NOFILE, NULL, &old));
  EQ(old.rlim_max, 6);
  kill(child, SIGKILL);
  FAILS(prlimit(NO_SUCH_PID, RLIMIT_NOFILE, NULL, &old), ESRCH);
}

TEST(niceness_only_goes_up) {
  drop_root();
  OK(setrlimit(RLIMIT_NICE, &(struct rlimit){0, 0}));
  OK(setpgid(0, 0));
  OK(setpriority(PRIO_PGRP, 0, 100));
  EQ(getpriority(PRIO_PROCESS, 0), 19);
  EQ(wait_for(IN_CHILD(EQ(getpriority(PRIO_PROCESS, getpid()), 19))), 0);
  FAILS(setpriority(PRIO_PROCESS, 0, 18), EACCES);
  FAILS(getpriority(3, 0), EINVAL);
  FAILS(getpriority(PRIO_PROCESS, NO_SUCH_PID), ESRCH);
}

TEST(policies) {
  drop_root();
  OK(setrlimit(RLIMIT_RTPRIO, &(struct rlimit){0, 0}));
  struct sched_param zero = {0}, one = {1}, got = {9};
  EQ(sched_get_priority_max(SCHED_FIFO), 99);
  EQ(sched_get_priority_min(SCHED_RR), 1);
  EQ(sched_get_priority_max(SCHED_OTHER), 0);
  FAILS(sched_get_priority_max(99), EINVAL);
  OK(sched_setscheduler(0, SCHED_BATCH | SCHED_RESET_ON_FORK, &zero));
  EQ(sched_getscheduler(0), SCHED_BATCH | SCHED_RESET_ON_FORK);
  EQ(wait_for(IN_CHILD(EQ(sched_getscheduler(0), SCHED_BATCH))), 0);
  FAILS(sched_setscheduler(0, SCHED_BATCH, &zero), EPERM);
  FAILS(sched_setscheduler(0, SCHED_FIFO, &one), EPERM);
  FAILS(sched_setscheduler(0, SCHED_FIFO, &zero), EINVAL);
  FAILS(sched_setparam(0, &one), EINVAL);
  OK(sched_setparam(0, &zero));
  OK(sched_getparam(0, &got));
  EQ(got.sched_priority, 0);
  FAILS(sched_getscheduler(-1), EINVAL);
  FAILS(sched_getscheduler(NO_SUCH_PID), ESRCH);
  OK(sched_yield());
}

TEST(affinity) {
  cpu_set_t all, one, got;
  unsigned cpu;
  OK(sched_getaffinity(0, sizeof all, &all));
  OK(syscall(SYS_getcpu, &cpu, NULL, NULL));
  CHECK(CPU_ISSET(cpu, &all));
  CPU_ZERO(&one);
  FAILS(sched_setaffinity(0, sizeof one, &one), EINVAL);
  CPU_SET(cpu, &one);
  OK(sched_setaffinity(0, sizeof one, &one));
  EQ(wait_for(IN_CHILD(OK(sched_getaffinity(0, sizeof got, &got)); CHECK(CPU_EQUAL(&got, &one)))), 0);
  FAILS(sched_getaffinity(0, 1, &got), EINVAL);
}

TEST(io_priority) {
  drop_root();
  enum { WHO_PROCESS = 1, REAL_TIME = 1 << 13, BEST_EFFORT = 2 << 13 };
  OK(syscall(SYS_ioprio_set, WHO_PROCESS, 0, BEST_EFFORT | 6));
  EQ(syscall(SYS_ioprio_get, WHO_PROCESS, 0), BEST_EFFORT | 6);
  FAILS(syscall(SYS_ioprio_set, WHO_PROCESS, 0, REAL_TIME), EPERM);
  FAILS(syscall(SYS_ioprio_get, 9, 0), EINVAL);
}

TEST(names) {
  drop_root();
  struct utsname u;
  OK(uname(&u));
  STREQ(u.sysname, "Linux");
  STREQ(u.machine, "x86_64");
  CHECK(atoi(u.release) >= 5);
  FAILS(sethostname(u.nodename, strlen(u.nodename)), EPERM);
  FAILS(setdomainname(u.domainname, strlen(u.domainname)), EPERM);
}

TEST(memory_and_uptime) {
  struct sysinfo s;
  OK(sysinfo(&s));
  CHECK(s.totalram > 0 && s.freeram <= s.totalram && s.mem_unit == 1 && s.procs > 0 && s.uptime > 0);
}

TEST(random_bytes) {
  static char a[300000], zeros[32];
  EQ(getrandom(a, sizeof a, 0), sizeof a);
  CHECK(memcmp(a + sizeof a - 32, zeros, 32) && memcmp(a, a + 65536, 32));
  EQ(syscall(SYS_getrandom, a, 0, GRND_NONBLOCK), 0);
  FAILS(syscall(SYS_getrandom, a, 1, 8), EINVAL);
  FAILS(syscall(SYS_getrandom, 8, 1, 0), EFAULT);
}

TEST(linux32_names_another_machine) {
  struct utsname name;
  int old = OK(personality(PER_LINUX32));
  OK(uname(&name));
  STREQ(name.machine, "i686");
  OK(personality(old));
}

TEST(personality_is_inherited) {
  int old = OK(personality(0xffffffff));
  EQ(personality(old | ADDR_NO_RANDOMIZE), old);
  EQ(wait_for(IN_CHILD(EQ(personality(0xffffffff), old | ADDR_NO_RANDOMIZE))), 0);
}
