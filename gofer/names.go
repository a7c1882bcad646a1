package gofer

import "golang.org/x/sys/unix"

const (
	renameFlags = unix.RENAME_NOREPLACE | unix.RENAME_EXCHANGE
	setIDBits   = unix.S_ISUID | unix.S_ISGID
)

// mayChange checks a name that a request would add to, or take from, a directory.
func (f *file) mayChange(name string) error {
	switch {
	case !f.is(unix.S_IFDIR):
		return unix.ENOTDIR
	case !validName(name):
		return unix.EINVAL
	case f.export.hidesName(f.path, name):
		return unix.EACCES
	case len(f.export.hiddenFiles) != 0:
		var st unix.Statx_t
		if unix.Statx(int(f.fd), name, unix.AT_SYMLINK_NOFOLLOW, statxMask, &st) == nil && f.export.hidesFile(&st) {
			return unix.EACCES
		}
	}
	return nil
}

// mayAdd checks a name for a new file. A symlink on the way to a hidden path
// would let the guest choose what the host finds there.
func (f *file) mayAdd(name string, fileType uint32) error {
	err := f.mayChange(name)
	if err == nil && fileType != unix.S_IFDIR && f.export.hidesBeneath(f.path, name) {
		return unix.EACCES
	}
	return err
}

// create makes a file with no set-ID bit, since it is the gofer's until adopt.
func (c *call) create() (err error) {
	dir, fileType := int(c.file.fd), c.Change.Mode&unix.S_IFMT
	if err := c.file.mayAdd(c.Name, fileType); err != nil {
		return err
	}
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
	return c.createRegular(".", unix.O_TMPFILE)
}

func (c *call) createRegular(name string, flags int) error {
	fd, err := unix.Openat(int(c.file.fd), name, flags|unix.O_RDWR|unix.O_CLOEXEC, c.Change.Mode&0o7777&^setIDBits)
	if err != nil {
		return err
	}
	c.replyFD = FD(fd)
	created := file{fd: c.replyFD}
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
	otherOwner := f.stat.Uid != want.UID || f.stat.Gid != want.GID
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
	if err := dir.mayAdd(c.OtherName, unix.S_IFREG); err != nil {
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
	if err := c.file.mayChange(c.Name); err != nil {
		return err
	}
	return unix.Unlinkat(int(c.file.fd), c.Name, int(c.Flags))
}

func (c *call) rename() error {
	if c.Flags&^renameFlags != 0 {
		return unix.EINVAL
	}
	if err := c.file.mayChange(c.Name); err != nil {
		return err
	}
	e := c.file.export
	to, err := c.directory(e, c.OtherPath, c.OtherID)
	if err != nil {
		return err
	}
	defer to.close()
	if err := to.mayChange(c.OtherName); err != nil {
		return err
	}
	if e.hidesBeneath(c.Path, c.Name) || e.hidesBeneath(c.OtherPath, c.OtherName) {
		return unix.EBUSY
	}
	return unix.Renameat2(int(c.file.fd), c.Name, int(to.fd), c.OtherName, uint(c.Flags))
}
