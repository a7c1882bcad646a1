// Listing directories.
#include "files.h"

#include <dirent.h>

static int count_entries(DIR *dir) {
  int count = 0;
  while (readdir(dir)) count++;
  return count;
}

static void put_many(int count) {
  char name[64];
  for (int i = 0; i < count; i++) {
    sprintf(name, "%d-with-a-name-long-enough-to-fill-buffers", i);
    put_file(name, "");
  }
}

TEST(entries_match_stat) {
  put_file("file", "");
  OK(mkdir("dir", 0755));
  OK(symlink("file", "link"));
  OK(mkfifo("fifo", 0644));
  DIR *dir = opendir(".");
  int count = 0;
  for (struct dirent *e; (e = readdir(dir)); count++) {
    struct stat s = lstat_of(e->d_name);
    EQ(e->d_ino, s.st_ino);
    EQ(DTTOIF(e->d_type), s.st_mode & S_IFMT);
  }
  EQ(count, 6);
}

TEST(seeking) {
  char name[256];
  put_many(20);
  DIR *dir = opendir(".");
  for (int i = 0; i < 7; i++) CHECK(readdir(dir));
  long mark = telldir(dir);
  strcpy(name, readdir(dir)->d_name);
  EQ(count_entries(dir), 14);
  seekdir(dir, mark);
  STREQ(readdir(dir)->d_name, name);
  put_file("later", "");
  rewinddir(dir);
  EQ(count_entries(dir), 23);
}

TEST(removing_while_listing_skips_nothing) {
  put_many(700);
  DIR *dir = opendir(".");
  for (struct dirent *e; (e = readdir(dir));)
    if (e->d_name[0] != '.') OK(unlink(e->d_name));
  EQ(count_entries(opendir(".")), 2);
}

TEST(old_layout) {
  struct {
    unsigned long ino, offset;
    unsigned short length;
    char name[5], type;
  } entries[4];
  put_file("f", "");
  EQ(syscall(SYS_getdents, OK(open(".", O_RDONLY)), entries, sizeof entries), 3 * sizeof *entries);
  for (int i = 0; i < 3; i++) EQ(DTTOIF(entries[i].type), lstat_of(entries[i].name).st_mode & S_IFMT);
}

TEST(failures_lose_nothing) {
  char buffer[256];
  OK(mkdir("d", 0755));
  int fd = OK(open("d", O_RDONLY));
  FAILS(getdents64(fd, buffer, 23), EINVAL);
  FAILS(syscall(SYS_getdents64, fd, 1, 256), EFAULT);
  EQ(getdents64(fd, buffer, 47), 24);
  EQ(getdents64(fd, buffer, sizeof buffer), 24);
  EQ(getdents64(fd, buffer, sizeof buffer), 0);
  FAILS(getdents64(OK(creat("f", 0644)), buffer, sizeof buffer), ENOTDIR);
  FAILS(getdents64(OK(open("d", O_PATH)), buffer, sizeof buffer), EBADF);
  fd = OK(open("d", O_RDONLY));
  OK(rmdir("d"));
  FAILS(getdents64(fd, buffer, sizeof buffer), ENOENT);
}
