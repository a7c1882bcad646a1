package vfs

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// The extended attributes through which a guest sees access control lists.
const (
	accessACLName  = "system.posix_acl_access"
	defaultACLName = "system.posix_acl_default"
)

// Their format: a version, and then entries.
const (
	aclVersion    = 2
	aclHeaderSize = 4
	aclEntrySize  = 8
	maxACLEntries = 1024
	noQualifier   = ^uint32(0)
)

type aclTag uint16

// The kinds of entry, in the order that a list has them.
const (
	aclOwner aclTag = 1 << iota
	aclUser
	aclOwningGroup
	aclGroup
	aclMask
	aclOther
)

type aclEntry struct {
	tag     aclTag
	granted Permission
	id      uint32 // of aclUser and aclGroup
}

// An acl is never changed. In one for access, the file's mode overrides the three
// entries that it mirrors, so chmod need not touch the list.
type acl []aclEntry

// ACLs is a file's access control lists: see acl(7).
type ACLs struct {
	access   acl // nil if the mode says it all
	defaults acl // for what is made in a directory
}

// Size is the memory that the lists take, in bytes.
func (a *ACLs) Size() int64 {
	if a == nil {
		return 0
	}
	return int64(12 * (len(a.access) + len(a.defaults)))
}

func newACLs(access, defaults acl) *ACLs {
	if !access.has(aclMask) {
		access = nil
	}
	if access == nil && defaults == nil {
		return nil
	}
	return &ACLs{access, defaults}
}

func (a *ACLs) lists() (access, defaults acl) {
	if a == nil {
		return nil, nil
	}
	return a.access, a.defaults
}

func (list acl) has(tag aclTag) bool {
	return slices.ContainsFunc(list, func(e aclEntry) bool { return e.tag == tag })
}

// shifts returns where in a mode each entry is mirrored.
func (list acl) shifts() map[aclTag]int {
	if list.has(aclMask) {
		return map[aclTag]int{aclOwner: 6, aclMask: 3, aclOther: 0}
	}
	return map[aclTag]int{aclOwner: 6, aclOwningGroup: 3, aclOther: 0}
}

func (list acl) mode() (mode Mode) {
	shifts := list.shifts()
	for _, e := range list {
		if shift, ok := shifts[e.tag]; ok {
			mode |= Mode(e.granted) << shift
		}
	}
	return mode
}

func (list acl) withMode(mode Mode) acl {
	list, shifts := slices.Clone(list), list.shifts()
	for i, e := range list {
		if shift, ok := shifts[e.tag]; ok {
			list[i].granted = Permission(mode>>shift) & 7
		}
	}
	return list
}

// grants returns the rights, with those in want if it can, of anyone but the owner.
func (list acl) grants(creds *auth.Credentials, file Access, want Permission) Permission {
	mask, member := Permission(file.Mode>>3), false
	for _, e := range list {
		switch {
		case e.tag == aclUser && auth.UID(e.id) == creds.FSUID:
			return e.granted & mask
		case e.tag == aclOwningGroup && creds.InGroup(file.GID), e.tag == aclGroup && creds.InGroup(auth.GID(e.id)):
			if member = true; want&^e.granted == 0 {
				return e.granted & mask
			}
		}
	}
	if member {
		return 0
	}
	return Permission(file.Mode)
}

// parseACL returns nil for a list that has no entries.
func parseACL(value []byte, users *auth.UserNamespace) (list acl, err error) {
	switch {
	case len(value) == 0:
		return nil, nil
	case len(value) >= aclHeaderSize && binary.LittleEndian.Uint32(value) != aclVersion:
		return nil, unix.EOPNOTSUPP
	case len(value)%aclEntrySize != aclHeaderSize:
		return nil, unix.EINVAL
	case len(value)/aclEntrySize > maxACLEntries:
		return nil, unix.ENOSPC
	}
	for raw := range slices.Chunk(value[aclHeaderSize:], aclEntrySize) {
		e := aclEntry{aclTag(binary.LittleEndian.Uint16(raw)), Permission(binary.LittleEndian.Uint16(raw[2:])), noQualifier}
		known := true
		switch id := binary.LittleEndian.Uint32(raw[4:]); e.tag {
		case aclUser:
			uid, _ := users.KernelUID(auth.UID(id))
			e.id, known = uint32(uid), uid != auth.NoUID
		case aclGroup:
			gid, _ := users.KernelGID(auth.GID(id))
			e.id, known = uint32(gid), gid != auth.NoGID
		}
		if !known {
			return nil, unix.EINVAL
		}
		list = append(list, e)
	}
	if list != nil && !list.valid() {
		return nil, unix.EINVAL
	}
	return list, nil
}

