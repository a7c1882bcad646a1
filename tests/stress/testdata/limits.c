// The Sentry's own bounds. Most tests fill one twice, to show that it is given back.
// This program runs only in a sandbox.
#include "../../guest/programs/check.h"

#include <grp.h>
#include <linux/aio_abi.h>
#include <linux/filter.h>
#include <linux/keyctl.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <time.h>

__attribute__((constructor)) static void refuse_the_host(void) {
  struct utsname system;
  CHECK(uname(&system) == 0 && strstr(system.release, "redoubt"));
  OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){4096, 4096}));
}

// UNTIL yields how often a call succeeds before it fails with an error. The call can use that count, n.
#define UNTIL(error, call)                          \
  ({                                                \
    long n = 0;                                     \
    while ((long)(call) != -1) CHECK(++n < 1 << 21); \
    EQ(errno, error);                               \
    n;                                              \
  })

#define BETWEEN(got, low, high) ({ long value_ = (got); if (value_ < (low) || value_ > (high)) FAIL("%s = %ld", #got, value_); })

// TWICE runs statements in one child and then in another. What is freed by the
// garbage collector may take a moment.
#define TWICE(...) \
  for (int time = 0; time < 2; time++, usleep(150000)) EQ(wait_for(IN_CHILD(__VA_ARGS__)), 0)

// in_crowd adds processes that each take what they can, and hold it, until one gets
// less than the first. It returns the sum, and ends them.
static long in_crowd(long (*take)(void)) {
  int results[2], end[2];
  long first = 0, last = 0, total = 0;
  OK(pipe(results)), OK(pipe(end));
  for (; last == first; total += last) {
    IN_CHILD(close(end[1]); last = take(); OK(write(results[1], &last, sizeof last)); OK(read(end[0], &last, 1)));
    EQ(read(results[0], &last, sizeof last), sizeof last);
    CHECK((first = first ?: last) > 0);
  }
  close(end[0]), close(end[1]), close(results[0]), close(results[1]);
  for (int status; wait(&status) > 0;) EQ(status, 0);
  return total;
}

static void put(const char *path, const char *format, int id) {
  int fd = OK(open(path, O_WRONLY));
  OK(dprintf(fd, format, id)), close(fd);
}

// become_root is root of a new user namespace, with other new namespaces.
static void become_root(int flags) {
  int uid = getuid(), gid = getgid();
  OK(unshare(CLONE_NEWUSER | flags));
  put("/proc/self/uid_map", "0 %d 1", uid), put("/proc/self/setgroups", "deny", 0), put("/proc/self/gid_map", "0 %d 1", gid);
}

static const char *numbered(long n) {
  static char name[32];
  return sprintf(name, "%ld", n), name;
}

static struct sock_fprog *longest_filter(unsigned verdict) {
  static struct sock_filter code[4096];
  static struct sock_fprog program = {4096, code};
  for (int i = 0; i < 4096; i++) code[i] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdict);
  return &program;
}

// Tasks.

static long take_signals(void) {
  sigset_t all;
  sigfillset(&all), sigprocmask(SIG_BLOCK, &all, 0);
  return UNTIL(EAGAIN, sigqueue(getpid(), SIGRTMIN, (union sigval){0}));
}

TEST(queued_signals) { BETWEEN(in_crowd(take_signals), 131072 - 8, 131072); }

static long take_timers(void) { return UNTIL(EAGAIN, syscall(SYS_timer_create, CLOCK_MONOTONIC, 0, &(int){0})); }

TEST(timers) { TWICE(EQ(in_crowd(take_timers), 65536)); }

TEST(seccomp_filters) {
  OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  EQ(UNTIL(ENOMEM, prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, longest_filter(SECCOMP_RET_ALLOW))), 7);
}

// Only root can set groups. Each socket pair keeps the list that its maker had.
TEST(lists_of_groups) {
  static gid_t groups[65536];
  int pair[2];
  if (getuid() != 0) return (void)FAILS(setgroups(65536, groups), EPERM);
  TWICE(EQ(UNTIL(ENOMEM, setgroups(65536, groups) ?: socketpair(AF_UNIX, SOCK_STREAM, 0, pair)), 256); OK(setgroups(64, groups)));
}

