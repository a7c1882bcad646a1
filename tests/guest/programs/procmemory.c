#include "check.h"
#include <pthread.h>
#include <sys/mman.h>

// field returns a line of smaps about the mapping at an address.
static char *field(void *start, const char *name) {
  static char line[512];
  FILE *smaps = fopen("/proc/self/smaps", "r");
  CHECK(smaps);
  unsigned long first, last, current = 0;
  while (fgets(line, sizeof line, smaps))
    if (sscanf(line, "%lx-%lx", &first, &last) == 2) current = first;
    else if (current == (unsigned long)start && !strncmp(line, name, strlen(name))) return fclose(smaps), line + strlen(name);
  FAIL("smaps has no %s for %p", name, start);
}

TEST(smaps_counts_touched_pages) {
  char *memory = OK(mmap(NULL, 10 * 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) + 4096;
  OK(mprotect(memory, 8 * 4096, PROT_READ | PROT_WRITE));
  memset(memory, 1, 3 * 4096);
  EQ(atoi(field(memory, "Size:")), 32);
  EQ(atoi(field(memory, "Rss:")), 12);
  EQ(atoi(field(memory, "Private_Dirty:")), 12);
  EQ(atoi(field(memory, "Locked:")), 0);
  OK(mlock(memory, 8 * 4096));
  EQ(atoi(field(memory, "Locked:")), 32);
  CHECK(strstr(field(memory, "VmFlags:"), "rd wr mr mw me lo"));
}

TEST(map_files_names_a_mapped_file) {
  char *memory = OK(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, OK(open("mapped", O_RDWR | O_CREAT, 0600)), 0));
  char link[100], target[4096] = "";
  sprintf(link, "/proc/self/map_files/%lx-%lx", (long)memory, (long)memory + 4096);
  OK(readlink(link, target, sizeof target - 1));
  STREQ(target, realpath("mapped", NULL));
  OK(munmap(memory, 4096));
  FAILS(readlink(link, target, sizeof target), ENOENT);
}

static int adjustment(void) {
  char text[16] = "";
  OK(read(OK(open("/proc/self/oom_score_adj", O_RDONLY)), text, sizeof text - 1));
  return atoi(text);
}

TEST(oom_score_adj_is_inherited) {
  int fd = OK(open("/proc/self/oom_score_adj", O_WRONLY));
  FAILS(write(fd, "1001", 4), EINVAL);
  EQ(write(fd, "1000\n", 5), 5);
  EQ(wait_for(IN_CHILD(EQ(adjustment(), 1000))), 0);
}

static void *idle(void *unused) { return pause(), unused; }

TEST(the_task_folder_has_a_link_for_each_thread) {
  struct stat st;
  for (int threads = 1; threads < 3; threads++) {
    OK(stat("/proc/self/task", &st));
    EQ(st.st_nlink, 2 + threads);
    EQ(pthread_create(&(pthread_t){0}, NULL, idle, NULL), 0);
  }
}
