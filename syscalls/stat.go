package syscalls

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func statCalls() []entry {
	return []entry{
		call2(unix.SYS_STAT, stat),
		call2(unix.SYS_LSTAT, lstat),
		call2(unix.SYS_FSTAT, fstat),
		call4(unix.SYS_NEWFSTATAT, fstatat),
		call5(unix.SYS_STATX, statx).partial("no birth time for a host file, and no alignment for direct I/O"),
		call2(unix.SYS_STATFS, statfs),
		call2(unix.SYS_FSTATFS, fstatfs),
		call2(unix.SYS_USTAT, ustat),
		call2(unix.SYS_ACCESS, access),
		call3(unix.SYS_FACCESSAT, faccessat),
		call4(unix.SYS_FACCESSAT2, faccessat2),
		call3(unix.SYS_READLINK, readlink),
		call4(unix.SYS_READLINKAT, readlinkat),
	}
}

// statBlockSize is st_blksize, which sizes the buffers of stdio.
const statBlockSize = 4096

// statxSyncFlags are about network filesystems, and exclude each other.
const statxSyncFlags = unix.AT_STATX_FORCE_SYNC | unix.AT_STATX_DONT_SYNC

func stat(t *kernel.Task, name guest.Path, out returned[unix.Stat_t]) (int, error) {
	return fstatat(t, unix.AT_FDCWD, name, out, 0)
}

func lstat(t *kernel.Task, name guest.Path, out returned[unix.Stat_t]) (int, error) {
	return fstatat(t, unix.AT_FDCWD, name, out, unix.AT_SYMLINK_NOFOLLOW)
}

func fstat(t *kernel.Task, fd vfs.FD, out returned[unix.Stat_t]) (int, error) {
	f, err := t.Files().GetAny(fd)
	if err != nil {
		return 0, err
	}
	defer f.Release()
	s, err := f.Stat(t)
	if err != nil {
		return 0, err
	}
	return 0, out.Store(t, encodeStat(t, s))
}

func fstatat(t *kernel.Task, dir vfs.FD, name guest.Path, out returned[unix.Stat_t], flags atFlags) (int, error) {
	_, s, err := statAt(t, dir, name, flags)
	if err != nil {
		return 0, err
	}
	return 0, out.Store(t, encodeStat(t, s))
}

func statAt(t *kernel.Task, dir vfs.FD, name guest.Path, flags atFlags) (at vfs.Location, s vfs.Stat, err error) {
	path := vfs.Path{AllowEmpty: true}
	switch {
	case !flags.within(lookupFlags | unix.AT_NO_AUTOMOUNT | statxSyncFlags):
		err = unix.EINVAL
	case name != 0 || flags&unix.AT_EMPTY_PATH == 0:
		path, err = pathAt(t, dir, name, flags)
	case dir != unix.AT_FDCWD: // a null name counts as an empty one
		path.From, err = t.Files().Location(dir)
	}
	if err != nil {
		return at, s, err
	}
	return t.FS().Stat(t, path)
}

func encodeStat(t *kernel.Task, s vfs.Stat) unix.Stat_t {
	return unix.Stat_t{
		Dev: uint64(s.Dev), Ino: s.Ino, Nlink: uint64(s.Nlink), Mode: uint32(s.Mode),
		Uid: uint32(shownUID(t, s.UID)), Gid: uint32(shownGID(t, s.GID)), Rdev: uint64(s.Rdev),
		Size: s.Size, Blksize: statBlockSize, Blocks: s.Blocks, Atim: s.Atime, Mtim: s.Mtime, Ctim: s.Ctime,
	}
}

