package overlay

import (
	"errors"
	"fmt"
	"math"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/goferfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A Disk is a gofer's workspace, where an overlay's changes outlast the sandbox.
//
// The gofer records each change before the nodes show it, and the nodes are a cache of
// its ledger, filled a directory at a time. What the ledger keeps must not depend on
// a lower file at another path, which the host may change before the next run. So here
// a file is copied before it gets a new name, a directory is copied whole before it
// moves, and each of a lower file's hard links is a file of its own.
type Disk struct {
	gofer.WorkspaceClient
	Budget Budget
}

// A Budget bounds the Sentry's host descriptors.
type Budget interface {
	TakeDescriptor() bool
	ReturnDescriptor()
}

// NewOnDisk is New for changes that are kept in a workspace. upper holds only attributes.
func NewOnDisk(c vfs.Caller, lower vfs.Filesystem, upper *tmpfs.Filesystem, disk Disk) (*Filesystem, error) {
	fs := New(lower, upper)
	fs.disk, fs.restored = &disk, map[ledger.ID]inode{}
	item, err := disk.Describe(ledger.Root)
	if err == nil {
		err = fs.root.restore(c, &item, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("read the workspace: %w", err)
	}
	return fs, nil
}

// keepOnDisk records the first change to a lower file, and corrects its attributes to
// the copy's. A file that has lost its name is not stored: no later run could see it.
// The caller holds mu.
func (n *node) keepOnDisk(c vfs.Caller, parent *directory, name string, stat *vfs.Stat) error {
	item, err := n.fs.disk.Keep(parent.place(name), ledger.Mode(stat.Mode), stat.Ino)
	if errors.Is(err, unix.ESTALE) || errors.Is(err, unix.ENOENT) {
		if n.fs.Refresh(); !parent.lowerHas(c, name, n.lower) {
			return nil
		}
		// The host has moved its directory. The change must not seem to have been kept.
		parent.followFromRoot(c)
		return unix.ESTALE
	} else if err != nil {
		return err
	}
	if stat.Ino, n.stored = numberOf(&item), newStored(&item); !stat.Mode.IsDir() {
		stat.Nlink = 1
	}
	return nil
}

// id is one that the gofer will not find if the node is not stored.
func (n *node) id() ledger.ID {
	if n.stored == nil {
		return math.MaxUint64
	}
	return n.stored.id
}

func (d *directory) place(name string) ledger.Place { return ledger.Place{Dir: d.id(), Name: name} }

// createOnDisk records a new file, which has no name if name is empty.
func (d *directory) createOnDisk(n *node, name string, spec vfs.NewNode) error {
	disk, open := d.fs.disk, spec.Opening && spec.Mode.IsRegular()
	if open && !disk.Budget.TakeDescriptor() {
		return unix.ENFILE
	}
	var at ledger.Place
	if name != "" {
		at = d.place(name)
	}
	attr := ledger.Attr{Mode: ledger.Mode(spec.Mode), UID: uint32(spec.UID), GID: uint32(spec.GID), Rdev: uint64(spec.Rdev)}
	item, fd, err := disk.Create(at, attr, spec.Target, open)
	if err != nil {
		if open {
			disk.Budget.ReturnDescriptor()
		}
		return err
	}
	n.number, n.stored = numberOf(&item), newStored(&item)
	n.stored.data[writable].FD = fd
	return nil
}

// changeNames records a change, once the files that get a new path are ready for that.
// An overlay in memory has nothing to record.
func (fs *Filesystem) changeNames(c vfs.Caller, record ledger.Record, moved ...inode) error {
	if fs.disk == nil {
		for _, i := range moved {
			i.base().copyIfSmall(c, nil)
		}
		return nil
	}
	var dirs []*directory
	for pending := moved; len(pending) > 0; pending = pending[1:] {
		n := pending[0].base()
		if _, err := n.copyUp(c); err != nil {
			return err
		} else if n.stored == nil {
			return unix.ENOENT
		} else if n.Access().Mode.IsRegular() {
			if _, err := n.copyData(c, nil, math.MaxInt64); err != nil {
				return err
			}
		}
		if d, ok := n.self.(*directory); ok && !d.ownData.Load() {
			children, err := d.children(c)
			if err != nil {
				return err
			}
			dirs, pending = append(dirs, d), append(pending, children...)
		}
	}
	if err := fs.disk.ChangeNames(record); err != nil {
		return err
	}
	for _, d := range dirs {
		d.ownData.Store(true)
	}
	return nil
}

func (d *directory) children(c vfs.Caller) (all []inode, err error) {
	list, err := d.List(c)
	if err != nil {
		return nil, err
	}
	for _, e := range list {
		if child, err := d.Lookup(c, e.Name); err == nil {
			all = append(all, child.(inode))
		} else if !errors.Is(err, unix.ENOENT) {
			return nil, err
		}
	}
	return all, nil
}

// setStatOnDisk is SetStat for a node that is stored, and has its own data if the size changes.
func (n *node) setStatOnDisk(c vfs.Caller, change vfs.Change) error {
	if change.Mask&vfs.ChangeSize != 0 {
		if err := n.truncateOnDisk(change.Size); err != nil {
			return err
		}
	}
	if change.Mask &^= vfs.ChangeSize; change.Mask == 0 {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.stored.released {
		item, err := n.fs.disk.SetStat(n.stored.id, goferfs.WireChange(change))
		if err != nil {
			return err
		}
		change.Atime, change.Mtime = item.Atime, item.Mtime
		n.stored.learn(&item)
	}
	return n.upper.Load().SetStat(c, change)
}

// Sync implements vfs.Syncer.
func (n *node) Sync(vfs.Caller, bool) error {
	if n.fs.disk == nil {
		return nil
	}
	return n.fs.disk.Sync()
}

// Sync implements vfs.Syncer.
func (fs *Filesystem) Sync(vfs.Caller, bool) error {
	if fs.disk == nil {
		return nil
	}
	return fs.disk.SyncFS()
}
