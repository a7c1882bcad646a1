// Changing a network through netlink, and seeing it in /proc.
#include "network.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <net/route.h>
#include <netinet/tcp.h>
#include <sys/un.h>

static union {
  struct nlmsghdr header;
  char bytes[1024];
} request;

static void begin(int type, int flags, const void *fixed, int size) {
  memset(&request, 0, sizeof request);
  request.header = (struct nlmsghdr){NLMSG_LENGTH(size), type, NLM_F_REQUEST | flags, 7};
  memcpy(NLMSG_DATA(&request.header), fixed, size);
}

#define BEGIN(type, flags, ...) begin(type, flags, &(__VA_ARGS__), sizeof(__VA_ARGS__))

static void add(int type, const void *value, int size) {
  struct rtattr *a = (void *)(request.bytes + NLMSG_ALIGN(request.header.nlmsg_len));
  *a = (struct rtattr){RTA_LENGTH(size), type};
  memcpy(RTA_DATA(a), value, size);
  request.header.nlmsg_len = NLMSG_ALIGN(request.header.nlmsg_len) + RTA_SPACE(size);
}

static void add_ip(int type, const char *text) {
  address a = ip(text, 0);
  a.any.sa_family == AF_INET ? add(type, &a.v4.sin_addr, 4) : add(type, &a.v6.sin6_addr, 16);
}

// ask sends the request from a new socket, and returns the first reply.
static struct nlmsghdr *ask(int protocol) {
  int fd = OK(socket(AF_NETLINK, SOCK_RAW, protocol));
  OK(send(fd, &request, request.header.nlmsg_len, 0));
  struct nlmsghdr *reply = (void *)receive(fd, 0)->data;
  close(fd);
  EQ(reply->nlmsg_seq, 7);
  return reply;
}

// outcome returns the errno with which the request is acknowledged.
static int outcome(void) {
  request.header.nlmsg_flags |= NLM_F_ACK;
  struct nlmsghdr *reply = ask(NETLINK_ROUTE);
  EQ(reply->nlmsg_type, NLMSG_ERROR);
  return -((struct nlmsgerr *)NLMSG_DATA(reply))->error;
}

static void *attribute_of(struct nlmsghdr *m, int fixed, int type) {
  int left = m->nlmsg_len - NLMSG_SPACE(fixed);
  for (struct rtattr *a = (void *)m + NLMSG_SPACE(fixed); RTA_OK(a, left); a = RTA_NEXT(a, left))
    if (a->rta_type == type) return RTA_DATA(a);
  FAIL("no attribute %d", type);
}

static int set_up(int flags) {
  BEGIN(RTM_NEWLINK, 0, (struct ifinfomsg){.ifi_index = 1, .ifi_flags = flags, .ifi_change = IFF_UP});
  return outcome();
}

static int change_address(int type, const char *text, int length) {
  BEGIN(type, type == RTM_NEWADDR ? NLM_F_CREATE | NLM_F_EXCL : 0, (struct ifaddrmsg){ip(text, 0).any.sa_family, length, IFA_F_NODAD, .ifa_index = 1});
  add_ip(IFA_LOCAL, text);
  add_ip(IFA_ADDRESS, text);
  return outcome();
}

static int change_route(int type, int flags, const char *text, int length, int metric) {
  BEGIN(type, flags, (struct rtmsg){AF_INET, length, .rtm_table = RT_TABLE_MAIN, .rtm_protocol = RTPROT_BOOT, .rtm_scope = RT_SCOPE_LINK, .rtm_type = RTN_UNICAST});
  add_ip(RTA_DST, text);
  add(RTA_OIF, &(int){1}, 4);
  add(RTA_PRIORITY, &metric, 4);
  return outcome();
}

static int reach(const char *text) { return connect_to(OK(socket(ip(text, 0).any.sa_family, SOCK_DGRAM, 0)), ip(text, 9)); }

