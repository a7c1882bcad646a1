// In-memory files: memfd_create, seals, holes and mappings.
#include "check.h"

#include <sys/mman.h>

static int sealable(off_t size) {
  int fd = OK(memfd_create("test", MFD_ALLOW_SEALING));
  OK(ftruncate(fd, size));
  return fd;
}

static char *proc_path(int fd) {
  static char path[32];
  sprintf(path, "/proc/self/fd/%d", fd);
  return path;
}

static long blocks(int fd) {
  struct stat st;
  OK(fstat(fd, &st));
  return st.st_blocks;
}

TEST(create) {
  int fd = OK(memfd_create("a/b", MFD_CLOEXEC));
  EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
  EQ(fcntl(fd, F_GETFL) & O_ACCMODE, O_RDWR);
  char text[251] = "";
  OK(readlink(proc_path(fd), text, sizeof text));
  STREQ(text, "/memfd:a/b (deleted)");
  struct stat st;
  OK(fstat(fd, &st));
  CHECK(S_ISREG(st.st_mode) && st.st_nlink == 0 && st.st_size == 0 && st.st_uid == geteuid());
  EQ(fcntl(fd, F_GET_SEALS) & F_SEAL_SEAL, F_SEAL_SEAL);
  FAILS(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW), EPERM);

  FAILS(memfd_create("", 0x100), EINVAL);
  FAILS(syscall(SYS_memfd_create, NULL, 0), EFAULT);
  memset(text, 'x', 249);
  OK(memfd_create(text, 0));
  text[249] = 'x';
  FAILS(memfd_create(text, 0), EINVAL);
}

TEST(size_seals) {
  int fd = sealable(100);
  FAILS(fcntl(fd, F_ADD_SEALS, 0x1000), EINVAL);
  FAILS(fcntl(OK(open(proc_path(fd), O_RDONLY)), F_ADD_SEALS, F_SEAL_GROW), EPERM);
  OK(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK));
  FAILS(ftruncate(fd, 99), EPERM);
  FAILS(open(proc_path(fd), O_RDWR | O_TRUNC), EPERM);
  OK(ftruncate(fd, 200));
  OK(fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SEAL));
  FAILS(ftruncate(fd, 201), EPERM);
  FAILS(pwrite(fd, "x", 1, 200), EPERM);
  FAILS(fallocate(fd, 0, 0, 201), EPERM);
  OK(fallocate(fd, 0, 0, 200));
  EQ(pwrite(fd, "x", 1, 199), 1);
  EQ(fcntl(fd, F_GET_SEALS), F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
  FAILS(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EPERM);
}

TEST(write_seal) {
  int fd = sealable(4096);
  char *page = OK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
  *page = 'a';
  FAILS(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE), EBUSY);
  OK(munmap(page, 4096));
  OK(fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE));
  FAILS(write(fd, "x", 1), EPERM);
  FAILS(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1), EPERM);
  FAILS(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), EPERM);
  page = OK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0));
  EQ((*page)++, 'a');
}

TEST(future_write_seal) {
  int fd = sealable(4096);
  char *writer = OK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
  OK(fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));
  FAILS(write(fd, "x", 1), EPERM);
  char *reader = OK(mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0));
  FAILS(mprotect(reader, 4096, PROT_READ | PROT_WRITE), EACCES);
  *(volatile char *)writer = 'a';
  EQ(*(volatile char *)reader, 'a');
}

TEST(read_only_mapping) {
  int fd = sealable(4096);
  char *page = OK(mmap(NULL, 4096, PROT_READ, MAP_SHARED, OK(open(proc_path(fd), O_RDONLY)), 0));
  FAILS(mprotect(page, 4096, PROT_READ | PROT_WRITE), EACCES);
  EQ(write(fd, "a", 1), 1);
  EQ(*page, 'a');
}

TEST(mapping_outlives_descriptor_but_not_data) {
  int fd = sealable(8192);
  volatile char *pages = OK(mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
  pages[0] = pages[1] = pages[4096] = 1;
  EQ(blocks(fd), 16);
  OK(ftruncate(fd, 1));
  OK(close(fd));
  CHECK(pages[0] == 1 && pages[1] == 0);
  EQ(WTERMSIG(wait_for(IN_CHILD(pages[4096] = 1))), SIGBUS);
}

TEST(writing_a_mapping_sets_mtime) {
  int fd = sealable(8192);
  volatile char *pages = OK(mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
  struct stat st;
  pages[0] = 1;
  OK(futimens(fd, (struct timespec[]){{1}, {1}}));
  OK(fstat(fd, &st));
  EQ(st.st_mtime, 1);
  usleep(20000); // longer than a tick of the coarse clock
  pages[4096] = 1;
  OK(fstat(fd, &st));
  CHECK(st.st_mtime > 1);
}

TEST(holes) {
  const off_t far = 1L << 40;
  int fd = sealable(0);
  EQ(pwrite(fd, "x", 1, far), 1);
  EQ(blocks(fd), 8);
  EQ(lseek(fd, 0, SEEK_HOLE), 0);
  EQ(lseek(fd, 0, SEEK_DATA), far);
  EQ(lseek(fd, far, SEEK_HOLE), far + 1);
  FAILS(lseek(fd, far + 1, SEEK_DATA), ENXIO);
  OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 2 * far));
  EQ(blocks(fd), 0);
  EQ(lseek(fd, 0, SEEK_END), far + 1);
  FAILS(fallocate(fd, FALLOC_FL_COLLAPSE_RANGE, 0, 4096), EOPNOTSUPP);
}

TEST(path_descriptor_keeps_data) {
  int fd = sealable(0);
  EQ(write(fd, "kept", 4), 4);
  int path = OK(open(proc_path(fd), O_PATH));
  OK(close(fd));
  char data[8] = "";
  EQ(read(OK(open(proc_path(path), O_RDONLY)), data, sizeof data), 4);
  STREQ(data, "kept");
}

TEST(execute) {
  int fd = sealable(0), program = OK(open("/bin/false", O_RDONLY));
  char data[4096];
  for (long n; (n = OK(read(program, data, sizeof data)));) EQ(write(fd, data, n), n);
  EQ(wait_for(IN_CHILD(fexecve(fd, (char *[]){"false", NULL}, environ); _exit(9))), 1 << 8);
}
