package gofer

import (
	"bytes"
	"strings"

	"golang.org/x/sys/unix"
)

// callForNode makes a request whose reply is a Node.
func (c *Client) callForNode(about Ref, r request) (node Node, fd FD, err error) {
	fd, err = c.call(about, r, func(d *decoder) { node = d.node() })
	return node, fd, err
}

// Stat describes a file.
func (c *Client) Stat(file Ref) (Node, error) {
	node, _, err := c.callForNode(file, request{header: header{Op: opStat}})
	return node, err
}

// Walk describes each step of a path from a directory. It stops early at a file
// that is not a directory, when the reply is full, and at a name that cannot be
// looked up, for which it returns the error after the steps before it. Without
// an error there is at least one step.
func (c *Client) Walk(dir Ref, path string) (steps []Node, err error) {
	var failure status
	_, err = c.call(dir, request{header: header{Op: opWalk}, Name: path}, func(d *decoder) {
		for readFixed(d, &failure); failure == 0; readFixed(d, &failure) {
			if steps = append(steps, d.node()); !d.more() {
				return
			}
		}
	})
	if err != nil {
		return nil, err
	} else if failure != 0 {
		return steps, failure
	}
	return steps, nil
}

// List reads a directory.
func (c *Client) List(dir Ref, from Cursor, withNodes bool) (page Page, err error) {
	r := request{header: header{Op: opList, Cursor: from}}
	if withNodes {
		r.Flags = 1
	}
	_, err = c.call(dir, r, func(d *decoder) {
		for d.more() {
			var l listed
			readFixed(d, &l)
			entry := Entry{Name: d.string(), Ino: l.Ino, Type: l.Type}
			if l.HasNode {
				entry.Node = new(d.node())
			}
			if page.Next, page.Withheld = l.Next, page.Withheld || l.Withheld; entry.Name != "" {
				page.Entries = append(page.Entries, entry)
			}
		}
	})
	return page, err
}

// Open opens a regular file.
func (c *Client) Open(file Ref, access Access) (Node, FD, error) {
	return c.callForNode(file, request{header: header{Op: opOpen, Flags: uint64(access)}})
}

// OpenAt opens for reading whichever regular file has a name now.
func (c *Client) OpenAt(dir Ref, name string) (Node, FD, error) {
	return c.callForNode(dir, request{header: header{Op: opOpenAt}, Name: name})
}

func (n *NewNode) request(op op, name string) request {
	return request{header: header{Op: op, Flags: uint64(n.Listen), Change: Change{Mode: n.Mode, UID: n.UID, GID: n.GID}}, Name: name, Data: n.Target}
}

// Create makes a file of any type but a device, under a name that must be free.
// A regular file comes back open for reading and writing. A socket comes back with
// its non-blocking listener, if it has one.
func (c *Client) Create(dir Ref, name string, node NewNode) (Node, FD, error) {
	return c.callForNode(dir, node.request(opCreate, name))
}

// CreateTemp is Create for a regular file that has no name yet.
func (c *Client) CreateTemp(dir Ref, node NewNode) (Node, FD, error) {
	return c.callForNode(dir, node.request(opCreateTemp, ""))
}

// Link gives a file another name in its export. dir goes by path.
func (c *Client) Link(file, dir Ref, name string) (Node, error) {
	node, _, err := c.callForNode(file, request{header: header{Op: opLink, OtherID: dir.ID}, OtherPath: dir.Path, OtherName: name})
	return node, err
}

// Remove removes a name.
func (c *Client) Remove(dir Ref, name string, isDir bool) error {
	r := request{header: header{Op: opRemove}, Name: name}
	if isDir {
		r.Flags = unix.AT_REMOVEDIR
	}
	_, err := c.call(dir, r, nil)
	return err
}

// RenameFlags is 0, unix.RENAME_NOREPLACE or unix.RENAME_EXCHANGE.
type RenameFlags uint32

// Rename moves a name within an export.
func (c *Client) Rename(dir Ref, name string, newDir Ref, newName string, flags RenameFlags) error {
	h := header{Op: opRename, OtherID: newDir.ID, Flags: uint64(flags)}
	_, err := c.call(dir, request{header: h, Name: name, OtherPath: newDir.Path, OtherName: newName}, nil)
	return err
}

// SetStat changes a file's attributes.
func (c *Client) SetStat(file Ref, change Change) (Node, error) {
	node, _, err := c.callForNode(file, request{header: header{Op: opSetStat, Change: change}})
	return node, err
}

// StatFS describes the filesystem that a file is on.
func (c *Client) StatFS(file Ref) (fs unix.Statfs_t, err error) {
	_, err = c.call(file, request{header: header{Op: opStatFS}}, func(d *decoder) { readFixed(d, &fs) })
	return fs, err
}

// Sync flushes a directory to storage.
func (c *Client) Sync(dir Ref) error {
	_, err := c.call(dir, request{header: header{Op: opSync}}, nil)
	return err
}

// SyncFS flushes the whole filesystem that a file is on, unless it is read-only.
func (c *Client) SyncFS(file Ref) error {
	_, err := c.call(file, request{header: header{Op: opSyncFS}}, nil)
	return err
}

// GetXattr reads an extended attribute.
func (c *Client) GetXattr(file Ref, name string) (value []byte, err error) {
	_, err = c.call(file, request{header: header{Op: opGetXattr}, Name: name}, func(d *decoder) { value = bytes.Clone(d.rest) })
	return value, err
}

// SetXattr writes an extended attribute. flags are unix.XATTR_*.
func (c *Client) SetXattr(file Ref, name string, value []byte, flags int) error {
	_, err := c.call(file, request{header: header{Op: opSetXattr, Flags: uint64(flags)}, Name: name, Data: string(value)}, nil)
	return err
}

// ListXattrs names a file's extended attributes.
func (c *Client) ListXattrs(file Ref) (names []string, err error) {
	_, err = c.call(file, request{header: header{Op: opListXattrs}}, func(d *decoder) {
		names = strings.FieldsFunc(string(d.rest), func(r rune) bool { return r == 0 })
	})
	return names, err
}

// RemoveXattr removes an extended attribute.
func (c *Client) RemoveXattr(file Ref, name string) error {
	_, err := c.call(file, request{header: header{Op: opRemoveXattr}, Name: name}, nil)
	return err
}

// ReopenReadOnly returns a new, read-only descriptor of a memfd.
func (c *Client) ReopenReadOnly(memfd int) (int, error) {
	fd, err := c.call(Ref{ByFD: true, FD: FD(memfd)}, request{header: header{Op: opReopenReadOnly}}, nil)
	return int(fd), err
}
