package gofer

import (
	"sync"

	"golang.org/x/sys/unix"
)

// ObservedEvents is what a watch from Client.Observe reports, besides IN_IGNORED and
// IN_Q_OVERFLOW. Opens and reads are left out: the gofer's own would be among them.
const ObservedEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO |
	unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF

// maxObserved bounds the files that one gofer watches for guests.
const maxObserved = 1 << 16

// observations is the inotify instance behind the guests' own watches. Unlike the
// cache's, it is made on first use, and ends no watch unasked.
type observations struct {
	mu      sync.Mutex
	fd      FD
	lent    FD       // what the Sentry gets
	watches vantages // nil until the first
}

// observe replies with a file's watch, and the instance or its signal.
func (c *call) observe() error {
	if c.file.withholds(unix.S_IROTH) {
		return unix.EACCES
	}
	o := &c.observations
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.watches == nil {
		fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		if err != nil {
			return unix.ENOSPC // EMFILE would speak of the guest's own descriptors
		}
		lent := FD(fd)
		if c.relays {
			if lent, err = signalOf(FD(fd)); err != nil {
				unix.Close(fd)
				return unix.ENOSPC
			}
		}
		o.fd, o.lent, o.watches = FD(fd), lent, vantages{}
	}
	if len(o.watches) >= maxObserved {
		return unix.ENOSPC
	}
	wd, err := unix.InotifyAddWatch(int(o.fd), c.file.link(), ObservedEvents|unix.IN_EXCL_UNLINK)
	if err != nil {
		return err
	}
	watch := Watch(wd)
	o.watches.record(watch, &c.file)
	c.reply, c.lentFD = appendFixed(c.reply, &watch), o.lent
	return nil
}

func (c *call) unobserve() error {
	o, watch := &c.observations, Watch(c.Flags)
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, ours := o.watches[watch]; !ours {
		return unix.EINVAL
	}
	delete(o.watches, watch)
	_, _ = unix.InotifyRmWatch(int(o.fd), uint32(watch)) // It may have ended with its file.
	return nil
}

// Observe watches a file or a directory for ObservedEvents. It returns a copy of a
// non-blocking descriptor for ReadEvents, which is the same each time and is readable
// when there are events. A file has one watch, however often this is called.
func (c *Client) Observe(file Ref) (watch Watch, events FD, err error) {
	events, err = c.call(file, request{header: header{Op: opObserve}}, func(d *decoder) { readFixed(d, &watch) })
	if err == nil && c.relayed {
		if _, err = unix.FcntlInt(uintptr(events), unix.F_SETFL, unix.O_RDWR|unix.O_NONBLOCK); err != nil {
			events.Close()
			return 0, NoFD, err
		}
	}
	return watch, events, err
}

// Unobserve gives a watch back, even one that has ended.
func (c *Client) Unobserve(watch Watch) error {
	_, err := c.call(Ref{}, request{header: header{Op: opUnobserve, Flags: uint64(watch)}}, nil)
	return err
}
