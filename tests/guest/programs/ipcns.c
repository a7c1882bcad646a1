// IPC namespaces, where they meet mounts and /proc/sys.
#include "namespaces.h"

#include <mqueue.h>
#include <sys/mount.h>

static void mount_queues(void) {
  enter_as(0);
  OK(unshare(CLONE_NEWNS | CLONE_NEWIPC));
  OK(mkdir("queues", 0755));
  OK(mount("none", "queues", "mqueue", 0, NULL));
}

TEST(a_mount_and_mq_open_see_the_same_names) {
  mount_queues();
  FAILS(access("queues/a", F_OK), ENOENT);
  OK(mq_send(OK(mq_open("/a", O_RDWR | O_CREAT, 0600, NULL)), "x", 1, 0));
  FAILS(open("queues/a", O_RDWR | O_CREAT | O_EXCL, 0600), EEXIST);
  OK(unlink("queues/a"));
  FAILS(mq_open("/a", O_RDWR, 0, NULL), ENOENT);

  OK(creat("queues/a", 0600));
  struct mq_attr attributes;
  OK(mq_getattr(OK(mq_open("/a", O_RDWR, 0, NULL)), &attributes));
  EQ(attributes.mq_curmsgs, 0);
  OK(mq_unlink("/a"));
  FAILS(access("queues/a", F_OK), ENOENT);
}

TEST(a_mount_that_outlasts_its_namespace_takes_no_queue) {
  mount_queues();
  OK(unshare(CLONE_NEWIPC));
  // Linux ends a namespace a little later.
  for (int tries = 0; tries < 1000 && close(creat("queues/a", 0600)) == 0; tries++) unlink("queues/a"), usleep(10000);
  FAILS(creat("queues/a", 0600), EACCES);
}

TEST(limits_are_for_the_root_of_the_owning_namespace) {
  if (geteuid() == 0 && setgid(1000) == 0) OK(setuid(1000));
  enter_as(0);
  OK(unshare(CLONE_NEWIPC));
  if (try_write("/proc/sys/kernel/msgmax", "junk") < 0 && errno == EROFS) return; // a container's /proc/sys
  OK(try_write("/proc/sys/kernel/msgmax", "100"));
  OK(try_write("/proc/sys/fs/mqueue/msg_max", "5"));
  STREQ(text_of("/proc/sys/kernel/msgmax"), "100\n");
  STREQ(text_of("/proc/sys/fs/mqueue/msg_max"), "5\n");
}
