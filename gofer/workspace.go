package gofer

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/internal/confine"
	"github.com/redoubt-sandbox/redoubt/internal/filter"
)

// A Workspace takes the changes to a read-only export, and keeps them on disk.
//
// The Sentry asks for each change, and the gofer checks it against the export's rules,
// notes what the host had there, and writes the ledger. So all that the Sentry itself
// ever writes is the contents of files.
type Workspace struct {
	Export int

	// HostPath is a folder with the files that package ledger names.
	HostPath string
}

// A workspace is a Workspace in the gofer's hands.
type workspace struct {
	*server
	export *export
	data   FD // the folder

	// unsynced says that the ledger or the names in data have changed.
	unsynced atomic.Bool

	mu      sync.Mutex
	tree    *ledger.Tree
	writer  *ledger.Writer
	copying map[ledger.ID]bool

	// listed is a directory's names, for the pages of one listing.
	listed struct {
		dir   ledger.ID
		names []string
	}
}

func (w *workspace) rules() []filter.Rule {
	if w == nil {
		return nil
	}
	return WorkspaceCalls()
}

// WorkspaceCalls is what a workspace adds to the gofer's filter.
func WorkspaceCalls() []filter.Rule {
	return []filter.Rule{
		{Syscall: unix.SYS_PREAD64, Why: "read a file that the guest starts to change"},
		{Syscall: unix.SYS_PWRITE64, Why: "write the ledger, and copy a file"},
		{Syscall: unix.SYS_COPY_FILE_RANGE, Why: "copy a file"},
		{Syscall: unix.SYS_FTRUNCATE, Why: "size a copy, and take back half a record"},
		{Syscall: unix.SYS_FALLOCATE, When: filter.When(filter.IsInt(1, unix.FALLOC_FL_KEEP_SIZE)), Why: "keep room for the ledger"},
		{Syscall: unix.SYS_FDATASYNC, Why: "flush the ledger"},
	}
}

// openWorkspace runs before the gofer leaves the host's files.
func (s *server) openWorkspace(config *Workspace) error {
	if config == nil {
		return nil
	} else if config.Export < 0 || config.Export >= len(s.exports) {
		return fmt.Errorf("the workspace covers export %d, and there is none", config.Export)
	}
	s.workspace = &workspace{server: s, export: s.exports[config.Export], copying: map[ledger.ID]bool{}}
	if err := s.workspace.open(config.HostPath); err != nil {
		return fmt.Errorf("open the workspace in %s: %w", config.HostPath, err)
	}
	return nil
}

