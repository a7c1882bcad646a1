// /proc and /sys agree with the syscalls that tell the same facts.
#include "check.h"
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <time.h>

#define PAGE 4096L
#define HAS(text, part) (strstr(text, part) ? (void)0 : FAIL("no \"%s\" in:\n%s", part, text))

static char *format(const char *pattern, ...) {
  char *text;
  va_list args;
  va_start(args, pattern);
  OK(vasprintf(&text, pattern, args));
  va_end(args);
  return text;
}

// slurp reads in small pieces, so that it needs the file to hold still.
static char *slurp(const char *path) {
  enum { MOST = 1 << 20 };
  char *text = calloc(1, MOST);
  int fd = open(path, O_RDONLY);
  if (fd < 0) FAIL("%s: %s", path, strerror(errno));
  long size = 0;
  for (long n; size < MOST - 1024 && (n = OK(read(fd, text + size, 500)));) size += n;
  close(fd);
  return text;
}

static char *target(const char *path) {
  char *text = calloc(1, 4096);
  OK(readlink(path, text, 4095));
  return text;
}

static long value_after(const char *path, const char *label) {
  char *text = slurp(path);
  HAS(text, label);
  return atol(strstr(text, label) + strlen(label));
}

// stat_field numbers the fields as proc(5) does.
static char *stat_field(pid_t pid, int number) {
  char *field = strrchr(slurp(format("/proc/%d/stat", pid)), ')');
  for (int i = 2; i < number; i++) field = strchr(field, ' ') + 1;
  return field;
}

static int lists(const char *path, const char *name) {
  DIR *dir = opendir(path);
  CHECK(dir);
  int found = 0;
  for (struct dirent *entry; (entry = readdir(dir));) found |= !strcmp(entry->d_name, name);
  closedir(dir);
  return found;
}

static void await_state(pid_t pid, char state) {
  while (*stat_field(pid, 3) != state) usleep(500);
}

static void *check_own_thread(void *arg) {
  STREQ(target("/proc/thread-self"), format("%d/task/%d", getpid(), gettid()));
  STREQ(target("/proc/self"), format("%d", getpid()));
  EQ(value_after("/proc/thread-self/status", "\nPid:"), gettid());
  EQ(value_after("/proc/self/status", "Threads:"), 2);
  EQ(value_after(format("/proc/%d/status", gettid()), "Tgid:"), getpid());
  CHECK(lists("/proc/self/task", format("%d", gettid())) && !lists("/proc", format("%d", gettid())));
  return 0;
}

TEST(threads_have_directories) {
  pthread_t thread;
  EQ(pthread_create(&thread, 0, check_own_thread, 0), 0);
  EQ(pthread_join(thread, 0), 0);
  FAILS(access(format("/proc/self/task/%d", getppid()), F_OK), ENOENT);
  FAILS(access(format("/proc/0%d", getpid()), F_OK), ENOENT);
}

TEST(directory_follows_the_life_of_a_process) {
  pid_t child = IN_CHILD(for (;;) pause());
  char *dir = format("/proc/%d", child), byte;
  int kept = OK(open(format("%s/stat", dir), O_RDONLY));
  CHECK(lists("/proc", dir + 6));
  await_state(child, 'S');
  OK(kill(child, SIGSTOP));
  await_state(child, 'T');
  OK(kill(child, SIGKILL));
  await_state(child, 'Z');
  STREQ(slurp(format("%s/cmdline", dir)), "");
  wait_for(child);
  FAILS(access(dir, F_OK), ENOENT);
  FAILS(read(kept, &byte, 1), ESRCH);
}

TEST(stat_has_its_fields_in_order) {
  OK(prctl(PR_SET_NAME, "a) b"));
  OK(setpgid(0, 0));
  OK(setpriority(PRIO_PROCESS, 0, 19));
  HAS(slurp("/proc/self/stat"), format("%d (a) b) R %d %d %d ", getpid(), getppid(), getpid(), getsid(0)));
  EQ(atol(stat_field(getpid(), 19)), 19);
  EQ(atol(stat_field(getpid(), 20)), 1);
  EQ(atol(stat_field(getpid(), 38)), SIGCHLD);
  EQ(atol(stat_field(getpid(), 48)), program_invocation_name);
  STREQ(stat_field(getpid(), 52), "0\n");
  long started = atol(stat_field(getpid(), 22)), now = 100 * atof(slurp("/proc/uptime"));
  CHECK(started <= now + 2 && started >= atol(stat_field(getppid(), 22)) && started > 0);
}

TEST(status_shows_identity_and_signals) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  OK(sigprocmask(SIG_SETMASK, &set, 0));
  OK(kill(getpid(), SIGUSR1));
  umask(027);
  char *status = slurp("/proc/self/status");
  HAS(status, format("\nUid:\t%1$d\t%1$d\t%1$d\t%1$d\n", getuid()));
  HAS(status, "\nUmask:\t0027\nState:\tR (running)\n");
  HAS(status, "\nShdPnd:\t0000000000000200\nSigBlk:\t0000000000000200\n");
}

