// execve and execveat: ELF files, scripts, arguments and the auxiliary vector.
#include "check.h"
#include <elf.h>
#include <link.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#define LIST(...) ((char *[]){__VA_ARGS__, NULL})
#define SELF "/proc/self/exe"

// With REPORT in its environment this program prints one fact and exits.
__attribute__((constructor)) static void report(int argc, char **argv, char **envp) {
  char *what = getenv("REPORT"), name[16];
  if (!what) return;
  if (!strcmp(what, "args"))
    for (int i = 0; i < argc; i++) dprintf(1, "<%s>", argv[i]);
  if (!strcmp(what, "env"))
    for (; *envp; envp++) dprintf(1, "<%s>", *envp);
  if (!strcmp(what, "names")) prctl(PR_GET_NAME, name), dprintf(1, "%s %s", name, (char *)getauxval(AT_EXECFN));
  if (!strcmp(what, "count")) dprintf(1, "%d %zu", argc, strlen(argv[argc - 1]));
  if (!strcmp(what, "ids")) dprintf(1, "%d %d %lu", getuid(), geteuid(), getauxval(AT_SECURE));
  if (!strcmp(what, "dumpable")) dprintf(1, "%d", prctl(PR_GET_DUMPABLE));
  if (!strcmp(what, "places")) dprintf(1, "%p %p %p %lx", name, sbrk(0), dprintf, *(long *)getauxval(AT_RANDOM));
  _exit(0);
}

// OUTPUT yields what a call that executes a program prints.
#define OUTPUT(...)                                                       \
  ({                                                                      \
    int ends_[2];                                                         \
    char *text_ = calloc(1, 4096);                                        \
    OK(pipe2(ends_, O_CLOEXEC));                                          \
    pid_t child_ = IN_CHILD(OK(dup2(ends_[1], 1)); OK((__VA_ARGS__)));    \
    close(ends_[1]);                                                      \
    for (char *end_ = text_; OK(read(ends_[0], end_, 1)) == 1; end_++) {} \
    close(ends_[0]);                                                      \
    EQ(wait_for(child_), 0);                                              \
    text_;                                                                \
  })

static void put(const char *path, const void *data, size_t size) {
  int fd = OK(open(path, O_WRONLY | O_CREAT | O_TRUNC, 0755));
  EQ(write(fd, data, size), size);
  OK(close(fd));
}
static void script(const char *path, const char *text) { put(path, text, strlen(text)); }

static void copy_self(const char *path) {
  struct stat st;
  int fd = OK(open(SELF, O_RDONLY));
  OK(fstat(fd, &st));
  put(path, OK(mmap(0, st.st_size, PROT_READ, MAP_PRIVATE, fd, 0)), st.st_size);
}

static int run(const char *path) { return execve(path, LIST("zero"), LIST("REPORT=args")); }

TEST(arguments_and_environment_arrive) {
  STREQ(OUTPUT(execve(SELF, LIST("zero", "", "a b"), LIST("REPORT=args"))), "<zero><><a b>");
  STREQ(OUTPUT(execve(SELF, LIST("zero"), LIST("REPORT=env", "", "bare"))), "<REPORT=env><><bare>");
  STREQ(OUTPUT(syscall(SYS_execve, SELF, NULL, LIST("REPORT=args"))), "<>");
  STREQ(OUTPUT(execve(SELF, LIST("zero"), LIST("REPORT=names"))), "exe /proc/self/exe");
}

