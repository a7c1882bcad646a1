// Filters, peek offsets, multicast, the error queue and urgent data.
#include "network.h"

#include <linux/errqueue.h>
#include <linux/filter.h>
#include <linux/sockios.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

// keep_x keeps `size` bytes of a packet that has an x at an offset, and drops the others.
static int keep_x(int fd, int offset, int size) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offset),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 'x', 0, 1),
      BPF_STMT(BPF_RET | BPF_K, size),
      BPF_STMT(BPF_RET | BPF_K, 0),
  };
  struct sock_fprog program = {4, code};
  return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
}

TEST(a_filter_drops_and_trims) {
  int fd = bound(SOCK_DGRAM, "127.0.0.1"), pair[2];
  OK(connect_to(fd, local_of(fd)));
  FAILS(set_option(fd, SOL_SOCKET, SO_DETACH_FILTER, 0), ENOENT);
  OK(keep_x(fd, 8, 10));
  SEND(fd, "abc");
  SEND(fd, "xyz");
  RECEIVES(fd, 0, "xy");
  socklen_t count = 0;
  OK(getsockopt(fd, SOL_SOCKET, SO_GET_FILTER, NULL, &count));
  EQ(count, 4);
  OK(set_option(fd, SOL_SOCKET, SO_DETACH_FILTER, 0));
  SEND(fd, "abc");
  RECEIVES(fd, 0, "abc");

  OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
  OK(keep_x(pair[1], 0, 2));
  OK(set_option(pair[1], SOL_SOCKET, SO_LOCK_FILTER, 1));
  FAILS(set_option(pair[1], SOL_SOCKET, SO_DETACH_FILTER, 0), EPERM);
  FAILS(set_option(pair[1], SOL_SOCKET, SO_LOCK_FILTER, 0), EPERM);
  SEND(pair[0], "abc");
  SEND(pair[0], "xyz");
  RECEIVES(pair[1], 0, "xy");

  struct sock_filter endless[] = {BPF_STMT(BPF_LD | BPF_IMM, 0)};
  FAILS(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &(struct sock_fprog){1, endless}, sizeof(struct sock_fprog)), EINVAL);
}

TEST(a_peek_offset_moves) {
  for (int type = SOCK_STREAM; type <= SOCK_DGRAM; type++) {
    int pair[2];
    char two[3] = "";
    OK(socketpair(AF_UNIX, type, 0, pair));
    EQ(get_option(pair[1], SOL_SOCKET, SO_PEEK_OFF), -1);
    OK(set_option(pair[1], SOL_SOCKET, SO_PEEK_OFF, 0));
    SEND(pair[0], "abc");
    SEND(pair[0], "def");
    EQ(recv(pair[1], two, 2, MSG_PEEK), 2);
    RECEIVES(pair[1], MSG_PEEK, type == SOCK_STREAM ? "cdef" : "c");
    if (type == SOCK_DGRAM) RECEIVES(pair[1], MSG_PEEK, "def");
    FAILS(recv(pair[1], two, 2, MSG_PEEK | MSG_DONTWAIT), EAGAIN);
    EQ(recv(pair[1], two, 2, 0), 2);
    EQ(get_option(pair[1], SOL_SOCKET, SO_PEEK_OFF), type == SOCK_STREAM ? 4 : 3);
  }
}

TEST(peer_groups_say_how_much_room_they_need) {
  int pair[2];
  gid_t own[256], got[256];
  int count = OK(getgroups(256, own));
  OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
  socklen_t size = 0;
  EQ(getsockopt(pair[0], SOL_SOCKET, SO_PEERGROUPS, got, &size), count ? -1 : 0);
  EQ(size, count * sizeof(gid_t));
  OK(getsockopt(pair[0], SOL_SOCKET, SO_PEERGROUPS, got, &size));
  CHECK(!memcmp(own, got, size));
}

