// Opening and closing ptys, their ioctls, and their buffers.
#include "check.h"
#include "terminal.h"

#include <sys/epoll.h>
#include <sys/sysmacros.h>

TEST(names_and_lock) {
  master = OK(open("/dev/ptmx", O_RDWR | O_NOCTTY));
  int number, locked;
  OK(ioctl(master, TIOCGPTN, &number));
  OK(ioctl(master, TIOCGPTLCK, &locked));
  EQ(locked, 1);
  char *name = ptsname(master);
  FAILS(open(name, O_RDWR | O_NOCTTY), EIO);
  OK(unlockpt(master));
  replica = OK(open(name, O_RDWR | O_NOCTTY));
  STREQ(ttyname(replica), name);
  FAILS(ioctl(replica, TIOCGPTN, &number), ENOTTY);
  struct stat st;
  OK(fstat(replica, &st));
  EQ(st.st_rdev, makedev(136, number));
  EQ(st.st_uid, geteuid());
  OK(fchmod(replica, 0600));
  OK(stat(name, &st));
  EQ(st.st_mode, S_IFCHR | 0600);
  OK(close(master));
  OK(fstat(replica, &st));
  EQ(st.st_nlink, 0);
}

TEST(peer) {
  open_pty();
  int peer = OK(ioctl(master, TIOCGPTPEER, O_WRONLY | O_NOCTTY | O_CLOEXEC));
  EQ(fcntl(peer, F_GETFD), FD_CLOEXEC);
  STREQ(ttyname(peer), ptsname(master));
  SEND(peer, "x");
  RECEIVE(master, "x");
}

TEST(default_settings) {
  open_pty();
  struct termios t;
  OK(tcgetattr(master, &t));
  EQ(t.c_iflag, ICRNL | IXON);
  EQ(t.c_oflag, OPOST | ONLCR);
  EQ(t.c_cflag, B38400 | CS8 | CREAD);
  EQ(t.c_lflag, ISIG | ICANON | IEXTEN | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE);
  CHECK(!memcmp(t.c_cc, "\3\34\177\25\4\0\1\0\21\23\32\0\22\17\27\26\0", 17));
  SET(cfsetspeed(&t, B115200));
  OK(tcgetattr(master, &t));
  EQ(cfgetospeed(&t), B115200);
  FAILS(ioctl(replica, TCGETS, NULL), EFAULT);
  FAILS(ioctl(replica, TIOCMGET, &t), ENOTTY);
  FAILS(tcflush(replica, 9), EINVAL);
  FAILS(tcflow(replica, 9), EINVAL);
  OK(tcdrain(replica));
}

TEST(no_offset) {
  open_pty();
  char c;
  FAILS(lseek(master, 0, SEEK_CUR), ESPIPE);
  FAILS(pread(replica, &c, 1, 0), ESPIPE);
  FAILS(pwrite(master, "x", 1, 0), ESPIPE);
}

TEST(window_size) {
  open_pty();
  struct winsize set = {24, 80, 1, 2}, got;
  OK(ioctl(master, TIOCSWINSZ, &set));
  OK(ioctl(replica, TIOCGWINSZ, &got));
  CHECK(!memcmp(&set, &got, sizeof got));
}

TEST(master_sees_the_last_replica_close) {
  char c;
  master = OK(posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK));
  OK(unlockpt(master));
  FAILS(read(master, &c, 1), EAGAIN);
  EQ(events_within(master, POLLIN | POLLOUT, 0), POLLOUT);
  replica = OK(open(ptsname(master), O_RDWR | O_NOCTTY));
  SEND(replica, "bye");
  OK(close(replica));
  RECEIVE(master, "bye");
  FAILS(read(master, &c, 1), EIO);
  EQ(events_within(master, POLLIN, 0), POLLHUP);
  OK(open(ptsname(master), O_RDWR | O_NOCTTY));
  FAILS(read(master, &c, 1), EAGAIN);
}

TEST(blocked_master_wakes_at_the_close) {
  open_pty();
  pid_t child = IN_CHILD(usleep(20000));
  OK(close(replica));
  char c;
  FAILS(read(master, &c, 1), EIO);
  EQ(wait_for(child), 0);
}

TEST(replica_after_hang_up) {
  open_pty();
  SEND(master, "lost\n");
  OK(close(master));
  char c;
  struct termios t;
  EQ(read(replica, &c, 1), 0);
  FAILS(write(replica, "x", 1), EIO);
  FAILS(tcgetattr(replica, &t), EIO);
  EQ(events_within(replica, POLLIN | POLLOUT, 0), POLLIN | POLLOUT | POLLERR | POLLHUP);
}

// pump sends more than any buffer holds, with a blocking writer.
static void pump(int from, int to) {
  static unsigned char data[300000], got[8192];
  for (size_t i = 0; i < sizeof data; i++) data[i] = i % 251;
  pid_t child = IN_CHILD(EQ(write(from, data, sizeof data), sizeof data));
  for (size_t have = 0, n; have < sizeof data; have += n) {
    n = OK(read(to, got, sizeof got));
    CHECK(n > 0 && !memcmp(got, data + have, n));
  }
  EQ(wait_for(child), 0);
}

TEST(bulk_in_both_directions) {
  open_pty();
  SET(cfmakeraw(&t));
  pump(master, replica);
  pump(replica, master);
}

TEST(flush) {
  open_pty();
  SEND(master, "dropped\n");
  RECEIVE(master, "dropped\r\n");
  OK(tcflush(replica, TCIFLUSH));
  QUIET(replica);
  SEND(master, "this too\n");
  RECEIVE(master, "this too\r\n");
  struct termios t;
  OK(tcgetattr(replica, &t));
  OK(tcsetattr(replica, TCSAFLUSH, &t));
  QUIET(replica);
}

TEST(edge_triggered) {
  open_pty();
  int epoll = OK(epoll_create1(0));
  struct epoll_event e = {EPOLLIN | EPOLLET};
  OK(epoll_ctl(epoll, EPOLL_CTL_ADD, master, &e));
  for (int i = 0; i < 2; i++) {
    SEND(replica, "x");
    EQ(epoll_wait(epoll, &e, 1, 10000), 1);
  }
}

TEST(packet_mode) {
  open_pty();
  int on = 1;
  char data[8];
  OK(ioctl(master, TIOCPKT, &on));
  SEND(replica, "x");
  EQ(read(master, data, sizeof data), 2);
  CHECK(data[0] == TIOCPKT_DATA && data[1] == 'x');
  OK(tcflush(replica, TCIOFLUSH));
  SET(t.c_iflag &= ~IXON);
  EQ(events_within(master, POLLPRI, 0), POLLPRI);
  EQ(read(master, data, sizeof data), 1);
  EQ(data[0], TIOCPKT_FLUSHREAD | TIOCPKT_FLUSHWRITE | TIOCPKT_NOSTOP);
}
