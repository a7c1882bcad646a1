package vfs

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxMounts bounds the mount table, which is copied at each change.
const maxMounts = 4096

// MountFlags is a set of restrictions, with the values of MS_* and ST_*.
type MountFlags uint32

// The restrictions of a mount.
const (
	ReadOnly MountFlags = unix.MS_RDONLY
	NoSUID   MountFlags = unix.MS_NOSUID
	NoDev    MountFlags = unix.MS_NODEV
	NoExec   MountFlags = unix.MS_NOEXEC
)

// Has reports whether all of bits are set.
func (f MountFlags) Has(bits MountFlags) bool { return f&bits == bits }

// String spells the flags as /proc/mounts does.
func (f MountFlags) String() string {
	text := "rw"
	if f.Has(ReadOnly) {
		text = "ro"
	}
	for i, name := range [...]string{",nosuid", ",nodev", ",noexec"} {
		if f.Has(NoSUID << i) {
			text += name
		}
	}
	return text
}

// MountOptions describes a new mount.
type MountOptions struct {
	Flags  MountFlags
	Source string // the first field in /proc/mounts; "none" if empty
}

// MountID is a mount's number in /proc/self/mountinfo.
type MountID int32

// A tree is a filesystem's cached names, shared by all its mounts.
type tree struct {
	fs        Filesystem
	refresher Refresher // fs or the one that it shares, if any
	root      *node

	// moving is held by a rename between directories, so that none becomes its
	// own ancestor.
	moving sync.Mutex
}

// A mount shows a tree, from root down.
type mount struct {
	vfs    *VFS
	id     MountID
	tree   *tree
	root   *node // nil for the mounts of pathless files
	source string
	flags  atomic.Uint32
	over   atomic.Pointer[Location] // the mount point, if it has one
}

// NewRoot starts a tree of mounts with fs at its top. Such a tree can be a
// Context's root, or the source of a Bind.
func (v *VFS) NewRoot(fs Filesystem, options MountOptions) Location {
	v.mu.Lock()
	defer v.mu.Unlock()
	t := v.treeOf(fs)
	m := v.newMount(t, t.root, options)
	v.mounts = append(v.mounts, m)
	return Location{m, m.root}
}

// Mount covers the directory at with fs.
func (v *VFS) Mount(at Location, fs Filesystem, options MountOptions) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	t := v.treeOf(fs)
	return v.attach(v.newMount(t, t.root, options), at)
}

// Bind covers at with source, without the mounts beneath source. Either both are
// directories or neither is. The new mount has source's restrictions as well as
// its own.
func (v *VFS) Bind(at, source Location, options MountOptions) error {
	if source.pathless() {
		return unix.EINVAL
	}
	options.Flags |= source.MountFlags()
	if options.Source == "" {
		options.Source = source.mount.source
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.attach(v.newMount(source.mount.tree, source.node, options), at)
}

// Restrict adds flags to the mount that holds at.
func (v *VFS) Restrict(at Location, flags MountFlags) { at.mount.flags.Or(uint32(flags)) }

func (v *VFS) treeOf(fs Filesystem) *tree {
	for _, m := range v.mounts {
		if m.tree.fs == fs {
			return m.tree
		}
	}
	t := &tree{fs: fs, root: newNode(nil, "", fs.Root())}
	t.refresher, _ = fs.(Refresher)
	if sharer, ok := fs.(RefreshSharer); ok {
		t.refresher = sharer.SharedRefresher()
	}
	return t
}

func (v *VFS) newMount(t *tree, root *node, options MountOptions) *mount {
	m := &mount{vfs: v, id: MountID(v.lastMountID.Add(1)), tree: t, root: root, source: options.Source}
	if m.source == "" {
		m.source = "none"
	}
	m.flags.Store(uint32(options.Flags))
	return m
}

func (v *VFS) attach(m *mount, at Location) error {
	at = v.topmost(at)
	switch {
	case at.pathless():
		return unix.EINVAL
	case at.node.fate.Load() != named:
		return unix.ENOENT
	case at.Type().IsDir() != m.root.kind.IsDir():
		return unix.ENOTDIR
	case len(v.mounts) >= maxMounts:
		return unix.ENOSPC
	}
	m.over.Store(&at)
	covers := maps.Clone(*v.covers.Load())
	covers[at] = m
	v.covers.Store(&covers)
	at.node.mounts.Add(1)
	v.mounts = append(v.mounts, m)
	return nil
}

// topmost returns what is seen at l: the top of the last mount on it, or else l.
func (v *VFS) topmost(l Location) Location {
	for l.node.mounts.Load() > 0 {
		m := (*v.covers.Load())[l]
		if m == nil {
			break
		}
		l = Location{m, m.root}
	}
	return l
}

// MountInfo is a line of /proc/self/mountinfo.
type MountInfo struct {
	ID, ParentID MountID
	Top          Location // the root of the mount
	Root         string   // the path of Top within its filesystem
	Path         string   // where it is mounted
	MountOptions
}

// Mounts lists the mounts at or beneath the root, oldest first.
func (ctx *Context) Mounts() []MountInfo {
	root := ctx.Root()
	var list []MountInfo
	for _, m := range root.mount.vfs.allMounts() {
		top := Location{m, m.root}
		path, beneath := top.pathFrom(root)
		if !beneath {
			continue
		}
		info := MountInfo{ID: m.id, ParentID: m.id, Top: top, Path: path}
		info.MountOptions = MountOptions{Flags: top.MountFlags(), Source: m.source}
		info.Root, _ = Location{&mount{root: m.tree.root}, m.root}.pathFrom(Location{})
		if over := m.over.Load(); over != nil {
			info.ParentID = over.mount.id
		}
		list = append(list, info)
	}
	return list
}

func (v *VFS) allMounts() []*mount {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.mounts)
}

// StatFS describes the filesystem that holds l.
func (l Location) StatFS(c Caller) (unix.Statfs_t, error) {
	const flagsAreValid = 0x20 // ST_VALID
	stat, err := l.Filesystem().StatFS(c)
	stat.Flags = int64(l.MountFlags()) | flagsAreValid
	if stat.Frsize == 0 {
		stat.Frsize = stat.Bsize
	}
	if stat.Namelen == 0 {
		stat.Namelen = unix.NAME_MAX
	}
	return stat, err
}

// checkWritable fails on a read-only mount.
func (l Location) checkWritable() error {
	if l.MountFlags().Has(ReadOnly) {
		return unix.EROFS
	}
	return nil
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
	done := map[*tree]bool{}
	for _, m := range v.allMounts() {
		if top := (Location{m, m.root}); !done[m.tree] && top.checkWritable() == nil {
			done[m.tree] = true
			_ = top.SyncFS(c) // sync(2) cannot report a failure
		}
	}
}
