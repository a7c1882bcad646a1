package overlay

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// The host may put another file in the place of one that was copied up without its data, as an
// editor or a checkout does. To a Disk such a node has the host's data at the same path, so it
// follows the path. In memory a directory does too, and any other file yields to the new one.

// lowerNow is nil if the node has no lower file.
func (n *node) lowerNow() vfs.Inode {
	if successor := n.successor.Load(); successor != nil {
		return *successor
	}
	return n.lower
}

func (e entry) followsPath() bool {
	n := e.child.base()
	upper := n.upper.Load()
	switch {
	case upper == nil || n.ownData.Load():
		return false
	case n.fs.disk == nil:
		return e.stayed
	}
	mode := upper.Access().Mode
	return n.stored != nil && (mode.IsDir() || mode.IsRegular())
}

// yields reports whether the entry lasts only while its lower file has the name.
func (e entry) yields() bool {
	return e.child.base().fs.disk == nil && e.followsPath() && !e.child.Access().Mode.IsDir()
}

// follow gives an entry's child the lower file that has its name now. If none of its type does,
// a directory is left with its own entries, and a regular file stays as it is. It reports false
// if the entry has yielded instead.
func (d *directory) follow(c vfs.Caller, name string, e entry) bool {
	if !e.followsPath() {
		return true
	}
	var found vfs.Inode
	child := e.child.base()
	mode := child.Access().Mode
	if dir := d.lowerDirectory(); dir != nil {
		lower, err := dir.Lookup(c, name)
		if err == nil && lower.Access().Mode.Type() == mode.Type() {
			found = lower
		} else if err != nil && !errors.Is(d.absentIfOwn(err), unix.ENOENT) {
			return true
		}
	}
	switch {
	case found == child.lowerNow():
	case d.fs.disk == nil && !mode.IsDir():
		d.yield(name, e)
		return false
	case found != nil || mode.IsDir():
		child.successor.Store(new(found))
	}
	return true
}

// yield drops an entry, unless it has changed.
func (d *directory) yield(name string, e entry) {
	d.entriesMu.Lock()
	drop := d.entries[name] == e && e.yields()
	if drop {
		delete(d.entries, name)
	}
	d.entriesMu.Unlock()
	if drop {
		e.child.base().dropLink()
	}
}

// followFromRoot is for a directory that was not reached by a path, such as a current one.
func (d *directory) followFromRoot(c vfs.Caller) {
	d.fs.mu.Lock()
	parent, name := d.parent, d.name
	d.fs.mu.Unlock()
	if e := (entry{child: d}); parent != nil && e.followsPath() {
		parent.followFromRoot(c)
		parent.follow(c, name, e)
	}
}
