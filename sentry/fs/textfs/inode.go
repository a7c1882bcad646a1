package textfs

import (
	"encoding/binary"
	"hash/fnv"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

type filesystem struct {
	kind  string
	magic int64
	dev   vfs.Device
	root  vfs.Directory

	kept *atomic.Int64
}

// New returns a filesystem of the given type and statfs magic number.
func New(v *vfs.VFS, kind string, magic int64, root Node) vfs.Filesystem {
	fs := &filesystem{kind: kind, magic: magic, dev: v.NewDevice(), kept: v.KeptText()}
	fs.root = newDirectory(&inode{fs: fs, node: root, ino: 1, made: vfs.Now()})
	return fs
}

func (fs *filesystem) Type() string        { return fs.kind }
func (fs *filesystem) Root() vfs.Directory { return fs.root }

func (fs *filesystem) StatFS(vfs.Caller) (unix.Statfs_t, error) {
	return unix.Statfs_t{Type: fs.magic, Bsize: platform.PageSize, Frsize: platform.PageSize, Namelen: unix.NAME_MAX}, nil
}

type inode struct {
	vfs.InodeDefaults
	fs   *filesystem
	node Node
	ino  uint64
	made vfs.Time
}

func (i *inode) common() *inode { return i }

// IdentityOf returns the Identity of an inode's Node, or nil if it has no Node.
func IdentityOf(i vfs.Inode) any {
	if own, ok := i.(interface{ common() *inode }); ok {
		return own.common().node.Identity
	}
	return nil
}

func (i *inode) Access() vfs.Access {
	access := vfs.Access{Mode: i.node.Mode}
	if i.node.Owner != nil {
		access.UID, access.GID = i.node.Owner()
	}
	if access.Mode.IsDir() && i.node.Guard != nil {
		access.Mode |= 0o555
	}
	if i.node.MayWrite != nil {
		access.Mode |= 0o222
	}
	return access
}

// Stat gives directories one link, which tells find not to count on the number.
func (i *inode) Stat(vfs.Caller) (vfs.Stat, error) {
	owner := i.Access()
	stat := vfs.Stat{
		Dev: i.fs.dev, Ino: i.ino, Mode: i.node.Mode, Nlink: 1, UID: owner.UID, GID: owner.GID,
		Atime: i.made, Mtime: i.made, Ctime: i.made,
	}
	if i.node.Amend != nil {
		i.node.Amend(&stat)
	}
	return stat, nil
}

func (i *inode) guard(c vfs.Caller) error {
	if i.node.Guard == nil {
		return nil
	}
	return i.node.Guard(c)
}

type link struct{ *inode }

func (l link) Readlink(c vfs.Caller) (string, error) {
	if err := l.guard(c); err != nil {
		return "", err
	}
	return l.node.Target(c)
}

type magicLink struct{ link }

// Follow asks the guard last, so that it judges what Jump really found.
func (l magicLink) Follow(c vfs.Caller) (vfs.Location, error) {
	to, err := l.node.Jump(c)
	if refusal := l.guard(c); refusal != nil {
		return vfs.Location{}, refusal
	}
	return to, err
}

type directory struct {
	*inode
	vfs.DirectoryDefaults
	fixed func() []Node
}

func newDirectory(i *inode) *directory {
	d := &directory{inode: i, fixed: func() []Node { return nil }}
	if i.node.Fixed != nil {
		d.fixed = sync.OnceValue(i.node.Fixed)
	}
	return d
}

// AlwaysEmpty implements vfs.MountPointDirectory.
func (d *directory) AlwaysEmpty() bool { return d.node.Live == nil && len(d.fixed()) == 0 }

// inoOf derives a number from the path, so that it outlasts the name cache.
func (d *directory) inoOf(name string) uint64 {
	hash := fnv.New64a()
	hash.Write(append(binary.LittleEndian.AppendUint64(nil, d.ino), name...))
	return hash.Sum64()>>12 + 2
}

func (d *directory) find(c vfs.Caller, name string) (Node, error) {
	if err := d.guard(c); err != nil {
		return Node{}, err
	}
	fixed := d.fixed()
	for i := range fixed {
		if fixed[i].Name == name {
			return fixed[i], nil
		}
	}
	if d.node.Live != nil {
		if n, ok := d.node.Live.Find(name); ok {
			return n, nil
		}
	}
	return Node{}, unix.ENOENT
}

func (d *directory) Lookup(c vfs.Caller, name string) (vfs.Inode, error) {
	n, err := d.find(c, name)
	if err != nil {
		return nil, err
	}
	if n.Owner == nil {
		n.Owner = d.node.Owner
	}
	i := &inode{fs: d.fs, node: n, ino: d.inoOf(name), made: vfs.Now()}
	switch {
	case n.Mode.IsDir():
		return newDirectory(i), nil
	case n.Jump != nil:
		return magicLink{link{i}}, nil
	case n.Target != nil:
		return link{i}, nil
	}
	return file{i}, nil
}

func (d *directory) StillValid(c vfs.Caller, name string, child vfs.Inode) bool {
	n, err := d.find(c, name)
	if child == nil || err != nil {
		return child == nil && err == unix.ENOENT
	}
	cached := &child.(interface{ common() *inode }).common().node
	return n.Identity == cached.Identity && n.Mode == cached.Mode
}

func (d *directory) IsFleeting() bool { return d.node.Live != nil }

func (d *directory) List(c vfs.Caller) ([]vfs.DirEntry, error) {
	if err := d.guard(c); err != nil {
		return nil, err
	}
	nodes := d.fixed()
	if d.node.Live != nil {
		nodes = slices.Concat(nodes, d.node.Live.All())
	}
	entries := make([]vfs.DirEntry, len(nodes))
	for i, n := range nodes {
		entries[i] = vfs.DirEntry{Name: n.Name, Ino: d.inoOf(n.Name), Type: n.Mode.Type()}
	}
	return entries, nil
}
