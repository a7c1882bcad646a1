package vfs

import (
	"slices"

	"golang.org/x/sys/unix"
)

// A MountChange is what mount_setattr, or a remount, does to a mount.
type MountChange struct {
	Flags       FlagChange
	Propagation Propagation // zero for no change
	Recursive   bool
}

// permits reports whether change leaves m's frozen flags alone.
func (m *mount) permits(change FlagChange) bool {
	return (change.of(m)^m.top().ownFlags())&m.frozen == 0
}

// Change alters the mount whose top is at, and perhaps those under it: all or none.
func (ns *MountNamespace) Change(at Location, change MountChange) error {
	ns.vfs.mounting.Lock()
	defer ns.vfs.mounting.Unlock()
	home, mounts := at.mount.ns.Load(), []*mount{at.mount}
	if !at.IsMountRoot() || home != ns && (home == nil || !home.detached || home.root != at.mount) {
		return unix.EINVAL
	}
	if change.Recursive {
		mounts = at.mount.family()
	}
	for _, m := range mounts {
		switch {
		case !m.permits(change.Flags):
			return unix.EPERM
		case change.Flags.Set.Has(ReadOnly) && m.writers.Load() > 0:
			return unix.EBUSY
		}
	}
	for _, m := range mounts {
		m.flags.Store(uint32(change.Flags.of(m)))
		if change.Propagation != 0 {
			m.setPropagation(change.Propagation)
		}
	}
	home.changed()
	return nil
}

// Remount is MS_REMOUNT: it changes a mount, and the options of its filesystem.
func (ns *MountNamespace) Remount(c Caller, at Location, change FlagChange, super SuperFlags, options Options) error {
	ns.vfs.mounting.Lock()
	defer ns.vfs.mounting.Unlock()
	switch {
	case !at.IsMountRoot(), !ns.contains(at):
		return unix.EINVAL
	case !at.mount.permits(change):
		return unix.EPERM
	}
	if err := at.mount.tree.reconfigure(c, super, options); err != nil {
		return err
	}
	at.mount.flags.Store(uint32(change.of(at.mount)))
	ns.changed()
	return nil
}

// Reconfigure changes the options of the filesystem that holds l.
func (l Location) Reconfigure(c Caller, super SuperFlags, options Options) error {
	l.mount.vfs.mounting.Lock()
	defer l.mount.vfs.mounting.Unlock()
	return l.mount.tree.reconfigure(c, super, options)
}

func (t *tree) administeredBy(c Caller) bool {
	return c.Credentials().CanIn(t.owner, unix.CAP_SYS_ADMIN)
}

func (t *tree) reconfigure(c Caller, super SuperFlags, options Options) error {
	if !t.administeredBy(c) {
		return unix.EPERM
	}
	before := t.flags.Load()
	err := t.setFlags(super)
	// mount(8) passes back what /proc/mounts showed, which is no change.
	if shown := t.options(); err == nil && slices.ContainsFunc(options, func(o Option) bool { return !slices.Contains(shown, o) }) {
		if err = unix.EINVAL; t.reconfigurer() != nil {
			err = t.reconfigurer().Reconfigure(c, options)
		}
	}
	if err != nil {
		t.flags.Store(before)
	}
	return err
}

func (t *tree) reconfigurer() Reconfigurer {
	r, _ := t.fs.(Reconfigurer)
	return r
}

func (t *tree) options() Options {
	if o, ok := t.fs.(OptionLister); ok {
		return o.Options()
	}
	return nil
}

func (t *tree) setFlags(flags SuperFlags) error {
	for m := range t.mounted {
		if flags&unix.MS_RDONLY != 0 && m.writers.Load() > 0 {
			return unix.EBUSY
		}
	}
	t.flags.Store(uint32(flags))
	return nil
}

// JoinGroup is MOVE_MOUNT_SET_GROUP: it gives the private mount at to the peer
// group and the master of the one at from, which shows at least as much.
func (ns *MountNamespace) JoinGroup(c Caller, from, to Location) error {
	ns.vfs.mounting.Lock()
	defer ns.vfs.mounting.Unlock()
	model, m := from.mount, to.mount
	for _, home := range []*MountNamespace{model.ns.Load(), m.ns.Load()} {
		if home == nil {
			return unix.EINVAL
		}
		if err := home.CheckPrivilege(c); err != nil {
			return err
		}
	}
	private := func(m *mount) bool { return m.group == nil && m.master == nil }
	if !from.IsMountRoot() || !to.IsMountRoot() || !m.root.within(model.root) || model.hidesUnder(m.root) || !private(m) || private(model) {
		return unix.EINVAL
	}
	m.sharing = model.sharing
	m.join()
	return nil
}

// hidesUnder reports whether a pinned mount on m is at or beneath n.
func (m *mount) hidesUnder(n *node) bool {
	return slices.ContainsFunc(m.childList(), func(child *mount) bool { return child.pinned && child.over.Load().node.within(n) })
}
