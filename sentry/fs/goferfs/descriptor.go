package goferfs

import (
	"container/list"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
)

// maxIdle bounds the descriptors kept for files that the guest has closed.
const maxIdle = 2048

// A descriptor is a host descriptor of a regular file, which all opens of that
// file with the same access share. None of them uses its offset but Append.
//
// A read-only one is kept when it falls idle. A writable one is not, because it
// would keep the host from executing the file, and hold back IN_CLOSE_WRITE.
type descriptor struct {
	inode  *inode
	fd     gofer.FD
	access gofer.Access

	// lower says that it may map a lower file of the host's overlayfs.
	lower bool

	// offset is held while the host's offset matters.
	offset sync.Mutex

	// Under Host.mu.
	users int
	idle  *list.Element // while users is 0
}

// A descriptorPool is the budget of one Host, under Host.mu.
type descriptorPool struct {
	open, limit int
	idle        list.List // the longest idle first
}

// roomForDescriptor reports whether the budget allows one more.
func (h *Host) roomForDescriptor() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := &h.descriptors
	for p.open >= p.limit && p.idle.Len() > 0 {
		p.closeOldest()
	}
	return p.open < p.limit
}

func (p *descriptorPool) closeOldest() { p.idle.Front().Value.(*descriptor).close() }

// outdated reports whether mapping d would show data from before a copy-up.
func (d *descriptor) outdated() bool { return d.lower && d.inode.copiedUp }

// addDescriptor returns a held descriptor, which later opens will share.
func (n *inode) addDescriptor(fd gofer.FD, access gofer.Access, lower bool) *descriptor {
	if old := n.descriptors[access]; old != nil && old.users == 0 {
		old.close()
	}
	d := &descriptor{inode: n, fd: fd, access: access, lower: lower, users: 1}
	n.descriptors[access] = d
	n.fs.host.descriptors.open++
	return d
}

func (d *descriptor) hold() *descriptor {
	if d.users++; d.idle != nil {
		d.inode.fs.host.descriptors.idle.Remove(d.idle)
		d.idle = nil
	}
	return d
}

// hold returns a descriptor that serves an open with access, or nil.
func (n *inode) hold(access gofer.Access) *descriptor {
	n.fs.host.mu.Lock()
	defer n.fs.host.mu.Unlock()
	d := n.descriptors[access]
	if d == nil && access == unix.O_WRONLY {
		d = n.descriptors[unix.O_RDWR]
	}
	if d == nil || d.outdated() {
		return nil
	}
	return d.hold()
}

// holdAny returns a descriptor that leads to the file, or nil.
func (n *inode) holdAny() *descriptor {
	if n.dir != nil {
		return nil
	}
	n.fs.host.mu.Lock()
	defer n.fs.host.mu.Unlock()
	for _, d := range n.descriptors {
		if d != nil {
			return d.hold()
		}
	}
	return nil
}

func (d *descriptor) release() {
	n := d.inode
	h := n.fs.host
	h.mu.Lock()
	if d.users--; d.users > 0 {
		h.mu.Unlock()
		return
	}
	// Without an entry no event would say that the file has been removed.
	if d.access == unix.O_RDONLY && n.descriptors[d.access] == d && n.entered > 0 {
		d.idle = h.descriptors.idle.PushBack(d)
		if h.descriptors.idle.Len() > maxIdle {
			h.descriptors.closeOldest()
		}
		h.mu.Unlock()
		return
	}
	d.retire()
	h.mu.Unlock()
	// This close may write the file back, or free its blocks.
	d.fd.Close()
}

// retire takes a descriptor that has no users off the books.
func (d *descriptor) retire() {
	n := d.inode
	pool := &n.fs.host.descriptors
	if pool.open--; d.idle != nil {
		pool.idle.Remove(d.idle)
	}
	if n.descriptors[d.access] == d {
		n.descriptors[d.access] = nil
	}
}

func (d *descriptor) close() {
	d.retire()
	d.fd.Close()
}

func (n *inode) closeIdle() {
	if d := n.descriptors[unix.O_RDONLY]; d != nil && d.users == 0 {
		d.close()
	}
}

// acquire is hold, with a request to the gofer if need be. If the file has gone,
// the error is unix.ESTALE, on which the VFS looks its name up again.
func (n *inode) acquire(access gofer.Access) (*descriptor, error) {
	if d := n.hold(access); d != nil {
		return d, nil
	}
	if access == unix.O_WRONLY {
		// One descriptor then serves every writer, and shared mappings too.
		if d, err := n.request(unix.O_RDWR); err != unix.EACCES {
			return d, err
		}
	}
	return n.request(access)
}

func (n *inode) request(access gofer.Access) (d *descriptor, err error) {
	h := n.fs.host
	if !h.roomForDescriptor() {
		return nil, unix.ENFILE
	}
	err = n.ask(func(ref gofer.Ref, start tick) error {
		h.mu.RLock()
		copiedUp := n.copiedUp || access != unix.O_RDONLY
		h.mu.RUnlock()
		node, fd, err := h.client.Open(ref, access)
		if err != nil {
			return err
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		n.update(&node, start)
		n.copiedUp = n.copiedUp || copiedUp
		// If another open got there first, its descriptor may outlive this one,
		// and be all that leads to the file.
		if d = n.descriptors[access]; d != nil && !d.outdated() {
			fd.Close()
			d.hold()
		} else {
			d = n.addDescriptor(fd, access, node.Traits&gofer.Layered != 0 && !copiedUp)
		}
		return nil
	})
	return d, err
}
