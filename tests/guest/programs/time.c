// Clocks, sleeps and timers.
#include "check.h"
#include <poll.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <time.h>

#define MS 1000000L
#define SPEC(ns) ((struct timespec){(ns) / (1000 * MS), (ns) % (1000 * MS)})
#define SETTING(value, interval) (&(struct itimerspec){SPEC(interval), SPEC(value)})

static long nanoseconds(struct timespec t) { return t.tv_sec * 1000 * MS + t.tv_nsec; }

static long now(clockid_t clock) {
  struct timespec t;
  OK(clock_gettime(clock, &t));
  return nanoseconds(t);
}

static volatile int signals;
static void count(int sig) { signals++; }

static sigset_t block(int sig) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, sig);
  OK(sigprocmask(SIG_BLOCK, &set, NULL));
  return set;
}

static int new_timer(clockid_t clock, struct sigevent *event) {
  int id;
  OK(syscall(SYS_timer_create, clock, event, &id));
  return id;
}

static int set_timer(int id, int flags, struct itimerspec *to) { return syscall(SYS_timer_settime, id, flags, to, NULL); }

TEST(syscalls_agree_with_the_vdso) {
  clockid_t clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC,       CLOCK_MONOTONIC_RAW,   CLOCK_BOOTTIME,
                        CLOCK_TAI,      CLOCK_REALTIME_COARSE, CLOCK_MONOTONIC_COARSE};
  for (int i = 0; i < 7; i++) {
    struct timespec t, fast;
    long before = now(clocks[i]);
    OK(syscall(SYS_clock_gettime, clocks[i], &t));
    CHECK(before <= nanoseconds(t) && nanoseconds(t) <= now(clocks[i]));
    OK(syscall(SYS_clock_getres, clocks[i], &t));
    OK(clock_getres(clocks[i], &fast));
    EQ(nanoseconds(t), nanoseconds(fast));
  }
  struct timeval tv;
  time_t stored, before = time(NULL), result = syscall(SYS_time, &stored);
  OK(syscall(SYS_gettimeofday, &tv, NULL));
  EQ(stored, result);
  CHECK(before <= result && result <= tv.tv_sec && tv.tv_sec <= now(CLOCK_REALTIME) / (1000 * MS));
  FAILS(syscall(SYS_clock_gettime, 99, &tv), EINVAL);
  FAILS(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, 8), EFAULT);
  FAILS(clock_settime(CLOCK_MONOTONIC, &SPEC(0)), EINVAL);
}

static void *spin_20ms(void *unused) {
  while (now(CLOCK_THREAD_CPUTIME_ID) < 20 * MS) continue;
  return NULL;
}

TEST(cpu_clocks) {
  pthread_t thread;
  clockid_t clock;
  EQ(pthread_create(&thread, NULL, spin_20ms, NULL), 0);
  EQ(pthread_join(thread, NULL), 0);
  CHECK(now(CLOCK_PROCESS_CPUTIME_ID) >= 20 * MS);
  EQ(pthread_getcpuclockid(pthread_self(), &clock), 0);
  long mine = now(CLOCK_THREAD_CPUTIME_ID);
  CHECK(now(clock) >= mine);
  CHECK(now(CLOCK_PROCESS_CPUTIME_ID) >= mine + 20 * MS);

  pid_t child = IN_CHILD(for (;;) continue);
  EQ(clock_getcpuclockid(child, &clock), 0);
  EQ(clock_nanosleep(clock, TIMER_ABSTIME, &SPEC(20 * MS), NULL), 0);
  CHECK(now(clock) >= 20 * MS);
  kill(child, SIGKILL);
  wait_for(child);
  FAILS(clock_gettime(clock, &SPEC(0)), EINVAL);
}

TEST(sleeps_are_never_short) {
  long start = now(CLOCK_MONOTONIC);
  OK(syscall(SYS_nanosleep, &SPEC(3 * MS), NULL));
  CHECK(now(CLOCK_MONOTONIC) - start >= 3 * MS);
  clockid_t clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_BOOTTIME};
  for (int i = 0; i < 3; i++) {
    long until = now(clocks[i]) + 3 * MS;
    EQ(clock_nanosleep(clocks[i], TIMER_ABSTIME, &SPEC(until), NULL), 0);
    CHECK(now(clocks[i]) >= until);
    EQ(clock_nanosleep(clocks[i], TIMER_ABSTIME, &SPEC(0), NULL), 0);
  }
  FAILS(nanosleep(&(struct timespec){0, 1000 * MS}, NULL), EINVAL);
  FAILS(nanosleep(&(struct timespec){-1, 0}, NULL), EINVAL);
  EQ(clock_nanosleep(CLOCK_MONOTONIC_RAW, 0, &SPEC(1), NULL), EOPNOTSUPP);
}

