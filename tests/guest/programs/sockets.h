// What the socket programs share.
#include "check.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <time.h>

#define WATCHED (POLLIN | POLLOUT | POLLRDHUP)

// events returns what holds for fd now.
static inline int events(int fd) {
  struct pollfd p = {fd, WATCHED};
  OK(poll(&p, 1, 0));
  return p.revents;
}

// await_events waits for one of wanted, an error or a hang-up.
static inline void await_events(int fd, int wanted) {
  struct pollfd p = {fd, wanted};
  EQ(poll(&p, 1, 20000), 1);
}

static inline int get_option(int fd, int level, int name) {
  int value = -1;
  socklen_t length = sizeof value;
  OK(getsockopt(fd, level, name, &value, &length));
  return value;
}

static inline int set_option(int fd, int level, int name, int value) {
  return setsockopt(fd, level, name, &value, sizeof value);
}

#define SEND(fd, text) EQ(send(fd, text, strlen(text), 0), strlen(text))

// RECEIVES requires that one recv returns exactly text.
#define RECEIVES(fd, flags, text)                 \
  ({                                              \
    char data_[256] = "";                         \
    OK(recv(fd, data_, sizeof data_ - 1, flags)); \
    STREQ(data_, text);                           \
  })

typedef union {
  struct sockaddr any;
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
} address;

// ip makes an address of either version from its text.
static inline address ip(const char *text, int port) {
  address a;
  memset(&a, 0, sizeof a);
  a.any.sa_family = strchr(text, ':') ? AF_INET6 : AF_INET;
  a.v4.sin_port = htons(port);
  EQ(inet_pton(a.any.sa_family, text, a.any.sa_family == AF_INET ? (void *)&a.v4.sin_addr : &a.v6.sin6_addr), 1);
  return a;
}

static inline const char *ip_text(address a) {
  static char text[INET6_ADDRSTRLEN];
  return inet_ntop(a.any.sa_family, a.any.sa_family == AF_INET ? (void *)&a.v4.sin_addr : &a.v6.sin6_addr, text, sizeof text);
}

static inline address local_of(int fd) {
  address a;
  socklen_t length = sizeof a;
  OK(getsockname(fd, &a.any, &length));
  return a;
}

static inline int port_of(int fd) { return ntohs(local_of(fd).v4.sin_port); }
static inline int bind_to(int fd, address a) { return bind(fd, &a.any, sizeof a); }
static inline int connect_to(int fd, address a) { return connect(fd, &a.any, sizeof a); }

// bound returns a socket on an ephemeral port of a loopback address.
static inline int bound(int type, const char *text) {
  address a = ip(text, 0);
  int fd = OK(socket(a.any.sa_family, type, 0));
  OK(bind_to(fd, a));
  return fd;
}

static inline double seconds(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec / 1e9;
}

// check_bulk sends a pattern larger than any buffer from a child, in one call.
static inline void check_bulk(int from, int to) {
  enum { size = 9 << 20 };
  unsigned char *sent = malloc(size), *got = malloc(size);
  for (int i = 0; i < size; i++) sent[i] = i * 7 + i / 251;
  pid_t child = IN_CHILD(EQ(send(from, sent, size, 0), size));
  EQ(recv(to, got, size, MSG_WAITALL), size);
  CHECK(!memcmp(sent, got, size));
  EQ(wait_for(child), 0);
}
