// What the programs that need a network of their own share.
#include "sockets.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sched.h>

static inline int write_setting(const char *path, const char *text) {
  int fd = open(path, O_WRONLY);
  if (fd < 0) return -1;
  int result = write(fd, text, strlen(text)), failure = errno;
  close(fd);
  errno = failure;
  return result;
}

// text_of returns a file's contents, until the next call.
static inline char *text_of(const char *path) {
  static char text[1 << 16];
  int fd = OK(open(path, O_RDONLY)), size = 0;
  for (int n; (n = OK(read(fd, text + size, sizeof text - 1 - size)));) size += n;
  close(fd);
  text[size] = 0;
  return text;
}

#define FORMAT(...)                             \
  ({                                            \
    static char text_[256];                     \
    snprintf(text_, sizeof text_, __VA_ARGS__); \
    text_;                                      \
  })

#define CONTAINS(path, ...)                                                                    \
  ({                                                                                           \
    const char *all_ = text_of(path), *part_ = FORMAT(__VA_ARGS__);                            \
    if (!strstr(all_, part_)) FAIL("%s lacks \"%s\":\n%s", path, part_, all_);                 \
  })

// bare_network makes the process root of a new network, whose loopback is down.
static inline void bare_network(void) {
  int uid = geteuid(), gid = getegid();
  OK(unshare(CLONE_NEWUSER | CLONE_NEWNET));
  OK(write_setting("/proc/self/setgroups", "deny"));
  OK(write_setting("/proc/self/uid_map", FORMAT("0 %d 1", uid)));
  OK(write_setting("/proc/self/gid_map", FORMAT("0 %d 1", gid)));
}

// own_network also brings loopback up.
static inline void own_network(void) {
  bare_network();
  int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
  OK(ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}));
  close(fd);
}

// lose_privilege leaves the process without capabilities over its network.
static inline void lose_privilege(void) { OK(unshare(CLONE_NEWUSER)); }

static inline int send_to(int fd, const void *data, int size, address a) { return sendto(fd, data, size, 0, &a.any, sizeof a); }

typedef struct {
  unsigned char data[4096], control[512];
  int size;
  address from;
  struct msghdr header;
} received;

// receive waits for one message, and returns it until the next call.
static inline received *receive(int fd, int flags) {
  static received r;
  static struct iovec piece = {r.data, sizeof r.data};
  r.header = (struct msghdr){&r.from, sizeof r.from, &piece, 1, r.control, sizeof r.control};
  await_events(fd, POLLIN);
  r.size = OK(recvmsg(fd, &r.header, flags));
  return &r;
}

static inline void *control_of(received *r, int level, int type) {
  for (struct cmsghdr *c = CMSG_FIRSTHDR(&r->header); c; c = CMSG_NXTHDR(&r->header, c))
    if (c->cmsg_level == level && c->cmsg_type == type) return CMSG_DATA(c);
  FAIL("no control message of level %d and type %d", level, type);
}
