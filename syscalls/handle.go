package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func handleCalls() []entry {
	return []entry{
		call5(unix.SYS_NAME_TO_HANDLE_AT, nameToHandle),
		call3(unix.SYS_OPEN_BY_HANDLE_AT, openByHandle).partial("a handle from outside the sandbox, or for a file outside the mount, returns ESTALE"),
	}
}

// handleHeader is the fixed part of struct file_handle.
type handleHeader struct {
	Size uint32
	Type int32
}

const (
	maxHandleSize = 128
	handleSize    = 16
	handleType    = 0x81 // FILEID_INO64_GEN
	invalidHandle = 0xff // FILEID_INVALID

	atHandleFID         = 0x200
	atHandleConnectable = 0x2 // as every handle is
)

func handleAfter(header guest.Ptr[handleHeader]) guest.Ptr[vfs.Handle] {
	return guest.Ptr[vfs.Handle](header.Index(1))
}

func nameToHandle(t *kernel.Task, dir vfs.FD, name guest.Path, out guest.Ptr[handleHeader], mountID guest.Ptr[vfs.MountID], flags uint32) (int, error) {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH|atHandleFID|atHandleConnectable) != 0 ||
		flags&atHandleConnectable != 0 && flags&(atHandleFID|unix.AT_EMPTY_PATH) != 0 {
		return 0, unix.EINVAL
	}
	lookup := atFlags(flags) & unix.AT_EMPTY_PATH
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		lookup |= unix.AT_SYMLINK_NOFOLLOW
	}
	return onPath(t, dir, name, lookup, func(at vfs.Location) error {
		handle, err := at.Handle(t, flags&atHandleFID != 0)
		if err != nil {
			return err
		}
		room, err := out.Load(t)
		switch {
		case err != nil:
			return err
		case room.Size > maxHandleSize:
			return unix.EINVAL
		}
		if err := mountID.Store(t, at.MountID()); err != nil {
			return err
		}
		if room.Size < handleSize {
			if err := out.Store(t, handleHeader{handleSize, invalidHandle}); err != nil {
				return err
			}
			return unix.EOVERFLOW
		}
		if err := out.Store(t, handleHeader{handleSize, handleType}); err != nil {
			return err
		}
		return handleAfter(out).Store(t, handle)
	})
}

func openByHandle(t *kernel.Task, mount vfs.FD, in guest.Ptr[handleHeader], flags vfs.OpenFlags) (vfs.FD, error) {
	if !t.Credentials().Can(unix.CAP_DAC_READ_SEARCH) {
		return 0, unix.EPERM
	}
	header, err := in.Load(t)
	switch {
	case err != nil:
		return 0, err
	case header.Size == 0 || header.Size > maxHandleSize:
		return 0, unix.EINVAL
	}
	within := t.FS().Cwd()
	if mount != unix.AT_FDCWD {
		if within, err = t.Files().Location(mount); err != nil {
			return 0, err
		}
	}
	if header != (handleHeader{handleSize, handleType}) {
		return 0, unix.ESTALE
	}
	handle, err := handleAfter(in).Load(t)
	if err != nil {
		return 0, err
	}
	at, err := within.FindHandle(t, handle)
	if err != nil {
		return 0, err
	}
	f, err := t.FS().Open(t, vfs.Path{From: at, AllowEmpty: true}, flags&^unix.O_CREAT, 0)
	if err != nil {
		return 0, err
	}
	return t.Files().Add(f, flags.Has(unix.O_CLOEXEC))
}
