package vfs

// InodeState is what the VFS keeps for each inode. Its zero value is ready.
type InodeState struct{}

// State implements Inode.
func (s *InodeState) State() *InodeState { return s }

// A Location is a place in the tree of mounts. It is a plain, comparable value
// that needs no release.
type Location struct{}
