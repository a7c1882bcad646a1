package vfs

import (
	"cmp"

	"golang.org/x/sys/unix"
)

// These are for assembling a container, and check no privilege. A guest goes through
// the methods of MountNamespace.

// NewRoot starts a tree of mounts with fs at its top. Such a tree can be a
// Context's root, or the source of a Bind, or become a MountNamespace.
func (v *VFS) NewRoot(fs Filesystem, options MountOptions) Location {
	v.mounting.Lock()
	defer v.mounting.Unlock()
	m := v.newWholeMount(fs, options)
	m.ns.Store(&MountNamespace{vfs: v, root: m, size: 1})
	return m.top()
}

// Mount covers the directory at with fs.
func (v *VFS) Mount(at Location, fs Filesystem, options MountOptions) error {
	v.mounting.Lock()
	defer v.mounting.Unlock()
	return v.graft(v.newWholeMount(fs, options), at)
}

// Bind covers at with source, without the mounts beneath source. Either both are
// directories or neither is. The new mount has source's flags as well as its own.
func (v *VFS) Bind(at, source Location, options MountOptions) error {
	if source.pathless() {
		return unix.EINVAL
	}
	options.Flags |= source.ownFlags()
	options.Source = cmp.Or(options.Source, source.mount.source)
	v.mounting.Lock()
	defer v.mounting.Unlock()
	return v.graft(v.newMount(source.mount.tree, source.node, options), at)
}

// Restrict adds flags to the mount that holds at.
func (v *VFS) Restrict(at Location, flags MountFlags) { at.mount.flags.Or(uint32(flags)) }

// Propagate sets the propagation of the mount that holds at.
func (v *VFS) Propagate(at Location, p Propagation) {
	v.mounting.Lock()
	defer v.mounting.Unlock()
	at.mount.setPropagation(p)
}

// Abandon lets go of the names beneath a root that came from NewRoot, and was never in a namespace.
func (v *VFS) Abandon(root Location) { v.names.setMounted(root.mount.tree.root, false) }