TEST(name_can_be_written) {
  EQ(write(OK(open("/proc/self/comm", O_WRONLY | O_TRUNC)), "a-name-that-is-too-long", 23), 23);
  STREQ(slurp("/proc/self/comm"), "a-name-that-is-\n");
  FAILS(write(OK(open(format("/proc/%d/comm", getppid()), O_WRONLY)), "x", 1), EINVAL);
}

TEST(rewinding_reads_afresh) {
  char text[8] = "";
  int fd = OK(open("/proc/self/comm", O_RDONLY));
  OK(prctl(PR_SET_NAME, "one"));
  EQ(read(fd, text, 1), 1);
  OK(prctl(PR_SET_NAME, "two"));
  EQ(read(fd, text + 1, 6), 3);
  STREQ(text, "one\n");
  EQ(pread(fd, text, 7, 0), 4);
  STREQ(text, "two\n");
}

TEST(arguments_and_environment_are_read_from_memory) {
  program_invocation_name[0] = '#';
  STREQ(slurp("/proc/self/cmdline"), program_invocation_name);
  if (environ[0]) STREQ(slurp("/proc/self/environ"), environ[0]);
  long *auxv = (long *)slurp("/proc/self/auxv");
  while (*auxv && *auxv != AT_ENTRY) auxv += 2;
  EQ(auxv[1], getauxval(AT_ENTRY));
}

TEST(links_lead_to_their_places) {
  struct stat a, b;
  STREQ(target("/proc/self/cwd"), getcwd(0, 0));
  STREQ(target("/proc/self/root"), "/");
  OK(stat("/proc/self/exe", &a));
  OK(stat(target("/proc/self/exe"), &b));
  CHECK(a.st_ino == b.st_ino && S_ISREG(a.st_mode));
  OK(close(OK(open("/proc/self/cwd/made", O_CREAT | O_WRONLY, 0644))));
  OK(access("made", F_OK));
}

TEST(descriptors_are_links_and_reports) {
  struct stat st;
  int ends[2];
  FAILS(access("/proc/self/fd/30", F_OK), ENOENT);
  OK(dup3(OK(open("file", O_WRONLY | O_CREAT, 0644)), 30, O_CLOEXEC));
  EQ(write(30, "hello", 5), 5);
  OK(unlink("file"));
  CHECK(lists("/proc/self/fd", "30"));
  STREQ(target("/proc/self/fd/30"), format("%s/file (deleted)", getcwd(0, 0)));
  STREQ(slurp("/proc/self/fd/30"), "hello");
  HAS(slurp("/proc/self/fdinfo/30"), "pos:\t5\nflags:\t02100001\n");
  OK(lstat("/proc/self/fd/30", &st));
  EQ(st.st_mode, S_IFLNK | 0300);
  OK(pipe(ends));
  OK(dup2(ends[0], 30));
  OK(fstat(30, &st));
  STREQ(target("/proc/self/fd/30"), format("pipe:[%lu]", st.st_ino));
  OK(close(30));
  FAILS(lstat("/proc/self/fd/30", &st), ENOENT);
}

