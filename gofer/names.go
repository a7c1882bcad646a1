package gofer

import (
	"cmp"

	"golang.org/x/sys/unix"
)

const (
	renameFlags = unix.RENAME_NOREPLACE | unix.RENAME_EXCHANGE
	setIDBits   = unix.S_ISUID | unix.S_ISGID
)

// changing keeps renames off until unchanging.
func (e *export) changing() *export {
	if e.ruled {
		e.renaming.RLock()
	}
	return e
}

func (e *export) unchanging() {
	if e.ruled {
		e.renaming.RUnlock()
	}
}

// create makes a file with no set-ID bit, since it is the gofer's until adopt.
func (c *call) create() (err error) {
	dir, fileType := int(c.file.fd), c.Change.Mode&unix.S_IFMT
	defer c.file.export.changing().unchanging()
	if err := c.mayAdd(&c.file, c.Name, fileType); err != nil {
		return err
	}
	c.Change.Mode = c.file.export.permittedMode(fileType, c.Change.Mode)
	permissions := c.Change.Mode & 0o7777 &^ setIDBits
	switch fileType {
	case unix.S_IFREG:
		return c.createRegular(c.Name, unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW)
	case unix.S_IFDIR:
		err = unix.Mkdirat(dir, c.Name, permissions)
	case unix.S_IFLNK:
		err = unix.Symlinkat(c.Data, dir, c.Name)
	case unix.S_IFIFO:
		err = unix.Mknodat(dir, c.Name, fileType|permissions, 0)
	case unix.S_IFSOCK:
		err = c.createSocket(permissions)
	default:
		err = unix.EPERM
	}
	if err != nil {
		return err
	}
	c.begun = true
	created, err := c.file.descend(c.Name)
	if err != nil {
		return err
	}
	defer created.close()
	if !created.is(uint16(fileType)) {
		return unix.EEXIST
	}
	if err := c.adopt(&created); err != nil {
		return err
	}
	return c.listen()
}

func (c *call) createTemp() error {
	if !c.file.is(unix.S_IFDIR) {
		return unix.ENOTDIR
	}
	if err := c.mayUse(&c.file); err != nil {
		return err
	}
	c.Change.Mode = c.file.export.permittedMode(unix.S_IFREG, c.Change.Mode)
	return c.createRegular(".", unix.O_TMPFILE)
}

func (c *call) createRegular(name string, flags int) error {
	fd, err := unix.Openat(int(c.file.fd), name, flags|unix.O_RDWR|unix.O_CLOEXEC, c.Change.Mode&0o7777&^setIDBits)
	if err != nil {
		return err
	}
	c.replyFD, c.begun = FD(fd), true
	created := file{fd: c.replyFD, export: c.file.export}
	if err := created.restat(); err != nil {
		return err
	}
	return c.adopt(&created)
}

// adopt gives a new file the owner and the set-ID bits that were asked for, and
// describes it. Where the host does not let the gofer choose (a user namespace,
// FAT, NFS with squashed root), the file keeps the owner that it got, as it would
// for a native process, and gains no set-ID bit.
func (c *call) adopt(f *file) error {
	want := &c.Change
	otherOwner := (f.stat.Uid != want.UID || f.stat.Gid != want.GID) && !f.export.standIn.ownsAll()
	missingBits := want.Mode & setIDBits &^ uint32(f.stat.Mode)
	if !otherOwner && missingBits == 0 {
		return c.describe(f)
	}
	var err error
	if otherOwner {
		err = unix.Fchownat(int(f.fd), "", int(want.UID), int(want.GID), unix.AT_EMPTY_PATH)
	}
	if err == nil && missingBits != 0 && !f.is(unix.S_IFLNK) {
		err = unix.Fchmodat(unix.AT_FDCWD, f.link(), uint32(f.stat.Mode)&0o7777|missingBits, 0)
	}
	if err != nil && err != unix.EPERM && err != unix.EINVAL && err != unix.EOPNOTSUPP {
		return err
	}
	f.adopted = true
	return c.describeChanged(f)
}

func (c *call) link() error {
	dir, err := c.directory(c.exports[c.Export], c.OtherPath, c.OtherID)
	if err != nil {
		return err
	}
	defer dir.close()
	defer dir.export.changing().unchanging()
	if err := cmp.Or(c.mayUse(&c.file), c.mayAlter(&c.file), c.mayAdd(&dir, c.OtherName, uint32(c.file.stat.Mode&unix.S_IFMT))); err != nil {
		return err
	}
	if err := unix.Linkat(unix.AT_FDCWD, c.file.link(), int(dir.fd), c.OtherName, unix.AT_SYMLINK_FOLLOW); err != nil {
		return err
	}
	return c.describeChanged(&c.file)
}

func (c *call) remove() error {
	if c.Flags&^unix.AT_REMOVEDIR != 0 {
		return unix.EINVAL
	}
	defer c.file.export.changing().unchanging()
	if _, err := c.mayChange(&c.file, c.Name); err != nil {
		return err
	}
	return unix.Unlinkat(int(c.file.fd), c.Name, int(c.Flags))
}

func (c *call) rename() error {
	if c.Flags&^renameFlags != 0 {
		return unix.EINVAL
	}
	e := c.file.export
	if !c.file.is(unix.S_IFDIR) {
		return unix.ENOTDIR
	}
	to, err := c.directory(e, c.OtherPath, c.OtherID)
	if err != nil {
		return err
	}
	defer to.close()
	if e.ruled {
		e.renaming.Lock()
		defer e.renaming.Unlock()
	}
	moved, err := c.mayChange(&c.file, c.Name)
	if err != nil {
		return err
	}
	replaced, err := c.mayChange(&to, c.OtherName)
	if err == nil && e.ruled {
		if err = c.mayMove(moved, &to, c.OtherName); err == nil && c.Flags&unix.RENAME_EXCHANGE != 0 {
			err = c.mayMove(replaced, &c.file, c.Name)
		}
	}
	if err != nil {
		return err
	}
	return unix.Renameat2(int(c.file.fd), c.Name, int(to.fd), c.OtherName, uint(c.Flags))
}
