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

func inotifyAddWatch(t *kernel.Task, fd vfs.FD, name guest.Path, request inotify.Request) (id inotify.WatchID, err error) {
	if !request.Valid() {
		return 0, unix.EINVAL
	}
	var flags atFlags
	if request.Has(unix.IN_DONT_FOLLOW) {
		flags = unix.AT_SYMLINK_NOFOLLOW
	}
	err = onFileOf(t, fd, unix.EINVAL, func(_ *vfs.File, instance *inotify.Instance) error {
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
	return 0, onFileOf(t, fd, unix.EINVAL, func(_ *vfs.File, instance *inotify.Instance) error { return instance.Remove(id) })
}
