// Package auth holds a task's identity and capabilities, and Linux's rules for
// changing them. It is not an API.
//
// Credentials are immutable once a task uses them: a change makes a copy.
//
// A UID or a GID is the kernel's own, as the initial user namespace has it, unless
// its name or comment says otherwise. Syscalls and /proc translate.
package auth

import (
	"slices"

	"golang.org/x/sys/unix"
)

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

	SecureBits SecureBits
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

// CanIn reports whether c has a capability over what ns owns. A capability
// reaches all namespaces below its own, and whoever made one has them all in it.
func (c *Credentials) CanIn(ns *UserNamespace, capability Capability) bool {
	for ; ns != c.UserNamespace; ns = ns.parent {
		if ns.Level() <= c.UserNamespace.Level() {
			return false
		}
		if ns.parent == c.UserNamespace && ns.owner == c.EffectiveUID {
			return true
		}
	}
	return c.Effective.Has(capability)
}

// CanHere reports whether c has a capability in its own namespace.
func (c *Credentials) CanHere(capability Capability) bool { return c.Effective.Has(capability) }

// CanOver reports whether c has a capability over a file with this owner and
// group, which its namespace must map.
func (c *Credentials) CanOver(capability Capability, uid UID, gid GID) bool {
	return c.Effective.Has(capability) && c.UserNamespace.Maps(uid, gid)
}

// CanRestoreIn reports whether c may do what restoring a checkpoint takes, to
// what ns owns.
func (c *Credentials) CanRestoreIn(ns *UserNamespace) bool {
	return c.CanIn(ns, unix.CAP_CHECKPOINT_RESTORE) || c.CanIn(ns, unix.CAP_SYS_ADMIN)
}

// GainsNothingOver reports whether old had, or could have had, every capability
// that c is permitted.
func (c *Credentials) GainsNothingOver(old *Credentials) bool {
	if c.UserNamespace == old.UserNamespace {
		return c.Permitted.Within(old.Permitted)
	}
	for ns := c.UserNamespace; ns != nil; ns = ns.parent {
		if ns.parent == old.UserNamespace && ns.owner == old.EffectiveUID {
			return true
		}
	}
	return false
}

// InGroup reports whether file access counts c as a member of gid.
func (c *Credentials) InGroup(gid GID) bool {
	return gid == c.FSGID || slices.Contains(c.Groups, gid)
}
