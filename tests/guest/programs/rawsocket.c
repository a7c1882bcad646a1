// Ping, raw and packet sockets.
#include "network.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if_arp.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>

enum { icmp_filter = 1 };

// An echo request with sequence number 1, and its checksum.
static const unsigned char echo[] = {ICMP_ECHO, 0, 0xf7, 0xfe, 0, 0, 0, 1};

TEST(ping_needs_a_group_in_the_range) {
  own_network();
  FAILS(socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP), EACCES);
  OK(write_setting("/proc/sys/net/ipv4/ping_group_range", "0 0"));
  STREQ(text_of("/proc/sys/net/ipv4/ping_group_range"), "0\t0\n");
  OK(socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP));
  FAILS(socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMPV6), EPROTONOSUPPORT);
}

TEST(ping_gets_its_replies) {
  own_network();
  OK(write_setting("/proc/sys/net/ipv4/ping_group_range", "0 0"));
  int fd = OK(socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP));
  OK(set_option(fd, SOL_IP, IP_RECVTTL, 1));
  FAILS(send_to(fd, "\x0d\0\0\0\0\0\0\0", 8, ip("127.0.0.1", 0)), EINVAL);
  EQ(send_to(fd, echo, 8, ip("127.0.0.1", 0)), 8);
  received *r = receive(fd, 0);
  struct icmphdr *reply = (void *)r->data;
  EQ(r->size, 8);
  EQ(reply->type, ICMP_ECHOREPLY);
  EQ(ntohs(reply->un.echo.id), port_of(fd));
  EQ(*(int *)control_of(r, SOL_IP, IP_TTL), 64);
  CONTAINS("/proc/net/icmp", "00000000:%04X 00000000:0000 07", port_of(fd));

  fd = OK(socket(AF_INET6, SOCK_DGRAM, IPPROTO_ICMPV6));
  OK(set_option(fd, SOL_IPV6, IPV6_RECVHOPLIMIT, 1));
  EQ(send_to(fd, "\x80\0\0\0\0\0\0\1data", 12, ip("::1", 0)), 12);
  r = receive(fd, 0);
  EQ(r->size, 12);
  EQ(r->data[0], ICMP6_ECHO_REPLY);
  STREQ(ip_text(r->from), "::1");
  EQ(*(int *)control_of(r, SOL_IPV6, IPV6_HOPLIMIT), 64);
}

TEST(raw_and_packet_sockets_need_privilege) {
  own_network();
  FAILS(socket(AF_INET, SOCK_RAW, 0), EPROTONOSUPPORT);
  lose_privilege();
  FAILS(socket(AF_INET, SOCK_RAW, IPPROTO_ICMP), EPERM);
  FAILS(socket(AF_INET6, SOCK_RAW, IPPROTO_ICMPV6), EPERM);
  FAILS(socket(AF_PACKET, SOCK_RAW, 0), EPERM);
}

TEST(raw_icmp_sees_both_ways_until_filtered) {
  own_network();
  int fd = OK(socket(AF_INET, SOCK_RAW, IPPROTO_ICMP));
  EQ(send_to(fd, echo, 8, ip("127.0.0.1", 0)), 8);
  received *r = receive(fd, 0);
  EQ(r->size, 28);
  EQ(r->data[20], ICMP_ECHO);
  EQ(receive(fd, 0)->data[20], ICMP_ECHOREPLY);
  OK(set_option(fd, SOL_RAW, icmp_filter, 1 << ICMP_ECHO));
  EQ(get_option(fd, SOL_RAW, icmp_filter), 1 << ICMP_ECHO);
  EQ(send_to(fd, echo, 8, ip("127.0.0.1", 0)), 8);
  EQ(receive(fd, 0)->data[20], ICMP_ECHOREPLY);
  CONTAINS("/proc/net/raw", "00000000:0001 00000000:0000 07");
}

TEST(raw_datagrams_are_fragmented) {
  own_network();
  int fd = OK(socket(AF_INET, SOCK_RAW, IPPROTO_ICMP));
  OK(ioctl(fd, SIOCSIFMTU, &(struct ifreq){.ifr_name = "lo", .ifr_mtu = 1500}));
  OK(set_option(fd, SOL_RAW, icmp_filter, 1 << ICMP_ECHO));
  char large[3000] = "";
  memcpy(large, echo, sizeof echo);
  EQ(send_to(fd, large, sizeof large, ip("127.0.0.1", 0)), sizeof large);
  EQ(receive(fd, 0)->size, 20 + sizeof large);
  OK(set_option(fd, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO));
  FAILS(send_to(fd, large, sizeof large, ip("127.0.0.1", 0)), EMSGSIZE);
}

