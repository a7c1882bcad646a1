package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func setattrCalls() []entry {
	return []entry{
		call2(unix.SYS_CHMOD, chmod),
		call2(unix.SYS_FCHMOD, fchmod),
		call3(unix.SYS_FCHMODAT, fchmodat),
		call4(unix.SYS_FCHMODAT2, fchmodat2),
		call3(unix.SYS_CHOWN, chown),
		call3(unix.SYS_LCHOWN, lchown),
		call3(unix.SYS_FCHOWN, fchown),
		call5(unix.SYS_FCHOWNAT, fchownat),
		call2(unix.SYS_UTIME, utime),
		call2(unix.SYS_UTIMES, utimes),
		call3(unix.SYS_FUTIMESAT, futimesat),
		call4(unix.SYS_UTIMENSAT, utimensat),
	}
}

func chmod(t *kernel.Task, name guest.Path, mode vfs.Mode) (int, error) {
	return fchmodat2(t, unix.AT_FDCWD, name, mode, 0)
}

func fchmod(t *kernel.Task, fd vfs.FD, mode vfs.Mode) (int, error) {
	return onFile(t, fd, func(f *vfs.File) error { return f.Location().Chmod(t, mode) })
}

func fchmodat(t *kernel.Task, dir vfs.FD, name guest.Path, mode vfs.Mode) (int, error) {
	return fchmodat2(t, dir, name, mode, 0)
}

func fchmodat2(t *kernel.Task, dir vfs.FD, name guest.Path, mode vfs.Mode, flags atFlags) (int, error) {
	if !flags.within(lookupFlags) {
		return 0, unix.EINVAL
	}
	return onPath(t, dir, name, flags, func(at vfs.Location) error { return at.Chmod(t, mode) })
}

func chown(t *kernel.Task, name guest.Path, uid auth.UID, gid auth.GID) (int, error) {
	return fchownat(t, unix.AT_FDCWD, name, uid, gid, 0)
}

func lchown(t *kernel.Task, name guest.Path, uid auth.UID, gid auth.GID) (int, error) {
	return fchownat(t, unix.AT_FDCWD, name, uid, gid, unix.AT_SYMLINK_NOFOLLOW)
}

func fchown(t *kernel.Task, fd vfs.FD, uid auth.UID, gid auth.GID) (int, error) {
	return onFile(t, fd, func(f *vfs.File) error { return changeOwner(t, f.Location(), uid, gid) })
}

func fchownat(t *kernel.Task, dir vfs.FD, name guest.Path, uid auth.UID, gid auth.GID, flags atFlags) (int, error) {
	if !flags.within(lookupFlags) {
		return 0, unix.EINVAL
	}
	return onPath(t, dir, name, flags, func(at vfs.Location) error { return changeOwner(t, at, uid, gid) })
}

func changeOwner(t *kernel.Task, at vfs.Location, uid auth.UID, gid auth.GID) error {
	if users := t.UserNamespace(); !toKernel(users.KernelUID, &uid) || !toKernel(users.KernelGID, &gid) {
		return unix.EINVAL
	}
	return at.Chown(t, uid, gid)
}

// fileTimes is an access time and a modification time.
type fileTimes [2]vfs.Time

func bothNow() fileTimes { return fileTimes{{Nsec: unix.UTIME_NOW}, {Nsec: unix.UTIME_NOW}} }

func utime(t *kernel.Task, name guest.Path, arg guest.Ptr[unix.Utimbuf]) (int, error) {
	stamps := bothNow()
	if arg != 0 {
		seconds, err := arg.Load(t)
		if err != nil {
			return 0, err
		}
		stamps = fileTimes{{Sec: seconds.Actime}, {Sec: seconds.Modtime}}
	}
	return setFileTimes(t, unix.AT_FDCWD, name, stamps, 0)
}

func utimes(t *kernel.Task, name guest.Path, arg guest.Ptr[[2]unix.Timeval]) (int, error) {
	return futimesat(t, unix.AT_FDCWD, name, arg)
}

func futimesat(t *kernel.Task, dir vfs.FD, name guest.Path, arg guest.Ptr[[2]unix.Timeval]) (int, error) {
	stamps := bothNow()
	if arg != 0 {
		values, err := arg.Load(t)
		if err != nil {
			return 0, err
		}
		for i, v := range values {
			if v.Usec < 0 || v.Usec >= 1e6 {
				return 0, unix.EINVAL
			}
			stamps[i] = vfs.Time{Sec: v.Sec, Nsec: v.Usec * 1e3}
		}
	}
	return setFileTimes(t, dir, name, stamps, 0)
}

func utimensat(t *kernel.Task, dir vfs.FD, name guest.Path, arg guest.Ptr[fileTimes], flags atFlags) (int, error) {
	if arg == 0 {
		return setFileTimes(t, dir, name, bothNow(), flags)
	}
	stamps, err := arg.Load(t)
	// With nothing to change, Linux does not even look at the path.
	if err != nil || stamps[0].Nsec == unix.UTIME_OMIT && stamps[1].Nsec == unix.UTIME_OMIT {
		return 0, err
	}
	return setFileTimes(t, dir, name, stamps, flags)
}

// setFileTimes takes a null name to mean the descriptor itself.
func setFileTimes(t *kernel.Task, dir vfs.FD, name guest.Path, stamps fileTimes, flags atFlags) (int, error) {
	set := func(at vfs.Location) error { return at.SetTimes(t, stamps[0], stamps[1]) }
	byDescriptor := name == 0 && dir != unix.AT_FDCWD
	switch {
	case !flags.within(lookupFlags), byDescriptor && flags != 0:
		return 0, unix.EINVAL
	case byDescriptor:
		return onFile(t, dir, func(f *vfs.File) error { return set(f.Location()) })
	}
	return onPath(t, dir, name, flags, set)
}