TEST(interrupted_sleep_reports_the_rest) {
  struct timespec left;
  signal(SIGALRM, count);
  ualarm(5000, 5000);
  FAILS(nanosleep(&(struct timespec){100, 0}, &left), EINTR);
  CHECK(left.tv_sec > 50 && left.tv_sec <= 100);
  FAILS(nanosleep(&(struct timespec){INT64_MAX, 0}, NULL), EINTR);
  ualarm(0, 0);
}

TEST(stopped_sleep_keeps_its_deadline) {
  pid_t child = IN_CHILD(OK(nanosleep(&SPEC(80 * MS), NULL)));
  int status;
  do {
    usleep(10000);
    kill(child, SIGSTOP);
    OK(waitpid(child, &status, WUNTRACED));
    kill(child, SIGCONT);
  } while (WIFSTOPPED(status));
  EQ(status, 0);
}

TEST(alarm_and_itimer_are_one_timer) {
  struct itimerval v;
  EQ(alarm(1000), 0);
  OK(getitimer(ITIMER_REAL, &v));
  CHECK(v.it_value.tv_sec > 900 && v.it_value.tv_sec <= 1000);
  EQ(wait_for(IN_CHILD(EQ(alarm(0), 0))), 0);
  CHECK(alarm(0) > 900);
  EQ(alarm(0), 0);
  FAILS(getitimer(3, &v), EINVAL);
  FAILS(setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 1000000}}, NULL), EINVAL);
}

TEST(itimer_repeats) {
  sigset_t set = block(SIGALRM);
  siginfo_t info;
  long start = now(CLOCK_MONOTONIC);
  OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL));
  for (int i = 0; i < 3; i++) EQ(sigwaitinfo(&set, &info), SIGALRM);
  EQ(info.si_code, SI_KERNEL);
  CHECK(now(CLOCK_MONOTONIC) - start >= 15 * MS);
}

TEST(itimer_survives_exec) {
  int status = wait_for(IN_CHILD(ualarm(100000, 0); execlp("sleep", "sleep", "100", NULL)));
  EQ(status, SIGALRM);
}

TEST(cpu_itimers_count_only_running_time) {
  int which[] = {ITIMER_VIRTUAL, ITIMER_PROF}, sig[] = {SIGVTALRM, SIGPROF};
  for (int i = 0; i < 2; i++) {
    signals = 0;
    signal(sig[i], count);
    OK(setitimer(which[i], &(struct itimerval){{0, 10000}, {0, 50000}}, NULL));
    usleep(100000);
    EQ(signals, 0);
    while (signals < 3) continue;
    OK(setitimer(which[i], &(struct itimerval){}, NULL));
  }
}

TEST(cpu_limit) {
  signal(SIGXCPU, count);
  OK(setrlimit(RLIMIT_CPU, &(struct rlimit){0, 100}));
  while (!signals) continue;
  struct rlimit limit;
  OK(getrlimit(RLIMIT_CPU, &limit));
  EQ(limit.rlim_cur, 1);
  EQ(wait_for(IN_CHILD(OK(setrlimit(RLIMIT_CPU, &(struct rlimit){0, 0})); for (;;) continue)), SIGKILL);
}

TEST(posix_timer_counts_overruns) {
  sigset_t set = block(SIGRTMIN);
  siginfo_t info;
  int id = new_timer(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGRTMIN, .sigev_value.sival_int = 77});
  OK(set_timer(id, TIMER_ABSTIME, SETTING(now(CLOCK_MONOTONIC) - 350 * MS, 100 * MS)));
  EQ(sigwaitinfo(&set, &info), SIGRTMIN);
  EQ(info.si_code, SI_TIMER);
  EQ(info.si_timerid, id);
  EQ(info.si_value.sival_int, 77);
  CHECK(info.si_overrun >= 3);
  EQ(syscall(SYS_timer_getoverrun, id), info.si_overrun);
  EQ(sigwaitinfo(&set, &info), SIGRTMIN);
  OK(syscall(SYS_timer_delete, id));
  FAILS(syscall(SYS_timer_delete, id), EINVAL);
}