TEST(namespaces) {
  become_root(0);
  TWICE(BETWEEN(UNTIL(ENOSPC, unshare(CLONE_NEWIPC) ?: open("/proc/self/ns/ipc", O_RDONLY)), 254, 256));
  TWICE(BETWEEN(UNTIL(ENOSPC, unshare(CLONE_NEWNS) ?: open("/proc/self/ns/mnt", O_RDONLY)), 1022, 1024));
}

TEST(keys) {
  static char payload[32767];
  TWICE(BETWEEN(UNTIL(EDQUOT, syscall(SYS_add_key, "user", numbered(n), payload, 5000, KEY_SPEC_PROCESS_KEYRING)), 3, getuid() ? 4 : 5000));
}

// Files.

static long take_descriptors(void) { return dup2(0, 4095) == 4095 ? 4096 : (EQ(errno, ENOMEM), 0); }

TEST(long_descriptors) { BETWEEN(in_crowd(take_descriptors), 4194304 - 65536, 4194304); }

TEST(long_mounts) {
  become_root(0);
  TWICE(OK(unshare(CLONE_NEWNS)); OK(mount("none", "/tmp", "tmpfs", 0, 0)); OK(chdir("/tmp"));
        BETWEEN(UNTIL(ENOSPC, mkdir(numbered(n), 0777) ?: mount(numbered(n), numbered(n), 0, MS_BIND, 0)), 8192 - 64, 8192));
}

TEST(files_in_memory) {
  static char page[4096];
  become_root(CLONE_NEWNS);
  OK(mount("none", "/tmp", "tmpfs", 0, "size=1m,nr_inodes=100")), OK(chdir("/tmp"));
  int fd = OK(creat("data", 0666));
  EQ(UNTIL(ENOSPC, write(fd, page, sizeof page)), 256);
  EQ(UNTIL(ENOSPC, mknod(numbered(n), S_IFREG, 0)), 98);
}

// bury_folders removes a chain of folders, and keeps the deepest open. It also takes a handle
// to that one, which must not keep it for good.
static int bury_folders(void) {
  struct {
    struct file_handle header;
    char bytes[MAX_HANDLE_SZ];
  } handle = {{MAX_HANDLE_SZ}};
  int depth = 0, error;
  while (depth < 256 && mkdir("a", 0777) == 0) OK(chdir("a")), depth++;
  error = errno, OK(open(".", O_RDONLY)), OK(name_to_handle_at(AT_FDCWD, ".", &handle.header, &(int){0}, 0));
  for (int i = 0; i < depth; i++) OK(chdir("..")), OK(rmdir("a"));
  return errno = error, depth < 256 ? -1 : 0;
}

TEST(removed_folders) {
  OK(chdir("/tmp"));
  EQ(wait_for(IN_CHILD(EQ(UNTIL(ENOSPC, bury_folders()), 256))), 0);
  usleep(150000);
  OK(bury_folders());
}

TEST(long_file_locks) {
  int fd = OK(creat("file", 0666));
  EQ(UNTIL(ENOLCK, fcntl(fd, F_SETLK, &(struct flock){F_WRLCK, SEEK_SET, 2 * n, 1})), 65536);
}

TEST(inotify) {
  TWICE(EQ(UNTIL(EMFILE, inotify_init()), 1024));
  int watcher = OK(inotify_init()), fd = OK(creat("file", 0666));
  OK(inotify_add_watch(watcher, "file", IN_ATTRIB | IN_MODIFY));
  for (int i = 0; i < 9000; i++) OK(fchmod(fd, 0666)), OK(write(fd, "x", 1));
  static struct inotify_event events[18000];
  EQ(read(watcher, events, sizeof events), 16385 * sizeof *events);
  EQ(events[16384].mask, IN_Q_OVERFLOW);
}

static int big_pipe(void) {
  int ends[2];
  return OK(pipe(ends)), fcntl(ends[0], F_SETPIPE_SZ, 1 << 20);
}

TEST(pipes) { TWICE(BETWEEN(UNTIL(EPERM, big_pipe()), 255, 256)); }

TEST(terminals) { TWICE(EQ(UNTIL(ENOSPC, open("/dev/ptmx", O_RDWR | O_NOCTTY)), 1024)); }

TEST(nested_epoll_sets) {
  int inner = OK(epoll_create1(0));
  EQ(UNTIL(ELOOP, epoll_ctl(OK(epoll_create1(0)), EPOLL_CTL_ADD, inner + n, &(struct epoll_event){EPOLLIN})), 4);
}

