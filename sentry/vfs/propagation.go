package vfs

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// Propagation says which mounts repeat the changes under a mount, and whose it
// repeats: see mount_namespaces(7).
type Propagation uint32

// The kinds of propagation.
const (
	Unbindable Propagation = unix.MS_UNBINDABLE
	Private    Propagation = unix.MS_PRIVATE
	Slave      Propagation = unix.MS_SLAVE
	Shared     Propagation = unix.MS_SHARED
)

// Valid reports whether p is one of the four.
func (p Propagation) Valid() bool {
	return p == Unbindable || p == Private || p == Slave || p == Shared
}

// PeerGroupID is a peer group's number in /proc/self/mountinfo.
type PeerGroupID int32

// A peerGroup is mounts that repeat each other's changes. They all have the same
// master. Its sets have only mounts that are in a namespace.
type peerGroup struct {
	id              PeerGroupID
	members, slaves map[*mount]struct{}
}

func (v *VFS) newPeerGroup() *peerGroup {
	v.lastGroupID++
	return &peerGroup{v.lastGroupID, map[*mount]struct{}{}, map[*mount]struct{}{}}
}

// sharing is a mount's propagation. The zero value is private.
type sharing struct {
	group, master *peerGroup
	unbindable    bool
}

// A relation is how a copy of a mount stands to its original.
type relation int

const (
	asPeer          relation = iota // with the same group and master
	asSlaveOfShared                 // a slave if the original is shared, or else a peer
	asSharedSlave                   // a slave, in a group of its own
)

func (m *mount) derive(r relation) sharing {
	switch {
	case r == asSharedSlave:
		return sharing{group: m.vfs.newPeerGroup(), master: m.group}
	case r == asSlaveOfShared && m.group != nil:
		return sharing{master: m.group}
	}
	return m.sharing
}

// join enters m in the groups that its sharing names.
func (m *mount) join() {
	if m.group != nil {
		m.group.members[m] = struct{}{}
	}
	if m.master != nil {
		m.master.slaves[m] = struct{}{}
	}
}

// setPropagation changes a mount that is in a namespace.
func (m *mount) setPropagation(p Propagation) {
	if p == Shared {
		if m.unbindable = false; m.group == nil {
			m.group = m.vfs.newPeerGroup()
		}
		m.join()
		return
	}
	master := m.master
	if master != nil {
		delete(master.slaves, m)
	}
	if g := m.group; g != nil {
		if delete(g.members, m); len(g.members) > 0 {
			master = g
		} else {
			// The slaves of a group that ends pass to its master.
			for slave := range g.slaves {
				slave.master = master
				slave.join()
			}
		}
	}
	if p == Slave {
		m.sharing = sharing{master: master, unbindable: m.unbindable}
	} else {
		m.sharing = sharing{unbindable: p == Unbindable}
	}
	m.join()
}

func sorted(set map[*mount]struct{}) []*mount { return slices.SortedFunc(maps.Keys(set), byAge) }

// followers returns the mounts that repeat what happens under m, with each group's
// members together and after those of its master.
func (m *mount) followers() []*mount {
	if m.group == nil {
		return nil
	}
	var list []*mount
	groups, seen := []*peerGroup{m.group}, map[*peerGroup]bool{m.group: true}
	for i := 0; i < len(groups); i++ {
		list = append(list, sorted(groups[i].members)...)
		for _, slave := range sorted(groups[i].slaves) {
			if g := slave.group; g == nil {
				list = append(list, slave)
			} else if !seen[g] {
				groups, seen[g] = append(groups, g), true
			}
		}
	}
	return slices.DeleteFunc(list, func(each *mount) bool { return each == m })
}

