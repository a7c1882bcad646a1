// Futexes: waiting, waking, requeueing, PI locks and robust lists.
#include "check.h"
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

#define PRIVATE FUTEX_PRIVATE_FLAG
#define MS 1000000L

static long futex(void *word, int op, long value, const void *timeout, void *word2, long value3) {
  return syscall(SYS_futex, word, op, value, timeout, word2, value3);
}
static long wake(int *word, int op, int count) { return futex(word, op, count, 0, 0, 0); }

static long now(clockid_t clock) {
  struct timespec t;
  OK(clock_gettime(clock, &t));
  return t.tv_sec * 1000 * MS + t.tv_nsec;
}
static struct timespec *at(long ns) {
  static struct timespec t;
  t = (struct timespec){ns / (1000 * MS), ns % (1000 * MS)};
  return &t;
}

// waiters counts those on a word, by requeueing them to where they are.
static int waiters(int *word, int flags) { return OK(futex(word, FUTEX_REQUEUE | flags, 0, (void *)INT_MAX, word, 0)); }
static void await_waiters(int *word, int flags, int count) {
  while (waiters(word, flags) != count) usleep(500);
}

static pthread_t start(void *(*run)(void *), void *arg) {
  pthread_t thread;
  EQ(pthread_create(&thread, 0, run, arg), 0);
  return thread;
}
static void join(pthread_t thread) { EQ(pthread_join(thread, 0), 0); }

static int a, b;
static void *wait_on(void *word) { return (void *)OK(futex(word, FUTEX_WAIT | PRIVATE, *(int *)word, 0, 0, 0)); }
static void *wait_for_bits(void *bits) { return (void *)OK(futex(&a, FUTEX_WAIT_BITSET | PRIVATE, 0, 0, 0, (long)bits)); }

static void *shared_page(void) { return OK(mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)); }

TEST(bad_arguments) {
  FAILS(futex(&a, FUTEX_WAIT, 1, 0, 0, 0), EAGAIN);
  FAILS(futex((char *)&a + 1, FUTEX_WAIT, 0, 0, 0, 0), EINVAL);
  FAILS(futex(0, FUTEX_WAIT | PRIVATE, 0, 0, 0, 0), EFAULT);
  FAILS(wake(0, FUTEX_WAKE, 1), EFAULT);
  EQ(wake(0, FUTEX_WAKE | PRIVATE, 1), 0);
  FAILS(futex(&a, FUTEX_WAIT, 0, &(struct timespec){0, 1000 * MS}, 0, 0), EINVAL);
  FAILS(futex(&a, FUTEX_WAIT, 0, &(struct timespec){-1, 0}, 0, 0), EINVAL);
  FAILS(futex(&a, FUTEX_WAIT, 0, (void *)8, 0, 0), EFAULT);
  FAILS(futex(&a, FUTEX_WAIT_BITSET, 0, 0, 0, 0), EINVAL);
  FAILS(futex(&a, FUTEX_WAKE_BITSET, 1, 0, 0, 0), EINVAL);
  FAILS(wake(&a, FUTEX_WAKE | FUTEX_CLOCK_REALTIME, 1), ENOSYS);
  FAILS(wake(&a, 99, 1), ENOSYS);
  FAILS(futex(&a, FUTEX_REQUEUE, -1, 0, &b, 0), EINVAL);
  FAILS(futex(&a, FUTEX_CMP_REQUEUE, 1, 0, &b, 1), EAGAIN);
}

TEST(timeouts_are_relative_or_absolute) {
  long begin = now(CLOCK_MONOTONIC);
  FAILS(futex(&a, FUTEX_WAIT, 0, at(10 * MS), 0, 0), ETIMEDOUT);
  CHECK(now(CLOCK_MONOTONIC) >= begin + 10 * MS);
  FAILS(futex(&a, FUTEX_WAIT_BITSET, 0, at(begin + 20 * MS), 0, -1), ETIMEDOUT);
  CHECK(now(CLOCK_MONOTONIC) >= begin + 20 * MS);
  begin = now(CLOCK_REALTIME);
  FAILS(futex(&a, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, at(begin + 10 * MS), 0, -1), ETIMEDOUT);
  CHECK(now(CLOCK_REALTIME) >= begin + 10 * MS);
  FAILS(futex(&a, FUTEX_WAIT_BITSET, 0, at(0), 0, -1), ETIMEDOUT);
  EQ(wake(&a, FUTEX_WAKE, 1), 0);
}

