package auth

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxNesting is how many user namespaces can lie below the initial one, one
// inside another.
const maxNesting = 33

// The ids that a namespace shows for a user or a group that it does not map.
const (
	OverflowUID UID = 65534
	OverflowGID GID = 65534
)

// initialNumber is what Linux calls its own first user namespace.
const initialNumber = 4026531837

// A UserNamespace gives users and groups other numbers, and is the scope of
// capabilities. Nil is the initial one, which maps every id to itself; all
// methods take it.
type UserNamespace struct {
	parent *UserNamespace
	level  int
	number uint64
	owner  UID
	// ownerCouldSetFileCaps is whether the maker had CAP_SETFCAP, which mapping
	// the parent's root amounts to.
	ownerCouldSetFileCaps bool

	uids, gids atomic.Pointer[IDMap] // written once
	quota      Quota

	mu          sync.Mutex // for writing the maps too
	groupsFixed bool       // setgroups is "deny"
}

// NewUserNamespace returns a namespace, as yet without maps, below c's own.
// number is its inode.
func (c *Credentials) NewUserNamespace(number uint64) (*UserNamespace, error) {
	parent := c.UserNamespace
	switch {
	case parent.Level() >= maxNesting:
		return nil, unix.ENOSPC
	case !parent.Maps(c.EffectiveUID, c.EffectiveGID):
		return nil, unix.EPERM
	}
	return &UserNamespace{
		parent: parent, level: parent.Level() + 1, number: number, owner: c.EffectiveUID,
		ownerCouldSetFileCaps: c.CanHere(unix.CAP_SETFCAP), groupsFixed: !parent.AllowsSetgroups(),
	}, nil
}

// Enter returns the credentials after joining ns, where they have every
// capability. It checks nothing.
func (c *Credentials) Enter(ns *UserNamespace) *Credentials {
	next := *c
	next.UserNamespace, next.SecureBits = ns, 0
	next.Permitted, next.Effective, next.Bounding = allCapabilities, allCapabilities, allCapabilities
	next.Inheritable, next.Ambient = 0, 0
	return &next
}

// Level is how many namespaces lie above this one.
func (ns *UserNamespace) Level() int {
	if ns == nil {
		return 0
	}
	return ns.level
}

// Parent is the namespace above, unless Level is 0.
func (ns *UserNamespace) Parent() *UserNamespace {
	if ns == nil {
		return nil
	}
	return ns.parent
}

// Number is the inode of the namespace's file.
func (ns *UserNamespace) Number() uint64 {
	if ns == nil {
		return initialNumber
	}
	return ns.number
}

// Owner is the user who made the namespace.
func (ns *UserNamespace) Owner() UID {
	if ns == nil {
		return 0
	}
	return ns.owner
}

// Contains reports whether other is ns or lies below it.
func (ns *UserNamespace) Contains(other *UserNamespace) bool {
	for other.Level() > ns.Level() {
		other = other.parent
	}
	return other == ns
}

// KernelUID translates a user that a task in ns names. If there is none it
// returns NoUID and false.
func (ns *UserNamespace) KernelUID(inside UID) (UID, bool) {
	if ns != nil {
		inside = UID(ns.uids.Load().outward(uint32(inside), 1))
	}
	return inside, inside != NoUID
}

// KernelGID is KernelUID for a group.
func (ns *UserNamespace) KernelGID(inside GID) (GID, bool) {
	if ns != nil {
		inside = GID(ns.gids.Load().outward(uint32(inside), 1))
	}
	return inside, inside != NoGID
}

// LocalUID is the inverse of KernelUID.
func (ns *UserNamespace) LocalUID(uid UID) (UID, bool) {
	if ns != nil {
		uid = UID(ns.uids.Load().inward(uint32(uid)))
	}
	return uid, uid != NoUID
}

// LocalGID is the inverse of KernelGID.
func (ns *UserNamespace) LocalGID(gid GID) (GID, bool) {
	if ns != nil {
		gid = GID(ns.gids.Load().inward(uint32(gid)))
	}
	return gid, gid != NoGID
}

// ShownUID is what a task in ns is told of a user: LocalUID, or OverflowUID.
func (ns *UserNamespace) ShownUID(uid UID) UID {
	if local, ok := ns.LocalUID(uid); ok {
		return local
	}
	return OverflowUID
}

// ShownGID is ShownUID for a group.
func (ns *UserNamespace) ShownGID(gid GID) GID {
	if local, ok := ns.LocalGID(gid); ok {
		return local
	}
	return OverflowGID
}

// ShownGIDs is ShownGID for a list.
func (ns *UserNamespace) ShownGIDs(gids []GID) []GID {
	shown := make([]GID, len(gids))
	for i, gid := range gids {
		shown[i] = ns.ShownGID(gid)
	}
	return shown
}

// MapsUID reports whether ns has a number for a user.
func (ns *UserNamespace) MapsUID(uid UID) bool {
	return ns == nil || ns.uids.Load().inward(uint32(uid)) != noID
}

// Maps reports whether ns has a number for both a user and a group.
func (ns *UserNamespace) Maps(uid UID, gid GID) bool {
	return ns == nil || ns.MapsUID(uid) && ns.gids.Load().inward(uint32(gid)) != noID
}

// Root is the user that ns calls 0, or NoUID.
func (ns *UserNamespace) Root() UID {
	root, _ := ns.KernelUID(0)
	return root
}

// AllowsSetgroups is the value of /proc/PID/setgroups.
func (ns *UserNamespace) AllowsSetgroups() bool {
	if ns == nil {
		return true
	}
	ns.mu.Lock()
	defer ns.mu.Unlock()
	return !ns.groupsFixed
}

// SetAllowsSetgroups is a write to /proc/PID/setgroups. A denial is for good,
// and must come before the groups are mapped.
func (ns *UserNamespace) SetAllowsSetgroups(allow bool) error {
	if ns == nil {
		if allow {
			return nil
		}
		return unix.EPERM
	}
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if allow && ns.groupsFixed || !allow && ns.gids.Load() != nil {
		return unix.EPERM
	}
	ns.groupsFixed = !allow
	return nil
}
