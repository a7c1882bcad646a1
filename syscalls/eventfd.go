package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/eventfd"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func eventfdCalls() []entry {
	return []entry{
		call1(unix.SYS_EVENTFD, plainEventfd),
		call2(unix.SYS_EVENTFD2, eventfd2),
	}
}

func plainEventfd(t *kernel.Task, initial uint32) (vfs.FD, error) { return eventfd2(t, initial, 0) }

func eventfd2(t *kernel.Task, initial uint32, flags vfs.OpenFlags) (vfs.FD, error) {
	if !flags.Within(unix.EFD_CLOEXEC | unix.EFD_NONBLOCK | unix.EFD_SEMAPHORE) {
		return 0, unix.EINVAL
	}
	return addEventFile(t, "eventfd", flags, eventfd.New(uint64(initial), flags.Has(unix.EFD_SEMAPHORE)))
}
