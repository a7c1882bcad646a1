package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/inotify"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func fcntlCalls() []entry {
	return []entry{
		call3(unix.SYS_FCNTL, fcntl).partial("the host does not see locks, leases or write hints"),
	}
}

// longestWriteLife is RWH_WRITE_LIFE_EXTREME, the last of the hints.
const longestWriteLife = 5

// fcntlCommand is one of unix.F_*.
type fcntlCommand uint32

// fcntl has the commands that O_PATH allows.
func fcntl(t *kernel.Task, fd vfs.FD, command fcntlCommand, arg guest.Addr) (int, error) {
	files := t.Files()
	switch command {
	case unix.F_DUPFD, unix.F_DUPFD_CLOEXEC:
		duplicate, err := files.Duplicate(fd, vfs.FD(arg), command == unix.F_DUPFD_CLOEXEC)
		return int(duplicate), err
	case unix.F_GETFD:
		closes, err := files.ClosesOnExec(fd)
		if closes {
			return unix.FD_CLOEXEC, nil
		}
		return 0, err
	}
	f, err := files.GetAny(fd)
	if err != nil {
		return 0, err
	}
	defer f.Release()
	switch {
	case command == unix.F_SETFD:
		files.SetCloseOnExec(fd, fd, arg&unix.FD_CLOEXEC != 0)
		return 0, nil
	case command == unix.F_GETFL:
		return int(f.Flags()), nil
	case f.Flags().Has(unix.O_PATH):
		return 0, unix.EBADF
	}
	return fcntlOpenFile(t, fd, f, command, arg)
}

func fcntlOpenFile(t *kernel.Task, fd vfs.FD, f *vfs.File, command fcntlCommand, arg guest.Addr) (int, error) {
	switch command {
	case unix.F_SETFL:
		flags := vfs.OpenFlags(arg)
		err := f.SetFlags(t, flags)
		if err == nil && (flags ^ f.Flags()).Has(unix.O_ASYNC) {
			kernel.SignalledIOOf(f).Enable(fd, flags.Has(unix.O_ASYNC))
		}
		return 0, err
	case unix.F_GETLK, unix.F_OFD_GETLK:
		return 0, testRecordLock(t, f, command, guest.Ptr[unix.Flock_t](arg))
	case unix.F_SETLK, unix.F_SETLKW, unix.F_OFD_SETLK, unix.F_OFD_SETLKW:
		return 0, setRecordLock(t, fd, f, command, guest.Ptr[unix.Flock_t](arg))
	case unix.F_GETOWN:
		return int(signedOwner(t, f)), nil
	case unix.F_SETOWN:
		return 0, setSignedOwner(t, f, kernel.PID(arg))
	case unix.F_GETOWN_EX:
		return 0, guest.Ptr[kernel.FileOwner](arg).Store(t, kernel.SignalledIOOf(f).Owner(t))
	case unix.F_SETOWN_EX:
		owner, err := guest.Ptr[kernel.FileOwner](arg).Load(t)
		if err != nil {
			return 0, err
		}
		return 0, kernel.SignalledIOOf(f).SetOwner(t, owner)
	case unix.F_GETSIG:
		return int(kernel.SignalledIOOf(f).Signal()), nil
	case unix.F_SETSIG:
		return 0, kernel.SignalledIOOf(f).SetSignal(unix.Signal(int32(arg)))
	case unix.F_GETPIPE_SZ, unix.F_SETPIPE_SZ:
		p, ok := f.Ops().(vfs.PipeSizer)
		if !ok {
			return 0, unix.EBADF
		}
		if command == unix.F_GETPIPE_SZ {
			return p.PipeSize(), nil
		}
		return p.SetPipeSize(t, uint32(arg))
	case unix.F_GET_SEALS:
		seals, err := f.Seals()
		return int(seals), err
	case unix.F_ADD_SEALS:
		return 0, f.AddSeals(vfs.Seals(arg))
	case unix.F_GET_RW_HINT:
		return 0, guest.Ptr[uint64](arg).Store(t, uint64(f.Inode().State().WriteHint.Load()))
	case unix.F_SET_RW_HINT:
		hint, err := guest.Ptr[uint64](arg).Load(t)
		if err != nil {
			return 0, err
		}
		if hint <= longestWriteLife {
			f.Inode().State().WriteHint.Store(uint32(hint))
			return 0, nil
		}
	case unix.F_GETLEASE:
		return int(f.Lease()), nil
	case unix.F_SETLEASE:
		return 0, setLease(t, fd, f, int32(arg))
	case unix.F_NOTIFY:
		return 0, watchDirectory(t, fd, f, inotify.DirectoryRequest(arg))
	}
	return 0, unix.EINVAL
}

// signedOwner is a file's owner as F_GETOWN gives it: negative for a group.
func signedOwner(t *kernel.Task, f *vfs.File) kernel.PID {
	owner := kernel.SignalledIOOf(f).Owner(t)
	if owner.Kind == kernel.OwnerGroup {
		return -owner.ID
	}
	return owner.ID
}

func setSignedOwner(t *kernel.Task, f *vfs.File, id kernel.PID) error {
	owner := kernel.FileOwner{Kind: kernel.OwnerProcess, ID: id}
	if id < 0 {
		owner = kernel.FileOwner{Kind: kernel.OwnerGroup, ID: -id}
	}
	if owner.ID < 0 {
		return unix.EINVAL
	}
	return kernel.SignalledIOOf(f).SetOwner(t, owner)
}

// watchDirectory is F_NOTIFY.
func watchDirectory(t *kernel.Task, fd vfs.FD, f *vfs.File, request inotify.DirectoryRequest) error {
	signals := kernel.SignalledIOOf(f)
	if !request.Cancels() && f.Location().Type().IsDir() {
		signals.Adopt(t)
	}
	return inotify.WatchDirectory(t, f, request, func() { signals.Announce(fd) })
}

// setLease is F_SETLEASE.
func setLease(t *kernel.Task, fd vfs.FD, f *vfs.File, kind int32) error {
	if kind != int32(vfs.LockType(kind)) {
		return unix.EINVAL
	}
	signals := kernel.SignalledIOOf(f)
	err := f.SetLease(t, vfs.LockType(kind), func() { signals.Announce(fd) })
	switch {
	case err != nil:
	case kind == unix.F_UNLCK:
		signals.Disown()
	default:
		signals.Adopt(t)
	}
	return err
}
