#include "check.h"
#include <linux/aio_abi.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/uio.h>

static aio_context_t context;

static void set_up(void) { OK(syscall(SYS_io_setup, 4, &context)); }

static long submit(struct iocb *request) { return syscall(SYS_io_submit, context, 1, &request); }

static struct io_event next_event(void) {
  struct io_event event;
  EQ(syscall(SYS_io_getevents, context, 1, 1, &event, NULL), 1);
  return event;
}

TEST(reads_and_writes_give_results) {
  set_up();
  int fd = OK(open("file", O_RDWR | O_CREAT, 0600)), told = OK(eventfd(0, 0));
  struct iocb request = {.aio_data = 77, .aio_lio_opcode = IOCB_CMD_PWRITE, .aio_fildes = fd, .aio_buf = (long)"hello",
                         .aio_nbytes = 5, .aio_offset = 3, .aio_flags = IOCB_FLAG_RESFD, .aio_resfd = told};
  EQ(submit(&request), 1);
  struct io_event event = next_event();
  EQ(event.data, 77);
  EQ(event.obj, &request);
  EQ(event.res, 5);
  eventfd_t count;
  OK(eventfd_read(told, &count));
  EQ(count, 1);

  char a[3] = "", b[9] = "";
  struct iovec pieces[] = {{a, 2}, {b, 8}};
  request = (struct iocb){.aio_lio_opcode = IOCB_CMD_PREADV, .aio_fildes = fd, .aio_buf = (long)pieces, .aio_nbytes = 2, .aio_offset = 3};
  EQ(submit(&request), 1);
  EQ(next_event().res, 5);
  STREQ(b, "llo");
  EQ(lseek(fd, 0, SEEK_CUR), 0);

  request = (struct iocb){.aio_lio_opcode = IOCB_CMD_PREAD, .aio_fildes = fd, .aio_buf = 4096, .aio_nbytes = 2};
  EQ(submit(&request), 1);
  EQ(next_event().res, -EFAULT);
  request.aio_fildes = 999;
  FAILS(submit(&request), EBADF);
  request = (struct iocb){.aio_lio_opcode = IOCB_CMD_FSYNC, .aio_fildes = fd};
  EQ(submit(&request), 1);
  EQ(next_event().res, 0);
}

TEST(the_ring_can_be_read_directly_and_fills_up) {
  set_up();
  volatile struct {
    unsigned id, size, head, tail, magic, features[2], length;
    struct io_event events[];
  } *ring = (void *)context;
  EQ(ring->magic, 0xa10a10a1);
  struct iocb request = {.aio_lio_opcode = IOCB_CMD_PWRITE, .aio_fildes = OK(open("file", O_RDWR | O_CREAT, 0600))};
  while (submit(&request) == 1) request.aio_data++;
  EQ(errno, EAGAIN);
  CHECK(request.aio_data >= 4 && request.aio_data < ring->size);
  for (int round = 0; round < 1000; round++) {
    EQ(ring->events[ring->head].data, round);
    if (round % 2) ring->head = (ring->head + 1) % ring->size;
    else EQ(next_event().data, round);
    // Linux keeps spare places for each processor, so it may not take one at once.
    while (submit(&request) == 1) request.aio_data++;
    CHECK(ring->head != ring->tail);
  }
}

TEST(a_poll_waits_or_is_cancelled) {
  set_up();
  int ends[2];
  OK(pipe(ends));
  struct iocb request = {.aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = ends[0], .aio_buf = POLLIN};
  struct io_event event;
  EQ(submit(&request), 1);
  EQ(syscall(SYS_io_getevents, context, 1, 1, &event, &(struct timespec){0, 1000000}), 0);
  FAILS(syscall(SYS_io_cancel, context, &request, &event), EINPROGRESS);
  EQ(next_event().res, 0);
  EQ(submit(&request), 1);
  OK(write(ends[1], "x", 1));
  CHECK(next_event().res & POLLIN);
}

TEST(results_can_overflow_an_eventfd) {
  set_up();
  int told = OK(eventfd(0, 0));
  OK(eventfd_write(told, UINT64_MAX - 1));
  struct iocb request = {.aio_lio_opcode = IOCB_CMD_PWRITE, .aio_fildes = OK(open("file", O_RDWR | O_CREAT, 0600)),
                         .aio_flags = IOCB_FLAG_RESFD, .aio_resfd = told};
  EQ(submit(&request), 1);
  struct pollfd p = {told, POLLIN};
  EQ(poll(&p, 1, -1), 1);
  EQ(p.revents, POLLIN | POLLERR);
}

TEST(a_context_is_not_inherited_and_ends) {
  set_up();
  FAILS(syscall(SYS_io_setup, 4, &context), EINVAL);
  EQ(wait_for(IN_CHILD(FAILS(syscall(SYS_io_destroy, context), EINVAL))), 0);
  OK(syscall(SYS_io_destroy, context));
  FAILS(syscall(SYS_io_destroy, context), EINVAL);
}
