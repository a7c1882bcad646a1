// Prints what a program learns from its loader, the same in every ELF format.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int initialised = 7;
static char zeroed[1 << 20];
static __thread int local = 11;

static void *change_local(void *unused) { return (void *)(intptr_t)(local += 1); }

int main(int argc, char **argv) {
  int sum = 0;
  for (size_t i = 0; i < sizeof zeroed; i++) sum += ((volatile char *)zeroed)[i];
  printf("argc %d, argv[0] %s, data %d, bss %d\n", argc, argv[0], initialised, sum);
  printf("page size %lu, file %s\n", getauxval(AT_PAGESZ), (char *)getauxval(AT_EXECFN));
  printf("vDSO %.3s\n", (char *)getauxval(AT_SYSINFO_EHDR) + 1);

  pthread_t thread;
  void *theirs;
  if (pthread_create(&thread, 0, change_local, 0) || pthread_join(thread, &theirs)) return 1;
  printf("thread-local %d and %d\n", local, (int)(intptr_t)theirs);

  struct timespec times[3];
  clock_gettime(CLOCK_MONOTONIC, &times[0]);
  syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &times[1]);
  clock_gettime(CLOCK_MONOTONIC, &times[2]);
  for (int i = 0; i < 2; i++)
    printf("clock in order %d\n", (times[i + 1].tv_sec - times[i].tv_sec) * 1000000000 + times[i + 1].tv_nsec >= times[i].tv_nsec);
  return 0;
}
