// TCP on loopback.
#include "sockets.h"

#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>

static int listening(const char *text) {
  int fd = bound(SOCK_STREAM, text);
  OK(listen(fd, 8));
  return fd;
}

static int dial(address a) {
  int fd = OK(socket(a.any.sa_family, SOCK_STREAM, 0));
  OK(connect_to(fd, a));
  return fd;
}

#define CONNECTION(text)                                             \
  int listener = listening(text), client = dial(local_of(listener)); \
  int server = OK(accept(listener, 0, 0))

TEST(both_versions_carry_data) {
  const char *hosts[] = {"127.0.0.1", "127.1.2.3", "::1"};
  for (int i = 0; i < 3; i++) {
    CONNECTION(hosts[i]);
    address peer;
    OK(getpeername(server, &peer.any, &(socklen_t){sizeof peer}));
    EQ(ntohs(peer.v4.sin_port), port_of(client));
    STREQ(ip_text(local_of(server)), hosts[i]);
    SEND(client, "ping");
    RECEIVES(server, MSG_PEEK, "ping");
    int unread;
    OK(ioctl(server, FIONREAD, &unread));
    EQ(unread, 4);
    EQ(recv(server, 0, 1, MSG_TRUNC), 1);
    RECEIVES(server, 0, "ing");
    if (i != 1) check_bulk(server, client);
  }
}

TEST(unconnected_socket) {
  FAILS(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP), EPROTONOSUPPORT);
  int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
  address a = local_of(fd);
  STREQ(ip_text(a), "0.0.0.0");
  EQ(get_option(fd, SOL_SOCKET, SO_PROTOCOL), IPPROTO_TCP);
  EQ(events(fd), POLLOUT | POLLHUP);
  FAILS(recv(fd, &a, 1, 0), ENOTCONN);
  FAILS(send(fd, "x", 1, MSG_NOSIGNAL), EPIPE);
  FAILS(accept(fd, 0, 0), EINVAL);
  FAILS(getpeername(fd, &a.any, &(socklen_t){sizeof a}), ENOTCONN);
  FAILS(shutdown(fd, SHUT_RDWR), ENOTCONN);
}

TEST(bind_errors) {
  int taken = listening("127.0.0.1"), fd = OK(socket(AF_INET, SOCK_STREAM, 0));
  address a = local_of(taken);
  FAILS(bind_to(fd, a), EADDRINUSE);
  FAILS(bind(fd, &a.any, 8), EINVAL);
  FAILS(bind_to(fd, ip("::1", 0)), EAFNOSUPPORT);
  FAILS(bind_to(fd, ip("203.0.113.1", 0)), EADDRNOTAVAIL);
  FAILS(bind_to(taken, ip("127.0.0.1", 0)), EINVAL);
  OK(bind_to(fd, ip("127.0.0.1", 0)));
}

TEST(reuseaddr_restarts_a_server) {
  int listener = OK(socket(AF_INET, SOCK_STREAM, 0)), next = OK(socket(AF_INET, SOCK_STREAM, 0));
  OK(set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1));
  OK(bind_to(listener, ip("127.0.0.1", 0)));
  OK(listen(listener, 1));
  address a = local_of(listener);
  int client = dial(a);
  close(OK(accept(listener, 0, 0)));
  RECEIVES(client, 0, "");
  close(client), close(listener);
  FAILS(bind_to(next, a), EADDRINUSE);
  OK(set_option(next, SOL_SOCKET, SO_REUSEADDR, 1));
  OK(bind_to(next, a));
  OK(listen(next, 1));
  dial(a);
}

TEST(refused_socket_can_try_again) {
  int deaf = bound(SOCK_STREAM, "127.0.0.1"), fd = OK(socket(AF_INET, SOCK_STREAM, 0));
  OK(set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1));
  FAILS(connect_to(fd, local_of(deaf)), ECONNREFUSED);
  OK(listen(deaf, 1));
  OK(connect_to(fd, local_of(deaf)));
  EQ(get_option(fd, SOL_SOCKET, SO_KEEPALIVE), 1);
  FAILS(connect_to(fd, local_of(deaf)), EISCONN);
}