func (list acl) valid() bool {
	const named, required = aclUser | aclGroup, aclOwner | aclOwningGroup | aclOther
	var seen, last aclTag
	for _, e := range list {
		if e.granted > 7 || e.tag == 0 || e.tag > aclOther || e.tag&(e.tag-1) != 0 || e.tag < last || e.tag == last && e.tag&named == 0 {
			return false
		}
		seen, last = seen|e.tag, e.tag
	}
	return seen&required == required && (seen&named == 0 || seen&aclMask != 0)
}

func (list acl) encode(users *auth.UserNamespace) []byte {
	value := binary.LittleEndian.AppendUint32(nil, aclVersion)
	for _, e := range list {
		id := noQualifier
		if uid, ok := users.LocalUID(auth.UID(e.id)); ok && e.tag == aclUser {
			id = uint32(uid)
		} else if gid, ok := users.LocalGID(auth.GID(e.id)); ok && e.tag == aclGroup {
			id = uint32(gid)
		}
		value = binary.LittleEndian.AppendUint16(value, uint16(e.tag))
		value = binary.LittleEndian.AppendUint16(value, uint16(e.granted))
		value = binary.LittleEndian.AppendUint32(value, id)
	}
	return value
}

func isACLName(name string) bool { return name == accessACLName || name == defaultACLName }

func (l Location) takesACLs() bool {
	return l.isExtended() && !l.Type().isSymlink()
}

func (l Location) getACL(c Caller, name string) ([]byte, error) {
	if !l.takesACLs() {
		return nil, unix.EOPNOTSUPP
	}
	file := l.Inode().Access()
	access, list := file.ACLs.lists()
	if name == accessACLName {
		list = access.withMode(file.Mode)
	}
	if list == nil {
		return nil, unix.ENODATA
	}
	return list.encode(c.Credentials().UserNamespace), nil
}

// setACL removes the list if value is empty.
func (l Location) setACL(c Caller, name string, value []byte) error {
	creds, file := c.Credentials(), l.Inode().Access()
	list, err := parseACL(value, creds.UserNamespace)
	if err == nil {
		err = l.checkAlterable()
	}
	switch {
	case err != nil:
		return err
	case !l.takesACLs():
		return unix.EOPNOTSUPP
	case name == defaultACLName && !file.Mode.IsDir() && list != nil:
		return unix.EACCES
	case name == defaultACLName && !file.Mode.IsDir():
		return nil
	case !actsAsOwner(creds, file):
		return unix.EPERM
	}
	access, defaults := file.ACLs.lists()
	change := Change{Mask: ChangeACLs, ACLs: newACLs(access, list)}
	if name == accessACLName {
		if change.ACLs = newACLs(list, defaults); list != nil {
			change.Mask, change.Mode = ChangeACLs|ChangeMode, file.Mode.Permissions()&^0o777|list.mode()
		}
		if !keepsSetGID(creds, file) {
			change.Mode &^= unix.S_ISGID
		}
	}
	return l.setStat(c, change)
}

// names returns the attributes that stand for the lists.
func (a *ACLs) names() (names []string) {
	access, defaults := a.lists()
	if access != nil {
		names = append(names, accessACLName)
	}
	if defaults != nil {
		names = append(names, defaultACLName)
	}
	return names
}

// inherit gives a new file its directory's default list, in place of the umask.
func (list acl) inherit(file *NewNode) {
	file.Mode &^= 0o777 &^ list.mode()
	if file.ACLs = newACLs(list, nil); file.Mode.IsDir() {
		file.ACLs = newACLs(list, list)
	}
}