TEST(maps_lists_each_mapping) {
  struct stat st;
  int fd = OK(open("a file", O_RDWR | O_CREAT, 0644));
  OK(fstat(fd, &st));
  char *p = OK(mmap(0, 5 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  OK(mmap(p + PAGE, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 2 * PAGE));
  OK(mprotect(p + 2 * PAGE, PAGE, PROT_READ | PROT_EXEC));
  OK(mprotect(p + 3 * PAGE, PAGE, PROT_READ | PROT_EXEC));
  char *maps = slurp("/proc/self/maps");
  HAS(maps, format("%lx-%lx rw-s 00002000 ", p + PAGE, p + 2 * PAGE));
  HAS(maps, format(" %s/a file\n%lx-%lx r-xp 00000000 00:00 0 \n", getcwd(0, 0), p + 2 * PAGE, p + 4 * PAGE));
  HAS(maps, " [heap]\n");
  HAS(maps, " [stack]\n");
  HAS(maps, " [vdso]\n");

  pthread_attr_t attributes;
  char *stack;
  size_t size;
  EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
  EQ(pthread_attr_getstack(&attributes, (void **)&stack, &size), 0);
  CHECK(stack < (char *)&size && (char *)&size < stack + size);
}

TEST(sizes_follow_mappings_and_touches) {
  enum { KIB = 64 << 10 };
  long resident = value_after("/proc/self/status", "VmRSS:"), size = value_after("/proc/self/status", "VmSize:");
  char *p = OK(mmap(0, KIB * 1024, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  CHECK(value_after("/proc/self/status", "VmSize:") >= size + KIB);
  CHECK(value_after("/proc/self/status", "VmRSS:") < resident + KIB / 4);
  memset(p, 1, KIB * 1024);
  CHECK(value_after("/proc/self/status", "VmRSS:") > resident + KIB * 3 / 4);
  CHECK(atol(stat_field(getpid(), 24)) * 4 > KIB * 3 / 4);
  CHECK(atol(strchr(slurp("/proc/self/statm"), ' ')) * 4 > KIB * 3 / 4);
}

TEST(limits_are_those_of_getrlimit) {
  OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){100, 200}));
  HAS(slurp("/proc/self/limits"), "\nMax open files            100                  200                  files     \n");
}

TEST(mounts_include_proc) {
  struct stat st;
  OK(stat("/proc", &st));
  HAS(slurp("/proc/mounts"), " /proc proc r");
  HAS(slurp("/proc/self/mountinfo"), format(" %d:%d / /proc r", major(st.st_dev), minor(st.st_dev)));
  HAS(slurp("/proc/filesystems"), "nodev\tproc\n");
}

TEST(undumpable_process_keeps_its_secrets) {
  char text[8];
  struct stat st;
  if (getuid() == 0) OK(setuid(1000));
  OK(prctl(PR_SET_DUMPABLE, 0));
  CHECK(lists("/proc/self/fd", "2"));
  OK(readlink("/proc/self/exe", text, sizeof text));
  EQ(wait_for(IN_CHILD({
       OK(chdir(format("/proc/%d", getppid())));
       OK(stat("environ", &st));
       CHECK(st.st_uid != getuid());
       FAILS(open("environ", O_RDONLY), EACCES);
       FAILS(open("maps", O_RDONLY), EACCES);
       FAILS(open("fd/2", O_PATH), EACCES);
       FAILS(open("fdinfo/2", O_RDONLY), EACCES);
       FAILS(open("cwd", O_PATH), EACCES);
       FAILS(readlink("exe", text, sizeof text), EACCES);
       EQ(atol(stat_field(getppid(), 28)), 0);
       EQ(value_after("status", "Uid:"), getuid());
     })), 0);
}

TEST(names_cannot_be_changed) {
  CHECK(open("/proc/new", O_CREAT | O_WRONLY, 0644) == -1);
  CHECK(mkdir("/proc/self/new", 0755) == -1);
  CHECK(unlink("/proc/self/stat") == -1);
  CHECK(open("/proc/sys/kernel/ostype", O_WRONLY) == -1);
}

TEST(system_files_agree_with_syscalls) {
  struct sysinfo info;
  struct utsname names;
  struct timespec up;
  OK(sysinfo(&info));
  OK(uname(&names));
  EQ(value_after("/proc/meminfo", "MemTotal:"), info.totalram * info.mem_unit / 1024);
  STREQ(slurp("/proc/sys/kernel/osrelease"), format("%s\n", names.release));
  STREQ(slurp("/proc/sys/kernel/hostname"), format("%s\n", names.nodename));
  HAS(slurp("/proc/version"), format("Linux version %s ", names.release));
  OK(clock_gettime(CLOCK_BOOTTIME, &up));
  CHECK(atol(slurp("/proc/uptime")) >= up.tv_sec);
  CHECK(value_after("/proc/stat", "btime ") + atol(slurp("/proc/uptime")) >= time(0) - 3);
  CHECK(atol(slurp("/proc/sys/kernel/pid_max")) > getpid());
  CHECK(strcmp(slurp("/proc/sys/kernel/random/uuid"), slurp("/proc/sys/kernel/random/uuid")));
  STREQ(slurp("/proc/sys/kernel/random/boot_id"), slurp("/proc/sys/kernel/random/boot_id"));
  int running, tasks;
  EQ(sscanf(slurp("/proc/loadavg"), "%*f %*f %*f %d/%d", &running, &tasks), 2);
  CHECK(running >= 1 && tasks >= 2);
}

TEST(every_usable_processor_is_described) {
  cpu_set_t allowed;
  OK(sched_getaffinity(0, sizeof allowed, &allowed));
  CHECK(sysconf(_SC_NPROCESSORS_ONLN) >= CPU_COUNT(&allowed));
  char *cpuinfo = slurp("/proc/cpuinfo");
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    HAS(cpuinfo, format("processor\t: %d\n", cpu));
    HAS(slurp("/proc/stat"), format("\ncpu%d ", cpu));
    CHECK(cpu < sysconf(_SC_NPROCESSORS_CONF));
    if (!access("/sys/devices", F_OK)) CHECK(lists("/sys/devices/system/cpu", format("cpu%d", cpu)));
  }
  HAS(cpuinfo, " sse2 ");
  EQ(!strstr(cpuinfo, " avx2 "), !__builtin_cpu_supports("avx2"));
}
