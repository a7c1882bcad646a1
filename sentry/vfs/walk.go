package vfs

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// maxLinks is how many symlinks one walk may follow.
const maxLinks = 40

// ResolveFlags is a set of openat2's unix.RESOLVE_*.
type ResolveFlags uint64

// ResolveCached is RESOLVE_CACHED, which package unix lacks.
const ResolveCached ResolveFlags = 0x20

// scoped walks treat their starting point as the root.
const scoped ResolveFlags = unix.RESOLVE_BENEATH | unix.RESOLVE_IN_ROOT

// A Path is a name to resolve, and how.
type Path struct {
	From Location // where a relative Name starts; if zero, the working directory
	Name string

	// NoFollow leaves a symlink in last place as it is. Operations that add or
	// remove a name never follow one.
	NoFollow bool

	// AllowEmpty makes an empty Name mean From itself, as AT_EMPTY_PATH does.
	AllowEmpty bool

	Resolve ResolveFlags
}

// Resolve returns the place that path leads to.
func (ctx *Context) Resolve(c Caller, path Path) (Location, error) {
	return ctx.ResolveAs(c, c.Credentials(), path)
}

// ResolveAs is Resolve with other credentials than the caller's, for access(2).
func (ctx *Context) ResolveAs(c Caller, creds *auth.Credentials, path Path) (Location, error) {
	w, from := ctx.newWalker(c, path)
	w.creds = creds
	if path.Name == "" && path.AllowEmpty {
		return from, nil
	}
	return w.resolve(from, path.Name, !path.NoFollow)
}

// Stat returns the place that path leads to, and the attributes of its file.
func (ctx *Context) Stat(c Caller, path Path) (Location, Stat, error) {
	at, err := ctx.Resolve(c, path)
	if err != nil {
		return Location{}, Stat{}, err
	}
	var stat Stat
	if inode, ok := at.Inode().(RefreshedStater); ok && path.Name != "" {
		stat, err = inode.StatRefreshed(c)
	} else {
		stat, err = at.Inode().Stat(c)
	}
	return at, stat, err
}

// A walker is the state of one path's resolution.
type walker struct {
	c     Caller
	creds *auth.Credentials
	vfs   *VFS
	root  Location
	flags ResolveFlags
	links int

	unmounting bool // so that it leaves the marks of MNT_EXPIRE

	// refreshed is the last few that this walk has called.
	refreshed [3]Refresher
}

// newWalker also returns where the walk starts.
func (ctx *Context) newWalker(c Caller, path Path) (walker, Location) {
	root, from := ctx.places()
	w := walker{c: c, creds: c.Credentials(), vfs: root.mount.vfs, root: root, flags: path.Resolve}
	if !path.From.IsZero() {
		from = path.From
	}
	if w.flags&scoped != 0 {
		w.root = from
	}
	return w, from
}

// A leaf is a path resolved but for its last name.
type leaf struct {
	dir   Location
	name  string // empty for "/"
	slash bool   // the path ends in one
}

// ordinary reports whether the name is one that a directory could gain or lose.
func (l leaf) ordinary() bool { return l.name != "" && l.name != "." && l.name != ".." }

// resolveLeaf walks to the directory that holds path's last name.
func (ctx *Context) resolveLeaf(c Caller, path Path) (leaf, error) {
	w, from := ctx.newWalker(c, path)
	return w.toLeaf(from, path.Name)
}

func (w *walker) resolve(from Location, path string, follow bool) (Location, error) {
	last, err := w.toLeaf(from, path)
	if err != nil {
		return Location{}, err
	}
	at, err := w.step(last.dir, last.name, last.name)
	if err == nil && (follow || last.slash) && at.Type().isSymlink() {
		at, err = w.follow(last.dir, at)
	}
	if err == nil && last.slash && !at.Type().IsDir() {
		err = unix.ENOTDIR
	}
	return at, err
}

func (w *walker) toLeaf(at Location, path string) (leaf, error) {
	if path == "" {
		return leaf{}, unix.ENOENT
	}
	if path[0] == '/' {
		// RESOLVE_NO_XDEV lets a path start at the root, but not a symlink jump there.
		if w.flags&unix.RESOLVE_BENEATH != 0 || w.links > 0 && w.barred(at, w.root) {
			return leaf{}, unix.EXDEV
		}
		at, path = w.root, strings.TrimLeft(path, "/")
	}
	w.refresh(at)
	for path != "" {
		if err := checkSearch(w.creds, at); err != nil {
			return leaf{}, err
		}
		name, rest, slash := strings.Cut(path, "/")
		if rest = strings.TrimLeft(rest, "/"); rest == "" {
			return leaf{at, name, slash}, nil
		}
		next, err := w.step(at, name, path)
		if err == nil && next.Type().isSymlink() {
			next, err = w.follow(at, next)
		}
		if err != nil {
			return leaf{}, err
		}
		at, path = next, rest
	}
	return leaf{dir: at}, nil
}

