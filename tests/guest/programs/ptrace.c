// One thread under a tracer: stops, signals, registers and memory.
#include "trace.h"
#include <elf.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <time.h>

static volatile int caught;
static void note(int sig) { caught = sig; }
__attribute__((noinline)) static int twice(int x) { __asm__ volatile(""); return 2 * x; }
static int (*volatile call_twice)(int) = twice;

TEST(requests_need_a_stopped_tracee) {
  pid_t child = IN_CHILD(for (;;) pause());
  FAILS(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
  FAILS(ptrace(PTRACE_ATTACH, getpid(), 0, 0), EPERM);
  FAILS(ptrace(PTRACE_SEIZE, child, 1, 0), EIO);
  FAILS(ptrace(PTRACE_SEIZE, child, 0, 1 << 19), EIO);
  OK(ptrace(PTRACE_SEIZE, child, 0, 0));
  FAILS(ptrace(PTRACE_ATTACH, child, 0, 0), EPERM);
  FAILS(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
  EQ(go(PTRACE_INTERRUPT, child, 0), EVENT(STOP));
  FAILS(ptrace(PTRACE_CONT, child, 0, 65), EIO);
  FAILS(ptrace(PTRACE_SETOPTIONS, child, 0, 1 << 19), EINVAL);
  FAILS(ptrace(0x5555, child, 0, 0), EIO);
  char line[32];
  sprintf(line, "TracerPid:\t%d\n", getpid());
  CHECK(strstr(proc_file(child, "status"), line) && strstr(proc_file(child, "status"), "t (tracing stop)"));
  EQ(go(PTRACE_KILL, child, 0), SIGKILL);
}

TEST(signals_are_withheld_passed_or_replaced) {
  pid_t child = TRACEE(0, signal(SIGUSR2, note); signal(SIGHUP, SIG_IGN); raise(SIGHUP); raise(SIGTERM); raise(SIGUSR1); _exit(caught));
  EQ(go(PTRACE_CONT, child, 0), STOPPED(SIGHUP));
  EQ(go(PTRACE_CONT, child, SIGHUP), STOPPED(SIGTERM));
  siginfo_t info;
  OK(ptrace(PTRACE_GETSIGINFO, child, 0, &info));
  CHECK(info.si_signo == SIGTERM && info.si_code == SI_TKILL && info.si_pid == child);
  OK(ptrace(PTRACE_CONT, child, 0, 0));
  OK(waitid(P_PID, child, &info, WEXITED));
  CHECK(info.si_code == CLD_TRAPPED && info.si_status == SIGUSR1);
  EQ(go(PTRACE_CONT, child, SIGUSR2), EXITED(SIGUSR2));
}

TEST(a_blocked_fault_reaches_the_tracer) {
  sigset_t all;
  sigfillset(&all);
  pid_t child = TRACEE(0, sigprocmask(SIG_BLOCK, &all, 0); *(volatile int *)8 = 1);
  EQ(go(PTRACE_CONT, child, 0), STOPPED(SIGSEGV));
  EQ(go(PTRACE_CONT, child, 0), STOPPED(SIGSEGV));
  EQ(go(PTRACE_CONT, child, SIGSEGV) & 0x7f, SIGSEGV);
}

TEST(masks_and_pending_signals) {
  pid_t child = TRACEE(0);
  uint64_t mask = 1ul << (SIGRTMIN - 1) | 1 << (SIGKILL - 1);
  OK(ptrace(PTRACE_SETSIGMASK, child, 8, &mask));
  OK(ptrace(PTRACE_GETSIGMASK, child, 8, &mask));
  EQ(mask, 1ul << (SIGRTMIN - 1));
  for (int i = 0; i < 3; i++) OK(sigqueue(child, SIGRTMIN, (union sigval){i}));
  siginfo_t infos[4];
  EQ(ptrace(PTRACE_PEEKSIGINFO, child, &(struct __ptrace_peeksiginfo_args){1, PTRACE_PEEKSIGINFO_SHARED, 4}, infos), 2);
  CHECK(infos[0].si_int == 1 && infos[1].si_int == 2);
  EQ(go(PTRACE_CONT, child, 0), EXITED(0));
}

TEST(syscalls_are_seen_changed_and_skipped) {
  pid_t child = TRACEE(PTRACE_O_TRACESYSGOOD, long a = syscall(SYS_close, -7), b = syscall(SYS_close, -7); _exit(a == getpid() && b == 42));
  struct __ptrace_syscall_info info;
  EQ(go(PTRACE_SYSCALL, child, 0), AT_SYSCALL);
  EQ(registers(child).rax, -ENOSYS);
  EQ(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof info, &info), 80);
  CHECK(info.op == PTRACE_SYSCALL_INFO_ENTRY && info.entry.nr == SYS_close && (int)info.entry.args[0] == -7);
  OK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.orig_rax), SYS_getpid));
  EQ(go(PTRACE_SYSCALL, child, 0), AT_SYSCALL);
  EQ(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof info, &info), 33);
  CHECK(info.op == PTRACE_SYSCALL_INFO_EXIT && info.exit.rval == child && !info.exit.is_error);
  EQ(go(PTRACE_SYSEMU, child, 0), AT_SYSCALL);
  OK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rax), 42));
  EQ(go(PTRACE_CONT, child, 0), EXITED(1));
}

