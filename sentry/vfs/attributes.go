package vfs

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// Chmod sets the permissions of the file at l.
func (l Location) Chmod(c Caller, mode Mode) error {
	if err := l.checkAlterable(); err != nil {
		return err
	}
	creds, file := c.Credentials(), l.Inode().Access()
	switch {
	case l.Type().isSymlink():
		return unix.EOPNOTSUPP
	case !actsAsOwner(creds, file):
		return unix.EPERM
	case !keepsSetGID(creds, file):
		mode &^= unix.S_ISGID
	}
	return l.setStat(c, Change{Mask: ChangeMode, Mode: mode.Permissions()})
}

// Chown sets the owner and the group, but for auth.NoUID and auth.NoGID.
func (l Location) Chown(c Caller, uid auth.UID, gid auth.GID) error {
	if err := l.checkAlterable(); err != nil {
		return err
	}
	creds, file := c.Credentials(), l.Inode().Access()
	owns, anyway := creds.FSUID == file.UID, creds.CanOver(unix.CAP_CHOWN, file.UID, file.GID)
	change := Change{UID: uid, GID: gid, Mode: withoutPrivileges(creds, file)}
	if uid != auth.NoUID {
		if !anyway && (!owns || uid != file.UID) {
			return unix.EPERM
		}
		change.Mask |= ChangeUID
	}
	if gid != auth.NoGID {
		if !anyway && (!owns || gid != file.GID && !creds.InGroup(gid)) {
			return unix.EPERM
		}
		change.Mask |= ChangeGID
	}
	if !file.Mode.IsDir() && change.Mode != file.Mode.Permissions() {
		if !actsAsOwner(creds, file) {
			return unix.EPERM
		}
		change.Mask |= ChangeMode
	}
	if err := l.dropCapabilities(c); err != nil {
		return err
	}
	return l.setStat(c, change)
}

// SetTimes sets the access and modification times. Nsec may be unix.UTIME_NOW or
// unix.UTIME_OMIT.
func (l Location) SetTimes(c Caller, atime, mtime Time) error {
	change := Change{Atime: atime, Mtime: mtime}
	for i, t := range [...]Time{atime, mtime} {
		switch {
		case t.Nsec == unix.UTIME_OMIT:
		case t.Nsec == unix.UTIME_NOW, t.Nsec >= 0 && t.Nsec < 1e9:
			change.Mask |= ChangeAtime << i
		default:
			return unix.EINVAL
		}
	}
	if err := l.attempt(AlterFile, ""); err != nil {
		return err
	}
	creds, file := c.Credentials(), l.Inode().Access()
	if !actsAsOwner(creds, file) || file.Flags&protecting != 0 {
		// Whoever can write to a file can also touch it.
		if atime.Nsec != unix.UTIME_NOW || mtime.Nsec != unix.UTIME_NOW {
			return unix.EPERM
		}
		if err := CheckAccess(creds, file, MayWrite); err != nil {
			return err
		}
	}
	return l.setStat(c, change)
}

// Truncate sets the size of the file at l. The size is not negative.
func (l Location) Truncate(c Caller, size int64) error {
	switch {
	case l.Type().IsDir():
		return unix.EISDIR
	case !l.Type().IsRegular():
		return unix.EINVAL
	}
	if err := l.Check(c.Credentials(), MayWrite); err != nil {
		return l.witness(err, WriteFile, "")
	}
	state := l.Inode().State()
	if err := state.claim(claimWrite); err != nil {
		return err
	}
	defer state.unclaim(claimWrite)
	if err := l.breakLeases(c, unix.O_WRONLY); err != nil {
		return err
	}
	return l.resize(c, size)
}

// Truncate is ftruncate. The size is not negative.
func (f *File) Truncate(c Caller, size int64) error {
	if !f.at.Type().IsRegular() || !f.Flags().Writable() {
		return unix.EINVAL
	}
	return f.at.resize(c, size)
}

func (l Location) resize(c Caller, size int64) error {
	if l.Inode().Access().Flags&protecting != 0 {
		return unix.EPERM
	}
	if err := l.checkGrowth(c, size); err != nil {
		return err
	}
	if err := l.dropPrivileges(c); err != nil {
		return err
	}
	if err := l.setStat(c, Change{Mask: ChangeSize, Size: size}); err != nil {
		return err
	}
	l.Inode().State().Copies.Truncated(uint64(size))
	return nil
}

// PermissionsAfterWrite is what a change to a regular file's contents leaves of
// its permissions.
func PermissionsAfterWrite(creds *auth.Credentials, file Access) Mode {
	if file.Mode&(unix.S_ISUID|unix.S_ISGID) == 0 || creds.Can(unix.CAP_FSETID) {
		return file.Mode.Permissions()
	}
	return withoutPrivileges(creds, file)
}

// dropPrivileges precedes a change to a regular file's contents.
func (l Location) dropPrivileges(c Caller) error {
	if err := l.dropCapabilities(c); err != nil {
		return err
	}
	file := l.Inode().Access()
	mode := PermissionsAfterWrite(c.Credentials(), file)
	if mode == file.Mode.Permissions() {
		return nil
	}
	return l.setStat(c, Change{Mask: ChangeMode, Mode: mode})
}

// Allocate is fallocate.
func (f *File) Allocate(c Caller, mode AllocateMode, offset, length int64) error {
	if offset < 0 || length <= 0 {
		return unix.EINVAL
	}
	keepSize := mode&unix.FALLOC_FL_KEEP_SIZE != 0
	switch operation := mode &^ unix.FALLOC_FL_KEEP_SIZE; {
	case operation == 0, operation == unix.FALLOC_FL_ZERO_RANGE, operation == unix.FALLOC_FL_UNSHARE_RANGE:
	case operation == unix.FALLOC_FL_PUNCH_HOLE && keepSize:
	case mode == unix.FALLOC_FL_COLLAPSE_RANGE, mode == unix.FALLOC_FL_INSERT_RANGE:
	default:
		return unix.EOPNOTSUPP
	}
	allocator, ok := f.ops.(Allocator)
	switch {
	case !f.Flags().Writable():
		return unix.EBADF
	case f.Inode().Access().Flags&Immutable != 0, f.Inode().Access().Flags&AppendOnly != 0 && mode&^unix.FALLOC_FL_KEEP_SIZE != 0:
		return unix.EPERM
	case f.at.Type() == unix.S_IFIFO:
		return unix.ESPIPE
	case !f.at.Type().IsRegular():
		return unix.ENODEV
	case length > math.MaxInt64-offset:
		return unix.EFBIG
	case !ok:
		return unix.EOPNOTSUPP
	}
	if !keepSize {
		if err := f.at.checkGrowth(c, offset+length); err != nil {
			return err
		}
	}
	if err := f.at.dropPrivileges(c); err != nil {
		return err
	}
	return f.at.notifyUnless(allocator.Allocate(c, mode, offset, length), unix.IN_MODIFY)
}
