package image

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/inventory"
)

// A node is a file of any type, under all of its names.
type node struct {
	inventory.Entry // without Path
	mtime           time.Time

	target   string          // of a symlink
	contents int             // the number of a regular file in the staging folder
	children map[string]link // nil unless it is a folder
}

func (n *node) is(fileType uint32) bool { return n.Mode&unix.S_IFMT == fileType }

// A link is a name in a folder.
type link struct {
	*node

	// layer is the last that wrote the name, or anything beneath it.
	layer int
}

// A tree is the files of the layers so far. It follows symlinks as the guest would, so
// that none can lead out of it.
type tree struct {
	root  *node
	layer int // the one that is being applied

	// room is what is left of the memory that an image may take, in bytes.
	room int
}

const (
	maxTree  = 1 << 30
	nodeCost = 256
)

func newFolder(mtime time.Time) *node {
	return &node{Entry: inventory.Entry{Mode: unix.S_IFDIR | 0o755}, mtime: mtime, children: map[string]link{}}
}

func newTree() *tree { return &tree{root: newFolder(time.Unix(0, 0)), room: maxTree} }

// A place is a folder, and the length of its path with a final slash.
type place struct {
	*node
	length int
}

// walk returns the folder at a path. If made is nil it changes nothing, and fails with ENOENT
// or ENOTDIR where there is none. Otherwise it adds the missing folders, with that time.
func (t *tree) walk(path string, made *time.Time) (place, error) {
	stack, links := []place{{node: t.root}}, 0
	for name := ""; path != ""; {
		at := stack[len(stack)-1]
		switch name, path, _ = strings.Cut(path, "/"); name {
		case "", ".":
			continue
		case "..":
			stack = stack[:max(1, len(stack)-1)]
			continue
		}
		next := at.children[name]
		switch {
		case next.node != nil && next.is(unix.S_IFLNK):
			if links++; links > maxLinks {
				return at, unix.ELOOP
			} else if path = next.target + "/" + path; path[0] == '/' {
				stack = stack[:1]
			}
			continue
		case next.node != nil && next.is(unix.S_IFDIR):
			if made != nil {
				at.children[name] = link{next.node, t.layer}
			}
		case next.node != nil && (made == nil || next.layer == t.layer):
			return at, unix.ENOTDIR
		case made == nil:
			return at, unix.ENOENT
		default:
			next.node = newFolder(*made)
			if err := t.put(at, name, next.node); err != nil {
				return at, err
			}
		}
		stack = append(stack, place{next.node, at.length + len(name) + 1})
	}
	return stack[len(stack)-1], nil
}

// put gives a node a name. A folder takes over what a folder of that name has in it.
func (t *tree) put(dir place, name string, n *node) error {
	if len(name) > unix.NAME_MAX || dir.length+len(name) > inventory.MaxPath {
		return unix.ENAMETOOLONG
	}
	t.room -= nodeCost + dir.length + len(name) + len(n.target)
	for key, value := range n.Xattrs {
		t.room -= nodeCost + len(key) + len(value)
	}
	if t.room < 0 {
		return fmt.Errorf("the image has too many files: listing them takes over %d MiB", maxTree>>20)
	}
	if old := dir.children[name]; old.node != nil && old.is(unix.S_IFDIR) && n.is(unix.S_IFDIR) {
		n.children = old.children
	}
	dir.children[strings.Clone(name)] = link{n, t.layer}
	return nil
}

// whiteOut removes what lower layers have at a name and beneath it. This layer's own
// files stay, wherever in it the whiteout comes.
func (t *tree) whiteOut(dir *node, name string) {
	if l := dir.children[name]; l.layer < t.layer {
		delete(dir.children, name)
	} else {
		t.makeOpaque(l.node)
	}
}

func (t *tree) makeOpaque(dir *node) {
	for name := range dir.children {
		t.whiteOut(dir, name)
	}
}

// linkTarget returns the file to which a hard link gives another name.
func (t *tree) linkTarget(dir, name string) (*node, error) {
	at, err := t.walk(dir, nil)
	if err != nil {
		return nil, err
	}
	switch n := at.children[name].node; {
	case name == "" || n != nil && n.is(unix.S_IFDIR):
		return nil, errors.New("it is a folder")
	case n == nil:
		return nil, unix.ENOENT
	default:
		return n, nil
	}
}
