package gofer

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/policy"
)

// An inotify event has a name in it. So a gofer that hides any name keeps its inotify
// instances, and gives the Sentry an epoll set for each, which says only whether there
// are events. The Sentry then asks for them, and gets those that it may see. While
// nothing changes that costs it one syscall, as reading an empty queue would.

// A queue says which inotify instance a request is about.
type queue uint64

const (
	cacheQueue queue = iota
	observedQueue
)

// A vantage is where a watched directory is in one export.
type vantage struct {
	export *export
	place  policy.Place
}

// vantages has those of each live watch. A directory may be in several exports.
type vantages map[Watch][]vantage

func (v vantages) record(watch Watch, f *file) {
	others := slices.DeleteFunc(v[watch], func(old vantage) bool { return old.export == f.export })
	v[watch] = append(others, vantage{f.export, f.place})
}

// signalOf returns a new epoll set that is readable while an inotify instance is.
func signalOf(instance FD) (FD, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return NoFD, err
	}
	if err := unix.EpollCtl(fd, unix.EPOLL_CTL_ADD, int(instance), &unix.EpollEvent{Events: unix.EPOLLIN}); err != nil {
		unix.Close(fd)
		return NoFD, err
	}
	return FD(fd), nil
}

// mayHoldMore reports whether a read left no room for the longest event.
func mayHoldMore(read, room int) bool { return room-read < 2*unix.SizeofInotifyEvent+unix.NAME_MAX }

// relayEvents replies with whether there may be more, and then with the events.
func (c *call) relayEvents() error {
	var instance FD
	var seen vantages
	switch w, o := &c.watches, &c.observations; {
	case !c.relays:
		return unix.EINVAL
	case queue(c.Flags) == cacheQueue:
		w.mu.Lock()
		defer w.mu.Unlock()
		instance, seen = w.fd, w.vantages
	default:
		o.mu.Lock()
		defer o.mu.Unlock()
		if instance, seen = o.fd, o.watches; seen == nil {
			return unix.EINVAL
		}
	}
	room := c.scratch[:min(max(c.Change.Size, 0), maxXattr)]
	n, err := unix.Read(int(instance), room)
	if err != nil {
		return err
	}
	c.reply = appendFixed(c.reply, new(mayHoldMore(n, len(room))))
	// Each record is a struct inotify_event.
	for records := room[:n]; len(records) != 0; {
		field := func(i int) uint32 { return binary.LittleEndian.Uint32(records[4*i:]) }
		end := unix.SizeofInotifyEvent + field(3)
		name, isDir := unix.ByteSliceToString(records[unix.SizeofInotifyEvent:end]), field(1)&unix.IN_ISDIR != 0
		shows := func(v vantage) bool { return v.place.Enter(name, isDir).Visible() }
		if name == "" || slices.ContainsFunc(seen[Watch(field(0))], shows) {
			c.reply = append(c.reply, records[:end]...)
		}
		records = records[end:]
	}
	return nil
}

// HasEvents reports whether ReadEvents may find any. Anyone may call it at any time.
func (c *Client) HasEvents(from FD) bool {
	queue, now := unix.PollFd{Fd: int32(from), Events: unix.POLLIN}, unix.Timespec{}
	n, _, _ := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&queue)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return n != 0
}

// ReadEvents takes inotify's records, without waiting, from the queue behind the
// descriptor that Events or Observe gave. Unless more is set, the queue was emptied.
// One caller at a time may read a queue.
func (c *Client) ReadEvents(from FD, buffer []byte) (records []byte, more bool) {
	if !c.relayed {
		n, _, errno := unix.RawSyscall(unix.SYS_READ, uintptr(from), uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)))
		if errno != 0 {
			return nil, false
		}
		return buffer[:n], mayHoldMore(int(n), len(buffer))
	}
	var ready unix.EpollEvent
	if n, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(from), uintptr(unsafe.Pointer(&ready)), 1, 0, 0, 0); n == 0 {
		return nil, false
	}
	h := header{Op: opEvents, Flags: uint64(observedQueue), Change: Change{Size: int64(len(buffer))}}
	if from == c.events {
		h.Flags = uint64(cacheQueue)
	}
	// It fails if the queue is empty after all, or the gofer has gone.
	_, _ = c.call(Ref{}, request{header: h}, func(d *decoder) {
		readFixed(d, &more)
		records = buffer[:copy(buffer, d.rest)]
	})
	return records, more
}
