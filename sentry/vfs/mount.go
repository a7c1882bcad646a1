package vfs

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// MountOptions describes a new mount.
type MountOptions struct {
	Flags  MountFlags
	Source string // the first field in /proc/mounts; "none" if empty

	// The rest counts only for a filesystem that is not mounted yet.

	// Owner is the user namespace whose administrator may reconfigure the
	// filesystem. Nil is the initial one.
	Owner *auth.UserNamespace
	Super SuperFlags
}

// MountID is a mount's number in /proc/self/mountinfo.
type MountID int32

// A mount shows a tree, from root down. It is changed only under VFS.mounting. A
// walk takes no lock, and reads only what is constant or atomic.
type mount struct {
	vfs    *VFS
	id     MountID
	tree   *tree
	root   *node // nil for the mounts of pathless files
	source string
	flags  atomic.Uint32

	ns   atomic.Pointer[MountNamespace] // nil once it is unmounted
	over atomic.Pointer[Location]       // the mount point, if it has one

	// children has the mount on each mount point. It is replaced, never changed.
	children atomic.Pointer[map[*node]*mount]

	files   atomic.Int64 // that are open
	writers atomic.Int64 // regular files that are open for writing
	visited atomic.Bool  // it has been somebody's root or working directory
	expired atomic.Bool  // by MNT_EXPIRE, and no walk has entered it since

	sharing

	// What a more privileged user namespace has decided. A pinned mount leaves
	// only with its parent, and frozen flags keep their values.
	pinned bool
	frozen MountFlags

	holds bool // it counts among its tree's users
	lone  bool // it is from NewLoneFile
}

func (m *mount) top() Location { return Location{m, m.root} }

func (m *mount) parent() *mount {
	if over := m.over.Load(); over != nil {
		return over.mount
	}
	return nil
}

// child returns the mount on n, or nil.
func (m *mount) child(n *node) *mount {
	if children := m.children.Load(); children != nil {
		return (*children)[n]
	}
	return nil
}

// childList returns the mounts on m, oldest first.
func (m *mount) childList() []*mount {
	children := m.children.Load()
	if children == nil {
		return nil
	}
	return slices.SortedFunc(maps.Values(*children), byAge)
}

func byAge(a, b *mount) int { return cmp.Compare(a.id, b.id) }

// family returns m and all the mounts under it, each after its parent.
func (m *mount) family() []*mount {
	list := []*mount{m}
	for i := 0; i < len(list); i++ {
		list = append(list, list[i].childList()...)
	}
	return list
}

// under reports whether m is ancestor or is mounted somewhere under it.
func (m *mount) under(ancestor *mount) bool {
	for m != nil && m != ancestor {
		m = m.parent()
	}
	return m != nil
}

func (v *VFS) newWholeMount(fs Filesystem, options MountOptions) *mount {
	t := v.treeOf(fs, options)
	return v.newMount(t, t.root, options)
}

func (v *VFS) newMount(t *tree, root *node, options MountOptions) *mount {
	m := &mount{vfs: v, id: MountID(v.lastMountID.Add(1)), tree: t, root: root, source: cmp.Or(options.Source, "none")}
	m.flags.Store(uint32(options.Flags))
	return m
}

// setChild makes child the mount on n. Nil leaves n bare.
func (m *mount) setChild(n *node, child *mount) {
	children := map[*node]*mount{}
	if old := m.children.Load(); old != nil {
		children = maps.Clone(*old)
	}
	if child == nil {
		delete(children, n)
	} else {
		children[n] = child
	}
	m.children.Store(&children)
}

// hang puts m on at. Whatever was mounted there goes on top of m.
func (m *mount) hang(at Location) {
	displaced := at.mount.child(at.node)
	m.over.Store(&at)
	m.vfs.addPoint(m)
	if displaced != nil {
		// It is on m before m shows, so no walk sees what it hides.
		m.vfs.dropPoint(displaced)
		displaced.hang(m.top().topmost())
	}
	at.mount.setChild(at.node, m)
}

// unhang takes m off its mount point, and leaves heir there unless that is nil.
func (m *mount) unhang(heir *mount) {
	at := m.over.Load()
	if heir != nil {
		at.mount.setChild(at.node, heir)
		m.vfs.dropPoint(heir)
		heir.over.Store(at)
		m.vfs.addPoint(heir)
		m.setChild(m.root, nil)
	} else {
		at.mount.setChild(at.node, nil)
	}
	m.vfs.dropPoint(m)
	m.over.Store(nil)
}

// addPoint tells walks and removals that m's mount point has something on it.
func (v *VFS) addPoint(m *mount) {
	n := m.over.Load().node
	if v.points[n] == nil {
		v.points[n] = map[*mount]struct{}{}
	}
	v.points[n][m] = struct{}{}
	n.mounts.Add(1)
}

func (v *VFS) dropPoint(m *mount) {
	n := m.over.Load().node
	v.forgetPoint(m)
	n.mounts.Add(-1)
}

func (v *VFS) forgetPoint(m *mount) {
	n := m.over.Load().node
	if delete(v.points[n], m); len(v.points[n]) == 0 {
		delete(v.points, n)
	}
}

// strand leaves an unmounted mount on its unmounted parent, for as long as anybody
// can reach either.
func (v *VFS) strand(m *mount) {
	v.forgetPoint(m)
	runtime.AddCleanup(m, func(n *node) { n.mounts.Add(-1) }, m.over.Load().node)
}

// topmost returns what is seen at l: the top of the last mount on it, or else l.
func (l Location) topmost() Location {
	for l.node.mounts.Load() > 0 {
		m := l.mount.child(l.node)
		if m == nil {
			break
		}
		l = m.top()
	}
	return l
}

// opened counts a new File.
func (m *mount) opened(writer bool) {
	m.files.Add(1)
	if writer {
		m.writers.Add(1)
	}
}

// closed counts a File's end, which may be that of an unmounted mount too.
func (m *mount) closed(writer bool) {
	if writer {
		m.writers.Add(-1)
	}
	if m.files.Add(-1) == 0 && m.ns.Load() == nil {
		m.vfs.mounting.Lock()
		defer m.vfs.mounting.Unlock()
		m.retire()
	}
}

// retire lets go of the filesystem of a mount that is in no namespace, unless it
// has open files. The pinned mounts that stayed on it go with it.
func (m *mount) retire() {
	if !m.holds || m.ns.Load() != nil || m.files.Load() > 0 {
		return
	}
	if parent := m.parent(); parent != nil && parent.holds {
		return
	}
	m.holds = false
	v, t := m.vfs, m.tree
	if m.visited.Load() || m.parent() != nil {
		// Roots and working directories are not counted, so only the collector
		// knows when nobody can come here any more.
		runtime.AddCleanup(m, v.dropLater, t)
	} else {
		v.drop(t)
	}
	for _, child := range m.childList() {
		child.retire()
	}
}
