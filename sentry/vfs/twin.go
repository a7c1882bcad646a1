package vfs

// A Twinned is an Inode whose file another filesystem may show too, as when one of
// the host's folders is bound into two containers.
type Twinned interface {
	// CommonState is the same for all inodes of the file, and lasts as long as the Inode.
	CommonState() *InodeState
}

// Common returns the state that has a file's locks and attachment, and that stands for
// the file whichever filesystem it was reached through.
func Common(inode Inode) *InodeState {
	if twinned, ok := inode.(Twinned); ok {
		return twinned.CommonState()
	}
	return inode.State()
}

// locksOf also leaves them in the inode's own state, where each close looks.
func locksOf(inode Inode) *lockSet {
	own := inode.State()
	if own.locks.Load() == nil {
		own.locks.CompareAndSwap(nil, Common(inode).lockSet())
	}
	return own.locks.Load()
}
