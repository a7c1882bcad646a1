// What a handler finds on its stack, faults, and alternate stacks.
#include "check.h"
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <ucontext.h>

#define AUTODISARM ((int)(1U << 31))

static siginfo_t info;
static ucontext_t context;
static sigjmp_buf escape;
static volatile sig_atomic_t calls;
static char alternate[1 << 16];

static void catch(int sig, void (*handler)(int, siginfo_t *, void *), int flags) {
  OK(sigaction(sig, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags}, NULL));
}

static void record_and_escape(int sig, siginfo_t *i, void *c) {
  info = *i;
  memcpy(&context, c, __builtin_offsetof(ucontext_t, uc_sigmask));
  siglongjmp(escape, 1);
}

#define FAULT(sig, statement)                     \
  ({                                              \
    catch(sig, record_and_escape, SA_ONSTACK);    \
    if (!sigsetjmp(escape, 1)) {                  \
      statement;                                  \
      FAIL("%s did not fault", #statement);       \
    }                                             \
  })

#define DIES_OF(sig, ...) EQ(wait_for(IN_CHILD(setrlimit(RLIMIT_CORE, &(struct rlimit){}); __VA_ARGS__)) & 0x7f, sig)

TEST(a_page_fault_is_described) {
  volatile char *page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  greg_t *r = context.uc_mcontext.gregs;
  FAULT(SIGSEGV, page[5] = 1);
  EQ(info.si_code, SEGV_ACCERR), EQ(info.si_addr, page + 5);
  EQ(r[REG_TRAPNO], 14), EQ(r[REG_CR2], page + 5), EQ(r[REG_ERR] & 6, 6);
  OK(munmap((void *)page, 4096));
  FAULT(SIGSEGV, (void)page[9]);
  EQ(info.si_code, SEGV_MAPERR), EQ(info.si_addr, page + 9), EQ(r[REG_ERR] & 6, 4);
}

TEST(other_exceptions_are_described) {
  greg_t *r = context.uc_mcontext.gregs;
  FAULT(SIGILL, __asm__ volatile("ud2"));
  EQ(info.si_code, ILL_ILLOPN), EQ(info.si_addr, r[REG_RIP]), EQ(r[REG_TRAPNO], 6);
  FAULT(SIGFPE, __asm__ volatile("xor %%ecx, %%ecx; div %%ecx" ::: "rax", "rcx", "rdx"));
  EQ(info.si_code, FPE_INTDIV), EQ(r[REG_TRAPNO], 0);
  FAULT(SIGTRAP, __asm__ volatile("int3"));
  EQ(info.si_code, SI_KERNEL), EQ(r[REG_TRAPNO], 3);
  FAULT(SIGSEGV, __asm__ volatile("hlt"));
  EQ(info.si_code, SI_KERNEL), EQ(r[REG_TRAPNO], 13);
}

TEST(a_fault_cannot_be_blocked_or_ignored) {
  sigset_t all;
  sigfillset(&all);
  DIES_OF(SIGILL, signal(SIGILL, SIG_IGN); __builtin_trap());
  DIES_OF(SIGILL, catch(SIGILL, record_and_escape, 0); sigprocmask(SIG_BLOCK, &all, NULL); __builtin_trap());
}

static void edit_context(int sig, siginfo_t *i, void *c) {
  ucontext_t *u = c;
  u->uc_mcontext.gregs[REG_RIP] += 2;
  u->uc_mcontext.gregs[REG_RAX] = -512; // a restart code is just a value here
  u->uc_mcontext.fpregs->_xmm[3].element[0] += 1;
  sigaddset(&u->uc_sigmask, SIGUSR2);
}

TEST(a_handler_can_edit_the_context) {
  long rax;
  int lane = 41;
  catch(SIGILL, edit_context, 0);
  __asm__ volatile("movd %1, %%xmm3; ud2; movd %%xmm3, %1" : "=&a"(rax), "+r"(lane) : : "xmm3");
  EQ(rax, -512), EQ(lane, 42);
  sigset_t mask;
  OK(sigprocmask(SIG_BLOCK, NULL, &mask));
  EQ(sigismember(&mask, SIGUSR2), 1);
}

static void spoil_vectors(int sig, siginfo_t *i, void *c) {
  EQ(__builtin_ia32_stmxcsr(), 0x1f80);
  EQ(__builtin_ia32_readeflags_u64() & 0x400, 0);
  EQ((uintptr_t)__builtin_frame_address(0) % 16, 0);
  __asm__ volatile("vpcmpeqd %%ymm5, %%ymm5, %%ymm5" ::: "xmm5");
  calls++;
}

TEST(vectors_flags_and_the_red_zone_survive_handlers) {
  uint64_t in[4] = {1, 2, 3, 4}, out[4], below, flags;
  catch(SIGALRM, spoil_vectors, 0);
  __builtin_ia32_ldmxcsr(0x7f80);
  OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL));
  __asm__ volatile("vmovdqu %3, %%ymm5; movq $77, -128(%%rsp); std\n"
                   "1: cmpl $10, %4; jl 1b\n"
                   "mov -128(%%rsp), %1; vmovdqu %%ymm5, %0; pushf; pop %2; cld"
                   : "=m"(out), "=&r"(below), "=&r"(flags) : "m"(in), "m"(calls) : "xmm5", "cc");
  EQ(memcmp(in, out, sizeof in), 0), EQ(below, 77), EQ(flags & 0x400, 0x400);
  EQ(__builtin_ia32_stmxcsr(), 0x7f80);
}

