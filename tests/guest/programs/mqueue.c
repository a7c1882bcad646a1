#include "check.h"
#include <mqueue.h>
#include <poll.h>
#include <semaphore.h>
#include <time.h>

static char name[64];

// open_queue returns a queue that has no name any more.
static mqd_t open_queue(int flags) {
  sprintf(name, "/redoubt-test-%d", getpid());
  mqd_t queue = OK(mq_open(name, flags | O_CREAT | O_EXCL, 0600, &(struct mq_attr){.mq_maxmsg = 3, .mq_msgsize = 16}));
  FAILS(mq_open(name, flags | O_CREAT | O_EXCL, 0600, NULL), EEXIST);
  OK(mq_unlink(name));
  return queue;
}

static int events_of(mqd_t queue) {
  struct pollfd p = {queue, POLLIN | POLLOUT};
  OK(poll(&p, 1, 0));
  return p.revents;
}

TEST(bad_names_and_sizes) {
  FAILS(mq_open("/redoubt-absent", O_RDONLY), ENOENT);
  FAILS(mq_open("/a/b", O_RDONLY | O_CREAT, 0600, NULL), EACCES);
  FAILS(mq_open("/redoubt-empty", O_RDONLY | O_CREAT, 0600, &(struct mq_attr){.mq_msgsize = 16}), EINVAL);
  mqd_t queue = open_queue(O_RDONLY);
  char text[17] = "";
  FAILS(mq_open(name, O_RDONLY), ENOENT);
  FAILS(mq_send(queue, text, 1, 0), EBADF);
  FAILS(mq_receive(queue, text, 15, NULL), EMSGSIZE);
  FAILS(mq_send(open_queue(O_WRONLY), text, 17, 0), EMSGSIZE);
  EQ(fcntl(queue, F_GETFD), FD_CLOEXEC);
}

TEST(the_highest_priority_comes_first) {
  mqd_t queue = open_queue(O_RDWR | O_NONBLOCK);
  EQ(events_of(queue), POLLOUT);
  OK(mq_send(queue, "one", 4, 1));
  OK(mq_send(queue, "two", 4, 7));
  OK(mq_send(queue, "three", 6, 1));
  EQ(events_of(queue), POLLIN);
  FAILS(mq_send(queue, "", 0, 9), EAGAIN);
  char text[100] = "";
  OK(read(queue, text, sizeof text));
  STREQ(text, "QSIZE:14         NOTIFY:0     SIGNO:0     NOTIFY_PID:0     \n");
  unsigned priority;
  for (char **want = (char *[]){"two", "one", "three", NULL}; *want; want++) {
    OK(mq_receive(queue, text, 16, &priority));
    STREQ(text, *want);
  }
  EQ(priority, 1);
  FAILS(mq_receive(queue, text, 16, NULL), EAGAIN);
  struct mq_attr old;
  OK(mq_setattr(queue, &(struct mq_attr){}, &old));
  EQ(old.mq_flags, O_NONBLOCK);
  FAILS(mq_timedreceive(queue, text, 16, NULL, &(struct timespec){time(NULL)}), ETIMEDOUT);
}

TEST(both_sides_wait) {
  mqd_t queue = open_queue(O_RDWR);
  pid_t child = IN_CHILD(for (char i = 0; i < 100; i++) OK(mq_send(queue, &i, 1, 0)));
  for (char i = 0, text[16]; i < 100; i++) {
    EQ(mq_receive(queue, text, sizeof text, NULL), 1);
    EQ(text[0], i);
  }
  EQ(wait_for(child), 0);
}

TEST(a_signal_tells_of_the_first_message) {
  mqd_t queue = open_queue(O_RDWR);
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGRTMIN);
  OK(sigprocmask(SIG_BLOCK, &set, NULL));
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN, .sigev_value.sival_int = 42};
  OK(mq_notify(queue, &event));
  OK(close(OK(dup(queue)))); // withdraws it
  OK(mq_notify(queue, &event));
  pid_t child = IN_CHILD(FAILS(mq_notify(queue, &event), EBUSY); OK(mq_send(queue, "", 0, 0)); OK(mq_send(queue, "", 0, 0)));
  EQ(wait_for(child), 0);
  siginfo_t info;
  EQ(sigwaitinfo(&set, &info), SIGRTMIN);
  EQ(info.si_code, SI_MESGQ);
  EQ(info.si_pid, child);
  EQ(info.si_value.sival_int, 42);
  FAILS(sigtimedwait(&set, NULL, &(struct timespec){}), EAGAIN);
}

static void post(union sigval done) { sem_post(done.sival_ptr); }

TEST(a_thread_tells_of_the_first_message) {
  mqd_t queue = open_queue(O_RDWR);
  sem_t done;
  sem_init(&done, 0, 0);
  OK(mq_notify(queue, &(struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = post, .sigev_value.sival_ptr = &done}));
  OK(mq_send(queue, "", 0, 0));
  OK(sem_wait(&done));
}
