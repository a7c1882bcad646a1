package vfs

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// XattrFlags is unix.XATTR_CREATE, unix.XATTR_REPLACE or neither.
type XattrFlags uint32

// xattrs returns l's attributes, if c may do what it wants with the one named.
func (l Location) xattrs(c Caller, name string, want Permission) (Xattrs, error) {
	creds, file := c.Credentials(), l.Inode().Access()
	refusal := unix.ENODATA
	if want == MayWrite {
		if err := l.checkAlterable(); err != nil {
			return nil, err
		}
		refusal = unix.EPERM
	}
	space, rest, dot := strings.Cut(name, ".")
	switch {
	case !dot:
		return nil, unix.EOPNOTSUPP
	case space == "security":
		allowed := creds.CanIn(l.mount.tree.owner, unix.CAP_SYS_ADMIN)
		if name == auth.CapabilityAttribute {
			allowed = creds.CanOver(unix.CAP_SETFCAP, file.UID, file.GID)
		}
		if want == MayWrite && !allowed {
			return nil, refusal
		}
	case space == "trusted":
		if !creds.Can(unix.CAP_SYS_ADMIN) {
			return nil, refusal
		}
	case space == "user":
		guarded := file.Mode.IsDir() && file.Mode&unix.S_ISVTX != 0 && want == MayWrite && !actsAsOwner(creds, file)
		if guarded || !file.Mode.IsRegular() && !file.Mode.IsDir() {
			return nil, refusal
		}
		if err := CheckAccess(creds, file, want); err != nil {
			return nil, err
		}
	default:
		return nil, unix.EOPNOTSUPP
	}
	x, ok := l.Inode().(Xattrs)
	switch {
	case !ok:
		return nil, unix.EOPNOTSUPP
	case rest == "":
		return nil, unix.EINVAL
	}
	return x, nil
}

// GetXattr returns an extended attribute.
func (l Location) GetXattr(c Caller, name string) ([]byte, error) {
	if isACLName(name) {
		return l.getACL(c, name)
	}
	x, err := l.xattrs(c, name, MayRead)
	if err != nil {
		return nil, err
	}
	value, err := x.GetXattr(c, name)
	if err == nil && name == auth.CapabilityAttribute {
		return c.Credentials().UserNamespace.ShownCapabilities(value)
	}
	return value, err
}

// SetXattr sets an extended attribute.
func (l Location) SetXattr(c Caller, name string, value []byte, flags XattrFlags) error {
	if isACLName(name) {
		return l.setACL(c, name, value)
	}
	x, err := l.xattrs(c, name, MayWrite)
	if err != nil {
		return err
	}
	if name == auth.CapabilityAttribute {
		if value, err = c.Credentials().UserNamespace.StoredCapabilities(value); err != nil {
			return err
		}
		if l.Type().IsRegular() {
			defer l.Inode().State().capable.Store(true)
		}
	}
	return l.notifyUnless(x.SetXattr(c, name, value, flags), unix.IN_ATTRIB)
}

// RemoveXattr removes an extended attribute.
func (l Location) RemoveXattr(c Caller, name string) error {
	if isACLName(name) {
		return l.setACL(c, name, nil)
	}
	x, err := l.xattrs(c, name, MayWrite)
	if err != nil {
		return err
	}
	return l.notifyUnless(x.RemoveXattr(c, name), unix.IN_ATTRIB)
}

// ListXattrs returns the names of the extended attributes that c may see.
func (l Location) ListXattrs(c Caller) ([]string, error) {
	x, ok := l.Inode().(Xattrs)
	if !ok {
		return nil, nil
	}
	names, err := x.ListXattrs(c)
	names = slices.DeleteFunc(names, func(name string) bool {
		return strings.HasPrefix(name, "system.") ||
			strings.HasPrefix(name, "trusted.") && !c.Credentials().Can(unix.CAP_SYS_ADMIN)
	})
	return append(l.Inode().Access().ACLs.names(), names...), err
}
