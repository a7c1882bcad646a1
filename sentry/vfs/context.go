package vfs

import (
	"sync"

	"golang.org/x/sys/unix"
)

// A Context is a root, a working directory and a umask: what CLONE_FS shares. It
// needs no release.
type Context struct {
	mu        sync.RWMutex
	root, cwd Location
	umask     Mode
}

// NewContext returns a Context that works in root, with a umask of 022.
func NewContext(root Location) *Context {
	return &Context{root: root.visit(), cwd: root, umask: 0o022}
}

// visit notes that l becomes a root or a working directory, and returns it.
func (l Location) visit() Location {
	if l.mount != nil && !l.mount.visited.Load() {
		l.mount.visited.Store(true)
	}
	return l
}

// remap moves the root and the working directory.
func (ctx *Context) remap(to func(Location) Location) {
	ctx.mu.Lock()
	defer ctx.mu.Unlock()
	ctx.root, ctx.cwd = to(ctx.root).visit(), to(ctx.cwd).visit()
}

// Clone returns an independent copy.
func (ctx *Context) Clone() *Context {
	ctx.mu.RLock()
	defer ctx.mu.RUnlock()
	return &Context{root: ctx.root, cwd: ctx.cwd, umask: ctx.umask}
}

func (ctx *Context) places() (root, cwd Location) {
	ctx.mu.RLock()
	defer ctx.mu.RUnlock()
	return ctx.root, ctx.cwd
}

// Root returns where absolute paths start.
func (ctx *Context) Root() Location {
	root, _ := ctx.places()
	return root
}

// Cwd returns where relative paths start.
func (ctx *Context) Cwd() Location {
	_, cwd := ctx.places()
	return cwd
}

// Umask returns the permissions that new files lose.
func (ctx *Context) Umask() Mode {
	ctx.mu.RLock()
	defer ctx.mu.RUnlock()
	return ctx.umask
}

// SetUmask returns the old umask.
func (ctx *Context) SetUmask(umask Mode) Mode {
	ctx.mu.Lock()
	defer ctx.mu.Unlock()
	old := ctx.umask
	ctx.umask = umask & 0o777
	return old
}

// Chdir makes dir the working directory.
func (ctx *Context) Chdir(c Caller, dir Location) error {
	if err := checkSearch(c.Credentials(), dir); err != nil {
		return err
	}
	ctx.mu.Lock()
	defer ctx.mu.Unlock()
	ctx.cwd = dir.visit()
	return nil
}

// Chroot makes dir the root, and leaves the working directory alone.
func (ctx *Context) Chroot(c Caller, dir Location) error {
	if err := checkSearch(c.Credentials(), dir); err != nil {
		return err
	}
	if !c.Credentials().CanHere(unix.CAP_SYS_CHROOT) {
		return unix.EPERM
	}
	ctx.mu.Lock()
	defer ctx.mu.Unlock()
	ctx.root = dir.visit()
	return nil
}

// PathOf spells l as the links in /proc do: "/a/b", "/a/b (deleted)" or "pipe:[7]".
func (ctx *Context) PathOf(l Location) string {
	var path string
	if l.pathless() || l.mount.lone {
		path = l.pathlessName()
	} else {
		path, _ = l.pathFrom(ctx.Root())
	}
	if l.node.fate.Load() != named {
		path += " (deleted)"
	}
	return path
}

// Getcwd spells the working directory as getcwd(2) does.
func (ctx *Context) Getcwd() (string, error) {
	root, cwd := ctx.places()
	if cwd.node.fate.Load() != named {
		return "", unix.ENOENT
	}
	path, beneath := cwd.pathFrom(root)
	if !beneath {
		path = "(unreachable)" + path
	}
	if len(path) >= unix.PathMax {
		return "", unix.ENAMETOOLONG
	}
	return path, nil
}
