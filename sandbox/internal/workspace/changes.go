package workspace

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/internal/filecopy"
)

// A change is a path at which the guest has left something else than the host has.
type change struct {
	path string
	base ledger.Base // the host's file when the guest first changed it
	old  hostFile    // the host's file now
	new  guestFile

	// conflict and held are reasons not to apply it.
	conflict, held string

	// repository is the host's absolute path of the git directory whose data this is.
	repository string
}

// A guestFile is what the workspace has at a path. The zero value is no file.
type guestFile struct {
	node  *ledger.Node
	mode  ledger.Mode
	size  int64
	mtime unix.Timespec
}

// makesFolder reports whether what the guest has beneath the path depends on c.
func (c *change) makesFolder() bool { return c.new.mode.IsDir() && !c.old.Mode.IsDir() }

// removesFolder reports whether c depends on the changes beneath it.
func (c *change) removesFolder() bool { return c.old.Mode.IsDir() && !c.new.mode.IsDir() }

// A review is a workspace compared with its folder. That takes time in proportion to the
// ledger, whatever else the folder has.
type review struct {
	*Workspace
	host    *host
	changes []*change // a folder before its files
	byPath  map[string]*change
}

// paths lists all that the ledger speaks of, a folder before its files.
func (w *Workspace) paths() (all []string) {
	for path := range w.log.Root.Walk("") {
		all = append(all, path)
	}
	for path := range w.log.Bases() {
		all = append(all, path)
	}
	slices.Sort(all)
	return slices.Compact(all)[1:]
}

func (w *Workspace) review(h *host) *review {
	r := &review{Workspace: w, host: h, byPath: map[string]*change{}}
	lost := map[string]*change{} // folders that the guest only passed through, and the host has no more
	for _, path := range w.paths() {
		switch c := r.examine(path); {
		case c.conflict != "" || r.guestChanged(c) && !r.hostHas(c):
			c.conflict = cmp.Or(c.conflict, r.conflict(c))
			r.byPath[path] = c
			for dir, _ := ledger.Split(path); c.new.mode != 0 && lost[dir] != nil; dir, _ = ledger.Split(dir) {
				r.byPath[dir] = lost[dir]
			}
		case c.makesFolder():
			c.conflict, lost[path] = r.conflict(c), c
		}
	}
	for _, path := range slices.Sorted(maps.Keys(r.byPath)) {
		r.changes = append(r.changes, r.byPath[path])
	}
	r.holdBack()
	r.spreadRefusals()
	return r
}

// examine looks at both sides of a path. One that cannot be seen is a conflict.
func (r *review) examine(path string) *change {
	c := &change{path: path, base: r.log.Base(path)}
	var err error
	if c.old, err = r.host.look(path); err != nil {
		c.conflict = fmt.Sprintf("the host's file cannot be examined (%v)", err)
	}
	n := r.log.Find(path)
	if n == nil {
		return c
	}
	c.new = guestFile{node: n, mode: n.Mode, size: int64(len(n.Target))}
	switch n.Mode.Type() {
	case unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK:
		// These are never made on the host, nor changed there.
		if c.new = (guestFile{}); c.base.Mode.Type() == n.Mode.Type() {
			c.base = ledger.Base{}
		}
	case unix.S_IFREG:
		var st unix.Stat_t
		if n.OnHost {
			c.new.size, c.new.mtime = c.old.Size, c.old.Mtime
		} else if unix.Lstat(r.dataPath(n), &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFREG {
			c.new.size, c.new.mtime = st.Size, st.Mtim
		} else {
			c.conflict = "the workspace has lost its contents"
		}
	}
	return c
}

func (w *Workspace) dataPath(n *ledger.Node) string {
	return filepath.Join(w.Path, ledger.DataName, n.ID.DataName())
}

// readNew opens the contents of the guest's regular file.
func (r *review) readNew(c *change) (*os.File, error) {
	if c.new.node.OnHost {
		return r.host.read(c.path)
	}
	return regular(unix.Open(r.dataPath(c.new.node), unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0))
}

func digestOf(size int64, open func() (*os.File, error)) string {
	f, err := open()
	if err != nil {
		return ""
	}
	defer f.Close()
	return ledger.Digest(int(f.Fd()), size)
}

// untouched reports whether the host's file has the base's very attributes.
func (c *change) untouched() bool {
	old := c.old.Base
	old.Content = c.base.Content
	return old == c.base
}

// guestChanged reports whether the guest's file may differ from the base. Times and owners do not count.
func (r *review) guestChanged(c *change) bool {
	switch n := c.new.node; {
	case n != nil && n.OnHost && n.Mode.IsRegular() && !c.old.Mode.IsRegular():
		return false // It had only a mode, and the host has removed the rest.
	case !sameMode(c.base.Mode, c.new.mode):
		return true
	case c.new.mode.IsSymlink():
		return n.Target != c.base.Content
	case n == nil || !n.HasData():
		return false
	case c.new.size != c.base.Size:
		return true
	case c.base.Content != "":
		return digestOf(c.new.size, func() (*os.File, error) { return r.readNew(c) }) != c.base.Content
	}
	return c.untouched() || c.new.mtime != c.base.Mtime
}

// hostHas reports whether the host's file is already the guest's.
func (r *review) hostHas(c *change) bool {
	return sameMode(c.old.Mode, c.new.mode) && r.sameContents(c)
}

// sameContents is for two files of one type.
func (r *review) sameContents(c *change) bool {
	switch n := c.new.node; {
	case c.new.mode.IsSymlink():
		return n.Target == c.old.Content
	case n == nil || !n.HasData():
		return true
	case c.new.size != c.old.Size:
		return false
	}
	old, err := r.host.read(c.path)
	if err != nil {
		// An apply that was killed may have left a file that even its owner cannot read.
		return err == unix.EACCES && c.old.Mtime == c.new.mtime && c.old.Ino != c.base.Ino
	}
	defer old.Close()
	fresh, err := r.readNew(c)
	if err != nil {
		return false
	}
	defer fresh.Close()
	return filecopy.Equal(int(old.Fd()), int(fresh.Fd()), c.new.size)
}

// parent is the change to the folder above, or nil.
func (r *review) parent(c *change) *change {
	dir, _ := ledger.Split(c.path)
	return r.byPath[dir]
}

// inRepository is the path of git's data within its directory.
func (r *review) inRepository(c *change) string {
	return strings.TrimPrefix(r.Folder+"/"+c.path, c.repository+"/")
}

func (r *review) addsObject(c *change) bool {
	return c.repository != "" && c.old.Mode == 0 && strings.HasPrefix(r.inRepository(c)+"/", "objects/")
}
