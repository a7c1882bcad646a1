package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/inotify"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func inotifyCalls() []entry {
	pool := &inotify.Pool{}
	return []entry{
		call0(unix.SYS_INOTIFY_INIT, func(t *kernel.Task) (vfs.FD, error) { return inotifyInit(t, pool, 0) }),
		call1(unix.SYS_INOTIFY_INIT1, func(t *kernel.Task, flags vfs.OpenFlags) (vfs.FD, error) { return inotifyInit(t, pool, flags) }),
		call3(unix.SYS_INOTIFY_ADD_WATCH, inotifyAddWatch),
		call2(unix.SYS_INOTIFY_RM_WATCH, inotifyRemoveWatch),
	}
}

func inotifyInit(t *kernel.Task, pool *inotify.Pool, flags vfs.OpenFlags) (vfs.FD, error) {
	if !flags.Within(unix.O_CLOEXEC | unix.O_NONBLOCK) {
		return 0, unix.EINVAL
	}
	v := t.Kernel().VFS()
	instance, err := pool.New(t, v.Settings())
	if err != nil {
		return 0, err
	}
	return t.Files().Add(v.NewAnonymousFile(t, vfs.Anonymous{Name: "anon_inode:inotify", Mode: 0o600}, flags, instance), flags.Has(unix.O_CLOEXEC))
}

func onInotify(t *kernel.Task, fd vfs.FD, operation func(*inotify.Instance) error) (int, error) {
	return onFile(t, fd, func(f *vfs.File) error {
		if instance, ok := f.Ops().(*inotify.Instance); ok {
			return operation(instance)
		}
		return unix.EINVAL
	})
}

func inotifyAddWatch(t *kernel.Task, fd vfs.FD, name guest.Path, request inotify.Request) (id inotify.WatchID, err error) {
	if !request.Valid() {
		return 0, unix.EINVAL
	}
	var flags atFlags
	if request.Has(unix.IN_DONT_FOLLOW) {
		flags = unix.AT_SYMLINK_NOFOLLOW
	}
	_, err = onInotify(t, fd, func(instance *inotify.Instance) error {
		if request.Has(unix.IN_MASK_ADD | unix.IN_MASK_CREATE) {
			return unix.EINVAL
		}
		at, err := locateAt(t, unix.AT_FDCWD, name, flags)
		if err != nil {
			return err
		}
		if request.Has(unix.IN_ONLYDIR) && !at.Type().IsDir() {
			return unix.ENOTDIR
		}
		if err = at.Check(t.Credentials(), vfs.MayRead); err == nil {
			id, err = instance.Add(t, at, request)
		}
		return err
	})
	return id, err
}

func inotifyRemoveWatch(t *kernel.Task, fd vfs.FD, id inotify.WatchID) (int, error) {
	return onInotify(t, fd, func(instance *inotify.Instance) error { return instance.Remove(id) })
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
