// The makers of arguments. Each returns a register's value, and builds whatever
// that points at in the thread's scratch memory.

enum { ARENA = 1 << 20, SCRATCH = 1 << 16, PAGE = 4096 };

// The memory calls aim at the arena, which lies alone so that they harm nothing else.
static char *const arena = (char *)0x200000000000;

// What a round has made, for later calls to aim at.
static pid_t first;
static long contexts[2], keys[4];
static __thread long tracee, newest = 20;

static __thread uint64_t state;
static __thread char *scratch;

static uint64_t below(uint64_t n) {
  state = state * 6364136223846793005 + 1442695040888963407;
  return (state >> 24) % n;
}

#define PICK(...) ({ long choices[] = {__VA_ARGS__}; choices[below(sizeof choices / sizeof *choices)]; })
#define TEXT(...) ({ const char *choices[] = {__VA_ARGS__}; (long)choices[below(sizeof choices / sizeof *choices)]; })
#define MAYBE(value) (below(2) ? (long)(value) : 0)

// fresh returns zeroed scratch memory. A call may write past it, as far as the gap after the scratch.
static void *fresh(size_t size) {
  static __thread size_t used;
  size = (size + 63) & -64;
  if (used + size > SCRATCH) used = 0;
  return memset(scratch + (used += size) - size, 0, size);
}

// NEW is a pointer to a value of a type, and WORDS to some longs.
#define NEW(type, ...) ({ type value_ = {__VA_ARGS__}; (long)memcpy(fresh(sizeof value_), &value_, sizeof value_); })
#define WORDS(...) ({ long words_[] = {__VA_ARGS__}; (long)memcpy(fresh(sizeof words_), words_, sizeof words_); })

// Numbers.

static long small(void) { return below(2) ? below(4) : below(42); }
static long size(void) { return PICK(0, 1, 4, 8, 16, 24, 28, PAGE, 65536, below(300), -1, INT32_MAX, INT64_MAX - below(8192), INT64_MIN); }
static long flags(void) { return PICK(0, below(4), 1L << below(32), 1L << below(22) | 1L << below(22) | below(4)); }
static long fd(void) { return below(3) == 0 ? newest : below(16) ? (long)below(24) : AT_FDCWD; }
static long pid(void) { return PICK(0, getpid(), gettid(), first + below(2), first + below(10)); }
static long id(void) { return PICK(0, 0, -1, 1, 65534); }
static long signal_number(void) { return below(8) ? PICK(SIGUSR1, SIGCHLD, SIGCONT, SIGIO, SIGURG, 34, 35) : small(); }
static long clock_id(void) { return below(4) ? (long)below(12) : ~pid() << 3 | below(8); }
static long key(void) { return below(2) ? keys[below(4)] : -1 - (long)below(5); }

// Memory.

static long memory(void) { return (long)arena + (below(ARENA) & (below(8) ? -PAGE : -1)); }
static long length(void) { return PICK(below(16) * PAGE, below(4) * PAGE, below(ARENA), -below(8192)); }
static long zeros(void) { return (long)fresh(512); }

static long buffer(void) {
  if (!below(8)) return memory();
  long *words = fresh(512);
  for (int i = 0; i < 8; i++) words[i] = below(3) ? PICK(0, small(), size(), flags()) : fd() | small() << 32;
  return (long)words;
}

static long optional(void) { return MAYBE(buffer()); }
static long pieces(void) { return WORDS(memory(), size(), memory(), small(), memory(), size(), memory(), length()); }
static long moment(void) { return below(8) ? WORDS(0, below(2000000), 0, below(2000000)) : WORDS(size(), size(), size(), size()); }
static long map_flags(void) { return PICK(MAP_SHARED, MAP_PRIVATE) | PICK(0, MAP_ANONYMOUS, MAP_GROWSDOWN | MAP_ANONYMOUS, MAP_FIXED_NOREPLACE); }

// Paths.

static long path(void) {
  return TEXT("", ".", "a", "b", "a/a", "a/b/", "a/..", "user.a", "/dev/ptmx", "/dev/tty", "/dev/zero", "/proc/self/fd/5", "/proc/self/fd/9",
              "/proc/self/maps", "/proc/self/task", "/proc/self/stat");
}

// proc_file names a file in /proc, often that of another process of the round.
static long proc_file(void) {
  if (!below(4))
    return TEXT("/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sys/kernel/sem", "/proc/sys/kernel/shm_rmid_forced", "/proc/sys/kernel/ns_last_pid",
                "/proc/sys/fs/mqueue/msg_max", "/proc/sys/user/max_mnt_namespaces", "/proc/locks", "/proc/meminfo", "/proc/stat");
  char *text = fresh(64);
  snprintf(text, 64, "/proc/%ld/%s", pid(),
           (char *)TEXT("mem", "pagemap", "smaps", "syscall", "wchan", "status", "stat", "mountinfo", "uid_map", "cwd", "fdinfo/20", "fdinfo/21", "fd/21",
                        "oom_score", "net/dev", "ns/mnt", "ns/mnt", "ns/user", "ns/ipc", "ns/pid", "ns/pid_for_children", "ns/net", "cmdline", "environ",
                        "comm", "limits", "auxv", "exe", "task"));
  return (long)text;
}