TEST(a_breakpoint_and_a_step) {
  pid_t child = TRACEE(0, _exit(call_twice(1)));
  long code = ptrace(PTRACE_PEEKTEXT, child, twice, 0);
  EQ(code, *(long *)twice);
  OK(ptrace(PTRACE_POKETEXT, child, twice, (code & ~0xff) | 0xcc));
  EQ(go(PTRACE_CONT, child, 0), STOPPED(SIGTRAP));
  struct user_regs_struct r = registers(child);
  CHECK(r.rip == (long)twice + 1 && r.cs == 0x33 && r.orig_rax == -1);
  OK(ptrace(PTRACE_POKETEXT, child, twice, code));
  r.rip--, r.rdi = 21;
  OK(ptrace(PTRACE_SETREGS, child, 0, &r));
  EQ(go(PTRACE_SINGLESTEP, child, 0), STOPPED(SIGTRAP));
  r = registers(child);
  CHECK(r.rip > (long)twice && r.rip < (long)twice + 16 && !(r.eflags & 0x100));
  FAILS(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.fs_base), -4096L), EIO);
  FAILS(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.cs), 0x10), EIO);
  FAILS(ptrace(PTRACE_PEEKDATA, child, 8, 0), EIO);
  EQ(go(PTRACE_CONT, child, 0), EXITED(42));
}

TEST(steps_go_over_syscalls_and_into_handlers) {
  pid_t child = TRACEE(0, signal(SIGUSR1, note); kill(getpid(), SIGUSR1); _exit(caught));
  int status, syscalls = 0;
  for (long rip = registers(child).rip; (status = go(PTRACE_SINGLESTEP, child, 0)) == STOPPED(SIGTRAP); rip = registers(child).rip)
    if ((ptrace(PTRACE_PEEKTEXT, child, rip, 0) & 0xffff) == 0x050f) EQ(registers(child).rip, rip + 2), syscalls++;
  EQ(status, STOPPED(SIGUSR1));
  EQ(syscalls, 3);
  EQ(go(PTRACE_SINGLESTEP, child, SIGUSR1), STOPPED(SIGTRAP));
  EQ(registers(child).rip, note);
  while ((status = go(PTRACE_SINGLESTEP, child, 0)) == STOPPED(SIGTRAP)) {}
  EQ(status, EXITED(SIGUSR1));
}

#define DR(n) offsetof(struct user, u_debugreg[n])

