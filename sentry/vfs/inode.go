package vfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// A Filesystem is a tree of inodes that can be mounted.
type Filesystem interface {
	// Type is the name in /proc/mounts.
	Type() string
	Root() Directory
	StatFS(c Caller) (unix.Statfs_t, error)
}

// An Inode is a file of any type. A filesystem returns the same Inode for the
// same file as long as anything holds it, so that locks and FIFOs work.
//
// The VFS has checked permissions, types, names and read-only mounts before it
// calls any method here. Inodes are garbage-collected, and must keep working
// for open files after their last link goes.
type Inode interface {
	// State is the VFS's own part of the inode. Embed InodeState to have it.
	State() *InodeState

	// Access is called at every step of a walk, so it answers from memory.
	Access() Access
	Stat(c Caller) (Stat, error)
	SetStat(c Caller, change Change) error

	// Open is called for regular files, and for anything else that a walk
	// cannot reach. The VFS itself opens directories, FIFOs and devices. It
	// truncates with SetStat, after Open.
	Open(c Caller, flags OpenFlags) (FileOps, error)
}

// A Directory is an inode that has names in it. The VFS holds a lock on each
// directory that it changes, and has looked the names up under that lock.
type Directory interface {
	Inode

	// Lookup returns unix.ENOENT for a name that is absent. The VFS caches
	// both kinds of answer, unless the directory is a Revalidator.
	Lookup(c Caller, name string) (Inode, error)

	// List returns the entries, without "." and "..". An open directory reads
	// from one such snapshot until it is rewound.
	List(c Caller) ([]DirEntry, error)

	Create(c Caller, name string, node NewNode) (Inode, error)
	Link(c Caller, name string, target Inode) error

	// Remove unlinks child, or removes it if it is an empty directory.
	Remove(c Caller, name string, child Inode) error
	Rename(c Caller, r Rename) error
}

// A DirEntry is one name in a directory.
type DirEntry struct {
	Name string
	Ino  uint64
	Type Mode
}

// NewNode describes a file to create. The VFS has applied the umask and the
// directory's set-group-ID bit.
type NewNode struct {
	Mode   Mode
	UID    auth.UID
	GID    auth.GID
	Rdev   Device // of a device
	Target string // of a symlink

	// SocketType is the unix.SOCK_* of the socket that bind names, if that can listen.
	SocketType int32

	// These are set only in an Extended directory.
	InodeFlags InodeFlags
	ACLs       *ACLs

	// Opening says that Open follows at once, so that a remote filesystem can do
	// both in one request. That Open must succeed even if Mode would forbid it.
	Opening bool
}

// Rename describes a move out of the directory that receives it, within one
// filesystem.
type Rename struct {
	OldName  string
	Moved    Inode
	NewDir   Directory
	NewName  string
	Replaced Inode // nil if NewName is free
	Exchange bool

	// NoReplace says to fail if NewName has been taken outside the VFS.
	NoReplace bool
}

// A Revalidator is a Directory whose names can change without the VFS.
type Revalidator interface {
	// StillValid reports whether a cached answer to Lookup holds. child is nil
	// for an absent name. If not, the VFS looks the name up again, and keeps
	// what it has cached beneath if it gets the same Inode.
	StillValid(c Caller, name string, child Inode) bool
}

// A Fleeting directory has names that go and never return, as processes do. The cache
// keeps few of them, since each holds on to what it stood for.
type Fleeting interface {
	IsFleeting() bool
}

// A Prefetcher is a Directory for which one long lookup is cheaper than many.
type Prefetcher interface {
	// Prefetch precedes a Lookup that missed the cache, with what remains of
	// the path, starting at that name.
	Prefetch(c Caller, rest string)
}

// A Refresher is a Filesystem that learns of outside changes from a queue.
type Refresher interface {
	// Refresh is called once in each walk that touches the filesystem, before
	// any of its cached names or attributes is trusted.
	Refresh()
}

// A RefreshSharer is a Refresher whose queue serves other filesystems too, so that
// a walk through several of them reads it once.
type RefreshSharer interface {
	// SharedRefresher returns equal values for filesystems with the same queue.
	SharedRefresher() Refresher
}

// A RefreshedStater is an Inode whose Stat would read its Refresher's queue.
type RefreshedStater interface {
	// StatRefreshed is Stat at the end of a walk, which has just done that.
	StatRefreshed(c Caller) (Stat, error)
}

// A Symlink is an inode that names another path.
type Symlink interface {
	Inode
	Readlink(c Caller) (string, error)
}

// A MagicLink is a symlink, such as /proc/self/fd/0, that leads straight to a
// file, whatever its text says.
type MagicLink interface {
	Symlink
	Follow(c Caller) (Location, error)
}

// A TempCreator is a Directory that supports O_TMPFILE.
type TempCreator interface {
	CreateTemp(c Caller, node NewNode) (Inode, error)
}

// Xattrs is an Inode that stores extended attributes.
type Xattrs interface {
	GetXattr(c Caller, name string) ([]byte, error)
	SetXattr(c Caller, name string, value []byte, flags XattrFlags) error
	ListXattrs(c Caller) ([]string, error)
	RemoveXattr(c Caller, name string) error
}

// A Syncer is a Filesystem, an Inode or a FileOps that has something to flush to
// storage.
type Syncer interface {
	Sync(c Caller, dataOnly bool) error
}

// A Driver opens a character device, or a FIFO.
type Driver func(c Caller, at Location, flags OpenFlags) (FileOps, error)

// An OwnDriver is a device or a FIFO that opens itself, in place of the Driver
// for its number.
type OwnDriver interface {
	OpenDevice(c Caller, at Location, flags OpenFlags) (FileOps, error)
}
