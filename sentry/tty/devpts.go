package tty

import (
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const (
	// maxTerminals is how many ptys one Devpts can have. Each buffers under 64 KiB.
	maxTerminals = 1024

	ttyDevice  vfs.Device = 5 << 8
	ptmxDevice vfs.Device = 5<<8 | 2

	replicaMajor = 136
)

// Register gives v the drivers of /dev/tty, and of a ptmx outside a Devpts.
func Register(v *vfs.VFS) {
	v.RegisterCharDevice(ttyDevice, openControlling)
	v.RegisterCharDevice(ptmxDevice, openMountedPtmx)
}

func openControlling(c vfs.Caller, _ vfs.Location, flags vfs.OpenFlags) (vfs.FileOps, error) {
	if task, ok := c.(*kernel.Task); ok {
		if t, ok := task.Process().Terminal().(*Terminal); ok {
			return t.openReplica(c, flags|unix.O_NOCTTY)
		}
	}
	return nil, unix.ENXIO
}

// openMountedPtmx makes a terminal in the folder pts beside the device.
func openMountedPtmx(c vfs.Caller, device vfs.Location, flags vfs.OpenFlags) (vfs.FileOps, error) {
	if task, ok := c.(*kernel.Task); ok {
		if at, err := task.FS().Resolve(c, vfs.Path{From: device.Parent(), Name: "pts/ptmx"}); err == nil {
			if ptmx, ok := at.Inode().(*ptmxNode); ok {
				return ptmx.OpenDevice(c, at, flags)
			}
		}
	}
	return nil, unix.ENODEV
}

// Options are the mount options of a Devpts.
type Options struct {
	// Mode, UID and GID are a new terminal's. With auth.NoUID or auth.NoGID, it
	// gets that id from whoever makes it.
	Mode vfs.Mode
	UID  auth.UID
	GID  auth.GID

	PtmxMode vfs.Mode

	// Max lowers the limit on terminals, unless it is zero.
	Max uint32
}

// A Devpts is a filesystem of terminals, numbered from 0.
type Devpts struct {
	options Options
	device  vfs.Device
	root    rootNode
	ptmx    ptmxNode
	count   *atomic.Int32 // of terminals, against maxTerminals

	mu       sync.Mutex
	replicas map[int]*replicaNode
}

// NewDevpts returns a Devpts that has no terminals yet.
func NewDevpts(v *vfs.VFS, options Options) *Devpts {
	fs := &Devpts{options: options, device: v.NewDevice(), replicas: map[int]*replicaNode{}, count: new(atomic.Int32)}
	fs.root.init(fs, vfs.Stat{Ino: 1, Mode: unix.S_IFDIR | 0o755, Nlink: 2})
	fs.ptmx.init(fs, vfs.Stat{Ino: 2, Mode: unix.S_IFCHR | options.PtmxMode.Permissions(), Nlink: 1, Rdev: ptmxDevice})
	return fs
}

// Type implements vfs.Filesystem.
func (fs *Devpts) Type() string { return "devpts" }

// Root implements vfs.Filesystem.
func (fs *Devpts) Root() vfs.Directory { return &fs.root }

// StatFS implements vfs.Filesystem.
func (fs *Devpts) StatFS(vfs.Caller) (unix.Statfs_t, error) {
	return unix.Statfs_t{Type: unix.DEVPTS_SUPER_MAGIC, Bsize: 4096, Frsize: 4096, Namelen: unix.NAME_MAX}, nil
}

// NewConsole makes an unlocked terminal that belongs to owner, and whose master
// is for the Sentry itself. initial is as the host's TCGETS gives it; if it is
// zero, the terminal has the defaults.
func (fs *Devpts) NewConsole(owner *auth.Credentials, initial unix.Termios, size unix.Winsize) (*Master, error) {
	m, err := fs.add(owner, vfs.Location{})
	if err != nil {
		return nil, err
	}
	t := m.terminal
	t.change(func() {
		t.locked, t.size = false, size
		if initial != (unix.Termios{}) {
			next := t.settings
			next.termios = termios{input: initial.Iflag, output: initial.Oflag, control: initial.Cflag, local: initial.Lflag, chars: initial.Cc}
			t.configure(next)
		}
	})
	return m, nil
}

func (fs *Devpts) add(owner *auth.Credentials, ptmx vfs.Location) (*Master, error) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	index := 0
	for fs.replicas[index] != nil {
		index++
	}
	if fs.count.Add(1) > maxTerminals || fs.options.Max != 0 && index >= int(fs.options.Max) {
		fs.count.Add(-1)
		return nil, unix.ENOSPC
	}
	stat := vfs.Stat{
		Ino: replicaIno(index), Rdev: replicaDevice(index), Nlink: 1,
		Mode: unix.S_IFCHR | fs.options.Mode.Permissions(), UID: fs.options.UID, GID: fs.options.GID,
	}
	if stat.UID == auth.NoUID {
		stat.UID = owner.FSUID
	}
	if stat.GID == auth.NoGID {
		stat.GID = owner.FSGID
	}
	n := &replicaNode{terminal: newTerminal(index)}
	n.init(fs, stat)
	fs.replicas[index] = n
	return &Master{terminal: n.terminal, fs: fs, ptmx: ptmx}, nil
}

