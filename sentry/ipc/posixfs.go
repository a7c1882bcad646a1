package ipc

import (
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const (
	mqueueMagic   = 0x19800202
	queueFileSize = 80 // what Linux's stat says of every queue
)

// A node is the attributes of a queue, or of their directory.
type node struct {
	vfs.InodeDefaults
	statMu sync.Mutex
	stat   vfs.Stat
}

func (n *node) edit(change func(*vfs.Stat)) vfs.Stat {
	n.statMu.Lock()
	defer n.statMu.Unlock()
	change(&n.stat)
	return n.stat
}

func (n *node) attributes() vfs.Stat { return n.edit(func(*vfs.Stat) {}) }

func (n *node) touch() {
	n.edit(func(s *vfs.Stat) { s.Ctime = vfs.Now(); s.Atime, s.Mtime = s.Ctime, s.Ctime })
}

// Access implements vfs.Inode.
func (n *node) Access() vfs.Access { return n.attributes().Access() }

// Stat implements vfs.Inode.
func (n *node) Stat(vfs.Caller) (vfs.Stat, error) { return n.attributes(), nil }

// SetStat implements vfs.Inode.
func (n *node) SetStat(_ vfs.Caller, change vfs.Change) error {
	n.edit(func(s *vfs.Stat) { s.Apply(change) })
	return nil
}

// A queueFS is the mqueue filesystem, and its one directory.
type queueFS struct {
	node
	vfs.DirectoryDefaults
	ns      *Namespace
	context *vfs.Context // on a mount that only mq_open and mq_unlink reach
	lastIno uint64
}

func (ns *Namespace) newQueueFS() *queueFS {
	fs := &queueFS{ns: ns, lastIno: 1}
	fs.stat = vfs.Stat{Dev: ns.pool.VFS.NewDevice(), Ino: 1, Mode: unix.S_IFDIR | 0o1777, Nlink: 2}
	fs.touch()
	fs.context = vfs.NewContext(ns.pool.VFS.NewRoot(fs, vfs.MountOptions{Source: fs.Type()}))
	ns.queueContext.Store(fs.context)
	return fs
}

// Filesystem shows the POSIX queues.
func (ns *Namespace) Filesystem() vfs.Filesystem { return ns.posix() }

func (*queueFS) Type() string           { return "mqueue" }
func (fs *queueFS) Root() vfs.Directory { return fs }

func (*queueFS) StatFS(vfs.Caller) (unix.Statfs_t, error) {
	return unix.Statfs_t{Type: mqueueMagic, Bsize: platform.PageSize, Frsize: platform.PageSize, Namelen: unix.NAME_MAX}, nil
}

func (fs *queueFS) Lookup(_ vfs.Caller, name string) (vfs.Inode, error) {
	fs.ns.mu.Lock()
	defer fs.ns.mu.Unlock()
	if q := fs.ns.posixQueues[name]; q != nil {
		return q, nil
	}
	return nil, unix.ENOENT
}

// StillValid implements vfs.Revalidator: mq_open and mq_unlink do not go through
// the names that a guest's mounts have cached.
func (fs *queueFS) StillValid(c vfs.Caller, name string, child vfs.Inode) bool {
	current, _ := fs.Lookup(c, name)
	return current == child
}

func (fs *queueFS) List(vfs.Caller) (entries []vfs.DirEntry, err error) {
	fs.ns.mu.Lock()
	defer fs.ns.mu.Unlock()
	for name, q := range fs.ns.posixQueues {
		entries = append(entries, vfs.DirEntry{Name: name, Ino: q.attributes().Ino, Type: unix.S_IFREG})
	}
	return entries, nil
}

// A creator carries the attributes that mq_open was given through the VFS.
type creator struct {
	*kernel.Task
	attributes *QueueAttributes
}

func (fs *queueFS) Create(c vfs.Caller, name string, spec vfs.NewNode) (vfs.Inode, error) {
	by, ok := c.(creator)
	if !ok {
		by.Task, ok = c.(*kernel.Task)
	}
	if !ok || !spec.Mode.IsRegular() {
		return nil, unix.EPERM
	}
	ns := fs.ns
	ns.mu.Lock()
	defer ns.mu.Unlock()
	switch {
	case ns.released:
		return nil, unix.EACCES // nothing would ever remove the queue
	case ns.posixQueues[name] != nil:
		return nil, unix.EEXIST
	}
	q, err := ns.newQueue(by.Task, by.attributes)
	if err != nil {
		return nil, err
	}
	fs.lastIno++
	q.stat = vfs.Stat{Dev: fs.attributes().Dev, Ino: fs.lastIno, Mode: spec.Mode, Nlink: 1, UID: spec.UID, GID: spec.GID, Size: queueFileSize}
	q.touch()
	fs.touch()
	if ns.posixQueues == nil {
		ns.posixQueues = map[string]*Queue{}
	}
	ns.posixQueues[name] = q
	return q, nil
}

func (ns *Namespace) newQueue(t *kernel.Task, wanted *QueueAttributes) (*Queue, error) {
	l, privileged := ns.limits, t.Credentials().Can(unix.CAP_SYS_RESOURCE)
	if uint64(ns.posixCount) >= l[POSIXQueues] && !privileged {
		return nil, unix.ENOSPC
	}
	depth, size := min(l[POSIXDepth], l[POSIXUsualDepth]), min(l[POSIXSize], l[POSIXUsualSize])
	if wanted != nil {
		depth, size = uint64(wanted.Depth), uint64(wanted.MessageSize)
	}
	if privileged {
		l[POSIXDepth], l[POSIXSize] = maxPOSIXDepth, maxPOSIXSize
	}
	if depth == 0 || size == 0 || depth > l[POSIXDepth] || size > l[POSIXSize] {
		return nil, unix.EINVAL
	}
	q := &Queue{ns: ns, depth: int(depth), messageSize: int(size), user: t.Credentials().RealUID, users: 1}
	if err := ns.pool.take(objectCost); err != nil {
		return nil, err
	}
	if !ns.pool.reserve(q.user, q.reservation(), t.Process().Limit(unix.RLIMIT_MSGQUEUE).Cur) {
		ns.pool.give(objectCost)
		return nil, unix.EMFILE
	}
	ns.posixCount++
	return q, nil
}

func (p *Pool) reserve(user auth.UID, bytes, limit uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.queueBytes[user]+bytes > limit {
		return false
	}
	if p.queueBytes == nil {
		p.queueBytes = map[auth.UID]uint64{}
	}
	p.queueBytes[user] += bytes
	return true
}

func (p *Pool) unreserve(user auth.UID, bytes uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.queueBytes[user] -= bytes; p.queueBytes[user] == 0 {
		delete(p.queueBytes, user)
	}
}

func (fs *queueFS) Remove(_ vfs.Caller, name string, _ vfs.Inode) error {
	fs.ns.mu.Lock()
	defer fs.ns.mu.Unlock()
	if fs.ns.posixQueues[name] == nil {
		return unix.ENOENT // the namespace has been released, and its mount lives on
	}
	fs.ns.unlinkQueue(name)
	fs.touch()
	return nil
}

func (ns *Namespace) unlinkQueue(name string) {
	q := ns.posixQueues[name]
	delete(ns.posixQueues, name)
	q.edit(func(s *vfs.Stat) { s.Nlink = 0 })
	q.release()
}

func checkName(name string) error {
	switch {
	case name == "":
		return unix.ENOENT
	case name == ".", name == "..", strings.Contains(name, "/"):
		return unix.EACCES
	}
	return nil
}

// OpenQueue is mq_open. attributes is nil for the defaults.
func (ns *Namespace) OpenQueue(t *kernel.Task, name string, flags vfs.OpenFlags, mode vfs.Mode, attributes *QueueAttributes) (*vfs.File, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	if flags&unix.O_ACCMODE == unix.O_ACCMODE {
		return nil, unix.EINVAL
	}
	context := ns.posix().context.Clone()
	context.SetUmask(t.FS().Umask())
	return context.Open(creator{t, attributes}, vfs.Path{Name: name}, flags&(unix.O_ACCMODE|unix.O_CREAT|unix.O_EXCL|unix.O_NONBLOCK), mode&0o777)
}

// UnlinkQueue is mq_unlink.
func (ns *Namespace) UnlinkQueue(t *kernel.Task, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	return ns.posix().context.Unlink(t, vfs.Path{Name: name})
}
