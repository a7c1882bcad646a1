// Package textfs makes a filesystem of functions, for /proc and /sys. A file is
// a function that writes text. It is not an API.
//
// Nothing is built before it is looked up, and nothing is stored but the text
// that an open file is part of the way through.
package textfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A Node describes a file, a link or a directory.
type Node struct {
	Name string
	Mode vfs.Mode

	// Owner is nil for what the directory's Owner says, and at the top for root.
	Owner func() (auth.UID, auth.GID)

	// Guard, if set, is asked before a file is opened, a link is read or
	// followed, or a directory is searched or listed. For a directory it stands
	// in for the permissions in Mode.
	Guard func(c vfs.Caller) error

	// A file has Show. It may also have Store, which takes each whole write.
	Show  func(c vfs.Caller, out *Text) error
	Store func(c vfs.Caller, text string) error

	// A file that is not text has Open instead.
	Open func(c vfs.Caller) (vfs.FileOps, error)

	// Watch, if set, gives each open file something to poll.
	Watch func() vfs.Pollable

	// MayWrite, if set, stands in for the write permissions in Mode.
	MayWrite func(c vfs.Caller) bool

	// A link has Target. A magic link also has Jump.
	Target func(c vfs.Caller) (string, error)
	Jump   func(c vfs.Caller) (vfs.Location, error)

	// A directory has Fixed entries, which are asked for once, and Live ones.
	Fixed func() []Node
	Live  Listing

	// Amend, if set, completes what stat says.
	Amend func(*vfs.Stat)

	// Identity is comparable. A live entry is another file once that changes.
	Identity any
}

// A Listing is the entries of a directory that come and go.
type Listing interface {
	Find(name string) (Node, bool)
	All() []Node
}

// File describes a file that anyone may read.
func File(name string, show func(c vfs.Caller, out *Text) error) Node {
	return Node{Name: name, Mode: unix.S_IFREG | 0o444, Show: show}
}

// Report describes a file that is the same for every reader.
func Report(name string, show func(out *Text)) Node {
	return File(name, func(_ vfs.Caller, out *Text) error {
		show(out)
		return nil
	})
}

// Constant describes a file that has one line, which never changes.
func Constant[T string | ~int | ~int32 | ~uint64](name string, value T) Node {
	return Report(name, func(out *Text) { out.Printf("%v\n", value) })
}

// Link describes a symlink.
func Link(name string, target func(c vfs.Caller) (string, error)) Node {
	return Node{Name: name, Mode: unix.S_IFLNK | 0o777, Target: target}
}

// Dir describes a directory whose entries are made on first use.
func Dir(name string, fixed func() []Node) Node {
	return Node{Name: name, Mode: unix.S_IFDIR | 0o555, Fixed: fixed}
}

// DirOf describes a directory that has the given entries.
func DirOf(name string, entries ...Node) Node {
	return Dir(name, func() []Node { return entries })
}

// WithPermissions returns n with other permissions.
func (n Node) WithPermissions(permissions vfs.Mode) Node {
	n.Mode = n.Mode.Type() | permissions
	return n
}
