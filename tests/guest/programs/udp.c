// UDP on loopback.
#include "sockets.h"

#include <linux/errqueue.h>
#include <sys/time.h>

static const char *hosts[] = {"127.0.0.1", "::1"};

static ssize_t send_to(int fd, const void *data, size_t size, int flags, address a) {
  return sendto(fd, data, size, flags, &a.any, sizeof a);
}

// receive_control takes a datagram, and returns its control message of one type.
static void *receive_control(int fd, int flags, int level, int type) {
  static _Alignas(struct cmsghdr) char control[512];
  struct msghdr m = {.msg_control = control, .msg_controllen = sizeof control};
  OK(recvmsg(fd, &m, flags));
  for (struct cmsghdr *c = CMSG_FIRSTHDR(&m); c; c = CMSG_NXTHDR(&m, c))
    if (c->cmsg_level == level && c->cmsg_type == type) return CMSG_DATA(c);
  FAIL("no control message of level %d and type %d", level, type);
}

static ssize_t send_int(int fd, address to, int level, int type, int value) {
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof value)];
  struct msghdr m = {.msg_name = &to, .msg_namelen = sizeof to, .msg_control = control, .msg_controllen = sizeof control};
  *CMSG_FIRSTHDR(&m) = (struct cmsghdr){CMSG_LEN(sizeof value), level, type};
  memcpy(CMSG_DATA(CMSG_FIRSTHDR(&m)), &value, sizeof value);
  return sendmsg(fd, &m, 0);
}

TEST(datagrams_keep_boundaries_and_senders) {
  for (int i = 0; i < 2; i++) {
    int receiver = bound(SOCK_DGRAM, hosts[i]), sender = bound(SOCK_DGRAM, hosts[i]), next;
    address to = local_of(receiver), from;
    EQ(events(receiver), POLLOUT);
    EQ(send_to(sender, "first", 5, 0, to), 5);
    EQ(send_to(sender, "", 0, 0, to), 0);
    EQ(send_to(sender, "thi", 3, MSG_MORE, to), 3);
    EQ(send_to(sender, "rd", 2, 0, to), 2);
    RECEIVES(receiver, MSG_PEEK, "first");
    OK(ioctl(receiver, FIONREAD, &next));
    EQ(next, 5);
    EQ(recvfrom(receiver, &next, 2, MSG_TRUNC, &from.any, &(socklen_t){sizeof from}), 5);
    STREQ(ip_text(from), hosts[i]);
    EQ(ntohs(from.v4.sin_port), port_of(sender));
    RECEIVES(receiver, 0, "");
    RECEIVES(receiver, 0, "third");
  }
}

TEST(largest_datagram) {
  static char data[1 << 16];
  int largest[] = {65507, 65527};
  for (int i = 0; i < 2; i++) {
    int fd = bound(SOCK_DGRAM, hosts[i]);
    FAILS(send_to(fd, data, largest[i] + 1, 0, local_of(fd)), EMSGSIZE);
    EQ(send_to(fd, data, largest[i], 0, local_of(fd)), largest[i]);
    await_events(fd, POLLIN);
    EQ(read(fd, data, sizeof data), largest[i]);
  }
}

TEST(errors) {
  int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
  FAILS(send(fd, "x", 1, 0), EDESTADDRREQ);
  FAILS(send_to(fd, "x", 1, 0, ip("127.0.0.1", 0)), EINVAL);
  FAILS(send_to(fd, "x", 1, 0, ip("::1", 9)), EAFNOSUPPORT);
  FAILS(listen(fd, 1), EOPNOTSUPP);
  FAILS(accept(fd, 0, 0), EOPNOTSUPP);
  FAILS(recv(fd, &(char){0}, 1, MSG_DONTWAIT), EAGAIN);
  FAILS(shutdown(fd, SHUT_RD), ENOTCONN);
  RECEIVES(fd, 0, "");
}

TEST(connected_socket_hears_only_its_peer) {
  int fd = bound(SOCK_DGRAM, "127.0.0.1"), peer = bound(SOCK_DGRAM, "127.0.0.1"), other = bound(SOCK_DGRAM, "127.0.0.1");
  OK(connect_to(fd, local_of(peer)));
  EQ(send_to(other, "other", 5, 0, local_of(fd)), 5);
  EQ(send_to(peer, "peer", 4, 0, local_of(fd)), 4);
  RECEIVES(fd, 0, "peer");
  EQ(write(fd, "back", 4), 4);
  RECEIVES(peer, 0, "back");
  OK(connect(fd, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr)));
  FAILS(send(fd, "x", 1, 0), EDESTADDRREQ);
}

TEST(closed_port_refuses) {
  for (int i = 0; i < 2; i++) {
    // A socket that is connected to itself keeps the port, and takes nothing from others.
    int closed = bound(SOCK_DGRAM, hosts[i]), fd = bound(SOCK_DGRAM, hosts[i]);
    OK(connect_to(closed, local_of(closed)));
    OK(connect_to(fd, local_of(closed)));
    for (int round = 0; round < 100; round++) {
      SEND(fd, "x");
      FAILS(recv(fd, &(char){0}, 1, 0), ECONNREFUSED);
    }
    int level = i ? IPPROTO_IPV6 : IPPROTO_IP, name = i ? IPV6_RECVERR : IP_RECVERR;
    OK(set_option(fd, level, name, 1));
    SEND(fd, "x");
    await_events(fd, POLLERR);
    struct sock_extended_err *report = receive_control(fd, MSG_ERRQUEUE, level, name);
    EQ(report->ee_errno, ECONNREFUSED);
    EQ(report->ee_origin, i ? SO_EE_ORIGIN_ICMP6 : SO_EE_ORIGIN_ICMP);
    EQ(events(fd), POLLOUT);
  }
}

