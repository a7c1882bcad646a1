package goferfs

import (
	"encoding/binary"
	"iter"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
)

const nameEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO

// A nameEvent is one that a request of the guest's raises.
type nameEvent struct {
	link
	mask   uint32
	result *inode // what the name holds afterwards

	// Once the request is over, its event is in the queue under watch, or is lost.
	// So it is expected no longer than to the end of the drain numbered dueBy.
	watch gofer.Watch
	dueBy uint64
}

// A move is the first half of a rename on the host.
type move struct {
	cookie uint32
	from   link
	inode  *inode
}

// setWatch adopts a watch from a request that began at start, unless one of its
// events may have been drained, and ignored, in the meantime.
func (d *directory) setWatch(watch gofer.Watch, start tick) {
	h := d.fs.host
	if watch == 0 || watch == d.watch || h.strayAt > start {
		return
	}
	if d.watch != 0 {
		h.unwatch(d.watch)
	}
	// Requests from before this one were not covered by the watch.
	d.watch, d.namesAt = watch, max(d.namesAt, start-1)
	h.watched[watch] = append(h.watched[watch], d)
}

func (h *Host) unwatch(watch gofer.Watch) {
	for _, d := range h.watched[watch] {
		d.forget()
		d.changed(true)
		d.watch = 0
	}
	delete(h.watched, watch)
}

// drain applies the events of every change that the host has finished.
func (h *Host) drain() {
	fd := h.client.Events()
	if fd == gofer.NoFD {
		return
	}
	// With nothing queued, and nothing read that has yet to be applied, it takes no lock.
	if !h.awaited.Load() && !h.client.HasEvents(fd) && !h.applying.Load() {
		return
	}
	h.draining.Lock()
	defer h.draining.Unlock()
	if h.closed {
		return
	}
	h.applying.Store(true)
	defer h.applying.Store(false)
	number := h.drains.Add(1)
	for more := true; more; {
		var records []byte
		if records, more = h.client.ReadEvents(fd, h.events[:]); len(records) == 0 && !h.awaited.Load() {
			continue
		}
		h.mu.Lock()
		for e := range parseEvents(records) {
			h.apply(e.watch, e.mask, e.cookie, e.name)
		}
		if !more {
			h.expire(number)
		}
		h.trim()
		h.mu.Unlock()
	}
}

// A hostEvent is a struct inotify_event.
type hostEvent struct {
	watch        gofer.Watch
	mask, cookie uint32
	name         string
}

func parseEvents(records []byte) iter.Seq[hostEvent] {
	return func(yield func(hostEvent) bool) {
		for len(records) != 0 {
			field := func(i int) uint32 { return binary.LittleEndian.Uint32(records[4*i:]) }
			end := unix.SizeofInotifyEvent + field(3)
			if !yield(hostEvent{gofer.Watch(field(0)), field(1), field(2), unix.ByteSliceToString(records[unix.SizeofInotifyEvent:end])}) {
				return
			}
			records = records[end:]
		}
	}
}

// expire stops expecting the events that a finished drain should have brought.
func (h *Host) expire(drain uint64) {
	h.expected = slices.DeleteFunc(h.expected, func(e *nameEvent) bool { return e.dueBy != 0 && e.dueBy <= drain })
	h.awaited.Store(len(h.expected) != 0)
}

func (h *Host) apply(watch gofer.Watch, mask, cookie uint32, name string) {
	dirs := h.watched[watch]
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		// The end of a watch may be among the lost events.
		for watch := range h.watched {
			h.unwatch(watch)
		}
		h.strayAt = h.now()
	case mask&unix.IN_IGNORED != 0, dirs == nil:
		h.unwatch(watch)
		h.strayAt = h.now()
	case mask&nameEvents != 0:
		for _, d := range dirs {
			h.applyToName(link{d, name}, mask&nameEvents, cookie)
		}
	default:
		for _, d := range dirs {
			d.applyToFile(name, mask)
		}
	}
}

func (h *Host) applyToName(at link, mask, cookie uint32) {
	own := func(e *nameEvent) bool {
		return e.link == at && e.mask == mask && (e.dueBy == 0 || e.watch == at.dir.watch)
	}
	if i := slices.IndexFunc(h.expected, own); i >= 0 {
		h.expected = slices.Delete(h.expected, i, i+1)
		return
	}
	// Following a move keeps a working directory usable.
	old := at.dir.entries[at.name].inode
	if m := h.moving; mask == unix.IN_MOVED_TO && m.inode != nil && m.cookie == cookie && m.inode.fs == at.dir.fs {
		m.inode.move(m.from, at)
	}
	if old != nil {
		if mask == unix.IN_MOVED_FROM {
			h.moving = move{cookie, at, old}
		}
		old.changed(false)
	}
	at.dir.set(at.name, entry{})
	at.dir.namesChanged()
}

// applyToFile notes a change to a file in d, or to d itself if name is empty.
func (d *directory) applyToFile(name string, mask uint32) {
	n := &d.inode
	if name != "" {
		n = d.entries[name].inode
	}
	if n == nil {
		d.filesAt = d.fs.host.now()
		return
	}
	access := mask&unix.IN_ATTRIB != 0
	n.changed(access)
	if n.dir != nil && access {
		n.recheck.Store(true)
	}
	if mask&unix.IN_MODIFY != 0 {
		n.copiedUp = true
	}
}
