package unixsock

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Listen implements socket.Socket.
func (s *Socket) Listen(c vfs.Caller, backlog int) error {
	if s.isDatagram() {
		return unix.EOPNOTSUPP
	}
	s.ns.mu.Lock()
	defer s.ns.mu.Unlock()
	if s.name.Load() == nil || s.peer.Load() != nil {
		return unix.EINVAL
	}
	s.mu.Lock()
	s.listening, s.maxBacklog, s.peerIdentity = true, backlog, identityOf(c)
	s.unlockWithRoom()
	s.listenOnHost()
	return nil
}

// Connect implements socket.Socket. A connection is complete once it is in the
// listener's backlog.
func (s *Socket) Connect(c vfs.Caller, peer socket.Address) error {
	if s.isDatagram() && peer.Family() == unix.AF_UNSPEC {
		return s.associate(nil)
	}
	if err := s.autobindForCredentials(); err != nil {
		return err
	}
	target, err := s.find(c, peer)
	if err == unix.ECONNREFUSED && !s.isDatagram() {
		return s.connectHost(c, peer)
	}
	if err != nil {
		return err
	}
	if s.isDatagram() {
		return s.associate(target)
	}
	if err := s.join(identityOf(c), target); err != nil {
		return err
	}
	target.Notify(waiter.ReadableEvents)
	s.Notify(waiter.WritableEvents)
	return nil
}

// join puts a new peer of s in a listener's backlog.
func (s *Socket) join(who *identity, listener *Socket) error {
	s.ns.mu.Lock()
	defer s.ns.mu.Unlock()
	listener.mu.Lock()
	defer listener.mu.Unlock()
	switch {
	case !listener.listening || listener.shut&socket.Receiving != 0:
		return unix.ECONNREFUSED
	case s == listener:
		return unix.EINVAL
	case len(listener.backlog) > listener.maxBacklog:
		listener.stall(s)
		return unix.EAGAIN
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.peer.Load() != nil:
		return unix.EISCONN
	case s.listening:
		return unix.EINVAL
	case !s.ns.reserve(socket.MessageOverhead):
		return unix.ENOBUFS
	}
	server := s.ns.newSocket(s.network, s.Kind(), listener.Settings())
	server.name.Store(listener.name.Load())
	server.listener.Store(listener)
	server.peer.Store(s)
	server.peerIdentity, s.peerIdentity = who, listener.peerIdentity
	s.peer.Store(server)
	listener.backlog = append(listener.backlog, server)
	return nil
}

// Accept implements socket.Socket.
func (s *Socket) Accept() (socket.Socket, socket.Address, error) {
	if s.isDatagram() {
		return nil, nil, unix.EOPNOTSUPP
	}
	s.mu.Lock()
	if len(s.backlog) == 0 {
		defer s.mu.Unlock()
		if !s.listening || s.shut&socket.Receiving != 0 {
			return nil, nil, unix.EINVAL
		}
		return nil, nil, unix.EAGAIN
	}
	accepted := s.backlog[0]
	s.backlog[0] = nil
	s.backlog = s.backlog[1:]
	s.unlockWithRoom()
	s.ns.queued.Add(-socket.MessageOverhead)
	accepted.listener.Store(nil)
	return accepted, accepted.peer.Load().LocalAddress(), nil
}

// associate sets the peer of a datagram socket, or with nil clears it.
func (s *Socket) associate(target *Socket) error {
	s.ns.mu.Lock()
	if target != nil && !target.accepts(s) {
		s.ns.mu.Unlock()
		return unix.EPERM
	}
	old := s.peer.Swap(target)
	s.ns.mu.Unlock()
	if old != nil && old != target {
		// What the old peer sent is lost, and it is told if it is still connected.
		if s.hasMessages() && old.peer.Load() == s {
			old.SetError(unix.ECONNRESET)
			old.Notify(waiter.EventErr)
		}
		s.purge()
	}
	s.Notify(waiter.WritableEvents)
	return nil
}

// accepts reports whether a datagram socket takes messages from sender.
func (s *Socket) accepts(sender *Socket) bool {
	peer := s.peer.Load()
	return peer == nil || peer == sender
}
