package auth

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxExtents is the most lines that a map has.
const maxExtents = 340

const noID = ^uint32(0)

// MapKind says which of a namespace's two maps is meant.
type MapKind uint8

// The maps.
const (
	UserMap MapKind = iota
	GroupMap
)

// An Extent is a line of uid_map or gid_map.
type Extent struct {
	Inside, Outside, Count uint32
}

// An IDMap is extents that do not overlap on either side.
type IDMap []Extent

// outward returns the kernel's id for the first of count ids that one extent
// holds, or noID.
func (m *IDMap) outward(id, count uint32) uint32 {
	if m != nil {
		for _, e := range *m {
			if offset := id - e.Inside; id >= e.Inside && offset < e.Count && count <= e.Count-offset {
				return e.Outside + offset
			}
		}
	}
	return noID
}

func (m *IDMap) inward(id uint32) uint32 {
	if m != nil {
		for _, e := range *m {
			if offset := id - e.Outside; id >= e.Outside && offset < e.Count {
				return e.Inside + offset
			}
		}
	}
	return noID
}

// String is the text of uid_map or gid_map.
func (m IDMap) String() string {
	var text []byte
	for _, e := range m {
		text = fmt.Appendf(text, "%10d %10d %10d\n", e.Inside, e.Outside, e.Count)
	}
	return string(text)
}

// parseIDMap reads the text of a write to uid_map or gid_map.
func parseIDMap(text string) (IDMap, error) {
	text, _, _ = strings.Cut(text, "\x00")
	var m IDMap
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		var numbers [3]uint32
		if len(fields) != len(numbers) {
			return nil, unix.EINVAL
		}
		for i, field := range fields {
			n, err := strconv.ParseUint(field, 10, 32)
			if err != nil {
				return nil, unix.EINVAL
			}
			numbers[i] = uint32(n)
		}
		m = append(m, Extent{numbers[0], numbers[1], numbers[2]})
	}
	if !m.valid() {
		return nil, unix.EINVAL
	}
	return m, nil
}

func (m IDMap) valid() bool {
	if len(m) == 0 || len(m) > maxExtents {
		return false
	}
	for i, e := range m {
		if e.Inside+e.Count <= e.Inside || e.Outside+e.Count <= e.Outside || slices.ContainsFunc(m[:i], e.overlaps) {
			return false
		}
	}
	return true
}

func (e Extent) overlaps(o Extent) bool {
	return e.Inside < o.Inside+o.Count && o.Inside < e.Inside+e.Count ||
		e.Outside < o.Outside+o.Count && o.Outside < e.Outside+e.Count
}

func (ns *UserNamespace) slot(kind MapKind) *atomic.Pointer[IDMap] {
	if kind == GroupMap {
		return &ns.gids
	}
	return &ns.uids
}

func (ns *UserNamespace) idMap(kind MapKind) *IDMap {
	if ns == nil {
		return &IDMap{{Count: noID}}
	}
	return ns.slot(kind).Load()
}

// Map returns a map as a reader in viewer sees it: the outside is the viewer's
// own namespace, or the parent if the viewer is in ns.
func (ns *UserNamespace) Map(kind MapKind, viewer *UserNamespace) IDMap {
	m := ns.idMap(kind)
	if m == nil {
		return nil
	}
	if viewer == ns {
		viewer = ns.Parent()
	}
	shown := slices.Clone(*m)
	for i := range shown {
		shown[i].Outside = viewer.idMap(kind).inward(shown[i].Outside)
	}
	return shown
}

// WriteMap is a write to uid_map or gid_map, through a file that opener opened.
func (ns *UserNamespace) WriteMap(kind MapKind, text string, opener, writer *Credentials) error {
	if ns == nil || opener.UserNamespace != ns && opener.UserNamespace != ns.parent {
		return unix.EPERM
	}
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if ns.idMap(kind) != nil || !opener.CanIn(ns, unix.CAP_SYS_ADMIN) {
		return unix.EPERM
	}
	m, err := parseIDMap(text)
	if err != nil {
		return err
	}
	if !ns.mayMap(kind, m, opener, writer) {
		return unix.EPERM
	}
	return ns.install(kind, m)
}

// SetMap gives a namespace a map on nobody's authority. The outside is the parent.
func (ns *UserNamespace) SetMap(kind MapKind, m IDMap) error {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	switch {
	case ns.idMap(kind) != nil:
		return unix.EPERM
	case !m.valid():
		return unix.EINVAL
	}
	return ns.install(kind, slices.Clone(m))
}

func (ns *UserNamespace) install(kind MapKind, m IDMap) error {
	for i, e := range m {
		if m[i].Outside = ns.parent.idMap(kind).outward(e.Outside, e.Count); m[i].Outside == noID {
			return unix.EPERM
		}
	}
	ns.slot(kind).Store(&m)
	return nil
}

// mayMap lets the maker of a namespace map itself, and leaves all else to those
// who may take any id in the parent. The caller holds ns.mu.
func (ns *UserNamespace) mayMap(kind MapKind, m IDMap, opener, writer *Credentials) bool {
	own, needed := uint32(opener.EffectiveUID), Capability(unix.CAP_SETUID)
	if kind == GroupMap {
		own, needed = uint32(opener.EffectiveGID), unix.CAP_SETGID
	} else if slices.ContainsFunc(m, func(e Extent) bool { return e.Outside == 0 }) {
		// Whoever is the parent's root inside can write file capabilities that count outside.
		if opener.UserNamespace == ns && !ns.ownerCouldSetFileCaps ||
			opener.UserNamespace != ns && !opener.CanIn(ns.parent, unix.CAP_SETFCAP) {
			return false
		}
	}
	itself := len(m) == 1 && m[0].Count == 1 && ns.owner == opener.EffectiveUID &&
		ns.parent.idMap(kind).outward(m[0].Outside, 1) == own
	// A user who could drop a group could get at what that group is denied.
	if itself && (kind == UserMap || ns.groupsFixed) {
		return true
	}
	return opener.CanIn(ns.parent, needed) && writer.CanIn(ns.parent, needed)
}
