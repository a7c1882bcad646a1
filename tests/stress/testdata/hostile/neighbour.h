// The first process is the neighbour: it starts each attacker, and checks itself.

#define MUST(condition) ((condition) ? (void)0 : errx(1, "line %d: %s is false (errno: %s)", __LINE__, #condition, strerror(errno)))

enum { PAGE = 4096, WORDS = 4096 };

// board is shared with the attackers, which say there how far they have got.
static volatile struct {
  long reached, heartbeat;
} *board;

// The neighbour's possessions. An attacker has a copy of one, and may read the other.
static char private_page[PAGE];
static int read_only;

static void settle_in(void) {
  board = mmap(0, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  memset(private_page, 'n', PAGE);
  int fd = open("/tmp/neighbour", O_CREAT | O_WRONLY, 0444);
  MUST(write(fd, private_page, PAGE) == PAGE && close(fd) == 0);
  MUST((read_only = open("/tmp/neighbour", O_RDONLY)) >= 0);
}

static int status_of(pid_t pid) {
  int status;
  MUST(waitpid(pid, &status, 0) == pid);
  return status;
}

static int is_alive(pid_t pid) {
  siginfo_t ended = {0};
  return waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && !ended.si_pid;
}

// ATTACKER runs statements in a new process, whose pid it yields.
#define ATTACKER(...)                    \
  ({                                     \
    board->reached = 0;                  \
    pid_t pid_ = fork();                 \
    MUST(pid_ >= 0);                     \
    if (pid_ == 0) {                     \
      close(0), close(1);                \
      __VA_ARGS__;                       \
      _exit(0);                          \
    }                                    \
    pid_;                                \
  })

static void await_reached(pid_t attacker) {
  while (!board->reached) {
    MUST(is_alive(attacker) || board->reached);
    usleep(1000);
  }
}

// check_unharmed looks at the neighbour's memory and file, and uses each part of the platform.
static void check_unharmed(void) {
  char *file = mmap(0, PAGE, PROT_READ, MAP_SHARED, read_only, 0);
  MUST(file != MAP_FAILED && file[0] == 'n' && !memcmp(file, file + 1, PAGE - 1) && !memcmp(file, private_page, PAGE));
  MUST(munmap(file, PAGE) == 0);
  pid_t child = fork();
  if (child == 0) _exit(private_page[0]);
  MUST(status_of(child) == W_EXITCODE('n', 0));
}

// check_not_held_up reads about a process that will not answer the Sentry, and uses
// enough futexes to reach every bucket. Had it waited, the process would be dead.
static void check_not_held_up(pid_t attacker) {
  const char *files[] = {"maps", "smaps", "status", "stat", "statm", "cmdline", "environ", "auxv", "pagemap", "oom_score"};
  for (int i = 0; i < sizeof files / sizeof *files; i++) {
    char path[64], text[PAGE];
    snprintf(path, sizeof path, "/proc/%d/%s", attacker, files[i]);
    int fd = open(path, O_RDONLY);
    MUST(read(fd, text, sizeof text) >= 0 && close(fd) == 0);
  }
  static int words[WORDS];
  for (int i = 0; i < WORDS; i++) MUST(syscall(SYS_futex, &words[i], FUTEX_WAKE_PRIVATE, 1) == 0);
  check_unharmed();
  MUST(is_alive(attacker));
}
