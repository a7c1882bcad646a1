package vfs

import (
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// Anonymous describes a file that has no path and no inode of its own.
type Anonymous struct {
	// Name is the text of /proc/self/fd/N, as in "anon_inode:[eventfd]". A FIFO
	// or a socket is just "pipe" or "socket", and gets its inode's number added.
	Name string

	// Mode has no type bits, unless it is a FIFO's or a socket's.
	Mode Mode

	// Reopen serves an open of /proc/self/fd/N, which otherwise fails with ENXIO.
	Reopen Driver
}

// NewAnonymousFile returns a file with a new inode, which belongs to c. flags
// include the access mode; O_CLOEXEC among them is ignored.
func (v *VFS) NewAnonymousFile(c Caller, a Anonymous, flags OpenFlags, ops FileOps) *File {
	m := v.pathless.anonymous
	switch a.Mode.Type() {
	case unix.S_IFIFO:
		m = v.pathless.pipes
	case unix.S_IFSOCK:
		m = v.pathless.sockets
	}
	creds, now := c.Credentials(), Now()
	inode := &anonymousInode{reopen: a.Reopen, stat: Stat{
		Dev: m.tree.fs.(*pathlessFS).dev, Ino: v.lastIno.Add(1), Mode: a.Mode, Nlink: 1,
		UID: creds.FSUID, GID: creds.FSGID, Atime: now, Mtime: now, Ctime: now,
	}}
	return newFile(Location{m, newNode(nil, a.Name, inode)}, flags, ops)
}

// NewSibling returns another file on f's inode, such as a pipe's other end.
func (f *File) NewSibling(flags OpenFlags, ops FileOps) *File { return newFile(f.at, flags, ops) }

// NewUnlinkedFile returns a file on an inode that is in no directory. A name
// like "/memfd:x" shows in /proc as deleted, if the inode is a regular file.
// Opening /proc/self/fd/N calls the inode's Open, whatever its type.
func (v *VFS) NewUnlinkedFile(name string, inode Inode, flags OpenFlags, ops FileOps) *File {
	n := newNode(nil, name, inode)
	if n.dir = nil; n.kind.IsRegular() {
		n.fate.Store(removed)
	}
	return newFile(Location{v.pathless.unlinked, n}, flags, ops)
}

// pathlessName is what stands for the path of a file that has none.
func (l Location) pathlessName() string {
	name := l.node.place.Load().name
	if inode, ok := l.Inode().(*anonymousInode); ok && l.Type() != 0 {
		return name + ":[" + formatIno(inode.attributes().Ino) + "]"
	}
	return name
}

func formatIno(ino uint64) string { return strconv.FormatUint(ino, 10) }

type anonymousInode struct {
	InodeState
	reopen Driver

	mu   sync.Mutex
	stat Stat
}

func (i *anonymousInode) attributes() Stat {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.stat
}

func (i *anonymousInode) Access() Access { return i.attributes().Access() }

func (i *anonymousInode) Stat(Caller) (Stat, error) { return i.attributes(), nil }

func (i *anonymousInode) SetStat(_ Caller, change Change) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.stat.Mode.Type() == 0 {
		return unix.EOPNOTSUPP
	}
	i.stat.Apply(change)
	return nil
}

func (*anonymousInode) Open(Caller, OpenFlags) (FileOps, error) { return nil, unix.ENXIO }

func (i *anonymousInode) OpenDevice(c Caller, at Location, flags OpenFlags) (FileOps, error) {
	if i.reopen == nil {
		return i.Open(c, flags)
	}
	return i.reopen(c, at, flags)
}

// A pathlessFS is what fstatfs sees behind a file that has no path.
type pathlessFS struct {
	name  string
	magic int64
	dev   Device
}

func (v *VFS) newPathlessMount(name string, magic int64) *mount {
	return v.newMount(&tree{fs: &pathlessFS{name, magic, v.NewDevice()}}, nil, MountOptions{})
}

func (fs *pathlessFS) Type() string { return fs.name }

func (*pathlessFS) Root() Directory { return nil }

func (fs *pathlessFS) StatFS(Caller) (unix.Statfs_t, error) {
	return unix.Statfs_t{Type: fs.magic, Bsize: platform.PageSize}, nil
}
