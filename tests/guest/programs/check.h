// A guest program is a list of TESTs. Each runs in a process of its own, in a
// fresh folder below the current one, and must behave the same on Linux and on
// every platform. `program` runs them all; `program NAME...` runs some.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
  const char *name;
  void (*run)(void);
} tests[256];
static int test_count;

#define TEST(name)                                                                \
  static void test_##name(void);                                                  \
  __attribute__((constructor)) static void add_##name(void) {                     \
    tests[test_count++] = (typeof(tests[0])){#name, test_##name};                 \
  }                                                                               \
  static void test_##name(void)

#define FAIL(format, ...) (dprintf(2, "%s:%d: " format "\n", __FILE__, __LINE__, __VA_ARGS__), _exit(1))

// CHECK requires a condition.
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false (errno: %s)", #condition, strerror(errno)))

// OK requires that a call does not return -1, and yields its result.
#define OK(call)                                                 \
  ({                                                             \
    typeof(call) ok_ = (call);                                   \
    if ((long)ok_ == -1) FAIL("%s: %s", #call, strerror(errno)); \
    ok_;                                                         \
  })

// EQ requires that two integers are equal.
#define EQ(got, want)                                                                          \
  ({                                                                                           \
    long got_ = (long)(got), want_ = (long)(want);                                             \
    if (got_ != want_) FAIL("%s = %ld, want %ld (errno: %s)", #got, got_, want_, strerror(errno)); \
  })

// STREQ requires that two strings are equal.
#define STREQ(got, want)                                                      \
  ({                                                                          \
    const char *got_ = (got), *want_ = (want);                                \
    if (strcmp(got_, want_)) FAIL("%s = \"%s\", want \"%s\"", #got, got_, want_); \
  })

// FAILS requires that a call returns -1 with the given errno.
#define FAILS(call, want)                                                                   \
  ({                                                                                        \
    errno = 0;                                                                              \
    long got_ = (long)(call);                                                               \
    if (got_ != -1 || errno != (want)) FAIL("%s = %ld (%s), want %s", #call, got_, strerror(errno), #want); \
  })

// wait_for returns a child's wait status.
static inline int wait_for(pid_t pid) {
  int status;
  while (waitpid(pid, &status, 0) != pid) CHECK(errno == EINTR);
  return status;
}

// IN_CHILD runs statements in a forked child and yields its pid.
#define IN_CHILD(...)        \
  ({                         \
    pid_t pid_ = OK(fork()); \
    if (pid_ == 0) {         \
      __VA_ARGS__;           \
      _exit(0);              \
    }                        \
    pid_;                    \
  })

int main(int argc, char **argv) {
  int ran = 0, failed = 0;
  for (int i = 0; i < test_count; i++) {
    int wanted = argc == 1;
    for (int a = 1; a < argc; a++) wanted |= !strcmp(argv[a], tests[i].name);
    if (!wanted) continue;
    char folder[] = "case-XXXXXX";
    int status = wait_for(IN_CHILD(CHECK(mkdtemp(folder)); OK(chmod(folder, 0755)); OK(chdir(folder)); tests[i].run()));
    dprintf(1, "%s %s\n", status ? "FAIL" : "ok", tests[i].name);
    if (WIFSIGNALED(status)) dprintf(2, "%s: killed by signal %d\n", tests[i].name, WTERMSIG(status));
    ran++, failed += status != 0;
  }
  return failed || !ran;
}
