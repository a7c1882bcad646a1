// Users, groups and capabilities. What needs root is checked when run as root.
#include "check.h"
#include <grp.h>
#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>

#define BIT(cap) (1u << (cap))

static struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
static struct __user_cap_data_struct caps[2];

static void load_caps(void) { OK(syscall(SYS_capget, &header, caps)); }

// drop_root makes the test an ordinary user, whoever started it.
static void drop_root(void) {
  if (getuid() != 0) return;
  OK(setgid(1000));
  OK(setuid(1000));
}

#define UIDS(r, e, s)                        \
  ({                                         \
    uid_t real, effective, saved;            \
    OK(getresuid(&real, &effective, &saved)); \
    EQ(real, r);                             \
    EQ(effective, e);                        \
    EQ(saved, s);                            \
  })

TEST(ordinary_user_stays_itself) {
  drop_root();
  uid_t me = getuid();
  gid_t group = getgid(), r, e, s;
  UIDS(me, geteuid(), me);
  OK(getresgid(&r, &e, &s));
  CHECK(r == group && e == getegid() && s == group);
  OK(setuid(me));
  OK(setresgid(-1, group, -1));
  FAILS(setuid(0), EPERM);
  FAILS(setuid(-1), EINVAL);
  FAILS(setreuid(-1, me + 1), EPERM);
  FAILS(setresuid(-1, -1, me + 1), EPERM);
  FAILS(setregid(group + 1, -1), EPERM);
  FAILS(setgroups(0, NULL), EPERM);
  EQ(setfsuid(me + 1), me);
  EQ(setfsuid(-1), me);
  load_caps();
  EQ(caps[0].permitted, 0);
  caps[0].permitted = BIT(CAP_CHOWN);
  FAILS(syscall(SYS_capset, &header, caps), EPERM);
}

TEST(capability_versions) {
  struct __user_cap_header_struct probe = {0, 0};
  OK(syscall(SYS_capget, &probe, NULL));
  EQ(probe.version, _LINUX_CAPABILITY_VERSION_3);
  probe.version = 0;
  FAILS(syscall(SYS_capget, &probe, caps), EINVAL);
  probe.pid = -1;
  FAILS(syscall(SYS_capget, &probe, caps), EINVAL);
  probe.pid = 0x3fffffff;
  FAILS(syscall(SYS_capget, &probe, caps), ESRCH);
  probe.pid = getppid();
  OK(syscall(SYS_capget, &probe, caps));
  FAILS(syscall(SYS_capset, &probe, caps), EPERM);
}

TEST(saved_user_leads_back_to_root) {
  if (getuid() != 0) return;
  OK(seteuid(5));
  load_caps();
  CHECK(caps[0].effective == 0 && caps[0].permitted != 0);
  OK(setuid(0));
  load_caps();
  EQ(caps[0].effective, caps[0].permitted);
  OK(setreuid(-1, 7));
  UIDS(0, 7, 7);
  OK(setreuid(7, 0));
  UIDS(7, 0, 0);
  OK(setresuid(1, 2, 3));
  load_caps();
  EQ(caps[0].permitted, 0);
  OK(setresuid(3, 1, 2));
  UIDS(3, 1, 2);
}

TEST(keepcaps_keeps_the_permitted_set) {
  if (getuid() != 0) return;
  OK(prctl(PR_SET_KEEPCAPS, 1));
  OK(setuid(9));
  load_caps();
  CHECK(caps[0].effective == 0 && caps[0].permitted & BIT(CAP_SETUID));
  FAILS(setuid(0), EPERM);
  caps[0].effective = BIT(CAP_SETUID);
  OK(syscall(SYS_capset, &header, caps));
  OK(setuid(0));
}

TEST(filesystem_user_drops_file_capabilities) {
  if (getuid() != 0) return;
  EQ(setfsuid(5), 0);
  load_caps();
  EQ(caps[0].effective & (BIT(CAP_CHOWN) | BIT(CAP_KILL)), BIT(CAP_KILL));
  EQ(setfsuid(0), 5);
  load_caps();
  CHECK(caps[0].effective & BIT(CAP_CHOWN));
}

TEST(groups_come_back_sorted) {
  if (getuid() != 0) return;
  gid_t got[3];
  OK(setgroups(3, (gid_t[]){30, 10, 20}));
  EQ(getgroups(0, NULL), 3);
  FAILS(getgroups(2, got), EINVAL);
  EQ(getgroups(3, got), 3);
  CHECK(got[0] == 10 && got[1] == 20 && got[2] == 30);
  FAILS(syscall(SYS_setgroups, 65537, got), EINVAL);
}