// graft puts top, with the mounts under it, on whatever is seen at a place, and
// copies them to the followers of that place's mount. top is new, or the root of
// a detached tree, or is moving within the namespace. It does all or nothing.
func (v *VFS) graft(top *mount, at Location) error {
	at = at.topmost()
	ns := at.mount.ns.Load()
	switch {
	case ns == nil:
		return unix.EINVAL
	case at.node.fate.Load() != named:
		return unix.ENOENT
	case at.Type().IsDir() != top.root.kind.IsDir():
		return unix.ENOTDIR
	}
	family, followers := top.family(), at.mount.followers()
	if kept := top.keeps(); kept != nil && (kept.serial <= ns.serial || len(followers) > 0) {
		return unix.EINVAL
	}
	growth := map[*MountNamespace]int{}
	if top.ns.Load() != ns {
		growth[ns] = len(family)
	}
	total := v.mountCount + growth[ns]
	for _, f := range followers {
		if at.node.within(f.root) {
			growth[f.ns.Load()] += len(family)
			total += len(family)
		}
	}
	for each, more := range growth {
		if each.size+more > MaxMounts || total > maxSandboxMounts {
			return unix.ENOSPC
		}
	}

	if top.parent() != nil {
		top.unhang(nil)
	}
	// The followers' sharing decides their copies', and may change below if they
	// are among the mounts that move.
	before := make([]sharing, len(followers))
	for i, f := range followers {
		before[i] = f.sharing
	}
	if top.ns.Load() != ns {
		ns.admit(family)
	}
	if at.mount.group != nil {
		for _, m := range family {
			m.setPropagation(Shared)
		}
	}
	copies := copyForFollowers(top, at, followers, before)
	top.hang(at)
	ns.changed()
	for i, copied := range copies {
		if copied == nil {
			continue
		}
		theirs := followers[i].ns.Load()
		if theirs.owner != ns.owner {
			copied.lock()
		}
		copied.pinned = false
		theirs.admit(copied.family())
		copied.hang(Location{followers[i], at.node})
		theirs.changed()
	}
	return nil
}

// copyForFollowers returns a copy of top for each follower that can see at. The
// copies stand to each other, and to top, as the followers stand to at's mount.
func copyForFollowers(top *mount, at Location, followers []*mount, relations []sharing) []*mount {
	copies := make([]*mount, len(followers))
	own := map[*peerGroup]*mount{at.mount.group: top}     // a copy that a member has got
	nearest := map[*peerGroup]*mount{at.mount.group: top} // that, or else its master's nearest
	for i, f := range followers {
		group := relations[i].group
		model, c := own[group], copier{recursive: true, everything: true}
		if model == nil {
			if model, c.relation = nearest[relations[i].master], asSlaveOfShared; group != nil {
				nearest[group], c.relation = model, asSharedSlave
			}
		}
		if model == nil || !at.node.within(f.root) {
			continue
		}
		copies[i], _ = c.copy(model.top()) // which fails only if it leaves something out
		if group != nil {
			own[group], nearest[group] = copies[i], copies[i]
		}
	}
	return copies
}

// echoes returns the mounts that are at m's place under the followers of its parent.
func (m *mount) echoes() []*mount {
	at := m.over.Load()
	var list []*mount
	for _, f := range at.mount.followers() {
		if echo := f.child(at.node); echo != nil {
			list = append(list, echo)
		}
	}
	return list
}

// withEchoes adds to family the echoes that are unmounted with it. An echo stays
// if a mount under it does, other than one on its very top. A pinned one goes only
// with its parent, or as an echo of the family's first.
func withEchoes(family []*mount) []*mount {
	going := map[*mount]bool{}
	for _, m := range family {
		going[m] = true
	}
	var candidates []*mount
	free := map[*mount]bool{}
	for i, m := range family {
		for _, echo := range m.echoes() {
			if free[echo] = free[echo] || i == 0; !going[echo] {
				going[echo], candidates = true, append(candidates, echo)
			}
		}
	}
	// remains reports whether anything is left at m's place.
	remains := func(m *mount) bool {
		for m != nil && going[m] {
			m = m.child(m.root)
		}
		return m != nil
	}
	for settled := false; !settled; {
		settled = true
		for _, m := range candidates {
			held := func(child *mount) bool { return child != m.child(m.root) && remains(child) }
			if going[m] && (m.pinned && !free[m] && !going[m.parent()] || slices.ContainsFunc(m.childList(), held)) {
				going[m], settled = false, false
			}
		}
	}
	return append(family, slices.DeleteFunc(candidates, func(m *mount) bool { return !going[m] })...)
}

// detach takes mounts out of their namespaces. Nothing else is mounted on them,
// unless on their very top.
func (v *VFS) detach(mounts []*mount) {
	for _, m := range mounts {
		m.setPropagation(Private)
		if delete(m.tree.mounted, m); len(m.tree.mounted) == 0 {
			v.names.setMounted(m.tree.root, false)
		}
		ns := m.ns.Swap(nil)
		ns.size--
		defer ns.changed()
	}
	for _, m := range mounts {
		// One that stays sinks through all those beneath it that go.
		if heir := m.child(m.root); heir != nil && heir.ns.Load() != nil {
			for heir.parent().ns.Load() == nil {
				heir.parent().unhang(heir)
			}
		}
	}
	for _, m := range mounts {
		parent := m.parent()
		switch {
		case parent == nil:
		case m.pinned && parent.ns.Load() == nil:
			// Whoever still holds the parent must not see beneath it.
			v.strand(m)
		default:
			m.unhang(nil)
		}
	}
	for _, m := range mounts {
		m.retire()
	}
}