static void spoil_mxcsr(int sig, siginfo_t *i, void *c) { ((ucontext_t *)c)->uc_mcontext.fpregs->mxcsr = -1; }
static void spoil_pointer(int sig, siginfo_t *i, void *c) { ((ucontext_t *)c)->uc_mcontext.fpregs = (void *)64; }
static void spoil_rip(int sig, siginfo_t *i, void *c) { ((ucontext_t *)c)->uc_mcontext.gregs[REG_RIP] = 1UL << 60; }

TEST(a_bad_frame_is_fatal) {
  DIES_OF(SIGSEGV, catch(SIGUSR1, spoil_mxcsr, 0); raise(SIGUSR1));
  DIES_OF(SIGSEGV, catch(SIGUSR1, spoil_pointer, 0); raise(SIGUSR1));
  DIES_OF(SIGSEGV, catch(SIGUSR1, spoil_rip, 0); raise(SIGUSR1));
  DIES_OF(SIGSEGV, __asm__ volatile("mov $64, %rsp; mov $15, %eax; syscall"));
}

TEST(a_handler_with_no_stack_is_fatal) {
  DIES_OF(SIGSEGV, catch(SIGILL, record_and_escape, 0); catch(SIGSEGV, record_and_escape, 0); __asm__ volatile("mov $4096, %rsp; ud2"));
}

TEST(an_alternate_stack_catches_a_lost_stack) {
  OK(sigaltstack(&(stack_t){alternate, 0, sizeof alternate}, NULL));
  FAULT(SIGSEGV, __asm__ volatile("mov $4096, %rsp; push %rax"));
  EQ(info.si_addr, 4088), EQ(context.uc_stack.ss_sp, alternate), EQ(context.uc_stack.ss_size, sizeof alternate);
}

static stack_t stack_in_handler;
static int change_in_handler;

static void look_at_stack(int sig, siginfo_t *i, void *c) {
  char *here = __builtin_frame_address(0);
  calls += here > alternate && here < alternate + sizeof alternate;
  sigaltstack(NULL, &stack_in_handler);
  change_in_handler = sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) ? errno : 0;
}

TEST(sigaltstack_follows_its_rules) {
  stack_t now;
  OK(sigaltstack(NULL, &now)), EQ(now.ss_flags, SS_DISABLE);
  FAILS(sigaltstack(&(stack_t){alternate, 0, 100}, NULL), ENOMEM);
  FAILS(sigaltstack(&(stack_t){alternate, 8, sizeof alternate}, NULL), EINVAL);
  OK(sigaltstack(&(stack_t){alternate, 0, sizeof alternate}, NULL));
  catch(SIGUSR1, look_at_stack, SA_ONSTACK), raise(SIGUSR1);
  EQ(calls, 1), EQ(stack_in_handler.ss_flags, SS_ONSTACK), EQ(change_in_handler, EPERM);

  // The return from a handler puts back the stack that it disabled.
  catch(SIGUSR1, look_at_stack, 0), raise(SIGUSR1);
  EQ(calls, 1), EQ(stack_in_handler.ss_flags, 0), EQ(change_in_handler, 0);
  EQ(wait_for(IN_CHILD(OK(sigaltstack(NULL, &now)); EQ(now.ss_sp, alternate))), 0);
}

TEST(a_stack_can_disarm_itself) {
  stack_t now;
  OK(sigaltstack(&(stack_t){alternate, AUTODISARM, sizeof alternate}, NULL));
  catch(SIGUSR1, look_at_stack, SA_ONSTACK), raise(SIGUSR1);
  EQ(calls, 1), EQ(stack_in_handler.ss_flags, SS_DISABLE), EQ(change_in_handler, 0);
  OK(sigaltstack(NULL, &now)), EQ(now.ss_flags, AUTODISARM), EQ(now.ss_sp, alternate);
}

static void raise_again(int sig, siginfo_t *i, void *c) { raise(sig); }

TEST(overflowing_the_alternate_stack_is_fatal) {
  OK(sigaltstack(&(stack_t){alternate + sizeof alternate / 2, 0, sizeof alternate / 2}, NULL));
  DIES_OF(SIGSEGV, catch(SIGUSR1, raise_again, SA_ONSTACK | SA_NODEFER); raise(SIGUSR1));
}