TEST(debug_registers_break_and_watch) {
  static volatile int watched;
  pid_t child = TRACEE(0, watched = call_twice(3); _exit(watched));
  siginfo_t info;
  FAILS(ptrace(PTRACE_POKEUSER, child, DR(0), -4096L), EINVAL);
  FAILS(ptrace(PTRACE_POKEUSER, child, DR(4), 0), EIO);
  OK(ptrace(PTRACE_POKEUSER, child, DR(0), twice));
  OK(ptrace(PTRACE_POKEUSER, child, DR(1), &watched));
  OK(ptrace(PTRACE_POKEUSER, child, DR(7), 0xd00005L)); // execution of the first; 4-byte writes of the second
  EQ(go(PTRACE_CONT, child, 0), STOPPED(SIGTRAP));
  EQ(registers(child).rip, twice);
  EQ(ptrace(PTRACE_PEEKUSER, child, DR(6), 0) & 15, 1);
  EQ(go(PTRACE_CONT, child, 0), STOPPED(SIGTRAP));
  OK(ptrace(PTRACE_GETSIGINFO, child, 0, &info));
  EQ(info.si_code, TRAP_HWBKPT);
  EQ(ptrace(PTRACE_PEEKUSER, child, DR(6), 0) & 15, 2);
  EQ((int)ptrace(PTRACE_PEEKDATA, child, &watched, 0), 6);
  EQ(go(PTRACE_CONT, child, 0), EXITED(6));
}

TEST(vector_registers) {
  long value = 5;
  pid_t child = TRACEE(0, __asm__ volatile("movq %0, %%xmm3; int3; int3; movq %%xmm3, %0" : "+r"(value)::"xmm3"); _exit(value));
  EQ(go(PTRACE_CONT, child, 0), STOPPED(SIGTRAP));
  static union { struct user_fpregs_struct fp; char area[16384]; } state;
  OK(ptrace(PTRACE_GETFPREGS, child, 0, &state));
  EQ(state.fp.xmm_space[12]++, 5);
  OK(ptrace(PTRACE_SETFPREGS, child, 0, &state));
  EQ(go(PTRACE_CONT, child, 0), STOPPED(SIGTRAP));
  struct iovec whole = {&state, sizeof state};
  OK(ptrace(PTRACE_GETREGSET, child, NT_X86_XSTATE, &whole));
  CHECK(whole.iov_len >= 576 && whole.iov_len < sizeof state && (state.area[464] & 3) == 3);
  EQ(state.fp.xmm_space[12]++, 6);
  OK(ptrace(PTRACE_SETREGSET, child, NT_X86_XSTATE, &whole));
  state.fp.mxcsr = -1;
  FAILS(ptrace(PTRACE_SETFPREGS, child, 0, &state), EINVAL);
  EQ(go(PTRACE_CONT, child, 0), EXITED(7));
}

// The syscall is hot before the tracer comes, so a platform may have patched it.
TEST(a_function_is_called_in_the_middle_of_a_hot_syscall) {
  int to[2], from[2];
  char byte;
  OK(pipe(to)), OK(pipe(from));
  pid_t child = IN_CHILD(for (int i = 0; i < 200; i++) read(-1, &byte, 1); EQ(write(from[1], "", 1), 1); EQ(read(to[0], &byte, 1), 1); _exit(byte));
  EQ(read(from[0], &byte, 1), 1);
  await_state(child, 'S');
  char line[32];
  CHECK(!strncmp(proc_file(child, "syscall"), line, sprintf(line, "0 0x%x ", to[0])));
  EQ(go(PTRACE_ATTACH, child, 0), STOPPED(SIGSTOP));
  struct user_regs_struct saved = registers(child), r = saved;
  CHECK(saved.rax == -512 && saved.orig_rax == SYS_read);
  EQ(ptrace(PTRACE_PEEKTEXT, child, saved.rip - 2, 0) & 0xffff, 0x050f);
  r.rip = (long)twice, r.rdi = 4, r.orig_rax = -1, r.rsp -= 256;
  OK(ptrace(PTRACE_POKEDATA, child, r.rsp, 0));
  OK(ptrace(PTRACE_SETREGS, child, 0, &r));
  EQ(go(PTRACE_CONT, child, 0), STOPPED(SIGSEGV));
  EQ(registers(child).rax, 8);
  OK(ptrace(PTRACE_SETREGS, child, 0, &saved));
  OK(ptrace(PTRACE_DETACH, child, 0, 0));
  EQ(write(to[1], "\x09", 1), 1);
  EQ(next(child), EXITED(9));
}

