package vfs

import (
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

const (
	// MaxMounts bounds the mounts of a namespace. A mount's table of children is
	// copied at each change.
	MaxMounts = 8192

	// maxSandboxMounts bounds those of all namespaces together.
	maxSandboxMounts = 1 << 17
)

// A MountNamespace is a tree of mounts. Whoever gets one from a function holds a
// reference to it.
type MountNamespace struct {
	vfs *VFS

	owner    *auth.UserNamespace
	detached bool // it is from open_tree or fsmount, and no task can enter it
	refs     atomic.Int64
	serial   uint64 // greater for a younger one

	changes atomic.Uint64
	events  Events

	// Under VFS.mounting.
	root *mount
	size int
}

// A NamespacedCaller is a Caller that is in a mount namespace. For any other,
// all mounts of the sandbox count as its own.
type NamespacedCaller interface {
	MountNamespace() *MountNamespace
}

// NewMountNamespace makes a namespace of the tree that holds root, which NewRoot
// started. Mount and Bind can still add to it.
func (v *VFS) NewMountNamespace(owner *auth.UserNamespace, root Location) *MountNamespace {
	v.mounting.Lock()
	defer v.mounting.Unlock()
	ns := root.mount.ns.Load()
	if ns.refs.Add(1) == 1 {
		ns.owner = owner
		v.use(ns.root)
	}
	return ns
}

// newNamespace makes a namespace of mounts that are in none.
func (v *VFS) newNamespace(owner *auth.UserNamespace, root *mount) (*MountNamespace, error) {
	family := root.family()
	if v.mountCount+len(family) > maxSandboxMounts {
		return nil, unix.ENOSPC
	}
	ns := &MountNamespace{vfs: v, owner: owner, root: root, serial: v.lastIno.Add(1)}
	ns.refs.Store(1)
	ns.admit(family)
	return ns, nil
}

// Owner returns the user namespace whose administrator may change the mounts.
func (ns *MountNamespace) Owner() *auth.UserNamespace { return ns.owner }

// Root returns what is seen at the namespace's top. A task whose root is anything
// else is in a chroot.
func (ns *MountNamespace) Root() Location {
	ns.vfs.mounting.Lock()
	defer ns.vfs.mounting.Unlock()
	return ns.root.top().topmost()
}

// Enter moves ctx's root and working directory to Root, as setns does.
func (ns *MountNamespace) Enter(ctx *Context) {
	root := ns.Root()
	ctx.remap(func(Location) Location { return root })
}

// Copy returns a new namespace with the same mounts, and moves ctx, which the
// caller shares with nobody, to the same places in it. If the owner differs, the
// copies are locked, and those of shared mounts are slaves.
func (ns *MountNamespace) Copy(owner *auth.UserNamespace, ctx *Context) (*MountNamespace, error) {
	v := ns.vfs
	v.mounting.Lock()
	defer v.mounting.Unlock()
	c := copier{recursive: true, everything: true, copies: make(map[*mount]*mount, ns.size)}
	if owner != ns.owner {
		c.relation = asSlaveOfShared
	}
	root, err := c.copy(ns.root.top())
	if err != nil {
		return nil, err
	}
	if owner != ns.owner {
		root.lock()
	}
	copied, err := v.newNamespace(owner, root)
	if err == nil {
		ctx.remap(func(l Location) Location {
			if m := c.copies[l.mount]; m != nil {
				l.mount = m
			}
			return l
		})
	}
	return copied, err
}

// Hold adds a reference to one that the caller has, and returns ns.
func (ns *MountNamespace) Hold() *MountNamespace {
	ns.refs.Add(1)
	return ns
}

// Release drops a reference. The last one unmounts everything, in this namespace
// only, so the caller holds no lock that a filesystem could need.
func (ns *MountNamespace) Release() {
	if ns.refs.Add(-1) != 0 {
		return
	}
	ns.vfs.mounting.Lock()
	defer ns.vfs.mounting.Unlock()
	if ns.root.ns.Load() == ns { // or else move_mount has taken it
		ns.vfs.detach(ns.root.family())
	}
}

// admit makes members of mounts, which are new or come from a detached tree.
func (ns *MountNamespace) admit(mounts []*mount) {
	for _, m := range mounts {
		if m.ns.Swap(ns) == nil {
			ns.vfs.use(m)
			m.join()
			if m.parent() != nil {
				ns.vfs.addPoint(m)
			}
		}
	}
	ns.size += len(mounts)
}

// changed comes once for a new mount, when it is in place. A poller could see each call.
func (ns *MountNamespace) changed() {
	ns.changes.Add(1)
	ns.events.Notify(waiter.EventPri | waiter.EventErr | waiter.ReadableEvents)
}

// contains reports whether l is on one of the namespace's mounts.
func (ns *MountNamespace) contains(l Location) bool { return l.mount.ns.Load() == ns }

// lock keeps a less privileged user namespace from lifting the restrictions of m
// and the mounts under it, and from looking beneath them.
func (m *mount) lock() {
	for _, each := range m.family() {
		each.pinned = true
		each.frozen |= each.top().ownFlags()&restrictions | AtimeFlags
	}
}

// A copier copies a mount, or a tree of them. The copies are in no namespace, and
// can be dropped without trace until they are admitted to one.
type copier struct {
	recursive  bool
	everything bool // also unbindable mounts
	relation   relation
	copies     map[*mount]*mount // by original, if not nil
}

// copy returns a mount whose root is from.
func (c copier) copy(from Location) (*mount, error) {
	original := from.mount
	m := original.vfs.newMount(original.tree, from.node, MountOptions{Flags: from.ownFlags(), Source: original.source})
	m.pinned, m.frozen, m.sharing = original.pinned, original.frozen, original.derive(c.relation)
	if c.copies != nil {
		c.copies[original] = m
	}
	if !c.recursive || original.children.Load() == nil {
		return m, nil
	}
	children := map[*node]*mount{}
	for _, child := range original.childList() {
		point := child.over.Load().node
		switch {
		case !point.within(from.node), child.keeps() != nil:
			continue
		case child.unbindable && !c.everything && child.pinned:
			return nil, unix.EPERM // leaving it out would show what it hides
		case child.unbindable && !c.everything:
			continue
		}
		copied, err := c.copy(child.top())
		if err != nil {
			return nil, err
		}
		copied.over.Store(&Location{m, point})
		children[point] = copied
	}
	m.children.Store(&children)
	return m, nil
}
