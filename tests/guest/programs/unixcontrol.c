// Descriptors and credentials sent over Unix sockets.
#include "sockets.h"

#include <sys/resource.h>

#define PAIR(s, type) \
  int s[2];           \
  OK(socketpair(AF_UNIX, type, 0, s))

static ssize_t send_control(int fd, const char *text, int type, const void *data, size_t size) {
  static _Alignas(struct cmsghdr) char control[2048];
  struct msghdr m = {
      .msg_iov = &(struct iovec){(void *)text, strlen(text)}, .msg_iovlen = 1,
      .msg_control = control, .msg_controllen = CMSG_SPACE(size)};
  *CMSG_FIRSTHDR(&m) = (struct cmsghdr){CMSG_LEN(size), SOL_SOCKET, type};
  memcpy(CMSG_DATA(CMSG_FIRSTHDR(&m)), data, size);
  return sendmsg(fd, &m, MSG_DONTWAIT);
}

static ssize_t send_fd(int fd, const char *text, int passed) {
  return send_control(fd, text, SCM_RIGHTS, &passed, sizeof passed);
}

struct received {
  char text[16];
  int flags, count, fds[8];
  struct ucred credentials;
};

static struct received receive(int fd, int flags, size_t room) {
  struct received r = {};
  _Alignas(struct cmsghdr) char control[256];
  struct msghdr m = {
      .msg_iov = &(struct iovec){r.text, sizeof r.text - 1}, .msg_iovlen = 1, .msg_control = control, .msg_controllen = room};
  OK(recvmsg(fd, &m, flags));
  r.flags = m.msg_flags;
  for (struct cmsghdr *c = CMSG_FIRSTHDR(&m); c; c = CMSG_NXTHDR(&m, c)) {
    size_t size = c->cmsg_len - CMSG_LEN(0);
    memcpy(c->cmsg_type == SCM_RIGHTS ? (void *)r.fds : &r.credentials, CMSG_DATA(c), size);
    if (c->cmsg_type == SCM_RIGHTS) r.count = size / sizeof(int);
  }
  return r;
}

TEST(descriptor_outlives_its_sender) {
  PAIR(s, SOCK_DGRAM);
  int p[2];
  OK(pipe(p));
  EQ(send_fd(s[0], "x", p[1]), 1);
  close(p[1]);
  EQ(events(p[0]), 0);
  struct received peeked = receive(s[1], MSG_PEEK, 256), r = receive(s[1], MSG_CMSG_CLOEXEC, 256);
  EQ(peeked.count + r.count, 2);
  EQ(fcntl(peeked.fds[0], F_GETFD), 0);
  EQ(fcntl(r.fds[0], F_GETFD), FD_CLOEXEC);
  close(peeked.fds[0]);
  EQ(write(r.fds[0], "x", 1), 1);
  close(r.fds[0]);
  EQ(events(p[0]), POLLIN | POLLHUP);
}

TEST(stream_read_stops_after_descriptors) {
  PAIR(s, SOCK_STREAM);
  SEND(s[0], "a");
  EQ(send_fd(s[0], "b", 2), 1);
  SEND(s[0], "c");
  struct received r = receive(s[1], MSG_WAITALL, 256);
  STREQ(r.text, "ab");
  EQ(r.count, 1);
  EQ(receive(s[1], 0, 256).count, 0);
}

TEST(descriptors_that_do_not_fit_are_closed) {
  PAIR(s, SOCK_STREAM);
  int p[2];
  OK(pipe(p));
  EQ(send_control(s[0], "x", SCM_RIGHTS, (int[]){2, p[1]}, 2 * sizeof(int)), 1);
  EQ(send_fd(s[0], "y", p[1]), 1);
  EQ(send_fd(s[0], "z", p[1]), 1);
  close(p[1]);
  struct received r = receive(s[1], 0, CMSG_LEN(sizeof(int)));
  EQ(r.count, 1);
  EQ(r.flags, MSG_CTRUNC);
  EQ(read(s[1], r.text, 8), 1);
  EQ(events(p[0]), 0);
  close(s[1]);
  await_events(p[0], POLLHUP);
}

TEST(bad_control_messages) {
  PAIR(s, SOCK_STREAM);
  int many[254] = {};
  FAILS(send_fd(s[0], "x", 999), EBADF);
  FAILS(send_control(s[0], "x", SCM_RIGHTS, many, sizeof many), EINVAL);
  FAILS(send_control(s[0], "x", 99, many, 4), EINVAL);
  FAILS(send_control(s[0], "x", SCM_CREDENTIALS, many, 4), EINVAL);
  struct cmsghdr overlong = {64, SOL_SOCKET, SCM_RIGHTS};
  FAILS(sendmsg(s[0], &(struct msghdr){.msg_control = &overlong, .msg_controllen = sizeof overlong}, 0), EINVAL);
  EQ(events(s[1]), POLLOUT);
}

TEST(cycles_are_collected) {
  PAIR(dead, SOCK_STREAM);
  PAIR(kept, SOCK_STREAM);
  PAIR(live, SOCK_STREAM);
  int p[2];
  OK(pipe(p));
  EQ(send_control(dead[0], "x", SCM_RIGHTS, (int[]){dead[1], p[1]}, 2 * sizeof(int)), 1);
  EQ(send_fd(live[0], "inner", live[1]), 5);
  EQ(send_fd(kept[0], "x", live[1]), 1);
  close(p[1]), close(dead[0]), close(dead[1]), close(live[1]);
  // Closing a Unix socket starts a collection, which may run in the background.
  for (int tries = 0; !events(p[0]); tries++) {
    CHECK(tries < 1000);
    close(OK(socket(AF_UNIX, SOCK_STREAM, 0)));
    usleep(10000);
  }
  // A cycle that a descriptor still leads to is whole.
  RECEIVES(receive(kept[1], 0, 256).fds[0], MSG_DONTWAIT, "inner");
}

static void drop_privilege(void) {
  if (geteuid() == 0) OK(setuid(4321));
}

TEST(descriptors_in_flight_are_bounded) {
  drop_privilege();
  PAIR(s, SOCK_STREAM);
  OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}));
  for (int sent = 0; send_fd(s[0], "x", 2) == 1; sent++) CHECK(sent <= 32);
  EQ(errno, ETOOMANYREFS);
}

TEST(credentials) {
  drop_privilege();
  PAIR(s, SOCK_STREAM);
  struct ucred peer;
  OK(getsockopt(s[0], SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}));
  EQ(peer.pid, getpid());
  EQ(peer.uid, geteuid());
  EQ(peer.gid, getegid());

  OK(set_option(s[1], SOL_SOCKET, SO_PASSCRED, 1));
  pid_t child = IN_CHILD(SEND(s[0], "child"));
  EQ(wait_for(child), 0);
  EQ(send_control(s[0], "parent", SCM_CREDENTIALS, &peer, sizeof peer), 6);
  struct received r = receive(s[1], 0, 256);
  STREQ(r.text, "child");
  EQ(r.credentials.pid, child);
  EQ(r.credentials.uid, getuid());
  EQ(receive(s[1], 0, 256).credentials.pid, getpid());

  FAILS(send_control(s[0], "x", SCM_CREDENTIALS, &(struct ucred){getppid(), peer.uid, peer.gid}, sizeof peer), EPERM);
  FAILS(send_control(s[0], "x", SCM_CREDENTIALS, &(struct ucred){peer.pid, 0, peer.gid}, sizeof peer), EPERM);
}
