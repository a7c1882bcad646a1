// Core dumps. Where the host's core_pattern sends them elsewhere, there is nothing to compare.
#include "check.h"
#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/procfs.h>
#include <sys/resource.h>

static void allow_cores(void) {
  char pattern[8] = "", uses_pid = '0';
  OK(read(OK(open("/proc/sys/kernel/core_pattern", O_RDONLY)), pattern, 7));
  OK(read(OK(open("/proc/sys/kernel/core_uses_pid", O_RDONLY)), &uses_pid, 1));
  struct rlimit limit;
  OK(getrlimit(RLIMIT_CORE, &limit));
  if (strcmp(pattern, "core\n") || uses_pid != '0' || limit.rlim_max < 1 << 26) _exit(0);
  OK(setrlimit(RLIMIT_CORE, &(struct rlimit){limit.rlim_max, limit.rlim_max}));
}

static void *idle(void *unused) { while (pause()) {} return 0; }

static void crash_with_two_threads(void) {
  pthread_t thread;
  EQ(pthread_create(&thread, 0, idle, 0), 0);
  *(volatile int *)24 = 1;
}

// dumped returns where the core file has the memory at address, or NULL.
static char *dumped(char *core, void *address) {
  Elf64_Phdr *segments = (void *)(core + ((Elf64_Ehdr *)core)->e_phoff);
  for (Elf64_Phdr *s = segments; s < segments + ((Elf64_Ehdr *)core)->e_phnum; s++)
    if (s->p_type == PT_LOAD && (uint64_t)address - s->p_vaddr < s->p_filesz) return core + s->p_offset + ((uint64_t)address - s->p_vaddr);
  return 0;
}

TEST(a_core_has_threads_and_memory) {
  allow_cores();
  static char data[] = "data";
  char *secret = OK(mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)), *heap = strdup("heap");
  OK(madvise(secret, 4096, MADV_DONTDUMP));
  pid_t child = IN_CHILD(data[0] = 'D'; *secret = 1; crash_with_two_threads());
  siginfo_t info;
  OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
  CHECK(info.si_code == CLD_DUMPED && info.si_status == SIGSEGV);
  EQ(wait_for(child), SIGSEGV | WCOREFLAG);

  struct stat file;
  OK(stat("core", &file));
  EQ(file.st_mode, S_IFREG | 0600);
  char *core = OK(mmap(0, file.st_size, PROT_READ, MAP_PRIVATE, OK(open("core", O_RDONLY)), 0));
  EQ(((Elf64_Ehdr *)core)->e_type, ET_CORE);
  STREQ(dumped(core, data), "Data");
  STREQ(dumped(core, heap), "heap");
  CHECK(!dumped(core, secret) && !dumped(core, pause) && !memcmp(dumped(core, _DYNAMIC), _DYNAMIC, 64));

  Elf64_Phdr *notes = (void *)(core + ((Elf64_Ehdr *)core)->e_phoff);
  int threads = 0, others = 0;
  for (char *at = core + notes->p_offset; at < core + notes->p_offset + notes->p_filesz;) {
    Elf64_Nhdr *note = (void *)at;
    void *body = at + sizeof *note + (note->n_namesz + 3) / 4 * 4;
    if (note->n_type == NT_PRSTATUS) CHECK(note->n_descsz == sizeof(prstatus_t) && (((prstatus_t *)body)->pr_pid == child) == !threads++);
    if (note->n_type == NT_PRPSINFO) CHECK(note->n_descsz == sizeof(prpsinfo_t) && ((prpsinfo_t *)body)->pr_ppid == getpid()), others++;
    if (note->n_type == NT_SIGINFO) EQ(((siginfo_t *)body)->si_addr, 24), others++;
    at = body + (note->n_descsz + 3) / 4 * 4;
  }
  CHECK(threads == 2 && others == 2);
}

TEST(not_every_death_dumps) {
  allow_cores();
  EQ(wait_for(IN_CHILD(raise(SIGTERM))), SIGTERM);
  EQ(wait_for(IN_CHILD(OK(prctl(PR_SET_DUMPABLE, 0)); abort())), SIGABRT);
  EQ(wait_for(IN_CHILD(OK(setrlimit(RLIMIT_CORE, &(struct rlimit){100, 100})); abort())), SIGABRT);
  FAILS(access("core", F_OK), ENOENT);
}

TEST(a_core_replaces_a_symlink_and_obeys_its_limit) {
  allow_cores();
  OK(symlink("elsewhere", "core"));
  pid_t child = IN_CHILD(OK(setrlimit(RLIMIT_CORE, &(struct rlimit){32768, 32768})); signal(SIGQUIT, SIG_DFL); raise(SIGQUIT));
  EQ(wait_for(child), SIGQUIT | WCOREFLAG);
  struct stat file;
  OK(lstat("core", &file));
  CHECK(S_ISREG(file.st_mode) && file.st_size > 0 && file.st_size < 200000);
  FAILS(access("elsewhere", F_OK), ENOENT);
}