static long folder(void) { return below(24) ? TEXT("", ".", "a", "a", "b", "c", "c", "a/a", "a/a", "a/c", "c/a", "a/a/a", "a/a/..") : proc_file(); }
static long at(void) { return below(4) ? AT_FDCWD : fd(); }
static long setting(void) { return TEXT("", "1", "0", "0 0 1", "1 2", "-1", "99999999999", "size=4k", "nr_inodes=3", "size", "ro", "mode=0,max=1"); }
static long attribute(void) { return TEXT("system.posix_acl_access", "system.posix_acl_default", "security.capability", "user.a", "user.b"); }
static long watch_mask(void) { return PICK(IN_ALL_EVENTS, below(128), IN_ALL_EVENTS | 1L << (24 + below(8))); }
static long file_lock(void) { return NEW(struct flock, below(3), below(3), PICK(small(), size()), PICK(small(), size())); }

static long access_list(void) {
  uint32_t *words = fresh(64), whole = below(2);
  words[0] = 2;
  for (int i = 0; i < 6; i++) words[1 + 2 * i] = (whole ? 1 << i : i < 2 ? 1 << 2 * i : 32) | below(8) << 16;
  return (long)words;
}

// Mounts and namespaces.

static long filesystem(void) { return TEXT("tmpfs", "tmpfs", "tmpfs", "proc", "sysfs", "devpts", "mqueue", "cgroup2"); }
static long tree_flags(void) { return PICK(0, 1, AT_RECURSIVE, 1 | AT_RECURSIVE) | MAYBE(AT_EMPTY_PATH); }

static long mount_flags(void) {
  return PICK(0, MS_BIND, MS_BIND, MS_MOVE, MS_SHARED, MS_SHARED, MS_SLAVE, MS_PRIVATE, MS_UNBINDABLE, MS_REMOUNT | below(4),
              MS_REMOUNT | MS_BIND | below(4)) | MAYBE(MS_REC);
}

static long namespaces(void) {
  return PICK(CLONE_NEWNS, CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWPID, CLONE_NEWUTS, CLONE_NEWUSER | CLONE_NEWNS, below(8) ? CLONE_FS : CLONE_NEWNET);
}

// Tasks.

static long clone_flags(void) { return PICK(0, namespaces(), CLONE_FS, CLONE_FILES, CLONE_SYSVSEM, CLONE_PARENT, CLONE_PTRACE, CLONE_VFORK); }
static long trace_request(void) { return PICK(below(34), 0x4200 + below(16), PTRACE_CONT, PTRACE_SYSCALL, PTRACE_SINGLESTEP, PTRACE_SETOPTIONS); }
static long signal_set(void) { return WORDS(1L << below(64) | 1L << (signal_number() - 1)); }
static long signal_info(void) { return NEW(siginfo_t, .si_signo = signal_number(), .si_code = PICK(SI_QUEUE, SI_TIMER, SI_TKILL, small())); }
static long futex_word(void) { return below(8) ? (long)arena + 4 * below(3) : memory(); }

static long event(void) {
  return NEW(struct sigevent, .sigev_signo = signal_number(), .sigev_notify = PICK(SIGEV_SIGNAL, SIGEV_NONE, SIGEV_THREAD_ID, SIGEV_THREAD),
             ._sigev_un._tid = pid());
}

// A filter treats one syscall in a special way.
static long filter(long number) {
  struct sock_filter code[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, PICK(SECCOMP_RET_USER_NOTIF, SECCOMP_RET_USER_NOTIF, SECCOMP_RET_TRACE, SECCOMP_RET_TRAP, SECCOMP_RET_ERRNO | 1,
                                     SECCOMP_RET_KILL_THREAD)),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  if (!below(4)) code[below(2)] = (struct sock_filter){below(256), below(2), below(2), PICK(small(), size(), 0xfffff000 + 4 * below(16))};
  return NEW(struct sock_fprog, 4, memcpy(fresh(sizeof code), code, sizeof code));
}

// IPC and AIO.

static long semaphore_steps(void) {
  short(*list)[3] = fresh(512);
  for (int i = 0; i < 4; i++) list[i][0] = below(3), list[i][1] = below(5) - 2, list[i][2] = PICK(0, IPC_NOWAIT, SEM_UNDO);
  return (long)list;
}

static long request(void) {
  if (below(2)) return NEW(struct iocb, .aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = fd(), .aio_buf = below(8));
  return NEW(struct iocb, .aio_lio_opcode = below(4), .aio_fildes = fd(), .aio_buf = memory(), .aio_nbytes = size(), .aio_flags = below(2), .aio_resfd = 3);
}

// Terminals.