TEST(posix_timer_queues_one_signal) {
  sigset_t set = block(SIGRTMIN);
  int id = new_timer(CLOCK_REALTIME, &(struct sigevent){.sigev_signo = SIGRTMIN});
  for (int i = 0; i < 3; i++) {
    OK(set_timer(id, 0, SETTING(1, 0)));
    usleep(5000);
  }
  EQ(sigwaitinfo(&set, NULL), SIGRTMIN);
  FAILS(sigtimedwait(&set, NULL, &SPEC(5 * MS)), EAGAIN);
}

TEST(posix_timer_outlasts_being_ignored) {
  signal(SIGALRM, SIG_IGN);
  OK(set_timer(new_timer(CLOCK_MONOTONIC, NULL), 0, SETTING(MS, MS)));
  usleep(10000);
  signal(SIGALRM, count);
  while (signals < 2) usleep(1000);
}

TEST(posix_timer_notifications) {
  sigset_t set = block(SIGUSR1);
  struct sigevent to_thread = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1, ._sigev_un._tid = gettid()};
  OK(set_timer(new_timer(CLOCK_BOOTTIME, &to_thread), 0, SETTING(MS, 0)));
  EQ(sigwaitinfo(&set, NULL), SIGUSR1);

  struct itimerspec left;
  int id = new_timer(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_NONE});
  OK(set_timer(id, 0, SETTING(1, 100000 * MS)));
  OK(syscall(SYS_timer_gettime, id, &left));
  CHECK(left.it_value.tv_sec > 50 && left.it_interval.tv_sec == 100);
  EQ(wait_for(IN_CHILD(FAILS(syscall(SYS_timer_gettime, id, &left), EINVAL))), 0);

  to_thread._sigev_un._tid = getppid();
  FAILS(syscall(SYS_timer_create, CLOCK_MONOTONIC, &to_thread, &id), EINVAL);
  FAILS(syscall(SYS_timer_create, CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = 65}, &id), EINVAL);
  FAILS(syscall(SYS_timer_create, CLOCK_MONOTONIC_COARSE, NULL, &id), EOPNOTSUPP);
}

TEST(posix_timer_on_a_cpu_clock) {
  signal(SIGALRM, count);
  OK(set_timer(new_timer(CLOCK_THREAD_CPUTIME_ID, NULL), 0, SETTING(20 * MS, 0)));
  while (!signals) continue;
  CHECK(now(CLOCK_THREAD_CPUTIME_ID) >= 20 * MS);
}

TEST(timerfd_counts_expirations) {
  int fd = OK(timerfd_create(CLOCK_MONOTONIC, 0));
  uint64_t n;
  long start = now(CLOCK_MONOTONIC);
  OK(timerfd_settime(fd, 0, SETTING(10 * MS, 0), NULL));
  EQ(read(fd, &n, 8), 8);
  EQ(n, 1);
  CHECK(now(CLOCK_MONOTONIC) - start >= 10 * MS);
  OK(timerfd_settime(fd, TFD_TIMER_ABSTIME, SETTING(start - 50 * MS, 10 * MS), NULL));
  EQ(read(fd, &n, 8), 8);
  CHECK(n >= 7);
  EQ(poll(&(struct pollfd){fd, POLLIN}, 1, -1), 1);

  struct itimerspec old;
  OK(timerfd_settime(fd, 0, SETTING(0, 0), &old));
  EQ(nanoseconds(old.it_interval), 10 * MS);
  OK(fcntl(fd, F_SETFL, O_NONBLOCK));
  FAILS(read(fd, &n, 8), EAGAIN);
  OK(timerfd_gettime(fd, &old));
  EQ(nanoseconds(old.it_value), 0);
}

TEST(timerfd_errors) {
  int fd = OK(timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC));
  uint64_t n;
  FAILS(timerfd_create(CLOCK_PROCESS_CPUTIME_ID, 0), EINVAL);
  FAILS(timerfd_create(CLOCK_REALTIME, 1), EINVAL);
  FAILS(timerfd_settime(fd, 4, SETTING(1, 0), NULL), EINVAL);
  FAILS(timerfd_settime(1, 0, SETTING(1, 0), NULL), EINVAL);
  FAILS(read(fd, &n, 4), EINVAL);
  FAILS(write(fd, &n, 8), EINVAL);
}

static __thread volatile int samples;

static void sample(int signal) { samples += signal == SIGPROF; }

static void *work_until_sampled(void *unused) {
  while (samples < 5) {}
  return unused;
}

TEST(the_profiling_timer_signals_the_busy_thread) {
  signal(SIGPROF, sample);
  OK(setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL));
  pthread_t thread;
  EQ(pthread_create(&thread, NULL, work_until_sampled, NULL), 0);
  EQ(pthread_join(thread, NULL), 0);
}
