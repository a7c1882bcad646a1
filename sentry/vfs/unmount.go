package vfs

import (
	"iter"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// UnmountFlags is the flags of umount2.
type UnmountFlags uint32

func (f UnmountFlags) String() string {
	return guest.Names{
		{unix.MNT_FORCE, "MNT_FORCE"}, {unix.MNT_DETACH, "MNT_DETACH"},
		{unix.MNT_EXPIRE, "MNT_EXPIRE"}, {unix.UMOUNT_NOFOLLOW, "UMOUNT_NOFOLLOW"},
	}.Flags(uint64(f))
}

// Contexts is those of all tasks. Looking through them when a mount goes spares
// every fork and chdir a count. It is called with no lock held.
type Contexts = iter.Seq[*Context]

// Unmount is umount2(2), for a caller whose Context is ctx.
func (ns *MountNamespace) Unmount(c Caller, ctx *Context, path Path, flags UnmountFlags, all Contexts) error {
	w, from := ctx.newWalker(c, path)
	w.unmounting = true
	at, err := w.resolve(from, path.Name, flags&unix.UMOUNT_NOFOLLOW == 0)
	if err == nil {
		err = ns.CheckPrivilege(c)
	}
	if err != nil {
		return err
	}
	inhabited := map[*mount]bool{}
	for each := range all {
		root, cwd := each.places()
		inhabited[root.mount], inhabited[cwd.mount] = true, true
	}
	ns.vfs.mounting.Lock()
	defer ns.vfs.mounting.Unlock()
	at = at.topmost()
	m, lazy, isRoot := at.mount, flags&unix.MNT_DETACH != 0, at.mount == ctx.Root().mount
	switch {
	case !at.IsMountRoot(), !ns.contains(at), m.pinned:
		return unix.EINVAL
	case flags&unix.MNT_FORCE != 0 && !m.tree.administeredBy(c):
		return unix.EPERM
	case flags&unix.MNT_EXPIRE != 0 && (isRoot || flags&(unix.MNT_FORCE|unix.MNT_DETACH) != 0):
		return unix.EINVAL
	case isRoot && !lazy: // Linux makes it read-only instead
		if !m.tree.administeredBy(c) {
			return unix.EPERM
		}
		return m.tree.setFlags(at.SuperFlags() | unix.MS_RDONLY)
	case m == ns.root:
		return unix.EINVAL
	}
	family := m.family()
	going := withEchoes(slices.Clone(family))
	if !lazy {
		if len(family) > 1 || slices.ContainsFunc(going, func(m *mount) bool { return m.files.Load() > 0 || inhabited[m] }) {
			return unix.EBUSY
		}
		if flags&unix.MNT_EXPIRE != 0 && !m.expired.Swap(true) {
			return unix.EAGAIN
		}
	}
	for _, each := range going {
		each.visited.Store(inhabited[each])
	}
	ns.vfs.detach(going)
	return nil
}

// isMountPoint reports whether a mount in c's namespace is on n. Those of other
// namespaces do not keep a name from being removed.
func (v *VFS) isMountPoint(c Caller, n *node) bool {
	if n.mounts.Load() == 0 {
		return false
	}
	var own *MountNamespace
	if namespaced, ok := c.(NamespacedCaller); ok {
		own = namespaced.MountNamespace()
	}
	v.mounting.Lock()
	defer v.mounting.Unlock()
	for m := range v.points[n] {
		if own == nil || m.ns.Load() == own {
			return true
		}
	}
	return false
}

// unmountFrom detaches the mounts on a name that has been removed.
func (v *VFS) unmountFrom(n *node) {
	if n.mounts.Load() == 0 {
		return
	}
	v.mounting.Lock()
	defer v.mounting.Unlock()
	for _, m := range sorted(v.points[n]) {
		if m.ns.Load() != nil {
			v.detach(m.family())
		}
	}
}
