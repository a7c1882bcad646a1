// Helpers for programs that make files and look at them.
#include "check.h"

#include <grp.h>

static inline void put_file(const char *path, const char *text) {
  int fd = OK(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644));
  EQ(write(fd, text, strlen(text)), strlen(text));
  OK(close(fd));
}

// text_of and link_text return a buffer that their next call overwrites.
static inline const char *text_of(const char *path) {
  static char text[256];
  int fd = OK(open(path, O_RDONLY));
  text[OK(read(fd, text, sizeof text - 1))] = 0;
  OK(close(fd));
  return text;
}

static inline const char *link_text(const char *path) {
  static char text[4096];
  text[OK(readlink(path, text, sizeof text - 1))] = 0;
  return text;
}

static inline const char *proc_fd(int fd) {
  static char path[32];
  sprintf(path, "/proc/self/fd/%d", fd);
  return path;
}

static inline int ends_with(const char *text, const char *end) {
  return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

static inline struct stat lstat_of(const char *path) {
  struct stat s;
  OK(lstat(path, &s));
  return s;
}

static inline struct stat fstat_of(int fd) {
  struct stat s;
  OK(fstat(fd, &s));
  return s;
}

#define MODE(path) (lstat_of(path).st_mode & 07777)

// become drops root for a user whose group has the same number.
static inline void become(uid_t id) {
  OK(setgroups(0, NULL));
  OK(setresgid(id, id, id));
  OK(setresuid(id, id, id));
}

// unprivileged makes the test an ordinary user who owns the current folder.
static inline void unprivileged(void) {
  if (geteuid() != 0) return;
  OK(chown(".", 1001, 1001));
  become(1001);
}

// AS runs statements as another user. Only root can.
#define AS(id, ...) EQ(wait_for(IN_CHILD(become(id); __VA_ARGS__)), 0)
