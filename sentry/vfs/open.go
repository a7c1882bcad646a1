package vfs

import (
	"golang.org/x/sys/unix"
)

// Open is open(2). mode counts only if a file is created. Opening a FIFO may block.
func (ctx *Context) Open(c Caller, path Path, flags OpenFlags, mode Mode) (*File, error) {
	return untilFresh(func() (*File, error) { return ctx.open(c, path, flags, mode) })
}

func (ctx *Context) open(c Caller, path Path, flags OpenFlags, mode Mode) (*File, error) {
	if flags = flags&KnownOpenFlags | LargeFile; flags.Has(unix.O_PATH) {
		flags &= PathFlags
	}
	path.NoFollow = path.NoFollow || flags.Has(unix.O_NOFOLLOW) || flags.Has(unix.O_CREAT|unix.O_EXCL)
	switch {
	case flags.Has(unix.O_CREAT | unix.O_DIRECTORY):
		return nil, unix.EINVAL
	case flags.Has(TempFile) && (!flags.Has(unix.O_DIRECTORY) || flags&unix.O_ACCMODE == unix.O_RDONLY):
		return nil, unix.EINVAL
	case flags.Has(unix.O_CREAT):
		return ctx.openOrCreate(c, path, flags, mode)
	}
	at, err := ctx.Resolve(c, path)
	switch {
	case err != nil:
		return nil, err
	case flags.Has(unix.O_DIRECTORY) && !at.Type().IsDir():
		return nil, unix.ENOTDIR
	case flags.Has(unix.O_PATH):
		return at.openPath(flags)
	case flags.Has(TempFile):
		return ctx.openTemp(c, at, flags, mode)
	}
	return at.openChecked(c, flags)
}

func (ctx *Context) openOrCreate(c Caller, path Path, flags OpenFlags, mode Mode) (*File, error) {
	w, from := ctx.newWalker(c, path)
	for name := path.Name; ; {
		last, err := w.toLeaf(from, name)
		if err != nil {
			return nil, err
		}
		if last.slash && last.ordinary() {
			return nil, unix.EISDIR
		}
		at, created, err := ctx.findOrCreate(&w, last, flags, mode)
		switch {
		case err != nil:
			return nil, err
		case created:
			return at.open(c, flags&^unix.O_TRUNC)
		case flags.Has(unix.O_EXCL):
			return nil, unix.EEXIST
		case at.Type().isSymlink() && !path.NoFollow:
			// A dangling link's target is created.
			if name, at, err = w.read(last.dir, at); err != nil {
				return nil, err
			}
			if from = last.dir; at.IsZero() {
				continue
			}
		}
		if at.Type().IsDir() {
			return nil, unix.EISDIR
		}
		return at.openChecked(c, flags)
	}
}

func (ctx *Context) findOrCreate(w *walker, last leaf, flags OpenFlags, mode Mode) (at Location, created bool, err error) {
	if !last.ordinary() {
		at, err = w.step(last.dir, last.name, last.name)
		return at, false, err
	}
	file := NewNode{Mode: unix.S_IFREG | mode.Permissions(), Opening: true}
	at, err = ctx.createAt(w.c, last, file)
	if err == unix.EEXIST && at.IsZero() && !flags.Has(unix.O_EXCL) {
		// Someone outside the sandbox got there first.
		at, err = ctx.createAt(w.c, last, file)
	}
	if err != unix.EEXIST || at.IsZero() {
		return at, true, err
	}
	at, err = w.move(last.dir, at.topmost())
	return at, false, err
}

func (ctx *Context) openTemp(c Caller, dir Location, flags OpenFlags, mode Mode) (*File, error) {
	if err := dir.Check(c.Credentials(), MayWrite|MayExecute); err != nil {
		return nil, dir.witness(err, WriteFile, "")
	}
	creator, ok := dir.Inode().(TempCreator)
	if !ok {
		return nil, unix.EOPNOTSUPP
	}
	// The filesystem sees an ordinary open of the new file.
	plain := flags &^ (unix.O_TMPFILE | unix.O_TRUNC)
	file := NewNode{Mode: unix.S_IFREG | mode.Permissions(), Opening: true}
	inode, err := creator.CreateTemp(c, ctx.inherit(c.Credentials(), dir.node, file))
	if err != nil {
		return nil, err
	}
	stat, err := inode.Stat(c)
	if err != nil {
		return nil, err
	}
	inode.State().linkable.Store(!flags.Has(unix.O_EXCL))
	n := newNode(dir.node, "#"+formatIno(stat.Ino), inode)
	n.fate.Store(removed)
	f, err := Location{dir.mount, n}.open(c, plain)
	if err == nil {
		f.flags.Or(unix.O_TMPFILE)
	}
	return f, err
}