// step goes from dir to one name in it, and onto any mount there. rest is the
// path from that name on.
func (w *walker) step(dir Location, name, rest string) (Location, error) {
	switch name {
	case "", ".":
		return dir, nil
	case "..":
		return w.dotDot(dir)
	}
	child, err := w.child(dir.node, name, rest)
	if err != nil {
		return Location{}, err
	}
	if child.inode == nil {
		return Location{}, unix.ENOENT
	}
	return w.move(dir, Location{dir.mount, child}.topmost())
}

func (w *walker) child(dir *node, name, rest string) (*node, error) {
	if len(name) > unix.NAME_MAX {
		return nil, unix.ENAMETOOLONG
	}
	if child := dir.cached(w.c, name); child != nil {
		return child, nil
	}
	if w.flags&ResolveCached != 0 {
		return nil, unix.EAGAIN
	}
	dir.changing.RLock()
	defer dir.changing.RUnlock()
	if p, ok := dir.dir.(Prefetcher); ok {
		p.Prefetch(w.c, rest)
	}
	return w.vfs.names.fetch(w.c, dir, name)
}

func (w *walker) dotDot(dir Location) (Location, error) {
	parent, _, ok := dir.up(w.root)
	switch {
	case !ok && w.flags&unix.RESOLVE_BENEATH != 0:
		return Location{}, unix.EXDEV
	case !ok:
		parent = dir
	case parent.mount.root != parent.mount.tree.root && !parent.node.within(parent.mount.root):
		return Location{}, unix.ENOENT // a rename took dir out of its bind mount
	case w.flags&scoped != 0 && !parent.beneath(w.root):
		return Location{}, unix.EAGAIN // a rename took dir out of the scope
	}
	return w.move(dir, parent.topmost())
}

// move is every step that may change mounts.
func (w *walker) move(from, to Location) (Location, error) {
	if from.mount != to.mount {
		if w.barred(from, to) {
			return Location{}, unix.EXDEV
		}
		w.refresh(to)
		if to.mount.expired.Load() && !w.unmounting {
			to.mount.expired.Store(false)
		}
	}
	return to, nil
}

func (w *walker) barred(from, to Location) bool {
	return w.flags&unix.RESOLVE_NO_XDEV != 0 && from.mount != to.mount
}

func (w *walker) refresh(at Location) {
	next := at.mount.tree.refresher
	if r := &w.refreshed; next != nil && next != r[0] && next != r[1] && next != r[2] {
		next.Refresh()
		*r = [...]Refresher{next, r[0], r[1]}
	}
}

// follow goes to where link, which is in dir, finally leads.
func (w *walker) follow(dir, link Location) (Location, error) {
	target, jump, err := w.read(dir, link)
	if err != nil || !jump.IsZero() {
		return jump, err
	}
	return w.resolve(dir, target, true)
}

// read returns a symlink's text or, for a magic link, its destination.
func (w *walker) read(dir, link Location) (target string, jump Location, err error) {
	if w.links++; w.links > maxLinks {
		return "", jump, unix.ELOOP
	}
	if err := checkFollow(w.creds, dir.node, link.node); err != nil {
		return "", jump, err
	}
	if w.flags&unix.RESOLVE_NO_SYMLINKS != 0 || link.ownFlags().Has(NoSymFollow) {
		return "", jump, unix.ELOOP
	}
	magic, ok := link.Inode().(MagicLink)
	if !ok {
		target, err = link.Readlink(w.c)
		return target, jump, err
	}
	to, err := magic.Follow(w.c)
	switch {
	case err != nil:
	case to.IsZero():
		err = unix.ENOENT
	case w.flags&unix.RESOLVE_NO_MAGICLINKS != 0:
		err = unix.ELOOP
	case w.flags&scoped != 0:
		err = unix.EXDEV
	default:
		jump, err = w.move(link, to)
	}
	return "", jump, err
}

// Readlink returns the text of the symlink at l.
func (l Location) Readlink(c Caller) (string, error) {
	link, ok := l.Inode().(Symlink)
	if !ok || !l.Type().isSymlink() {
		return "", unix.EINVAL
	}
	l.accessed()
	return link.Readlink(c)
}
