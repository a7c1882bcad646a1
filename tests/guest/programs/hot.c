// A syscall instruction behaves the same however often it has run, although a
// platform may patch a hot one.
#include "check.h"
#include <asm/prctl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>

#define HOT 2000

// Each way of writing a syscall that is patched differently. The long runs of
// int3 keep other code's padding out of reach.
long padded(long a, long b, long c, long number), moved_read(long fd, void *to, long size), stored(void);
__asm__(
    ".text; .p2align 12; .fill 256, 1, 0xcc\n"
    "padded: mov %rcx, %rax; syscall; ret; .p2align 3, 0xcc; .byte 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0; .fill 256, 1, 0xcc\n"
    "moved_read: nop; nop; nop; mov $0, %eax; syscall; ret; .fill 256, 1, 0xcc\n"
    // The last five bytes before this syscall look like mov $39, %eax.
    "stored: mov $39, %eax; movl $0, -0x48(%rsp); movl $39, -0x48(%rsp); syscall; movslq -0x48(%rsp), %rax; ret\n"
    ".fill 256, 1, 0xcc");

TEST(keeps_registers_flags_and_red_zone) {
  long pid = getpid();
  for (long i = 0; i < HOT; i++) {
    register long r8 __asm__("r8") = i + 8, r9 __asm__("r9") = i + 9, r10 __asm__("r10") = i + 10;
    long result, rdx = i, rsi = ~i, rdi = -i, zone, next, rcx;
    double vector = i;
    char carry;
    __asm__ volatile(
        "lea -256(%%rsp), %%rsp; mov %%rdx, -8(%%rsp); bt $0, %%rdx; nop; nop; nop; mov $39, %%eax; syscall\n"
        "1: setc %[carry]; mov -8(%%rsp), %[zone]; lea 1b(%%rip), %[next]; lea 256(%%rsp), %%rsp"
        : "=&a"(result), "=&c"(rcx), "+d"(rdx), "+S"(rsi), "+D"(rdi), "+r"(r8), "+r"(r9), "+r"(r10),
          "+x"(vector), [carry] "=&r"(carry), [zone] "=&r"(zone), [next] "=&r"(next)
        :
        : "r11", "memory", "cc");
    int kept = r8 == i + 8 && r9 == i + 9 && r10 == i + 10 && rdx == i && rsi == ~i && rdi == -i;
    CHECK(kept && result == pid && vector == i && carry == (i & 1) && zone == i && rcx == next);
  }
}

TEST(is_not_mistaken_for_another_instruction) {
  for (int i = 0; i < HOT; i++) EQ(stored(), 39);
}

TEST(takes_any_number) {
  for (int i = 0; i < HOT; i++) EQ(padded(0, 0, 0, SYS_getpid), getpid());
  EQ(padded(0, 0, 0, SYS_getppid), getppid());
  EQ(padded(0, 0, 0, 9999), -ENOSYS);
  double vector = 1.5;
  __asm__ volatile("" : "+x"(vector));
  long child = padded(0, 0, 0, SYS_fork);
  if (child == 0) _exit(padded(0, 0, 0, SYS_getpid) == getpid() && vector == 1.5 ? 7 : 1);
  EQ(wait_for(child), 7 << 8);
}

TEST(reports_bad_buffers) {
  int zero = OK(open("/dev/zero", O_RDONLY));
  char *page = OK(mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  OK(mprotect(page + 4096, 4096, PROT_NONE));
  for (int i = 0; i < HOT; i++) {
    page[0] = 1;
    EQ(moved_read(zero, page, 8) + page[0], 8);
    FAILS(fstat(zero, (void *)(page + 4090)), EFAULT);
    FAILS(access(page + 4096, F_OK), EFAULT);
  }
}

static int wake_pipe[2];
static void feed(int sig) { OK(write(wake_pipe[1], "x", 1)); }

TEST(restarts_after_a_signal) {
  char byte;
  OK(pipe(wake_pipe));
  OK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = feed, .sa_flags = SA_RESTART}, 0));
  for (int i = 0; i < HOT; i++) {
    feed(0);
    EQ(i % 2 ? moved_read(wake_pipe[0], &byte, 1) : padded(wake_pipe[0], (long)&byte, 1, SYS_read), 1);
  }
  ualarm(5000, 0);
  EQ(moved_read(wake_pipe[0], &byte, 1), 1);
  ualarm(5000, 0);
  EQ(padded(wake_pipe[0], (long)&byte, 1, SYS_read), 1);
}