static long terminal_settings(void) {
  unsigned *words = fresh(64);
  words[0] = below(1 << 15), words[1] = below(1 << 16), words[2] = below(1 << 13), words[3] = below(1 << 17);
  for (int i = 17; i < 36; i++) ((char *)words)[i] = below(32);
  return (long)words;
}

static long keystrokes(void) {
  char *text = fresh(320);
  for (int i = 0; i < 300; i++) text[i] = PICK(below(32), below(256), 'a', ' ', '\t', '\n', 0x7f);
  return (long)text;
}

// Sockets. Every address is one of the sandbox's own, which has no network.

static long address(void) {
  in_port_t port = htons(5000 + below(3));
  switch (below(8)) {
    case 0 ... 2: return NEW(struct sockaddr_in, AF_INET, port, {htonl(PICK(INADDR_LOOPBACK, INADDR_LOOPBACK, INADDR_ANY, INADDR_ALLHOSTS_GROUP))});
    case 3 ... 4: return NEW(struct sockaddr_in6, AF_INET6, port, 0, below(4) ? in6addr_loopback : in6addr_any, below(2));
    case 5: return NEW(struct sockaddr_ll, PICK(AF_PACKET, AF_NETLINK), MAYBE(htons(PICK(3, 0x800, 0x86dd))), below(2), .sll_halen = below(8));
    default: return NEW(struct sockaddr_un, PICK(AF_UNIX, AF_UNIX, AF_UNSPEC), {PICK(0, 'a', 's')});
  }
}

static long address_size(void) { return PICK(28, 28, 28, 16, 110, size()); }
static long level(void) { return PICK(SOL_SOCKET, SOL_SOCKET, SOL_IP, SOL_IPV6, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMPV6, SOL_RAW, SOL_PACKET, SOL_NETLINK); }
static long message_flags(void) { return MAYBE(PICK(MSG_PEEK, MSG_OOB, MSG_TRUNC, MSG_MORE, MSG_WAITALL, MSG_ERRQUEUE, MSG_FASTOPEN, flags())); }

static long message(void) {
  long *control = fresh(128);
  *(struct cmsghdr *)control = (struct cmsghdr){PICK(20, 24, 28, 36, size()), PICK(1, 1, SOL_IP, SOL_IPV6), PICK(1, 1, 2, 8, 50, 52, 67)};
  control[2] = below(4) ? fd() | fd() << 32 : pid();
  return NEW(struct mmsghdr, {(void *)MAYBE(address()), address_size(), (void *)pieces(), below(4), control, PICK(0, 24, 32, 40)});
}

// netlink_request is 128 bytes: a header, a family's fixed part, and attributes.
static long netlink_request(void) {
  unsigned char *text = fresh(128), *next = text + 16 + PICK(8, 12, 12, 16, 56);
  text[16] = PICK(0, AF_INET, AF_INET, AF_INET6, AF_UNIX), text[17] = PICK(0, 6, 8, 32, 128, below(256)), text[20] = PICK(0, 1, 1, 254);
  text[23] = below(2), text[24] = MAYBE(below(256)), text[28] = MAYBE(below(256));
  for (int i = below(4); i > 0 && next < text + 108; i--) {
    int payload = PICK(4, 4, 4, 16, 6, below(17));
    *(struct nlattr *)next = (struct nlattr){4 + payload, below(2) ? below(7) : small()};
    *(int *)(next + 4) = PICK(1, 1, small(), size(), htonl(INADDR_LOOPBACK + below(3)), 'l' | 'o' << 8);
    next += 4 + NLA_ALIGN(payload);
  }
  *(struct nlmsghdr *)text = (struct nlmsghdr){below(8) ? next - text : size(), 16 + below(20), NLM_F_REQUEST | MAYBE(NLM_F_ACK) | below(16) << 8};
  return (long)text;
}

static long interface_request(void) {
  char *text = fresh(128);
  strcpy(text, (char *)TEXT("lo", "lo", "lo:1", "", "sixteen-letters-x"));
  memcpy(text + 16, (void *)PICK(address(), WORDS(small()), WORDS(size()), WORDS(flags())), 16);
  return (long)text;
}

// ip_packet is 64 bytes that start as an IP header from loopback to loopback does.
static long ip_packet(void) {
  unsigned char *text = fresh(64);
  for (int i = 0; i < 64; i++) text[i] = MAYBE(below(256));
  text[0] = 0x40 | PICK(5, 5, 5, below(16)), text[2] = 0, text[3] = PICK(64, 64, below(256)), text[9] = PICK(1, 2, 6, 17);
  *(int *)(text + 12) = *(int *)(text + 16) = htonl(INADDR_LOOPBACK);
  *(short *)(text + 22) = htons(5000);
  return (long)text;
}

// anything is an argument of any kind that names no part of the program itself.
static long anything(void) {
  static long (*const makers[])(void) = {small, small, small, size, flags, flags, fd, fd, pid, memory, length, buffer, buffer, zeros, path, pieces, moment};
  return below(5) ? makers[below(sizeof makers / sizeof *makers)]() : 0;
}
