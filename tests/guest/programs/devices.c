// The character devices that hold no state.
#include "check.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

TEST(numbers) {
  struct {
    const char *path;
    int major, minor;
  } devices[] = {{"/dev/null", 1, 3},    {"/dev/zero", 1, 5}, {"/dev/full", 1, 7}, {"/dev/random", 1, 8},
                 {"/dev/urandom", 1, 9}, {"/dev/tty", 5, 0},  {"/dev/ptmx", 5, 2}};
  for (size_t i = 0; i < sizeof devices / sizeof *devices; i++) {
    struct stat st;
    OK(stat(devices[i].path, &st));
    EQ(st.st_mode, S_IFCHR | 0666);
    EQ(st.st_rdev, makedev(devices[i].major, devices[i].minor));
  }
}

TEST(null) {
  int fd = OK(open("/dev/null", O_RDWR | O_TRUNC | O_APPEND));
  char c;
  EQ(write(fd, "abc", 3), 3);
  EQ(read(fd, &c, 1), 0);
  EQ(pwrite(fd, "abc", 3, 100), 3);
  EQ(lseek(fd, 100, SEEK_SET), 0);
  EQ(isatty(fd), 0);
  EQ(errno, ENOTTY);
  FAILS(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0), ENODEV);
  FAILS(ftruncate(fd, 0), EINVAL);
  FAILS(epoll_ctl(OK(epoll_create1(0)), EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN}), EPERM);
}

TEST(zero_and_full) {
  static char data[3 << 20];
  int zero = OK(open("/dev/zero", O_RDWR)), full = OK(open("/dev/full", O_RDWR));
  for (int i = 0; i < 2; i++) {
    memset(data, 1, sizeof data);
    EQ(read(i ? full : zero, data, sizeof data), sizeof data);
    CHECK(!memchr(data, 1, sizeof data));
  }
  EQ(write(zero, "x", 1), 1);
  FAILS(write(full, "x", 1), ENOSPC);
}

TEST(mapping_zero) {
  int fd = OK(open("/dev/zero", O_RDWR));
  char *shared = OK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
  char *other = OK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
  char *private = OK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0));
  EQ(wait_for(IN_CHILD(*shared = *private = 1)), 0);
  CHECK(*shared == 1 && *other == 0 && *private == 0);
}

TEST(random) {
  for (int i = 0; i < 2; i++) {
    int fd = OK(open(i ? "/dev/random" : "/dev/urandom", O_RDWR)), bits = 0;
    char one[32] = "", two[32] = "";
    EQ(read(fd, one, sizeof one), sizeof one);
    EQ(read(fd, two, sizeof two), sizeof two);
    CHECK(memcmp(one, two, sizeof one));
    EQ(write(fd, one, sizeof one), sizeof one);
    OK(ioctl(fd, _IOR('R', 0, int), &bits)); // RNDGETENTCNT
    CHECK(bits >= 256);
  }
}
