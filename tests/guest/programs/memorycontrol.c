// Seals, policies, barriers, the futex2 calls and the accounts of memory.
#include "check.h"
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <linux/mempolicy.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/timex.h>
#include <sys/uio.h>
#include <time.h>

enum { PAGE = 4096, NR_FUTEX_WAKE = 454, NR_FUTEX_WAIT, NR_MSEAL = 462, WORD = 2 | FUTEX_PRIVATE_FLAG };

static char *pages(int count, int prot) { return OK(mmap(0, count * PAGE, prot, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)); }

// needs passes a test on a Linux that is too old for a syscall, or built without it.
static void needs(long number) {
  if (syscall(number, -1L, -1L, -1L, -1L, -1L, -1L) == -1 && (errno == ENOSYS || errno == EPERM)) {
    char release[64] = "";
    CHECK(read(OK(open("/proc/sys/kernel/osrelease", O_RDONLY)), release, 63) > 0 && !strstr(release, "redoubt"));
    _exit(0);
  }
}

TEST(a_seal_fixes_a_mapping) {
  needs(NR_MSEAL);
  char *p = pages(4, PROT_READ);
  OK(munmap(p + 3 * PAGE, PAGE));
  FAILS(syscall(NR_MSEAL, p, 4 * PAGE, 0), ENOMEM);
  OK(syscall(NR_MSEAL, p + PAGE, 1, 0));
  FAILS(munmap(p, 3 * PAGE), EPERM);
  FAILS(mprotect(p + PAGE, PAGE, PROT_NONE), EPERM);
  FAILS(mmap(p, 2 * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), EPERM);
  FAILS(mremap(p + PAGE, PAGE, 2 * PAGE, MREMAP_MAYMOVE), EPERM);
  FAILS(mremap(p, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, p + PAGE), EPERM);
  FAILS(madvise(p + PAGE, PAGE, MADV_DONTNEED), EPERM);
  EQ(wait_for(IN_CHILD(FAILS(munmap(p + PAGE, PAGE), EPERM))), 0);
  OK(munmap(p + 2 * PAGE, PAGE));
}

TEST(file_pages_are_rearranged) {
  int fd = OK(memfd_create("pages", 0));
  EQ(pwrite(fd, "b", 1, PAGE), 1);
  char *p = OK(mmap(0, 2 * PAGE, PROT_READ, MAP_SHARED, fd, 0));
  OK(remap_file_pages(p, PAGE, 0, 1, 0));
  CHECK(p[0] == 'b' && p[PAGE] == 'b');
  FAILS(remap_file_pages(pages(1, PROT_READ), PAGE, 0, 0, 0), EINVAL);
}

// pagemap_word returns the entry for the page at p.
static uint64_t pagemap_word(void *p) {
  uint64_t word;
  EQ(pread(OK(open("/proc/self/pagemap", O_RDONLY)), &word, 8, (uintptr_t)p / PAGE * 8), 8);
  return word;
}

TEST(pages_are_populated) {
  char *p = OK(mmap(0, 2 * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0)), *q = pages(2, PROT_WRITE);
  OK(mlock(q, 1));
  CHECK(pagemap_word(p + PAGE) >> 61 == 4 && pagemap_word(q) >> 61 == 4 && pagemap_word(q + PAGE) >> 61 == 0);
  FAILS(madvise(pages(1, PROT_READ), PAGE, MADV_POPULATE_WRITE), EINVAL);
  FAILS(madvise(OK(mmap(0, PAGE, PROT_READ, MAP_SHARED, OK(memfd_create("empty", 0)), 0)), PAGE, MADV_POPULATE_READ), EFAULT);
}

TEST(policies_are_kept_and_pages_are_found) {
  needs(SYS_get_mempolicy);
  unsigned long first = 1, nodes[16];
  int mode, status[2];
  char *p = pages(2, PROT_READ | PROT_WRITE);
  FAILS(syscall(SYS_set_mempolicy, MPOL_BIND, 0, 0), EINVAL);
  OK(syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, &first, 64));
  OK(syscall(SYS_mbind, p, PAGE, MPOL_BIND, &first, 64, 0));
  OK(syscall(SYS_get_mempolicy, &mode, nodes, 1024, 0, 0));
  CHECK(mode == MPOL_INTERLEAVE && nodes[0] == 1);
  OK(syscall(SYS_get_mempolicy, &mode, 0, 0, p, MPOL_F_ADDR));
  EQ(mode, MPOL_BIND);
  OK(syscall(SYS_get_mempolicy, &mode, 0, 0, p + PAGE, MPOL_F_ADDR));
  EQ(mode, MPOL_DEFAULT);
  OK(madvise(p, PAGE, MADV_POPULATE_WRITE));
  OK(syscall(SYS_move_pages, 0, 2, (void *[]){p, (void *)PAGE}, 0, status, 0));
  CHECK(status[0] == 0 && status[1] == -EFAULT);
}

TEST(advice_goes_through_a_pidfd) {
  char *p = pages(3, PROT_READ);
  int fd = OK(syscall(SYS_pidfd_open, getpid(), 0));
  FAILS(syscall(SYS_process_madvise, fd, &(struct iovec){p, PAGE}, 1, MADV_COLD, 1), EINVAL);
  FAILS(syscall(SYS_process_madvise, 1, &(struct iovec){p, PAGE}, 1, MADV_COLD, 0), EBADF);
  FAILS(pkey_alloc(1, 0), EINVAL);
  OK(syscall(SYS_pkey_mprotect, p, PAGE, PROT_WRITE, -1));
  *p = 1;
}

