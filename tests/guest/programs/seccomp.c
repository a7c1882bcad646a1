// Seccomp in the guest: modes, verdicts, threads, tracers and supervisors.
#include "trace.h"
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(verdict) BPF_STMT(BPF_RET, verdict)
#define INSTALL(flags, ...)                                                                                        \
  ({                                                                                                               \
    struct sock_filter code_[] = {__VA_ARGS__};                                                                    \
    syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &(struct sock_fprog){sizeof code_ / sizeof *code_, code_}); \
  })

// judge gives getppid a verdict if its first argument is 1.
static long judge(int flags, uint32_t verdict) {
  OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  OK(setrlimit(RLIMIT_CORE, &(struct rlimit){}));
  return INSTALL(flags, LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getppid, 0, 3), LOAD(args), BPF_JUMP(BPF_JMP | BPF_JEQ, 1, 0, 1),
                 RETURN(verdict), RETURN(SECCOMP_RET_ALLOW));
}

static long judged(void) { return syscall(SYS_getppid, 1); }
static void *judged_thread(void *unused) { return (void *)judged(); }

TEST(strict_mode) {
  EQ(wait_for(IN_CHILD(OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT)); syscall(SYS_exit, write(1, "", 0) + 3))), EXITED(3));
  EQ(wait_for(IN_CHILD(OK(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 0, 0)); getppid())), SIGKILL);
}

TEST(bad_programs_are_refused) {
  if (getuid() == 0) OK(setuid(65534));
  if (!prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)) FAILS(INSTALL(0, RETURN(SECCOMP_RET_ALLOW)), EACCES);
  OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  FAILS(INSTALL(1 << 20, RETURN(0)), EINVAL);
  FAILS(INSTALL(0, LOAD(nr)), EINVAL);
  FAILS(INSTALL(0, BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 64), RETURN(0)), EINVAL);
  FAILS(INSTALL(0, BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0), RETURN(0)), EINVAL);
  FAILS(INSTALL(0, BPF_STMT(BPF_ALU | BPF_DIV, 0), RETURN(0)), EINVAL);
  FAILS(INSTALL(0, BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 1, 0), RETURN(0)), EINVAL);
  FAILS(INSTALL(0, BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 1, 0), BPF_STMT(BPF_ST, 2), BPF_STMT(BPF_LD | BPF_MEM, 2), RETURN(0)), EINVAL);
  OK(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &(uint32_t){SECCOMP_RET_LOG}));
  FAILS(syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &(uint32_t){1}), EOPNOTSUPP);
  // Each filter judges the call that adds the next, so long ones come first.
  while (INSTALL(0, [0 ... 999] = RETURN(SECCOMP_RET_ALLOW)) == 0) {}
  EQ(errno, ENOMEM);
  while (INSTALL(0, RETURN(SECCOMP_RET_ALLOW)) == 0) {}
  EQ(errno, ENOMEM);
}

TEST(the_strictest_and_then_the_newest_verdict_wins) {
  OK(judge(0, SECCOMP_RET_ERRNO | E2BIG));
  for (int i = 0; i < 100; i++) OK(syscall(SYS_getppid, 0));
  FAILS(judged(), E2BIG);
  OK(judge(0, SECCOMP_RET_ERRNO | EDOM));
  OK(judge(0, SECCOMP_RET_LOG));
  EQ(wait_for(IN_CHILD(FAILS(judged(), EDOM))), 0);
  EQ(prctl(PR_GET_SECCOMP), SECCOMP_MODE_FILTER);
  CHECK(strstr(proc_file(getpid(), "status"), "Seccomp:\t2\n"));
  FAILS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT), EINVAL);
}

static void emulate(int sig, siginfo_t *info, void *context) {
  greg_t *r = ((ucontext_t *)context)->uc_mcontext.gregs;
  CHECK(info->si_code == 1 && info->si_errno == 9 && info->si_syscall == SYS_getppid && info->si_arch == AUDIT_ARCH_X86_64);
  CHECK(r[REG_RAX] == SYS_getppid && r[REG_RIP] == (long)info->si_call_addr);
  r[REG_RAX] = 77;
}

TEST(a_trap_lets_a_handler_answer) {
  OK(judge(0, SECCOMP_RET_TRAP | 9));
  EQ(wait_for(IN_CHILD(signal(SIGSYS, SIG_IGN); judged())), SIGSYS);
  OK(sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = emulate, .sa_flags = SA_SIGINFO}, 0));
  for (int i = 0; i < 100; i++) EQ(judged(), 77);
}

static void judge_in_a_thread(uint32_t verdict) {
  pthread_t thread;
  OK(judge(0, verdict));
  EQ(pthread_create(&thread, 0, judged_thread, 0), 0);
  EQ(pthread_join(thread, 0), 0);
}

