package epoll

import (
	"slices"
	"sync"

	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A herd is the watches that have EPOLLEXCLUSIVE on one file. An event goes to
// each in turn, until it reaches a set in which somebody sleeps.
type herd struct {
	subscribe sync.Once
	entry     waiter.Entry

	mu      sync.Mutex // taken under the file's locks
	members []*watch
}

// An exclusiveSource is a file as one member of its herd sees it.
type exclusiveSource struct {
	*vfs.File
	herd   *herd
	member *watch
}

func joinHerd(w *watch) vfs.Pollable {
	f := w.target.File
	h := vfs.Watcher(f, func() *herd { return &herd{} })
	h.subscribe.Do(func() {
		h.entry.Init(h, waiter.ReadableEvents|waiter.WritableEvents|alwaysWatched)
		f.Subscribe(&h.entry)
	})
	return exclusiveSource{f, h, w}
}

func (s exclusiveSource) Subscribe(*waiter.Entry) {
	s.herd.mu.Lock()
	defer s.herd.mu.Unlock()
	s.herd.members = append(s.herd.members, s.member)
}

func (s exclusiveSource) Unsubscribe(*waiter.Entry) {
	s.herd.mu.Lock()
	defer s.herd.mu.Unlock()
	s.herd.members = slices.DeleteFunc(s.herd.members, func(w *watch) bool { return w == s.member })
}

// NotifyEvent implements waiter.EventListener. An error or a hang-up is for all,
// and so is news for both directions, which one sleeper may not want.
func (h *herd) NotifyEvent(events waiter.EventMask) {
	forAll := events&alwaysWatched != 0 || events&waiter.ReadableEvents != 0 && events&waiter.WritableEvents != 0
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.members {
		if w.entry.Mask()&events == 0 {
			continue
		}
		// The sleepers of a set that has candidates are waking already.
		asleep := w.set.sleepers.Load() > 0 && w.set.queued() == 0
		if w.NotifyEvent(events); asleep && !forAll {
			return
		}
	}
}

// FileReleased implements vfs.ReleaseWatcher.
func (h *herd) FileReleased(f *vfs.File) { f.Unsubscribe(&h.entry) }

// A Sleeper is a Set as epoll_wait waits on it.
type Sleeper struct{ *Set }

// Subscribe implements vfs.Pollable.
func (s Sleeper) Subscribe(e *waiter.Entry) {
	s.Set.Subscribe(e)
	s.sleepers.Add(1)
}

// Unsubscribe implements vfs.Pollable.
func (s Sleeper) Unsubscribe(e *waiter.Entry) {
	s.sleepers.Add(-1)
	s.Set.Unsubscribe(e)
}
