// The Sentry's own bounds, where Linux has none. It runs only in a sandbox.
#include "../../guest/programs/check.h"

#include <linux/aio_abi.h>
#include <poll.h>
#include <sys/eventfd.h>

// fill_with_polls returns how many polls that never end fit into small contexts.
static long fill_with_polls(void) {
  struct iocb poll = {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = OK(eventfd(0, 0)), .aio_buf = POLLIN}, *list[2048];
  for (int i = 0; i < 2048; i++) list[i] = &poll;
  aio_context_t contexts[120] = {0};
  long total = 0;
  for (int i = 0; i < 120; i++) {
    OK(syscall(SYS_io_setup, 512, &contexts[i]));
    long taken = syscall(SYS_io_submit, contexts[i], 2048, list);
    CHECK(taken > 0 || errno == EAGAIN);
    total += taken > 0 ? taken : 0;
  }
  for (int i = 0; i < 120; i++) OK(syscall(SYS_io_destroy, contexts[i]));
  return total;
}

TEST(requests_in_flight) {
  EQ(fill_with_polls(), 131072);
  EQ(fill_with_polls(), 131072);
}
