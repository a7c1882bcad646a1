// Package tmpfs keeps files in memory: tmpfs mounts, memfd_create, and the
// upper half of an overlay. It is not an API.
//
// A file's contents start on the Go heap, and move to a host memfd when the
// file is mapped or sealed or grows large. A memfd serves one file and is then
// closed, never reused, because a hostile guest can keep a mapping of it.
//
// A file is freed as soon as it has neither links nor users: see vfs.Pinner.
//
// No code here holds two locks at once.
package tmpfs

import (
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const (
	pageSize = platform.PageSize

	// inodeCost is what a file or an extra link takes of the inode quota, which
	// extended attributes share byte for byte, as on Linux.
	inodeCost = 1024
)

// Options are a filesystem's mount options.
type Options struct {
	// Mode, UID and GID are the root's.
	Mode vfs.Mode
	UID  auth.UID
	GID  auth.GID

	// Size limits the bytes of data, and Inodes the number of files. Zero means
	// Linux's default: half of the host's memory, and a file for each page of that.
	Size, Inodes int64

	// Store supplies host memory. All filesystems of a Sentry share one, or its parts.
	Store *Store
}

// A Filesystem is one tmpfs.
type Filesystem struct {
	device  vfs.Device
	store   *Store
	root    *directory
	top     vfs.Access // what the options made of root
	lastIno atomic.Uint64
	pages   quota
	inodes  quota
}

// The VFS finds these by type assertion, so only this notices when a method stops fitting.
var (
	_ vfs.OptionLister = (*Filesystem)(nil)
	_ vfs.Reconfigurer = (*Filesystem)(nil)
	_ vfs.Unmounter    = (*Filesystem)(nil)
	_ vfs.AccessTimer  = (*Node)(nil)
	_ vfs.Extended     = (*Node)(nil)
	_ vfs.Pinner       = (*Node)(nil)
	_ vfs.Xattrs       = (*Node)(nil)
	_ vfs.TempCreator  = (*directory)(nil)
	_ vfs.Symlink      = (*symlink)(nil)
	_ vfs.Allocator    = (*File)(nil)
	_ vfs.Appender     = (*File)(nil)
	_ vfs.Mappable     = (*File)(nil)
	_ vfs.RandomAccess = (*File)(nil)
	_ vfs.Resident     = (*File)(nil)
	_ vfs.Sealer       = (*File)(nil)
	_ vfs.Seeker       = (*File)(nil)
)

// New returns an empty filesystem.
func New(v *vfs.VFS, options Options) *Filesystem {
	fs := &Filesystem{device: v.NewDevice(), store: options.Store}
	fs.top = vfs.Access{Mode: options.Mode.Permissions(), UID: options.UID, GID: options.GID}
	fs.pages.limit.Store(fs.store.hostPages / 2)
	fs.inodes.limit.Store(fs.store.hostPages / 2 * inodeCost)
	fs.setLimits(options)
	fs.root = &directory{}
	fs.inodes.force(inodeCost)
	// The root is never freed, so it stays out of the Store's count.
	fs.pages.bytes, fs.pages.unitBytes = &fs.store.bytes, pageSize
	fs.inodes.bytes, fs.inodes.unitBytes = &fs.store.bytes, 1
	fs.root.init(fs, fs.newStat(vfs.NewNode{Mode: unix.S_IFDIR | options.Mode.Permissions(), UID: options.UID, GID: options.GID}))
	return fs
}

func (fs *Filesystem) setLimits(options Options) {
	if options.Size > 0 {
		fs.pages.limit.Store(pagesIn(options.Size))
	}
	if options.Inodes > 0 {
		fs.inodes.limit.Store(min(options.Inodes, unlimited) * inodeCost)
	}
}

// Type implements vfs.Filesystem.
func (fs *Filesystem) Type() string { return "tmpfs" }

// Root implements vfs.Filesystem.
func (fs *Filesystem) Root() vfs.Directory { return fs.root }

// StatFS implements vfs.Filesystem.
func (fs *Filesystem) StatFS(vfs.Caller) (unix.Statfs_t, error) {
	free := uint64(fs.pages.free())
	return unix.Statfs_t{
		Type: unix.TMPFS_MAGIC, Bsize: pageSize, Frsize: pageSize, Namelen: unix.NAME_MAX,
		Blocks: uint64(fs.pages.limit.Load()), Bfree: free, Bavail: free,
		Files: uint64(fs.inodes.limit.Load() / inodeCost), Ffree: uint64(fs.inodes.free() / inodeCost),
	}, nil
}

// newStat returns the attributes of a file that is about to get its first name.
func (fs *Filesystem) newStat(spec vfs.NewNode) vfs.Stat {
	now := vfs.Now()
	stat := vfs.Stat{
		Dev: fs.device, Ino: fs.lastIno.Add(1), Rdev: spec.Rdev, Nlink: 1, Size: int64(len(spec.Target)),
		Mode: spec.Mode, UID: spec.UID, GID: spec.GID, Atime: now, Mtime: now, Ctime: now, Btime: now,
	}
	if spec.Mode.IsDir() {
		stat.Nlink, stat.Size = 2, 2*entrySize
	}
	return stat
}

// NewNode returns a file with one link, for a caller that keeps the names itself.
func (fs *Filesystem) NewNode(spec vfs.NewNode) (*Node, error) {
	n := &Node{}
	return n, fs.create(n, spec)
}

func (fs *Filesystem) create(n *Node, spec vfs.NewNode) error {
	// A long symlink takes a page, as on Linux.
	var pages int64
	if len(spec.Target) >= 128 {
		pages = 1
	}
	cost := inodeCost + spec.ACLs.Size()
	if !fs.inodes.take(cost) {
		return unix.ENOSPC
	}
	if !fs.pages.take(pages) {
		fs.inodes.give(cost)
		return unix.ENOSPC
	}
	n.acls, n.flags = spec.ACLs, spec.InodeFlags
	n.init(fs, fs.newStat(spec))
	n.data.charged = pages
	return nil
}

// NewTemp returns a regular file that has no link yet. It must be opened next.
func (fs *Filesystem) NewTemp(spec vfs.NewNode) (*Node, error) {
	n, err := fs.NewNode(spec)
	if err != nil {
		return nil, err
	}
	n.stat.Nlink = 0
	return n, nil
}

// Adopt returns a file with the attributes of one that exists elsewhere, and
// no data. It ignores the inode limit, so that removing a file from a full
// overlay works.
func (fs *Filesystem) Adopt(stat vfs.Stat) *Node {
	fs.inodes.force(inodeCost)
	n := &Node{}
	n.init(fs, stat)
	return n
}

// pagesIn returns how many pages hold size bytes.
func pagesIn(size int64) int64 { return int64((uint64(size) + pageSize - 1) / pageSize) }
