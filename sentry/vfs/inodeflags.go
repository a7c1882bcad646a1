package vfs

import "golang.org/x/sys/unix"

// InodeFlags is a set of the flags that chattr sets, with the values of FS_*_FL.
type InodeFlags uint32

// The flags. Those but NoAccessTime have the same values as STATX_ATTR_*.
const (
	Immutable    InodeFlags = 0x10
	AppendOnly   InodeFlags = 0x20
	NoDump       InodeFlags = 0x40
	NoAccessTime InodeFlags = 0x80

	protecting = Immutable | AppendOnly
	inherited  = NoDump | NoAccessTime
)

// Extended is an Inode that may keep the ACLs and the InodeFlags of a NewNode and of a
// Change, and have them in its Access.
type Extended interface {
	KeepsACLsAndFlags() bool
}

func (l Location) isExtended() bool {
	inode, ok := l.Inode().(Extended)
	return ok && inode.KeepsACLsAndFlags()
}

// InodeFlags is FS_IOC_GETFLAGS.
func (l Location) InodeFlags() (InodeFlags, error) {
	if !l.isExtended() || l.Type().isSpecial() {
		return 0, unix.ENOTTY
	}
	return l.Inode().Access().Flags, nil
}

// SetInodeFlags is FS_IOC_SETFLAGS.
func (l Location) SetInodeFlags(c Caller, flags InodeFlags) error {
	old, err := l.InodeFlags()
	if err == nil {
		err = l.attempt(AlterFile, "")
	}
	switch creds := c.Credentials(); {
	case err != nil:
		return err
	case !actsAsOwner(creds, l.Inode().Access()), (old^flags)&protecting != 0 && !creds.Can(unix.CAP_LINUX_IMMUTABLE):
		return unix.EPERM
	case flags&^(protecting|inherited) != 0:
		return unix.EOPNOTSUPP
	}
	return l.Inode().SetStat(c, Change{Mask: ChangeFlags, Flags: flags})
}

// checkAlterable decides whether l may change other than by growing.
func (l Location) checkAlterable() error {
	err := l.attempt(AlterFile, "")
	if err == nil && l.Inode().Access().Flags&protecting != 0 {
		return unix.EPERM
	}
	return err
}