TEST(nonblocking_connect) {
  int deaf = bound(SOCK_STREAM, "127.0.0.1"), fd = OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
  FAILS(connect_to(fd, local_of(deaf)), EINPROGRESS);
  await_events(fd, POLLOUT);
  EQ(events(fd), WATCHED | POLLERR | POLLHUP);
  EQ(get_option(fd, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
  EQ(get_option(fd, SOL_SOCKET, SO_ERROR), 0);
  FAILS(connect_to(fd, local_of(deaf)), ECONNABORTED);

  OK(listen(deaf, 1));
  FAILS(connect_to(fd, local_of(deaf)), EINPROGRESS);
  await_events(fd, POLLOUT);
  EQ(events(fd), POLLOUT);
  OK(connect_to(fd, local_of(deaf)));
  FAILS(connect_to(fd, local_of(deaf)), EISCONN);
  FAILS(recv(fd, &(char){0}, 1, 0), EAGAIN);
}

TEST(half_close) {
  CONNECTION("127.0.0.1");
  int epoll = OK(epoll_create1(0));
  struct epoll_event event = {EPOLLRDHUP};
  OK(epoll_ctl(epoll, EPOLL_CTL_ADD, server, &event));
  SEND(client, "request");
  OK(shutdown(client, SHUT_WR));
  EQ(epoll_wait(epoll, &event, 1, 20000), 1);
  EQ(events(server), WATCHED);
  RECEIVES(server, 0, "request");
  RECEIVES(server, 0, "");
  FAILS(send(client, "x", 1, MSG_NOSIGNAL), EPIPE);
  SEND(server, "reply");
  close(server);
  await_events(client, POLLHUP);
  EQ(events(client), WATCHED | POLLHUP);
  RECEIVES(client, 0, "reply");
  RECEIVES(client, 0, "");
}

TEST(shutdown_keeps_unread_data) {
  CONNECTION("127.0.0.1");
  SEND(client, "unread");
  await_events(server, POLLIN);
  OK(shutdown(server, SHUT_RDWR));
  RECEIVES(client, 0, "");
  RECEIVES(server, 0, "unread");
  RECEIVES(server, 0, "");
}

TEST(close_with_unread_data_resets) {
  CONNECTION("127.0.0.1");
  SEND(client, "unread");
  await_events(server, POLLIN);
  close(server);
  await_events(client, POLLERR);
  FAILS(recv(client, &(char){0}, 1, 0), ECONNRESET);
  RECEIVES(client, 0, "");
  FAILS(send(client, "x", 1, MSG_NOSIGNAL), EPIPE);
}

TEST(zero_linger_resets_after_the_data) {
  CONNECTION("127.0.0.1");
  SEND(server, "sent");
  await_events(client, POLLIN);
  OK(setsockopt(server, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger)));
  close(server);
  await_events(client, POLLERR);
  RECEIVES(client, 0, "sent");
  FAILS(recv(client, &(char){0}, 1, 0), ECONNRESET);
}

TEST(writing_to_a_closed_peer_breaks_the_pipe) {
  CONNECTION("127.0.0.1");
  close(server);
  RECEIVES(client, 0, "");
  SEND(client, "x");
  await_events(client, POLLERR);
  FAILS(send(client, "x", 1, MSG_NOSIGNAL), EPIPE);
  EQ(wait_for(IN_CHILD(EQ(write(client, "x", 1), -1))), SIGPIPE);
}

TEST(shutdown_ends_accept) {
  int listener = listening("127.0.0.1");
  EQ(get_option(listener, SOL_SOCKET, SO_ACCEPTCONN), 1);
  pid_t child = IN_CHILD(FAILS(accept(listener, 0, 0), EINVAL));
  usleep(20000);
  OK(shutdown(listener, SHUT_RD));
  EQ(wait_for(child), 0);
  EQ(get_option(listener, SOL_SOCKET, SO_ACCEPTCONN), 0);
}

TEST(ipv6_socket_serves_ipv4) {
  int listener = listening("::ffff:127.0.0.1"), strict = OK(socket(AF_INET6, SOCK_STREAM, 0));
  dial(ip("127.0.0.1", port_of(listener)));
  address peer;
  OK(accept(listener, &peer.any, &(socklen_t){sizeof peer}));
  STREQ(ip_text(peer), "::ffff:127.0.0.1");
  FAILS(set_option(listener, IPPROTO_IPV6, IPV6_V6ONLY, 1), EINVAL);
  OK(set_option(strict, IPPROTO_IPV6, IPV6_V6ONLY, 1));
  FAILS(bind_to(strict, ip("::ffff:127.0.0.1", 0)), EINVAL);
  FAILS(connect_to(strict, local_of(listener)), ENETUNREACH);
}

TEST(full_buffers_stop_the_sender) {
  CONNECTION("127.0.0.1");
  static char data[1 << 16];
  long sent = 0;
  for (ssize_t n; (n = send(client, data, sizeof data, MSG_DONTWAIT)) > 0;) CHECK((sent += n) < 64 << 20);
  EQ(errno, EAGAIN);
  while (sent > 0) sent -= OK(read(server, data, sizeof data));
  await_events(client, POLLOUT);
}

TEST(options) {
  int listener = listening("127.0.0.1");
  EQ(get_option(listener, IPPROTO_TCP, TCP_NODELAY), 0);
  OK(set_option(listener, IPPROTO_TCP, TCP_NODELAY, 7));
  OK(set_option(listener, IPPROTO_TCP, TCP_KEEPIDLE, 33));
  OK(set_option(listener, SOL_SOCKET, SO_RCVBUF, 50000));
  FAILS(set_option(listener, IPPROTO_TCP, TCP_KEEPCNT, 0), EINVAL);
  FAILS(set_option(listener, IPPROTO_TCP, 999, 1), ENOPROTOOPT);
  FAILS(set_option(listener, SOL_SOCKET, SO_TYPE, 1), ENOPROTOOPT);
  FAILS(setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, "\1", 1), EINVAL);
  dial(local_of(listener));
  int server = OK(accept(listener, 0, 0));
  EQ(get_option(server, IPPROTO_TCP, TCP_NODELAY), 1);
  EQ(get_option(server, IPPROTO_TCP, TCP_KEEPIDLE), 33);
  EQ(get_option(server, SOL_SOCKET, SO_RCVBUF), 100000);
  struct tcp_info info;
  OK(getsockopt(server, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}));
  EQ(info.tcpi_state, TCP_ESTABLISHED);
}

