package vfs

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// SuperFlags is a set of the options that all mounts of a filesystem share, with
// the values of MS_*.
type SuperFlags uint32

// AllSuperFlags is every such option. Only MS_RDONLY and MS_SYNCHRONOUS change
// what happens.
const AllSuperFlags SuperFlags = unix.MS_RDONLY | unix.MS_SYNCHRONOUS | unix.MS_DIRSYNC | unix.MS_MANDLOCK | unix.MS_LAZYTIME

// String spells the flags but MS_RDONLY as /proc/mounts does, each after a comma.
func (f SuperFlags) String() (text string) {
	for _, option := range [...]struct {
		bit  SuperFlags
		name string
	}{{unix.MS_SYNCHRONOUS, ",sync"}, {unix.MS_DIRSYNC, ",dirsync"}, {unix.MS_MANDLOCK, ",mand"}, {unix.MS_LAZYTIME, ",lazytime"}} {
		if f&option.bit != 0 {
			text += option.name
		}
	}
	return text
}

// A tree is what all mounts of a filesystem share: its cached names, and the rest
// of what Linux calls a superblock.
type tree struct {
	fs        Filesystem
	refresher Refresher // fs or the one that it shares, if any
	root      *node
	owner     *auth.UserNamespace // nil for the initial one
	flags     atomic.Uint32       // SuperFlags

	hasHandles atomic.Bool

	// moving is held by a rename between directories, so that none becomes its
	// own ancestor.
	moving sync.Mutex

	// Under VFS.mounting.
	mounted map[*mount]struct{} // in a namespace
	users   int                 // those, and unmounted ones that are still in use
}

// An Unmounter is a Filesystem that has something to free.
type Unmounter interface {
	// Unmounted is called when the last of its mounts has left its namespace and
	// has no open file. A syscall that raced with that may still call the filesystem.
	Unmounted()
}

func (v *VFS) treeOf(fs Filesystem, options MountOptions) *tree {
	if t := v.trees[fs]; t != nil {
		return t
	}
	t := &tree{fs: fs, root: newNode(nil, "", fs.Root()), owner: options.Owner, mounted: map[*mount]struct{}{}}
	t.flags.Store(uint32(options.Super))
	t.refresher, _ = fs.(Refresher)
	if sharer, ok := fs.(RefreshSharer); ok {
		t.refresher = sharer.SharedRefresher()
	}
	return t
}

// use counts m among the sandbox's mounts and its filesystem's.
func (v *VFS) use(m *mount) {
	t := m.tree
	m.holds, t.mounted[m] = true, struct{}{}
	v.mountCount++
	if t.users++; v.trees[t.fs] == nil {
		v.trees[t.fs] = t
	}
	if len(t.mounted) == 1 {
		v.names.setMounted(t.root, true)
	}
	if fs, ok := t.fs.(Mounter); ok && t.users == 1 {
		fs.Mounted()
	}
}

// drop undoes use.
func (v *VFS) drop(t *tree) {
	v.mountCount--
	if t.users--; t.users > 0 {
		return
	}
	if v.trees[t.fs] == t {
		delete(v.trees, t.fs)
	}
	v.notifyUnmounted(t)
	v.forgetHandles(t)
	if u, ok := t.fs.(Unmounter); ok {
		u.Unmounted()
	}
}

func (v *VFS) dropLater(t *tree) {
	v.mounting.Lock()
	defer v.mounting.Unlock()
	v.drop(t)
}

// SuperFlags returns the options of the filesystem that holds l.
func (l Location) SuperFlags() SuperFlags { return SuperFlags(l.mount.tree.flags.Load()) }

// StatFS describes the filesystem that holds l.
func (l Location) StatFS(c Caller) (unix.Statfs_t, error) {
	stat, err := l.Filesystem().StatFS(c)
	stat.Flags = l.MountFlags().forStatFS() | int64(l.SuperFlags()&(unix.MS_SYNCHRONOUS|unix.MS_MANDLOCK))
	if stat.Frsize == 0 {
		stat.Frsize = stat.Bsize
	}
	if stat.Namelen == 0 {
		stat.Namelen = unix.NAME_MAX
	}
	return stat, err
}

// OnDevice returns a place in the filesystem whose files have an st_dev, for ustat.
func (ctx *Context) OnDevice(c Caller, dev Device) (Location, bool) {
	for _, m := range ctx.Mounts() {
		if stat, err := m.Top.Inode().Stat(c); err == nil && stat.Dev == dev {
			return m.Top, true
		}
	}
	return Location{}, false
}

// SyncFS flushes the filesystem that holds l. One that is no Syncer has nothing
// to flush.
func (l Location) SyncFS(c Caller) error {
	if s, ok := l.Filesystem().(Syncer); ok {
		return s.Sync(c, false)
	}
	return nil
}

// Sync flushes every filesystem that has a writable mount.
func (v *VFS) Sync(c Caller) {
	var tops []Location
	v.mounting.Lock()
	for _, t := range v.trees {
		for m := range t.mounted {
			if m.top().checkWritable() == nil {
				tops = append(tops, m.top())
				break
			}
		}
	}
	v.mounting.Unlock()
	for _, top := range tops {
		_ = top.SyncFS(c) // sync(2) cannot report a failure
	}
}
