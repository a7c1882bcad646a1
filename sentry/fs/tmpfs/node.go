package tmpfs

import (
	"math"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A Node is everything about a file but its names: attributes, extended
// attributes and data.
type Node struct {
	vfs.InodeState
	fs     *Filesystem
	access atomic.Pointer[vfs.Access]

	mu         sync.RWMutex
	stat       vfs.Stat // data has a regular file's Size, and Blocks
	data       contents
	xattrs     map[string][]byte
	acls       *vfs.ACLs
	flags      vfs.InodeFlags
	seals      vfs.Seals
	users      int
	extraLinks int64 // how many links are charged to the inode quota
	freed      bool
}

func (n *Node) init(fs *Filesystem, stat vfs.Stat) {
	n.fs, n.stat, n.seals = fs, stat, unix.F_SEAL_SEAL
	n.data.fs = fs
	n.publishAccess()
}

func (n *Node) publishAccess() {
	access := n.stat.Access()
	access.ACLs, access.Flags = n.acls, n.flags
	n.access.Store(&access)
}

// KeepsACLsAndFlags implements vfs.Extended.
func (*Node) KeepsACLsAndFlags() bool { return true }

// Access implements vfs.Inode.
func (n *Node) Access() vfs.Access { return *n.access.Load() }

// Ino returns the inode number, which never changes.
func (n *Node) Ino() uint64 { return n.stat.Ino }

// Stat implements vfs.Inode.
func (n *Node) Stat(vfs.Caller) (vfs.Stat, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.noticeMappedWrites()
	stat := n.stat
	if stat.Mode.IsRegular() {
		stat.Size = n.data.size
	}
	stat.Blocks = n.data.charged * (pageSize / 512)
	return stat, nil
}

// SetStat implements vfs.Inode.
func (n *Node) SetStat(_ vfs.Caller, change vfs.Change) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if change.Mask&vfs.ChangeMode != 0 && n.seals&unix.F_SEAL_EXEC != 0 && (change.Mode^n.stat.Mode)&0o111 != 0 {
		return unix.EPERM
	}
	n.noticeMappedWrites()
	// A truncation that lost a race with the file's end is as if it had won.
	if change.Mask&vfs.ChangeSize != 0 && !n.freed {
		if err := n.data.truncate(change.Size); err != nil {
			return err
		}
	}
	if change.Mask&vfs.ChangeACLs != 0 && !n.freed {
		if !n.fs.inodes.take(change.ACLs.Size()) {
			return unix.ENOSPC
		}
		n.fs.inodes.give(n.acls.Size())
		n.acls = change.ACLs
	}
	if change.Mask&vfs.ChangeFlags != 0 {
		n.flags = change.Flags
	}
	n.stat.Apply(change)
	if change.Mask&(vfs.ChangeMode|vfs.ChangeUID|vfs.ChangeGID|vfs.ChangeACLs|vfs.ChangeFlags) != 0 {
		n.publishAccess()
	}
	return nil
}

// modified records a change of contents. The caller holds mu.
func (n *Node) modified() {
	n.stat.Mtime = vfs.Now()
	n.stat.Ctime = n.stat.Mtime
}

// noticeMappedWrites asks the host what the guest has done through mappings. The
// pages that it filled are charged now, even beyond the limit. The caller holds mu.
func (n *Node) noticeMappedWrites() {
	if !n.data.mapped {
		return
	}
	before := n.data.host.mtime
	if n.data.settle(); n.data.host.mtime != before {
		n.modified()
	}
}

// Accessed implements vfs.AccessTimer.
func (n *Node) Accessed(strict bool) {
	const day = 24 * 60 * 60
	now := vfs.Now()
	n.mu.Lock()
	defer n.mu.Unlock()
	if s := &n.stat; strict || !vfs.After(s.Atime, s.Mtime) || !vfs.After(s.Atime, s.Ctime) || s.Atime.Sec <= now.Sec-day {
		s.Atime = now
	}
}

// Pin implements vfs.Pinner.
func (n *Node) Pin() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.freed {
		return unix.ESTALE
	}
	n.users++
	return nil
}

// Unpin implements vfs.Pinner.
func (n *Node) Unpin() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.users--
	n.freeIfUnused()
	if n.users == 0 && n.seals&hostSeals == 0 {
		n.noticeMappedWrites()
		n.data.idle()
	}
}

func (n *Node) freeIfUnused() {
	if n.users > 0 || n.stat.Nlink > 0 {
		return
	}
	n.freed = true
	n.data.free()
	cost := inodeCost*(1+n.extraLinks) + n.acls.Size()
	for name, value := range n.xattrs {
		cost += xattrCost(name, value)
	}
	n.xattrs = nil
	n.fs.inodes.give(cost)
}

// AddLink counts a new name of a file that is not a directory.
func (n *Node) AddLink() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.freed:
		return unix.ENOENT
	case n.stat.Nlink == math.MaxUint32:
		return unix.EMLINK
	case n.stat.Nlink > 0:
		if !n.fs.inodes.take(inodeCost) {
			return unix.ENOSPC
		}
		n.extraLinks++
	}
	n.stat.Nlink++
	n.stat.Ctime = vfs.Now()
	return nil
}

// DropLink counts the loss of a name, and reports whether it was the last.
func (n *Node) DropLink() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.freed {
		return true
	}
	if n.stat.Mode.IsDir() || n.stat.Nlink <= 1 {
		n.stat.Nlink = 0
	} else {
		n.stat.Nlink--
	}
	if n.extraLinks > 0 {
		n.extraLinks--
		n.fs.inodes.give(inodeCost)
	}
	n.stat.Ctime = vfs.Now()
	n.freeIfUnused()
	return n.stat.Nlink == 0
}

// Moved records that the file was renamed.
func (n *Node) Moved() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stat.Ctime = vfs.Now()
}

// Relisted records that a directory's entry for a file of type gone became one
// for a file of type come. Either is zero for no entry.
func (n *Node) Relisted(gone, come vfs.Mode) {
	n.mu.Lock()
	defer n.mu.Unlock()
	// An adopted directory with one link is from a filesystem that does not count them.
	if come.IsDir() && n.stat.Nlink >= 2 {
		n.stat.Nlink++
	}
	if gone.IsDir() && n.stat.Nlink > 2 {
		n.stat.Nlink--
	}
	switch {
	case gone == 0:
		n.stat.Size += entrySize
	case come == 0:
		n.stat.Size = max(n.stat.Size-entrySize, 2*entrySize)
	}
	n.modified()
}
