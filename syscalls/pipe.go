package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func pipeCalls(s Services) []entry {
	return []entry{
		call1(unix.SYS_PIPE, s.pipe),
		call2(unix.SYS_PIPE2, s.pipe2),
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