func (w *workspace) open(path string) error {
	// This mount is no export's, so no other request takes a descriptor from it. It
	// stays open, as do the files in it, until the gofer exits.
	store, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	var lock, records, data int
	for _, f := range [...]struct {
		fd    *int
		name  string
		flags int
	}{{&lock, ledger.LockName, unix.O_RDWR}, {&records, ledger.FileName, unix.O_RDWR}, {&data, ledger.DataName, unix.O_DIRECTORY}} {
		if *f.fd, err = unix.Openat(store, f.name, f.flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil && f.fd == &lock {
			err = ledger.WriterLock.Wait(lock)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
	}
	log, err := ledger.Read(records)
	if err != nil {
		return err
	}
	w.tree, w.data = log.Tree, FD(data)
	w.unsynced.Store(true) // An earlier run may have left names that this one will fsync.
	w.trees = append(w.trees, confine.Tree{FD: data, Writable: true})
	if w.writer, err = ledger.NewWriter(records, log.End); err != nil {
		return err
	}
	root := file{fd: w.export.root}
	if err = root.restat(); err == nil && w.tree.Root.Mode == 0 {
		w.tree.Root.Attr = w.attrOf(&root.stat)
	}
	return err
}

func (w *workspace) attrOf(st *unix.Statx_t) ledger.Attr {
	uid, gid := w.export.standIn.exchange(w.export.standIn.shown(st))
	return ledger.Attr{
		Mode: ledger.Mode(st.Mode), UID: uid, GID: gid, Rdev: unix.Mkdev(st.Rdev_major, st.Rdev_minor), Ino: st.Ino,
		Atime: ledger.TimeOf(st.Atime), Mtime: ledger.TimeOf(st.Mtime), Ctime: ledger.TimeOf(st.Ctime),
	}
}

// An action is what an opWorkspace asks for. It travels in Flags, and its arguments
// in Data, as the fields of a ledger.Record. WorkspaceClient's methods say what each does.
type action uint64

const (
	actDescribe action = iota + 1
	actList
	actKeep
	actCreate
	actCreateOpen
	actChangeNames
	actSetStat
	actCopy
	actOpenToRead
	actOpenToWrite
	actRelease
	actSync
	actSyncFS
	actStatFS
)

// serveWorkspace does not close source, the descriptor that came with the request.
func (c *call) serveWorkspace(source FD) error {
	w := c.workspace
	if w == nil {
		return unix.EOPNOTSUPP
	}
	var r ledger.Record
	if err := r.Parse([]byte(c.Data)); err != nil {
		return err
	}
	// These can take long, and hold no lock meanwhile.
	switch action(c.Flags) {
	case actCopy:
		return w.copyUp(c, r.Node, source, c.Change.Size)
	case actSync:
		return w.sync()
	case actSyncFS:
		return unix.Syncfs(int(w.data))
	case actStatFS:
		c.file = file{fd: w.data}
		return c.statFS()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch action(c.Flags) {
	case actList:
		return w.list(c, r.Node)
	case actKeep:
		return w.keep(c, r.At, r.Attr)
	case actCreate, actCreateOpen:
		return w.create(c, r.At, r.Attr, r.Target)
	case actChangeNames:
		return w.changeNames(ledger.Record{Op: r.Op, Node: r.Node, At: r.At, To: r.To, Time: now()})
	}
	n, err := w.node(r.Node)
	if err != nil {
		return err
	}
	switch action(c.Flags) {
	case actDescribe:
		return w.describe(c, n)
	case actSetStat:
		return w.setStat(c, n, c.Change)
	case actOpenToRead:
		return w.openData(c, n, unix.O_RDONLY)
	case actOpenToWrite:
		return w.openData(c, n, unix.O_RDWR)
	case actRelease:
		return w.release(n)
	}
	return unix.EOPNOTSUPP
}

// node does not find a file that an earlier run left at a path that is now hidden.
func (w *workspace) node(id ledger.ID) (*ledger.Node, error) {
	n := w.tree.Node(id)
	if n == nil || w.hides(n) {
		return nil, unix.ENOENT
	}
	return n, nil
}

// commit writes a record that has passed the tree's check, and applies it. What happens
// to a removed file is of no interest to a later run.
func (w *workspace) commit(r *ledger.Record) error {
	if n := w.tree.Node(r.Node); n == nil || !n.Removed {
		if err := w.writer.Append(r); err != nil {
			return err
		}
	}
	w.tree.Apply(r)
	w.unsynced.Store(true)
	w.listed.dir = 0
	return nil
}

func (w *workspace) sync() error {
	if !w.unsynced.Load() {
		return nil
	}
	// A second caller must not return before the first has finished.
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := unix.Fsync(int(w.data)); err != nil {
		return err
	} else if err := w.writer.Sync(); err != nil {
		return err
	}
	w.unsynced.Store(false)
	return nil
}

// describe adds a node's Item to the reply.
func (w *workspace) describe(c *call, n *ledger.Node) error {
	item := ItemAttr{ID: n.ID, Attr: n.Attr, OnHost: n.OnHost, Links: int64(n.Links()), Size: int64(len(n.Target))}
	item.UID, item.GID = w.export.standIn.exchange(n.UID, n.GID)
	switch {
	case n.HasData():
		var st unix.Statx_t
		if err := unix.Statx(int(w.data), n.ID.DataName(), unix.AT_SYMLINK_NOFOLLOW, statxMask, &st); err == nil {
			item.Size, item.Blocks, item.Mtime, item.Written = int64(st.Size), int64(st.Blocks), ledger.TimeOf(st.Mtime), ledger.TimeOf(st.Ctime)
		} else if err != unix.ENOENT { // A power failure can lose the file. Its name can still be removed.
			return err
		}
	case n.IsDir():
		item.Links = 0
		for _, child := range n.Entries {
			if child.IsDir() {
				item.Links++
			}
		}
		if n.OnHost && (n == w.tree.Root || n.Links() != 0) {
			for _, base := range w.tree.Covered(n.Path()) {
				if base.Mode.IsDir() {
					item.Links--
				}
			}
		}
	}
	c.reply = appendString(appendFixed(c.reply, &item), n.Target)
	return nil
}

// list replies with names from the request's Cursor until the message is full, and then
// with an empty name and the next Cursor.
func (w *workspace) list(c *call, id ledger.ID) error {
	dir, err := w.node(id)
	if err != nil {
		return err
	}
	path := dir.Path()
	var covered map[string]ledger.Base
	if dir.OnHost && (dir == w.tree.Root || path != "") {
		covered = w.tree.Covered(path)
	}
	if w.listed.dir != id {
		names := slices.AppendSeq(slices.Collect(maps.Keys(dir.Entries)), maps.Keys(covered))
		slices.Sort(names)
		w.listed.dir, w.listed.names = id, slices.Compact(names)
	}
	next := c.Cursor
	for ; next >= 0 && int(next) < len(w.listed.names) && len(c.reply) < maxMessage-maxNode; next++ {
		name := w.listed.names[next]
		n := dir.Entries[name]
		if n != nil && w.hides(n) || n == nil && w.place(join(path, name), covered[name].Mode).Denied() != "" {
			continue
		}
		c.reply = appendFixed(appendString(c.reply, name), &listedItem{Covers: covered[name].Mode != 0, HasItem: n != nil})
		if n != nil {
			if err := w.describe(c, n); err != nil {
				return err
			}
		}
	}
	if next < 0 || int(next) >= len(w.listed.names) {
		next = 0
	}
	c.reply = appendFixed(appendString(c.reply, ""), &next)
	return nil
}

// listedItem follows a name in the reply to actList.
type listedItem struct{ Covers, HasItem bool }
