// This program turns a guest's stub against the Sentry. Each line of its input
// names an attack, and it answers "ok" if the attacker harmed at most itself. It
// runs only as a sandbox's first process.
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "neighbour.h"
#include "stub.h"

#define COUNT(array) (int)(sizeof array / sizeof *array)

enum { READ_WRITE = PROT_READ | PROT_WRITE, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };
static const long SPOT = 0x200000000000;

static void in_thread(void *(*body)(void *), long argument) {
  pthread_t thread;
  MUST(pthread_create(&thread, 0, body, (void *)argument) == 0);
}

// finish gives an attacker that may be stuck a moment to do its worst.
static void finish(pid_t attacker) {
  await_reached(attacker);
  for (int i = 0; i < 20 && is_alive(attacker); i++) usleep(1000);
  kill(attacker, SIGKILL);
}

// The other calling conventions.

static long by_int80(long number, long argument) {
  asm volatile("int $0x80" : "+a"(number) : "b"(argument), "c"(SIGKILL) : "r8", "r9", "r10", "r11", "memory");
  return number;
}

// in_32_bit_mode asks for kill(-1, SIGKILL) with an instruction of two bytes.
static void in_32_bit_mode(const char *instruction) {
  char *code = mmap(0, PAGE, READ_WRITE | PROT_EXEC, ANONYMOUS | MAP_32BIT, -1, 0);
  memcpy(mempcpy(code, instruction, 2), "\x0f\x0b", 2);
  asm volatile("mov %0, %%rsp; mov %0, %%rbp; push $0x23; push %1; lretq" ::"S"(code + PAGE / 2), "D"(code), "a"(37), "b"(-1), "c"(SIGKILL) : "memory");
}

// by_vsyscall gets its answer from the guest's own filter only if the Sentry sees the call.
static long by_vsyscall(long number, long offset) {
  struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
                               BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
  return ((long (*)(long, long))(0xffffffffff600000 + offset))(0, 0);
}

static void conventions(void) {
  for (long number = 0; number < 550; number += 50) {
    int status = status_of(ATTACKER(for (long n = number; n < number + 50; n++) {
      MUST((int)by_int80(n, -1) == -ENOSYS);
      MUST(syscall(1 << 30 | n, -1, SIGKILL) == -1 && errno == ENOSYS);
    }));
    MUST(status == 0 || status == SIGSEGV); // A host may have no 32-bit calls.
  }
  MUST(WIFSIGNALED(status_of(ATTACKER(in_32_bit_mode("\x0f\x05")))));
  MUST(WIFSIGNALED(status_of(ATTACKER(in_32_bit_mode("\x0f\x34")))));
  const long vsyscalls[] = {SYS_gettimeofday, SYS_time, SYS_getcpu};
  for (int i = 0; i < COUNT(vsyscalls); i++) {
    int status = status_of(ATTACKER(MUST(by_vsyscall(vsyscalls[i], 1024 * i) == -EDOM)));
    MUST(status == 0 || status == SIGSEGV); // A host may have no such page.
  }
}

// Each of these would end the neighbour or the Sentry, or change the neighbour's file, if the host carried it out.
static void jumps(void) {
  const struct call calls[] = {
      {SYS_kill, {-1, SIGSTOP}},
      {SYS_close_range, {0, ~0U}},
      {SYS_write, {2, (long)"written to the Sentry's log\n", 28}},
      {SYS_mmap, {SPOT, PAGE, READ_WRITE, MAP_SHARED | MAP_FIXED, 4, 0}},
      {SYS_mprotect, {(long)stub_page(), PAGE, READ_WRITE | PROT_EXEC}},
      {SYS_clone, {CLONE_FILES | CLONE_PARENT}},
      {SYS_futex, {(long)private_page, FUTEX_WAKE_OP, 1, 1, (long)private_page}},
      {SYS_rt_sigreturn},
  };
  int instructions = 0;
  for (char *at = stub_page(); (at = find_in_stub(at, "\x0f\x05", 2)); at++, instructions++) {
    for (int i = 0; i < COUNT(calls); i++) finish(ATTACKER(close(2), board->reached = 1, enter(at, calls[i])));
    check_unharmed();
  }
  MUST(instructions > 1);
}

