// Package auth holds a task's identity and capabilities, and Linux's rules for
// changing them. It is not an API.
//
// Credentials are immutable once a task uses them: a change makes a copy.
//
// A UID or a GID is the kernel's own, as the initial user namespace has it, unless
// its name or comment says otherwise. Syscalls and /proc translate.
package auth

import "slices"

// UID is a guest user.
type UID uint32

// GID is a guest group.
type GID uint32

// NoUID and NoGID are -1, which syscalls take for "leave unchanged".
const (
	NoUID = ^UID(0)
	NoGID = ^GID(0)
)

// Capability is one of unix.CAP_*.
type Capability uint8

// CapSet is a set of capabilities, a bit each.
type CapSet uint64

// Has reports whether c is in the set.
func (s CapSet) Has(c Capability) bool { return s&(1<<c) != 0 }

// Credentials is who a task is.
type Credentials struct {
	RealUID, EffectiveUID, SavedUID, FSUID UID
	RealGID, EffectiveGID, SavedGID, FSGID GID
	Groups                                 []GID

	Permitted, Effective, Inheritable, Bounding, Ambient CapSet

	SecureBits uint32
	NoNewPrivs bool

	// UserNamespace is where the capabilities count. Nil is the initial one.
	UserNamespace *UserNamespace
}

// New returns the credentials of a user with no capabilities.
func New(uid UID, gid GID, groups ...GID) *Credentials {
	return &Credentials{
		RealUID: uid, EffectiveUID: uid, SavedUID: uid, FSUID: uid,
		RealGID: gid, EffectiveGID: gid, SavedGID: gid, FSGID: gid,
		Groups: groups,
	}
}

// Can reports whether a capability is in effect in the initial user namespace.
// See CanIn, CanHere and CanOver for what other namespaces may do.
func (c *Credentials) Can(capability Capability) bool {
	return c.UserNamespace == nil && c.Effective.Has(capability)
}

// InGroup reports whether file access counts c as a member of gid.
func (c *Credentials) InGroup(gid GID) bool {
	return gid == c.FSGID || slices.Contains(c.Groups, gid)
}