TEST(leaves_gs_to_the_program) {
  static long cell = 42;
  long base = 1, value;
  for (int i = 0; i < HOT; i++) padded(0, 0, 0, SYS_getpid);
  EQ(padded(ARCH_GET_GS, (long)&base, 0, SYS_arch_prctl) + base, 0);
  EQ(padded(ARCH_SET_GS, (long)&cell, 0, SYS_arch_prctl), 0);
  for (int i = 0; i < 100; i++) {
    EQ(padded(0, 0, 0, SYS_getpid), getpid());
    __asm__ volatile("mov %%gs:0, %0" : "=r"(value));
    EQ(value, 42);
  }
}

static atomic_int caught, strays;
extern char __executable_start[], etext[];

static void note_place(int sig, siginfo_t *info, void *context) {
  char *ip = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
  strays += ip < __executable_start || ip >= etext;
  caught++;
}

static void *hammer(void *pid) {
  sigset_t alarm = {{1 << (SIGALRM - 1)}}, none = {};
  register long size __asm__("r10") = 8;
  long result = SYS_rt_sigprocmask;
  __asm__ volatile("syscall" : "+a"(result) : "D"(SIG_SETMASK), "S"(&none), "d"(0), "r"(size) : "rcx", "r11", "memory");
  while (caught < 100) EQ(padded(0, 0, 0, SYS_getpid), pid);
  register long size_again __asm__("r10") = 8;
  result = SYS_rt_sigprocmask;
  __asm__ volatile("syscall" : "+a"(result) : "D"(SIG_SETMASK), "S"(&alarm), "d"(0), "r"(size_again) : "rcx", "r11", "memory");
  return 0;
}

TEST(is_shared_by_threads_that_get_signals) {
  pthread_t threads[3];
  OK(sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = note_place, .sa_flags = SA_SIGINFO}, 0));
  OK(sigprocmask(SIG_BLOCK, &(sigset_t){{1 << (SIGALRM - 1)}}, 0));
  ualarm(500, 500);
  for (int i = 0; i < 3; i++) EQ(pthread_create(&threads[i], 0, hammer, (void *)(long)getpid()), 0);
  for (int i = 0; i < 3; i++) EQ(pthread_join(threads[i], 0), 0);
  EQ(strays, 0);
}

static void count_step(int sig) { caught++; }

TEST(can_be_single_stepped) {
  long pid = getpid();
  for (int i = 0; i < HOT; i++) padded(0, 0, 0, SYS_getpid);
  signal(SIGTRAP, count_step);
  __asm__ volatile("lea -256(%%rsp), %%rsp; pushf; orl $0x100, (%%rsp); popf; lea 256(%%rsp), %%rsp" ::: "cc");
  long got = padded(0, 0, 0, SYS_getpid);
  __asm__ volatile("lea -256(%%rsp), %%rsp; pushf; andl $~0x100, (%%rsp); popf; lea 256(%%rsp), %%rsp" ::: "cc");
  EQ(got, pid);
  CHECK(caught > 0);
}

// A platform may copy arguments as a call traps, and results or mappings as it returns.

TEST(reads_arguments_at_the_edge_of_memory) {
  int null = OK(open("/dev/null", O_WRONLY)), file = OK(open("short", O_RDWR | O_CREAT, 0600));
  OK(ftruncate(file, 4096));
  char *pages[] = {OK(mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)), OK(mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0))};
  OK(munmap(pages[0] + 4096, 4096));
  for (int i = 0; i < HOT; i++) {
    char *end = pages[i % 2] + 4096;
    EQ(access(strcpy(end - 6, "short"), F_OK), 0);
    end[-1] = 'x';
    FAILS(access(end - 6, F_OK), EFAULT);
    FAILS(pwrite(file, end, 8, 0), EFAULT);
    EQ(write(null, end - 6, 6), 6);
  }
}

static volatile char *watched;
static void look(int sig) { caught = *watched; }

TEST(a_handler_sees_what_the_interrupted_call_did) {
  sigset_t usr1, before;
  sigemptyset(&usr1);
  sigaddset(&usr1, SIGUSR1);
  signal(SIGUSR1, look);
  watched = (char *)&before + 1;
  for (int i = 0; i < HOT; i++) {
    OK(sigprocmask(SIG_BLOCK, &usr1, 0));
    raise(SIGUSR1);
    *watched = 0;
    OK(sigprocmask(SIG_UNBLOCK, &usr1, &before));
    EQ(caught, 1 << (SIGUSR1 - 9));
  }
}

TEST(a_mapping_has_changed_when_the_call_returns) {
  int zero = OK(open("/dev/zero", O_RDONLY));
  for (int i = 0; i < HOT / 4; i++) {
    char *page = OK(mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    EQ(page[0]++, 0);
    OK(madvise(page, 4096, MADV_DONTNEED));
    EQ(page[0]++, 0);
    OK(mprotect(page, 4096, PROT_READ));
    FAILS(read(zero, page, 1), EFAULT);
    EQ(page[0], 1);
    OK(munmap(page, 4096));
    FAILS(access(page, F_OK), EFAULT);
  }
}
