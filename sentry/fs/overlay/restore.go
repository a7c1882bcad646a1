package overlay

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// restore makes a new node the file that an earlier run left, in a directory on dev.
func (n *node) restore(c vfs.Caller, item *gofer.Item, dev vfs.Device) error {
	stat := vfs.Stat{
		Dev: dev, Ino: numberOf(item), Rdev: vfs.Device(item.Rdev), Nlink: uint32(item.Links), Size: item.Size,
		Mode: vfs.Mode(item.Mode), UID: auth.UID(item.UID), GID: auth.GID(item.GID),
		Atime: item.Atime, Mtime: item.Mtime, Ctime: item.Ctime,
	}
	lower := vfs.Stat{Nlink: 2}
	if n.lower != nil {
		var err error
		if lower, err = n.lower.Stat(c); err != nil {
			return err
		}
		if stat.Dev = lower.Dev; item.Ino != 0 {
			stat.Ino = lower.Ino
		}
	}
	switch self := n.self.(type) {
	case *symlink:
		self.target = item.Target
	case *directory:
		self.unread.Store(true)
		if stat.Size, stat.Nlink = lower.Size, 1; lower.Nlink >= 2 {
			stat.Nlink = uint32(max(2, int64(lower.Nlink)+item.Links))
		}
		// Programs that cache listings must notice what the host has added since.
		if !vfs.After(stat.Ctime, lower.Ctime) && n.lower != nil {
			stat.Mtime, stat.Ctime = later(stat.Mtime, lower.Mtime), lower.Ctime
		}
	}
	n.dev, n.number, n.stored = stat.Dev, stat.Ino, newStored(item)
	n.upper.Store(n.fs.upper.Adopt(stat))
	n.ownData.Store(!item.OnHost)
	return nil
}

func numberOf(item *gofer.Item) uint64 { return cmp.Or(item.Ino, uint64(item.ID)|upperIno) }

func later(a, b vfs.Time) vfs.Time {
	if vfs.After(a, b) {
		return a
	}
	return b
}

// read fills a directory from an earlier run with its entries.
func (d *directory) read(c vfs.Caller) error {
	if !d.unread.Load() {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.unread.Load() {
		return nil
	}
	overrides, err := d.fs.disk.List(d.stored.id)
	if err != nil {
		return err
	}
	entries := make(map[string]entry, len(overrides))
	for _, o := range overrides {
		e := entry{covers: o.Covers}
		if o.Item != nil {
			if e.child, err = d.restoreChild(c, o.Name, o.Item); err != nil {
				return err
			}
		}
		entries[o.Name] = e
	}
	d.entriesMu.Lock()
	d.entries = entries
	d.entriesMu.Unlock()
	d.unread.Store(false)
	return nil
}

func (d *directory) restoreChild(c vfs.Caller, name string, item *gofer.Item) (inode, error) {
	fs, mode := d.fs, vfs.Mode(item.Mode)
	var lower vfs.Inode
	if dir := d.lowerDirectory(); item.OnHost && dir != nil {
		found, err := dir.Lookup(c, name)
		if err == nil && found.Access().Mode.Type() == mode.Type() {
			lower = found
		} else if err != nil && !errors.Is(d.absentIfOwn(err), unix.ENOENT) {
			return nil, err
		}
	}
	if lower == nil && item.OnHost && mode.IsRegular() {
		// The host has removed the file that has the contents.
		copied, err := fs.disk.Copy(item.ID, gofer.NoFD, 0)
		if err != nil {
			return nil, err
		}
		item = &copied
	}
	if !mode.IsDir() && !item.OnHost {
		// The file may have had a name in a directory that was read before.
		fs.mu.Lock()
		defer fs.mu.Unlock()
		if known := fs.restored[item.ID]; known != nil {
			return known, nil
		}
	}
	child := fs.newInode(mode, lower)
	if item.OnHost {
		child.base().parent, child.base().name = d, name
	}
	if !mode.IsDir() && item.Links > 1 {
		fs.restored[item.ID] = child
	}
	return child, child.base().restore(c, item, d.dev)
}
