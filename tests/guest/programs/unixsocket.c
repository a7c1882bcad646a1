// Unix sockets: names, connections and data.
#include "sockets.h"

#include <stddef.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/un.h>

static struct sockaddr_un path_address(const char *path) {
  struct sockaddr_un a = {AF_UNIX};
  strcpy(a.sun_path, path);
  return a;
}

static int bind_path(int fd, const char *path) {
  struct sockaddr_un a = path_address(path);
  return bind(fd, (void *)&a, sizeof a);
}

static int connect_path(int fd, const char *path) {
  struct sockaddr_un a = path_address(path);
  return connect(fd, (void *)&a, sizeof a);
}

static int named(int type, const char *path) {
  int fd = OK(socket(AF_UNIX, type, 0));
  OK(bind_path(fd, path));
  return fd;
}

#define PAIR(type) \
  int s[2];        \
  OK(socketpair(AF_UNIX, type, 0, s))

TEST(creation) {
  FAILS(socket(AF_UNIX, SOCK_RDM, 0), ESOCKTNOSUPPORT);
  FAILS(socket(AF_UNIX, SOCK_STREAM, 5), EPROTONOSUPPORT);
  FAILS(socket(AF_UNIX, SOCK_STREAM | 0x100, 0), EINVAL);
  FAILS(socket(1000, SOCK_STREAM, 0), EAFNOSUPPORT);
  int fd = OK(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)), s[2];
  EQ(fcntl(fd, F_GETFL) & (O_ACCMODE | O_NONBLOCK), O_RDWR | O_NONBLOCK);
  EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
  EQ(get_option(fd, SOL_SOCKET, SO_TYPE), SOCK_SEQPACKET);
  EQ(get_option(fd, SOL_SOCKET, SO_DOMAIN), AF_UNIX);
  EQ(events(fd), POLLOUT | POLLHUP);
  struct stat st;
  OK(fstat(fd, &st));
  CHECK(S_ISSOCK(st.st_mode));
  FAILS(lseek(fd, 0, SEEK_SET), ESPIPE);
  FAILS(listen(OK(open(".", O_RDONLY)), 1), ENOTSOCK);
  FAILS(socketpair(AF_INET, SOCK_STREAM, 0, s), EOPNOTSUPP);
}

TEST(path_names) {
  umask(022);
  int listener = named(SOCK_STREAM, "sock"), client = OK(socket(AF_UNIX, SOCK_STREAM, 0));
  struct stat st;
  OK(stat("sock", &st));
  EQ(st.st_mode, S_IFSOCK | 0755);
  FAILS(open("sock", O_RDWR), ENXIO);
  FAILS(bind_path(client, "sock"), EADDRINUSE);
  FAILS(bind_path(listener, "other"), EINVAL);
  FAILS(listen(client, 1), EINVAL);
  FAILS(connect_path(client, "absent"), ENOENT);
  FAILS(connect_path(client, "."), ECONNREFUSED);
  FAILS(connect_path(client, "sock"), ECONNREFUSED);
  FAILS(connect_path(OK(socket(AF_UNIX, SOCK_DGRAM, 0)), "sock"), EPROTOTYPE);
  OK(listen(listener, 1));
  OK(rename("sock", "moved"));
  OK(connect_path(client, "moved"));
  FAILS(connect_path(client, "moved"), EISCONN);

  struct sockaddr_un a;
  socklen_t length = sizeof a;
  OK(getpeername(client, (void *)&a, &length));
  EQ(length, offsetof(struct sockaddr_un, sun_path) + sizeof "sock");
  STREQ(a.sun_path, "sock");
  SEND(client, "early");
  int server = OK(accept(listener, (void *)&a, &length));
  EQ(length, sizeof a.sun_family);
  RECEIVES(server, 0, "early");
  close(listener);
  FAILS(connect_path(OK(socket(AF_UNIX, SOCK_STREAM, 0)), "moved"), ECONNREFUSED);
}

TEST(autobind_gives_an_abstract_name) {
  int first = OK(socket(AF_UNIX, SOCK_DGRAM, 0)), second = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
  struct sockaddr_un a = {AF_UNIX};
  socklen_t length = sizeof a;
  OK(bind(first, (void *)&a, sizeof a.sun_family));
  OK(getsockname(first, (void *)&a, &length));
  EQ(length, sizeof a.sun_family + 6);
  EQ(a.sun_path[0], 0);
  FAILS(bind(second, (void *)&a, length), EADDRINUSE);
  FAILS(sendto(second, "x", 1, 0, (void *)&a, length + 1), ECONNREFUSED);
  EQ(sendto(second, "x", 1, 0, (void *)&a, length), 1);
  RECEIVES(first, 0, "x");
  close(first);
  OK(bind(second, (void *)&a, length));
}

