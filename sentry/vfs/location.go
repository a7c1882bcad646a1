package vfs

import (
	"slices"
	"strings"
)

// A Location is a place in the tree of mounts. It is a plain, comparable value
// that needs no release. It follows renames, and outlives its name.
type Location struct {
	mount *mount
	node  *node
}

// IsZero reports whether l is no place at all.
func (l Location) IsZero() bool { return l.node == nil }

// Inode returns the file at l.
func (l Location) Inode() Inode { return l.node.inode }

// Type returns the unix.S_IF* bits of the file at l.
func (l Location) Type() Mode { return l.node.kind }

// Filesystem returns the filesystem that holds l.
func (l Location) Filesystem() Filesystem { return l.mount.tree.fs }

// MountFlags returns the options of the mount that holds l, which is read-only if
// its filesystem is.
func (l Location) MountFlags() MountFlags { return l.ownFlags() | MountFlags(l.SuperFlags())&ReadOnly }

func (l Location) ownFlags() MountFlags { return MountFlags(l.mount.flags.Load()) }

// MountID identifies the mount that holds l.
func (l Location) MountID() MountID { return l.mount.id }

// IsMountRoot reports whether l is the top of its mount.
func (l Location) IsMountRoot() bool { return l.node == l.mount.root }

// Name returns the last part of l's path.
func (l Location) Name() string { return l.uncover(Location{}).node.place.Load().name }

// Parent returns the directory that holds l, or l if there is none.
func (l Location) Parent() Location {
	dir, _, _ := l.up(Location{})
	return dir
}

// pathless reports whether l is a file that never was in a directory.
func (l Location) pathless() bool { return l.mount.root == nil }

// uncover goes from the top of a mount to the place that it hides, as often as
// it can, but not past root.
func (l Location) uncover(root Location) Location {
	for l != root && l.IsMountRoot() {
		under := l.mount.over.Load()
		if under == nil {
			break
		}
		l = *under
	}
	return l
}

// up returns the directory above l and l's name in it. There is none above root,
// above the top of a tree, or above a file that has left its bind mount.
func (l Location) up(root Location) (dir Location, name string, ok bool) {
	l = l.uncover(root)
	place := l.node.place.Load()
	if l == root || l.IsMountRoot() || place.parent == nil {
		return l, "", false
	}
	return Location{l.mount, place.parent}, place.name, true
}

// pathFrom spells l as seen from root. If l is not beneath root, the path starts
// at the top of l's own tree.
func (l Location) pathFrom(root Location) (path string, beneath bool) {
	var names []string
	for {
		dir, name, ok := l.up(root)
		if !ok {
			slices.Reverse(names)
			return "/" + strings.Join(names, "/"), dir == root
		}
		names, l = append(names, name), dir
	}
}

// beneath reports whether l is root or lies under it.
func (l Location) beneath(root Location) bool {
	for ok := true; ok; {
		l, _, ok = l.up(root)
	}
	return l == root
}
