// Helpers for programs that read inotify events.
#include "files.h"

#include <sys/inotify.h>

// events empties a nonblocking instance, and spells each event as "1:CREATE/:name",
// with the slash for IN_ISDIR. Its next call overwrites the text.
static inline const char *events(int fd) {
  static const char *names[] = {"ACCESS", "MODIFY",      "ATTRIB",    "CLOSE_WRITE", "CLOSE_NOWRITE", "OPEN",       "MOVED_FROM", "MOVED_TO",
                                "CREATE", "DELETE", "DELETE_SELF", "MOVE_SELF", "?",           "UNMOUNT",       "Q_OVERFLOW", "IGNORED"};
  static char text[4096];
  char buffer[4096] __attribute__((aligned(8))), *end = text;
  long size = read(fd, buffer, sizeof buffer);
  CHECK(size > 0 || errno == EAGAIN);
  *end = 0;
  for (char *p = buffer; p < buffer + size;) {
    struct inotify_event *e = (void *)p;
    EQ(__builtin_popcount(e->mask & ~IN_ISDIR), 1);
    end += sprintf(end, "%s%d:%s%s", end == text ? "" : " ", e->wd, names[__builtin_ctz(e->mask)], e->mask & IN_ISDIR ? "/" : "");
    if (e->len) end += sprintf(end, ":%s", e->name);
    p += sizeof *e + e->len;
  }
  return text;
}

static inline int watching(const char *path, uint32_t mask) {
  int fd = OK(inotify_init1(IN_NONBLOCK));
  EQ(inotify_add_watch(fd, path, mask), 1);
  return fd;
}
