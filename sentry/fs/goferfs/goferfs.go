// Package goferfs is the filesystem of a gofer's exports. It is not an API.
//
// A round trip to the gofer costs many times a local syscall, so names, absent
// names, attributes and descriptors are cached, and reads, writes and mappings go
// straight to a host descriptor.
//
// The host may change the same files. Names are cached only in a directory that
// inotify watches, and its queue is drained before the cache is trusted. In any
// other directory every answer comes from the gofer. A reply is cached only if no
// change to its subject was seen while the request was under way.
//
// Host.mu is never held across a request, and Host.draining only across that for
// events. docs/locks.md has the lock order.
package goferfs

import (
	"fmt"
	"sync"
	"sync/atomic"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A tick orders requests and the changes that may outdate their replies.
type tick uint64

// A Host is what the filesystems of one gofer share.
type Host struct {
	vfs    *vfs.VFS
	client *gofer.Client
	clock  atomic.Uint64
	family *family

	outside outside

	// renames is shared from when a request's path is spelled until its reply
	// has been recorded, and held by a rename.
	renames sync.RWMutex

	// draining is held from reading events until they have been applied.
	draining sync.Mutex
	closed   bool
	events   [4096]byte
	drains   atomic.Uint64 // how many have begun
	applying atomic.Bool   // one is under way

	// awaited says that expected may hold events of finished requests.
	awaited atomic.Bool

	// mu guards the rest, and all that changes in inodes and descriptors.
	mu          sync.RWMutex
	watched     map[gofer.Watch][]*directory
	strayAt     tick // of the last event whose watch is not, or no longer, known
	expected    []*nameEvent
	moving      move
	names       int // entries in all directories
	descriptors descriptorPool
}

// NewHost starts a client's filesystems. Together they hold at most descriptors
// host descriptors: one or two for each file that the guest has open, and some
// for files that it may open again.
func NewHost(v *vfs.VFS, client *gofer.Client, descriptors int) *Host {
	return newHost(v, client, &family{
		limit: int64(descriptors), devices: map[uint64]vfs.Device{}, states: map[hostFile]weak.Pointer[vfs.InodeState]{},
	})
}

func newHost(v *vfs.VFS, client *gofer.Client, f *family) *Host {
	h := &Host{vfs: v, client: client, family: f, watched: map[gofer.Watch][]*directory{}}
	h.outside.host = h
	return h
}

// Workspace is the gofer's.
func (h *Host) Workspace() gofer.WorkspaceClient { return h.client.Workspace() }

func (h *Host) now() tick { return tick(h.clock.Add(1)) }

// Options says how an export is cached.
type Options struct {
	// TrustEvents is for a tree that the host only installs files in, such as a
	// root filesystem. Without it a file's attributes are read again once they
	// are a second old, since a write through a shared mapping, or through a hard
	// link from elsewhere, raises no event.
	TrustEvents bool

	// ReportRefusals tells the gofer of each change that a read-only mount keeps from it.
	ReportRefusals bool
}

// A Filesystem is one export.
type Filesystem struct {
	host    *Host
	export  int
	options Options
	top     *inode
	root    vfs.Directory

	// Under Host.mu.
	inodes  map[inodeKey]weak.Pointer[inode]
	sweepAt int
}

// The VFS finds these by type assertion, so only this notices when a method stops fitting.
var (
	_ vfs.Refresher       = (*Filesystem)(nil)
	_ vfs.RefreshSharer   = (*Filesystem)(nil)
	_ vfs.Syncer          = (*Filesystem)(nil)
	_ vfs.RefreshedStater = (*inode)(nil)
	_ vfs.Symlink         = (*inode)(nil)
	_ vfs.Twinned         = (*inode)(nil)
	_ vfs.Watchable       = (*inode)(nil)
	_ vfs.Witness         = (*inode)(nil)
	_ vfs.Xattrs          = (*inode)(nil)
	_ vfs.Prefetcher      = (*directory)(nil)
	_ vfs.Revalidator     = (*directory)(nil)
	_ vfs.Syncer          = (*directory)(nil)
	_ vfs.TempCreator     = (*directory)(nil)
	_ vfs.Allocator       = (*file)(nil)
	_ vfs.Appender        = (*file)(nil)
	_ vfs.Mappable        = (*file)(nil)
	_ vfs.RandomAccess    = (*file)(nil)
	_ vfs.Seeker          = (*file)(nil)
	_ vfs.Syncer          = (*file)(nil)
)

// New returns the filesystem of the export with an index in gofer.Config.Exports.
func (h *Host) New(export int, options Options) (*Filesystem, error) {
	fs := &Filesystem{host: h, export: export, options: options, inodes: map[inodeKey]weak.Pointer[inode]{}}
	start := h.now()
	node, err := h.client.Stat(gofer.Ref{Export: export})
	if err != nil {
		return nil, fmt.Errorf("read the attributes of export %d: %w", export, err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	fs.top = fs.newInode(inodeKey{id: node.Identity}, &node)
	fs.top.update(&node, start)
	if fs.root = fs.top.dir; fs.IsFile() {
		fs.root = &holder{file: fs.top}
	}
	return fs, nil
}

// FileName is the one name in the root of a filesystem for which IsFile holds.
const FileName = "file"

// IsFile reports whether the export is not a directory. It is then found under
// FileName, from where it can be bound.
func (fs *Filesystem) IsFile() bool { return fs.top.dir == nil }

// Type implements vfs.Filesystem.
func (*Filesystem) Type() string { return "gofer" }

// Root implements vfs.Filesystem.
func (fs *Filesystem) Root() vfs.Directory { return fs.root }

// StatFS implements vfs.Filesystem.
func (fs *Filesystem) StatFS(vfs.Caller) (unix.Statfs_t, error) {
	return fs.host.client.StatFS(gofer.Ref{Export: fs.export})
}

// Sync implements vfs.Syncer.
func (fs *Filesystem) Sync(vfs.Caller, bool) error {
	return fs.host.client.SyncFS(gofer.Ref{Export: fs.export})
}

// Refresh implements vfs.Refresher.
func (fs *Filesystem) Refresh() { fs.host.drain() }

// SharedRefresher implements vfs.RefreshSharer.
func (fs *Filesystem) SharedRefresher() vfs.Refresher { return fs.host }

// Refresh implements vfs.Refresher for all of the Host's filesystems.
func (h *Host) Refresh() { h.drain() }

// A holder is the root of a filesystem whose export is a single file.
type holder struct {
	vfs.InodeDefaults
	vfs.DirectoryDefaults
	file *inode
}

func (*holder) Access() vfs.Access { return vfs.Access{Mode: unix.S_IFDIR | 0o555} }

func (h *holder) Stat(vfs.Caller) (vfs.Stat, error) {
	return vfs.Stat{Mode: h.Access().Mode, Ino: 1, Nlink: 2}, nil
}

func (h *holder) Lookup(_ vfs.Caller, name string) (vfs.Inode, error) {
	if name != FileName {
		return nil, unix.ENOENT
	}
	return h.file, nil
}

func (h *holder) List(c vfs.Caller) ([]vfs.DirEntry, error) {
	stat, err := h.file.Stat(c)
	return []vfs.DirEntry{{Name: FileName, Ino: stat.Ino, Type: stat.Mode.Type()}}, err
}
