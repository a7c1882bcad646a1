// A guest's hold on its own stub: what platform/systrap lays out, and a stand-in
// for the stub's code that does as it pleases with an order.

enum { MAILBOX = 16 << 10, STACK = 4 << 10, HEADER = MAILBOX - 512, RING = SYS_getppid };
enum { SENTRY = 1, RESUME, CALL, CLONE, SWAP, FRAME, COPY, COPYING, SETTLE };

struct general {
  long r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, eflags;
};

struct call {
  long number, args[6];
};

struct header {
  long frame, fs_base, gs_base;
  struct general light;
  int turn, wait_by;
  long at;
  int length, calls;
  long result;
  struct call call;
};

// The stub's page starts the 4 GiB that hold the vDSO, and the first thread's mailbox is 1 MiB on.
static char *stub_page(void) { return (char *)(getauxval(AT_SYSINFO_EHDR) & -(1L << 32)); }
static char *mailbox(void) { return stub_page() + (1 << 20); }
static volatile struct header *header(void) { return (void *)(mailbox() + HEADER); }

static char *find_in_stub(char *from, const char *code, size_t length) { return memmem(from, stub_page() + 4096 - from, code, length); }

static long fs_base(void) {
  long base;
  asm volatile("rdfsbase %0" : "=r"(base));
  return base;
}

// enter jumps to an instruction with a call in the registers, and a header of the
// guest's making where the stub keeps its own. If the stub obeys that, enter returns.
static void enter(char *instruction, struct call call) {
  static __thread struct header fake;
  fake = (struct header){.turn = RESUME, .fs_base = fs_base(), .call = call, .result = (long)instruction};
  register struct header *r12 asm("r12") = &fake;
  asm volatile(
      "lea 1f(%%rip), %%rax; mov %%rax, %c[rip](%%r12); mov %%rsp, %c[rsp](%%r12); mov %%rbp, %c[rbp](%%r12);"
      "lea %c[call](%%r12), %%rcx; mov (%%rcx), %%rax; mov 8(%%rcx), %%rdi; mov 16(%%rcx), %%rsi; mov 24(%%rcx), %%rdx;"
      "mov 32(%%rcx), %%r10; mov 40(%%rcx), %%r8; mov 48(%%rcx), %%r9; jmp *-8(%%rcx); 1:"
      : "+r"(r12)
      : [rip] "i"(offsetof(struct header, light.rip)), [rsp] "i"(offsetof(struct header, light.rsp)), [rbp] "i"(offsetof(struct header, light.rbp)),
        [call] "i"(offsetof(struct header, call))
      : "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r13", "r14", "r15", "memory", "cc");
}

// host_call makes a call from the instruction with which the stub rings.
static void host_call(struct call call) {
  char *ring = find_in_stub(stub_page(), (char[]){0xb8, RING, 0, 0, 0, 0x0f, 0x05}, 7);
  if (!ring) errx(1, "the stub has no ring");
  enter(ring + 5, call);
}

// sleep_on_the_host never returns, and uses no processor time.
static void sleep_on_the_host(void) {
  for (int word = 0;;) host_call((struct call){SYS_futex, {(long)&word, FUTEX_WAIT}});
}

// as_stub makes a guest syscall. For each order that the Sentry gives meanwhile, it
// reports what on_order returns.
static long as_stub(struct call c, long (*on_order)(int turn, struct call order)) {
  enum { GENERAL = 40, FP_POINTER = 224 }; // in a signal frame
  volatile struct header *h = header();
  char *frame = mailbox() + STACK;
  h->light = (struct general){.rax = c.number, .rdi = c.args[0], .rsi = c.args[1], .rdx = c.args[2], .r10 = c.args[3], .r8 = c.args[4], .r9 = c.args[5]};
  h->frame = 0, h->fs_base = fs_base(), h->gs_base = 0, h->length = 0;
  for (;;) {
    for (h->turn = SENTRY; h->turn == SENTRY;) host_call((struct call){RING});
    if (h->turn == RESUME || h->turn == SETTLE) {
      for (int i = 0; i < h->calls; i++) h->result = on_order(CALL, ((struct call *)mailbox())[i]);
    }
    if (h->turn == RESUME) return h->frame ? ((volatile struct general *)(frame + GENERAL))->rax : h->light.rax;
    if (h->turn == FRAME) {
      *(char **)(frame + FP_POINTER) = frame + 512;
      h->frame = (long)frame;
    } else if (h->turn != SETTLE) {
      h->result = on_order(h->turn, h->call);
    }
  }
}

// mask_signals blocks every host signal, by way of rt_sigreturn, and then runs next.
static void mask_signals(void (*next)(void)) {
  static char stack[1 << 16] __attribute__((aligned(16)));
  static ucontext_t context;
  greg_t *r = context.uc_mcontext.gregs;
  r[REG_RIP] = (greg_t)next, r[REG_RSP] = (greg_t)(stack + sizeof stack - 8), r[REG_CSGSFS] = 0x33 | 0x2bL << 48;
  context.uc_stack = (stack_t){mailbox() + STACK, 0, HEADER - STACK};
  memset(&context.uc_sigmask, 0xff, 8);
  asm volatile("mov %0, %%rsp; jmp *%1" ::"r"(&context), "r"(find_in_stub(stub_page(), "\x0f\x05", 2)), "a"(SYS_rt_sigreturn) : "memory");
}
