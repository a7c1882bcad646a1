package netstack

import (
	"sync"
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// maxUnread bounds what all of a network's sockets have been sent and have not
// read. At the bound a TCP send fails with ENOBUFS, and a datagram is dropped.
const maxUnread = 512 << 20

// A budget counts a network's unread data. The library does not say what its
// queues hold, so TCP is counted where it enters and leaves them. That takes both
// ends; a connection to another machine is bounded by its own buffers alone.
type budget struct {
	used  atomic.Int64
	crowd *crowd

	mu        sync.Mutex
	accounts  map[portPair]*account
	listeners map[uint16]int // by port
	// backlogged accounts have no open socket, and data that waits for accept.
	backlogged map[*account]struct{}
}

func newBudget() *budget {
	return &budget{crowd: newCrowd(), accounts: map[portPair]*account{}, listeners: map[uint16]int{}, backlogged: map[*account]struct{}{}}
}

// spent reports whether no more may be sent. Sends under way can overshoot.
func (b *budget) spent() bool { return b.used.Load() >= maxUnread }

// A portPair names a connection. Those that differ only in address share one.
type portPair struct{ client, server uint16 }

// An account is the unread data of a connection, in both directions. What a
// reset discards stays on it until both ends have closed.
type account struct {
	budget *budget
	ports  portPair

	// Guarded by budget.mu.
	sockets, unaccepted int

	inside atomic.Bool // both ends are the guest's

	mu sync.Mutex
	// bytes is negative while a read has been counted before its write.
	bytes, writes int64
	closed        bool
}

// connected returns the account for the socket that starts a connection.
// local says that its peer has one of the network's own addresses, and brokered
// that the host answers at those of their ports that the guest does not use.
func (b *budget) connected(ports portPair, local, brokered bool) *account {
	a := b.join(ports, +1)
	b.mu.Lock()
	defer b.mu.Unlock()
	a.inside.Store(local && (!brokered || b.listeners[ports.server] > 0 || ports.client == ports.server))
	return a
}

// accepted returns the account for the other socket.
func (b *budget) accepted(ports portPair) *account { return b.join(ports, -1) }

func (b *budget) join(ports portPair, unaccepted int) *account {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := b.accounts[ports]
	if a == nil {
		a = &account{budget: b, ports: ports}
		b.accounts[ports] = a
	}
	delete(b.backlogged, a)
	a.sockets++
	a.unaccepted += unaccepted
	return a
}

// leave is for a socket that is done with its connection. a may be nil.
func (b *budget) leave(a *account) {
	if a == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if a.sockets--; a.sockets > 0 {
		return
	}
	a.mu.Lock()
	unread := a.bytes > 0
	a.mu.Unlock()
	if unread && a.unaccepted > 0 && b.listeners[a.ports.server] > 0 {
		b.backlogged[a] = struct{}{}
	} else {
		b.close(a)
	}
}

// close writes an account off. The caller holds mu.
func (b *budget) close(a *account) {
	delete(b.accounts, a.ports)
	delete(b.backlogged, a)
	a.mu.Lock()
	defer a.mu.Unlock()
	b.used.Add(-a.cost())
	a.closed = true
}

func (b *budget) startListening(port uint16) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listeners[port]++
}

func (b *budget) stopListening(port uint16) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listeners[port]--; b.listeners[port] > 0 {
		return
	}
	delete(b.listeners, port)
	for a := range b.backlogged {
		if a.ports.server == port {
			b.close(a)
		}
	}
}

func (a *account) cost() int64 { return max(a.bytes, 0) + a.writes*socket.MessageOverhead }

// add counts a write of n bytes, or a read of -n. a may be nil.
func (a *account) add(n int64) { a.count(n, true) }

// extend is add for a write that joins the one before it, if that is unread.
func (a *account) extend(n int64) { a.count(n, false) }

func (a *account) count(n int64, separate bool) {
	if a == nil || n == 0 || !a.inside.Load() {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return
	}
	before, left := a.cost(), a.bytes+n
	switch {
	case left <= 0:
		a.writes = 0
	case n > 0 && separate:
		a.writes++
	case n > 0:
		a.writes = max(a.writes, 1)
	default: // a read takes its share of the writes
		a.writes = (a.writes*left + a.bytes - 1) / a.bytes
	}
	a.bytes = left
	a.budget.used.Add(a.cost() - before)
}