func replicaIno(index int) uint64 { return uint64(index) + 3 }

func (fs *Devpts) remove(index int) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.replicas[index].stat.Nlink = 0
	delete(fs.replicas, index)
	fs.count.Add(-1)
}

// A node is the attributes of a file in a Devpts, whose lock guards them.
type node struct {
	vfs.InodeDefaults
	fs   *Devpts
	stat vfs.Stat
}

func (n *node) init(fs *Devpts, stat vfs.Stat) {
	now := vfs.Now()
	stat.Dev, stat.Atime, stat.Mtime, stat.Ctime = fs.device, now, now, now
	n.fs, n.stat = fs, stat
}

// Access implements vfs.Inode.
func (n *node) Access() vfs.Access {
	n.fs.mu.Lock()
	defer n.fs.mu.Unlock()
	return n.stat.Access()
}

// Stat implements vfs.Inode.
func (n *node) Stat(vfs.Caller) (vfs.Stat, error) {
	n.fs.mu.Lock()
	defer n.fs.mu.Unlock()
	return n.stat, nil
}

// SetStat implements vfs.Inode.
func (n *node) SetStat(_ vfs.Caller, change vfs.Change) error {
	n.fs.mu.Lock()
	defer n.fs.mu.Unlock()
	n.stat.Apply(change)
	return nil
}

type ptmxNode struct{ node }

// OpenDevice implements vfs.OwnDriver.
func (n *ptmxNode) OpenDevice(c vfs.Caller, at vfs.Location, _ vfs.OpenFlags) (vfs.FileOps, error) {
	m, err := n.fs.add(c.Credentials(), at)
	if err != nil {
		return nil, err
	}
	return m, nil
}

type replicaNode struct {
	node
	terminal *Terminal
}

// OpenDevice implements vfs.OwnDriver.
func (n *replicaNode) OpenDevice(c vfs.Caller, _ vfs.Location, flags vfs.OpenFlags) (vfs.FileOps, error) {
	return n.terminal.openReplica(c, flags)
}

// openPeer is TIOCGPTPEER: holding the master is permission enough.
func (m *Master) openPeer(task *kernel.Task, flags vfs.OpenFlags) (vfs.FD, error) {
	file, err := m.ptmx.OpenSibling(task, strconv.Itoa(m.Index()), flags&(unix.O_ACCMODE|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_APPEND))
	if err != nil {
		return 0, err
	}
	return task.Files().Add(file, flags.Has(unix.O_CLOEXEC))
}

type rootNode struct {
	node
	vfs.DirectoryDefaults
}

// Lookup implements vfs.Directory.
func (d *rootNode) Lookup(_ vfs.Caller, name string) (vfs.Inode, error) {
	if name == "ptmx" {
		return &d.fs.ptmx, nil
	}
	d.fs.mu.Lock()
	defer d.fs.mu.Unlock()
	if index, err := strconv.Atoi(name); err == nil && strconv.Itoa(index) == name && d.fs.replicas[index] != nil {
		return d.fs.replicas[index], nil
	}
	return nil, unix.ENOENT
}

// StillValid implements vfs.Revalidator: terminals come and go with their masters.
func (d *rootNode) StillValid(c vfs.Caller, name string, child vfs.Inode) bool {
	current, _ := d.Lookup(c, name)
	return current == child
}

// List implements vfs.Directory.
func (d *rootNode) List(vfs.Caller) ([]vfs.DirEntry, error) {
	d.fs.mu.Lock()
	defer d.fs.mu.Unlock()
	list := []vfs.DirEntry{{Name: "ptmx", Ino: d.fs.ptmx.stat.Ino, Type: unix.S_IFCHR}}
	for _, index := range slices.Sorted(maps.Keys(d.fs.replicas)) {
		list = append(list, vfs.DirEntry{Name: strconv.Itoa(index), Ino: replicaIno(index), Type: unix.S_IFCHR})
	}
	return list, nil
}
