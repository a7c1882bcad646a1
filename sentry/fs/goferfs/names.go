package goferfs

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// changeNames makes a request that raises the given events, which must not count
// as the host's doing. If it succeeds, record runs under Host.mu to say what each
// event's name now holds.
//
// The events wait for the next drain, unless request asks for one now. It has to if
// others may be queued that would mean something else once the names have changed.
func (h *Host) changeNames(start tick, request func() (drain bool, err error), record func(), events ...*nameEvent) error {
	h.mu.Lock()
	h.expected = append(h.expected, events...)
	h.mu.Unlock()
	drain, err := request()
	if drain {
		h.drain()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.expected = slices.DeleteFunc(h.expected, func(e *nameEvent) bool {
		if !slices.Contains(events, e) {
			return false
		}
		if drain || err != nil || !e.dir.cacheable(start) {
			return true
		}
		e.watch, e.dueBy = e.dir.watch, h.drains.Load()+1
		h.awaited.Store(true)
		return false
	})
	if err == nil {
		record()
	}
	// A file that moves is entered under its new name first, to stay fresh.
	for _, e := range events {
		if err == nil && e.dir.cacheable(start) {
			e.dir.set(e.name, entry{inode: e.result, absent: e.result == nil})
		} else {
			e.dir.set(e.name, entry{})
		}
	}
	for _, e := range events {
		e.dir.namesChanged()
	}
	h.trim()
	return err
}

func wireNode(spec vfs.NewNode) gofer.NewNode {
	return gofer.NewNode{
		Mode: uint32(spec.Mode), UID: uint32(spec.UID), GID: uint32(spec.GID), Target: spec.Target, Listen: gofer.SocketType(spec.SocketType),
	}
}

// Create implements vfs.Directory. A FIFO is only a name on the host: the VFS keeps
// the pipe. So is a socket, unless the gofer may listen on it.
func (d *directory) Create(_ vfs.Caller, name string, spec vfs.NewNode) (vfs.Inode, error) {
	h, event := d.fs.host, &nameEvent{link: link{d, name}, mask: unix.IN_CREATE}
	if spec.Mode.IsRegular() && !h.roomForDescriptor() {
		return nil, unix.ENFILE
	}
	defer h.outside.end(h.outside.begin(unix.IN_CREATE|unix.IN_ATTRIB|unix.IN_CLOSE_WRITE, nil, nil, event.link))
	err := d.ask(func(ref gofer.Ref, start tick) error {
		var node gofer.Node
		var fd gofer.FD
		err := h.changeNames(start, func() (drain bool, err error) {
			node, fd, err = h.client.Create(ref, name, wireNode(spec))
			return node.Adopted, err
		}, func() {
			event.result = d.fs.created(&node, fd, spec.Opening, start)
			event.result.addLink(event.link)
		}, event)
		if err == nil {
			event.result.settle()
		}
		return err
	})
	if err != nil {
		return nil, orAbsent(err)
	}
	return event.result.asVFS(), nil
}

// created makes the inode of a new file.
func (fs *Filesystem) created(node *gofer.Node, fd gofer.FD, opening bool, start tick) *inode {
	n := fs.newInode(inodeKey{id: node.Identity}, node)
	n.updateOwn(node, start)
	n.copiedUp = true
	if isEndpoint(n.kind()) {
		fs.host.family.renew(node.Identity)
	}
	switch {
	case fd == gofer.NoFD:
	case n.kind() == unix.S_IFSOCK:
		n.listener = new(fd)
	case opening:
		n.created = n.adopt(fd, unix.O_RDWR, false)
	default:
		fd.Close()
	}
	if n.dir != nil {
		// A new directory is cheap to list, and is about to be filled.
		n.dir.misses = maxNames
	}
	return n
}

// settle trusts the mode and owner of a file that the guest has just named.
func (n *inode) settle() {
	n.fs.host.mu.Lock()
	defer n.fs.host.mu.Unlock()
	n.accessFresh = n.accessFresh || n.entered > 0 && n.changedAt < n.readAt
}

// CreateTemp implements vfs.TempCreator.
func (d *directory) CreateTemp(_ vfs.Caller, spec vfs.NewNode) (vfs.Inode, error) {
	h := d.fs.host
	if !h.roomForDescriptor() {
		return nil, unix.ENFILE
	}
	var n *inode
	err := d.ask(func(ref gofer.Ref, start tick) error {
		node, fd, err := h.client.CreateTemp(ref, wireNode(spec))
		if err == nil {
			h.mu.Lock()
			defer h.mu.Unlock()
			n = d.fs.created(&node, fd, spec.Opening, start)
		}
		return err
	})
	if err != nil {
		return nil, orAbsent(err)
	}
	return n, nil
}

// Link implements vfs.Directory.
func (d *directory) Link(_ vfs.Caller, name string, target vfs.Inode) error {
	h, n := d.fs.host, fromVFS(target)
	event := &nameEvent{link: link{d, name}, mask: unix.IN_CREATE, result: n}
	defer h.outside.end(h.outside.begin(unix.IN_CREATE|unix.IN_ATTRIB, n, nil, event.link))
	return orAbsent(n.ask(func(ref gofer.Ref, start tick) error {
		dir, err := d.ref()
		if err != nil {
			return err
		}
		var node gofer.Node
		return h.changeNames(start, func() (drain bool, err error) {
			node, err = h.client.Link(ref, dir, name)
			// Overlayfs may have copied the file up.
			return node.Traits&gofer.Layered != 0, err
		}, func() {
			n.updateOwn(&node, start)
			n.addLink(event.link)
		}, event)
	}))
}

func (d *directory) ref() (gofer.Ref, error) {
	d.fs.host.mu.RLock()
	defer d.fs.host.mu.RUnlock()
	return d.refAt(0)
}

// Remove implements vfs.Directory.
func (d *directory) Remove(_ vfs.Caller, name string, child vfs.Inode) error {
	h, n := d.fs.host, fromVFS(child)
	event := &nameEvent{link: link{d, name}, mask: unix.IN_DELETE}
	defer h.outside.end(h.outside.begin(unix.IN_DELETE|unix.IN_ATTRIB|unix.IN_DELETE_SELF, n, nil, event.link))
	return orAbsent(d.ask(func(ref gofer.Ref, start tick) error {
		// A queued change under this name matters to the file's other names.
		h.mu.RLock()
		survives := n.dir == nil && n.node.Nlink > 1
		h.mu.RUnlock()
		return h.changeNames(start,
			func() (bool, error) { return survives, h.client.Remove(ref, name, n.dir != nil) },
			func() { n.unlinked(event.link) }, event)
	}))
}

// Rename implements vfs.Directory.
func (d *directory) Rename(_ vfs.Caller, r vfs.Rename) error {
	h, moved, other := d.fs.host, fromVFS(r.Moved), fromVFS(r.Replaced)
	from, to := link{d, r.OldName}, link{fromVFS(r.NewDir).dir, r.NewName}
	events := []*nameEvent{{link: to, mask: unix.IN_MOVED_TO, result: moved}, {link: from, mask: unix.IN_MOVED_FROM}}
	var flags gofer.RenameFlags
	switch {
	case r.Exchange:
		flags, events[1].result = unix.RENAME_EXCHANGE, other
		events = append(events,
			&nameEvent{link: from, mask: unix.IN_MOVED_TO, result: other},
			&nameEvent{link: to, mask: unix.IN_MOVED_FROM, result: moved})
	case r.NoReplace:
		flags = unix.RENAME_NOREPLACE
	}
	defer h.outside.end(h.outside.begin(unix.IN_MOVE|unix.IN_MOVE_SELF|unix.IN_ATTRIB|unix.IN_DELETE_SELF, moved, other, from, to))
	h.renames.Lock()
	defer h.renames.Unlock()
	return orAbsent(d.askLocked(func(ref gofer.Ref, start tick) error {
		newDir, err := to.dir.ref()
		if err != nil {
			return err
		}
		return h.changeNames(start, func() (bool, error) {
			return true, h.client.Rename(ref, from.name, newDir, to.name, flags)
		}, func() {
			moved.move(from, to)
			if r.Exchange {
				other.move(to, from)
			} else if other != nil {
				other.unlinked(to)
			}
		}, events...)
	}))
}

func (n *inode) move(from, to link) {
	n.dropLink(from)
	n.addLink(to)
	n.changed(false)
}

// Sync implements vfs.Syncer.
func (d *directory) Sync(vfs.Caller, bool) error {
	err := d.ask(func(ref gofer.Ref, _ tick) error { return d.fs.host.client.Sync(ref) })
	if err == unix.ESTALE {
		d.fs.host.mu.RLock()
		defer d.fs.host.mu.RUnlock()
		if d.node.Nlink == 0 {
			return nil // a removed directory has nothing to flush
		}
	}
	return err
}