TEST(a_job_stops_under_a_tracer_and_stays_stopped_after_it) {
  pid_t child = TRACEE(0, raise(SIGSTOP); raise(SIGUSR1));
  siginfo_t info;
  EQ(go(PTRACE_CONT, child, 0), STOPPED(SIGSTOP));
  EQ(go(PTRACE_CONT, child, SIGSTOP), STOPPED(SIGSTOP));
  FAILS(ptrace(PTRACE_GETSIGINFO, child, 0, &info), EINVAL);
  EQ(go(PTRACE_CONT, child, 0), STOPPED(SIGUSR1));
  OK(ptrace(PTRACE_DETACH, child, 0, 0));
  await_state(child, 'T');
  OK(kill(child, SIGCONT));
  EQ(next(child), EXITED(0));
}

TEST(listening_lasts_until_the_job_continues) {
  pid_t child = IN_CHILD(raise(SIGSTOP));
  EQ(waitpid(child, 0, WUNTRACED), child);
  EQ(go(PTRACE_SEIZE, child, 0), STOPPED(PTRACE_EVENT_STOP << 8 | SIGSTOP));
  OK(ptrace(PTRACE_LISTEN, child, 0, 0));
  FAILS(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
  EQ(waitpid(child, 0, WNOHANG), 0);
  EQ(go(PTRACE_INTERRUPT, child, 0), STOPPED(PTRACE_EVENT_STOP << 8 | SIGSTOP));
  OK(ptrace(PTRACE_LISTEN, child, 0, 0));
  OK(kill(child, SIGCONT));
  EQ(next(child), EVENT(STOP));
  EQ(go(PTRACE_CONT, child, 0), STOPPED(SIGCONT));
  FAILS(ptrace(PTRACE_LISTEN, child, 0, 0), EIO);
  EQ(go(PTRACE_CONT, child, SIGCONT), EXITED(0));
}

TEST(memory_is_copied_and_forced) {
  char *hidden = OK(mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)), text[8] = "", path[32];
  char *shared = OK(mmap(0, 4096, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  strcpy(hidden + 4094, "abcd");
  OK(mprotect(hidden + 4096, 4096, PROT_NONE));
  pid_t child = IN_CHILD(while (!*(volatile char *)hidden) {} OK(mprotect(hidden, 8192, PROT_READ)); STREQ(hidden + 4094, "aXYd"));
  EQ(process_vm_readv(child, &(struct iovec){text, 4}, 1, &(struct iovec){hidden + 4094, 4}, 1, 0), 2);
  FAILS(process_vm_readv(child, &(struct iovec){text, 1}, 1, &(struct iovec){hidden + 4096, 1}, 1, 0), EFAULT);
  FAILS(process_vm_readv(child, &(struct iovec){text, 1}, 1, &(struct iovec){hidden, 1}, 1, 1), EINVAL);
  sprintf(path, "/proc/%d/mem", child);
  int fd = OK(open(path, O_RDWR));
  OK(lseek(fd, (long)hidden + 4094, SEEK_SET));
  EQ(read(fd, text, 4), 4);
  STREQ(text, "abcd");
  EQ(lseek(fd, 0, SEEK_CUR), hidden + 4098);
  EQ(pwrite(fd, "XY", 2, (long)hidden + 4095), 2);
  FAILS(pwrite(fd, "X", 1, (long)shared), EIO);
  FAILS(pread(fd, text, 1, 8), EIO);
  EQ(process_vm_writev(child, &(struct iovec){"!", 1}, 1, &(struct iovec){hidden, 1}, 1, 0), 1);
  EQ(next(child), EXITED(0));
  EQ(pread(fd, text, 1, (long)hidden), 0);
}

TEST(an_undumpable_process_is_closed_to_its_user) {
  if (getuid() == 0) OK(setresgid(65534, 65534, 65534)), OK(setresuid(65534, 65534, 65534));
  OK(prctl(PR_SET_DUMPABLE, 0));
  pid_t child = IN_CHILD(pause());
  char byte;
  FAILS(ptrace(PTRACE_ATTACH, child, 0, 0), EPERM);
  FAILS(process_vm_readv(child, &(struct iovec){&byte, 1}, 1, &(struct iovec){&byte, 1}, 1, 0), EPERM);
  OK(kill(child, SIGKILL));
  child = TRACEE(0);
  FAILS(ptrace(PTRACE_PEEKDATA, child, &byte, 0), EIO);
  EQ(go(PTRACE_CONT, child, 0), EXITED(0));
}
