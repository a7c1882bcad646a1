// Package unixsock is AF_UNIX: stream, datagram and seqpacket sockets, their
// names, and the descriptors and credentials that they carry. It is not an API.
//
// A message waits in its receiver's queue and counts against its sender's
// buffer, as on Linux. The sandbox as a whole has bounds too, on queued bytes
// and on descriptors in flight, because a message outlives its sender.
//
// No lock is held while a file is released, since that may close a socket.
// docs/locks.md has the lock order.
package unixsock

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// A Socket is a Unix socket. Its callers are all *kernel.Task, but for a relay to the
// host, which sends with credentials and no files.
type Socket struct {
	socket.Base
	ns      *Namespace
	network Network

	// charged is the cost of the messages that it has sent and nobody has read.
	charged atomic.Int64
	// name is set once, under binding and Namespace.mu.
	binding sync.Mutex
	name    atomic.Pointer[name]
	// peer changes under Namespace.mu. A connection keeps it after either end closes.
	peer atomic.Pointer[Socket]
	// listener holds the socket until it is accepted.
	listener atomic.Pointer[Socket]
	// onHost is set while the host can connect to the socket's name.
	onHost atomic.Pointer[hostListener]

	mu         sync.Mutex
	closed     bool
	shut       socket.Directions
	inbox      []*message
	peekOffset socket.PeekOffset
	awaited    bool // someone found the inbox or the backlog full

	listening  bool
	backlog    []*Socket
	maxBacklog int
	// peerIdentity is SO_PEERCRED. A listener keeps its own there.
	peerIdentity *identity
}

// Socket creates a socket.
func (ns *Namespace) Socket(network Network, kind socket.Kind) (*Socket, error) {
	if kind.Protocol != 0 && kind.Protocol != unix.AF_UNIX {
		return nil, unix.EPROTONOSUPPORT
	}
	switch kind.Type {
	case unix.SOCK_RAW:
		kind.Type = unix.SOCK_DGRAM
	case unix.SOCK_STREAM, unix.SOCK_DGRAM, unix.SOCK_SEQPACKET:
	default:
		return nil, unix.ESOCKTNOSUPPORT
	}
	kind.Protocol = 0
	return ns.newSocket(network, kind, nil), nil
}

func (ns *Namespace) newSocket(network Network, kind socket.Kind, inherited *socket.Settings) *Socket {
	s := &Socket{ns: ns, network: network, peekOffset: socket.NoPeekOffset}
	s.Init(network.Core(), kind, inherited)
	return s
}

// Pair creates two sockets that are connected to each other.
func (ns *Namespace) Pair(t *kernel.Task, network Network, kind socket.Kind) (a, b *Socket, err error) {
	if a, err = ns.Socket(network, kind); err != nil {
		return nil, nil, err
	}
	b = ns.newSocket(network, a.Kind(), nil)
	a.peer.Store(b)
	b.peer.Store(a)
	a.peerIdentity = identityOf(t)
	b.peerIdentity = a.peerIdentity
	return a, b, nil
}

func (s *Socket) isDatagram() bool { return s.Kind().Type == unix.SOCK_DGRAM }

// Close implements vfs.FileOps.
func (s *Socket) Close() {
	s.Withdraw()
	s.close()
	s.ns.flight.collect()
}

func (s *Socket) close() {
	s.ns.mu.Lock()
	s.ns.forget(s)
	s.mu.Lock()
	s.closed, s.shut = true, socket.Both
	peer := s.peer.Swap(nil)
	s.mu.Unlock()
	s.ns.mu.Unlock()

	// The peer learns of unread data no later than of the end.
	if peer != nil && !s.isDatagram() {
		if s.hasMessages() || s.listener.Load() != nil {
			peer.SetError(unix.ECONNRESET)
		}
		peer.shutdown(socket.Both)
	}
	s.closeOnHost()
	s.purge()
	s.ns.stalled.remove(s)
}

// purge drops the messages and the connections that wait in the socket.
func (s *Socket) purge() {
	s.mu.Lock()
	inbox, backlog := s.inbox, s.backlog
	s.inbox, s.backlog = nil, nil
	s.unlockWithRoom()
	for _, m := range inbox {
		socket.ReleaseFiles(s.retire(m))
	}
	for _, unaccepted := range backlog {
		s.ns.queued.Add(-socket.MessageOverhead)
		unaccepted.close()
	}
}

func (s *Socket) hasMessages() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.inbox) > 0
}

// Shutdown implements socket.Socket.
func (s *Socket) Shutdown(directions socket.Directions) error {
	s.shutdown(directions)
	if peer := s.peer.Load(); peer != nil && !s.isDatagram() {
		if directions != socket.Both {
			directions ^= socket.Both
		}
		peer.shutdown(directions)
	}
	return nil
}

func (s *Socket) shutdown(directions socket.Directions) {
	s.mu.Lock()
	s.shut |= directions
	s.unlockWithRoom()
	s.Notify(waiter.AllEvents)
}

// Ready implements vfs.Pollable.
func (s *Socket) Ready(events waiter.EventMask) waiter.EventMask {
	var ready waiter.EventMask
	s.mu.Lock()
	shut, listening, peer := s.shut, s.listening, s.peer.Load()
	if len(s.inbox) > 0 || len(s.backlog) > 0 {
		ready |= waiter.ReadableEvents
	}
	s.mu.Unlock()
	if s.HasError() {
		ready |= waiter.EventErr
	}
	if shut&socket.Receiving != 0 {
		ready |= waiter.ReadableEvents | waiter.EventRdHUp
	}
	if shut == socket.Both || peer == nil && !listening && !s.isDatagram() {
		ready |= waiter.EventHUp
	}
	if events&waiter.WritableEvents == 0 || listening || !s.writable(s.charged.Load()) {
		return ready
	}
	if peer != nil && s.isDatagram() {
		peer.mu.Lock()
		defer peer.mu.Unlock()
		if peer.fullFor(s) {
			return ready
		}
	}
	return ready | waiter.WritableEvents
}

// writable is Linux's rule for waking a sender: three quarters of its buffer are free.
func (s *Socket) writable(charged int64) bool { return 4*charged <= int64(s.Settings().SendBuffer) }

// LocalAddress implements socket.Socket.
func (s *Socket) LocalAddress() socket.Address {
	if n := s.name.Load(); n != nil {
		return n.address
	}
	return socket.Address{unix.AF_UNIX, 0}
}

// PeerAddress implements socket.Socket.
func (s *Socket) PeerAddress() (socket.Address, error) {
	peer := s.peer.Load()
	if peer == nil {
		return nil, unix.ENOTCONN
	}
	return peer.LocalAddress(), nil
}
