// Helpers for programs that make namespaces.
#include "files.h"

#include <linux/sched.h>
#include <sched.h>
#include <sys/prctl.h>

// format returns a buffer that is overwritten when the same line has run four more times.
#define format(...)                                  \
  ({                                                 \
    static char texts_[4][128];                      \
    static int next_;                                \
    char *text_ = texts_[next_++ % 4];               \
    snprintf(text_, sizeof texts_[0], __VA_ARGS__);  \
    text_;                                           \
  })

// try_write returns what one write of text to a file does.
static inline int try_write(const char *path, const char *text) {
  int fd = open(path, O_WRONLY);
  if (fd < 0) return -1;
  int result = write(fd, text, strlen(text)), error = errno;
  close(fd);
  errno = error;
  return result;
}

// enter_as makes a user namespace in which the caller is the user and group id.
static inline void enter_as(int id) {
  uid_t uid = geteuid();
  gid_t gid = getegid();
  OK(prctl(PR_SET_DUMPABLE, 1));
  OK(unshare(CLONE_NEWUSER));
  OK(try_write("/proc/self/uid_map", format("%d %d 1", id, uid)));
  OK(try_write("/proc/self/setgroups", "deny"));
  OK(try_write("/proc/self/gid_map", format("%d %d 1", id, gid)));
}

// fork_with is fork with flags for clone. libc knows nothing of the child.
static inline pid_t fork_with(long flags) { return syscall(SYS_clone, flags | SIGCHLD, 0, 0, 0, 0); }

// IN_NEW is IN_CHILD for a child that has new namespaces.
#define IN_NEW(flags, ...)             \
  ({                                   \
    pid_t new_ = OK(fork_with(flags)); \
    if (new_ == 0) {                   \
      __VA_ARGS__;                     \
      _exit(0);                        \
    }                                  \
    new_;                              \
  })

// A gate holds one process until another opens it.
typedef struct {
  int ends[2];
} gate;

static inline gate new_gate(void) {
  gate g;
  OK(pipe(g.ends));
  return g;
}

static inline void open_gate(gate g) { EQ(write(g.ends[1], "", 1), 1); }

static inline void pass_gate(gate g) {
  char byte;
  EQ(read(g.ends[0], &byte, 1), 1);
}

static inline void end_child(pid_t pid) {
  OK(kill(pid, SIGKILL));
  EQ(wait_for(pid), SIGKILL);
}

// line_of returns the rest of the line that starts with a key, in a buffer that the
// next call overwrites.
static inline const char *line_of(const char *path, const char *key) {
  static char line[512];
  FILE *file = fopen(path, "r");
  CHECK(file);
  do CHECK(fgets(line, sizeof line, file));
  while (strncmp(line, key, strlen(key)));
  fclose(file);
  line[strcspn(line, "\n")] = 0;
  return line + strlen(key);
}
