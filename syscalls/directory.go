package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func directoryCalls() []entry {
	return []entry{
		call2(unix.SYS_MKDIR, mkdir),
		call3(unix.SYS_MKDIRAT, mkdirat),
		call3(unix.SYS_MKNOD, mknod),
		call4(unix.SYS_MKNODAT, mknodat),
		call2(unix.SYS_SYMLINK, symlink),
		call3(unix.SYS_SYMLINKAT, symlinkat),
		call2(unix.SYS_LINK, link),
		call5(unix.SYS_LINKAT, linkat),
		call1(unix.SYS_UNLINK, unlink),
		call1(unix.SYS_RMDIR, rmdir),
		call3(unix.SYS_UNLINKAT, unlinkat),
		call2(unix.SYS_RENAME, rename),
		call4(unix.SYS_RENAMEAT, renameat),
		call5(unix.SYS_RENAMEAT2, renameat2).partial("RENAME_WHITEOUT returns EINVAL"),
	}
}

func createAt(t *kernel.Task, dir vfs.FD, name guest.Path, file vfs.NewNode) (int, error) {
	path, err := pathAt(t, dir, name, 0)
	if err == nil {
		_, err = t.FS().Create(t, path, file)
	}
	return 0, err
}

func mkdir(t *kernel.Task, name guest.Path, mode vfs.Mode) (int, error) {
	return mkdirat(t, unix.AT_FDCWD, name, mode)
}

func mkdirat(t *kernel.Task, dir vfs.FD, name guest.Path, mode vfs.Mode) (int, error) {
	return createAt(t, dir, name, vfs.NewNode{Mode: unix.S_IFDIR | mode.Permissions()})
}

func mknod(t *kernel.Task, name guest.Path, mode vfs.Mode, dev uint32) (int, error) {
	return mknodat(t, unix.AT_FDCWD, name, mode, dev)
}

func mknodat(t *kernel.Task, dir vfs.FD, name guest.Path, mode vfs.Mode, dev uint32) (int, error) {
	file := vfs.NewNode{Mode: mode.Type() | mode.Permissions()}
	switch mode.Type() {
	case 0:
		file.Mode |= unix.S_IFREG
	case unix.S_IFREG, unix.S_IFIFO, unix.S_IFSOCK:
	case unix.S_IFCHR, unix.S_IFBLK:
		file.Rdev = vfs.Device(dev)
	case unix.S_IFDIR:
		return 0, unix.EPERM
	default:
		return 0, unix.EINVAL
	}
	return createAt(t, dir, name, file)
}

func symlink(t *kernel.Task, target guest.String, name guest.Path) (int, error) {
	return symlinkat(t, target, unix.AT_FDCWD, name)
}

func symlinkat(t *kernel.Task, target guest.String, dir vfs.FD, name guest.Path) (int, error) {
	text, err := guest.Path(target).Load(t)
	switch {
	case err != nil:
		return 0, err
	case text == "":
		return 0, unix.ENOENT
	}
	return createAt(t, dir, name, vfs.NewNode{Mode: unix.S_IFLNK, Target: text})
}

func link(t *kernel.Task, oldName, newName guest.Path) (int, error) {
	return linkat(t, unix.AT_FDCWD, oldName, unix.AT_FDCWD, newName, 0)
}

func linkat(t *kernel.Task, oldDir vfs.FD, oldName guest.Path, newDir vfs.FD, newName guest.Path, flags atFlags) (int, error) {
	if !flags.within(unix.AT_SYMLINK_FOLLOW | unix.AT_EMPTY_PATH) {
		return 0, unix.EINVAL
	}
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		flags |= unix.AT_SYMLINK_NOFOLLOW
	}
	// AT_EMPTY_PATH takes no capability: it gives nothing that /proc/self/fd does not.
	return onPath(t, oldDir, oldName, flags, func(target vfs.Location) error {
		path, err := pathAt(t, newDir, newName, 0)
		if err != nil {
			return err
		}
		return t.FS().Link(t, target, path)
	})
}

func unlink(t *kernel.Task, name guest.Path) (int, error) { return unlinkat(t, unix.AT_FDCWD, name, 0) }

func rmdir(t *kernel.Task, name guest.Path) (int, error) {
	return unlinkat(t, unix.AT_FDCWD, name, unix.AT_REMOVEDIR)
}

func unlinkat(t *kernel.Task, dir vfs.FD, name guest.Path, flags atFlags) (int, error) {
	if !flags.within(unix.AT_REMOVEDIR) {
		return 0, unix.EINVAL
	}
	path, err := pathAt(t, dir, name, 0)
	switch {
	case err != nil:
		return 0, err
	case flags == unix.AT_REMOVEDIR:
		return 0, t.FS().Rmdir(t, path)
	}
	return 0, t.FS().Unlink(t, path)
}

func rename(t *kernel.Task, oldName, newName guest.Path) (int, error) {
	return renameat2(t, unix.AT_FDCWD, oldName, unix.AT_FDCWD, newName, 0)
}

func renameat(t *kernel.Task, oldDir vfs.FD, oldName guest.Path, newDir vfs.FD, newName guest.Path) (int, error) {
	return renameat2(t, oldDir, oldName, newDir, newName, 0)
}

func renameat2(t *kernel.Task, oldDir vfs.FD, oldName guest.Path, newDir vfs.FD, newName guest.Path, flags vfs.RenameFlags) (int, error) {
	from, err := pathAt(t, oldDir, oldName, 0)
	if err != nil {
		return 0, err
	}
	to, err := pathAt(t, newDir, newName, 0)
	if err != nil {
		return 0, err
	}
	return 0, t.FS().Rename(t, from, to, flags)
}
