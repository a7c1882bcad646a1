package ledger

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Bounds on a Tree.
const (
	MaxPath  = unix.PathMax - 1
	maxLinks = 65000
	maxBytes = 1 << 30

	// itemCost is about what a node, a name or a base takes besides its text.
	itemCost = 200
)

// A Tree is the guest's view of a folder, where that differs from the host's.
//
// At a path the guest sees the Node, if there is one. Otherwise it sees the host's
// file, if the directory above is OnHost and the path is not covered. A path is
// covered from the guest's first change to the host's file there.
type Tree struct {
	Root *Node

	nodes  map[ID]*Node
	covers map[string]map[string]Base // by the directory's path, then by name
	last   ID
	bytes  int
}

// A Node is a file that the guest has made or changed, or a directory above one.
type Node struct {
	ID ID
	Attr
	Target string // of a symlink

	// OnHost says that a regular file's contents, or a directory's other names, are
	// still the host's at the same path. Such a node has never had another name.
	OnHost bool

	// Removed says that it has lost its last name. No later record speaks of it.
	Removed bool

	Entries map[string]*Node
	names   []name
}

type name struct {
	dir  *Node
	name string
}

// NewTree returns a tree with no changes. Its root has no Mode until one is set.
func NewTree() *Tree {
	root := &Node{ID: Root, OnHost: true}
	return &Tree{Root: root, nodes: map[ID]*Node{Root: root}, covers: map[string]map[string]Base{}, last: Root}
}

// Join is the path of a name in a directory. The root's path is empty.
func Join(dir, name string) string {
	if dir == "" {
		return name
	}
	return dir + "/" + name
}

// Split undoes Join.
func Split(path string) (dir, name string) {
	slash := strings.LastIndexByte(path, '/')
	return path[:max(slash, 0)], path[slash+1:]
}

// IsDir reports whether n is a directory.
func (n *Node) IsDir() bool { return n.ID == Root || n.Mode.IsDir() }

// HasData reports whether n has a file in the workspace's data.
func (n *Node) HasData() bool { return n.Mode.IsRegular() && !n.OnHost }

// Links counts n's names.
func (n *Node) Links() int { return len(n.names) }

// Path is one of n's paths. It is empty for the root, and for a file with no name.
func (n *Node) Path() string {
	var names []string
	for ; len(n.names) != 0; n = n.names[0].dir {
		names = append(names, n.names[0].name)
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}

// Paths yields all of n's paths.
func (n *Node) Paths() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, at := range n.names {
			if !yield(Join(at.dir.Path(), at.name)) {
				return
			}
		}
	}
}

// Walk yields n with the given path, and then all that is beneath it, in order.
func (n *Node) Walk(path string) iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) { n.walk(path, yield) }
}

func (n *Node) walk(path string, yield func(string, *Node) bool) bool {
	if !yield(path, n) {
		return false
	}
	if len(n.Entries) == 0 {
		return true
	}
	for _, name := range slices.Sorted(maps.Keys(n.Entries)) {
		if !n.Entries[name].walk(Join(path, name), yield) {
			return false
		}
	}
	return true
}

// Node returns nil for an unknown ID.
func (t *Tree) Node(id ID) *Node { return t.nodes[id] }

// NextID is free for an Add.
func (t *Tree) NextID() ID { return t.last + 1 }

// At returns the node that has a name, or nil.
func (t *Tree) At(p Place) *Node {
	if dir := t.nodes[p.Dir]; dir != nil {
		return dir.Entries[p.Name]
	}
	return nil
}

// Find returns the node at a path, or nil.
func (t *Tree) Find(path string) *Node {
	n := t.Root
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		if n = n.Entries[name]; n == nil {
			break
		}
	}
	return n
}

// PathOf spells a place in a directory that the tree has.
func (t *Tree) PathOf(p Place) string { return Join(t.nodes[p.Dir].Path(), p.Name) }

// Base is what the host had at a path when the guest first changed it.
func (t *Tree) Base(path string) Base {
	dir, name := Split(path)
	return t.covers[dir][name]
}

// Covered returns the bases in the host's directory at a path. They are only to be read.
func (t *Tree) Covered(dir string) map[string]Base { return t.covers[dir] }

// Bases yields each covered path, in no order.
func (t *Tree) Bases() iter.Seq2[string, Base] {
	return func(yield func(string, Base) bool) {
		for dir, bases := range t.covers {
			for name, base := range bases {
				if !yield(Join(dir, name), base) {
					return
				}
			}
		}
	}
}

// Rebase covers a path, or uncovers it with the zero Base.
func (t *Tree) Rebase(path string, base Base) {
	dir, name := Split(path)
	if old, had := t.covers[dir][name]; had {
		t.bytes -= itemCost + len(path) + len(old.Content)
		delete(t.covers[dir], name)
	}
	if base.Mode == 0 {
		return
	}
	if t.covers[dir] == nil {
		t.covers[dir] = map[string]Base{}
	}
	t.covers[dir][name] = base
	t.bytes += itemCost + len(path) + len(base.Content)
}

// Forget gives a path back to the host. Nothing may be left beneath it.
func (t *Tree) Forget(path string) {
	t.Rebase(path, Base{})
	dir, name := Split(path)
	if parent := t.Find(dir); parent != nil && parent.Entries[name] != nil {
		t.Release(t.unlink(parent, name))
	}
}

// Release drops a node if it has no name, and reports whether it did.
func (t *Tree) Release(n *Node) bool {
	if n == t.Root || len(n.names) != 0 {
		return false
	}
	delete(t.nodes, n.ID)
	t.bytes -= itemCost + len(n.Target)
	return true
}

func (t *Tree) link(dir *Node, entry string, n *Node) {
	if dir.Entries == nil {
		dir.Entries = map[string]*Node{}
	}
	dir.Entries[entry], n.names = n, append(n.names, name{dir, entry})
	t.bytes += itemCost + len(entry)
}

func (t *Tree) unlink(dir *Node, entry string) *Node {
	n := dir.Entries[entry]
	delete(dir.Entries, entry)
	n.names = slices.DeleteFunc(n.names, func(at name) bool { return at == name{dir, entry} })
	t.bytes -= itemCost + len(entry)
	return n
}

// Records yields the fewest records that make the same tree.
func (t *Tree) Records() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		if t.Root.Attr != (Attr{}) && !yield(Record{Op: SetAttr, Node: Root, Attr: t.Root.Attr}) {
			return
		}
		added := map[ID]bool{}
		for _, dir := range t.Root.Walk("") {
			for _, name := range slices.Sorted(maps.Keys(dir.Entries)) {
				n := dir.Entries[name]
				r := Record{Op: Link, Node: n.ID, At: Place{dir.ID, name}}
				if !added[n.ID] {
					r.Op, r.Attr, r.Target, r.OnHost = Add, n.Attr, n.Target, n.OnHost
				}
				if added[n.ID] = true; !yield(r) {
					return
				}
			}
		}
		for path, base := range t.Bases() {
			if !yield(Record{Op: Cover, At: Place{Name: path}, Base: base}) {
				return
			}
		}
	}
}

// Size is about how many records Records would yield.
func (t *Tree) Size() int {
	size := len(t.nodes)
	for _, bases := range t.covers {
		size += len(bases)
	}
	return size
}

// Full reports whether the tree takes as much memory as it may.
func (t *Tree) Full() bool { return t.bytes > maxBytes }