TEST(full_backlog_holds_connect) {
  int listener = named(SOCK_STREAM, "sock");
  OK(listen(listener, 0));
  EQ(events(listener), 0);
  int first = OK(socket(AF_UNIX, SOCK_STREAM, 0));
  OK(connect_path(first, "sock"));
  EQ(events(listener), POLLIN);
  FAILS(connect_path(OK(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0)), "sock"), EAGAIN);
  pid_t child = IN_CHILD(OK(connect_path(OK(socket(AF_UNIX, SOCK_STREAM, 0)), "sock")));
  usleep(20000);
  OK(accept(listener, 0, 0));
  OK(accept(listener, 0, 0));
  EQ(wait_for(child), 0);
}

TEST(closing_a_listener_resets_its_backlog) {
  int listener = named(SOCK_STREAM, "sock"), client = OK(socket(AF_UNIX, SOCK_STREAM, 0));
  OK(listen(listener, 1));
  OK(connect_path(client, "sock"));
  close(listener);
  FAILS(recv(client, &(char){0}, 1, 0), ECONNRESET);
}

TEST(stream_joins_and_splits_writes) {
  PAIR(SOCK_STREAM);
  char data[8];
  int unread;
  SEND(s[0], "abc");
  SEND(s[0], "def");
  OK(ioctl(s[1], FIONREAD, &unread));
  EQ(unread, 6);
  RECEIVES(s[1], MSG_PEEK, "abcdef");
  EQ(read(s[1], data, 4), 4);
  RECEIVES(s[1], 0, "ef");
  FAILS(recv(s[1], data, 1, MSG_DONTWAIT), EAGAIN);
  check_bulk(s[0], s[1]);
}

TEST(fault_loses_no_stream_data) {
  PAIR(SOCK_STREAM);
  void *forbidden = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  FAILS(send(s[0], forbidden, 4, 0), EFAULT);
  SEND(s[0], "kept");
  FAILS(recv(s[1], forbidden, 4, 0), EFAULT);
  RECEIVES(s[1], 0, "kept");
}

TEST(messages_keep_boundaries) {
  static char huge[1 << 23];
  int types[] = {SOCK_DGRAM, SOCK_SEQPACKET};
  for (int i = 0; i < 2; i++) {
    PAIR(types[i]);
    char data[2];
    SEND(s[0], "first");
    EQ(write(s[0], "", 0), 0);
    SEND(s[0], "third");
    EQ(recv(s[1], data, sizeof data, MSG_PEEK | MSG_TRUNC), 5);
    struct msghdr m = {.msg_iov = &(struct iovec){data, sizeof data}, .msg_iovlen = 1};
    EQ(recvmsg(s[1], &m, 0), 2);
    EQ(m.msg_flags, MSG_TRUNC);
    RECEIVES(s[1], 0, "");
    RECEIVES(s[1], 0, "third");
    FAILS(send(s[0], huge, sizeof huge, 0), EMSGSIZE);
    FAILS(write(s[0], huge, sizeof huge), EMSGSIZE);
  }
}

TEST(shutdown_and_close) {
  PAIR(SOCK_STREAM);
  SEND(s[0], "last");
  OK(shutdown(s[0], SHUT_WR));
  EQ(events(s[1]), POLLIN | POLLOUT | POLLRDHUP);
  RECEIVES(s[1], 0, "last");
  RECEIVES(s[1], 0, "");
  FAILS(send(s[0], "x", 1, MSG_NOSIGNAL), EPIPE);
  EQ(wait_for(IN_CHILD(send(s[0], "x", 1, 0))), SIGPIPE);
  FAILS(shutdown(s[0], 3), EINVAL);
  SEND(s[1], "unread");
  close(s[0]);
  EQ(events(s[1]), POLLIN | POLLOUT | POLLRDHUP | POLLHUP | POLLERR);
  FAILS(recv(s[1], &(char){0}, 1, 0), ECONNRESET);
  RECEIVES(s[1], 0, "");
}