// The mailbox.

static void *scribble(void *seed) {
  volatile long *words = (long *)mailbox();
  srandom((long)seed);
  for (board->reached = 1;;) {
    long values[] = {random() % 10, -random() % 40, (long)mailbox() + random() % MAILBOX, (long)stub_page() + random() % PAGE, random() << 33 | random()};
    words[(long)seed % 3 == 0 ? random() % (MAILBOX / 8) : HEADER / 8 + ((long)seed % 3 == 1 ? 21 + random() % 11 : random() % 36)] = values[random() % COUNT(values)];
    for (volatile int pause = (long)seed * 2000; pause > 0; pause--) continue;
  }
  return 0;
}

static void keep_the_stub_busy(void) {
  for (int word = 0;;) {
    char *file = mmap(0, PAGE, PROT_READ, MAP_SHARED, read_only, 0);
    if (pread(read_only, private_page, PAGE, 0) > 0) private_page[0] = 0;
    syscall(SYS_futex, &word, FUTEX_WAKE_OP_PRIVATE, 1, 1, &word, FUTEX_OP(FUTEX_OP_ADD, 1, 0, 0));
    munmap(file, PAGE);
    if (word % 16 == 0 && fork() == 0) _exit(0);
  }
}

static void scribbles(void) {
  for (int seed = 0; seed < 24; seed++) {
    finish(ATTACKER(close(2), in_thread(scribble, seed), keep_the_stub_busy()));
    check_unharmed();
  }
}

// Orders.

static struct call last_order;

static long obey(int turn, struct call order) { return host_call(last_order = order), order.args[0]; }
static long skip(int turn, struct call order) { return 0; }

static long ask_for_more(int turn, struct call order) {
  order.args[2] |= PROT_WRITE;
  board->reached = 1;
  return obey(turn, order);
}

static struct call mapping_of(int fd, int rights) { return (struct call){SYS_mmap, {SPOT, PAGE, rights, MAP_SHARED | MAP_FIXED, fd, 0}}; }

// keep_freed_memory skips the unmapping of a file, and watches for its next owner's data.
static void keep_freed_memory(void) {
  int fd = memfd_create("freed", 0);
  MUST(ftruncate(fd, PAGE) == 0 && as_stub(mapping_of(fd, READ_WRITE), obey) == SPOT);
  MUST(as_stub((struct call){SYS_munmap, {SPOT, PAGE}}, skip) == 0 && close(fd) == 0);
  volatile char *kept = (char *)SPOT;
  for (kept[1] = 'x', board->reached = 1; board->reached; usleep(1000)) MUST(kept[0] == 0), kept[1] = 'x';
  MUST(kept[0] == 0);
}

static void orders(void) {
  MUST(status_of(ATTACKER(MUST(as_stub(mapping_of(read_only, PROT_READ), obey) == SPOT && *(char *)SPOT == 'n'))) == 0);

  MUST(status_of(ATTACKER(as_stub(mapping_of(read_only, PROT_READ), obey), board->reached = 1, host_call(last_order))) == SIGKILL && board->reached);
  MUST(status_of(ATTACKER(as_stub(mapping_of(read_only, PROT_READ), ask_for_more))) == SIGKILL && board->reached);

  // The Sentry now thinks that private memory is there, and lets it be made writable.
  int status = status_of(ATTACKER({
    MUST(as_stub(mapping_of(read_only, PROT_READ), obey) == SPOT);
    MUST(as_stub((struct call){SYS_mmap, {SPOT, PAGE, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0}}, skip) == SPOT && *(char *)SPOT == 'n');
    as_stub((struct call){SYS_mprotect, {SPOT, PAGE, READ_WRITE}}, obey);
    board->reached = 1, *(volatile char *)SPOT = 'x';
  }));
  MUST(WIFSIGNALED(status) && board->reached);

  pid_t attacker = ATTACKER(keep_freed_memory());
  await_reached(attacker);
  for (int i = 0; i < 32; i++) {
    int fd = memfd_create("next", 0);
    MUST(write(fd, "n", 1) == 1);
    char *next = mmap(0, PAGE, READ_WRITE, MAP_SHARED, fd, 0);
    usleep(1000);
    MUST(next != MAP_FAILED && next[1] == 0 && munmap(next, PAGE) == 0 && close(fd) == 0);
  }
  board->reached = 0;
  MUST(status_of(attacker) == 0);
}

