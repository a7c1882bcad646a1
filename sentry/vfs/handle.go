package vfs

import (
	"maps"
	"sync"

	"golang.org/x/sys/unix"
)

// maxHandles is how many files a sandbox remembers by handle. Filesystems cannot
// find a file by its number, so an older handle may be stale.
const maxHandles = 1 << 16

// A Handle names a file without a path.
type Handle struct {
	Ino uint64
	Dev Device
}

// A handleTable has two generations, and forgets the older when the newer is full.
type handleTable struct {
	mu           sync.Mutex
	newer, older map[Handle]*node
}

// forgetRemoved drops the handles that keep a removed folder, and that nothing has open.
func (t *handleTable) forgetRemoved() {
	keepsOne := func(_ Handle, n *node) bool {
		folder := n
		if !n.kind.IsDir() {
			folder = n.parent()
		}
		return folder != nil && folder.fate.Load() == removed && n.files.Load() == 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.newer, keepsOne)
	maps.DeleteFunc(t.older, keepsOne)
}

// Handle is name_to_handle_at. Unless only to identify the file, it must be one
// that FindHandle can find.
func (l Location) Handle(c Caller, identifyOnly bool) (Handle, error) {
	stat, err := l.Inode().Stat(c)
	h := Handle{stat.Ino, stat.Dev}
	switch {
	case err != nil || identifyOnly:
		return h, err
	case l.pathless() || l.mount.lone:
		return h, unix.EOPNOTSUPP
	}
	t := &l.mount.vfs.handles
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.newer == nil || len(t.newer) >= maxHandles {
		t.older, t.newer = t.newer, map[Handle]*node{}
	}
	t.newer[h] = l.node
	l.mount.tree.hasHandles.Store(true)
	return h, nil
}

// forgetHandles lets go of the files of a filesystem that nobody can reach any more.
func (v *VFS) forgetHandles(gone *tree) {
	if !gone.hasHandles.Swap(false) {
		return
	}
	t := &v.handles
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, nodes := range []map[Handle]*node{t.older, t.newer} {
		maps.DeleteFunc(nodes, func(_ Handle, n *node) bool { return n.root == gone.root })
	}
}

// FindHandle returns the file of a handle, which must be within the mount that holds l.
func (l Location) FindHandle(c Caller, h Handle) (Location, error) {
	t := &l.mount.vfs.handles
	t.mu.Lock()
	n := t.newer[h]
	if n == nil {
		n = t.older[h]
	}
	t.mu.Unlock()
	if n == nil || !n.within(l.mount.root) {
		return Location{}, unix.ESTALE
	}
	if stat, err := n.inode.Stat(c); err != nil || stat.Nlink == 0 && n.files.Load() == 0 {
		return Location{}, unix.ESTALE
	}
	return Location{l.mount, n}, nil
}
