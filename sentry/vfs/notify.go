package vfs

import "golang.org/x/sys/unix"

// Renamed joins IN_MOVED_FROM when a name stays in its directory. It is for
// dnotify, and has the value of the kernel's FS_RENAME.
const Renamed EventMask = 0x10000000

// notify reports a change of l's attributes, or a use of it, to its directory and
// then to itself.
func (l Location) notify(mask EventMask) {
	if l.mount.vfs.observed() {
		l.node.notify(Event{Mask: mask})
	}
}

// notify is Location.notify for what happens through an open file.
func (f *File) notify(mask EventMask) {
	if f.at.mount.vfs.observed() {
		f.at.node.notify(Event{Mask: mask, Unlinked: f.at.node.fate.Load() == removed})
	}
}

func (n *node) notify(e Event) {
	// Who can watch /dev does not learn from that when a terminal is typed at.
	private := n.kind.isSpecial() && e.Mask&(unix.IN_ACCESS|unix.IN_MODIFY) != 0
	e.Mask |= n.dirBit()
	if at := n.place.Load(); at.parent != nil && !private {
		named := e
		named.Name = at.name
		tell(at.parent.inode, named)
	}
	tell(n.inode, e)
}

// notifyName reports to its directory that n's name has come or gone.
func (v *VFS) notifyName(n *node, mask EventMask) {
	if v.observed() {
		at := n.place.Load()
		tell(at.parent.inode, Event{Mask: mask | n.dirBit(), Name: at.name})
	}
}

// notifyLinks reports that the count of n's links has changed.
func (v *VFS) notifyLinks(n *node) {
	if v.observed() {
		tell(n.inode, Event{Mask: unix.IN_ATTRIB | n.dirBit()})
	}
}

// notifyUnlinked reports the end of a file whose name n has been removed, if that
// was its last. While it is open under that name, the report waits.
func (v *VFS) notifyUnlinked(c Caller, n *node) {
	if !v.observed() || !n.inode.State().Observed() {
		return
	}
	if !n.kind.IsDir() {
		if stat, err := n.inode.Stat(c); err == nil && stat.Nlink > 0 {
			return
		}
	}
	n.doomed.Store(true)
	n.notifyIfGone()
}

func (n *node) notifyIfGone() {
	if n.doomed.Load() && n.files.Load() == 0 && n.doomed.Swap(false) {
		tell(n.inode, Event{Mask: unix.IN_DELETE_SELF})
	}
}

// notifyMove reports that n has come from a place, in place of replaced unless
// that is nil.
func (v *VFS) notifyMove(n *node, from *place, replaced *node) {
	if !v.observed() {
		return
	}
	to, cookie, left := n.place.Load(), v.NewCookie(), EventMask(unix.IN_MOVED_FROM)
	if from.parent == to.parent {
		left |= Renamed
	}
	tell(from.parent.inode, Event{Mask: left | n.dirBit(), Name: from.name, Cookie: cookie})
	tell(to.parent.inode, Event{Mask: unix.IN_MOVED_TO | n.dirBit(), Name: to.name, Cookie: cookie})
	if replaced != nil {
		v.notifyLinks(replaced)
	}
	tell(n.inode, Event{Mask: unix.IN_MOVE_SELF})
}

// events returns what observers hear of a change.
func (change Change) events() (mask EventMask) {
	if change.Mask&(ChangeMode|ChangeUID|ChangeGID|ChangeACLs) != 0 {
		mask |= unix.IN_ATTRIB
	}
	if change.Mask&ChangeSize != 0 {
		mask |= unix.IN_MODIFY
	}
	switch change.Mask & (ChangeAtime | ChangeMtime) {
	case ChangeAtime:
		mask |= unix.IN_ACCESS
	case ChangeMtime:
		mask |= unix.IN_MODIFY
	case ChangeAtime | ChangeMtime:
		mask |= unix.IN_ATTRIB
	}
	return mask
}

// setStat changes the file at l, and reports that.
func (l Location) setStat(c Caller, change Change) error {
	return l.notifyUnless(l.Inode().SetStat(c, change), change.events())
}

func (l Location) notifyUnless(err error, mask EventMask) error {
	if err == nil && mask != 0 {
		l.notify(mask)
	}
	return err
}
