package ledger

import (
	"math"
	"strings"

	"golang.org/x/sys/unix"
)

// Check returns the error that Linux would give for a change that cannot be made.
// It takes any record: one that passes leaves a tree of valid names.
func (t *Tree) Check(r *Record) error {
	n := t.nodes[r.Node]
	switch r.Op {
	case Add:
		return t.checkAdd(r)
	case Link:
		switch {
		case n == nil || n.Removed:
			return unix.ENOENT
		case n.IsDir() || n.OnHost:
			return unix.EPERM
		case len(n.names) >= maxLinks:
			return unix.EMLINK
		}
		return t.checkFree(r.At)
	case Remove:
		if n = t.At(r.At); n == nil {
			return unix.ENOENT
		} else if len(n.Entries) != 0 {
			return unix.ENOTEMPTY
		}
		return nil
	case Rename, Exchange:
		return t.checkRename(r)
	case SetAttr:
		if n == nil {
			return unix.ENOENT
		} else if r.Attr.Mode&^0o7777 != n.Mode.Type() && (n != t.Root || r.Attr.Mode&^0o7777 != unix.S_IFDIR) {
			return unix.EINVAL
		}
		return nil
	case Copied:
		if n != nil && n.Mode.IsRegular() && n.OnHost {
			return nil
		}
	case Cover:
		if validPath(r.At.Name) && validMode(r.Base.Mode) {
			return nil
		}
	}
	return unix.EINVAL
}

func validName(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= unix.NAME_MAX && !strings.ContainsAny(name, "/\x00")
}

func validPath(path string) bool {
	for name := range strings.SplitSeq(path, "/") {
		if !validName(name) {
			return false
		}
	}
	return len(path) <= MaxPath
}

func validMode(m Mode) bool {
	switch m &^ 0o7777 {
	case unix.S_IFREG, unix.S_IFDIR, unix.S_IFLNK, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK:
		return true
	}
	return false
}

// CheckPlace accepts a valid name in a directory that has a path.
func (t *Tree) CheckPlace(p Place) error {
	switch dir := t.nodes[p.Dir]; {
	case dir == nil || dir != t.Root && len(dir.names) == 0:
		return unix.ENOENT
	case !dir.IsDir():
		return unix.ENOTDIR
	case !validName(p.Name):
		return unix.EINVAL
	}
	length := len(p.Name)
	for dir := t.nodes[p.Dir]; dir != t.Root; dir = dir.names[0].dir {
		length += len(dir.names[0].name) + 1
	}
	if length > MaxPath {
		return unix.ENAMETOOLONG
	}
	return nil
}

func (t *Tree) checkFree(p Place) error {
	if err := t.CheckPlace(p); err != nil {
		return err
	} else if t.At(p) != nil {
		return unix.EEXIST
	}
	return nil
}

func (t *Tree) checkAdd(r *Record) error {
	mode := r.Attr.Mode
	switch {
	case r.Node == 0 || r.Node > math.MaxInt64 || t.nodes[r.Node] != nil || !validMode(mode),
		r.OnHost && !mode.IsDir() && !mode.IsRegular(),
		mode.IsSymlink() != (r.Target != ""), len(r.Target) > MaxPath, strings.Contains(r.Target, "\x00"),
		r.Base.Mode != 0 && (r.At.Dir == 0 || !validMode(r.Base.Mode)):
		return unix.EINVAL
	case r.At.Dir == 0:
		return nil
	}
	if err := t.checkFree(r.At); err != nil {
		return err
	}
	if (r.OnHost || r.Base.Mode != 0) && !t.nodes[r.At.Dir].OnHost || r.Base.Mode != 0 && t.Base(t.PathOf(r.At)).Mode != 0 {
		return unix.ENOENT // The host's file is not to be seen there.
	}
	return nil
}

func (t *Tree) checkRename(r *Record) error {
	if err := t.CheckPlace(r.To); err != nil {
		return err
	}
	moved, other := t.At(r.At), t.At(r.To)
	switch {
	case moved == nil || other == nil && r.Op == Exchange:
		return unix.ENOENT
	case moved == other:
		return unix.EINVAL
	case other == nil:
	case r.Op == Exchange:
		if err := t.checkMove(other, r.At); err != nil {
			return err
		}
	case moved.IsDir() && !other.IsDir():
		return unix.ENOTDIR
	case !moved.IsDir() && other.IsDir():
		return unix.EISDIR
	case len(other.Entries) != 0:
		return unix.ENOTEMPTY
	}
	return t.checkMove(moved, r.To)
}

func (t *Tree) checkMove(moved *Node, to Place) error {
	for dir := t.nodes[to.Dir]; dir != t.Root; dir = dir.names[0].dir {
		if dir == moved {
			return unix.EINVAL
		}
	}
	for path, n := range moved.Walk(t.PathOf(to)) {
		if len(path) > MaxPath {
			return unix.ENAMETOOLONG
		} else if n.OnHost && !n.IsDir() {
			return unix.EBUSY // Its contents would stay behind.
		}
	}
	return nil
}

// Apply makes a change that has passed Check. It returns the node that lost a name, if
// any. One that has none left stays, as it may be open, until Release.
func (t *Tree) Apply(r *Record) (unlinked *Node) {
	n, dir, toDir := t.nodes[r.Node], t.nodes[r.At.Dir], t.nodes[r.To.Dir]
	switch r.Op {
	case Add:
		n = &Node{ID: r.Node, Attr: r.Attr, Target: r.Target, OnHost: r.OnHost}
		t.nodes[n.ID], t.last = n, max(t.last, n.ID)
		t.bytes += itemCost + len(n.Target)
		if dir != nil {
			t.link(dir, r.At.Name, n)
		}
		if r.Base.Mode != 0 {
			t.Rebase(t.PathOf(r.At), r.Base)
		}
	case Link:
		t.link(dir, r.At.Name, n)
	case Remove:
		unlinked = t.unlink(dir, r.At.Name)
		n = unlinked
	case Rename, Exchange:
		n = t.unlink(dir, r.At.Name)
		if toDir.Entries[r.To.Name] != nil {
			if other := t.unlink(toDir, r.To.Name); r.Op == Exchange {
				t.move(dir, r.At.Name, other)
			} else {
				unlinked = other
			}
		}
		t.move(toDir, r.To.Name, n)
	case SetAttr:
		n.Attr = r.Attr
	case Copied:
		n.OnHost = false
	case Cover:
		t.Rebase(r.At.Name, r.Base)
	}
	if unlinked != nil {
		unlinked.Removed = len(unlinked.names) == 0
	}
	if r.Time == (unix.Timespec{}) || n == nil {
		return unlinked
	}
	n.Ctime = r.Time
	for _, changed := range [...]*Node{dir, toDir} {
		if changed != nil {
			changed.Mtime, changed.Ctime = r.Time, r.Time
		}
	}
	return unlinked
}

// move names a node, and parts its directories from the host's.
func (t *Tree) move(dir *Node, entry string, moved *Node) {
	t.link(dir, entry, moved)
	if moved.OnHost {
		for _, n := range moved.Walk("") {
			n.OnHost = false
		}
	}
}