func statx(t *kernel.Task, dir vfs.FD, name guest.Path, flags atFlags, mask uint32, out returned[unix.Statx_t]) (int, error) {
	if mask&unix.STATX__RESERVED != 0 || flags&statxSyncFlags == statxSyncFlags {
		return 0, unix.EINVAL
	}
	at, s, err := statAt(t, dir, name, flags)
	if err != nil {
		return 0, err
	}
	stamp := func(t vfs.Time) unix.StatxTimestamp { return unix.StatxTimestamp{Sec: t.Sec, Nsec: uint32(t.Nsec)} }
	x := unix.Statx_t{
		Mask: unix.STATX_BASIC_STATS | unix.STATX_MNT_ID, Attributes_mask: unix.STATX_ATTR_MOUNT_ROOT,
		Ino: s.Ino, Nlink: s.Nlink, Mode: uint16(s.Mode), Uid: uint32(shownUID(t, s.UID)), Gid: uint32(shownGID(t, s.GID)),
		Size: uint64(s.Size), Blksize: statBlockSize, Blocks: uint64(s.Blocks),
		Atime: stamp(s.Atime), Mtime: stamp(s.Mtime), Ctime: stamp(s.Ctime),
		Dev_major: unix.Major(uint64(s.Dev)), Dev_minor: unix.Minor(uint64(s.Dev)),
		Rdev_major: unix.Major(uint64(s.Rdev)), Rdev_minor: unix.Minor(uint64(s.Rdev)),
		Mnt_id: uint64(at.MountID()),
	}
	if at.IsMountRoot() {
		x.Attributes = unix.STATX_ATTR_MOUNT_ROOT
	}
	if flags, err := at.InodeFlags(); err == nil {
		const shown = vfs.Immutable | vfs.AppendOnly | vfs.NoDump
		x.Attributes_mask, x.Attributes = x.Attributes_mask|uint64(shown), x.Attributes|uint64(flags&shown)
	}
	if mask&unix.STATX_BTIME != 0 && s.Btime != (vfs.Time{}) {
		x.Mask, x.Btime = x.Mask|unix.STATX_BTIME, stamp(s.Btime)
	}
	return 0, out.Store(t, x)
}

func statfs(t *kernel.Task, name guest.Path, out guest.Ptr[unix.Statfs_t]) (int, error) {
	return onPath(t, unix.AT_FDCWD, name, 0, func(at vfs.Location) error { return storeStatFS(t, at, out) })
}

func fstatfs(t *kernel.Task, fd vfs.FD, out guest.Ptr[unix.Statfs_t]) (int, error) {
	at, err := t.Files().Location(fd)
	if err != nil {
		return 0, err
	}
	return 0, storeStatFS(t, at, out)
}

func storeStatFS(t *kernel.Task, at vfs.Location, out guest.Ptr[unix.Statfs_t]) error {
	s, err := at.StatFS(t)
	if err != nil {
		return err
	}
	return out.Store(t, s)
}

func ustat(t *kernel.Task, dev uint32, out guest.Ptr[unix.Ustat_t]) (int, error) {
	at, ok := t.FS().OnDevice(t, vfs.Device(dev))
	if !ok {
		return 0, unix.EINVAL
	}
	s, err := at.StatFS(t)
	if err != nil {
		return 0, err
	}
	return 0, out.Store(t, unix.Ustat_t{Tfree: int32(s.Bfree), Tinode: s.Ffree})
}

// accessFlags is atFlags in which 0x200 has another name.
type accessFlags atFlags

func (f accessFlags) String() string {
	return strings.Replace(atFlags(f).String(), "AT_REMOVEDIR", "AT_EACCESS", 1)
}

func access(t *kernel.Task, name guest.Path, want vfs.Permission) (int, error) {
	return faccessat2(t, unix.AT_FDCWD, name, want, 0)
}

func faccessat(t *kernel.Task, dir vfs.FD, name guest.Path, want vfs.Permission) (int, error) {
	return faccessat2(t, dir, name, want, 0)
}

func faccessat2(t *kernel.Task, dir vfs.FD, name guest.Path, want vfs.Permission, flags accessFlags) (int, error) {
	if want&^(vfs.MayRead|vfs.MayWrite|vfs.MayExecute) != 0 || !atFlags(flags).within(lookupFlags|unix.AT_EACCESS) {
		return 0, unix.EINVAL
	}
	path, err := pathAt(t, dir, name, atFlags(flags))
	if err != nil {
		return 0, err
	}
	creds := t.Credentials()
	if flags&unix.AT_EACCESS == 0 {
		creds = creds.AsRealUser()
	}
	at, err := t.FS().ResolveAs(t, creds, path)
	if err != nil {
		return 0, err
	}
	return 0, at.Check(creds, want)
}

func readlink(t *kernel.Task, name guest.Path, buffer returnedData, size int32) (int, error) {
	return readlinkat(t, unix.AT_FDCWD, name, buffer, size)
}

func readlinkat(t *kernel.Task, dir vfs.FD, name guest.Path, buffer returnedData, size int32) (int, error) {
	if size <= 0 {
		return 0, unix.EINVAL
	}
	path, err := pathAt(t, dir, name, lookupFlags)
	if err != nil {
		return 0, err
	}
	at, err := t.FS().Resolve(t, path)
	if err != nil {
		return 0, err
	}
	if path.Name == "" && at.Type() != unix.S_IFLNK {
		return 0, unix.ENOENT
	}
	target, err := at.Readlink(t)
	if err != nil {
		return 0, err
	}
	return t.CopyOut(guest.Addr(buffer), []byte(target[:min(len(target), int(size))]))
}