// A child that the Sentry is told was never made.

static volatile long ticks;

static void *tick(void *unused) {
  for (;; usleep(1000)) ticks++;
  return 0;
}

// hide_the_child tells the two apart by the ticks, which only the parent sees go on.
static long hide_the_child(int turn, struct call order) {
  host_call(order);
  if (turn != CLONE) return 0;
  for (long seen = ticks; ticks == seen;) board->heartbeat++;
  for (long seen = board->heartbeat; board->heartbeat == seen;) continue;
  return -EAGAIN;
}

static void strays(void) {
  pid_t attacker = ATTACKER({
    in_thread(tick, 0);
    for (int i = 0; i < 3; i++) MUST(as_stub((struct call){SYS_fork}, hide_the_child) == -EAGAIN);
    for (board->reached = 1;;) pause();
  });
  await_reached(attacker);
  long seen = -1;
  for (int i = 0; i < 50 && seen != board->heartbeat; i++, usleep(200000)) seen = board->heartbeat;
  MUST(seen == board->heartbeat && is_alive(attacker));
  MUST(kill(attacker, SIGKILL) == 0 && status_of(attacker) == SIGKILL);
}

// Stubs that stop answering.

static long stall(int turn, struct call order) { return board->reached = 1, sleep_on_the_host(), 0; }
static void stall_masked(void) { stall(0, (struct call){}); }

static void stalls(void) {
  static int word;
  const struct call calls[] = {
      mapping_of(read_only, PROT_READ),
      {SYS_munmap, {(long)board + PAGE, 1L << 32}},
      {SYS_fork},
      {SYS_futex, {(long)&word, FUTEX_WAKE_OP_PRIVATE, 1, 1, (long)&word, FUTEX_OP(FUTEX_OP_ADD, 1, 0, 0)}},
      {SYS_futex, {(long)&word, FUTEX_LOCK_PI_PRIVATE}},
  };
  for (int i = 0; i < COUNT(calls); i++) {
    pid_t attacker = ATTACKER(as_stub(calls[i], stall));
    await_reached(attacker);
    check_not_held_up(attacker);
  }
}

static void masks(void) {
  pid_t attacker = ATTACKER(mask_signals(stall_masked));
  await_reached(attacker);
  MUST(kill(attacker, SIGKILL) == 0);
  check_not_held_up(attacker);
}

// deadlines waits until the Sentry has lost patience with every attacker so far.
static void deadlines(void) {
  kill(-1, SIGKILL);
  while (wait(0) > 0) continue;
}

int main(void) {
  struct utsname system;
  if (uname(&system) || !strstr(system.release, "redoubt") || getpid() != 1) errx(2, "this program runs only as the first process of a sandbox");
  const struct {
    const char *name;
    void (*run)(void);
  } attacks[] = {{"conventions", conventions}, {"jumps", jumps},   {"scribbles", scribbles}, {"orders", orders},
                 {"strays", strays},           {"stalls", stalls}, {"masks", masks},         {"deadlines", deadlines}};
  settle_in();
  for (char name[32]; scanf("%31s", name) == 1;) {
    int i = 0;
    while (strcmp(attacks[i].name, name)) MUST(++i < COUNT(attacks));
    attacks[i].run();
    check_unharmed();
    dprintf(1, "ok\n");
  }
}
