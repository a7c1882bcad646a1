package overlay

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A directory is its lower directory's names, overridden by entries.
type directory struct {
	node
	lowerDir vfs.Directory // nil for a new directory

	// unread says that the entries are still on the Disk.
	unread atomic.Bool

	entriesMu sync.RWMutex
	entries   map[string]entry
}

// An entry's child has been copied up. Without one, the entry is a whiteout.
type entry struct {
	child  inode
	covers bool // the lower directory had this name
	stayed bool // and child was copied up from it
}

// lowerDirectory is nil if d shows none.
func (d *directory) lowerDirectory() vfs.Directory {
	if d.ownData.Load() {
		return nil
	} else if successor := d.successor.Load(); successor != nil {
		dir, _ := (*successor).(vfs.Directory)
		return dir
	}
	return d.lowerDir
}

func (d *directory) entry(name string) (entry, bool) {
	d.entriesMu.RLock()
	defer d.entriesMu.RUnlock()
	e, ok := d.entries[name]
	return e, ok
}

// Lookup implements vfs.Directory.
func (d *directory) Lookup(c vfs.Caller, name string) (vfs.Inode, error) {
	if err := d.read(c); err != nil {
		return nil, err
	}
	e, overridden := d.entry(name)
	if e.child != nil {
		if d.follow(c, name, e) {
			return e.child, nil
		}
		return d.Lookup(c, name)
	}
	dir := d.lowerDirectory()
	if overridden || dir == nil {
		return nil, unix.ENOENT
	}
	lower, err := dir.Lookup(c, name)
	if err != nil {
		return nil, d.absentIfOwn(err)
	}
	return d.fs.wrap(d, name, lower), nil
}

// absentIfOwn lets a changed directory outlive its lower directory.
func (d *directory) absentIfOwn(err error) error {
	if d.upper.Load() != nil && (errors.Is(err, unix.ESTALE) || errors.Is(err, unix.ENOTDIR)) {
		return unix.ENOENT
	}
	return err
}

func (d *directory) lowerHas(c vfs.Caller, name string, lower vfs.Inode) bool {
	dir := d.lowerDirectory()
	if dir == nil {
		return false
	}
	found, err := dir.Lookup(c, name)
	return err == nil && found == lower && !d.ownData.Load()
}

// StillValid implements vfs.Revalidator.
func (d *directory) StillValid(c vfs.Caller, name string, child vfs.Inode) bool {
	cached, _ := child.(inode)
	dir := d.lowerDirectory()
	var lower vfs.Inode
	switch e, overridden := d.entry(name); {
	case cached != nil && e.child == cached && e.followsPath():
		if lower = cached.base().lowerNow(); dir == nil {
			return lower == nil
		}
	case overridden || dir == nil:
		return e.child == cached
	case cached != nil:
		if lower = cached.base().lower; lower == nil || cached.base().gone.Load() {
			return false
		}
	}
	revalidator, ok := dir.(vfs.Revalidator)
	return !ok || revalidator.StillValid(c, name, lower)
}

// Prefetch implements vfs.Prefetcher.
func (d *directory) Prefetch(c vfs.Caller, rest string) {
	if lower, ok := d.lowerDirectory().(vfs.Prefetcher); ok {
		name, _, _ := strings.Cut(rest, "/")
		if _, overridden := d.entry(name); !overridden {
			lower.Prefetch(c, rest)
		}
	}
}

// List implements vfs.Directory.
func (d *directory) List(c vfs.Caller) ([]vfs.DirEntry, error) {
	if err := d.read(c); err != nil {
		return nil, err
	}
	var lower []vfs.DirEntry
	if dir := d.lowerDirectory(); dir != nil {
		var err error
		if lower, err = dir.List(c); d.upper.Load() == nil {
			return lower, err
		}
		if err != nil && !errors.Is(d.absentIfOwn(err), unix.ENOENT) {
			return nil, err
		}
	}
	d.entriesMu.RLock()
	defer d.entriesMu.RUnlock()
	list := make([]vfs.DirEntry, 0, len(lower)+len(d.entries))
	for name, e := range d.entries {
		if e.child != nil && !e.yields() {
			list = append(list, vfs.DirEntry{Name: name, Ino: e.child.base().number, Type: e.child.Access().Mode.Type()})
		}
	}
	byName := func(a, b vfs.DirEntry) int { return cmp.Compare(a.Name, b.Name) }
	slices.SortFunc(list, byName)
	own := len(list)
	for _, each := range lower {
		e, hidden := d.entries[each.Name]
		if e.child != nil {
			// Whether it yields may have changed since the loop above.
			_, hidden = slices.BinarySearchFunc(list[:own], each, byName)
		}
		if !hidden {
			list = append(list, each)
		}
	}
	return list, nil
}

// keep gives a lower child that was copied up an entry under its present name.
func (d *directory) keep(name string, child inode) {
	d.entriesMu.Lock()
	defer d.entriesMu.Unlock()
	if _, overridden := d.entries[name]; !overridden {
		d.put(name, entry{child: child, covers: true, stayed: true})
	}
}

func (d *directory) put(name string, e entry) {
	if d.entries == nil {
		d.entries = map[string]entry{}
	}
	d.entries[strings.Clone(name)] = e
}

