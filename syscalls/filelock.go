package syscalls

import (
	"cmp"
	"io"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func fileLockCalls() []entry {
	return []entry{call2(unix.SYS_FLOCK, flock).partial("the host does not see locks")}
}

// flockOperation is a set of unix.LOCK_*.
type flockOperation uint32

func (o flockOperation) String() string {
	return guest.Names{
		{unix.LOCK_SH, "LOCK_SH"}, {unix.LOCK_EX, "LOCK_EX"},
		{unix.LOCK_UN, "LOCK_UN"}, {unix.LOCK_NB, "LOCK_NB"},
	}.Flags(uint64(o))
}

func flock(t *kernel.Task, fd vfs.FD, operation flockOperation) (int, error) {
	var kind vfs.LockType
	switch operation &^ unix.LOCK_NB {
	case unix.LOCK_SH:
		kind = unix.F_RDLCK
	case unix.LOCK_EX:
		kind = unix.F_WRLCK
	case unix.LOCK_UN:
		kind = unix.F_UNLCK
	default:
		return 0, unix.EINVAL
	}
	return onFile(t, fd, func(f *vfs.File) error {
		if kind != unix.F_UNLCK && !f.Flags().Readable() && !f.Flags().Writable() {
			return unix.EBADF
		}
		return f.Flock(t, kind, operation&unix.LOCK_NB == 0)
	})
}

// A lockRequest is a decoded struct flock.
type lockRequest struct {
	vfs.Lock
	owner *vfs.FDTable // nil for an OFD lock
}

func decodeLock(t *kernel.Task, f *vfs.File, command fcntlCommand, raw unix.Flock_t) (r lockRequest, err error) {
	if r.First, r.Last, err = lockedRange(t, f, raw); err != nil {
		return r, err
	}
	r.Type = vfs.LockType(raw.Type)
	ofd := command == unix.F_OFD_GETLK || command == unix.F_OFD_SETLK || command == unix.F_OFD_SETLKW
	if r.Type < unix.F_RDLCK || r.Type > unix.F_UNLCK || ofd && raw.Pid != 0 {
		return r, unix.EINVAL
	}
	if !ofd {
		r.owner, r.Holder = t.Files(), t.Process().ID()
	}
	return r, nil
}

func lockedRange(t *kernel.Task, f *vfs.File, raw unix.Flock_t) (first, last int64, err error) {
	switch raw.Whence {
	case io.SeekStart:
	case io.SeekCurrent:
		first = f.Offset()
	case io.SeekEnd:
		stat, err := f.Stat(t)
		if err != nil {
			return 0, 0, err
		}
		first = stat.Size
	default:
		return 0, 0, unix.EINVAL
	}
	if raw.Start > vfs.EndOfFile-first {
		return 0, 0, unix.EOVERFLOW
	}
	switch first += raw.Start; {
	case first < 0, raw.Len < 0 && first+raw.Len < 0:
		return 0, 0, unix.EINVAL
	case raw.Len < 0:
		return first + raw.Len, first - 1, nil
	case raw.Len == 0:
		return first, vfs.EndOfFile, nil
	case raw.Len-1 > vfs.EndOfFile-first:
		return 0, 0, unix.EOVERFLOW
	}
	return first, first + raw.Len - 1, nil
}

func testRecordLock(t *kernel.Task, f *vfs.File, command fcntlCommand, arg guest.Ptr[unix.Flock_t]) error {
	raw, err := arg.Load(t)
	if err != nil {
		return err
	}
	if command == unix.F_GETLK && raw.Type == unix.F_UNLCK {
		return unix.EINVAL
	}
	r, err := decodeLock(t, f, command, raw)
	if err != nil {
		return err
	}
	raw.Type = unix.F_UNLCK
	if held, found := f.TestLock(r.owner, r.Lock); found {
		raw.Type, raw.Whence, raw.Start, raw.Len, raw.Pid = int16(held.Type), io.SeekStart, held.First, 0, -1
		if held.Holder != nil {
			raw.Pid = held.Holder.PIDFor(t)
		}
		if held.Last != vfs.EndOfFile {
			raw.Len = held.Last - held.First + 1
		}
	}
	return arg.Store(t, raw)
}

func setRecordLock(t *kernel.Task, fd vfs.FD, f *vfs.File, command fcntlCommand, arg guest.Ptr[unix.Flock_t]) error {
	raw, err := arg.Load(t)
	if err != nil {
		return err
	}
	r, err := decodeLock(t, f, command, raw)
	if err != nil {
		return err
	}
	wait := command == unix.F_SETLKW || command == unix.F_OFD_SETLKW
	if err := f.SetLock(t, r.owner, r.Lock, wait); err != nil || r.owner == nil || r.Type == unix.F_UNLCK {
		return err
	}
	// If another thread closed the descriptor meanwhile, nothing would ever drop the lock.
	if now, err := r.owner.Get(fd); err == nil {
		if now.Release(); now == f {
			return nil
		}
	}
	r.Type = unix.F_UNLCK
	return cmp.Or(f.SetLock(t, r.owner, r.Lock, false), error(unix.EBADF))
}