TEST(corked_data_leaves_when_uncorked) {
  CONNECTION("127.0.0.1");
  OK(set_option(client, IPPROTO_TCP, TCP_CORK, 1));
  SEND(client, "a");
  SEND(client, "b");
  OK(set_option(client, IPPROTO_TCP, TCP_CORK, 0));
  EQ(recv(server, (char[2]){}, 2, MSG_WAITALL), 2);
}

TEST(small_buffers_carry_bulk) {
  int listener = bound(SOCK_STREAM, "127.0.0.1");
  OK(set_option(listener, SOL_SOCKET, SO_RCVBUF, 16384));
  OK(listen(listener, 1));
  int client = dial(local_of(listener));
  check_bulk(client, OK(accept(listener, 0, 0)));
}

// The first bytes are sent before accept and some under a cork, so a kernel may carry them in different ways.
TEST(bytes_keep_their_order_however_they_are_sent) {
  int listener = listening("127.0.0.1"), client = dial(local_of(listener)), server = -1;
  unsigned char data[3000], next_sent = 0, next_read = 0;
  long unread = 0;
  for (int i = 0; i < 3000; i++) {
    if (i == 3) server = OK(accept(listener, 0, 0));
    int size = 1 + random() % 1000;
    for (int j = 0; j < size; j++) data[j] = next_sent++;
    EQ(send(client, data, size, random() % 4 ? 0 : MSG_MORE), size);
    unread += size;
    if (server < 0 || (random() % 2 && unread < 20000)) continue;
    OK(set_option(client, IPPROTO_TCP, TCP_CORK, 0));
    data[0] = next_sent++;
    unread += OK(write(client, data, 1));
    for (long leave = random() % 2; unread > leave;) {
      long n = OK(read(server, data, unread - leave < sizeof data ? unread - leave : sizeof data));
      for (int j = 0; j < n; j++) EQ(data[j], next_read++);
      unread -= n;
    }
  }
}

TEST(data_outlives_its_sender) {
  CONNECTION("127.0.0.1");
  char got[8] = {0};
  int queued;
  SEND(client, "abc");
  OK(close(client));
  await_events(server, POLLRDHUP);
  OK(ioctl(server, FIONREAD, &queued));
  EQ(queued, 3);
  EQ(recv(server, got, 2, MSG_PEEK), 2);
  EQ(read(server, got, 0), 0);
  EQ(read(server, got, sizeof got), 3);
  STREQ(got, "abc");
  EQ(read(server, got, sizeof got), 0);
}

TEST(a_stopped_sender_gets_an_edge_for_room_and_for_a_reset) {
  CONNECTION("127.0.0.1");
  static char data[1 << 16];
  int set = OK(epoll_create1(0)), unsent;
  struct epoll_event event = {.events = EPOLLOUT | EPOLLET};
  OK(epoll_ctl(set, EPOLL_CTL_ADD, client, &event));
  for (int reset = 0; reset < 2; reset++) {
    long sent = 0;
    do {
      for (ssize_t n; (n = send(client, data, sizeof data, MSG_DONTWAIT)) > 0;) sent += n;
    } while (epoll_wait(set, &event, 1, 100));
    OK(ioctl(client, TIOCOUTQ, &unsent));
    CHECK(unsent > 0 && unsent < sent);
    if (reset) OK(close(server));
    while (!reset && sent > 0) sent -= OK(read(server, data, sizeof data));
    EQ(epoll_wait(set, &event, 1, -1), 1);
  }
  await_events(client, POLLERR);
  FAILS(write(client, "x", 1), ECONNRESET);
}

TEST(a_larger_buffer_lets_a_stopped_sender_go_on) {
  int listener = bound(SOCK_STREAM, "127.0.0.1");
  OK(set_option(listener, SOL_SOCKET, SO_RCVBUF, 8192));
  OK(listen(listener, 1));
  int client = dial(local_of(listener));
  OK(accept(listener, 0, 0));
  OK(set_option(client, SOL_SOCKET, SO_SNDBUF, 8192));
  static char data[4096];
  while (send(client, data, sizeof data, MSG_DONTWAIT) > 0) continue;
  OK(set_option(client, SOL_SOCKET, SO_SNDBUF, 200000));
  await_events(client, POLLOUT);
}