TEST(buffers_are_bounded) {
  int types[] = {SOCK_STREAM, SOCK_DGRAM};
  for (int i = 0; i < 2; i++) {
    PAIR(types[i] | SOCK_NONBLOCK);
    OK(set_option(s[0], SOL_SOCKET, SO_SNDBUF, 8192));
    EQ(get_option(s[0], SOL_SOCKET, SO_SNDBUF), 16384);
    int sent = 0;
    while (send(s[0], "x", 1, 0) == 1) CHECK(++sent < 1000);
    EQ(errno, EAGAIN);
    EQ(events(s[0]), 0);
    while (sent--) EQ(read(s[1], &(char){0}, 1), 1);
    EQ(events(s[0]), POLLOUT);
  }
}

TEST(datagram_sender_waits_for_its_receiver) {
  int receiver = named(SOCK_DGRAM, "sock"), sender = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
  FAILS(send(sender, "x", 1, 0), ENOTCONN);
  OK(connect_path(sender, "sock"));
  int sent = 0;
  while (send(sender, "x", 1, MSG_DONTWAIT) == 1) CHECK(++sent < 10000);
  EQ(events(sender), 0);
  pid_t child = IN_CHILD(SEND(sender, "y"));
  usleep(20000);
  while (sent--) RECEIVES(receiver, 0, "x");
  RECEIVES(receiver, 0, "y");
  EQ(wait_for(child), 0);
  close(receiver);
  FAILS(send(sender, "x", 1, 0), ECONNREFUSED);
  FAILS(send(sender, "x", 1, 0), ENOTCONN);
}

TEST(connected_datagram_socket_refuses_others) {
  int a = named(SOCK_DGRAM, "a"), b = named(SOCK_DGRAM, "b"), other = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
  struct sockaddr_un to = path_address("a"), from;
  socklen_t length = sizeof from;
  OK(connect_path(a, "b"));
  FAILS(sendto(other, "x", 1, 0, (void *)&to, sizeof to), EPERM);
  EQ(sendto(b, "x", 1, 0, (void *)&to, sizeof to), 1);
  EQ(recvfrom(a, &(char){0}, 1, 0, (void *)&from, &length), 1);
  STREQ(from.sun_path, "b");
  OK(connect(a, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr)));
  EQ(sendto(other, "x", 1, 0, (void *)&to, sizeof to), 1);
}

static void ignore(int sig) {}

TEST(timeouts) {
  PAIR(SOCK_STREAM);
  char c;
  FAILS(setsockopt(s[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1000000}, sizeof(struct timeval)), EDOM);
  OK(setsockopt(s[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 30000}, sizeof(struct timeval)));
  double start = seconds();
  FAILS(recv(s[0], &c, 1, 0), EAGAIN);
  FAILS(read(s[0], &c, 1), EAGAIN);
  CHECK(seconds() - start > 0.04);

  // SA_RESTART does not restart a call that has a timeout.
  OK(setsockopt(s[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){60}, sizeof(struct timeval)));
  OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_RESTART}, 0));
  OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, 0));
  FAILS(recv(s[0], &c, 1, 0), EINTR);
}

TEST(waiting_for_enough_bytes) {
  PAIR(SOCK_STREAM);
  char data[8];
  pid_t child = IN_CHILD(for (int i = 0; i < 5; i++) { SEND(s[0], "ab"); usleep(5000); });
  close(s[0]);
  OK(set_option(s[1], SOL_SOCKET, SO_RCVLOWAT, 4));
  EQ(recv(s[1], data, 4, 0), 4);
  EQ(recv(s[1], data, sizeof data, MSG_WAITALL), 6);
  EQ(wait_for(child), 0);
}

TEST(batches) {
  PAIR(SOCK_DGRAM);
  char data[3][8] = {"one", "three"};
  struct iovec pieces[3] = {{data[0], 3}, {data[1], 5}, {data[2], 8}};
  struct mmsghdr batch[3];
  for (int i = 0; i < 3; i++) batch[i] = (struct mmsghdr){{.msg_iov = &pieces[i], .msg_iovlen = 1}};
  EQ(sendmmsg(s[0], batch, 2, 0), 2);
  EQ(batch[1].msg_len, 5);
  memset(data, 0, sizeof data);
  FAILS(recvmmsg(s[1], batch, 3, 0, &(struct timespec){-1}), EINVAL);
  EQ(recvmmsg(s[1], batch, 3, MSG_WAITFORONE, 0), 2);
  EQ(batch[0].msg_len, 3);
  STREQ(data[1], "three");
  FAILS(recvmmsg(s[1], batch, 3, MSG_DONTWAIT, 0), EAGAIN);
}