static void *wait_for_ages(void *arg) {
  return (void *)OK(futex(&a, FUTEX_WAIT | PRIVATE, 0, &(struct timespec){LONG_MAX, 0}, 0, 0));
}

TEST(wake_counts_its_waiters) {
  pthread_t threads[4] = {start(wait_for_ages, 0)};
  for (int i = 1; i < 4; i++) threads[i] = start(wait_on, &a);
  await_waiters(&a, PRIVATE, 4);
  EQ(wake(&a, FUTEX_WAKE, 4), 0);
  EQ(wake(&a, FUTEX_WAKE | PRIVATE, 2), 2);
  EQ(wake(&a, FUTEX_WAKE | PRIVATE, INT_MAX), 2);
  for (int i = 0; i < 4; i++) join(threads[i]);
}

TEST(bitsets_select_waiters) {
  pthread_t one = start(wait_for_bits, (void *)1), six = start(wait_for_bits, (void *)6);
  await_waiters(&a, PRIVATE, 2);
  EQ(futex(&a, FUTEX_WAKE_BITSET | PRIVATE, 9, 0, 0, 8), 0);
  EQ(futex(&a, FUTEX_WAKE_BITSET | PRIVATE, 9, 0, 0, 2), 1);
  join(six);
  EQ(wake(&a, FUTEX_WAKE | PRIVATE, 9), 1);
  join(one);
}

TEST(requeue_moves_waiters) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) threads[i] = start(wait_on, &a);
  await_waiters(&a, PRIVATE, 4);
  EQ(futex(&a, FUTEX_CMP_REQUEUE | PRIVATE, 1, (void *)2, &b, 0), 3);
  EQ(wake(&b, FUTEX_WAKE | PRIVATE, 9), 2);
  EQ(wake(&a, FUTEX_WAKE | PRIVATE, 9), 1);
  for (int i = 0; i < 4; i++) join(threads[i]);
}

TEST(wake_op_changes_and_tests_the_second_word) {
  pthread_t first = start(wait_on, &a), second = start(wait_on, &b);
  await_waiters(&a, PRIVATE, 1);
  await_waiters(&b, PRIVATE, 1);
  EQ(futex(&a, FUTEX_WAKE_OP | PRIVATE, 1, (void *)1, &b, FUTEX_OP(FUTEX_OP_ADD, -3, FUTEX_OP_CMP_NE, 0)), 1);
  EQ(b, -3);
  join(first);
  EQ(futex(&a, FUTEX_WAKE_OP | PRIVATE, 1, (void *)1, &b, FUTEX_OP((FUTEX_OP_SET | 8u), 4, FUTEX_OP_CMP_LT, -2)), 1);
  EQ(b, 16);
  join(second);
  FAILS(futex(&a, FUTEX_WAKE_OP, 1, (void *)1, &b, FUTEX_OP(7, 0, 0, 0)), ENOSYS);
  FAILS(futex(&a, FUTEX_WAKE_OP | PRIVATE, 1, (void *)1, OK(mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)), 0), EFAULT);
}

TEST(shared_anonymous_word_crosses_fork) {
  int *word = shared_page(), *other = shared_page();
  pid_t child = IN_CHILD(OK(futex(word, FUTEX_WAIT, 0, 0, 0, 0)));
  await_waiters(word, 0, 1);
  EQ(wake(other, FUTEX_WAKE, 1) + wake(word, FUTEX_WAKE | PRIVATE, 1), 0);
  EQ(wake(word, FUTEX_WAKE, 1), 1);
  EQ(wait_for(child), 0);
}

