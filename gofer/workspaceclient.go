package gofer

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
)

// A WorkspaceClient makes the requests about a gofer's Workspace.
type WorkspaceClient struct{ client *Client }

// Workspace returns a client whose requests fail if the gofer has none.
func (c *Client) Workspace() WorkspaceClient { return WorkspaceClient{c} }

// ItemAttr is the fixed part of an Item.
type ItemAttr struct {
	ID ledger.ID
	ledger.Attr
	OnHost bool // see ledger.Node

	// Links counts a file's names. For a directory it is how many more subdirectories
	// it has than the host's, or than none.
	Links int64

	// These are a symlink's, or those of a file's contents in the workspace.
	Size, Blocks int64
	Written      unix.Timespec // their change time
}

// An Item is what the gofer says of a file in the workspace.
type Item struct {
	ItemAttr
	Target string
}

// An Override is a name at which the guest does not see the host's file.
type Override struct {
	Name   string
	Item   *Item // nil if the file was removed
	Covers bool  // the host had a file there
}

func (d *decoder) item() (item Item) {
	readFixed(d, &item.ItemAttr)
	item.Target = d.string()
	return item
}

func workspaceRequest(a action, r ledger.Record) request {
	return request{header: header{Op: opWorkspace, Flags: uint64(a)}, Data: string(r.Append(nil))}
}

func (w WorkspaceClient) callForItem(with Ref, r request) (item Item, fd FD, err error) {
	fd, err = w.client.call(with, r, func(d *decoder) { item = d.item() })
	return item, fd, err
}

func (w WorkspaceClient) do(a action, r ledger.Record) error {
	_, err := w.client.call(Ref{}, workspaceRequest(a, r), nil)
	return err
}

// Describe returns a file's Item.
func (w WorkspaceClient) Describe(id ledger.ID) (Item, error) {
	item, _, err := w.callForItem(Ref{}, workspaceRequest(actDescribe, ledger.Record{Node: id}))
	return item, err
}

// List returns the overrides in a directory, which must not change meanwhile.
func (w WorkspaceClient) List(dir ledger.ID) (all []Override, err error) {
	for r := workspaceRequest(actList, ledger.Record{Node: dir}); ; {
		_, err := w.client.call(Ref{}, r, func(d *decoder) {
			for name := d.string(); name != ""; name = d.string() {
				var l listedItem
				readFixed(d, &l)
				override := Override{Name: name, Covers: l.Covers}
				if l.HasItem {
					override.Item = new(d.item())
				}
				all = append(all, override)
			}
			readFixed(d, &r.Cursor)
		})
		if err != nil || r.Cursor == 0 {
			return all, err
		}
	}
}

// Keep precedes the first change to the host's file at a place, and copies no contents.
// If that file has not this type and number, the error is unix.ESTALE.
func (w WorkspaceClient) Keep(at ledger.Place, mode ledger.Mode, ino uint64) (Item, error) {
	item, _, err := w.callForItem(Ref{}, workspaceRequest(actKeep, ledger.Record{At: at, Attr: ledger.Attr{Mode: mode, Ino: ino}}))
	return item, err
}

// Create makes a file, which has no name if the place is zero. With open, a regular
// file comes back open for reading and writing.
func (w WorkspaceClient) Create(at ledger.Place, attr ledger.Attr, target string, open bool) (Item, FD, error) {
	a := actCreate
	if open {
		a = actCreateOpen
	}
	return w.callForItem(Ref{}, workspaceRequest(a, ledger.Record{At: at, Attr: attr, Target: target}))
}

// ChangeNames makes a Link, Remove, Rename or Exchange. Every regular file that gets a new
// path must have been copied, and all that is in a directory that does must have been kept.
func (w WorkspaceClient) ChangeNames(r ledger.Record) error { return w.do(actChangeNames, r) }

// SetStat changes any attributes but the size.
func (w WorkspaceClient) SetStat(id ledger.ID, change Change) (Item, error) {
	r := workspaceRequest(actSetStat, ledger.Record{Node: id})
	r.Change = change
	item, _, err := w.callForItem(Ref{}, r)
	return item, err
}

// Copy gives a kept file contents of its own: at most limit bytes from a descriptor that
// this gofer handed out, or none with NoFD.
func (w WorkspaceClient) Copy(id ledger.ID, from FD, limit int64) (Item, error) {
	r := workspaceRequest(actCopy, ledger.Record{Node: id})
	r.Change.Size = limit
	item, _, err := w.callForItem(Ref{ByFD: true, FD: from}, r)
	return item, err
}

// Open opens a file's own contents for reading, and perhaps for writing too.
func (w WorkspaceClient) Open(id ledger.ID, writable bool) (FD, error) {
	a := actOpenToRead
	if writable {
		a = actOpenToWrite
	}
	return w.client.call(Ref{}, workspaceRequest(a, ledger.Record{Node: id}), nil)
}

// Release frees a file that has no name.
func (w WorkspaceClient) Release(id ledger.ID) error {
	return w.do(actRelease, ledger.Record{Node: id})
}

// Sync flushes all names and attributes to storage.
func (w WorkspaceClient) Sync() error { return w.do(actSync, ledger.Record{}) }

// SyncFS flushes all contents too.
func (w WorkspaceClient) SyncFS() error { return w.do(actSyncFS, ledger.Record{}) }

// StatFS describes the filesystem that the workspace is on.
func (w WorkspaceClient) StatFS() (fs unix.Statfs_t, err error) {
	_, err = w.client.call(Ref{}, workspaceRequest(actStatFS, ledger.Record{}), func(d *decoder) { readFixed(d, &fs) })
	return fs, err
}