TEST(multicast_reaches_members) {
  own_network();
  int member = bound(SOCK_DGRAM, "0.0.0.0"), sender = OK(socket(AF_INET, SOCK_DGRAM, 0));
  address group = ip("239.1.2.3", port_of(member));
  struct ip_mreqn request = {group.v4.sin_addr, .imr_ifindex = 99};
  FAILS(setsockopt(member, SOL_IP, IP_ADD_MEMBERSHIP, &request, sizeof request), ENODEV);
  request.imr_ifindex = 1;
  FAILS(setsockopt(member, SOL_IP, IP_DROP_MEMBERSHIP, &request, sizeof request), EADDRNOTAVAIL);
  OK(setsockopt(member, SOL_IP, IP_ADD_MEMBERSHIP, &request, sizeof request));
  FAILS(setsockopt(member, SOL_IP, IP_ADD_MEMBERSHIP, &request, sizeof request), EADDRINUSE);
  OK(setsockopt(sender, SOL_IP, IP_MULTICAST_IF, &request, sizeof request));
  OK(set_option(member, SOL_IP, IP_PKTINFO, 1));
  EQ(send_to(sender, "a", 1, group), 1);
  struct in_pktinfo *info = control_of(receive(member, 0), SOL_IP, IP_PKTINFO);
  EQ(info->ipi_addr.s_addr, group.v4.sin_addr.s_addr);
  EQ(info->ipi_ifindex, 1);
  OK(setsockopt(member, SOL_IP, IP_DROP_MEMBERSHIP, &request, sizeof request));
  EQ(send_to(sender, "b", 1, group), 1);
  EQ(send_to(sender, "c", 1, ip("127.0.0.1", port_of(member))), 1);
  RECEIVES(member, 0, "c");
}

TEST(packet_info_chooses_the_source) {
  int sender = OK(socket(AF_INET, SOCK_DGRAM, 0)), receiver = bound(SOCK_DGRAM, "127.0.0.1");
  address to = local_of(receiver);
  struct {
    struct cmsghdr header;
    struct in_pktinfo info;
  } control = {{CMSG_LEN(sizeof control.info), SOL_IP, IP_PKTINFO}, {.ipi_spec_dst = ip("127.0.0.9", 0).v4.sin_addr}};
  EQ(sendmsg(sender, &(struct msghdr){&to, sizeof to.v4, &(struct iovec){"abc", 3}, 1, &control, sizeof control}, 0), 3);
  received *r = receive(receiver, 0);
  EQ(r->size, 3);
  STREQ(ip_text(r->from), "127.0.0.9");
  EQ(ntohs(r->from.v4.sin_port), port_of(sender));
}

TEST(an_unconnected_socket_gets_errors_if_it_asks) {
  own_network();
  for (int v6 = 0; v6 < 2; v6++) {
    const char *host = v6 ? "::1" : "127.0.0.1";
    int fd = bound(SOCK_DGRAM, host), level = v6 ? SOL_IPV6 : SOL_IP, name = v6 ? IPV6_RECVERR : IP_RECVERR;
    OK(set_option(fd, level, name, 1));
    EQ(send_to(fd, "abc", 3, ip(host, 9)), 3);
    received *r = receive(fd, MSG_ERRQUEUE);
    struct sock_extended_err *e = control_of(r, level, name);
    EQ(r->size, 3);
    EQ(ntohs(r->from.v4.sin_port), 9);
    EQ(e->ee_errno, ECONNREFUSED);
    EQ(e->ee_origin, v6 ? SO_EE_ORIGIN_ICMP6 : SO_EE_ORIGIN_ICMP);
    EQ(SO_EE_OFFENDER(e)->sa_family, v6 ? AF_INET6 : AF_INET);
    EQ(events(fd), POLLOUT);
  }
}

TEST(a_cork_gathers_a_datagram) {
  int fd = bound(SOCK_DGRAM, "127.0.0.1");
  OK(connect_to(fd, local_of(fd)));
  OK(set_option(fd, SOL_UDP, UDP_CORK, 1));
  SEND(fd, "ab");
  SEND(fd, "cd");
  EQ(events(fd), POLLOUT);
  OK(set_option(fd, SOL_UDP, UDP_CORK, 0));
  RECEIVES(fd, 0, "abcd");
  struct timeval stamp;
  OK(ioctl(fd, SIOCGSTAMP, &stamp));
  CHECK(labs(stamp.tv_sec - time(NULL)) < 60);
}

