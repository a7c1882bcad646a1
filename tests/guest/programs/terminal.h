// Helpers for programs that test terminals. Linux hands bytes from one end of a
// pty to the other in a worker thread, so a test waits for what it expects.
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>

static int master, replica;

static inline void open_pty(void) {
  master = OK(posix_openpt(O_RDWR | O_NOCTTY));
  OK(unlockpt(master));
  replica = OK(open(ptsname(master), O_RDWR | O_NOCTTY));
}

// events_within returns what poll reports of fd within some milliseconds.
static inline int events_within(int fd, int events, int milliseconds) {
  struct pollfd p = {fd, events};
  while (poll(&p, 1, milliseconds) == -1) CHECK(errno == EINTR);
  return p.revents;
}

#define SEND(fd, text) EQ(write(fd, text, sizeof text - 1), sizeof text - 1)

// ONE_READ requires that a single read returns exactly text.
#define ONE_READ(fd, text)                               \
  ({                                                     \
    char data_[256] = "";                                \
    CHECK(events_within(fd, POLLIN, 10000));             \
    long count_ = OK(read(fd, data_, sizeof data_ - 1)); \
    STREQ(data_, text);                                  \
    EQ(count_, sizeof text - 1);                         \
  })

// RECEIVE requires that the next bytes are text, in any number of reads.
#define RECEIVE(fd, text)                                                                       \
  ({                                                                                            \
    char data_[sizeof text] = "";                                                               \
    for (size_t have_ = 0; have_ < sizeof text - 1 && events_within(fd, POLLIN, 10000);)        \
      have_ += OK(read(fd, data_ + have_, sizeof text - 1 - have_));                            \
    STREQ(data_, text);                                                                         \
  })

#define QUIET(fd) EQ(events_within(fd, POLLIN, 0), 0)

// SET changes the replica's settings, which the statements know as t.
#define SET(...)                         \
  ({                                     \
    struct termios t;                    \
    OK(tcgetattr(replica, &t));          \
    __VA_ARGS__;                         \
    OK(tcsetattr(replica, TCSANOW, &t)); \
  })