// Each thread writes its flag and reads the other's. Only the main one has a
// barrier in between, yet one of them must see the other's write.
static volatile int round_, flags[2], seen, finished;

static void *unfenced(void *unused) {
  for (int i = 1; i <= 200; i++) {
    while (round_ != i) sched_yield();
    flags[1] = i, seen = flags[0], finished = i;
  }
  return 0;
}

TEST(a_barrier_orders_another_thread) {
  FAILS(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0), EPERM);
  OK(syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0));
  pthread_t thread;
  EQ(pthread_create(&thread, 0, unfenced, 0), 0);
  for (int i = 1; i <= 200; i++) {
    round_ = i, flags[0] = i;
    OK(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0));
    int other = flags[1];
    while (finished != i) sched_yield();
    CHECK(other == i || seen == i);
  }
}

static uint32_t words[3];

static void *wake_second(void *unused) {
  while (OK(syscall(SYS_futex, &words[1], FUTEX_WAKE_PRIVATE, 1)) == 0) usleep(1000);
  return 0;
}

TEST(one_of_several_futexes_wakes) {
  needs(NR_FUTEX_WAIT);
  struct futex_waitv waiters[3];
  for (int i = 0; i < 3; i++) waiters[i] = (struct futex_waitv){0, (long)&words[i], WORD};
  struct timespec past = {};
  FAILS(syscall(SYS_futex_waitv, waiters, 3, 0, &past, CLOCK_MONOTONIC), ETIMEDOUT);
  FAILS(syscall(SYS_futex_waitv, waiters, 3, 0, &past, CLOCK_TAI), EINVAL);
  pthread_t thread;
  EQ(pthread_create(&thread, 0, wake_second, 0), 0);
  EQ(syscall(SYS_futex_waitv, waiters, 3, 0, 0, 0), 1);
  EQ(pthread_join(thread, 0), 0);
  words[2] = 1;
  FAILS(syscall(SYS_futex_waitv, waiters, 3, 0, 0, 0), EAGAIN);
  EQ(syscall(NR_FUTEX_WAKE, &words[0], 1, 1, WORD), 0);
  FAILS(syscall(NR_FUTEX_WAIT, &words[0], 1ul << 32, 1, WORD, 0, 0), EINVAL);
  EQ(pthread_create(&thread, 0, wake_second, 0), 0);
  OK(syscall(NR_FUTEX_WAIT, &words[1], 0, 1, WORD, 0, 0));
}

TEST(a_futex_past_the_end_of_its_file_faults) {
  void *word = OK(mmap(0, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, OK(memfd_create("empty", 0)), 0));
  FAILS(syscall(SYS_futex, word, FUTEX_WAKE, 1), EFAULT);
}

TEST(usage_counts_memory_faults_and_sleeps) {
  enum { MEGABYTES = 32 };
  struct rusage used;
  pid_t child = IN_CHILD(wait_for(IN_CHILD(memset(pages(MEGABYTES * 256, PROT_WRITE), 1, MEGABYTES << 20); usleep(2000))));
  EQ(wait4(child, 0, 0, &used), child);
  CHECK(used.ru_maxrss >= (MEGABYTES - 2) * 1024 && used.ru_maxrss < 2 * MEGABYTES * 1024 && used.ru_minflt > 10 && used.ru_nvcsw > 0);
  long peak = used.ru_maxrss;
  OK(getrusage(RUSAGE_CHILDREN, &used));
  EQ(used.ru_maxrss, peak);
  memset(pages(MEGABYTES * 256, PROT_WRITE), 1, MEGABYTES << 20);
  OK(getrusage(RUSAGE_SELF, &used));
  CHECK(used.ru_maxrss >= (MEGABYTES - 2) * 1024);
}

TEST(scheduling_attributes) {
  struct { uint32_t size, policy; uint64_t flags; int32_t nice, priority; uint64_t deadline[3]; } attr = {48, SCHED_BATCH, 1, 19};
  OK(syscall(SYS_sched_setattr, 0, &attr, 0));
  EQ(sched_getscheduler(0), SCHED_BATCH | SCHED_RESET_ON_FORK);
  memset(&attr, 0, sizeof attr);
  OK(syscall(SYS_sched_getattr, 0, &attr, sizeof attr, 0));
  CHECK(attr.size == 48 && attr.policy == SCHED_BATCH && attr.flags == 1 && attr.nice == 19);
  attr.size = 8;
  FAILS(syscall(SYS_sched_setattr, 0, &attr, 0), E2BIG);
  EQ(attr.size, 56);
}

TEST(a_sticky_timeout_is_left_alone) {
  OK(personality(STICKY_TIMEOUTS));
  struct timeval timeout = {0, 10};
  EQ(syscall(SYS_select, 0, 0, 0, 0, &timeout), 0);
  EQ(timeout.tv_usec, 10);
}

TEST(the_clock_describes_itself) {
  struct timex state = {};
  OK(adjtimex(&state));
  CHECK(labs(state.time.tv_sec - time(0)) < 60 && state.tolerance == 500 << 16);
  FAILS(clock_adjtime(CLOCK_MONOTONIC, &state), EOPNOTSUPP);
}
