package goferfs

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// An inode is a host file of any type.
type inode struct {
	vfs.InodeState
	fs  *Filesystem
	dir *directory // the inode itself, if it is one

	access atomic.Pointer[vfs.Access]
	setID  *sync.RWMutex // one of family.setID

	knownCapabilities atomic.Pointer[knownCapabilities]

	// recheck says that the host changed a directory's attributes. No walk looks
	// up the root or the working directory, so Access itself has to ask.
	recheck atomic.Bool

	// The rest is under Host.mu.
	node      gofer.Node
	dev       vfs.Device
	readAt    tick      // when the request for node started
	readTime  time.Time // when its reply came
	changedAt tick

	// statFresh and accessFresh say that all of node, or its mode and owner,
	// are still true, as far as the events drained so far show.
	statFresh, accessFresh bool

	links   []link // where the file has been seen, the latest last
	former  link   // the last that it lost
	entered int    // how many cached entries lead here, and so bring its events

	descriptors [3]*descriptor // by gofer.Access
	created     *descriptor    // held from Create until the Open that follows

	common   *vfs.InodeState // once the VFS has asked
	listener *gofer.FD       // of a new socket, until it is taken

	// copiedUp says that the file, if it is on the host's overlayfs, is known to
	// be in the upper layer.
	copiedUp bool
}

// A link is a name in a directory.
type link struct {
	dir  *directory
	name string
}

// maxLinks bounds the names remembered for a file with hard links.
const maxLinks = 8

// An inodeKey is a file's identity. On overlayfs a change through one hard link of
// a lower file parts it from the others, so each of those links is a file.
type inodeKey struct {
	id   gofer.Identity
	link link
}

func (n *inode) kind() uint32 { return n.node.Mode & unix.S_IFMT }

func (n *inode) asVFS() vfs.Inode {
	if n.dir != nil {
		return n.dir
	}
	return n
}

// fromVFS undoes asVFS. The VFS passes only inodes of the same filesystem.
func fromVFS(i vfs.Inode) *inode {
	if d, ok := i.(*directory); ok {
		return &d.inode
	}
	n, _ := i.(*inode)
	return n
}

// newInode replaces any inode of the same key. The caller updates it.
func (fs *Filesystem) newInode(key inodeKey, node *gofer.Node) *inode {
	var n *inode
	if node.Mode&unix.S_IFMT == unix.S_IFDIR {
		d := &directory{}
		n, d.dir = &d.inode, d
	} else {
		n = &inode{}
	}
	n.fs, n.node, n.setID = fs, *node, fs.host.family.setID.of(node.Ino)
	n.dev = fs.host.family.device(fs.host.vfs, node.Dev)
	if len(fs.inodes) >= fs.sweepAt {
		maps.DeleteFunc(fs.inodes, func(_ inodeKey, p weak.Pointer[inode]) bool { return p.Value() == nil })
		fs.sweepAt = 2*len(fs.inodes) + 1024
	}
	fs.inodes[key] = weak.Make(n)
	return n
}

// inodeFor returns the inode of a file that was found at a link. If the host has
// reused an inode number, the old inode can stand for the new file: it has no
// descriptor, or the number would have stayed taken.
func (fs *Filesystem) inodeFor(at link, node *gofer.Node) *inode {
	key, kind := inodeKey{id: node.Identity}, node.Mode&unix.S_IFMT
	n := fs.inodes[key].Value()
	mayPart := node.Traits&gofer.Layered != 0 && kind != unix.S_IFDIR && node.Nlink > 1
	if mayPart && (n == nil || !n.copiedUp && !slices.Contains(n.links, at)) {
		key.link = at
		n = fs.inodes[key].Value()
	}
	if n == nil || n.kind() != kind {
		n = fs.newInode(key, node)
	}
	return n
}

func (n *inode) addLink(at link) {
	n.dropLink(at)
	if n.dir != nil {
		n.links = nil
	} else if len(n.links) == maxLinks {
		n.links = slices.Delete(n.links, 0, 1)
	}
	n.links = append(n.links, at)
}

func (n *inode) dropLink(at link) {
	n.former = at
	n.links = slices.DeleteFunc(n.links, func(l link) bool { return l == at })
}

// unlinked notes that the guest has removed one of the file's names.
func (n *inode) unlinked(at link) {
	n.dropLink(at)
	n.changed(false)
	if n.dir == nil && n.node.Nlink > 1 {
		n.node.Nlink--
		return
	}
	n.node.Nlink = 0
	if key := (inodeKey{id: n.node.Identity}); n.fs.inodes[key].Value() == n {
		delete(n.fs.inodes, key)
	}
}

// refAt spells the file's path by way of the i'th latest of its links. The error
// is unix.ESTALE if the way is lost.
func (n *inode) refAt(i int) (gofer.Ref, error) {
	var names []string
	length := 0
	for at := n; at != n.fs.top; i = 0 {
		if i >= len(at.links) {
			return gofer.Ref{}, unix.ESTALE
		}
		l := at.links[len(at.links)-1-i]
		// This also ends a loop, which the host's renames can leave among the links.
		if length += len(l.name) + 1; length > gofer.MaxPath {
			return gofer.Ref{}, unix.ENAMETOOLONG
		}
		names, at = append(names, l.name), &l.dir.inode
	}
	slices.Reverse(names)
	return gofer.Ref{Export: n.fs.export, Path: strings.Join(names, "/"), ID: n.node.Identity}, nil
}

// ask runs a request about the file, which also records the reply. It names the
// file by a descriptor, or else by each known link in turn. If none leads there
// any more, the error is unix.ESTALE.
func (n *inode) ask(request func(ref gofer.Ref, start tick) error) error {
	n.fs.host.renames.RLock()
	defer n.fs.host.renames.RUnlock()
	return n.askLocked(request)
}

// askLocked is ask for a caller that has Host.renames.
func (n *inode) askLocked(request func(ref gofer.Ref, start tick) error) error {
	h := n.fs.host
	if d := n.holdAny(); d != nil {
		defer d.release()
		return request(gofer.Ref{Export: n.fs.export, ByFD: true, FD: d.fd}, h.now())
	}
	for i := 0; ; i++ {
		h.mu.RLock()
		ref, err := n.refAt(i)
		more := i+1 < len(n.links)
		h.mu.RUnlock()
		if err == nil {
			err = request(ref, h.now())
		}
		if err != unix.ESTALE {
			return err
		}
		if !more {
			h.mu.Lock()
			defer h.mu.Unlock()
			n.changed(true)
			return err
		}
	}
}

// orAbsent is for the callers of ask that have no better answer for a lost file.
func orAbsent(err error) error {
	if err == unix.ESTALE {
		return unix.ENOENT
	}
	return err
}