TEST(loopback_starts_down) {
  bare_network();
  FAILS(reach("127.0.0.1"), ENETUNREACH);
  STREQ(text_of("/proc/net/if_inet6"), "");
  EQ(change_address(RTM_NEWADDR, "127.0.0.1", 8), 0);
  EQ(set_up(IFF_UP), 0);
  OK(reach("127.0.0.1"));
  OK(reach("::1"));
  EQ(set_up(0), 0);
  STREQ(text_of("/proc/net/if_inet6"), "");
  EQ(set_up(IFF_UP), 0);
  OK(reach("127.0.0.2"));
}

TEST(changes_need_privilege) {
  own_network();
  lose_privilege();
  EQ(set_up(0), EPERM);
  EQ(change_address(RTM_NEWADDR, "192.0.2.1", 24), EPERM);
  FAILS(ioctl(OK(socket(AF_INET, SOCK_DGRAM, 0)), SIOCSIFMTU, &(struct ifreq){.ifr_name = "lo", .ifr_mtu = 1500}), EPERM);
}

TEST(addresses_come_and_go) {
  own_network();
  const char *texts[] = {"192.0.2.1", "2001:db8::1"};
  for (int i = 0; i < 2; i++) {
    address a = ip(texts[i], 0);
    FAILS(bind_to(OK(socket(a.any.sa_family, SOCK_DGRAM, 0)), a), EADDRNOTAVAIL);
    EQ(change_address(RTM_NEWADDR, texts[i], 24), 0);
    EQ(change_address(RTM_NEWADDR, texts[i], 24), EEXIST);
    int fd = bound(SOCK_DGRAM, texts[i]);
    if (i == 0) { // Linux routes to a new IPv6 address only a moment later.
      EQ(send_to(fd, "a", 1, local_of(fd)), 1);
      RECEIVES(fd, 0, "a");
    }
    close(fd);
    EQ(change_address(RTM_DELADDR, texts[i], 24), 0);
    EQ(change_address(RTM_DELADDR, texts[i], 24), EADDRNOTAVAIL);
    FAILS(bind_to(OK(socket(a.any.sa_family, SOCK_DGRAM, 0)), a), EADDRNOTAVAIL);
  }
}

TEST(routes_come_and_go) {
  own_network();
  FAILS(reach("198.51.100.1"), ENETUNREACH);
  EQ(change_route(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_EXCL, "198.51.100.1", 24, 5), EINVAL);
  EQ(change_route(RTM_NEWROUTE, 0, "198.51.100.0", 24, 5), ENOENT);
  EQ(change_route(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_EXCL, "198.51.100.0", 24, 5), 0);
  EQ(change_route(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_EXCL, "198.51.100.0", 24, 5), EEXIST);
  CONTAINS("/proc/net/route", "lo\t006433C6\t00000000\t0001\t0\t0\t5\t00FFFFFF\t0\t0\t0");
  OK(reach("198.51.100.1"));
  EQ(change_route(RTM_DELROUTE, 0, "198.51.100.0", 24, 5), 0);
  EQ(change_route(RTM_DELROUTE, 0, "198.51.100.0", 24, 5), ESRCH);
  FAILS(reach("198.51.100.1"), ENETUNREACH);

  struct rtentry entry = {.rt_dst = ip("203.0.113.0", 0).any, .rt_genmask = ip("255.255.255.0", 0).any, .rt_metric = 4, .rt_dev = "lo"};
  OK(ioctl(OK(socket(AF_INET, SOCK_DGRAM, 0)), SIOCADDRT, &entry));
  CONTAINS("/proc/net/route", "lo\t007100CB\t00000000\t0001\t0\t0\t3\t00FFFFFF");
}

TEST(a_route_can_be_asked_for) {
  own_network();
  BEGIN(RTM_GETROUTE, 0, (struct rtmsg){AF_INET, 32});
  add_ip(RTA_DST, "127.0.0.1");
  struct nlmsghdr *reply = ask(NETLINK_ROUTE);
  EQ(reply->nlmsg_type, RTM_NEWROUTE);
  EQ(((struct rtmsg *)NLMSG_DATA(reply))->rtm_type, RTN_LOCAL);
  EQ(*(int *)attribute_of(reply, sizeof(struct rtmsg), RTA_OIF), 1);
  BEGIN(RTM_GETROUTE, 0, (struct rtmsg){AF_INET, 32});
  add_ip(RTA_DST, "198.51.100.1");
  EQ(outcome(), ENETUNREACH);
}