// openChecked opens a file that was there already.
func (l Location) openChecked(c Caller, flags OpenFlags) (*File, error) {
	want := flags.permission()
	switch kind := l.Type(); {
	case kind.isSymlink():
		return nil, unix.ELOOP
	case kind.IsDir() && want&MayWrite != 0:
		return nil, unix.EISDIR
	case (kind == unix.S_IFCHR || kind == unix.S_IFBLK) && l.MountFlags().Has(NoDev):
		return nil, unix.EACCES
	}
	if err := l.Check(c.Credentials(), want); err != nil {
		return nil, l.witness(err, WriteFile, "")
	}
	if want&MayWrite != 0 && flags&(unix.O_APPEND|unix.O_TRUNC) != unix.O_APPEND && l.Inode().Access().Flags&AppendOnly != 0 {
		return nil, unix.EPERM
	}
	if flags.Has(unix.O_NOATIME) && !actsAsOwner(c.Credentials(), l.Inode().Access()) {
		return nil, unix.EPERM
	}
	return l.open(c, flags)
}

// open opens l with no check of permissions.
func (l Location) open(c Caller, flags OpenFlags) (*File, error) {
	if l.Type().IsRegular() {
		return l.openRegular(c, flags)
	}
	ops, err := l.openOther(c, flags&^unix.O_TRUNC)
	if err != nil {
		return nil, err
	}
	f := newFile(l, flags, ops)
	f.notify(unix.IN_OPEN)
	return f, nil
}

func (l Location) openRegular(c Caller, flags OpenFlags) (*File, error) {
	var held claim
	if flags.Writable() || flags.Has(unix.O_TRUNC) {
		held = claimWrite
		if err := l.Inode().State().claim(held); err != nil {
			return nil, err
		}
	}
	var ops FileOps
	err := l.breakLeases(c, flags)
	if err == nil {
		ops, err = l.Inode().Open(c, flags)
	}
	if err != nil {
		l.Inode().State().unclaim(held)
		return nil, l.settle(err)
	}
	f := newFile(l, flags, ops)
	f.claim.Store(held)
	f.notify(unix.IN_OPEN)
	if flags.Has(unix.O_TRUNC) {
		if err := l.resize(c, 0); err != nil {
			f.Release()
			return nil, err
		}
	}
	if held != 0 && !flags.Writable() {
		f.dropClaim()
	}
	return f, nil
}

func (l Location) openOther(c Caller, flags OpenFlags) (FileOps, error) {
	if l.node.dir != nil {
		return &openDirectory{vfs: l.mount.vfs}, nil
	}
	if own, ok := l.Inode().(OwnDriver); ok {
		return own.OpenDevice(c, l, flags)
	}
	if l.pathless() {
		return l.Inode().Open(c, flags)
	}
	var dev Device
	if l.Type() == unix.S_IFCHR {
		stat, err := l.Inode().Stat(c)
		if err != nil {
			return nil, err
		}
		dev = stat.Rdev
	}
	driver := l.mount.vfs.driver(l.Type(), dev)
	if driver == nil {
		return nil, unix.ENXIO
	}
	return driver(c, l, flags)
}

// OpenExecutable opens a program for reading, which takes permission to execute
// it and none to read it. Until the file's last release, or AllowWrite, nobody
// can open the program for writing.
func (ctx *Context) OpenExecutable(c Caller, path Path) (*File, error) {
	return untilFresh(func() (*File, error) { return ctx.openExecutable(c, path) })
}

func (ctx *Context) openExecutable(c Caller, path Path) (*File, error) {
	at, err := ctx.Resolve(c, path)
	switch {
	case err != nil:
		return nil, err
	case at.Type().isSymlink():
		return nil, unix.ELOOP
	case !at.Type().IsRegular():
		return nil, unix.EACCES
	}
	if err := at.Check(c.Credentials(), MayExecute); err != nil {
		return nil, err
	}
	f, err := at.open(c, unix.O_RDONLY|LargeFile)
	if err != nil {
		return nil, err
	}
	if err := at.Inode().State().claim(claimExecute); err != nil {
		f.Release()
		return nil, err
	}
	f.claim.Store(claimExecute)
	return f, nil
}

// AllowWrite lifts OpenExecutable's ban. Linux keeps it only for a process's main
// program, and not for its interpreter.
func (f *File) AllowWrite() {
	if f.claim.CompareAndSwap(claimExecute, 0) {
		f.Inode().State().unclaim(claimExecute)
	}
}

// OpenSibling opens another name in l's directory, with no check of permissions.
func (l Location) OpenSibling(c Caller, name string, flags OpenFlags) (*File, error) {
	w := walker{c: c, vfs: l.mount.vfs}
	child, err := w.child(l.node.parent(), name, name)
	if err != nil {
		return nil, err
	}
	if child.inode == nil {
		return nil, unix.ENOENT
	}
	return Location{l.mount, child}.open(c, flags|LargeFile)
}
