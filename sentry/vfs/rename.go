package vfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// RenameFlags is a set of unix.RENAME_*.
type RenameFlags uint32

func (f RenameFlags) String() string {
	return guest.Names{
		{unix.RENAME_NOREPLACE, "RENAME_NOREPLACE"},
		{unix.RENAME_EXCHANGE, "RENAME_EXCHANGE"},
		{unix.RENAME_WHITEOUT, "RENAME_WHITEOUT"},
	}.Flags(uint64(f))
}

// Rename is renameat2(2), with RENAME_NOREPLACE, RENAME_EXCHANGE or neither.
func (ctx *Context) Rename(c Caller, oldPath, newPath Path, flags RenameFlags) error {
	if flags != 0 && flags != unix.RENAME_NOREPLACE && flags != unix.RENAME_EXCHANGE {
		return unix.EINVAL
	}
	from, err := ctx.resolveLeaf(c, oldPath)
	if err != nil {
		return err
	}
	to, err := ctx.resolveLeaf(c, newPath)
	switch {
	case err != nil:
		return err
	case from.dir.mount != to.dir.mount:
		return unix.EXDEV
	case from.ordinary() && !to.ordinary() && flags == unix.RENAME_NOREPLACE:
		return unix.EEXIST
	case !from.ordinary() || !to.ordinary():
		return unix.EBUSY
	}
	if err := from.dir.attempt(RenameName, from.name); err != nil {
		return err
	}

	first, second := from.dir.node, to.dir.node
	if first != second {
		moving := &from.dir.mount.tree.moving
		moving.Lock()
		defer moving.Unlock()
		if first.within(second) {
			first, second = second, first
		}
		first.changing.Lock()
		defer first.changing.Unlock()
	}
	second.changing.Lock()
	defer second.changing.Unlock()
	r := renaming{from: from, to: to, flags: flags}
	return r.run(c)
}

// A renaming is a rename whose directories are locked.
type renaming struct {
	from, to     leaf
	flags        RenameFlags
	moved, other *node // at from, and at to
}

func (r *renaming) exchange() bool { return r.flags == unix.RENAME_EXCHANGE }

func (r *renaming) run(c Caller) (err error) {
	v := r.from.dir.mount.vfs
	if r.moved, err = v.names.lookup(c, r.from.dir.node, r.from.name); err != nil {
		return err
	}
	if r.moved.inode == nil {
		return unix.ENOENT
	}
	if r.other, err = v.names.lookup(c, r.to.dir.node, r.to.name); err != nil {
		return err
	}
	if err := r.checkShape(); err != nil || r.moved.inode == r.other.inode {
		return err
	}
	if err := r.checkPermission(c.Credentials()); err != nil {
		return err
	}
	if v.isMountPoint(c, r.moved) || v.isMountPoint(c, r.other) {
		return unix.EBUSY
	}
	r.other.changing.Lock()
	defer r.other.changing.Unlock()
	err = r.from.dir.node.dir.Rename(c, Rename{
		OldName: r.moved.place.Load().name, Moved: r.moved.inode,
		NewDir: r.to.dir.node.dir, NewName: r.other.place.Load().name, Replaced: r.other.inode,
		Exchange: r.exchange(), NoReplace: r.flags == unix.RENAME_NOREPLACE,
	})
	if err == nil {
		r.record(c, v)
	}
	return err
}

// record tells the name cache and the observers what the filesystem has done.
func (r *renaming) record(c Caller, v *VFS) {
	from, to := r.moved.place.Load(), r.other.place.Load()
	v.names.move(r.moved, r.other, r.exchange())
	switch {
	case r.other.inode == nil:
		v.notifyMove(r.moved, from, nil)
	case r.exchange():
		v.notifyMove(r.moved, from, nil)
		v.notifyMove(r.other, to, nil)
	default:
		v.unmountFrom(r.other)
		v.notifyMove(r.moved, from, r.other)
		v.notifyUnlinked(c, r.other)
	}
}

// checkShape refuses what makes no sense, whoever asks.
func (r *renaming) checkShape() error {
	// A trailing slash is about the file that has the name now, if it moves too.
	atNew := r.moved
	if r.exchange() {
		atNew = r.other
	}
	switch {
	case r.other.inode != nil && r.flags == unix.RENAME_NOREPLACE:
		return unix.EEXIST
	case r.other.inode == nil && r.exchange():
		return unix.ENOENT
	case r.to.dir.node.within(r.moved):
		return unix.EINVAL
	case r.from.dir.node.within(r.other) && r.exchange():
		return unix.EINVAL
	case r.from.dir.node.within(r.other):
		return unix.ENOTEMPTY
	case r.from.slash && !r.moved.kind.IsDir(), r.to.slash && !atNew.kind.IsDir():
		return unix.ENOTDIR
	}
	return nil
}

func (r *renaming) checkPermission(creds *auth.Credentials) error {
	oldDir, newDir := r.from.dir.node, r.to.dir.node
	err := checkRemove(creds, oldDir, r.moved, r.moved.kind.IsDir())
	switch {
	case err != nil:
	case r.other.inode == nil:
		err = checkAdd(creds, newDir)
	case r.exchange():
		err = checkRemove(creds, newDir, r.other, r.other.kind.IsDir())
	default:
		err = checkRemove(creds, newDir, r.other, r.moved.kind.IsDir())
	}
	if err != nil || oldDir == newDir {
		return err
	}
	// A directory that changes parents has its ".." rewritten.
	if r.moved.kind.IsDir() {
		err = CheckAccess(creds, r.moved.inode.Access(), MayWrite)
	}
	if err == nil && r.exchange() && r.other.kind.IsDir() {
		err = CheckAccess(creds, r.other.inode.Access(), MayWrite)
	}
	return err
}
