package vfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// Create makes a file of any type: mkdir, mknod, symlink and bind. It takes
// Mode, Rdev and Target from file, and works out the rest.
func (ctx *Context) Create(c Caller, path Path, file NewNode) (Location, error) {
	last, err := ctx.resolveLeaf(c, path)
	if err != nil {
		return Location{}, err
	}
	return ctx.createAt(c, last, file)
}

func (ctx *Context) createAt(c Caller, last leaf, file NewNode) (Location, error) {
	creds, dir := c.Credentials(), last.dir.node
	return last.add(c, file.Mode.IsDir(), func(name string) (Inode, error) {
		if err := checkAdd(creds, dir); err != nil {
			return nil, err
		}
		// Anyone may make a whiteout, which is character device 0.
		kind := file.Mode.Type()
		if (kind == unix.S_IFBLK || kind == unix.S_IFCHR && file.Rdev != 0) && !creds.Can(unix.CAP_MKNOD) {
			return nil, unix.EPERM
		}
		if v := last.dir.mount.vfs; kind.IsDir() && !v.names.removedFolders.Below(maxRemovedFolders, v.handles.forgetRemoved) {
			return nil, unix.ENOSPC
		}
		return dir.dir.Create(c, name, ctx.inherit(creds, dir, file))
	})
}

// add calls create, under the directory's lock, if the name is free. With EEXIST
// it returns what has the name, if it knows.
func (l leaf) add(c Caller, isDir bool, create func(name string) (Inode, error)) (Location, error) {
	if !l.ordinary() {
		return Location{}, unix.EEXIST
	}
	names, dir := l.dir.mount.vfs.names, l.dir.node
	dir.changing.Lock()
	defer dir.changing.Unlock()
	old, err := names.lookup(c, dir, l.name)
	switch {
	case err != nil:
		return Location{}, err
	case old.inode != nil:
		return Location{l.dir.mount, old}, unix.EEXIST
	case l.slash && !isDir:
		return Location{}, unix.ENOENT
	}
	what := AddFile
	if isDir {
		what = AddFolder
	}
	if err := l.dir.attempt(what, l.name); err != nil {
		return Location{}, err
	}
	name := old.place.Load().name
	inode, err := create(name)
	if err == unix.EEXIST {
		names.remove(old)
	}
	if err != nil {
		return Location{}, err
	}
	added := names.record(dir, name, inode)
	l.dir.mount.vfs.notifyName(added, unix.IN_CREATE)
	return Location{l.dir.mount, added}, nil
}

// inherit gives a new file its owner, and applies the umask and the directory's
// set-group-ID bit.
func (ctx *Context) inherit(creds *auth.Credentials, dir *node, file NewNode) NewNode {
	file.UID, file.GID = creds.FSUID, creds.FSGID
	if file.Mode.IsDir() {
		file.Mode &^= unix.S_ISUID | unix.S_ISGID
	}
	folder := dir.inode.Access()
	if folder.Mode&unix.S_ISGID != 0 {
		file.GID = folder.GID
		if file.Mode.IsDir() {
			file.Mode |= unix.S_ISGID
		} else if file.Mode.runsAsGroup() && !keepsSetGID(creds, folder) {
			file.Mode &^= unix.S_ISGID
		}
	}
	switch _, defaults := folder.ACLs.lists(); {
	case file.Mode.isSymlink():
		file.Mode |= 0o777
	case defaults != nil:
		defaults.inherit(&file)
	default:
		file.Mode &^= ctx.Umask()
	}
	file.InodeFlags = folder.Flags & inherited
	return file
}

// Link gives target another name.
func (ctx *Context) Link(c Caller, target Location, path Path) error {
	last, err := ctx.resolveLeaf(c, path)
	if err != nil {
		return err
	}
	creds, dir, inode := c.Credentials(), last.dir.node, target.Inode()
	_, err = last.add(c, false, func(name string) (Inode, error) {
		if target.mount != last.dir.mount {
			return nil, unix.EXDEV
		}
		if err := checkLink(creds, inode.Access()); err != nil {
			return nil, err
		}
		if err := checkAdd(creds, dir); err != nil {
			return nil, err
		}
		if target.Type().IsDir() {
			return nil, unix.EPERM
		}
		if target.node.fate.Load() != named && !inode.State().linkable.Load() {
			if stat, err := inode.Stat(c); err != nil || stat.Nlink == 0 {
				return nil, unix.ENOENT
			}
		}
		if err := dir.dir.Link(c, name, inode); err != nil {
			return nil, err
		}
		inode.State().linkable.Store(false)
		target.mount.vfs.notifyLinks(target.node)
		return inode, nil
	})
	return err
}
