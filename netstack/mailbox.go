package netstack

import (
	"sync"

	"gvisor.dev/gvisor/pkg/tcpip"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// A datagram is a received message.
type datagram struct {
	data     []byte
	from     tcpip.FullAddress
	metadata tcpip.ReceivableControlMessages
}

func (d *datagram) cost() int { return len(d.data) + socket.MessageOverhead }

// A mailbox is a bounded queue of datagrams. The library's own queues count only
// payload, so that a flood of empty datagrams would grow them without end.
type mailbox struct {
	budget *budget

	mu    sync.Mutex
	queue []*datagram
	used  int
}

// put queues d, unless the mailbox already holds capacity bytes or the
// budget is spent.
func (m *mailbox) put(d *datagram, capacity int) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.used >= capacity || m.budget.spent() {
		return false
	}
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
		m.queue[0] = nil
		m.queue = m.queue[1:]
		m.used -= d.cost()
		m.budget.used.Add(-int64(d.cost()))
	}
	return d
}

// discard empties the mailbox of a socket that has closed.
func (m *mailbox) discard() {
	for m.next(false) != nil {
	}
}

func (m *mailbox) empty() bool { return m.next(true) == nil }

// nextSize is FIONREAD.
func (m *mailbox) nextSize() int {
	if d := m.next(true); d != nil {
		return len(d.data)
	}
	return 0
}
