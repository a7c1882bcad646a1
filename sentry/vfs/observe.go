package vfs

import (
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// EventMask is a set of unix.IN_*.
type EventMask uint32

// An Event is something that happened to a file, or to a name in a directory.
type Event struct {
	Mask   EventMask
	Name   string // in the watched directory; empty for the watched file itself
	Cookie uint32 // the same for both halves of a rename: see NewCookie

	// Unlinked says that it happened through an open file whose name has gone.
	Unlinked bool
}

// An Observer is told of all events on the inodes that it observes.
type Observer interface {
	// Observe may run under any lock of the VFS or of a filesystem, so it only
	// records and wakes. It may cancel. After IN_DELETE_SELF and IN_UNMOUNT the
	// observation is over.
	Observe(e Event)
}

// A Watchable is an Inode that can change outside the sandbox. While it is
// watched, its filesystem passes such changes to ReportOutside as they happen.
type Watchable interface {
	// Watch is called for each new observer, with no lock held. An error refuses
	// the observer.
	Watch(c Caller) error

	// Unwatch follows each Watch that succeeded, on a goroutine of its own.
	Unwatch()
}

// An Observation ties an Observer to an inode, which it keeps in memory.
type Observation struct {
	observer Observer
	at       Location // with no mount, which it would keep from being collected
	tree     *tree
	all      *observations
}

// observations is a sandbox's. While there are none, an event costs one load.
type observations struct {
	count      atomic.Int32
	lastCookie atomic.Uint32

	mu     sync.Mutex // also for writing InodeState.observed
	byTree map[*tree]map[*Observation]struct{}
}

// Observe starts telling observer of the events on l's inode.
func (l Location) Observe(c Caller, observer Observer) (*Observation, error) {
	if w, ok := l.Inode().(Watchable); ok {
		if err := w.Watch(c); err != nil {
			return nil, err
		}
	}
	all := &l.mount.vfs.observations
	o := &Observation{observer, Location{node: l.node}, l.mount.tree, all}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byTree == nil {
		all.byTree = map[*tree]map[*Observation]struct{}{}
	}
	if all.byTree[o.tree] == nil {
		all.byTree[o.tree] = map[*Observation]struct{}{}
	}
	all.byTree[o.tree][o] = struct{}{}
	all.count.Add(1)
	state := l.Inode().State()
	list := append(slices.Clone(state.observations()), o)
	state.observed.Store(&list)
	return o, nil
}

// Cancel ends the observation, if it has not ended. An event that is on its way
// may still arrive.
func (o *Observation) Cancel() {
	all := o.all
	all.mu.Lock()
	defer all.mu.Unlock()
	if _, ok := all.byTree[o.tree][o]; !ok {
		return
	}
	if delete(all.byTree[o.tree], o); len(all.byTree[o.tree]) == 0 {
		delete(all.byTree, o.tree)
	}
	all.count.Add(-1)
	state := o.at.Inode().State()
	list := slices.DeleteFunc(slices.Clone(state.observations()), func(each *Observation) bool { return each == o })
	state.observed.Store(&list)
	if w, ok := o.at.Inode().(Watchable); ok {
		go w.Unwatch()
	}
}

func (s *InodeState) observations() []*Observation {
	if list := s.observed.Load(); list != nil {
		return *list
	}
	return nil
}

// Observed reports whether anybody wants the inode's events.
func (s *InodeState) Observed() bool { return len(s.observations()) > 0 }

// NewCookie returns a number for the two events of a rename.
func (v *VFS) NewCookie() uint32 {
	for {
		if cookie := v.observations.lastCookie.Add(1); cookie != 0 {
			return cookie
		}
	}
}

// ReportOutside tells an inode's observers, and no others, of a change that did
// not go through the VFS. So a write to a file is two reports, as it is two events
// on the host: to its directory with its name, and to itself with none. The caller
// may hold its filesystem's locks.
func ReportOutside(inode Inode, e Event) { tell(inode, e) }

func tell(inode Inode, e Event) {
	for _, o := range inode.State().observations() {
		o.tell(e)
	}
}

func (o *Observation) tell(e Event) {
	o.observer.Observe(e)
	if e.Mask&(unix.IN_DELETE_SELF|unix.IN_UNMOUNT) != 0 {
		o.Cancel()
	}
}

func (v *VFS) observed() bool { return v.observations.count.Load() != 0 }

func (v *VFS) notifyUnmounted(t *tree) {
	if !v.observed() {
		return
	}
	var list []*Observation
	v.observations.mu.Lock()
	for o := range v.observations.byTree[t] {
		list = append(list, o)
	}
	v.observations.mu.Unlock()
	for _, o := range list {
		o.tell(Event{Mask: unix.IN_UNMOUNT | o.at.node.dirBit()})
	}
}

func (n *node) dirBit() EventMask {
	if n.kind.IsDir() {
		return unix.IN_ISDIR
	}
	return 0
}
