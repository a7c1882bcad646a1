package vfs

// A Mounter is an Unmounter that can be mounted again afterwards.
type Mounter interface {
	// Mounted is called when it gets a first mount.
	Mounted()
}

// A MountKeeper is the filesystem of a lone file that stands for a namespace.
type MountKeeper interface {
	// Keeps returns the mount namespace that mounting it keeps alive, or nil.
	Keeps() *MountNamespace
}

// NewLoneFile returns the place of a regular file that is the whole of fs. It is in
// no directory, but anyone can bind it to one. name is what /proc shows for its path.
func (v *VFS) NewLoneFile(fs Filesystem, name string, inode Inode) Location {
	t := &tree{fs: fs, root: newNode(nil, name, inode), mounted: map[*mount]struct{}{}}
	return (&mount{vfs: v, tree: t, root: t.root, source: fs.Type(), lone: true}).top()
}

// keeps returns the mount namespace that m keeps alive, or nil. So that none keeps
// itself, such a mount is never copied with its parent, and goes only into an older
// namespace.
func (m *mount) keeps() *MountNamespace {
	if keeper, ok := m.tree.fs.(MountKeeper); ok {
		return keeper.Keeps()
	}
	return nil
}
