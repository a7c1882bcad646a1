package gofer

import (
	"strings"

	"golang.org/x/sys/unix"
)

// xattrPrefix starts the only extended attributes that the gofer serves. Other
// kinds grant privileges, or steer the host's overlayfs and security modules.
const xattrPrefix = "user."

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
	if has(ChangeSize) {
		if err := unix.Truncate(f.link(), change.Size); err != nil {
			return err
		}
	}
	if has(ChangeUID | ChangeGID) {
		// An owner that stays needs no mapping in the gofer's user namespace.
		uid, gid := -1, -1
		if has(ChangeUID) && change.UID != f.stat.Uid {
			uid = int(change.UID)
		}
		if has(ChangeGID) && change.GID != f.stat.Gid {
			gid = int(change.GID)
		}
		if err := unix.Fchownat(int(f.fd), "", uid, gid, unix.AT_EMPTY_PATH); err != nil {
			return err
		}
	}
	if has(ChangeMode) {
		if err := unix.Fchmodat(unix.AT_FDCWD, f.link(), change.Mode&0o7777, 0); err != nil {
			return err
		}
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
	if !ServesXattr(c.Name) && (c.Op != opGetXattr || c.Name != "security.capability") {
		return unix.EOPNOTSUPP
	}
	switch c.Op {
	case opSetXattr:
		return unix.Setxattr(c.file.link(), c.Name, []byte(c.Data), int(c.Flags))
	case opRemoveXattr:
		return unix.Removexattr(c.file.link(), c.Name)
	}
	n, err := unix.Getxattr(c.file.link(), c.Name, c.scratch[:maxXattr])
	if err == nil {
		c.reply = append(c.reply, c.scratch[:n]...)
	}
	return err
}

// listXattrs replies with names that each end in a zero byte.
func (c *call) listXattrs() error {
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