TEST(arguments_are_bounded) {
  enum { LONGEST = 128 * 1024 - 1, MANY = 50000 };
  static char text[LONGEST + 2], *many[MANY + 1];
  struct rlimit limit;
  OK(getrlimit(RLIMIT_STACK, &limit));
  limit.rlim_cur = 4 << 20;
  OK(setrlimit(RLIMIT_STACK, &limit));
  memset(text, 'x', LONGEST);
  STREQ(OUTPUT(execve(SELF, LIST("zero", text), LIST("REPORT=count"))), "2 131071");
  for (int i = 0; i < MANY; i++) many[i] = "ten bytes";
  STREQ(OUTPUT(execve(SELF, many, LIST("REPORT=count"))), "50000 9");
  many[0] = many[1] = text;
  FAILS(execve(SELF, many, LIST("REPORT=count")), E2BIG);
  text[LONGEST] = 'x';
  FAILS(execve(SELF, LIST(text), LIST("REPORT=count")), E2BIG);
}

TEST(bad_pointers_fail) {
  char *page = OK(mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  OK(munmap(page + 4096, 4096));
  memset(page, 'x', 4096);
  FAILS(syscall(SYS_execve, 8, LIST("zero"), NULL), EFAULT);
  FAILS(syscall(SYS_execve, SELF, 8L, NULL), EFAULT);
  FAILS(execve(SELF, LIST("zero"), LIST(page)), EFAULT);
  page[4095] = 0;
  STREQ(OUTPUT(execve(SELF, LIST(page + 4093), LIST("REPORT=args"))), "<xx>");
}

TEST(only_executable_regular_files_run) {
  FAILS(run("absent"), ENOENT);
  FAILS(run(""), ENOENT);
  FAILS(run("."), EACCES);
  FAILS(run("/dev/null"), EACCES);
  OK(mkfifo("fifo", 0755));
  FAILS(run("fifo"), EACCES);
  script("text", "echo no magic\n");
  FAILS(run("text"), ENOEXEC);
  FAILS(run("text/x"), ENOTDIR);
  script("empty", "");
  FAILS(run("empty"), ENOEXEC);
  OK(chmod("text", 0644));
  FAILS(run("text"), EACCES);
}

TEST(script_line_has_one_argument) {
  copy_self("self");
  script("plain", "#!./self\nrest");
  STREQ(OUTPUT(execve("plain", LIST("zero", "one"), LIST("REPORT=args"))), "<./self><plain><one>");
  STREQ(OUTPUT(execve("./plain", LIST("zero"), LIST("REPORT=names"))), "plain ./plain");
  script("spaced", "#! \tself  -a  -b \t\n");
  STREQ(OUTPUT(run("spaced")), "<self><-a  -b><spaced>");
  script("unended", "#!self -a");
  STREQ(OUTPUT(run("unended")), "<self><-a><unended>");
  char line[400] = "#!self ";
  memset(line + 7, 'x', 300);
  script("long", line);
  EQ(strlen(OUTPUT(run("long"))), strlen("<self><><long>") + 248);
  line[6] = 'x';
  script("long", line);
  FAILS(run("long"), ENOEXEC);
  script("blank", "#! \n");
  FAILS(run("blank"), ENOEXEC);
  script("dos", "#!self\r\n");
  FAILS(run("dos"), ENOENT);
}

TEST(scripts_nest_five_deep) {
  copy_self("0");
  for (char i = '1'; i <= '6'; i++) script((char[]){i, 0}, (char[]){'#', '!', i - 1, '\n', 0});
  STREQ(OUTPUT(run("5")), "<0><1><2><3><4><5>");
  FAILS(run("6"), ELOOP);
}

static long exec_at(int dir, const char *path, int flags, char *report) {
  return syscall(SYS_execveat, dir, path, LIST("zero"), LIST(report), flags);
}

TEST(execveat_starts_from_a_descriptor) {
  copy_self("self");
  script("script", "#!./self\n");
  OK(symlink("self", "link"));
  OK(dup2(OK(open(".", O_RDONLY)), 20));
  OK(dup2(OK(open("self", O_PATH)), 21));
  OK(dup2(OK(open("script", O_RDONLY)), 22));
  STREQ(OUTPUT(exec_at(20, "link", 0, "REPORT=args")), "<zero>");
  STREQ(OUTPUT(exec_at(21, "", AT_EMPTY_PATH, "REPORT=args")), "<zero>");
  STREQ(OUTPUT(exec_at(20, "script", 0, "REPORT=args")), "<./self></dev/fd/20/script>");
  STREQ(OUTPUT(exec_at(22, "", AT_EMPTY_PATH, "REPORT=args")), "<./self></dev/fd/22>");
  FAILS(exec_at(20, "link", AT_SYMLINK_NOFOLLOW, "REPORT=args"), ELOOP);
  FAILS(exec_at(20, "self", 1, "REPORT=args"), EINVAL);
  FAILS(exec_at(21, "", 0, "REPORT=args"), ENOENT);
  FAILS(exec_at(99, "self", 0, "REPORT=args"), EBADF);
  OK(fcntl(22, F_SETFD, FD_CLOEXEC));
  FAILS(exec_at(22, "", AT_EMPTY_PATH, "REPORT=args"), ENOENT);
}

// A tiny program exits with 42 plus two bytes of its bss, where the file has other bytes.
struct tiny {
  Elf64_Ehdr header;
  Elf64_Phdr load, interpreter;
  char path[16], code[32], beyond[16];
};

static struct tiny tiny(int type) {
  long base = type == ET_EXEC ? 0x400000 : 0, size = offsetof(struct tiny, beyond);
  return (struct tiny){
      .header = {.e_ident = ELFMAG "\2\1\1", .e_type = type, .e_machine = EM_X86_64, .e_version = 1,
                 .e_entry = base + offsetof(struct tiny, code), .e_phoff = sizeof(Elf64_Ehdr),
                 .e_phentsize = sizeof(Elf64_Phdr), .e_phnum = 1},
      .load = {PT_LOAD, PF_R | PF_W | PF_X, 0, base, base, size, 0x3000, 0x1000},
      .interpreter = {PT_INTERP, PF_R, offsetof(struct tiny, path), .p_filesz = 16},
      .path = "interpreter",
      .code = "\x0f\xb6\x3d\x19\0\0\0" // movzbl beyond(%rip), %edi
              "\x40\x02\x3d\0\x20\0\0" // add 0x2000(%rip), %dil
              "\x83\xc7\x2a"           // add $42, %edi
              "\x6a\x3c\x58\x0f\x05",  // exit
      .beyond = "not zero"};
}

#define TINY(path, type, ...)   \
  ({                            \
    struct tiny t = tiny(type); \
    __VA_ARGS__;                \
    put(path, &t, sizeof t);    \
    path;                       \
  })

static int status_of(const char *path) { return wait_for(IN_CHILD(OK(run(path)))); }

TEST(static_programs_get_zeroed_bss) {
  EQ(status_of(TINY("fixed", ET_EXEC)), 42 << 8);
  EQ(status_of(TINY("movable", ET_DYN)), 42 << 8);
  EQ(status_of(TINY("aligned", ET_DYN, t.load.p_align = 2 << 20)), 42 << 8);
}

TEST(program_runs_from_memory) {
  struct tiny t = tiny(ET_DYN);
  int fd = OK(memfd_create("tiny", MFD_CLOEXEC));
  EQ(write(fd, &t, sizeof t), sizeof t);
  EQ(wait_for(IN_CHILD(OK(exec_at(fd, "", AT_EMPTY_PATH, NULL)))), 42 << 8);
}

TEST(malformed_elf_is_refused) {
  FAILS(run(TINY("bad", ET_EXEC, t.header.e_machine = EM_NONE)), ENOEXEC);
  FAILS(run(TINY("bad", ET_REL)), ENOEXEC);
  FAILS(run(TINY("bad", ET_EXEC, t.header.e_phentsize = 32)), ENOEXEC);
  FAILS(run(TINY("bad", ET_EXEC, t.header.e_phnum = 0)), ENOEXEC);
  FAILS(run(TINY("bad", ET_EXEC, t.header.e_phoff = 1 << 20)), ENOEXEC);
  FAILS(run(TINY("bad", ET_EXEC, t.header.e_phnum = 2, t.interpreter.p_filesz = 4)), ENOEXEC);
}

TEST(interpreter_runs_first_and_must_be_elf) {
  const char *program = TINY("program", ET_EXEC, t.header.e_phnum = 2, t.code[16] = 7);
  FAILS(run(program), ENOENT);
  script("interpreter", "#!/bin/sh\n");
  FAILS(run(program), EIO);
  TINY("interpreter", ET_DYN, t.header.e_machine = EM_AARCH64);
  FAILS(run(program), ELIBBAD);
  TINY("interpreter", ET_DYN);
  EQ(status_of(program), 42 << 8);
  OK(chmod("interpreter", 0644));
  FAILS(run(program), EACCES);
}

extern const Elf64_Ehdr __ehdr_start;
extern void _start(void);

TEST(auxiliary_vector_describes_the_program) {
  EQ(getauxval(AT_PAGESZ), 4096);
  EQ(getauxval(AT_CLKTCK), 100);
  EQ(getauxval(AT_PHDR), (char *)&__ehdr_start + __ehdr_start.e_phoff);
  EQ(getauxval(AT_PHNUM), __ehdr_start.e_phnum);
  EQ(getauxval(AT_ENTRY), _start);
  EQ(getauxval(AT_BASE), _r_debug.r_ldbase);
  EQ(getauxval(AT_EUID), geteuid());
  EQ(getauxval(AT_SECURE), 0);
  CHECK(getauxval(AT_MINSIGSTKSZ) > 1024);
  STREQ((char *)getauxval(AT_PLATFORM), "x86_64");
  EQ(memcmp((void *)getauxval(AT_SYSINFO_EHDR), ELFMAG, SELFMAG), 0);
}

TEST(addresses_are_random) {
  // Two runs agree on a place once in some thousands of times; four practically never.
  long first[4], next[4], differ[4] = {};
  for (int i = 0; i < 4; i++) {
    long *got = i ? next : first;
    EQ(sscanf(OUTPUT(execve(SELF, LIST("zero"), LIST("REPORT=places"))), "%lx %lx %lx %lx", got, got + 1, got + 2, got + 3), 4);
    for (int j = 0; j < 4; j++) differ[j] |= got[j] != first[j];
  }
  CHECK(differ[0] && differ[1] && differ[2] && differ[3]);
}

static int run_as(uid_t uid, int no_new_privs) {
  OK(setuid(uid));
  if (no_new_privs) OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  return execve("self", LIST("zero"), LIST("REPORT=ids"));
}

TEST(set_user_id_bit_changes_the_effective_user) {
  struct statvfs here;
  OK(statvfs(".", &here));
  if (geteuid() != 0) return;
  int ignored = here.f_flag & ST_NOSUID || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0);
  copy_self("self");
  OK(chown("self", 1234, 1234));
  OK(chmod("self", 04711));
  STREQ(OUTPUT(run_as(1000, 0)), ignored ? "1000 1000 0" : "1000 1234 1");
  STREQ(OUTPUT(run_as(1000, 1)), "1000 1000 0");
  STREQ(OUTPUT(run_as(1234, 0)), "1234 1234 0");
}

TEST(unreadable_program_runs_but_cannot_be_dumped) {
  copy_self("self");
  OK(chmod("self", 0111));
  if (getuid() == 0) OK(setuid(1000));
  STREQ(OUTPUT(execve("self", LIST("zero"), LIST("REPORT=dumpable"))), "0");
  STREQ(OUTPUT(execve(SELF, LIST("zero"), LIST("REPORT=dumpable"))), "1");
}

TEST(running_program_and_writers_exclude_each_other) {
  copy_self("self");
  int writer = OK(open("self", O_WRONLY));
  FAILS(run("self"), ETXTBSY);
  OK(close(writer));
  STREQ(OUTPUT(run("self")), "<zero>");
  OK(close(OK(open("self", O_WRONLY))));
}
