// What /proc/self/fdinfo and cachestat tell of an open file.
#include "files.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

static const char *info_of(int fd) {
  char path[64];
  sprintf(path, "/proc/self/fdinfo/%d", fd);
  return text_of(path);
}

TEST(eventfd_and_epoll) {
  int counter = OK(eventfd(0x2a, 0)), set = OK(epoll_create1(0));
  CHECK(strstr(info_of(counter), "eventfd-count:               2a\n"));
  OK(epoll_ctl(set, EPOLL_CTL_ADD, counter, &(struct epoll_event){EPOLLIN, {.u64 = 0xbeef}}));
  char line[128];
  sprintf(line, "tfd: %8d events:       19 data:             beef", counter);
  CHECK(strstr(info_of(set), line));
}

static long pages_of(int fd, uint64_t offset, uint64_t length) {
  enum { SYS_CACHESTAT = 451 };
  uint64_t counts[5];
  if (syscall(SYS_CACHESTAT, fd, (uint64_t[]){offset, length}, counts, 0) == -1) {
    EQ(errno, ENOSYS); // before Linux 6.5
    _exit(0);
  }
  return counts[0] + counts[3];
}

TEST(cachestat_leaves_out_holes) {
  int fd = OK(memfd_create("pages", 0));
  EQ(pwrite(fd, "ab", 2, 4095) + pwrite(fd, "c", 1, 5 * 4096), 3);
  EQ(pages_of(fd, 0, 0), 3);
  EQ(pages_of(fd, 4100, 4 * 4096), 2);
  EQ(pages_of(fd, 2 * 4096, 4096), 0);
}
