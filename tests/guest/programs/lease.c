// F_SETLEASE and F_GETLEASE.
#include "files.h"

static int leased(int type) {
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, SIGIO);
  OK(sigprocmask(SIG_BLOCK, &set, NULL));
  put_file("a", "text");
  int fd = OK(open("a", O_RDONLY));
  OK(fcntl(fd, F_SETLEASE, type));
  EQ(fcntl(fd, F_GETLEASE), type);
  return fd;
}

static void await_break(void) {
  sigset_t set;
  sigemptyset(&set), sigaddset(&set, SIGIO);
  EQ(sigtimedwait(&set, NULL, &(struct timespec){20}), SIGIO);
}

TEST(other_open_files_forbid_one) {
  put_file("a", "");
  int reader = OK(open("a", O_RDONLY)), writer = OK(open("a", O_RDWR));
  FAILS(fcntl(reader, F_SETLEASE, F_RDLCK), EAGAIN);
  FAILS(fcntl(writer, F_SETLEASE, F_RDLCK), EAGAIN);
  FAILS(fcntl(writer, F_SETLEASE, F_WRLCK), EAGAIN);
  OK(close(reader));
  OK(open("a", O_PATH));
  OK(fcntl(writer, F_SETLEASE, F_WRLCK));
  EQ(fcntl(writer, F_GETOWN), getpid());
  OK(fcntl(writer, F_SETLEASE, F_UNLCK));
  EQ(fcntl(writer, F_GETLEASE), F_UNLCK);
  FAILS(fcntl(writer, F_SETLEASE, F_UNLCK), EAGAIN);
  FAILS(fcntl(writer, F_SETLEASE, 7), EINVAL);
}

TEST(a_reader_waits_for_a_downgrade) {
  int fd = leased(F_WRLCK);
  pid_t child = IN_CHILD(STREQ(text_of("a"), "text"));
  await_break();
  EQ(fcntl(fd, F_GETLEASE), F_RDLCK);
  EQ(waitpid(child, NULL, WNOHANG), 0);
  OK(fcntl(fd, F_SETLEASE, F_RDLCK));
  EQ(wait_for(child), 0);
}

TEST(truncation_waits_for_the_end) {
  int fd = leased(F_RDLCK);
  STREQ(text_of("a"), "text");
  pid_t child = IN_CHILD(OK(close(fd)); OK(truncate("a", 0)));
  await_break();
  EQ(fcntl(fd, F_GETLEASE), F_UNLCK);
  EQ(fstat_of(fd).st_size, 4);
  OK(close(fd));
  EQ(wait_for(child), 0);
}

TEST(a_nonblocking_open_starts_the_break) {
  int fd = leased(F_RDLCK);
  FAILS(open("a", O_WRONLY | O_NONBLOCK), EWOULDBLOCK);
  await_break();
  OK(fcntl(fd, F_SETLEASE, F_UNLCK));
  OK(open("a", O_WRONLY | O_NONBLOCK));
}

TEST(only_for_the_owner) {
  unprivileged();
  FAILS(fcntl(OK(open("/usr/bin/env", O_RDONLY)), F_SETLEASE, F_RDLCK), EACCES);
}
