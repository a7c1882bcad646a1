// Threads: their ids, their signals, and how exit and exec end them.
#include "check.h"
#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>

static pthread_t start(void *(*body)(void *), void *argument) {
  pthread_t thread;
  pthread_attr_t small;
  pthread_attr_init(&small), pthread_attr_setstacksize(&small, 1 << 17);
  EQ(pthread_create(&thread, &small, body, argument), 0);
  return thread;
}

static long join(pthread_t thread) {
  void *result;
  EQ(pthread_join(thread, &result), 0);
  return (long)result;
}

static sigset_t change(int how, int sig) {
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, sig);
  EQ(pthread_sigmask(how, &set, NULL), 0);
  return set;
}

static _Noreturn void *sleep_forever(void *unused) { for (;;) pause(); }
static _Noreturn void *spin_forever(void *unused) { for (;;) {} }

static __thread int local = 1;

static void *report_tid(void *pid) {
  EQ(getpid(), *(pid_t *)pid), EQ(local, 1);
  local = 3;
  return (void *)(long)gettid();
}

TEST(a_thread_has_its_own_id_and_storage) {
  pid_t pid = getpid();
  local = 2;
  CHECK(join(start(report_tid, &pid)) != pid);
  EQ(local, 2);
  FAILS(wait(NULL), ECHILD);
}

static pthread_barrier_t barrier;
static void *meet(void *n) { return pthread_barrier_wait(&barrier), n; }

TEST(many_threads_live_at_once) {
  enum { COUNT = 200 };
  pthread_t threads[COUNT];
  pthread_barrier_init(&barrier, NULL, COUNT);
  for (long i = 0; i < COUNT; i++) threads[i] = start(meet, (void *)i);
  for (long i = 0; i < COUNT; i++) EQ(join(threads[i]), i);
}

static void *exit_process(void *unused) { _exit(7); }

TEST(exit_group_ends_every_thread) {
  EQ(wait_for(IN_CHILD(start(sleep_forever, NULL); start(spin_forever, NULL); start(exit_process, NULL); pause())), 0x700);
}

static void *outlive(void *leader) {
  join((pthread_t)leader);
  OK(kill(getpid(), 0));
  _exit(8);
}

TEST(a_process_outlives_its_leader) {
  EQ(wait_for(IN_CHILD(start(outlive, (void *)pthread_self()); syscall(SYS_exit, 1))), 0x800);
}

static void *exec_shell(void *unused) {
  char script[64];
  snprintf(script, sizeof script, "test $$ = %d && exit 5", getpid());
  execl("/bin/sh", "sh", "-c", script, NULL);
  _exit(1);
}

TEST(exec_from_a_thread_takes_over_the_process) {
  EQ(wait_for(IN_CHILD(start(spin_forever, NULL); start(exec_shell, NULL); pause())), 0x500);
}

TEST(one_of_several_execs_wins) {
  // Linux refuses a new thread, with EAGAIN, while another is in execve.
  for (int round = 0; round < 10; round++)
    EQ(wait_for(IN_CHILD(for (int i = 0; i < 3; i++) pthread_create(&(pthread_t){0}, NULL, exec_shell, NULL); exec_shell(NULL))), 0x500);
}

static void *idle(void *unused) { return NULL; }
static _Noreturn void *make_threads(void *unused) { for (;;) join(start(idle, NULL)); }

TEST(a_kill_catches_threads_in_the_making) {
  for (int round = 0; round < 10; round++) {
    pid_t child = IN_CHILD(start(make_threads, NULL); make_threads(NULL));
    usleep(500 * round);
    OK(kill(child, SIGKILL));
    EQ(wait_for(child), SIGKILL);
  }
}

static sem_t handled, ready;
static volatile pid_t handler_tid, thread_tid;
static void note_thread(int sig) { handler_tid = gettid(), sem_post(&handled); }

static _Noreturn void *take_signals(void *unused) {
  thread_tid = gettid();
  change(SIG_UNBLOCK, SIGUSR1), sem_post(&ready);
  sleep_forever(NULL);
}

TEST(a_signal_finds_the_thread_that_takes_it) {
  signal(SIGUSR1, note_thread), change(SIG_BLOCK, SIGUSR1);
  start(sleep_forever, NULL);
  pthread_t taker = start(take_signals, NULL);
  OK(sem_wait(&ready)), OK(kill(getpid(), SIGUSR1)), OK(sem_wait(&handled));
  EQ(handler_tid, thread_tid);
  change(SIG_UNBLOCK, SIGUSR1), handler_tid = 0;
  EQ(pthread_kill(taker, SIGUSR1), 0), OK(sem_wait(&handled));
  EQ(handler_tid, thread_tid);
}

static _Noreturn void *flicker(void *unused) {
  for (;;) change(SIG_UNBLOCK, SIGUSR1), change(SIG_BLOCK, SIGUSR1);
}

TEST(no_signal_is_lost_while_masks_change) {
  signal(SIGUSR1, note_thread), change(SIG_BLOCK, SIGUSR1);
  start(flicker, NULL), start(take_signals, NULL);
  for (int i = 0; i < 200; i++) OK(kill(getpid(), SIGUSR1)), OK(sem_wait(&handled));
}

static void *await_signal(void *set) { return (void *)(long)sigwaitinfo(set, NULL); }

TEST(a_thread_can_wait_for_the_processs_signal) {
  sigset_t set = change(SIG_BLOCK, SIGTERM);
  pthread_t waiter = start(await_signal, &set);
  usleep(10000), OK(kill(getpid(), SIGTERM));
  EQ(join(waiter), SIGTERM);
}

TEST(cancellation_interrupts_a_sleep) {
  pthread_t sleeper = start(sleep_forever, NULL);
  usleep(10000), EQ(pthread_cancel(sleeper), 0);
  EQ(join(sleeper), PTHREAD_CANCELED);
}

static void *fork_and_leave(void *fds) {
  char c;
  pid_t child = IN_CHILD(OK(prctl(PR_SET_PDEATHSIG, SIGUSR2)); EQ(write(((int *)fds)[1], "x", 1), 1); pause());
  EQ(read(((int *)fds)[0], &c, 1), 1);
  return (void *)(long)child;
}

TEST(a_child_passes_to_another_thread) {
  int fds[2];
  OK(pipe(fds));
  EQ(wait_for(join(start(fork_and_leave, fds))), SIGUSR2);
}
