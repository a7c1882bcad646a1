package overlay

import (
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// upperIno marks the inode numbers of new files. It lies above those that disk
// filesystems use, and keeps them exact in a JavaScript number.
const upperIno = 1 << 52

// An inode is a *node, a *directory or a *symlink.
type inode interface {
	vfs.Inode
	base() *node
}

// A node is a file of any type.
type node struct {
	vfs.InodeState
	fs    *Filesystem
	self  inode
	lower vfs.Inode // nil for a new file

	// successor, once set, stands in for lower. See follow.
	successor atomic.Pointer[vfs.Inode]

	// parent and name, under fs.mu, are where lower was last found.
	parent *directory
	name   string

	// These are set before upper.
	dev    vfs.Device // a new file's is its directory's
	number uint64
	stored *stored // nil unless the changes to this file are on a Disk

	// These are set under mu, and never cleared. A directory that owns its data does not
	// show its lower directory.
	upper              atomic.Pointer[tmpfs.Node] // has the attributes
	ownData, ownXattrs atomic.Bool                // upper has those too
	gone               atomic.Bool                // the last link went

	writers atomic.Int32 // open files that may write

	mu    sync.Mutex
	users int // each has a pin on upper, once there is one
}

func (n *node) base() *node { return n }

// Access implements vfs.Inode.
func (n *node) Access() vfs.Access {
	if upper := n.upper.Load(); upper != nil {
		return upper.Access()
	}
	return n.lower.Access()
}

// Stat implements vfs.Inode.
func (n *node) Stat(c vfs.Caller) (vfs.Stat, error) {
	ownData, upper := n.ownData.Load(), n.upper.Load()
	if upper == nil {
		return n.lower.Stat(c)
	}
	stat, err := upper.Stat(c)
	stat.Dev, stat.Ino = n.dev, n.number
	switch {
	case err != nil || !stat.Mode.IsRegular():
	case !ownData:
		var lower vfs.Stat
		lower, err = n.lowerNow().Stat(c)
		stat.Size, stat.Blocks = lower.Size, lower.Blocks
	case n.stored != nil:
		n.stored.describe(&stat)
	}
	return stat, err
}

// SetStat implements vfs.Inode.
func (n *node) SetStat(c vfs.Caller, change vfs.Change) error {
	upper, err := n.copyUp(c)
	if err == nil && change.Mask&vfs.ChangeSize != 0 {
		_, err = n.copyData(c, nil, change.Size)
	}
	if err == nil && n.stored != nil {
		err = n.setStatOnDisk(c, change)
	} else if err == nil {
		err = upper.SetStat(c, change)
	}
	return n.fs.changedUnless(err)
}

func (fs *Filesystem) changedUnless(err error) error {
	if err == nil {
		fs.noteChange()
	}
	return err
}

// KeepsACLsAndFlags implements vfs.Extended. A lower file has neither, and a Disk keeps neither.
func (n *node) KeepsACLsAndFlags() bool { return n.fs.disk == nil }

// Accessed implements vfs.AccessTimer. A read copies nothing up.
func (n *node) Accessed(strict bool) {
	if upper := n.upper.Load(); upper != nil {
		upper.Accessed(strict)
	}
}

// Pin implements vfs.Pinner.
func (n *node) Pin() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if upper := n.upper.Load(); upper != nil {
		if err := upper.Pin(); err != nil {
			return err
		}
	}
	n.users++
	return nil
}

// Unpin implements vfs.Pinner.
func (n *node) Unpin() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.users--
	if upper := n.upper.Load(); upper != nil {
		upper.Unpin()
		n.idle()
	}
}

// dropLink follows the removal of one of the names of a copied-up node.
func (n *node) dropLink() {
	if !n.upper.Load().DropLink() {
		return
	}
	if n.stored != nil {
		n.mu.Lock()
		n.idle()
		n.mu.Unlock()
	}
	if n.lower == nil {
		return
	}
	n.gone.Store(true)
	n.fs.mu.Lock()
	defer n.fs.mu.Unlock()
	delete(n.fs.linked, n)
}

type symlink struct {
	node
	target string // a new link's
}

// Readlink implements vfs.Symlink.
func (s *symlink) Readlink(c vfs.Caller) (string, error) {
	if lower, ok := s.lower.(vfs.Symlink); ok {
		return lower.Readlink(c)
	}
	return s.target, nil
}

// lacksXattrs takes the lower file's answer. A changed file outlives that one.
func (n *node) lacksXattrs(err error) bool {
	return errors.Is(err, unix.EOPNOTSUPP) || n.upper.Load() != nil && (errors.Is(err, unix.ESTALE) || errors.Is(err, unix.ENOENT))
}

// GetXattr implements vfs.Xattrs.
func (n *node) GetXattr(c vfs.Caller, name string) ([]byte, error) {
	if n.ownXattrs.Load() {
		return n.upper.Load().GetXattr(c, name)
	}
	// Capabilities were given to the lower file, not to what has been made of it.
	if name == auth.CapabilityAttribute && n.upper.Load() != nil {
		return nil, unix.ENODATA
	}
	if lower, ok := n.lowerNow().(vfs.Xattrs); ok {
		if value, err := lower.GetXattr(c, name); !n.lacksXattrs(err) {
			return value, err
		}
	}
	return nil, unix.ENODATA
}

// ListXattrs implements vfs.Xattrs.
func (n *node) ListXattrs(c vfs.Caller) ([]string, error) {
	if n.ownXattrs.Load() {
		return n.upper.Load().ListXattrs(c)
	}
	if lower, ok := n.lowerNow().(vfs.Xattrs); ok {
		if names, err := lower.ListXattrs(c); !n.lacksXattrs(err) {
			return names, err
		}
	}
	return nil, nil
}

// SetXattr implements vfs.Xattrs.
func (n *node) SetXattr(c vfs.Caller, name string, value []byte, flags vfs.XattrFlags) error {
	upper, err := n.copyXattrs(c)
	if err != nil {
		return err
	}
	return n.fs.changedUnless(upper.SetXattr(c, name, value, flags))
}

// RemoveXattr implements vfs.Xattrs.
func (n *node) RemoveXattr(c vfs.Caller, name string) error {
	if _, err := n.GetXattr(c, name); err != nil {
		return err
	}
	upper, err := n.copyXattrs(c)
	if err != nil {
		return err
	}
	return n.fs.changedUnless(upper.RemoveXattr(c, name))
}
