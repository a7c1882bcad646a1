package tmpfs

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// entrySize is what Linux's tmpfs adds to a directory's size for each name.
const entrySize = 20

// An inode is a *Node, a *directory or a *symlink.
type inode interface {
	vfs.Inode
	node() *Node
}

func (n *Node) node() *Node { return n }

type symlink struct {
	Node
	target string
}

// Readlink implements vfs.Symlink.
func (s *symlink) Readlink(vfs.Caller) (string, error) { return s.target, nil }

// A directory relies on the VFS to serialise changes to it. Its own lock only
// keeps readers out of them.
type directory struct {
	Node

	entriesMu sync.RWMutex
	entries   map[string]inode
}

// Lookup implements vfs.Directory.
func (d *directory) Lookup(_ vfs.Caller, name string) (vfs.Inode, error) {
	d.entriesMu.RLock()
	defer d.entriesMu.RUnlock()
	if child, ok := d.entries[name]; ok {
		return child, nil
	}
	return nil, unix.ENOENT
}

// List implements vfs.Directory. Like Linux's tmpfs, it puts newer files first.
func (d *directory) List(vfs.Caller) ([]vfs.DirEntry, error) {
	d.entriesMu.RLock()
	list := make([]vfs.DirEntry, 0, len(d.entries))
	for name, child := range d.entries {
		list = append(list, vfs.DirEntry{Name: name, Ino: child.node().Ino(), Type: child.Access().Mode.Type()})
	}
	d.entriesMu.RUnlock()
	slices.SortFunc(list, func(a, b vfs.DirEntry) int { return cmp.Or(cmp.Compare(b.Ino, a.Ino), cmp.Compare(a.Name, b.Name)) })
	return list, nil
}

// set gives name to child, or to nothing if child is nil.
func (d *directory) set(name string, child inode) {
	d.entriesMu.Lock()
	old := d.entries[name]
	if child == nil {
		delete(d.entries, name)
	} else {
		if d.entries == nil {
			d.entries = map[string]inode{}
		}
		// name may be a slice of a long path.
		d.entries[strings.Clone(name)] = child
	}
	d.entriesMu.Unlock()
	d.Relisted(modeOf(old), modeOf(child))
}

func modeOf(i inode) vfs.Mode {
	if i == nil {
		return 0
	}
	return i.Access().Mode
}

// Create implements vfs.Directory.
func (d *directory) Create(_ vfs.Caller, name string, spec vfs.NewNode) (vfs.Inode, error) {
	var child inode
	switch spec.Mode.Type() {
	case unix.S_IFDIR:
		child = &directory{}
	case unix.S_IFLNK:
		child = &symlink{target: spec.Target}
	default:
		child = &Node{}
	}
	if err := d.fs.create(child.node(), spec); err != nil {
		return nil, err
	}
	d.set(name, child)
	return child, nil
}

// CreateTemp implements vfs.TempCreator.
func (d *directory) CreateTemp(_ vfs.Caller, spec vfs.NewNode) (vfs.Inode, error) {
	n, err := d.fs.NewTemp(spec)
	if err != nil {
		return nil, err
	}
	return n, nil
}

// Link implements vfs.Directory.
func (d *directory) Link(_ vfs.Caller, name string, target vfs.Inode) error {
	child, ok := target.(inode)
	if !ok || child.node().fs != d.fs {
		return unix.EXDEV
	}
	if err := child.node().AddLink(); err != nil {
		return err
	}
	d.set(name, child)
	return nil
}

// Remove implements vfs.Directory.
func (d *directory) Remove(_ vfs.Caller, name string, child vfs.Inode) error {
	if hasEntries(child) {
		return unix.ENOTEMPTY
	}
	d.set(name, nil)
	child.(inode).node().DropLink()
	return nil
}

func hasEntries(i vfs.Inode) bool {
	d, ok := i.(*directory)
	if !ok {
		return false
	}
	d.entriesMu.RLock()
	defer d.entriesMu.RUnlock()
	return len(d.entries) > 0
}

// Rename implements vfs.Directory.
func (d *directory) Rename(_ vfs.Caller, r vfs.Rename) error {
	if !r.Exchange && hasEntries(r.Replaced) {
		return unix.ENOTEMPTY
	}
	moved := r.Moved.(inode)
	replaced, _ := r.Replaced.(inode)
	r.NewDir.(*directory).set(r.NewName, moved)
	moved.node().Moved()
	if r.Exchange {
		d.set(r.OldName, replaced)
		replaced.node().Moved()
		return nil
	}
	d.set(r.OldName, nil)
	if replaced != nil {
		replaced.node().DropLink()
	}
	return nil
}
