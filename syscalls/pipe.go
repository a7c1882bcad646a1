package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/eventfd"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func pipeCalls(s Services) []entry {
	return []entry{
		call1(unix.SYS_PIPE, s.pipe),
		call2(unix.SYS_PIPE2, s.pipe2),
		call1(unix.SYS_EVENTFD, plainEventfd),
		call2(unix.SYS_EVENTFD2, eventfd2),
	}
}

func (s Services) pipe(t *kernel.Task, out guest.Ptr[[2]vfs.FD]) (int, error) {
	return s.pipe2(t, out, 0)
}

// pipe2 installs the descriptors only once the guest has their numbers, so a fault leaks nothing.
func (s Services) pipe2(t *kernel.Task, out guest.Ptr[[2]vfs.FD], flags vfs.OpenFlags) (int, error) {
	if !flags.Within(unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_DIRECT) {
		return 0, unix.EINVAL
	}
	slots, err := t.Files().Reserve(2)
	if err != nil {
		return 0, err
	}
	defer slots.Release()
	if err := out.Store(t, [2]vfs.FD(slots.FDs())); err != nil {
		return 0, err
	}
	reader, writer := s.Pipes.New(t.Kernel().VFS(), t, flags)
	slots.Install(flags, reader, writer)
	return 0, nil
}

// addEventFile gives ops a descriptor with no inode behind it. Of flags,
// O_CLOEXEC and O_NONBLOCK count.
func addEventFile(t *kernel.Task, kind string, flags vfs.OpenFlags, ops vfs.FileOps) (vfs.FD, error) {
	inode := vfs.Anonymous{Name: "anon_inode:[" + kind + "]", Mode: 0o600}
	file := t.Kernel().VFS().NewAnonymousFile(t, inode, unix.O_RDWR|flags&unix.O_NONBLOCK, ops)
	return t.Files().Add(file, flags.Has(unix.O_CLOEXEC))
}

func plainEventfd(t *kernel.Task, initial uint32) (vfs.FD, error) { return eventfd2(t, initial, 0) }

func eventfd2(t *kernel.Task, initial uint32, flags vfs.OpenFlags) (vfs.FD, error) {
	if !flags.Within(unix.EFD_CLOEXEC | unix.EFD_NONBLOCK | unix.EFD_SEMAPHORE) {
		return 0, unix.EINVAL
	}
	return addEventFile(t, "eventfd", flags, eventfd.New(uint64(initial), flags.Has(unix.EFD_SEMAPHORE)))
}