TEST(raw_icmpv6_gets_its_checksum_and_filter) {
  own_network();
  int fd = OK(socket(AF_INET6, SOCK_RAW, IPPROTO_ICMPV6));
  EQ(get_option(fd, SOL_RAW, IPV6_CHECKSUM), 2);
  OK(set_option(fd, SOL_RAW, IPV6_CHECKSUM, 2));
  FAILS(set_option(fd, SOL_IPV6, IPV6_CHECKSUM, 2), EINVAL);
  struct icmp6_filter filter;
  ICMP6_FILTER_SETBLOCKALL(&filter);
  ICMP6_FILTER_SETPASS(ICMP6_ECHO_REPLY, &filter);
  OK(setsockopt(fd, SOL_ICMPV6, ICMP6_FILTER, &filter, sizeof filter));
  EQ(send_to(fd, "\x80\0\0\0\0\7\0\1", 8, ip("::1", 0)), 8);
  received *r = receive(fd, 0);
  EQ(r->size, 8);
  EQ(r->data[0], ICMP6_ECHO_REPLY);
  EQ(r->data[5], 7);
}

TEST(an_included_header_is_completed) {
  own_network();
  int fd = OK(socket(AF_INET, SOCK_RAW, IPPROTO_RAW)), receiver = bound(SOCK_DGRAM, "127.0.0.1");
  EQ(get_option(fd, SOL_IP, IP_HDRINCL), 1);
  struct {
    struct iphdr ip;
    struct udphdr udp;
    char data[4];
  } packet = {
      {.version = 4, .ihl = 5, .ttl = 9, .protocol = IPPROTO_UDP, .daddr = htonl(INADDR_LOOPBACK)},
      {.source = htons(7), .dest = htons(port_of(receiver)), .len = htons(12)},
      "abc",
  };
  EQ(send_to(fd, &packet, sizeof packet, ip("127.0.0.1", 0)), sizeof packet);
  received *r = receive(receiver, 0);
  STREQ((char *)r->data, "abc");
  EQ(ntohs(r->from.v4.sin_port), 7);
}

static struct sockaddr_ll on_loopback(int protocol) {
  return (struct sockaddr_ll){.sll_family = AF_PACKET, .sll_protocol = htons(protocol), .sll_ifindex = 1, .sll_halen = 6};
}

TEST(a_packet_socket_sees_frames_leave_and_arrive) {
  own_network();
  int all = OK(socket(AF_PACKET, SOCK_RAW, htons(ETH_P_ALL))), cooked = OK(socket(AF_PACKET, SOCK_DGRAM, htons(ETH_P_IP)));
  int udp = bound(SOCK_DGRAM, "127.0.0.1");
  EQ(send_to(udp, "abc", 3, local_of(udp)), 3);
  for (int i = 0; i < 2; i++) {
    received *r = receive(all, 0);
    struct sockaddr_ll *from = (void *)&r->from;
    EQ(r->size, 14 + 20 + 8 + 3);
    EQ(from->sll_pkttype, i ? PACKET_HOST : PACKET_OUTGOING);
    EQ(from->sll_hatype, ARPHRD_LOOPBACK);
    EQ(from->sll_protocol, htons(ETH_P_IP));
  }
  EQ(receive(cooked, 0)->size, 20 + 8 + 3);
  EQ(events(cooked), POLLOUT);
  struct tpacket_stats stats;
  OK(getsockopt(all, SOL_PACKET, PACKET_STATISTICS, &stats, &(socklen_t){sizeof stats}));
  EQ(stats.tp_packets, 2);
}

TEST(a_packet_socket_sends) {
  own_network();
  enum { experimental = 0x88b5 };
  int sender = OK(socket(AF_PACKET, SOCK_RAW, 0)), receiver = OK(socket(AF_PACKET, SOCK_DGRAM, 0));
  struct sockaddr_ll link = on_loopback(experimental);
  OK(bind(receiver, (void *)&link, sizeof link));
  FAILS(send(sender, "x", 1, 0), ENXIO);
  EQ(sendto(sender, "\0\0\0\0\0\0\0\0\0\0\0\0\x88\xb5whole", 19, 0, (void *)&link, sizeof link), 19);
  await_events(receiver, POLLIN);
  RECEIVES(receiver, 0, "whole");
  SEND(receiver, "cooked");
  await_events(receiver, POLLIN);
  RECEIVES(receiver, 0, "cooked");
  link.sll_ifindex = 99;
  FAILS(bind(receiver, (void *)&link, sizeof link), ENODEV);
}
