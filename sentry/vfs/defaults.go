package vfs

import "golang.org/x/sys/unix"

// InodeDefaults makes an Inode of anything that has Access and Stat. Its
// attributes cannot be changed, and it cannot be opened as a regular file.
type InodeDefaults struct{ InodeState }

// SetStat implements Inode.
func (*InodeDefaults) SetStat(Caller, Change) error { return unix.EPERM }

// Open implements Inode.
func (*InodeDefaults) Open(Caller, OpenFlags) (FileOps, error) { return nil, unix.ENXIO }

// DirectoryDefaults makes a Directory of an Inode that has Lookup and List. The
// guest cannot change its names.
type DirectoryDefaults struct{}

// Create implements Directory.
func (DirectoryDefaults) Create(_ Caller, _ string, node NewNode) (Inode, error) {
	if node.Mode.IsRegular() {
		return nil, unix.EACCES
	}
	return nil, unix.EPERM
}

// Link implements Directory.
func (DirectoryDefaults) Link(Caller, string, Inode) error { return unix.EPERM }

// Remove implements Directory.
func (DirectoryDefaults) Remove(Caller, string, Inode) error { return unix.EPERM }

// Rename implements Directory.
func (DirectoryDefaults) Rename(Caller, Rename) error { return unix.EPERM }
