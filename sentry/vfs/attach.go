package vfs

import (
	"slices"

	"golang.org/x/sys/unix"
)

// CheckPrivilege fails unless c may change the namespace's mounts. The other
// methods but Unmount leave that to their callers.
func (ns *MountNamespace) CheckPrivilege(c Caller) error {
	if !c.Credentials().CanIn(ns.owner, unix.CAP_SYS_ADMIN) {
		return unix.EPERM
	}
	return nil
}

// Mount covers at with a new mount of a filesystem.
func (ns *MountNamespace) Mount(at Location, fs Instance, options MountOptions) error {
	v := ns.vfs
	v.mounting.Lock()
	defer v.mounting.Unlock()
	m, err := ns.newMount(fs, options)
	switch at = at.topmost(); {
	case err != nil:
		return err
	case !ns.contains(at):
		return unix.EINVAL
	case at.mount.tree == m.tree && at.IsMountRoot():
		return unix.EBUSY
	}
	return v.graft(m, at)
}

func (ns *MountNamespace) newMount(fs Instance, options MountOptions) (*mount, error) {
	options.Owner = fs.Owner
	m := ns.vfs.newWholeMount(fs.Filesystem, options)
	if !fs.Revealing || ns.owner == nil {
		return m, nil
	}
	// A user namespace gets no more of /proc or /sys than it can see already.
	for _, old := range ns.root.family() {
		change := FlagChange{Clear: AtimeFlags | ReadOnly, Set: options.Flags & (AtimeFlags | ReadOnly)}
		stuck := old.top().SuperFlags()&unix.MS_RDONLY != 0
		if old.tree.fs.Type() != fs.Type() || old.root != old.tree.root || !old.permits(change) ||
			stuck && !options.Flags.Has(ReadOnly) || slices.ContainsFunc(old.childList(), (*mount).hidesForGood) {
			continue
		}
		if m.frozen = old.frozen & (AtimeFlags | ReadOnly); stuck {
			m.frozen |= ReadOnly
		}
		return m, nil
	}
	return nil, unix.EPERM
}

// A MountPointDirectory is a Directory that can say whether it is there only to be
// mounted on, and so always empty.
type MountPointDirectory interface {
	AlwaysEmpty() bool
}

func (m *mount) hidesForGood() bool {
	dir, ok := m.over.Load().Inode().(MountPointDirectory)
	return m.pinned && (!ok || !dir.AlwaysEmpty())
}

// clone copies the mount that holds source, from there down.
func (ns *MountNamespace) clone(source Location, recursive bool) (*mount, error) {
	if source.mount.unbindable || !ns.contains(source) && !source.mount.lone || !recursive && source.mount.hidesUnder(source.node) {
		return nil, unix.EINVAL
	}
	m, err := copier{recursive: recursive}.copy(source)
	if err == nil {
		m.pinned = false
	}
	return m, err
}

// Bind covers at with source, and if recursive with the mounts beneath source.
func (ns *MountNamespace) Bind(at, source Location, recursive bool) error {
	ns.vfs.mounting.Lock()
	defer ns.vfs.mounting.Unlock()
	if !ns.contains(at.topmost()) {
		return unix.EINVAL
	}
	m, err := ns.clone(source, recursive)
	if err != nil {
		return err
	}
	return ns.vfs.graft(m, at)
}

// Move takes the mount whose top is from, which may be the root of a detached
// tree, to another place.
func (ns *MountNamespace) Move(from, to Location) error {
	ns.vfs.mounting.Lock()
	defer ns.vfs.mounting.Unlock()
	m, home := from.mount, from.mount.ns.Load()
	unbindable := func(m *mount) bool { return m.unbindable }
	switch to = to.topmost(); {
	case !ns.contains(to), !from.IsMountRoot(), m.pinned, home == nil, from.Type().IsDir() != to.Type().IsDir():
		return unix.EINVAL
	case home.detached && m != home.root, !home.detached && (home != ns || m == ns.root || m.parent().group != nil):
		return unix.EINVAL
	case to.mount.group != nil && slices.ContainsFunc(m.family(), unbindable):
		return unix.EINVAL
	case to.mount.under(m):
		return unix.ELOOP
	}
	return ns.vfs.graft(m, to)
}

// PivotRoot is pivot_root(2), for a caller whose Context is ctx.
func (ns *MountNamespace) PivotRoot(ctx *Context, newRoot, putOld Location, all Contexts) error {
	root := ctx.Root()
	if err := ns.pivot(root, newRoot, putOld); err != nil {
		return err
	}
	for each := range all {
		each.remap(func(l Location) Location {
			if l == root {
				return newRoot
			}
			return l
		})
	}
	return nil
}

func (ns *MountNamespace) pivot(root, newRoot, putOld Location) error {
	ns.vfs.mounting.Lock()
	defer ns.vfs.mounting.Unlock()
	putOld = putOld.topmost()
	old, heir := root.mount, newRoot.mount
	shared := func(m *mount) bool { return m != nil && m.group != nil }
	switch {
	case shared(putOld.mount), shared(heir.parent()), shared(old.parent()), !ns.contains(root), !ns.contains(newRoot), heir.pinned:
		return unix.EINVAL
	case newRoot.node.fate.Load() != named, putOld.node.fate.Load() != named:
		return unix.ENOENT
	case heir == old, putOld.mount == old:
		return unix.EBUSY
	case !root.IsMountRoot(), !newRoot.IsMountRoot(), !putOld.beneath(newRoot), !newRoot.beneath(root):
		return unix.EINVAL
	}
	heir.unhang(nil)
	heir.pinned, old.pinned = old.pinned, false
	if old == ns.root {
		ns.root = heir
	} else {
		at := *old.over.Load()
		old.unhang(nil)
		heir.hang(at)
	}
	old.hang(putOld)
	ns.changed()
	return nil
}

// OpenTree returns an O_PATH file on a detached copy of the mount that holds
// source, and if recursive of the mounts beneath it. Unless Move has attached the
// copy, it is unmounted when the file is closed.
func (ns *MountNamespace) OpenTree(source Location, recursive bool) (*File, error) {
	return ns.openDetached(func() (*mount, error) { return ns.clone(source, recursive) })
}

// OpenMount is OpenTree for a new mount of a filesystem.
func (ns *MountNamespace) OpenMount(fs Instance, options MountOptions) (*File, error) {
	return ns.openDetached(func() (*mount, error) { return ns.newMount(fs, options) })
}

func (ns *MountNamespace) openDetached(build func() (*mount, error)) (*File, error) {
	ns.vfs.mounting.Lock()
	defer ns.vfs.mounting.Unlock()
	m, err := build()
	if err != nil {
		return nil, err
	}
	home, err := ns.vfs.newNamespace(ns.owner, m)
	if err != nil {
		return nil, err
	}
	home.detached = true
	return newFile(m.top(), unix.O_PATH, detachedTree{ns: home}), nil
}

type detachedTree struct {
	AlwaysReady
	ns *MountNamespace
}

func (d detachedTree) Close() { d.ns.Release() }

// OpenPath returns a file on l with O_PATH.
func (l Location) OpenPath() (*File, error) { return l.openPath(unix.O_PATH) }
