package goferfs

import (
	"time"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// attributeLifetime bounds how long a change that raises no event goes unseen.
const attributeLifetime = time.Second

// changed notes that the file's attributes, perhaps with its mode or owner, are
// no longer the cached ones.
func (n *inode) changed(access bool) {
	n.changedAt, n.statFresh = n.fs.host.now(), false
	n.accessFresh = n.accessFresh && !access
}

// update caches the reply to a request that began at start, unless it has a later one.
func (n *inode) update(node *gofer.Node, start tick) {
	if start < n.readAt {
		return
	}
	// Overlayfs may renumber a file that it copies up.
	if node.Identity != n.node.Identity {
		n.fs.inodes[inodeKey{id: node.Identity}] = weak.Make(n)
	}
	n.node, n.readAt, n.readTime = *node, start, time.Now()
	n.publishAccess()
	quiet := n.changedAt < start
	if n.dir == nil {
		n.statFresh = quiet && n.entered > 0
	} else {
		// Only a directory's own watch reports the changes to its times.
		n.dir.setWatch(node.Watch, start)
		n.statFresh = quiet && node.Watch != 0 && node.Watch == n.dir.watch
	}
	n.accessFresh = n.statFresh || quiet && n.entered > 0
	if quiet {
		n.recheck.Store(false)
	}
}

// updateOwn caches the reply to a request that changed the file. The caller has
// drained that change's events, which must not outdate the mode and the owner.
func (n *inode) updateOwn(node *gofer.Node, start tick) {
	n.readAt = 0
	n.update(node, start)
	n.readAt = n.fs.host.now()
	n.accessFresh = n.entered > 0 || n.dir != nil && n.dir.watch != 0
	n.recheck.Store(false)
}

func (n *inode) publishAccess() {
	access := vfs.Access{Mode: vfs.Mode(n.node.Mode), UID: auth.UID(n.node.UID), GID: auth.GID(n.node.GID)}
	if old := n.access.Load(); old == nil || *old != access {
		n.access.Store(new(access))
	}
}

func (n *inode) expired() bool {
	return n.dir == nil && !n.fs.options.TrustEvents && time.Since(n.readTime) > attributeLifetime
}

func (n *inode) statOf(a *gofer.Attr) vfs.Stat {
	return vfs.Stat{
		Dev: n.dev, Rdev: vfs.Device(a.Rdev), Ino: a.Ino,
		Mode: vfs.Mode(a.Mode), Nlink: a.Nlink, UID: auth.UID(a.UID), GID: auth.GID(a.GID),
		Size: a.Size, Blocks: a.Blocks, Atime: a.Atime, Mtime: a.Mtime, Ctime: a.Ctime,
	}
}

// Access implements vfs.Inode.
func (n *inode) Access() vfs.Access {
	if n.recheck.Load() && n.recheck.Swap(false) {
		_, _ = n.fetch()
	}
	return *n.access.Load()
}

// Stat implements vfs.Inode.
func (n *inode) Stat(vfs.Caller) (vfs.Stat, error) { return n.stat(false) }

// StatRefreshed implements vfs.RefreshedStater.
func (n *inode) StatRefreshed(vfs.Caller) (vfs.Stat, error) { return n.stat(true) }

// stat is told whether the caller has just drained the events.
func (n *inode) stat(drained bool) (vfs.Stat, error) {
	if stat, ok := n.statLocally(drained); ok {
		return stat, nil
	}
	stat, err := n.fetch()
	if err == unix.ESTALE {
		// Whoever still holds a removed file sees it as it last was.
		n.fs.host.mu.RLock()
		defer n.fs.host.mu.RUnlock()
		stat, err = n.statOf(&n.node.Attr), nil
		stat.Nlink = 0
	}
	return stat, err
}

func (n *inode) statLocally(drained bool) (vfs.Stat, bool) {
	if d := n.holdAny(); d != nil {
		defer d.release()
		return n.statThrough(d, drained)
	}
	h := n.fs.host
	if !drained {
		h.drain()
	}
	h.mu.RLock()
	defer h.mu.RUnlock()
	return n.statOf(&n.node.Attr), n.statFresh && !n.expired()
}

// statThrough reads attributes from a descriptor, all but the owner, whom the
// Sentry's user namespace cannot name. It reports whether the cached owner holds.
func (n *inode) statThrough(d *descriptor, drained bool) (vfs.Stat, bool) {
	h := n.fs.host
	start := h.now()
	var st unix.Stat_t
	if unix.Fstat(int(d.fd), &st) != nil {
		return vfs.Stat{}, false
	}
	h.mu.RLock()
	attr, fresh := n.node.Attr, n.statFresh
	h.mu.RUnlock()
	untouched := fresh && st.Ctim == attr.Ctime && st.Mtim == attr.Mtime && st.Size == attr.Size && st.Mode == attr.Mode
	attr.Mode, attr.Nlink, attr.Size, attr.Blocks = st.Mode, uint32(st.Nlink), st.Size, st.Blocks
	attr.Atime, attr.Mtime, attr.Ctime = st.Atim, st.Mtim, st.Ctim
	if untouched {
		return n.statOf(&attr), true
	}
	if !drained {
		h.drain()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	// Nobody outside can reach a file that has no name.
	if st.Nlink != 0 && (!n.accessFresh || n.expired()) {
		return vfs.Stat{}, false
	}
	attr.UID, attr.GID = n.node.UID, n.node.GID
	if n.readAt < start {
		attr.Identity = n.node.Identity
		n.node.Attr, n.readAt = attr, start
		n.statFresh = n.changedAt < start && n.entered > 0
		n.publishAccess()
	}
	return n.statOf(&attr), true
}

// fetch asks the gofer for the attributes.
func (n *inode) fetch() (stat vfs.Stat, err error) {
	h := n.fs.host
	err = n.ask(func(ref gofer.Ref, start tick) error {
		node, err := h.client.Stat(ref)
		if err != nil {
			return err
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		n.update(&node, start)
		stat = n.statOf(&node.Attr)
		return nil
	})
	return stat, err
}

// SetStat implements vfs.Inode.
func (n *inode) SetStat(c vfs.Caller, change vfs.Change) error {
	if change.Mask == vfs.ChangeSize {
		if d := n.hold(unix.O_WRONLY); d != nil {
			defer d.release()
			return n.modify(c, func() error { return unix.Ftruncate(int(d.fd), change.Size) })
		}
		return n.modify(c, func() error { return n.setStat(change) })
	}
	n.setID.RLock()
	defer n.setID.RUnlock()
	if n.alreadyHas(change) {
		return nil
	}
	return n.setStat(change)
}

// alreadyHas reports whether a change would leave every attribute as it is, even
// the change time, which Linux takes from a clock that moves once in a timer tick.
// Programs that make a file often give it the owner or mode that it was born with.
func (n *inode) alreadyHas(change vfs.Change) bool {
	h := n.fs.host
	same := func() (ctime unix.Timespec, ok bool) {
		h.mu.RLock()
		defer h.mu.RUnlock()
		a := &n.node.Attr
		has := func(bit vfs.ChangeMask) bool { return change.Mask&bit != 0 }
		// An open writer shows that the export is writable and the file copied up.
		// Chown takes set-ID bits and capabilities from a program.
		return a.Ctime, n.accessFresh && !n.expired() && n.descriptors[unix.O_RDWR] != nil && a.Mode&(setIDBits|0o111) == 0 &&
			(!has(vfs.ChangeMode) || uint32(change.Mode) == a.Mode&0o7777) &&
			(!has(vfs.ChangeUID) || uint32(change.UID) == a.UID) &&
			(!has(vfs.ChangeGID) || uint32(change.GID) == a.GID)
	}
	// The first look spares most changes the syscalls.
	if _, ok := same(); !ok || change.Mask&^(vfs.ChangeMode|vfs.ChangeUID|vfs.ChangeGID) != 0 {
		return false
	}
	h.drain()
	ctime, ok := same()
	var tick unix.Timespec
	return ok && unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &tick) == nil &&
		tick.Nano() <= ctime.Nano() && ctime.Nano() <= time.Now().UnixNano()
}

// setStat has the gofer make a change. The caller has inode.setID.
func (n *inode) setStat(change vfs.Change) error {
	h := n.fs.host
	defer h.outside.end(h.outside.begin(unix.IN_MODIFY|unix.IN_ATTRIB, n, nil))
	err := n.ask(func(ref gofer.Ref, start tick) error {
		node, err := h.client.SetStat(ref, WireChange(change))
		if err != nil {
			return err
		}
		h.drain()
		h.mu.Lock()
		defer h.mu.Unlock()
		n.updateOwn(&node, start)
		n.copiedUp = n.copiedUp || change.Mask&vfs.ChangeSize != 0
		return nil
	})
	if err == unix.ESTALE {
		return n.setStatOfRemoved(change)
	}
	return err
}

// setStatOfRemoved changes a file of which only the cached attributes are left.
func (n *inode) setStatOfRemoved(change vfs.Change) error {
	n.fs.host.mu.Lock()
	defer n.fs.host.mu.Unlock()
	a := &n.node.Attr
	if a.Nlink != 0 {
		return unix.ENOENT
	}
	stat := n.statOf(a)
	stat.Apply(change)
	a.Mode, a.UID, a.GID, a.Size = uint32(stat.Mode), uint32(stat.UID), uint32(stat.GID), stat.Size
	a.Atime, a.Mtime, a.Ctime = stat.Atime, stat.Mtime, stat.Ctime
	n.publishAccess()
	return nil
}

// WireChange is a change as the gofer takes it.
func WireChange(c vfs.Change) gofer.Change {
	wire := gofer.Change{Mode: uint32(c.Mode), UID: uint32(c.UID), GID: uint32(c.GID), Size: c.Size, Atime: c.Atime, Mtime: c.Mtime}
	for _, bit := range [...]struct {
		vfs  vfs.ChangeMask
		wire gofer.ChangeMask
	}{
		{vfs.ChangeMode, gofer.ChangeMode}, {vfs.ChangeUID, gofer.ChangeUID}, {vfs.ChangeGID, gofer.ChangeGID},
		{vfs.ChangeSize, gofer.ChangeSize}, {vfs.ChangeAtime, gofer.ChangeAtime}, {vfs.ChangeMtime, gofer.ChangeMtime},
	} {
		if c.Mask&bit.vfs != 0 {
			wire.Mask |= bit.wire
		}
	}
	return wire
}

// Readlink implements vfs.Symlink.
func (n *inode) Readlink(vfs.Caller) (string, error) {
	n.fs.host.mu.RLock()
	defer n.fs.host.mu.RUnlock()
	if n.kind() != unix.S_IFLNK {
		return "", unix.EINVAL
	}
	return n.node.Target, nil
}
