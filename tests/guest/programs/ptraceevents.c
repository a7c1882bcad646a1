// Families under a tracer: fork, threads, exec and exit.
#include "trace.h"
#include <sys/sendfile.h>

static void *leave(void *code) { syscall(SYS_exit, code); return 0; }
static void *idle(void *unused) { while (pause()) {} return 0; }
static void *become_true(void *unused) { execl("/bin/true", "true", NULL); _exit(1); }

static void start(void *(*body)(void *), long argument) {
  pthread_t thread;
  EQ(pthread_create(&thread, 0, body, (void *)argument), 0);
}

// adopt follows a tracee through making a thread, which it returns still stopped.
static pid_t adopt(pid_t child) {
  EQ(go(PTRACE_CONT, child, 0), EVENT(CLONE));
  pid_t thread = message(child);
  EQ(next(thread), STOPPED(SIGSTOP));
  return thread;
}

TEST(the_tracer_reaps_before_the_parent) {
  pid_t child = TRACEE(PTRACE_O_TRACEFORK, _exit(wait_for(IN_CHILD(_exit(3))) >> 8));
  EQ(go(PTRACE_CONT, child, 0), EVENT(FORK));
  pid_t grandchild = message(child);
  EQ(next(grandchild), STOPPED(SIGSTOP));
  OK(ptrace(PTRACE_CONT, child, 0, 0));
  OK(ptrace(PTRACE_CONT, grandchild, 0, 0));
  await_state(grandchild, 'Z');
  await_state(child, 'S');
  EQ(waitpid(child, 0, WNOHANG), 0);
  EQ(next(grandchild), EXITED(3));
  EQ(next(child), STOPPED(SIGCHLD));
  EQ(go(PTRACE_CONT, child, 0), EXITED(3));
  FAILS(wait(0), ECHILD);
}

TEST(vfork_has_two_events) {
  pid_t child = TRACEE(PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE, if (vfork() == 0) _exit(4));
  EQ(go(PTRACE_CONT, child, 0), EVENT(VFORK));
  pid_t grandchild = message(child);
  EQ(next(grandchild), STOPPED(SIGSTOP));
  OK(ptrace(PTRACE_CONT, grandchild, 0, 0));
  EQ(go(PTRACE_CONT, child, 0), EVENT(VFORK_DONE));
  EQ(message(child), grandchild);
  EQ(go(PTRACE_CONT, child, 0), EXITED(0));
  EQ(next(grandchild), EXITED(4));
}

TEST(a_thread_is_a_zombie_and_its_leader_comes_last) {
  pid_t child = TRACEE(PTRACE_O_TRACECLONE, start(leave, 5); start(idle, 0); _exit(6));
  pid_t first = adopt(child);
  EQ(go(PTRACE_CONT, first, 0), EXITED(5));
  pid_t second = adopt(child);
  OK(ptrace(PTRACE_CONT, child, 0, 0));
  await_state(child, 'Z');
  EQ(waitpid(child, 0, WNOHANG), 0);
  EQ(next(second), EXITED(6));
  EQ(next(child), EXITED(6));
}

TEST(exec_traps_or_is_an_event) {
  pid_t child = TRACEE(0, become_true(0));
  EQ(go(PTRACE_CONT, child, 0), STOPPED(SIGTRAP));
  EQ(registers(child).cs, 0x33);
  EQ(go(PTRACE_CONT, child, 0), EXITED(0));

  child = TRACEE(PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD, start(become_true, 0); idle(0));
  pid_t thread = adopt(child);
  OK(ptrace(PTRACE_CONT, child, 0, 0));
  await_state(child, 'S');
  OK(ptrace(PTRACE_CONT, thread, 0, 0));
  await_state(child, 't');
  FAILS(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
  EQ(next(child), EVENT(EXEC));
  EQ(message(child), thread);
  FAILS(waitpid(thread, 0, __WALL), ECHILD);
  EQ(go(PTRACE_SYSCALL, child, 0), AT_SYSCALL);
  CHECK(registers(child).orig_rax == SYS_execve && registers(child).rax == 0);
  EQ(go(PTRACE_CONT, child, 0), EXITED(0));
}

TEST(an_exit_stops_with_memory_intact) {
  static volatile long last_word;
  pid_t child = TRACEE(PTRACE_O_TRACEEXIT, last_word = 99; _exit(7));
  EQ(go(PTRACE_CONT, child, 0), EVENT(EXIT));
  EQ(message(child), EXITED(7));
  EQ(ptrace(PTRACE_PEEKDATA, child, &last_word, 0), 99);
  EQ(go(PTRACE_CONT, child, 0), EXITED(7));

  child = TRACEE(PTRACE_O_TRACEEXIT);
  OK(kill(child, SIGKILL));
  EQ(next(child), EVENT(EXIT));
  EQ(go(PTRACE_CONT, child, 0), SIGKILL);
}

TEST(a_tracer_that_exits_lets_go_or_kills) {
  pid_t child = IN_CHILD(idle(0));
  EQ(wait_for(IN_CHILD(EQ(go(PTRACE_ATTACH, child, 0), STOPPED(SIGSTOP)))), 0);
  await_state(child, 'S');
  CHECK(strstr(proc_file(child, "status"), "TracerPid:\t0\n"));
  // The next tracer does not inherit a stop at the end of this syscall.
  EQ(wait_for(IN_CHILD(go(PTRACE_ATTACH, child, 0); go(PTRACE_SYSCALL, child, 0); OK(ptrace(PTRACE_SYSCALL, child, 0, 0)); await_state(child, 'S'))), 0);
  EQ(wait_for(IN_CHILD(EQ(go(PTRACE_ATTACH, child, 0), STOPPED(SIGSTOP)))), 0);
  EQ(wait_for(IN_CHILD(OK(ptrace(PTRACE_SEIZE, child, 0, PTRACE_O_EXITKILL)))), 0);
  EQ(wait_for(child), SIGKILL);
}

TEST(a_traced_program_gains_no_privilege) {
  if (getuid() != 0) return;
  int to = OK(open("id", O_WRONLY | O_CREAT, 0755)), from = OK(open("/bin/true", O_RDONLY));
  while (OK(sendfile(to, from, 0, 1 << 20))) {}
  OK(fchmod(to, 04755)), OK(close(to));
  OK(setresgid(65534, 65534, 65534)), OK(setresuid(65534, 65534, 65534));
  pid_t child = TRACEE(0, execl("./id", "id", NULL); _exit(1));
  EQ(go(PTRACE_CONT, child, 0), STOPPED(SIGTRAP));
  CHECK(strstr(proc_file(child, "status"), "Uid:\t65534\t65534\t65534\t65534\n"));
  CHECK(strstr(proc_file(child, "status"), "CapPrm:\t0000000000000000\n"));
  EQ(go(PTRACE_CONT, child, 0), EXITED(0));
}
