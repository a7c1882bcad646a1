package vfs

import "golang.org/x/sys/unix"

// A Pinner is an Inode that frees its data as soon as it has no links, no open
// files and no pins. After that, Pin and Open return unix.ESTALE: the file went
// between the walk and the open, so the VFS walks again.
type Pinner interface {
	Pin() error
	Unpin()
}

// untilFresh repeats an open whose file was gone. Each failure takes another
// removal at just the wrong moment, so a few tries are plenty.
func untilFresh(open func() (*File, error)) (f *File, err error) {
	for range 16 {
		if f, err = open(); err != unix.ESTALE {
			break
		}
	}
	return f, err
}

// settle returns err. For a stale file, it first waits for the removal to reach
// the name cache.
func (l Location) settle(err error) error {
	if dir := l.node.parent(); err == unix.ESTALE && dir != nil {
		dir.changing.RLock()
		defer dir.changing.RUnlock()
	}
	return err
}

// pathOnly is the FileOps of O_PATH. It keeps the file whole, because that can
// be opened again through /proc.
type pathOnly struct {
	AlwaysReady
	pinned Pinner
}

func (l Location) openPath(flags OpenFlags) (*File, error) {
	var ops pathOnly
	if pinner, ok := l.Inode().(Pinner); ok && l.Type().IsRegular() {
		if err := pinner.Pin(); err != nil {
			return nil, l.settle(err)
		}
		ops.pinned = pinner
	}
	return newFile(l, flags, ops), nil
}

func (p pathOnly) Close() {
	if p.pinned != nil {
		p.pinned.Unpin()
	}
}