TEST(empty_datagrams_fill_the_buffer) {
  int fd = bound(SOCK_DGRAM, "127.0.0.1"), queued = 0;
  address self = local_of(fd);
  OK(set_option(fd, SOL_SOCKET, SO_RCVBUF, 4096));
  for (int i = 0; i < 200; i++) EQ(send_to(fd, "", 0, 0, self), 0);
  while (recv(fd, 0, 0, MSG_DONTWAIT) == 0) queued++;
  CHECK(queued > 0 && queued < 100);
}

TEST(ipv6_socket_reaches_ipv4) {
  int v4 = bound(SOCK_DGRAM, "127.0.0.1"), v6 = bound(SOCK_DGRAM, "::ffff:127.0.0.1");
  address from;
  EQ(send_to(v6, "x", 1, 0, ip("::ffff:127.0.0.1", port_of(v4))), 1);
  EQ(recvfrom(v4, 0, 0, 0, &from.any, &(socklen_t){sizeof from}), 0);
  EQ(send_to(v4, "x", 1, 0, from), 1);
  EQ(recvfrom(v6, 0, 0, 0, &from.any, &(socklen_t){sizeof from}), 0);
  STREQ(ip_text(from), "::ffff:127.0.0.1");
}

// getaddrinfo sorts its results by connecting one socket to each in turn.
TEST(reconnecting_chooses_a_new_source) {
  const char *routes[][2] = {
      {"::", "::1"}, {"0.0.0.0", "::ffff:127.0.0.1"}, {"::1", "::1"}, {"127.0.0.1", "::ffff:127.0.0.1"}, {"::ffff:0.0.0.0", "::ffff:127.0.0.1"}};
  int fd = OK(socket(AF_INET6, SOCK_DGRAM, 0));
  for (int i = 0; i < 10; i++) {
    OK(connect_to(fd, ip(routes[i / 2][0], i % 2 * 9)));
    STREQ(ip_text(local_of(fd)), routes[i / 2][1]);
    OK(connect(fd, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr)));
  }
}

TEST(ipv4_control_messages) {
  int fd = bound(SOCK_DGRAM, "127.0.0.1");
  address self = local_of(fd);
  int options[] = {IP_PKTINFO, IP_RECVTTL, IP_RECVTOS};
  for (int i = 0; i < 3; i++) OK(set_option(fd, IPPROTO_IP, options[i], 1));
  OK(set_option(fd, SOL_SOCKET, SO_TIMESTAMP, 1));
  OK(set_option(fd, IPPROTO_IP, IP_TOS, 0x10));
  FAILS(send_int(fd, self, IPPROTO_IP, IP_TTL, 0), EINVAL);
  OK(send_int(fd, self, IPPROTO_IP, IP_TOS, 0x20));
  EQ(*(char *)receive_control(fd, 0, IPPROTO_IP, IP_TOS), 0x20);
  time_t before = time(0);
  OK(send_int(fd, self, IPPROTO_IP, IP_TTL, 9));
  EQ(*(char *)receive_control(fd, MSG_PEEK, IPPROTO_IP, IP_TOS), 0x10);
  EQ(*(int *)receive_control(fd, MSG_PEEK, IPPROTO_IP, IP_TTL), 9);
  CHECK(((struct timeval *)receive_control(fd, MSG_PEEK, SOL_SOCKET, SCM_TIMESTAMP))->tv_sec >= before);
  struct in_pktinfo *info = receive_control(fd, 0, IPPROTO_IP, IP_PKTINFO);
  EQ(info->ipi_ifindex, 1);
  EQ(ntohl(info->ipi_addr.s_addr), INADDR_LOOPBACK);
}

TEST(ipv6_control_messages) {
  int fd = bound(SOCK_DGRAM, "::1");
  int options[] = {IPV6_RECVPKTINFO, IPV6_RECVHOPLIMIT, IPV6_RECVTCLASS};
  for (int i = 0; i < 3; i++) OK(set_option(fd, IPPROTO_IPV6, options[i], 1));
  OK(set_option(fd, IPPROTO_IPV6, IPV6_UNICAST_HOPS, 5));
  FAILS(set_option(fd, IPPROTO_IPV6, IPV6_UNICAST_HOPS, 256), EINVAL);
  OK(send_int(fd, local_of(fd), IPPROTO_IPV6, IPV6_TCLASS, 0x28));
  EQ(*(int *)receive_control(fd, MSG_PEEK, IPPROTO_IPV6, IPV6_TCLASS), 0x28);
  EQ(*(int *)receive_control(fd, MSG_PEEK, IPPROTO_IPV6, IPV6_HOPLIMIT), 5);
  CHECK(IN6_IS_ADDR_LOOPBACK(&((struct in6_pktinfo *)receive_control(fd, 0, IPPROTO_IPV6, IPV6_PKTINFO))->ipi6_addr));
}
