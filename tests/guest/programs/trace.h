// What the tests of ptrace share.
#include "check.h"
#include <pthread.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>

// TRACEE runs statements in a child that has stopped for its tracer, with the options set.
#define TRACEE(options, ...)                                                                \
  ({                                                                                        \
    pid_t tracee_ = IN_CHILD(OK(ptrace(PTRACE_TRACEME, 0, 0, 0)); kill(getpid(), SIGSTOP); __VA_ARGS__); \
    EQ(next(tracee_), STOPPED(SIGSTOP));                                                    \
    OK(ptrace(PTRACE_SETOPTIONS, tracee_, 0, options));                                     \
    tracee_;                                                                                \
  })

#define STOPPED(code) ((code) << 8 | 0x7f)
#define EVENT(name) STOPPED(PTRACE_EVENT_##name << 8 | SIGTRAP)
#define AT_SYSCALL STOPPED(SIGTRAP | 0x80)
#define EXITED(code) ((code) << 8)

static inline int next(pid_t tid) {
  int status;
  EQ(waitpid(tid, &status, __WALL), tid);
  return status;
}

// go resumes a tracee and returns what it does next.
static inline int go(int request, pid_t tid, long sig) {
  OK(ptrace(request, tid, 0, sig));
  return next(tid);
}

static inline struct user_regs_struct registers(pid_t tid) {
  struct user_regs_struct r;
  OK(ptrace(PTRACE_GETREGS, tid, 0, &r));
  return r;
}

static inline long message(pid_t tid) {
  unsigned long value;
  OK(ptrace(PTRACE_GETEVENTMSG, tid, 0, &value));
  return value;
}

// proc_file returns the text of /proc/PID/name.
static inline char *proc_file(pid_t pid, const char *name) {
  static char text[4096];
  sprintf(text, "/proc/%d/%s", pid, name);
  int fd = OK(open(text, O_RDONLY));
  text[OK(read(fd, text, sizeof text - 1))] = 0;
  OK(close(fd));
  return text;
}

static inline void await_state(pid_t pid, char state) {
  while (strrchr(proc_file(pid, "stat"), ')')[2] != state) usleep(1000);
}
