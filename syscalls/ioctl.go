package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/tty"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func ioctlCalls() []entry {
	return []entry{
		call3(unix.SYS_IOCTL, ioctl).partial("only those of terminals, pipes, sockets, namespaces and inode flags, and those common to all files; others return ENOTTY"),
		call0(unix.SYS_VHANGUP, vhangup),
	}
}

// The requests that are the same for all files, or for all sockets.
const (
	fionread  = unix.TIOCINQ
	fionbio   = 0x5421
	fionclex  = 0x5450
	fioclex   = 0x5451
	fioasync  = 0x5452
	fioqsize  = 0x5460
	figetbsz  = 2
	fiosetown = 0x8901
	fiogetown = 0x8903
)

func ioctl(t *kernel.Task, fd vfs.FD, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	f, err := t.Files().Get(fd)
	if err != nil {
		return 0, err
	}
	defer f.Release()
	number, kind := guest.Ptr[int32](arg), f.Location().Type()
	switch {
	case request == fioclex, request == fionclex:
		t.Files().SetCloseOnExec(fd, fd, request == fioclex)
		return 0, nil
	case request == fionbio, request == fioasync:
		on, err := number.Load(t)
		if err != nil {
			return 0, err
		}
		return 0, switchFileFlag(fd, f, request, on != 0)
	case request == fionread && kind.IsRegular() && f.Positioned():
		stat, err := f.Stat(t)
		if err != nil {
			return 0, err
		}
		return 0, number.Store(t, int32(stat.Size-f.Offset()))
	case request == figetbsz:
		stat, err := f.Location().StatFS(t)
		if err != nil {
			return 0, err
		}
		return 0, number.Store(t, int32(stat.Bsize))
	case request == fioqsize && (kind.IsRegular() || kind.IsDir()):
		stat, err := f.Stat(t)
		if err != nil {
			return 0, err
		}
		return 0, guest.Ptr[int64](arg).Store(t, stat.Blocks*512)
	case request == unix.FS_IOC_GETFLAGS, request == unix.FS_IOC_SETFLAGS:
		return 0, inodeFlags(t, f.Location(), request, guest.Ptr[vfs.InodeFlags](arg))
	case (request == unix.FICLONE || request == unix.FICLONERANGE) && kind.IsRegular():
		return 0, unix.EOPNOTSUPP
	case kind == unix.S_IFSOCK && (request == fiogetown || request == unix.SIOCGPGRP):
		return 0, number.Store(t, int32(signedOwner(t, f)))
	case kind == unix.S_IFSOCK && (request == fiosetown || request == unix.SIOCSPGRP):
		id, err := number.Load(t)
		if err != nil {
			return 0, err
		}
		return 0, setSignedOwner(t, f, kernel.PID(id))
	}
	if own, ok := f.Ops().(vfs.Ioctler); ok {
		return own.Ioctl(t, request, arg)
	}
	return 0, unix.ENOTTY
}

func switchFileFlag(fd vfs.FD, f *vfs.File, request vfs.IoctlRequest, on bool) error {
	switch {
	case request == fionbio && on:
		f.ChangeFlags(unix.O_NONBLOCK, unix.O_NONBLOCK)
	case request == fionbio:
		f.ChangeFlags(unix.O_NONBLOCK, 0)
	case on != f.Flags().Has(unix.O_ASYNC) && !kernel.SignalledIOOf(f).Enable(fd, on):
		return unix.ENOTTY
	}
	return nil
}

func inodeFlags(t *kernel.Task, at vfs.Location, request vfs.IoctlRequest, arg guest.Ptr[vfs.InodeFlags]) error {
	flags, err := at.InodeFlags()
	if err != nil {
		return err
	}
	if request == unix.FS_IOC_GETFLAGS {
		return arg.Store(t, flags)
	}
	if flags, err = arg.Load(t); err != nil {
		return err
	}
	return at.SetInodeFlags(t, flags)
}

func vhangup(t *kernel.Task) (int, error) {
	if !t.Credentials().Can(unix.CAP_SYS_TTY_CONFIG) {
		return 0, unix.EPERM
	}
	if terminal, ok := t.Process().Terminal().(*tty.Terminal); ok {
		terminal.Revoke()
	}
	return 0, nil
}
