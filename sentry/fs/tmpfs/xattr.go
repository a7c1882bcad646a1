package tmpfs

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func xattrCost(name string, value []byte) int64 {
	const overhead = 64
	return int64(overhead + len(name) + len(value))
}

// GetXattr implements vfs.Xattrs.
func (n *Node) GetXattr(_ vfs.Caller, name string) ([]byte, error) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	value, ok := n.xattrs[name]
	if !ok {
		return nil, unix.ENODATA
	}
	return slices.Clone(value), nil
}

// ListXattrs implements vfs.Xattrs.
func (n *Node) ListXattrs(vfs.Caller) ([]string, error) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	return slices.Sorted(maps.Keys(n.xattrs)), nil
}

// SetXattr implements vfs.Xattrs.
func (n *Node) SetXattr(_ vfs.Caller, name string, value []byte, flags vfs.XattrFlags) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	old, exists := n.xattrs[name]
	switch {
	case n.freed:
		return unix.ENOENT
	case exists && flags&unix.XATTR_CREATE != 0:
		return unix.EEXIST
	case !exists && flags&unix.XATTR_REPLACE != 0:
		return unix.ENODATA
	}
	if err := n.putXattr(name, value); err != nil {
		return err
	}
	if exists {
		n.fs.inodes.give(xattrCost(name, old))
	}
	n.stat.Ctime = vfs.Now()
	return nil
}

func (n *Node) putXattr(name string, value []byte) error {
	if !n.fs.inodes.take(xattrCost(name, value)) {
		return unix.ENOSPC
	}
	if n.xattrs == nil {
		n.xattrs = map[string][]byte{}
	}
	n.xattrs[name] = slices.Clone(value)
	return nil
}

// RemoveXattr implements vfs.Xattrs.
func (n *Node) RemoveXattr(_ vfs.Caller, name string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	value, ok := n.xattrs[name]
	if !ok {
		return unix.ENODATA
	}
	delete(n.xattrs, name)
	n.fs.inodes.give(xattrCost(name, value))
	n.stat.Ctime = vfs.Now()
	return nil
}