TEST(only_the_first_device_is_free_to_choose) {
  own_network();
  int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
  lose_privilege();
  FAILS(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "none", 4), ENODEV);
  OK(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", 2));
  EQ(get_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX), 1);
  FAILS(setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "", 0), EPERM);
  FAILS(set_option(fd, SOL_SOCKET, SO_MARK, 1), EPERM);
}

static void connection(int *client, int *server) {
  int listener = bound(SOCK_STREAM, "127.0.0.1");
  OK(listen(listener, 1));
  *client = OK(socket(AF_INET, SOCK_STREAM, 0));
  OK(set_option(*client, SOL_TCP, TCP_NODELAY, 1));
  OK(connect_to(*client, local_of(listener)));
  *server = OK(accept(listener, NULL, NULL));
}

static int count_of(int fd, int request) {
  int count;
  OK(ioctl(fd, request, &count));
  return count;
}

TEST(urgent_data_is_taken_out_of_the_stream) {
  int client, server;
  connection(&client, &server);
  sigset_t urgent;
  sigemptyset(&urgent);
  sigaddset(&urgent, SIGURG);
  OK(sigprocmask(SIG_BLOCK, &urgent, NULL));
  OK(fcntl(server, F_SETOWN, getpid()));
  EQ(send(client, "abc", 3, MSG_OOB), 3);
  SEND(client, "def");
  await_events(server, POLLPRI);
  EQ(sigtimedwait(&urgent, NULL, &(struct timespec){20}), SIGURG);
  EQ(count_of(server, FIONREAD), 2);
  EQ(count_of(server, SIOCATMARK), 0);
  RECEIVES(server, MSG_WAITALL, "ab");
  EQ(count_of(server, SIOCATMARK), 1);
  RECEIVES(server, MSG_OOB, "c");
  FAILS(recv(server, &(char){0}, 1, MSG_OOB), EINVAL);
  RECEIVES(server, 0, "def");
}

TEST(urgent_data_can_stay_in_line) {
  int client, server;
  connection(&client, &server);
  OK(set_option(server, SOL_SOCKET, SO_OOBINLINE, 1));
  EQ(send(client, "abc", 3, MSG_OOB), 3);
  await_events(server, POLLPRI);
  FAILS(recv(server, &(char){0}, 1, MSG_OOB), EINVAL);
  RECEIVES(server, 0, "ab");
  RECEIVES(server, 0, "c");
}

TEST(a_connection_reports_its_queue_and_its_counts) {
  int client, server;
  connection(&client, &server);
  CHECK(get_option(client, SOL_TCP, TCP_MAXSEG) > 16384);
  OK(set_option(client, SOL_TCP, TCP_CORK, 1));
  static char data[1 << 16];
  long sent = 0;
  for (int n; (n = send(client, data, sizeof data, MSG_DONTWAIT)) > 0;) sent += n;
  int waiting = count_of(client, SIOCOUTQ);
  CHECK(waiting > 0 && waiting <= sent);
  struct tcp_info info;
  OK(getsockopt(client, SOL_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}));
  EQ(info.tcpi_state, TCP_ESTABLISHED);
  EQ(info.tcpi_pmtu, 65535);
  CHECK(info.tcpi_snd_mss > 16384);
}

TEST(more_holds_a_stream_back_until_the_rest) {
  int client, server;
  connection(&client, &server);
  double start = seconds();
  EQ(send(client, "ab", 2, MSG_MORE), 2);
  CHECK(events(server) == POLLOUT || seconds() - start > 0.1); // A timer lets it go after 200 ms.
  SEND(client, "cd");
  char got[5] = "";
  EQ(recv(server, got, 4, MSG_WAITALL), 4);
  STREQ(got, "abcd");
  EQ(send(client, "ef", 2, MSG_MORE), 2);
  close(client);
  RECEIVES(server, MSG_WAITALL, "ef");
}

TEST(fast_open_connects_and_sends) {
  own_network();
  int listener = bound(SOCK_STREAM, "127.0.0.1"), client = OK(socket(AF_INET, SOCK_STREAM, 0));
  OK(listen(listener, 1));
  address to = local_of(listener);
  EQ(sendto(client, "abc", 3, MSG_FASTOPEN, &to.any, sizeof to), 3);
  RECEIVES(OK(accept(listener, NULL, NULL)), 0, "abc");
}
