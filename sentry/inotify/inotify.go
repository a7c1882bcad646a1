// Package inotify turns the VFS's events into what inotify(7) reads, and into the
// signals of F_NOTIFY. It is not an API.
//
// docs/locks.md has the lock order.
package inotify

import (
	"maps"
	"math"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// WatchID is a watch descriptor.
type WatchID int32

// Request is the mask of inotify_add_watch: events, and flags about the watch.
type Request uint32

const (
	// kept is what a watch remembers of a Request.
	kept Request = unix.IN_ALL_EVENTS | unix.IN_ONESHOT | unix.IN_EXCL_UNLINK

	known = kept | unix.IN_UNMOUNT | unix.IN_Q_OVERFLOW | unix.IN_IGNORED | unix.IN_ISDIR |
		unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW | unix.IN_MASK_ADD | unix.IN_MASK_CREATE
)

// Valid reports whether r asks for something, and for nothing unknown.
func (r Request) Valid() bool { return r != 0 && r&^known == 0 }

// Has reports whether all of bits are set.
func (r Request) Has(bits Request) bool { return r&bits == bits }

func (r Request) String() string {
	return guest.Names{
		{unix.IN_ACCESS, "IN_ACCESS"}, {unix.IN_MODIFY, "IN_MODIFY"},
		{unix.IN_ATTRIB, "IN_ATTRIB"}, {unix.IN_CLOSE_WRITE, "IN_CLOSE_WRITE"},
		{unix.IN_CLOSE_NOWRITE, "IN_CLOSE_NOWRITE"}, {unix.IN_OPEN, "IN_OPEN"},
		{unix.IN_MOVED_FROM, "IN_MOVED_FROM"}, {unix.IN_MOVED_TO, "IN_MOVED_TO"},
		{unix.IN_CREATE, "IN_CREATE"}, {unix.IN_DELETE, "IN_DELETE"},
		{unix.IN_DELETE_SELF, "IN_DELETE_SELF"}, {unix.IN_MOVE_SELF, "IN_MOVE_SELF"},
		{unix.IN_ONLYDIR, "IN_ONLYDIR"}, {unix.IN_DONT_FOLLOW, "IN_DONT_FOLLOW"},
		{unix.IN_EXCL_UNLINK, "IN_EXCL_UNLINK"}, {unix.IN_MASK_CREATE, "IN_MASK_CREATE"},
		{unix.IN_MASK_ADD, "IN_MASK_ADD"}, {unix.IN_ONESHOT, "IN_ONESHOT"},
	}.Flags(uint64(r))
}

// An Instance is a set of watches, and the queue of their events.
type Instance struct {
	vfs.Events
	account  account
	settings *vfs.Settings

	changing sync.Mutex // held to add a watch, which may ask a filesystem

	mu      sync.Mutex
	watches map[WatchID]*watch
	byInode map[vfs.Inode]*watch
	lastID  WatchID
	queue   queue
}

type watch struct {
	instance *Instance
	inode    vfs.Inode
	dev      vfs.Device
	ino      uint64

	// Under instance.mu.
	id          WatchID // zero until it is added, and once it is removed
	request     Request
	observation *vfs.Observation
}

// New returns an instance that counts against c's effective user.
func (p *Pool) New(c vfs.Caller, settings *vfs.Settings) (*Instance, error) {
	a := account{p, c.Credentials().EffectiveUID}
	if !a.take(instances, settings.InotifyInstances.Load()) {
		return nil, unix.EMFILE
	}
	return &Instance{
		account: a, settings: settings, watches: map[WatchID]*watch{}, byInode: map[vfs.Inode]*watch{},
		queue: queue{pool: p, limit: int(settings.InotifyQueue.Load())},
	}, nil
}

// Add is inotify_add_watch, for a file that c may read.
func (in *Instance) Add(c vfs.Caller, at vfs.Location, request Request) (WatchID, error) {
	in.changing.Lock()
	defer in.changing.Unlock()
	if id, err := in.update(at.Inode(), request); id != 0 || err != nil {
		return id, err
	}
	stat, err := at.Inode().Stat(c)
	if err != nil {
		return 0, err
	}
	if !in.account.take(watches, in.settings.InotifyWatches.Load()) {
		return 0, unix.ENOSPC
	}
	w := &watch{instance: in, inode: at.Inode(), dev: stat.Dev, ino: stat.Ino, request: request & kept}
	observation, err := at.Observe(c, w)
	if err != nil {
		in.account.give(watches)
		return 0, err
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for w.id == 0 || in.watches[w.id] != nil {
		in.lastID = in.lastID%math.MaxInt32 + 1
		w.id = in.lastID
	}
	w.observation, in.watches[w.id], in.byInode[w.inode] = observation, w, w
	return w.id, nil
}

// update changes the watch on inode, and returns zero if there is none.
func (in *Instance) update(inode vfs.Inode, request Request) (WatchID, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	w := in.byInode[inode]
	switch {
	case w == nil:
		return 0, nil
	case request.Has(unix.IN_MASK_CREATE):
		return 0, unix.EEXIST
	case request.Has(unix.IN_MASK_ADD):
		request |= w.request
	}
	w.request = request & kept
	return w.id, nil
}

// Remove is inotify_rm_watch.
func (in *Instance) Remove(id WatchID) error {
	in.mu.Lock()
	w := in.watches[id]
	if w != nil {
		w.end()
	}
	in.mu.Unlock()
	if w == nil {
		return unix.EINVAL
	}
	in.announce()
	return nil
}

// end removes w, and says so in the queue. The caller holds instance.mu.
func (w *watch) end() {
	in := w.instance
	in.queue.add(event{id: w.id, mask: unix.IN_IGNORED})
	delete(in.watches, w.id)
	delete(in.byInode, w.inode)
	w.id = 0
	w.observation.Cancel()
	in.account.give(watches)
}

// Observe implements vfs.Observer.
func (w *watch) Observe(e vfs.Event) {
	in := w.instance
	in.mu.Lock()
	live, mask := w.id != 0, e.Mask&^vfs.Renamed
	wanted := live && mask&(vfs.EventMask(w.request&unix.IN_ALL_EVENTS)|unix.IN_UNMOUNT) != 0 &&
		(!e.Unlinked || !w.request.Has(unix.IN_EXCL_UNLINK))
	last := live && (mask&(unix.IN_DELETE_SELF|unix.IN_UNMOUNT) != 0 || wanted && w.request.Has(unix.IN_ONESHOT))
	switch {
	case live && mask&unix.IN_Q_OVERFLOW != 0: // the host has lost some
		in.queue.overflow()
		wanted = true
	case wanted:
		in.queue.add(event{w.id, mask, e.Cookie, e.Name})
	}
	if last {
		w.end()
	}
	in.mu.Unlock()
	if wanted || last {
		in.announce()
	}
}

// Close implements vfs.FileOps.
func (in *Instance) Close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, w := range in.watches {
		w.end()
	}
	in.queue.drop(len(in.queue.events))
	in.account.give(instances)
}

// Describe implements vfs.Describer.
func (in *Instance) Describe(printf func(format string, args ...any)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(in.watches))) {
		w := in.watches[id]
		device := unix.Major(uint64(w.dev))<<20 | unix.Minor(uint64(w.dev)) // as Linux keeps it inside
		printf("inotify wd:%x ino:%x sdev:%x mask:%x ignored_mask:0 \n", id, w.ino, device, uint32(w.request))
	}
}
