package goferfs

import (
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// outside passes the host's changes to the guests that watch files with inotify.
//
// The VFS reports a guest's own changes, which raise events on the host too. So the
// queue is drained before and after each of those, and the events in between that
// are about its subjects are dropped. If one of them was the host's, the VFS's event
// about the same thing follows it.
type outside struct {
	host *Host

	// count is how many inodes are watched. While there are none, a change costs one load.
	count atomic.Int32

	// changing is held across the requests that add and remove watches.
	changing sync.Mutex

	// mu is held from reading events until they have been reported.
	mu      sync.Mutex
	events  *os.File // nil before the first watch, and once closed
	fd      gofer.FD // of events
	closed  bool
	watched map[*inode]*observed
	byWatch map[gofer.Watch][]*inode
	own     []*ownChange
	moved   struct{ hosts, guests uint32 } // the cookies of the last rename
	buffer  []byte
}

// observed is the state of a watched inode.
type observed struct {
	watch  gofer.Watch
	users  int
	parent *inode // of a directory; it is watched on its behalf
}

// An ownChange is a change of a guest's that is under way.
type ownChange struct {
	mask   uint32
	inodes []*inode
	links  []link
}

// Watch implements vfs.Watchable.
func (n *inode) Watch(vfs.Caller) error {
	o := &n.fs.host.outside
	o.changing.Lock()
	defer o.changing.Unlock()
	state, err := o.hold(n)
	if err != nil || n.dir == nil || state.parent != nil {
		return err
	}
	// The gofer keeps directories open, and so delays their IN_DELETE_SELF. The
	// parent's event stands in for it.
	if links := n.knownLinks(); len(links) > 0 {
		if _, err := o.hold(&links[0].dir.inode); err == nil {
			state.parent = &links[0].dir.inode
		}
	}
	return nil
}

// Unwatch implements vfs.Watchable.
func (n *inode) Unwatch() {
	o := &n.fs.host.outside
	o.changing.Lock()
	defer o.changing.Unlock()
	for n != nil {
		n = o.release(n)
	}
}

func (n *inode) knownLinks() []link {
	n.fs.host.mu.RLock()
	defer n.fs.host.mu.RUnlock()
	return slices.Clone(n.links)
}

// hold counts a user of n's watch. The caller has changing.
func (o *outside) hold(n *inode) (*observed, error) {
	o.mu.Lock()
	state := o.watched[n]
	o.mu.Unlock()
	if state != nil {
		state.users++
		return state, nil
	}
	state = &observed{users: 1}
	events := gofer.NoFD
	err := n.ask(func(ref gofer.Ref, _ tick) (err error) {
		state.watch, events, err = o.host.client.Observe(ref)
		return err
	})
	// A file that has gone has no more changes from outside.
	if err != nil && err != unix.ESTALE {
		return nil, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.watched == nil {
		o.watched, o.byWatch, o.buffer = map[*inode]*observed{}, map[gofer.Watch][]*inode{}, make([]byte, 16<<10)
	}
	if events != gofer.NoFD && o.events == nil && !o.closed {
		o.events, o.fd = os.NewFile(uintptr(events), "inotify"), events
		go o.pump(o.events)
	} else {
		events.Close()
	}
	o.watched[n], o.byWatch[state.watch] = state, append(o.byWatch[state.watch], n)
	o.count.Add(1)
	return state, nil
}

// release undoes hold, and returns the parent if that is now to be released too.
func (o *outside) release(n *inode) (parent *inode) {
	o.mu.Lock()
	state := o.watched[n]
	if state.users--; state.users > 0 {
		o.mu.Unlock()
		return nil
	}
	delete(o.watched, n)
	o.count.Add(-1)
	sharers := slices.DeleteFunc(o.byWatch[state.watch], func(other *inode) bool { return other == n })
	if o.byWatch[state.watch] = sharers; len(sharers) == 0 {
		delete(o.byWatch, state.watch)
	}
	o.mu.Unlock()
	if len(sharers) == 0 && state.watch != 0 {
		_ = o.host.client.Unobserve(state.watch) // It fails if the gofer has gone, and its watches with it.
	}
	return state.parent
}

// pump reports events as they come, until the file is closed.
func (o *outside) pump(events *os.File) {
	raw, _ := events.SyscallConn() // It fails only for a nil file.
	_ = raw.Read(func(uintptr) bool {
		// This closes the descriptors of removed files, which hold IN_DELETE_SELF back.
		o.host.drain()
		o.mu.Lock()
		defer o.mu.Unlock()
		o.drain()
		return false
	})
}

func (o *outside) close() {
	o.mu.Lock()
	events := o.events
	o.events, o.closed = nil, true
	o.mu.Unlock()
	if events != nil {
		events.Close()
	}
}

// drain reports what is queued. The caller holds mu.
func (o *outside) drain() {
	for more := o.events != nil; more; {
		var records []byte
		records, more = o.host.client.ReadEvents(o.fd, o.buffer)
		for e := range parseEvents(records) {
			o.report(e)
		}
	}
}

func (o *outside) report(e hostEvent) {
	if e.mask&unix.IN_Q_OVERFLOW != 0 {
		for n := range o.watched {
			vfs.ReportOutside(n.asVFS(), vfs.Event{Mask: unix.IN_Q_OVERFLOW})
		}
		return
	}
	if e.mask&gofer.ObservedEvents == 0 {
		return
	}
	event := vfs.Event{Mask: vfs.EventMask(e.mask), Name: e.name}
	if e.cookie != 0 {
		if o.moved.hosts != e.cookie {
			o.moved.hosts, o.moved.guests = e.cookie, o.host.vfs.NewCookie()
		}
		event.Cookie = o.moved.guests
	}
	for _, n := range o.byWatch[e.watch] {
		if slices.ContainsFunc(o.own, func(c *ownChange) bool { return c.explains(n, e) }) {
			continue
		}
		if e.mask == unix.IN_DELETE|unix.IN_ISDIR {
			o.reportRemoved(link{n.dir, e.name})
		}
		vfs.ReportOutside(n.asVFS(), event)
	}
}

// reportRemoved tells the watchers of a directory that it has gone.
func (o *outside) reportRemoved(at link) {
	for n := range o.watched {
		if n.dir != nil && slices.Contains(n.knownLinks(), at) && n.isGone() {
			vfs.ReportOutside(n.dir, vfs.Event{Mask: unix.IN_DELETE_SELF})
		}
	}
}

// isGone tells a removed directory from a later one of its name. It does not use ask,
// since outside.mu comes after Host.renames.
func (n *inode) isGone() bool {
	ref, err := n.dir.ref()
	if err == nil {
		_, err = n.fs.host.client.Stat(ref)
	}
	return err == unix.ESTALE
}

func (c *ownChange) explains(n *inode, e hostEvent) bool {
	if e.name == "" {
		return e.mask&c.mask != 0 && slices.Contains(c.inodes, n)
	}
	return e.mask&c.mask != 0 && slices.Contains(c.links, link{n.dir, e.name})
}

// begin precedes a guest's change that raises events in mask, about files and names.
// Nil files are left out. The result, which may be nil, is for end. The caller does not
// hold Host.mu.
func (o *outside) begin(mask uint32, file, other *inode, names ...link) *ownChange {
	if o.count.Load() == 0 {
		return nil
	}
	c := &ownChange{mask: mask, links: slices.Clone(names)}
	for _, n := range [...]*inode{file, other} {
		if n != nil {
			c.inodes, c.links = append(c.inodes, n), append(c.links, n.knownLinks()...)
		}
	}
	if !slices.ContainsFunc(c.inodes, (*inode).Observed) && !slices.ContainsFunc(c.links, func(l link) bool { return l.dir.Observed() }) {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drain()
	o.own = append(o.own, c)
	return c
}

func (o *outside) end(c *ownChange) {
	if c == nil {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drain()
	o.own = slices.DeleteFunc(o.own, func(other *ownChange) bool { return other == c })
}
