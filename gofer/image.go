package gofer

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/inventory"
)

// adoptInventory runs while the host's paths can still be resolved.
func (e *export) adoptInventory(path string) (err error) {
	if path == "" {
		return nil
	} else if !e.readOnly {
		return errors.New("it has an inventory, and so must be read-only")
	}
	e.inventory, err = inventory.Open(path)
	return err
}

// entry returns what the export's inventory, if it has one, says of the file.
func (f *file) entry() (e inventory.Entry, found bool) {
	if f.export.inventory == nil {
		return e, false
	}
	path := f.path
	if f.received {
		// Linux spells this from the top of the export.
		link, err := readlink(unix.AT_FDCWD, f.link())
		if path = strings.TrimPrefix(link, "/"); err != nil {
			return e, false
		}
	}
	// Whatever the inventory says, the Sentry must not take a file for a folder or a symlink.
	e, found = f.export.inventory.Find(path)
	return e, found && f.is(uint16(inventory.HostMode(e.Mode)&unix.S_IFMT))
}

// applyEntry puts the image's attributes in place of the host's.
func (a *Attr) applyEntry(e *inventory.Entry) {
	a.Mode, a.UID, a.GID, a.Rdev = e.Mode, e.UID, e.GID, unix.Mkdev(e.Major, e.Minor)
	if e.Disguises {
		// In a folder that it caches, the Sentry reads an open file's mode from the descriptor.
		a.Traits &^= Local
	}
}

// getEntrysXattr is opGetXattr in an export that has an inventory.
func (c *call) getEntrysXattr() error {
	e, _ := c.file.entry()
	value, ok := e.Xattrs[c.Name]
	if !ok || len(value) > maxXattr {
		return unix.ENODATA
	}
	c.reply = append(c.reply, value...)
	return nil
}

// listEntrysXattrs is listXattrs in an export that has an inventory.
func (c *call) listEntrysXattrs() error {
	e, _ := c.file.entry()
	for _, name := range slices.Sorted(maps.Keys(e.Xattrs)) {
		if len(c.reply)+len(name) >= maxXattr {
			return unix.E2BIG
		} else if ServesXattr(name) {
			c.reply = append(append(c.reply, name...), 0)
		}
	}
	return nil
}