TEST(file_word_is_named_by_its_offset) {
  int fd = OK(open("file", O_RDWR | O_CREAT, 0644));
  OK(ftruncate(fd, 8192));
  int *whole = OK(mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
  pid_t child = IN_CHILD({
    int *page = OK(mmap(0, 4096, PROT_READ, MAP_SHARED, OK(open("file", O_RDONLY)), 4096));
    OK(futex(page + 3, FUTEX_WAIT, 0, 0, 0, 0));
  });
  await_waiters(whole + 1024 + 3, 0, 1);
  EQ(wake(whole + 3, FUTEX_WAKE, 1), 0);
  EQ(wake(whole + 1024 + 3, FUTEX_WAKE, 1), 1);
  EQ(wait_for(child), 0);
}

static void change_word(int sig) { a = 1; }
static void ignore(int sig) {}
static void tick(void (*handler)(int), int flags) {
  OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, 0));
  OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, 0));
}

TEST(only_an_untimed_wait_restarts_after_a_handler) {
  tick(ignore, 0);
  FAILS(futex(&a, FUTEX_WAIT, 0, 0, 0, 0), EINTR);
  tick(ignore, SA_RESTART);
  FAILS(futex(&a, FUTEX_WAIT, 0, at(60000 * MS), 0, 0), EINTR);
  tick(change_word, SA_RESTART);
  FAILS(futex(&a, FUTEX_WAIT, 0, 0, 0, 0), EAGAIN);
}

TEST(timed_wait_survives_a_stop) {
  int *word = shared_page(), status;
  pid_t child = IN_CHILD(OK(futex(word, FUTEX_WAIT, 0, at(60000 * MS), 0, 0)));
  await_waiters(word, 0, 1);
  OK(kill(child, SIGSTOP));
  EQ(waitpid(child, &status, WUNTRACED), child);
  EQ(waiters(word, 0), 0);
  OK(kill(child, SIGCONT));
  await_waiters(word, 0, 1);
  EQ(wake(word, FUTEX_WAKE, 1), 1);
  EQ(wait_for(child), 0);
}

static long pi(int *word, int op) { return futex(word, op | PRIVATE, 0, 0, 0, 0); }
static void await_contention(volatile int *word) {
  while (!(*word & FUTEX_WAITERS)) usleep(500);
}

static void *fail_to_lock(void *arg) {
  FAILS(pi(&a, FUTEX_UNLOCK_PI), EPERM);
  FAILS(pi(&a, FUTEX_TRYLOCK_PI), EAGAIN);
  FAILS(futex(&a, FUTEX_LOCK_PI | PRIVATE, 0, at(now(CLOCK_REALTIME) + 5 * MS), 0, 0), ETIMEDOUT);
  return 0;
}
static void *lock_and_unlock(void *arg) {
  OK(pi(&a, FUTEX_LOCK_PI));
  EQ(a & FUTEX_TID_MASK, gettid());
  return (void *)OK(pi(&a, FUTEX_UNLOCK_PI));
}

TEST(pi_lock_has_one_owner) {
  OK(pi(&a, FUTEX_LOCK_PI));
  EQ(a, gettid());
  FAILS(pi(&a, FUTEX_LOCK_PI), EDEADLK);
  join(start(fail_to_lock, 0));
  OK(pi(&a, FUTEX_UNLOCK_PI));
  EQ(a, 0);
  a = FUTEX_TID_MASK;
  FAILS(pi(&a, FUTEX_LOCK_PI), ESRCH);
}

TEST(pi_lock_is_handed_over) {
  a = gettid();
  pthread_t thread = start(lock_and_unlock, 0);
  await_contention(&a);
  OK(pi(&a, FUTEX_UNLOCK_PI));
  join(thread);
  EQ(a, 0);
}

static void *exit_holding(void *arg) {
  OK(pi(&a, FUTEX_LOCK_PI));
  await_contention(&a);
  return 0;
}

