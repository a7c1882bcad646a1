// What the processor shows a program: registers that are its own, and pages that go at once.
#include "check.h"
#include <cpuid.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define PAGE 4096L
#define RW (PROT_READ | PROT_WRITE)

static char *pages(long count, int flags) { return OK(mmap(0, count * PAGE, RW, flags | MAP_ANONYMOUS, -1, 0)); }

static int has_keys(void) {
  unsigned a, b, c, d;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) && c & bit_OSPKE;
}

static unsigned read_keys(void) {
  unsigned rights;
  asm volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
  return rights;
}

__attribute__((target("avx512f"))) static void keep_wide_state(unsigned long mark) {
  unsigned long in[8] = {[0] = mark, [7] = ~mark}, out[8];
  unsigned mask = mark;
  asm volatile("vmovdqu64 %2, %%zmm29; kmovw %1, %%k5; mov %3, %%eax; syscall; vmovdqu64 %%zmm29, %0; kmovw %%k5, %1"
               : "=m"(out), "+b"(mask) : "m"(in), "i"(SYS_sched_yield) : "rax", "rcx", "r11", "xmm29", "k5");
  CHECK(!memcmp(in, out, sizeof in) && mask == mark);
}

// keep_state gives up the processor, by a syscall and by running long, with marks in its registers.
static void keep_state(unsigned long mark) {
  int keys = has_keys(), bases = getauxval(AT_HWCAP2) & 2;
  unsigned long in[4] = {mark, ~mark, mark << 8, ~mark << 8}, out[4], base;
  if (keys) asm volatile("wrpkru" ::"a"(mark << 2), "c"(0), "d"(0));
  if (bases) asm volatile("wrgsbase %0" ::"r"(mark << 12));
  for (int round = 0; round < 10; round++) {
    if (__builtin_cpu_supports("avx")) {
      asm volatile("vmovdqu %1, %%ymm9; mov %2, %%eax; syscall; mov $200000, %%ecx; 1: dec %%ecx; jnz 1b; vmovdqu %%ymm9, %0"
                   : "=m"(out) : "m"(in), "i"(SYS_sched_yield) : "rax", "rcx", "r11", "xmm9");
      CHECK(!memcmp(in, out, sizeof in));
    }
    if (__builtin_cpu_supports("avx512f")) keep_wide_state(mark);
    sched_yield();
    if (keys) EQ(read_keys(), mark << 2);
    if (bases) {
      asm volatile("rdgsbase %0" : "=r"(base));
      EQ(base, mark << 12);
    }
  }
}

TEST(cpuid_agrees_with_cpuinfo) {
  char text[8192] = {0};
  unsigned name[13] = {0};
  OK(read(OK(open("/proc/cpuinfo", O_RDONLY)), text, sizeof text - 1));
  for (unsigned *r = name, leaf = 0x80000002; leaf <= 0x80000004; leaf++, r += 4) __cpuid(leaf, r[0], r[1], r[2], r[3]);
  char *word = strtok((char *)name, " ");
  CHECK(word && strstr(text, word));
  EQ(!__builtin_cpu_supports("avx"), !strstr(text, " avx "));
  EQ(!__builtin_cpu_supports("avx512f"), !strstr(text, " avx512f "));
}

TEST(no_register_passes_between_processes) {
  pid_t children[24];
  for (int i = 0; i < 24; i++) children[i] = IN_CHILD(keep_state(i + 1));
  for (int i = 0; i < 24; i++) EQ(wait_for(children[i]), 0);
}

static volatile char *target;
static atomic_long stores;
static atomic_int taken;
static sigjmp_buf faulted;
static void on_fault(int sig) { siglongjmp(faulted, 1); }

// store_until_fault returns 1 if a store went through after the page had been taken.
static void *store_until_fault(void *unused) {
  if (sigsetjmp(faulted, 1)) return 0;
  for (int late = 0; !late; stores++) {
    late = taken;
    *target = 1;
  }
  return (void *)1;
}

TEST(a_page_taken_by_one_thread_faults_at_once_in_another) {
  signal(SIGSEGV, on_fault);
  for (int round = 0; round < 40; round++) {
    char *p = pages(3, round & 1 ? MAP_SHARED : MAP_PRIVATE);
    pthread_t thread;
    void *late;
    target = p + PAGE, stores = taken = 0;
    EQ(pthread_create(&thread, 0, store_until_fault, 0), 0);
    while (!stores) sched_yield();
    OK(round & 2 ? munmap(p + PAGE, PAGE) : mprotect(p + PAGE, PAGE, PROT_READ));
    taken = 1;
    EQ(pthread_join(thread, &late), 0);
    EQ(late, 0);
  }
}

TEST(truncation_takes_the_copies_of_every_process) {
  int fd = OK(open("file", O_RDWR | O_CREAT, 0644)), gate[2];
  OK(ftruncate(fd, 4 * PAGE));
  OK(pipe(gate));
  volatile char *p = OK(mmap(0, 3 * PAGE, RW, MAP_PRIVATE, fd, PAGE));
  p[0] = p[PAGE] = p[2 * PAGE] = 'x';
  char byte;
  pid_t child = IN_CHILD(EQ(read(gate[0], &byte, 1), 1); CHECK(p[0] == 'x' && p[PAGE] == 'x' && p[2 * PAGE] == 0));
  OK(ftruncate(fd, 2 * PAGE + 1));
  OK(ftruncate(fd, 4 * PAGE));
  EQ(write(gate[1], "", 1), 1);
  EQ(wait_for(child), 0);
  OK(open("file", O_RDWR | O_TRUNC));
  OK(ftruncate(fd, 4 * PAGE));
  EQ(p[0], 0);
}

TEST(the_processor_number_follows_the_affinity) {
  cpu_set_t all, one;
  OK(sched_getaffinity(0, sizeof all, &all));
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (!CPU_ISSET(cpu, &all)) continue;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    OK(sched_setaffinity(0, sizeof one, &one));
    EQ(sched_getcpu(), cpu);
  }
}
