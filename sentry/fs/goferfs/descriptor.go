package goferfs

import (
	"container/list"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
)

const (
	// maxIdle bounds the descriptors kept for files that the guest has closed.
	maxIdle = 4096

	// crowded is the number at which the table that the Sentry starts with is
	// about to run out.
	crowded = 256
)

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
	users    int
	idle     *list.Element // while users is 0
	reserved bool          // it stays for the next Open, even if the file has gone
}

// A descriptorPool is the idle descriptors of one Host, under Host.mu.
type descriptorPool struct {
	idle  list.List // the longest idle first
	grown bool
}

// roomForDescriptor reports whether the budget allows one more.
func (h *Host) roomForDescriptor() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	p, all := &h.descriptors, h.family
	for all.open.Load() >= all.limit && p.idle.Len() > 0 {
		p.closeOldest()
	}
	return all.open.Load() < all.limit
}

// TakeDescriptor charges the budget for a descriptor that no export has given, if
// there is room.
func (h *Host) TakeDescriptor() bool {
	room := h.roomForDescriptor()
	if room {
		h.family.open.Add(1)
	}
	return room
}

// ReturnDescriptor undoes TakeDescriptor.
func (h *Host) ReturnDescriptor() { h.family.open.Add(-1) }

func (p *descriptorPool) closeOldest() { p.idle.Front().Value.(*descriptor).close() }

// outdated reports whether mapping d would show data from before a copy-up.
func (d *descriptor) outdated() bool { return d.lower && d.inode.copiedUp }

// adopt returns a held descriptor, which later opens will share. If another open
// got there first it is that one's, which must stay known as long as it is in use.
func (n *inode) adopt(fd gofer.FD, access gofer.Access, lower bool) *descriptor {
	switch old := n.descriptors[access]; {
	case old == nil:
	case !old.outdated():
		fd.Close()
		return old.hold()
	case old.users == 0:
		old.close()
	}
	d := &descriptor{inode: n, fd: fd, access: access, lower: lower, users: 1}
	n.descriptors[access] = d
	pool, all := &n.fs.host.descriptors, n.fs.host.family
	if all.open.Add(1) >= crowded && !pool.grown {
		pool.grown = true
		go growTable(min(2*maxIdle-1, int(all.limit)))
	}
	return d
}

// growTable makes room for descriptors up to highest. Each growth of a shared
// table waits out an RCU grace period, which costs as much as several hundred
// opens, so it is done once, and where nobody waits for it.
func growTable(highest int) {
	if fd, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, highest); err == nil {
		unix.Close(fd)
	}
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
	h := d.inode.fs.host
	h.mu.Lock()
	retired := d.unhold()
	h.mu.Unlock()
	if retired {
		if d.access != unix.O_RDONLY {
			defer h.outside.end(h.outside.begin(unix.IN_CLOSE_WRITE, d.inode, nil))
		}
		// This may write the file back, or free its blocks.
		d.fd.Close()
	}
}

// unhold reports whether the caller is left to close the host's descriptor.
func (d *descriptor) unhold() (retired bool) {
	if d.users--; d.users > 0 {
		return false
	}
	// Without an entry no event would say that the file has been removed.
	n, pool := d.inode, &d.inode.fs.host.descriptors
	if d.access != unix.O_RDONLY || n.descriptors[d.access] != d || n.entered == 0 && !d.reserved {
		d.retire()
		return true
	}
	if d.idle = pool.idle.PushBack(d); pool.idle.Len() > maxIdle {
		pool.closeOldest()
	}
	return false
}

// retire takes a descriptor that has no users off the books.
func (d *descriptor) retire() {
	n := d.inode
	if n.fs.host.family.open.Add(-1); d.idle != nil {
		n.fs.host.descriptors.idle.Remove(d.idle)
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
	if d := n.descriptors[unix.O_RDONLY]; d != nil && d.users == 0 && !d.reserved {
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
	if access != unix.O_RDONLY {
		// The gofer closes its copy, and so does adopt if it loses a race.
		defer h.outside.end(h.outside.begin(unix.IN_CLOSE_WRITE, n, nil))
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
		d = n.adopt(fd, access, node.Traits&gofer.Layered != 0 && !copiedUp)
		return nil
	})
	return d, err
}