TEST(long_epoll_watches) {
  int first = OK(eventfd(0, 0));
  for (int i = 1; i < 2048; i++) OK(eventfd(0, 0));
  for (int i = 0; i < 513; i++) OK(epoll_create1(0));
  EQ(UNTIL(ENOSPC, epoll_ctl(first + 2048 + n / 2048, EPOLL_CTL_ADD, first + n % 2048, &(struct epoll_event){EPOLLIN})), 1048576);
}

// fill_with_polls returns how many polls that never end fit into small contexts.
static long fill_with_polls(void) {
  struct iocb poll = {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = OK(eventfd(0, 0)), .aio_buf = POLLIN}, *list[2048];
  for (int i = 0; i < 2048; i++) list[i] = &poll;
  aio_context_t contexts[120] = {0};
  long total = 0;
  for (int i = 0; i < 120; i++) {
    OK(syscall(SYS_io_setup, 512, &contexts[i]));
    long taken = syscall(SYS_io_submit, contexts[i], 2048, list);
    CHECK(taken > 0 || errno == EAGAIN);
    total += taken > 0 ? taken : 0;
  }
  for (int i = 0; i < 120; i++) OK(syscall(SYS_io_destroy, contexts[i]));
  return total;
}

TEST(requests_in_flight) {
  EQ(fill_with_polls(), 131072);
  EQ(fill_with_polls(), 131072);
  EQ(UNTIL(EAGAIN, syscall(SYS_io_setup, 4096, &(aio_context_t){0})), 16);
}

// Messages and sockets.

static int queue_two_messages(void) {
  static long message[1 + 1024] = {1};
  int queue = msgget(IPC_PRIVATE, 0600);
  return queue < 0 ? -1 : msgsnd(queue, message, 8192, IPC_NOWAIT) ?: msgsnd(queue, message, 8192, IPC_NOWAIT);
}

TEST(bytes_in_message_queues) {
  become_root(0);
  TWICE(OK(unshare(CLONE_NEWIPC)); BETWEEN(UNTIL(ENOMEM, queue_two_messages()), 15000, 16384));
}

static int leave_unread(void) {
  static char data[200 << 10];
  int pair[2];
  return OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair)), send(pair[0], data, sizeof data, MSG_DONTWAIT);
}

TEST(unread_unix_data) { TWICE(BETWEEN(UNTIL(ENOBUFS, leave_unread()), 1300, 1311)); }

static int pass_descriptors(void) {
  struct {
    struct cmsghdr header;
    int fds[128];
  } rights = {{sizeof rights, SOL_SOCKET, SCM_RIGHTS}};
  int pair[2];
  OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair));
  return sendmsg(pair[0], &(struct msghdr){.msg_control = &rights, .msg_controllen = sizeof rights}, 0);
}

// Without CAP_SYS_RESOURCE the limit on open files comes first.
TEST(descriptors_in_flight) { TWICE(EQ(UNTIL(ETOOMANYREFS, pass_descriptors()), 4096 / 128 + 1)); }

static int filtered_socket(void) {
  return setsockopt(OK(socket(AF_INET, SOCK_DGRAM, 0)), SOL_SOCKET, SO_ATTACH_FILTER, longest_filter(0), sizeof(struct sock_fprog));
}

TEST(socket_filters) {
  become_root(0);
  TWICE(EQ(UNTIL(ENOMEM, filtered_socket()), 1024); OK(unshare(CLONE_NEWNET)); FAILS(filtered_socket(), ENOMEM));
}

TEST(multicast_groups) {
  int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
  struct ip_mreqn group = {.imr_ifindex = 1};
  EQ(UNTIL(ENOBUFS, (group.imr_multiaddr.s_addr = htonl(0xef000000 + n), setsockopt(fd, SOL_IP, IP_ADD_MEMBERSHIP, &group, sizeof group))), 1024);
}

TEST(packet_sockets) {
  become_root(CLONE_NEWNET);
  TWICE(EQ(UNTIL(ENOBUFS, socket(AF_PACKET, SOCK_RAW, 0)), 1024));
}

// Zombies count, and need no host task.
TEST(long_tasks) {
  BETWEEN(UNTIL(EAGAIN, ({ pid_t pid = fork(); if (pid == 0) _exit(0); pid; })), 16384 - 4, 16384);
  while (wait(0) > 0) continue;
  EQ(wait_for(IN_CHILD()), 0);
}
