package vfs

import (
	"slices"
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/waiter"
)

// MountInfo is a line of /proc/self/mountinfo.
type MountInfo struct {
	ID, ParentID MountID
	Top          Location // the root of the mount
	Root         string   // the path of Top within its filesystem
	Path         string   // where it is mounted
	MountOptions
	Options Options // the filesystem's own

	// Group is the mount's peer group and Master the one that it is a slave of.
	// PropagatesFrom, if it is not Master, is the nearest above that with a mount in the
	// list. Each is zero if there is none.
	Group, Master, PropagatesFrom PeerGroupID
	Unbindable                    bool
}

// MaxListedPaths bounds the bytes of the paths in a list of mounts, since a
// directory can lie at any depth.
const MaxListedPaths = 32 << 20

// Mounts lists the mounts at or beneath the root, oldest first. It ends with the
// one whose paths go beyond MaxListedPaths.
func (ctx *Context) Mounts() []MountInfo {
	root := ctx.Root()
	v := root.mount.vfs
	v.mounting.Lock()
	defer v.mounting.Unlock()
	if root.mount.ns.Load() == nil {
		return nil
	}
	mounts := slices.DeleteFunc(root.mount.family(), func(m *mount) bool { return !m.top().beneath(root) })
	slices.SortFunc(mounts, byAge)
	visible := map[*peerGroup]bool{nil: true}
	for _, m := range mounts {
		visible[m.group] = true
	}
	list, size := make([]MountInfo, 0, len(mounts)), 0
	for _, m := range mounts {
		info := m.describe(root, visible)
		if list, size = append(list, info), size+len(info.Path)+len(info.Root); size > MaxListedPaths {
			break
		}
	}
	return list
}

func (m *mount) describe(root Location, visible map[*peerGroup]bool) MountInfo {
	top := m.top()
	// As in a container on Linux, the parent of the root is not in the list.
	info := MountInfo{ID: m.id, ParentID: m.vfs.pathless.anonymous.id, Top: top, Unbindable: m.unbindable, Options: m.tree.options()}
	info.MountOptions = MountOptions{Flags: top.ownFlags(), Source: m.source, Owner: m.tree.owner, Super: top.SuperFlags()}
	info.Path, _ = top.pathFrom(root)
	if info.Root, _ = (Location{&mount{root: m.tree.root}, m.root}).pathFrom(Location{}); m.root.fate.Load() == removed {
		info.Root += "//deleted"
	}
	if !m.tree.root.kind.IsDir() {
		info.Root = m.root.place.Load().name // a lone file
	}
	if parent := m.parent(); parent != nil {
		info.ParentID = parent.id
	}
	if m.group != nil {
		info.Group = m.group.id
	}
	if source := m.master; source != nil {
		info.Master = source.id
		for !visible[source] {
			source = source.above()
		}
		if source != nil && source != m.master {
			info.PropagatesFrom = source.id
		}
	}
	return info
}

// above returns the master of g's members.
func (g *peerGroup) above() *peerGroup {
	for m := range g.members {
		return m.master
	}
	return nil
}

// WatchMounts returns what /proc/self/mounts is to poll: always readable, and
// exceptional once after the mounts around the root have changed.
func (ctx *Context) WatchMounts() Pollable {
	w := &mountWatch{ns: ctx.Root().mount.ns.Load()}
	if w.ns == nil {
		w.ns = &MountNamespace{}
	}
	w.seen.Store(w.ns.changes.Load())
	return w
}

type mountWatch struct {
	ns   *MountNamespace
	seen atomic.Uint64
}

func (w *mountWatch) Ready(events waiter.EventMask) waiter.EventMask {
	ready := events & waiter.ReadableEvents
	if now := w.ns.changes.Load(); w.seen.Swap(now) != now {
		ready |= waiter.EventErr | events&waiter.EventPri
	}
	return ready
}

func (w *mountWatch) Subscribe(e *waiter.Entry) { w.ns.events.Subscribe(e) }

func (w *mountWatch) Unsubscribe(e *waiter.Entry) { w.ns.events.Unsubscribe(e) }