// replace gives name, which was old's, to child. Either may be nil. d and child
// have been copied up.
func (d *directory) replace(name string, old, child inode) {
	d.entriesMu.Lock()
	e, overridden := d.entries[name]
	e = entry{child: child, covers: e.covers || !overridden && old != nil}
	if e == (entry{}) {
		delete(d.entries, name)
	} else {
		d.put(name, e)
	}
	d.entriesMu.Unlock()
	d.upper.Load().Relisted(modeOf(old), modeOf(child))
	d.fs.noteChange()
}

func modeOf(i inode) vfs.Mode {
	if i == nil {
		return 0
	}
	return i.Access().Mode
}

// copyUpAll skips nil inodes.
func copyUpAll(c vfs.Caller, inodes ...inode) error {
	for _, i := range inodes {
		if i != nil {
			if _, err := i.base().copyUp(c); err != nil {
				return err
			}
		}
	}
	return nil
}

// newChild returns a file that is to have a name in d, unless that is empty.
func (d *directory) newChild(c vfs.Caller, name string, spec vfs.NewNode, create func(vfs.NewNode) (*tmpfs.Node, error)) (inode, error) {
	if _, err := d.copyUp(c); err != nil {
		return nil, err
	}
	stat, err := d.Stat(c)
	if err != nil {
		return nil, err
	}
	upper, err := create(spec)
	if err != nil {
		return nil, err
	}
	child := d.fs.newInode(spec.Mode, nil)
	n := child.base()
	n.dev, n.number = stat.Dev, upper.Ino()|upperIno
	if d.fs.disk != nil {
		if err := d.createOnDisk(n, name, spec); err != nil {
			upper.DropLink()
			return nil, err
		}
	}
	n.upper.Store(upper)
	n.ownData.Store(true)
	n.ownXattrs.Store(true)
	if link, ok := child.(*symlink); ok {
		link.target = spec.Target
	}
	return child, nil
}

// Create implements vfs.Directory.
func (d *directory) Create(c vfs.Caller, name string, spec vfs.NewNode) (vfs.Inode, error) {
	child, err := d.newChild(c, name, spec, d.fs.upper.NewNode)
	if err != nil {
		return nil, err
	}
	d.replace(name, nil, child)
	return child, nil
}

// CreateTemp implements vfs.TempCreator.
func (d *directory) CreateTemp(c vfs.Caller, spec vfs.NewNode) (vfs.Inode, error) {
	return d.newChild(c, "", spec, d.fs.upper.NewTemp)
}

// Link implements vfs.Directory.
func (d *directory) Link(c vfs.Caller, name string, target vfs.Inode) error {
	child, ok := target.(inode)
	if !ok || child.base().fs != d.fs {
		return unix.EXDEV
	}
	if err := copyUpAll(c, d, child); err != nil {
		return err
	}
	n := child.base()
	if err := n.upper.Load().AddLink(); err != nil {
		return err
	}
	if err := d.fs.changeNames(c, ledger.Record{Op: ledger.Link, Node: n.id(), At: d.place(name)}, child); err != nil {
		n.dropLink()
		return err
	}
	d.replace(name, nil, child)
	return nil
}

// Remove implements vfs.Directory.
func (d *directory) Remove(c vfs.Caller, name string, child vfs.Inode) error {
	old := child.(inode)
	if err := checkEmpty(c, old); err != nil {
		return err
	}
	if err := copyUpAll(c, d, old); err != nil {
		return err
	}
	if err := d.fs.changeNames(c, ledger.Record{Op: ledger.Remove, At: d.place(name)}); err != nil {
		return err
	}
	d.replace(name, old, nil)
	old.base().dropLink()
	return nil
}

// checkEmpty refuses a directory that has entries.
func checkEmpty(c vfs.Caller, i inode) error {
	d, ok := i.(*directory)
	if !ok {
		return nil
	}
	list, err := d.List(c)
	if len(list) > 0 {
		return unix.ENOTEMPTY
	}
	return err
}

// Rename implements vfs.Directory.
func (d *directory) Rename(c vfs.Caller, r vfs.Rename) error {
	to, moved := r.NewDir.(*directory), r.Moved.(inode)
	replaced, _ := r.Replaced.(inode)
	if !r.Exchange {
		if err := checkEmpty(c, replaced); err != nil {
			return err
		}
	}
	if err := copyUpAll(c, d, to, moved, replaced); err != nil {
		return err
	}
	record, moving := ledger.Record{Op: ledger.Rename, At: d.place(r.OldName), To: to.place(r.NewName)}, []inode{moved}
	if r.Exchange {
		record.Op, moving = ledger.Exchange, append(moving, replaced)
	}
	if err := d.fs.changeNames(c, record, moving...); err != nil {
		return err
	}
	to.replace(r.NewName, replaced, moved)
	moved.base().upper.Load().Moved()
	if r.Exchange {
		d.replace(r.OldName, moved, replaced)
		replaced.base().upper.Load().Moved()
		return nil
	}
	d.replace(r.OldName, moved, nil)
	if replaced != nil {
		replaced.base().dropLink()
	}
	return nil
}