TEST(a_thread_or_its_process_is_killed) {
  EQ(wait_for(IN_CHILD(judge_in_a_thread(SECCOMP_RET_KILL_THREAD))), 0);
  EQ(wait_for(IN_CHILD(judge_in_a_thread(SECCOMP_RET_KILL_PROCESS))), SIGSYS);
  EQ(wait_for(IN_CHILD(judge_in_a_thread(0x12340000))), SIGSYS);
  EQ(wait_for(IN_CHILD(OK(judge(0, SECCOMP_RET_KILL_THREAD)); judged())), SIGSYS);
}

static pthread_barrier_t turn;

static void *sibling(void *tid) {
  *(pid_t *)tid = gettid();
  pthread_barrier_wait(&turn), pthread_barrier_wait(&turn);
  FAILS(judged(), EDOM);
  EQ(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
  OK(judge(0, SECCOMP_RET_LOG));
  pthread_barrier_wait(&turn), pthread_barrier_wait(&turn);
  return 0;
}

TEST(threads_are_synchronised_unless_one_has_diverged) {
  pthread_t thread;
  pid_t tid;
  pthread_barrier_init(&turn, 0, 2);
  EQ(pthread_create(&thread, 0, sibling, &tid), 0);
  pthread_barrier_wait(&turn);
  EQ(judge(SECCOMP_FILTER_FLAG_TSYNC, SECCOMP_RET_ERRNO | EDOM), 0);
  pthread_barrier_wait(&turn), pthread_barrier_wait(&turn);
  EQ(judge(SECCOMP_FILTER_FLAG_TSYNC, SECCOMP_RET_LOG), tid);
  FAILS(judge(SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH, SECCOMP_RET_LOG), ESRCH);
}

TEST(a_tracer_answers) {
  OK(judge(0, SECCOMP_RET_TRACE | 12));
  FAILS(judged(), ENOSYS);
  pid_t child = TRACEE(PTRACE_O_TRACESECCOMP, EQ(judged(), 55); EQ(judged(), syscall(SYS_getppid, 0)));
  EQ(go(PTRACE_CONT, child, 0), EVENT(SECCOMP));
  EQ(message(child), 12);
  struct user_regs_struct r = registers(child);
  r.orig_rax = -1, r.rax = 55;
  OK(ptrace(PTRACE_SETREGS, child, 0, &r));
  EQ(go(PTRACE_CONT, child, 0), EVENT(SECCOMP));
  EQ(go(PTRACE_CONT, child, 0), 0);
}

static struct seccomp_notif receive(int listener) {
  struct seccomp_notif notice = {};
  OK(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice));
  return notice;
}

TEST(a_supervisor_answers) {
  int listener = OK(judge(SECCOMP_FILTER_FLAG_NEW_LISTENER, SECCOMP_RET_USER_NOTIF));
  FAILS(judge(SECCOMP_FILTER_FLAG_NEW_LISTENER, SECCOMP_RET_USER_NOTIF), EBUSY);
  pid_t child = IN_CHILD(close(listener); FAILS(judged(), EDOM); EQ(judged(), syscall(SYS_getppid, 0)); EQ(judged(), 33);
                         EQ(fcntl(33, F_GETFD), FD_CLOEXEC); FAILS(judged(), ENOSYS));
  EQ(poll(&(struct pollfd){listener, POLLIN}, 1, -1), 1);
  struct seccomp_notif notice = receive(listener);
  CHECK(notice.pid == child && notice.data.nr == SYS_getppid && notice.data.args[0] == 1);
  OK(ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &notice.id));
  OK(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){notice.id, .error = -EDOM}));
  FAILS(ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &notice.id), ENOENT);
  OK(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &(struct seccomp_notif_resp){receive(listener).id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE}));
  struct seccomp_notif_addfd add = {receive(listener).id, SECCOMP_ADDFD_FLAG_SETFD | SECCOMP_ADDFD_FLAG_SEND, 1, 33, O_CLOEXEC};
  static struct { struct seccomp_notif_addfd known; char rest[4096]; } longer = {.rest = {1}};
  longer.known = add;
#define ADDFD_OF_SIZE(size) _IOC(_IOC_WRITE, SECCOMP_IOC_MAGIC, _IOC_NR(SECCOMP_IOCTL_NOTIF_ADDFD), size)
  FAILS(ioctl(listener, ADDFD_OF_SIZE(sizeof add - 1), &longer), EINVAL);
  FAILS(ioctl(listener, ADDFD_OF_SIZE(4095), &longer), E2BIG);
  FAILS(ioctl(listener, ADDFD_OF_SIZE(4096), &longer), EINVAL);
  EQ(ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &add), 33);
  receive(listener);
  OK(close(listener));
  EQ(wait_for(child), 0);
}