TEST(pi_lock_passes_on_when_its_owner_exits) {
  start(exit_holding, 0);
  while (!*(volatile int *)&a) usleep(500);
  OK(pi(&a, FUTEX_LOCK_PI));
  EQ(a & ~FUTEX_WAITERS, gettid() | FUTEX_OWNER_DIED);
}

static void *wait_then_lock(void *arg) {
  OK(futex(&b, FUTEX_WAIT_REQUEUE_PI | PRIVATE, 0, 0, &a, 0));
  EQ(a & FUTEX_TID_MASK, gettid());
  return (void *)OK(pi(&a, FUTEX_UNLOCK_PI));
}

TEST(requeue_pi_ends_with_the_lock) {
  pthread_t thread = start(wait_then_lock, 0);
  OK(pi(&a, FUTEX_LOCK_PI));
  while (!OK(futex(&b, FUTEX_CMP_REQUEUE_PI | PRIVATE, 1, (void *)1, &a, 0))) usleep(500);
  OK(pi(&a, FUTEX_UNLOCK_PI));
  join(thread);
}

static pthread_mutex_t *new_mutex(int robustness, int protocol) {
  pthread_mutex_t *mutex = shared_page();
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&kind, robustness);
  pthread_mutexattr_setprotocol(&kind, protocol);
  EQ(pthread_mutex_init(mutex, &kind), 0);
  return mutex;
}

// check_owner_death has a process take two robust locks, and end by `how` once the second has a waiter.
static void check_owner_death(int protocol, void (*how)(void)) {
  pthread_mutex_t *idle = new_mutex(PTHREAD_MUTEX_ROBUST, protocol), *wanted = new_mutex(PTHREAD_MUTEX_ROBUST, protocol);
  pid_t child = IN_CHILD({
    EQ(pthread_mutex_lock(idle) + pthread_mutex_lock(wanted), 0);
    await_contention((int *)wanted);
    how();
  });
  while (!*(volatile int *)wanted) usleep(500);
  EQ(pthread_mutex_lock(wanted), EOWNERDEAD);
  wait_for(child);
  EQ(pthread_mutex_trylock(idle), EOWNERDEAD);
}
static void be_killed(void) { raise(SIGKILL); }
static void execute(void) { OK(execl("/bin/true", "true", NULL)); }

TEST(robust_locks_report_a_dead_owner) {
  check_owner_death(PTHREAD_PRIO_NONE, be_killed);
  check_owner_death(PTHREAD_PRIO_NONE, execute);
  check_owner_death(PTHREAD_PRIO_INHERIT, be_killed);
}

TEST(robust_list_may_be_circular) {
  struct robust_list_head head = {}, *got;
  struct robust_list loop = {&loop};
  size_t size;
  head.list.next = &loop;
  FAILS(syscall(SYS_set_robust_list, &head, 1), EINVAL);
  FAILS(syscall(SYS_get_robust_list, INT_MAX, &got, &size), ESRCH);
  EQ(wait_for(IN_CHILD({
       OK(syscall(SYS_set_robust_list, &head, sizeof head));
       OK(syscall(SYS_get_robust_list, 0, &got, &size));
       CHECK(got == &head && size == sizeof head);
     })), 0);
}

static long total;
static void *count_under(void *mutex) {
  for (int i = 0; i < 300; i++) {
    EQ(pthread_mutex_lock(mutex), 0);
    long seen = *(volatile long *)&total;
    if (i % 16 == 0) usleep(1);
    total = seen + 1;
    EQ(pthread_mutex_unlock(mutex), 0);
  }
  return 0;
}

TEST(contended_mutexes_exclude) {
  for (int protocol = PTHREAD_PRIO_NONE; protocol <= PTHREAD_PRIO_INHERIT; protocol++) {
    pthread_mutex_t *mutex = new_mutex(PTHREAD_MUTEX_STALLED, protocol);
    pthread_t threads[4];
    total = 0;
    for (int i = 0; i < 4; i++) threads[i] = start(count_under, mutex);
    for (int i = 0; i < 4; i++) join(threads[i]);
    EQ(total, 1200);
  }
}
