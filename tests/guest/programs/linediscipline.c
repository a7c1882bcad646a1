// What a terminal makes of keystrokes and of output.
#include "check.h"
#include "terminal.h"

#include <time.h>

// TYPE sends keys, and requires their echo and the line that a program reads.
#define TYPE(keys, echo, line) (SEND(master, keys), RECEIVE(master, echo), ONE_READ(replica, line), QUIET(master))
#define RUB "\b \b"

TEST(a_line_at_a_time) {
  open_pty();
  SEND(master, "one\rtwo\nthr");
  RECEIVE(master, "one\r\ntwo\r\nthr");
  int unread;
  OK(ioctl(replica, FIONREAD, &unread));
  EQ(unread, 8);
  ONE_READ(replica, "one\n");
  RECEIVE(replica, "tw");
  ONE_READ(replica, "o\n");
  QUIET(replica);
}

TEST(end_of_file) {
  open_pty();
  TYPE("ab\4", "ab", "ab");
  TYPE("\4", "", "");
  SEND(master, "cd\4e\n");
  RECEIVE(replica, "cd");
  ONE_READ(replica, "e\n");
}

TEST(other_line_ends) {
  open_pty();
  SET(t.c_cc[VEOL] = ';', t.c_cc[VEOL2] = 1);
  TYPE("a;", "a;", "a;");
  TYPE("b\1", "b^A", "b\1");
}

TEST(erase) {
  open_pty();
  TYPE("\177ab\177c\n", "ab" RUB "c\r\n", "ac\n");
  TYPE("\1\177\n", "^A" RUB RUB "\r\n", "\n");
  TYPE("a b_c -\27\n", "a b_c -" RUB RUB RUB RUB RUB "\r\n", "a \n");
  TYPE("ab\25c\n", "ab" RUB RUB "c\r\n", "c\n");
  SET(t.c_iflag |= IUTF8);
  TYPE("a\xe2\x82\xac\177\n", "a\xe2\x82\xac" RUB "\r\n", "a\n");
}

TEST(erase_a_tab) {
  open_pty();
  SEND(replica, "$ ");
  RECEIVE(master, "$ ");
  TYPE("a\t\177\tbc\t\177\n", "a\t\b\b\b\b\b\tbc\t\b\b\b\b\b\b\r\n", "a\tbc\n");
}

TEST(erase_on_paper) {
  open_pty();
  SET(t.c_lflag &= ~(ECHOE | ECHOKE));
  TYPE("ab\177\n", "ab^?\r\n", "a\n");
  TYPE("ab\25c\n", "ab^U\r\nc\r\n", "c\n");
  SET(t.c_lflag |= ECHOPRT);
  TYPE("abc\177\177d\n", "abc\\cb/d\r\n", "ad\n");
}

TEST(quote_and_reprint) {
  open_pty();
  TYPE("\26\3\26\177\26\n\n", "^\b^C^\b^?^\b^J\r\n", "\3\177\n\n");
  TYPE("ab\22\n", "ab^R\r\nab\r\n", "ab\n");
}

TEST(no_echo) {
  open_pty();
  SET(t.c_lflag &= ~ECHO);
  TYPE("secret\177\n", "", "secre\n");
  SET(t.c_lflag |= ECHONL);
  TYPE("secret\n", "\r\n", "secret\n");
}

TEST(input_translation) {
  open_pty();
  SET(t.c_iflag = IGNCR | ISTRIP | IUCLC);
  TYPE("A\r\xe2\n", "ab\r\n", "ab\n");
  SET(t.c_iflag = INLCR);
  TYPE("\n\4", "^M", "\r");
}

TEST(overlong_line) {
  open_pty();
  SET(t.c_lflag &= ~ECHO);
  static char line[6000];
  memset(line, 'x', sizeof line);
  EQ(write(master, line, sizeof line), sizeof line);
  SEND(master, "\n");
  EQ(read(replica, line, sizeof line), 4096);
  EQ(line[4095], '\n');
}

