package netstack

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A datagram is a received message.
type datagram struct {
	data    []byte
	from    socket.Address
	arrived time.Time
	drops   uint64 // the mailbox's, as it arrived

	envelope        // for an Internet socket
	report   []byte // in an error queue: struct sock_extended_err, and who complained
	group    uint32 // for a netlink socket
}

// An envelope is what a packet's IP header said.
type envelope struct {
	to          tcpip.FullAddress
	hops, class uint8
}

// socketControl returns the control messages of SOL_SOCKET.
func (d *datagram) socketControl(settings *socket.Settings) []socket.Control {
	control := settings.Timestamp(d.arrived)
	if d.drops != 0 && settings.On(unix.SO_RXQ_OVFL) {
		control = append(control, socket.Control{Level: unix.SOL_SOCKET, Type: unix.SO_RXQ_OVFL, Data: socket.Int(uint32(d.drops))})
	}
	return control
}

func (d *datagram) cost() int { return len(d.data) + socket.MessageOverhead }

// cut keeps the start of the data, and lets go of the rest, which costs nothing from now on.
func (d *datagram) cut(size int) {
	if size < len(d.data) {
		d.data = append([]byte{}, d.data[:size]...)
	}
}

// A mailbox is a bounded queue of datagrams. The library's own queues count only
// payload, so that a flood of empty datagrams would grow them without end.
type mailbox struct {
	budget *budget

	mu     sync.Mutex
	queue  []*datagram
	used   int
	drops  uint64
	closed bool
	stamp  time.Time // of the last datagram that was received
}

// put queues d, unless the mailbox already holds capacity bytes or the
// budget is spent.
func (m *mailbox) put(d *datagram, capacity int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.used >= capacity || m.closed || m.budget.spent() {
		m.drops++
		return false
	}
	d.drops = m.drops
	m.queue = append(m.queue, d)
	m.used += d.cost()
	m.budget.used.Add(int64(d.cost()))
	return true
}

// next returns the oldest datagram, or nil. Unless peeking, it removes it.
func (m *mailbox) next(peek bool) *datagram {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.queue) == 0 {
		return nil
	}
	d := m.queue[0]
	if !peek {
		m.stamp = d.arrived
		m.queue[0] = nil
		m.queue = m.queue[1:]
		m.used -= d.cost()
		m.budget.used.Add(-int64(d.cost()))
	}
	return d
}

// discard empties the mailbox of a socket that has closed.
func (m *mailbox) discard() {
	m.mu.Lock()
	m.closed = true
	m.mu.Unlock()
	for m.next(false) != nil {
	}
}

func (m *mailbox) empty() bool { return m.next(true) == nil }

// usage returns the bytes that are charged, and the datagrams that were dropped.
func (m *mailbox) usage() (used int, drops uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.used, m.drops
}

// receive copies out the oldest datagram, which is nil if there is none.
func (m *mailbox) receive(dst []byte, flags socket.MessageFlags) (*datagram, socket.Incoming) {
	d := m.next(flags.Has(unix.MSG_PEEK))
	if d == nil {
		return nil, socket.Incoming{}
	}
	return d, socket.Incoming{Copied: copy(dst, d.data), Size: len(d.data), From: d.from}
}

// readiness is that of a socket that has this inbox, and never waits to send.
func (m *mailbox) readiness(s *socket.Base) waiter.EventMask {
	ready := waiter.WritableEvents
	if !m.empty() {
		ready |= waiter.ReadableEvents
	}
	if s.HasError() {
		ready |= waiter.EventErr
	}
	return ready
}

// ioctl answers the requests about an inbox, and passes on the rest.
func (m *mailbox) ioctl(n *Network, c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	switch request {
	case unix.SIOCINQ:
		size := 0
		if d := m.next(true); d != nil {
			size = len(d.data)
		}
		return socket.StoreCount(c, arg, size)
	case unix.SIOCGSTAMP, unix.SIOCGSTAMPNS:
		m.mu.Lock()
		stamp := m.stamp
		m.mu.Unlock()
		if stamp.IsZero() {
			return 0, unix.ENOENT
		}
		value := unix.NsecToTimespec(stamp.UnixNano())
		if request == unix.SIOCGSTAMP {
			value.Nsec /= int64(time.Microsecond)
		}
		return 0, guest.Ptr[unix.Timespec](arg).Store(c, value)
	}
	return n.Ioctl(c, request, arg)
}
