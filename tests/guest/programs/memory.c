// Mappings, their protections and their faults.
#include "check.h"
#include <pthread.h>
#include <setjmp.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define PAGE 4096L
#define RW (PROT_READ | PROT_WRITE)
#define ANON (MAP_PRIVATE | MAP_ANONYMOUS)

static char *pages(long count) { return OK(mmap(0, count * PAGE, RW, ANON, -1, 0)); }

// hole returns a run of unmapped pages.
static char *hole(long count) {
  char *p = pages(count);
  OK(munmap(p, count * PAGE));
  return p;
}

// lettered creates a file whose pages are full of 'a', 'b' and so on.
static int lettered(int count) {
  int fd = OK(open("file", O_RDWR | O_CREAT | O_TRUNC, 0644));
  char page[PAGE];
  for (int i = 0; i < count; i++) EQ(write(fd, memset(page, 'a' + i, PAGE), PAGE), PAGE);
  return fd;
}

static sigjmp_buf recover;
static siginfo_t fault;
static void on_fault(int sig, siginfo_t *info, void *context) {
  fault = *info;
  siglongjmp(recover, 1);
}

// FAULTS requires that a statement raises a signal with the given code and address.
#define FAULTS(statement, sig, code, addr)                                            \
  ({                                                                                  \
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, old; \
    OK(sigaction(sig, &action, &old));                                                \
    if (!sigsetjmp(recover, 1)) {                                                     \
      statement;                                                                      \
      FAIL("%s did not fault", #statement);                                           \
    }                                                                                 \
    OK(sigaction(sig, &old, 0));                                                      \
    EQ(fault.si_code, code);                                                          \
    EQ(fault.si_addr, addr);                                                          \
  })
#define AT(p) (*(volatile char *)(p))
#define UNMAPPED(p) FAULTS(AT(p), SIGSEGV, SEGV_MAPERR, p)
#define READ_ONLY(p) FAULTS(AT(p) = 1, SIGSEGV, SEGV_ACCERR, p)

TEST(anonymous_memory_is_zero_and_rounded_up) {
  char *p = OK(mmap(0, PAGE + 1, RW, ANON, -1, 0));
  EQ((long)p % PAGE, 0);
  EQ(p[0] + p[2 * PAGE - 1], 0);
  p[2 * PAGE - 1] = 7;
  EQ(AT(p + 2 * PAGE - 1), 7);
}

TEST(mmap_rejects_bad_arguments) {
  char *p = pages(1);
  int fd = lettered(1), ends[2];
  FAILS(mmap(0, 0, RW, ANON, -1, 0), EINVAL);
  FAILS(mmap(0, PAGE, RW, MAP_ANONYMOUS, -1, 0), EINVAL);
  FAILS(mmap(0, -PAGE, RW, ANON, -1, 0), ENOMEM);
  FAILS(mmap(0, 1L << 47, PROT_NONE, ANON, -1, 0), ENOMEM);
  FAILS(mmap(p + 1, PAGE, RW, ANON | MAP_FIXED, -1, 0), EINVAL);
  FAILS(mmap((void *)((1L << 47) - 2 * PAGE - 1), PAGE, RW, ANON | MAP_FIXED, -1, 0), EINVAL);
  FAILS(mmap((void *)(1L << 62), PAGE, RW, ANON | MAP_FIXED, -1, 0), ENOMEM);
  FAILS(mmap(p, PAGE, RW, ANON | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
  FAILS(mmap(0, PAGE, RW, MAP_PRIVATE, 99, 0), EBADF);
  FAILS(syscall(SYS_mmap, 0, PAGE, RW, MAP_PRIVATE, fd, 1L), EINVAL);
  FAILS(mmap(0, 2 * PAGE, RW, MAP_PRIVATE, fd, -PAGE), EOVERFLOW);
  FAILS(mmap(0, PAGE, RW, MAP_SHARED_VALIDATE | 1 << 23, fd, 0), EOPNOTSUPP);
  FAILS(mmap(0, PAGE, PROT_READ, MAP_PRIVATE, OK(open("file", O_WRONLY)), 0), EACCES);
  FAILS(mmap(0, PAGE, RW, MAP_SHARED, OK(open("file", O_RDONLY)), 0), EACCES);
  FAILS(mmap(0, PAGE, PROT_READ, MAP_PRIVATE, OK(open("file", O_PATH)), 0), EBADF);
  FAILS(mmap(0, PAGE, PROT_READ, MAP_PRIVATE, OK(open(".", O_RDONLY)), 0), ENODEV);
  OK(pipe(ends));
  FAILS(mmap(0, PAGE, PROT_READ, MAP_PRIVATE, ends[0], 0), ENODEV);
}

TEST(hints_are_taken_only_if_free) {
  char *p = hole(4);
  EQ(mmap(p + PAGE, PAGE, RW, ANON, -1, 0), p + PAGE);
  CHECK(OK(mmap(p + PAGE, PAGE, RW, ANON, -1, 0)) != p + PAGE);
  CHECK((long)OK(mmap(0, PAGE, RW, ANON | MAP_32BIT, -1, 0)) < 1L << 31);
}

TEST(fixed_replaces_only_its_range) {
  char *p = memset(pages(3), 1, 3 * PAGE);
  EQ(mmap(p + PAGE, PAGE, RW, ANON | MAP_FIXED, -1, 0), p + PAGE);
  CHECK(p[PAGE - 1] == 1 && p[PAGE] == 0 && p[2 * PAGE] == 1);
}

TEST(munmap_makes_holes) {
  char *p = pages(3);
  OK(munmap(p + PAGE, 1));
  OK(munmap(p + PAGE, PAGE));
  UNMAPPED(p + PAGE + 5);
  AT(p) = AT(p + 2 * PAGE);
  FAILS(munmap(p + 1, PAGE), EINVAL);
  FAILS(munmap(p, 0), EINVAL);
  FAILS(munmap(p, 1L << 62), EINVAL);
}

TEST(faults_tell_protection_from_absence) {
  char *p = pages(3);
  p[2 * PAGE] = 0xc3; // ret
  OK(mprotect(p, PAGE, PROT_NONE));
  OK(mprotect(p + PAGE, PAGE, PROT_READ));
  FAULTS(AT(p), SIGSEGV, SEGV_ACCERR, p);
  READ_ONLY(p + PAGE);
  FAULTS(((void (*)(void))(p + 2 * PAGE))(), SIGSEGV, SEGV_ACCERR, p + 2 * PAGE);
  OK(mprotect(p + 2 * PAGE, PAGE, PROT_READ | PROT_EXEC));
  ((void (*)(void))(p + 2 * PAGE))();
  char *volatile low = (char *)8;
  UNMAPPED(low);
  FAULTS(AT(1L << 62), SIGSEGV, SI_KERNEL, 0);
}

TEST(mprotect_stops_at_a_hole) {
  char *p = pages(3);
  OK(munmap(p + PAGE, PAGE));
  FAILS(mprotect(p, 3 * PAGE, PROT_READ), ENOMEM);
  READ_ONLY(p);
  AT(p + 2 * PAGE) = 1;
  FAILS(mprotect(p + 1, PAGE, RW), EINVAL);
  FAILS(mprotect(p, PAGE, 0x100), EINVAL);
  FAILS(mprotect(p, PAGE, RW | PROT_GROWSDOWN), EINVAL);
  OK(mprotect(p + PAGE, 0, RW));
}

TEST(syscalls_respect_protections) {
  char *p = pages(2);
  int fd = lettered(2);
  OK(mprotect(p + PAGE, PAGE, PROT_READ));
  EQ(pread(fd, p, 2 * PAGE, 0), PAGE);
  FAILS(pread(fd, p + PAGE, 1, 0), EFAULT);
  OK(mprotect(p, PAGE, PROT_NONE));
  FAILS(pwrite(fd, p, 1, 0), EFAULT);
}

TEST(private_file_mapping_copies_on_write) {
  int fd = lettered(3);
  char *p = OK(mmap(0, 2 * PAGE, RW, MAP_PRIVATE, fd, PAGE)), c;
  CHECK(p[0] == 'b' && p[PAGE] == 'c');
  p[0] = 'x';
  EQ(pread(fd, &c, 1, PAGE), 1);
  EQ(c, 'b');
  OK(madvise(p, PAGE, MADV_DONTNEED));
  EQ(AT(p), 'b');
}

TEST(shared_file_mapping_is_the_file) {
  int fd = lettered(2);
  char *p = OK(mmap(0, 2 * PAGE, RW, MAP_SHARED, fd, 0)), c;
  char *q = OK(mmap(0, PAGE, PROT_READ, MAP_SHARED, OK(open("file", O_RDONLY)), PAGE));
  p[PAGE] = 'x';
  EQ(pread(fd, &c, 1, PAGE), 1);
  CHECK(c == 'x' && AT(q) == 'x');
  EQ(pwrite(fd, "y", 1, 1), 1);
  EQ(AT(p + 1), 'y');
  OK(msync(p, 2 * PAGE, MS_SYNC));
  FAILS(mprotect(q, PAGE, RW), EACCES);
  OK(close(fd));
  OK(unlink("file"));
  p[PAGE] = 'z';
  EQ(AT(q), 'z');
}

TEST(mapping_keeps_its_file_open) {
  int fd = lettered(3), other = OK(open("file", O_RDONLY));
  char *p = OK(mmap(0, 3 * PAGE, PROT_READ, MAP_PRIVATE, fd, 0));
  OK(flock(fd, LOCK_EX));
  OK(close(fd));
  OK(munmap(p + PAGE, PAGE));
  EQ(wait_for(IN_CHILD(OK(munmap(p, PAGE)))), 0);
  OK(munmap(p, PAGE));
  FAILS(flock(other, LOCK_EX | LOCK_NB), EWOULDBLOCK);
  OK(mmap(p + 2 * PAGE, PAGE, RW, ANON | MAP_FIXED, -1, 0));
  OK(flock(other, LOCK_EX | LOCK_NB));
}

TEST(past_the_end_of_a_file_is_sigbus) {
  int fd = lettered(2);
  char *shared = OK(mmap(0, 3 * PAGE, RW, MAP_SHARED, fd, 0)), *private = OK(mmap(0, 3 * PAGE, RW, MAP_PRIVATE, fd, 0));
  FAULTS(AT(shared + 2 * PAGE), SIGBUS, BUS_ADRERR, shared + 2 * PAGE);
  FAILS(pwrite(fd, shared + 2 * PAGE, 1, 0), EFAULT);
  private[PAGE] = 'x';
  OK(ftruncate(fd, 10));
  CHECK(AT(shared + 9) == 'a' && AT(shared + 10) == 0);
  FAULTS(AT(private + PAGE), SIGBUS, BUS_ADRERR, private + PAGE);
  OK(ftruncate(fd, 3 * PAGE));
  EQ(AT(shared + 2 * PAGE), 0);
}

TEST(dev_zero_maps_as_anonymous_memory) {
  int fd = OK(open("/dev/zero", O_RDWR));
  char *shared = OK(mmap(0, PAGE, RW, MAP_SHARED, fd, 0)), *private = OK(mmap(0, PAGE, RW, MAP_PRIVATE, fd, 0));
  EQ(wait_for(IN_CHILD(AT(shared) = AT(private) = 1)), 0);
  CHECK(AT(shared) == 1 && AT(private) == 0);
}

TEST(fork_shares_only_shared_mappings) {
  char *private = pages(4), *shared = OK(mmap(0, PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  memset(private, 1, 4 * PAGE);
  OK(madvise(private + PAGE, PAGE, MADV_DONTFORK));
  OK(madvise(private + 2 * PAGE, 2 * PAGE, MADV_WIPEONFORK));
  OK(madvise(private + 3 * PAGE, PAGE, MADV_KEEPONFORK));
  FAILS(madvise(shared, PAGE, MADV_WIPEONFORK), EINVAL);
  EQ(wait_for(IN_CHILD({
       CHECK(private[0] == 1 && private[2 * PAGE] == 0 && private[3 * PAGE] == 1);
       UNMAPPED(private + PAGE);
       AT(private) = AT(shared) = 2;
       OK(munmap(shared, PAGE));
     })), 0);
  CHECK(AT(private) == 1 && private[PAGE] == 1 && private[2 * PAGE] == 1 && AT(shared) == 2);
}

TEST(mremap_resizes_in_place) {
  char *p = pages(4);
  p[0] = 1;
  EQ(mremap(p, 4 * PAGE, PAGE, 0), p);
  UNMAPPED(p + PAGE);
  EQ(mremap(p, PAGE, 3 * PAGE, 0), p);
  CHECK(p[0] == 1 && p[2 * PAGE] == 0);
  FAILS(mremap(p, PAGE, 2 * PAGE, 0), ENOMEM);
}

TEST(mremap_moves_contents) {
  char *p = pages(3), *target = pages(4);
  p[PAGE] = 1;
  char *q = OK(mremap(p + PAGE, PAGE, 64 * PAGE, MREMAP_MAYMOVE));
  CHECK(q[0] == 1 && q[63 * PAGE] == 0);
  UNMAPPED(p + PAGE);
  EQ(mremap(q, 64 * PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target + PAGE), target + PAGE);
  EQ(target[PAGE], 1);
  UNMAPPED(q + 5 * PAGE);
  q = OK(mremap(target + PAGE, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, 0));
  CHECK(q[0] == 1 && AT(target + PAGE) == 0);
}

TEST(mremap_keeps_the_place_in_a_file) {
  char *p = OK(mmap(0, 2 * PAGE, RW, MAP_SHARED, lettered(4), 0));
  char *alias = OK(mremap(p + PAGE, 0, PAGE, MREMAP_MAYMOVE));
  char *q = OK(mremap(p + PAGE, PAGE, 3 * PAGE, MREMAP_MAYMOVE));
  CHECK(q[0] == 'b' && q[2 * PAGE] == 'd');
  AT(q) = 'x';
  EQ(AT(alias), 'x');
}

TEST(mremap_rejects_bad_arguments) {
  char *p = pages(4);
  OK(mprotect(p + 2 * PAGE, PAGE, PROT_READ));
  FAILS(mremap(p + 1, PAGE, PAGE, 0), EINVAL);
  FAILS(mremap(p, PAGE, 0, 0), EINVAL);
  FAILS(syscall(SYS_mremap, p, PAGE, PAGE, 0x100), EINVAL);
  FAILS(mremap(p, PAGE, PAGE, MREMAP_FIXED, p + 3 * PAGE), EINVAL);
  FAILS(mremap(p, 2 * PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, p + PAGE), EINVAL);
  FAILS(mremap(p, 0, PAGE, MREMAP_MAYMOVE), EINVAL);
  FAILS(mremap(p, 3 * PAGE, 8 * PAGE, MREMAP_MAYMOVE), EFAULT);
  FAILS(mremap(hole(1), PAGE, 2 * PAGE, MREMAP_MAYMOVE), EFAULT);
}

static void *churn(void *mark) {
  for (int i = 0; i < 40; i++) {
    long size = (1 + i % 5) * PAGE;
    char *p = pages(size / PAGE);
    EQ(p[0] + p[size - 1], 0);
    p = OK(mremap(memset(p, (long)mark, size), size, 2 * size, MREMAP_MAYMOVE));
    if (i % 16 == 0) EQ(wait_for(IN_CHILD(EQ(p[0], mark); OK(munmap(p, size)); pages(1)[0] = 1)), 0);
    CHECK(p[0] == (long)mark && p[size - 1] == (long)mark && p[size] == 0);
    OK(munmap(p, 2 * size));
  }
  return 0;
}

TEST(threads_map_and_fork_at_once) {
  pthread_t threads[4];
  for (long i = 0; i < 4; i++) EQ(pthread_create(&threads[i], 0, churn, (void *)(i + 1)), 0);
  for (int i = 0; i < 4; i++) EQ(pthread_join(threads[i], 0), 0);
}

static char *set_break(char *addr) { return (char *)syscall(SYS_brk, addr); }

TEST(brk_grows_and_shrinks) {
  char *start = (char *)(((long)set_break(0) + PAGE - 1) & -PAGE), *end = start + 2 * PAGE + 10;
  EQ(set_break(end), end);
  start[PAGE] = start[3 * PAGE - 1] = 1;
  EQ(set_break(start + 1), start + 1);
  UNMAPPED(start + PAGE);
  EQ(set_break(end), end);
  EQ(AT(start + PAGE), 0);
  EQ(set_break((char *)PAGE), end);
  EQ(set_break((char *)-1), end);
  OK(mmap(start + 8 * PAGE, PAGE, RW, ANON | MAP_FIXED_NOREPLACE, -1, 0));
  EQ(set_break(start + 8 * PAGE), end);
  EQ(set_break(start + 7 * PAGE), start + 7 * PAGE);
}

TEST(madvise_discards_around_holes) {
  char *p = memset(pages(3), 1, 3 * PAGE), *shared = OK(mmap(0, PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  OK(munmap(p + PAGE, PAGE));
  FAILS(madvise(p, 3 * PAGE, MADV_DONTNEED), ENOMEM);
  EQ(AT(p) + AT(p + 2 * PAGE), 0);
  AT(shared) = 1;
  OK(madvise(shared, PAGE, MADV_DONTNEED));
  EQ(AT(shared), 1);
  OK(madvise(p, PAGE, MADV_FREE));
  FAILS(madvise(shared, PAGE, MADV_FREE), EINVAL);
  FAILS(madvise(p, PAGE, MADV_REMOVE), EINVAL);
  FAILS(madvise(p + 1, PAGE, MADV_NORMAL), EINVAL);
  FAILS(madvise(p, PAGE, 77), EINVAL);
}

TEST(madvise_remove_punches_the_file) {
  int fd = OK(memfd_create("m", 0));
  OK(ftruncate(fd, 2 * PAGE));
  char *p = memset(OK(mmap(0, 2 * PAGE, RW, MAP_SHARED, fd, 0)), 1, 2 * PAGE);
  OK(madvise(p + PAGE, PAGE, MADV_REMOVE));
  CHECK(AT(p) == 1 && AT(p + PAGE) == 0);
}

TEST(mincore_reports_touched_pages) {
  unsigned char vector[4];
  char *p = pages(4);
  OK(munmap(p + 3 * PAGE, PAGE));
  AT(p) = AT(p + 2 * PAGE) + 1;
  OK(mincore(p, 2 * PAGE + 1, vector));
  CHECK(vector[0] == 1 && vector[1] == 0 && vector[2] == 1);
  FAILS(mincore(p, 4 * PAGE, vector), ENOMEM);
  FAILS(mincore(p + 1, PAGE, vector), EINVAL);
  FAILS(mincore(p, PAGE, (unsigned char *)p + 3 * PAGE), EFAULT);
}

TEST(populating_names_what_stopped_it) {
  unsigned char present;
  char *p = pages(3);
  OK(mprotect(p + PAGE, PAGE, PROT_NONE));
  OK(munmap(p + 2 * PAGE, PAGE));
  FAILS(madvise(p, 2 * PAGE, MADV_POPULATE_READ), EINVAL);
  OK(mincore(p, PAGE, &present));
  EQ(present, 1);
  FAILS(madvise(p + 2 * PAGE, PAGE, MADV_POPULATE_READ), ENOMEM);
  FAILS(madvise(OK(mmap(0, 2 * PAGE, RW, MAP_SHARED, lettered(1), 0)), 2 * PAGE, MADV_POPULATE_READ), EFAULT);
}

TEST(msync_checks_its_range) {
  char *p = pages(1);
  OK(msync(p, PAGE, MS_ASYNC));
  FAILS(msync(p + 1, PAGE, MS_SYNC), EINVAL);
  FAILS(msync(p, PAGE, MS_SYNC | MS_ASYNC), EINVAL);
  FAILS(msync(hole(1), PAGE, MS_SYNC), ENOMEM);
}

TEST(locked_pages_cannot_be_discarded) {
  char *p = pages(2);
  OK(mlock(p + 1, 1));
  FAILS(madvise(p, PAGE, MADV_DONTNEED), EINVAL);
  FAILS(msync(p, PAGE, MS_INVALIDATE), EBUSY);
  OK(madvise(p + PAGE, PAGE, MADV_DONTNEED));
  EQ(wait_for(IN_CHILD(OK(madvise(p, PAGE, MADV_DONTNEED)))), 0);
  OK(munlock(p, PAGE));
  OK(madvise(p, PAGE, MADV_DONTNEED));
  FAILS(mlock(hole(1), PAGE), ENOMEM);
  FAILS(mlockall(0), EINVAL);
}

static void set_limit(int resource, rlim_t value) {
  struct rlimit limit;
  OK(getrlimit(resource, &limit));
  limit.rlim_cur = value;
  OK(setrlimit(resource, &limit));
}

TEST(address_space_limit_counts_every_mapping) {
  set_limit(RLIMIT_AS, 64 << 20);
  char *p = OK(mmap(0, 40 << 20, PROT_NONE, ANON, -1, 0));
  FAILS(mmap(0, 40 << 20, PROT_NONE, ANON, -1, 0), ENOMEM);
  FAILS(mremap(p, 40 << 20, 80 << 20, MREMAP_MAYMOVE), ENOMEM);
  FAILS(sbrk(40 << 20), ENOMEM);
  OK(mmap(p, 40 << 20, RW, ANON | MAP_FIXED, -1, 0));
  OK(munmap(p, 40 << 20));
  OK(mmap(0, 40 << 20, PROT_NONE, ANON, -1, 0));
}

TEST(data_limit_counts_private_writable_mappings) {
  set_limit(RLIMIT_DATA, 16 << 20);
  FAILS(mmap(0, 32 << 20, RW, ANON, -1, 0), ENOMEM);
  OK(mmap(0, 32 << 20, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  FAILS(mprotect(OK(mmap(0, 32 << 20, PROT_READ, ANON, -1, 0)), 32 << 20, RW), ENOMEM);
}

__attribute__((noinline)) static int use_stack(long bytes) {
  volatile char frame[64 << 10];
  frame[0] = 1;
  return bytes > 0 ? use_stack(bytes - sizeof frame) + frame[0] : 0;
}

TEST(stack_grows_to_its_limit) {
  struct rlimit limit;
  OK(getrlimit(RLIMIT_STACK, &limit));
  if (limit.rlim_cur > 16 << 20) limit.rlim_cur = 16 << 20;
  set_limit(RLIMIT_STACK, limit.rlim_cur);
  CHECK(use_stack(limit.rlim_cur / 2) > 0);
  EQ(WTERMSIG(wait_for(IN_CHILD(use_stack(1L << 33)))), SIGSEGV);
  if (limit.rlim_max < 64 << 20) return;
  set_limit(RLIMIT_STACK, 64 << 20);
  char *deep = (char *)&limit - (40 << 20);
  EQ(syscall(SYS_getcwd, deep, PAGE) > 0, 1);
  CHECK(use_stack(32 << 20) > 0);
}

TEST(growsdown_mapping_grows) {
  char *top = hole(1024) + 1023 * PAGE;
  OK(mmap(top, PAGE, RW, ANON | MAP_FIXED | MAP_GROWSDOWN, -1, 0));
  AT(top - 3 * PAGE) = 1;
  OK(mprotect(top, PAGE, PROT_READ | PROT_GROWSDOWN));
  READ_ONLY(top - 3 * PAGE);
}

TEST(membarrier_reports_what_it_can_do) {
  long supported = OK(syscall(SYS_membarrier, 0, 0, 0));
  if (supported & 1) OK(syscall(SYS_membarrier, 1, 0, 0));
  else FAILS(syscall(SYS_membarrier, 1, 0, 0), EINVAL);
  FAILS(syscall(SYS_membarrier, 0, 1, 0), EINVAL);
}

TEST(huge_page_advice_splits_a_mapping_and_keeps_its_data) {
  enum { HUGE = 2 << 20 };
  char *p = OK(mmap(0, 4 * HUGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  p[HUGE] = 1;
  if (madvise(p + HUGE, 2 * HUGE, MADV_HUGEPAGE) == -1) EQ(errno, EINVAL); // A kernel may have none.
  p[2 * HUGE] = 2;
  EQ(wait_for(IN_CHILD(EQ(p[HUGE] + p[2 * HUGE]++, 3))), 0);
  char *moved = OK(mremap(p + HUGE, 2 * HUGE, 8 * HUGE, MREMAP_MAYMOVE));
  EQ(moved[0] + moved[HUGE] + moved[7 * HUGE], 3);
  if (madvise(moved, 8 * HUGE, MADV_NOHUGEPAGE) == -1) EQ(errno, EINVAL);
  EQ(moved[HUGE], 2);
}
