package gofer

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
)

// xattrPrefix starts the only extended attributes that the gofer serves. Other
// kinds grant privileges, or steer the host's overlayfs and security modules.
const xattrPrefix = "user."

// capabilityXattr holds the capabilities that a program runs with.
const capabilityXattr = "security.capability"

// ServesXattr reports whether the gofer serves an extended attribute.
func ServesXattr(name string) bool {
	return strings.HasPrefix(name, xattrPrefix) && !strings.HasPrefix(name, "user.overlay.")
}

// setStat changes the owner before the mode, since chown clears set-ID bits, and
// the size before the times.
func (c *call) setStat() error {
	f, change := &c.file, &c.Change
	has := func(bits ChangeMask) bool { return change.Mask&bits != 0 }
	if has(ChangeMode) && f.is(unix.S_IFLNK) {
		return unix.EOPNOTSUPP
	}
	// A device node in an export still guards a host device.
	if f.is(unix.S_IFCHR) || f.is(unix.S_IFBLK) {
		return unix.EPERM
	}
	if err := c.mayUse(f); err != nil {
		return err
	}
	mode := f.export.permittedMode(uint32(f.stat.Mode&unix.S_IFMT), change.Mode&0o7777)
	if has(ChangeMode) && change.Mode&setIDBits&^mode != 0 {
		return c.refuse(audit.SetID, unix.EPERM)
	}
	uid, gid := f.export.standIn.shown(&f.stat)
	newUID, newGID := has(ChangeUID) && change.UID != uid, has(ChangeGID) && change.GID != gid
	if (newUID || newGID) && f.export.standIn.ownsAll() {
		return unix.EINVAL // as for an owner that a user namespace does not have
	}
	if has(ChangeSize) {
		if err := c.mayAlter(f); err != nil {
			return err
		}
		if err := unix.Truncate(f.link(), change.Size); err != nil {
			return err
		}
		c.begun = true
	}
	if has(ChangeUID | ChangeGID) {
		// An owner that stays needs no mapping in the gofer's user namespace.
		uid, gid := -1, -1
		if newUID {
			uid = int(change.UID)
		}
		if newGID {
			gid = int(change.GID)
		}
		if err := unix.Fchownat(int(f.fd), "", uid, gid, unix.AT_EMPTY_PATH); err != nil {
			return err
		}
		c.begun = true
	}
	if has(ChangeMode) {
		if err := unix.Fchmodat(unix.AT_FDCWD, f.link(), mode, 0); err != nil {
			return err
		}
		c.begun = true
	}
	if has(ChangeAtime | ChangeMtime) {
		times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Nsec: unix.UTIME_OMIT}}
		if has(ChangeAtime) {
			times[0] = change.Atime
		}
		if has(ChangeMtime) {
			times[1] = change.Mtime
		}
		if err := unix.UtimesNanoAt(int(f.fd), "", times, unix.AT_EMPTY_PATH); err != nil {
			return err
		}
	}
	return c.describeChanged(f)
}

func (c *call) xattr() error {
	// A file's capabilities may be read, for the guest's own execve.
	if !ServesXattr(c.Name) && (c.Op != opGetXattr || c.Name != capabilityXattr) {
		return unix.EOPNOTSUPP
	}
	if c.Op != opGetXattr {
		if err := c.mayUse(&c.file); err != nil {
			return err
		}
	}
	switch c.Op {
	case opSetXattr:
		return unix.Setxattr(c.file.link(), c.Name, []byte(c.Data), int(c.Flags))
	case opRemoveXattr:
		return unix.Removexattr(c.file.link(), c.Name)
	}
	if c.file.export.inventory != nil {
		return c.getEntrysXattr()
	}
	n, err := unix.Getxattr(c.file.link(), c.Name, c.scratch[:maxXattr])
	if err == nil {
		c.reply = append(c.reply, c.scratch[:n]...)
	}
	return err
}

// listXattrs replies with names that each end in a zero byte.
func (c *call) listXattrs() error {
	if c.file.export.inventory != nil {
		return c.listEntrysXattrs()
	}
	n, err := unix.Listxattr(c.file.link(), c.scratch[:maxXattr])
	if err != nil {
		return err
	}
	for name := range strings.SplitAfterSeq(string(c.scratch[:n]), "\x00") {
		if ServesXattr(name) {
			c.reply = append(c.reply, name...)
		}
	}
	return nil
}