TEST(interrupt_flushes_input) {
  open_pty();
  SEND(master, "old\nhalf");
  RECEIVE(master, "old\r\nhalf");
  TYPE("\3new\n", "^Cnew\r\n", "new\n");
  SET(t.c_lflag |= NOFLSH);
  TYPE("a\34b\n", "a^\\b\r\n", "ab\n");
  SET(t.c_lflag &= ~ISIG);
  TYPE("\32\n", "^Z\r\n", "\32\n");
}

TEST(changing_mode_keeps_input) {
  open_pty();
  SEND(master, "a\nb");
  RECEIVE(master, "a\r\nb");
  SET(t.c_lflag &= ~ICANON);
  ONE_READ(replica, "a\nb");
  SEND(master, "\177\r\n");
  RECEIVE(master, "^?\r\n^J");
  SET(t.c_lflag |= ICANON);
  ONE_READ(replica, "\177\n\n");
}

static long milliseconds(void) {
  struct timespec now;
  OK(clock_gettime(CLOCK_MONOTONIC, &now));
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

TEST(minimum_and_time) {
  open_pty();
  char data[8];
  SET(t.c_lflag &= ~ICANON, t.c_cc[VMIN] = 0, t.c_cc[VTIME] = 0);
  EQ(read(replica, data, sizeof data), 0);

  SET(t.c_cc[VTIME] = 1);
  long start = milliseconds();
  EQ(read(replica, data, sizeof data), 0);
  CHECK(milliseconds() - start >= 90);

  SET(t.c_cc[VMIN] = 3);
  SEND(master, "a");
  start = milliseconds();
  EQ(read(replica, data, sizeof data), 1);
  CHECK(milliseconds() - start >= 90);

  SET(t.c_cc[VTIME] = 0);
  SEND(master, "bc");
  RECEIVE(master, "abc");
  QUIET(replica);
  EQ(read(replica, data, 1), 1);
  pid_t child = IN_CHILD(usleep(20000); SEND(master, "d"); usleep(20000); SEND(master, "e"));
  EQ(read(replica, data, sizeof data), 3);
  EQ(wait_for(child), 0);

  OK(fcntl(replica, F_SETFL, O_NONBLOCK));
  FAILS(read(replica, data, sizeof data), EAGAIN);
  SEND(master, "f");
  RECEIVE(master, "def");
  EQ(read(replica, data, sizeof data), 1);
}

TEST(output_translation) {
  open_pty();
  SET(t.c_oflag = OPOST | ONLCR | XTABS | OLCUC | ONOCR);
  SEND(replica, "\rab\tc\n\t.\r\r!");
  RECEIVE(master, "AB      C\r\n        .\r!");
  SET(t.c_oflag = OPOST | OCRNL);
  SEND(replica, "\r\n");
  RECEIVE(master, "\n\n");
  SET(t.c_oflag = ONLCR);
  SEND(replica, "\n.");
  RECEIVE(master, "\n.");
}

TEST(flow_control) {
  open_pty();
  OK(fcntl(replica, F_SETFL, O_NONBLOCK));
  SEND(master, "\23a\n");
  ONE_READ(replica, "a\n");
  FAILS(write(replica, "x", 1), EAGAIN);
  EQ(events_within(replica, POLLOUT, 0), 0);
  QUIET(master);
  SEND(master, "\21");
  EQ(events_within(replica, POLLOUT, 10000), POLLOUT);
  RECEIVE(master, "a\r\n");

  SET(t.c_lflag &= ~ECHO);
  OK(tcflow(replica, TCOOFF));
  SEND(master, "\21b\n");
  ONE_READ(replica, "b\n");
  FAILS(write(replica, "x", 1), EAGAIN);
  OK(tcflow(replica, TCOON));
  SEND(replica, "x");
  OK(tcflow(replica, TCIOFF));
  RECEIVE(master, "x\23");
}
