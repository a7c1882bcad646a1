package vfs

import "golang.org/x/sys/unix"

// Unlink removes the name of anything but a directory.
func (ctx *Context) Unlink(c Caller, path Path) error {
	last, err := ctx.resolveLeaf(c, path)
	switch {
	case err != nil:
		return err
	case !last.ordinary():
		return unix.EISDIR
	}
	return last.remove(c, false)
}

// Rmdir removes an empty directory.
func (ctx *Context) Rmdir(c Caller, path Path) error {
	last, err := ctx.resolveLeaf(c, path)
	switch {
	case err != nil:
		return err
	case last.name == "":
		return unix.EBUSY
	case last.name == ".":
		return unix.EINVAL
	case last.name == "..":
		return unix.ENOTEMPTY
	}
	return last.remove(c, true)
}

func (l leaf) remove(c Caller, wantDir bool) error {
	if err := l.dir.attempt(RemoveName, l.name); err != nil {
		return err
	}
	v, dir := l.dir.mount.vfs, l.dir.node
	dir.changing.Lock()
	defer dir.changing.Unlock()
	victim, err := v.names.lookup(c, dir, l.name)
	switch {
	case err != nil:
		return err
	case victim.inode == nil:
		return unix.ENOENT
	case l.slash && !wantDir && victim.kind.IsDir():
		return unix.EISDIR
	case l.slash && !wantDir:
		return unix.ENOTDIR
	}
	if err := checkRemove(c.Credentials(), dir, victim, wantDir); err != nil {
		return err
	}
	if v.isMountPoint(c, victim) {
		return unix.EBUSY
	}
	victim.changing.Lock()
	defer victim.changing.Unlock()
	if err := dir.dir.Remove(c, victim.place.Load().name, victim.inode); err != nil {
		return err
	}
	v.names.remove(victim)
	v.unmountFrom(victim)
	if !wantDir {
		v.notifyLinks(victim)
	}
	v.notifyUnlinked(c, victim)
	v.notifyName(victim, unix.IN_DELETE)
	return nil
}