TEST(groups_hear_of_changes) {
  own_network();
  int fd = OK(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
  struct sockaddr_nl local = {AF_NETLINK};
  OK(bind(fd, (void *)&local, sizeof local));
  OK(set_option(fd, SOL_NETLINK, NETLINK_ADD_MEMBERSHIP, RTNLGRP_IPV4_IFADDR));
  OK(getsockname(fd, (void *)&local, &(socklen_t){sizeof local}));
  EQ(local.nl_pid, getpid());
  EQ(local.nl_groups, RTMGRP_IPV4_IFADDR);
  EQ(change_address(RTM_NEWADDR, "192.0.2.1", 24), 0);
  received *r = receive(fd, 0);
  EQ(((struct nlmsghdr *)r->data)->nlmsg_type, RTM_NEWADDR);
  EQ(((struct sockaddr_nl *)&r->from)->nl_groups, RTMGRP_IPV4_IFADDR);
  EQ(*(uint32_t *)attribute_of((void *)r->data, sizeof(struct ifaddrmsg), IFA_LOCAL), inet_addr("192.0.2.1"));
}

TEST(user_sockets_talk_to_each_other) {
  own_network();
  int a = OK(socket(AF_NETLINK, SOCK_RAW, NETLINK_USERSOCK)), b = OK(socket(AF_NETLINK, SOCK_RAW, NETLINK_USERSOCK));
  struct sockaddr_nl port = {AF_NETLINK, .nl_pid = 1 << 30};
  FAILS(sendto(a, "abc", 3, 0, (void *)&port, sizeof port), ECONNREFUSED);
  OK(bind(b, (void *)&port, sizeof port));
  EQ(sendto(a, "abc", 3, 0, (void *)&port, sizeof port), 3);
  RECEIVES(b, 0, "abc");
  int devices = OK(socket(AF_NETLINK, SOCK_DGRAM, NETLINK_KOBJECT_UEVENT));
  OK(bind(devices, (void *)&(struct sockaddr_nl){AF_NETLINK, .nl_groups = 2}, sizeof port));
}

static long inode_of(int fd) {
  struct stat s;
  OK(fstat(fd, &s));
  return s.st_ino;
}

TEST(internet_sockets_are_listed) {
  own_network();
  int listener = bound(SOCK_STREAM, "127.0.0.1"), client = OK(socket(AF_INET, SOCK_STREAM, 0)), udp = bound(SOCK_DGRAM, "::1");
  OK(listen(listener, 5));
  OK(connect_to(client, local_of(listener)));
  await_events(listener, POLLIN);
  CONTAINS("/proc/net/tcp", "0100007F:%04X 00000000:0000 0A 00000000:00000001 00:00000000 00000000     0        0 %ld ", port_of(listener), inode_of(listener));
  CONTAINS("/proc/net/tcp", "0100007F:%04X 0100007F:%04X 01", port_of(listener), port_of(client));
  CONTAINS("/proc/net/udp6", "00000000000000000000000001000000:%04X 00000000000000000000000000000000:0000 07", port_of(udp));
  CONTAINS("/proc/net/sockstat", "TCP: inuse 3 ");
  CONTAINS("/proc/net/snmp", "\nTcp: 1 200 120000 -1 1 1 0 0 2 ");

  BEGIN(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, (struct inet_diag_req_v2){AF_INET, IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN});
  struct nlmsghdr *reply = ask(NETLINK_SOCK_DIAG);
  struct inet_diag_msg *found = NLMSG_DATA(reply);
  EQ(reply->nlmsg_type, SOCK_DIAG_BY_FAMILY);
  EQ(found->idiag_inode, inode_of(listener));
  EQ(ntohs(found->id.idiag_sport), port_of(listener));
  EQ(found->idiag_rqueue, 1);
  EQ(found->idiag_wqueue, 5);
}

TEST(unix_sockets_are_listed_and_named_by_network) {
  struct sockaddr_un name = {AF_UNIX};
  socklen_t size = 3 + sprintf(name.sun_path + 1, "listed-%d", getpid());
  OK(bind(OK(socket(AF_UNIX, SOCK_STREAM, 0)), (void *)&name, size));
  own_network();
  int fd = OK(socket(AF_UNIX, SOCK_STREAM, 0)), pair[2];
  OK(bind(fd, (void *)&name, size));
  OK(listen(fd, 1));
  CONTAINS("/proc/net/unix", "00010000 0001 01 %5ld @listed-%d\n", inode_of(fd), getpid());
  close(fd);
  CHECK(!strstr(text_of("/proc/net/unix"), "@listed"));

  OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
  BEGIN(SOCK_DIAG_BY_FAMILY, 0, (struct unix_diag_req){AF_UNIX, .udiag_ino = inode_of(pair[0]), .udiag_show = UDIAG_SHOW_PEER, .udiag_cookie = {-1, -1}});
  EQ(*(uint32_t *)attribute_of(ask(NETLINK_SOCK_DIAG), sizeof(struct unix_diag_msg), UNIX_DIAG_PEER), inode_of(pair[1]));
}

#define SET(path, text) write_setting("/proc/sys/net/" path, text)

TEST(settings_take_effect) {
  own_network();
  FAILS(SET("ipv4/ip_local_port_range", "5001 5000"), EINVAL);
  FAILS(SET("core/somaxconn", "many"), EINVAL);
  OK(SET("ipv4/ip_local_port_range", "5000 5001\n"));
  STREQ(text_of("/proc/sys/net/ipv4/ip_local_port_range"), "5000\t5001\n");
  int listener = bound(SOCK_STREAM, "127.0.0.1");
  EQ(port_of(listener) & ~1, 5000);

  OK(SET("core/somaxconn", "3"));
  OK(listen(listener, 100));
  BEGIN(SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, (struct inet_diag_req_v2){AF_INET, IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN});
  EQ(((struct inet_diag_msg *)NLMSG_DATA(ask(NETLINK_SOCK_DIAG)))->idiag_wqueue, 3);

  OK(SET("ipv4/tcp_keepalive_time", "33"));
  OK(SET("ipv4/tcp_wmem", "4096 20000 100000"));
  int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
  EQ(get_option(fd, SOL_TCP, TCP_KEEPIDLE), 33);
  EQ(get_option(fd, SOL_SOCKET, SO_SNDBUF), 20000);

  OK(SET("ipv4/ip_default_ttl", "17"));
  fd = bound(SOCK_DGRAM, "127.0.0.1");
  OK(set_option(fd, SOL_IP, IP_RECVTTL, 1));
  EQ(send_to(fd, "a", 1, local_of(fd)), 1);
  EQ(*(int *)control_of(receive(fd, 0), SOL_IP, IP_TTL), 17);

  OK(SET("ipv6/bindv6only", "1"));
  EQ(get_option(OK(socket(AF_INET6, SOCK_STREAM, 0)), SOL_IPV6, IPV6_V6ONLY), 1);
  OK(SET("ipv6/conf/all/disable_ipv6", "1"));
  STREQ(text_of("/proc/sys/net/ipv6/conf/lo/disable_ipv6"), "1\n");
  FAILS(bind_to(OK(socket(AF_INET6, SOCK_DGRAM, 0)), ip("::1", 0)), EADDRNOTAVAIL);

  OK(SET("ipv4/ip_forward", "1"));
  STREQ(text_of("/proc/sys/net/ipv4/conf/lo/forwarding"), "1\n");

  OK(SET("ipv4/ip_unprivileged_port_start", "80"));
  lose_privilege();
  OK(bind_to(OK(socket(AF_INET, SOCK_STREAM, 0)), ip("127.0.0.1", 80)));
  FAILS(bind_to(OK(socket(AF_INET, SOCK_STREAM, 0)), ip("127.0.0.1", 79)), EACCES);
}
