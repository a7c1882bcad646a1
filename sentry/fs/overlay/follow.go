package overlay

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// To a Disk, a stored node without data of its own has the host's at the same path. So when
// the host puts another file there, as an editor or a checkout does, the node follows the path.

// lowerNow is nil if the node has no lower file.
func (n *node) lowerNow() vfs.Inode {
	if successor := n.successor.Load(); successor != nil {
		return *successor
	}
	return n.lower
}

func (n *node) followsPath() bool {
	upper := n.upper.Load()
	if n.fs.disk == nil || upper == nil || n.stored == nil || n.ownData.Load() {
		return false
	}
	mode := upper.Access().Mode
	return mode.IsDir() || mode.IsRegular()
}

// follow gives a child the lower file that has its name now. If none of its type does,
// a directory is left with its own entries, and a regular file stays as it is.
func (d *directory) follow(c vfs.Caller, name string, child *node) {
	if !child.followsPath() {
		return
	}
	var found vfs.Inode
	mode := child.Access().Mode
	if dir := d.lowerDirectory(); dir != nil {
		lower, err := dir.Lookup(c, name)
		if err == nil && lower.Access().Mode.Type() == mode.Type() {
			found = lower
		} else if err != nil && !errors.Is(d.absentIfOwn(err), unix.ENOENT) {
			return
		}
	}
	if found != child.lowerNow() && (found != nil || mode.IsDir()) {
		child.successor.Store(new(found))
	}
}

// followFromRoot is for a directory that was not reached by a path, such as a current one.
func (d *directory) followFromRoot(c vfs.Caller) {
	d.fs.mu.Lock()
	parent, name := d.parent, d.name
	d.fs.mu.Unlock()
	if parent != nil && d.followsPath() {
		parent.followFromRoot(c)
		parent.follow(c, name, &d.node)
	}
}
