// The loopback interface, as ioctls and netlink describe it.
#include "sockets.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

TEST(names_and_indexes) {
  char name[IF_NAMESIZE];
  EQ(if_nametoindex("lo"), 1);
  STREQ(if_indextoname(1, name), "lo");
  EQ(if_nametoindex("absent0"), 0);
  EQ(errno, ENODEV);
  struct if_nameindex *list = if_nameindex();
  CHECK(list);
  STREQ(list[0].if_name, "lo");
}

TEST(ioctls) {
  int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
  struct ifreq r = {.ifr_name = "lo"}, all[32];
  OK(ioctl(fd, SIOCGIFFLAGS, &r));
  EQ(r.ifr_flags, IFF_UP | IFF_LOOPBACK | IFF_RUNNING);
  OK(ioctl(fd, SIOCGIFMTU, &r));
  EQ(r.ifr_mtu, 65536);
  OK(ioctl(fd, SIOCGIFNETMASK, &r));
  STREQ(ip_text((address){r.ifr_netmask}), "255.0.0.0");
  struct ifconf list = {sizeof all, {(char *)all}};
  OK(ioctl(fd, SIOCGIFCONF, &list));
  CHECK(list.ifc_len >= (int)sizeof r);
  STREQ(ip_text((address){all[0].ifr_addr}), "127.0.0.1");
  CHECK(!isatty(fd) && errno == ENOTTY);
}

TEST(getifaddrs_lists_both_addresses) {
  struct ifaddrs *list;
  OK(getifaddrs(&list));
  int found = 0;
  for (; list; list = list->ifa_next) {
    if (strcmp(list->ifa_name, "lo") || list->ifa_addr->sa_family == AF_PACKET) continue;
    const char *text = ip_text(*(address *)list->ifa_addr);
    found += !strcmp(text, "127.0.0.1") + !strcmp(text, "::1");
  }
  EQ(found, 2);
}

// first_line returns the first line of a file that holds part.
static char *first_line(const char *path, const char *part) {
  FILE *file = fopen(path, "r");
  if (!file) FAIL("%s: %s", path, strerror(errno));
  char *line = calloc(1, 512);
  do CHECK(fgets(line, 512, file));
  while (!strstr(line, part));
  fclose(file);
  return line;
}

TEST(proc_counts_traffic) {
  enum { RECEIVED_BYTES, RECEIVED_PACKETS, SENT_BYTES, SENT_PACKETS };
  long counts[2][4];
  int fd = bound(SOCK_DGRAM, "127.0.0.1");
  OK(connect_to(fd, local_of(fd)));
  for (int i = 0; i < 2; i++) {
    SEND(fd, "ping");
    RECEIVES(fd, 0, "ping");
    long *c = counts[i];
    EQ(sscanf(first_line("/proc/net/dev", " lo:"), " lo: %ld %ld %*d %*d %*d %*d %*d %*d %ld %ld", c, c + 1, c + 2, c + 3), 4);
  }
  long datagram = 20 + 8 + 4;
  CHECK(counts[1][RECEIVED_BYTES] >= counts[0][RECEIVED_BYTES] + datagram);
  CHECK(counts[1][SENT_BYTES] >= counts[0][SENT_BYTES] + datagram);
  CHECK(counts[1][RECEIVED_PACKETS] > counts[0][RECEIVED_PACKETS]);
  CHECK(counts[1][SENT_PACKETS] > counts[0][SENT_PACKETS]);
  CHECK(atol(first_line("/sys/class/net/lo/statistics/rx_bytes", "")) >= counts[1][RECEIVED_BYTES]);
}

TEST(proc_and_sys_describe_loopback) {
  STREQ(first_line("/proc/net/if_inet6", " lo"), "00000000000000000000000000000001 01 80 10 80       lo\n");
  STREQ(first_line("/sys/class/net/lo/address", ""), "00:00:00:00:00:00\n");
  STREQ(first_line("/sys/class/net/lo/flags", ""), "0x9\n");
  STREQ(first_line("/sys/class/net/lo/ifindex", ""), "1\n");
  STREQ(first_line("/sys/class/net/lo/mtu", ""), "65536\n");
  STREQ(first_line("/sys/class/net/lo/operstate", ""), "unknown\n");
  STREQ(first_line("/sys/class/net/lo/type", ""), "772\n");
}

TEST(netlink_reports_a_missing_link) {
  int fd = OK(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
  struct {
    struct nlmsghdr header;
    struct ifinfomsg link;
  } request = {{sizeof request, RTM_GETLINK, NLM_F_REQUEST, 7}, {.ifi_index = 1 << 30}};
  struct {
    struct nlmsghdr header;
    struct nlmsgerr outcome;
  } reply;
  EQ(write(fd, &request, sizeof request), sizeof request);
  EQ(read(fd, &reply, sizeof reply), sizeof reply);
  EQ(reply.header.nlmsg_type, NLMSG_ERROR);
  EQ(reply.header.nlmsg_seq, 7);
  EQ(reply.outcome.error, -ENODEV);
}
