// Package overlay makes a read-only filesystem writable, keeping the changes in
// memory or on a Disk. It is not an API.
//
// One node stands for a file from its first lookup to its end, whatever is
// copied up meanwhile, so inode numbers, hard links, locks and open files are
// undisturbed. Attributes, extended attributes and data are each copied when
// they first change. In memory a directory keeps its lower directory wherever it
// is moved, so its rename copies nothing. A small file is copied when it gets a new
// name, since the host may replace what has the old one.
//
// A changed node is named in its parent, and so up to the root: that keeps it
// alive and, if it has data of its own, in place when the lower file goes. Other
// nodes last only while something holds them, and show the lower filesystem's changes.
//
// docs/locks.md has the lock order.
package overlay

import (
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A Filesystem is one overlay.
type Filesystem struct {
	lower vfs.Filesystem
	upper *tmpfs.Filesystem
	disk  *Disk // nil if the changes are in memory
	root  *directory

	changed, unmounted atomic.Bool

	mu       sync.Mutex
	nodes    map[origin]weak.Pointer[node]
	linked   map[*node]struct{}  // changed files that other lower names still lead to
	restored map[ledger.ID]inode // files that an earlier run left with several names
}

// The VFS finds these by type assertion, so only this notices when a method stops fitting.
var (
	_ vfs.Refresher    = (*Filesystem)(nil)
	_ vfs.Syncer       = (*Filesystem)(nil)
	_ vfs.Unmounter    = (*Filesystem)(nil)
	_ vfs.AccessTimer  = (*node)(nil)
	_ vfs.Extended     = (*node)(nil)
	_ vfs.Pinner       = (*node)(nil)
	_ vfs.Syncer       = (*node)(nil)
	_ vfs.Xattrs       = (*node)(nil)
	_ vfs.Prefetcher   = (*directory)(nil)
	_ vfs.Revalidator  = (*directory)(nil)
	_ vfs.TempCreator  = (*directory)(nil)
	_ vfs.Symlink      = (*symlink)(nil)
	_ vfs.Allocator    = (*file)(nil)
	_ vfs.Appender     = (*file)(nil)
	_ vfs.Mappable     = (*file)(nil)
	_ vfs.RandomAccess = (*file)(nil)
	_ vfs.Seeker       = (*file)(nil)
	_ vfs.Syncer       = (*file)(nil)
)

// An origin identifies a node that came from the lower filesystem. A directory
// has one name, so if it turns up under another, it is another node.
type origin struct {
	lower  vfs.Inode
	parent *directory
	name   string
}

// New returns an overlay that never writes to lower. upper supplies the memory
// and its limits, and may serve many overlays. Its own tree is not used.
func New(lower vfs.Filesystem, upper *tmpfs.Filesystem) *Filesystem {
	fs := &Filesystem{lower: lower, upper: upper, nodes: map[origin]weak.Pointer[node]{}, linked: map[*node]struct{}{}}
	fs.root = fs.newInode(unix.S_IFDIR, lower.Root()).(*directory)
	return fs
}

// Changed reports whether anything was written, made, removed or altered, or
// was mapped so that it could be.
func (fs *Filesystem) Changed() bool { return fs.changed.Load() }

func (fs *Filesystem) noteChange() {
	if !fs.changed.Load() {
		fs.changed.Store(true)
	}
}

// Type implements vfs.Filesystem.
func (fs *Filesystem) Type() string { return "overlay" }

// Root implements vfs.Filesystem.
func (fs *Filesystem) Root() vfs.Directory { return fs.root }

// StatFS implements vfs.Filesystem. The space is that for changes.
func (fs *Filesystem) StatFS(c vfs.Caller) (unix.Statfs_t, error) {
	stat, err := fs.upper.StatFS(c)
	if fs.disk != nil {
		stat, err = fs.disk.StatFS()
	}
	stat.Type = unix.OVERLAYFS_SUPER_MAGIC
	return stat, err
}

// Refresh implements vfs.Refresher.
func (fs *Filesystem) Refresh() {
	if lower, ok := fs.lower.(vfs.Refresher); ok {
		lower.Refresh()
	}
}

// newInode returns a node of the Go type that the VFS expects for mode.
func (fs *Filesystem) newInode(mode vfs.Mode, lower vfs.Inode) inode {
	var i inode
	switch mode.Type() {
	case unix.S_IFDIR:
		d := &directory{}
		d.lowerDir, _ = lower.(vfs.Directory)
		i = d
	case unix.S_IFLNK:
		i = &symlink{}
	default:
		i = &node{}
	}
	n := i.base()
	n.fs, n.self, n.lower = fs, i, lower
	return i
}

// wrap returns the node for a lower inode that was found in parent.
func (fs *Filesystem) wrap(parent *directory, name string, lower vfs.Inode) inode {
	name = strings.Clone(name) // it may be a slice of a long path
	mode, key := lower.Access().Mode, origin{lower: lower}
	if mode.IsDir() || fs.disk != nil {
		key.parent, key.name = parent, name
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	n := fs.nodes[key].Value()
	if n == nil || !n.standsFor(parent, name) {
		n = fs.newInode(mode, lower).base()
		pointer := weak.Make(n)
		fs.nodes[key] = pointer
		runtime.AddCleanup(n, func(key origin) { fs.forget(key, pointer) }, key)
	}
	n.parent, n.name = parent, name
	return n.self
}

// standsFor reports, under fs.mu, whether n is the node for its lower inode at a name.
// A changed file with one link is not under a new one: the host may have removed it,
// and given its number to another.
func (n *node) standsFor(parent *directory, name string) bool {
	_, linked := n.fs.linked[n]
	return !n.gone.Load() && (n.upper.Load() == nil || linked || n.parent == parent && n.name == name)
}

func (fs *Filesystem) forget(key origin, pointer weak.Pointer[node]) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.nodes[key] == pointer {
		delete(fs.nodes, key)
	}
}
