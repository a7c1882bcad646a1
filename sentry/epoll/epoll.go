// Package epoll is the interest sets behind epoll descriptors. It is not an API.
//
// A file's notification puts its watch in a queue of candidates, and a wait asks
// only those files, so it costs nothing for the files that are idle. A set holds
// no reference to a file: the watch ends with the file's last descriptor.
//
// docs/locks.md has the lock order.
package epoll

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Events is a set of unix.EPOLL* bits: conditions, and how to report them.
type Events uint32

const (
	// alwaysWatched is reported whether it is asked for or not.
	alwaysWatched = waiter.EventErr | waiter.EventHUp
	// withExclusive is all that may accompany EPOLLEXCLUSIVE.
	withExclusive Events = unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLERR | unix.EPOLLHUP |
		unix.EPOLLWAKEUP | unix.EPOLLET | unix.EPOLLEXCLUSIVE
)

func (e Events) conditions() waiter.EventMask {
	return waiter.EventMaskFromLinux(uint32(e)) | alwaysWatched
}

// An Event is struct epoll_event, which is packed.
type Event struct {
	Events Events
	Data   [8]byte
}

// A Target is what a set watches: a file, under the descriptor that named it.
type Target struct {
	File *vfs.File
	FD   vfs.FD
}

// A watch is one member of a set.
type watch struct {
	set    *Set
	target Target
	entry  waiter.Entry
	source vfs.Pollable

	// Under set.mu.
	interest Event
	armed    bool // subscribed; a one-shot watch is not, once reported

	// Under set.queueMu.
	queued     bool
	prev, next *watch
}

// A Set is the vfs.FileOps of an epoll descriptor.
type Set struct {
	vfs.Events
	graph        *Graph
	sleepers     atomic.Int32 // in epoll_wait
	inner, outer links        // under graph.mu

	mu       sync.Mutex
	watches  map[Target]*watch
	reported []*watch // Collect's scratch
	events   []Event  // likewise

	queueMu     sync.Mutex
	first, last *watch // the candidates
	candidates  int
}

// NewSet returns an empty set.
func (g *Graph) NewSet() *Set { return &Set{graph: g, watches: map[Target]*watch{}} }

// NotifyEvent implements waiter.EventListener.
func (w *watch) NotifyEvent(waiter.EventMask) {
	w.set.enqueue(w)
	w.set.Notify(waiter.ReadableEvents)
}

func (w *watch) arm(interest Event) {
	w.interest, w.armed = interest, true
	w.entry.Init(w, interest.Events.conditions())
	w.source.Subscribe(&w.entry)
	if w.poll() != 0 {
		w.NotifyEvent(0)
	}
}

func (w *watch) disarm() {
	if w.armed {
		w.armed = false
		w.source.Unsubscribe(&w.entry)
		w.set.dequeue(w)
	}
}

// poll returns the watched conditions that hold now.
func (w *watch) poll() Events {
	wanted := w.interest.Events.conditions()
	return Events(w.source.Ready(wanted) & wanted)
}

// Add starts to watch a file, to which the caller holds a reference. source is
// that file's readiness as the caller sees it.
func (s *Set) Add(target Target, source vfs.Pollable, interest Event) error {
	inner, nested := target.File.Ops().(*Set)
	if interest.Events&unix.EPOLLEXCLUSIVE != 0 && (nested || interest.Events&^withExclusive != 0) {
		return unix.EINVAL
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watches[target] != nil {
		return unix.EEXIST
	}
	if s.graph.watches.Load() >= maxWatches {
		return unix.ENOSPC
	}
	if nested {
		if err := s.graph.link(s, inner); err != nil {
			return err
		}
	}
	s.graph.watches.Add(1)
	w := &watch{set: s, target: target, source: source}
	if interest.Events&unix.EPOLLEXCLUSIVE != 0 && source == vfs.Pollable(target.File) {
		w.source = joinHerd(w)
	}
	s.watches[target] = w
	target.File.OnRelease(w)
	w.arm(interest)
	return nil
}

// Modify changes a watch, and arms it again if it was one-shot.
func (s *Set) Modify(target Target, interest Event) error {
	if interest.Events&unix.EPOLLEXCLUSIVE != 0 {
		return unix.EINVAL
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.watches[target]
	switch {
	case w == nil:
		return unix.ENOENT
	case w.interest.Events&unix.EPOLLEXCLUSIVE != 0:
		return unix.EINVAL
	}
	w.disarm()
	w.arm(interest)
	return nil
}

// Remove ends a watch.
func (s *Set) Remove(target Target) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.watches[target]
	if w == nil {
		return unix.ENOENT
	}
	s.remove(w)
	return nil
}

// FileReleased implements vfs.ReleaseWatcher.
func (w *watch) FileReleased(*vfs.File) {
	s := w.set
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watches[w.target] == w {
		s.remove(w)
	}
}

func (s *Set) remove(w *watch) {
	w.disarm()
	delete(s.watches, w.target)
	s.graph.watches.Add(-1)
	if inner, nested := w.target.File.Ops().(*Set); nested {
		s.graph.unlink(s, inner)
	}
	// This comes last: until then a file's release waits for s.mu before it closes the file.
	w.target.File.CancelOnRelease(w)
}

// Close implements vfs.FileOps.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.watches {
		s.remove(w)
	}
}

// Ready implements vfs.Pollable.
func (s *Set) Ready(events waiter.EventMask) waiter.EventMask {
	s.mu.Lock()
	defer s.mu.Unlock()
	for range s.queued() {
		if w := s.pop(); w.poll() != 0 {
			s.putBack(w)
			return events & waiter.ReadableEvents
		}
	}
	return 0
}

// Collect passes deliver the events of at most limit ready files, oldest first,
// and returns how many it took, or EAGAIN if there are none. deliver returns
// that number too, and the rest stay pending.
func (s *Set) Collect(limit int, deliver func([]Event) (int, error)) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	watches, events := s.reported[:0], s.events[:0]
	for left := s.queued(); left > 0 && len(events) < limit; left-- {
		w := s.pop()
		if ready := w.poll(); ready != 0 {
			watches = append(watches, w)
			events = append(events, Event{ready, w.interest.Data})
		}
	}
	if len(events) == 0 {
		return 0, unix.EAGAIN
	}
	n, err := deliver(events)
	for i, w := range watches {
		switch mode := w.interest.Events; {
		case i < n && mode&unix.EPOLLONESHOT != 0:
			w.disarm()
		case i >= n || mode&unix.EPOLLET == 0:
			// It goes to the back, so that a short buffer starves no file.
			s.enqueue(w)
		}
	}
	clear(watches)
	s.reported, s.events = watches, events
	if n == 0 {
		return 0, err
	}
	return n, nil
}
