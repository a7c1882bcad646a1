package unixsock

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const (
	// maxQueued bounds the memory in all of a sandbox's queues. Beyond it, a
	// send fails with ENOBUFS.
	maxQueued = 256 << 20
	// datagramReserve is how much smaller than the send buffer a datagram must be.
	datagramReserve = 32
)

// A message is the data of one send.
type message struct {
	data        []byte // what has not been read
	cost        int64
	sender      *Socket
	credentials socket.Credentials
	rights      *rights
	sent        time.Time // only if the receiver wanted timestamps
}

func (ns *Namespace) reserve(cost int64) bool {
	if ns.queued.Add(cost) > maxQueued {
		ns.queued.Add(-cost)
		return false
	}
	return true
}

// Write implements vfs.Stream.
func (s *Socket) Write(c vfs.Caller, src []byte) (int, error) {
	return s.Send(c, src, socket.Outgoing{})
}

// Send implements socket.Socket.
func (s *Socket) Send(c vfs.Caller, data []byte, out socket.Outgoing) (int, error) {
	if out.Flags.Has(unix.MSG_OOB) {
		return 0, unix.EOPNOTSUPP
	}
	target, err := s.destination(c, out.To)
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	shut := s.shut&socket.Sending != 0
	s.mu.Unlock()
	capacity := s.Settings().SendBuffer
	room := capacity - int(s.charged.Load())
	switch {
	case s.KeepsBoundaries() && len(data) > capacity-datagramReserve:
		return 0, unix.EMSGSIZE
	case shut:
		return 0, unix.EPIPE
	case !s.KeepsBoundaries() && len(data) == 0:
		return 0, nil
	case room <= 0:
		return 0, unix.EAGAIN
	case !s.KeepsBoundaries():
		// As on Linux, a write is not split unless it is large.
		data = data[:min(len(data), max(room, capacity/2))]
	}

	kept := len(data)
	if s.KeepsBoundaries() {
		var wanted bool
		if kept, wanted = target.Settings().Filter.Keep(data); !wanted {
			return len(data), nil
		}
	}

	t, _ := c.(*kernel.Task)
	m := &message{data: slices.Clone(data[:kept]), cost: int64(kept + socket.MessageOverhead), sender: s}
	if out.Credentials != nil {
		m.credentials = *out.Credentials
	} else {
		who := t.Credentials()
		m.credentials = socket.Credentials{Process: t.Process(), UID: who.RealUID, GID: who.RealGID}
	}
	if len(out.Files) > 0 {
		if m.rights, err = s.ns.flight.launch(t, out.Files, target); err != nil {
			return 0, err
		}
	}
	if err := target.enqueue(m); err != nil {
		socket.ReleaseFiles(s.ns.flight.land(m.rights))
		if err == unix.ECONNREFUSED && s.peer.Load() == target {
			_ = s.associate(nil) // clearing the peer cannot fail
		}
		return 0, err
	}
	target.Notify(waiter.ReadableEvents)
	return len(data), nil
}

// destination returns the socket that a send goes to.
func (s *Socket) destination(c vfs.Caller, to socket.Address) (*Socket, error) {
	peer := s.peer.Load()
	if s.KeepsBoundaries() {
		if err := s.TakeError(); err != nil {
			return nil, err
		}
		if err := s.autobindForCredentials(); err != nil {
			return nil, err
		}
	}
	switch {
	case len(to) > 0 && s.isDatagram():
		return s.find(c, to)
	case len(to) > 0 && !s.KeepsBoundaries() && peer != nil:
		return nil, unix.EISCONN
	case len(to) > 0 && !s.KeepsBoundaries():
		return nil, unix.EOPNOTSUPP
	case peer == nil:
		return nil, unix.ENOTCONN
	}
	return peer, nil
}

// fullFor reports whether a datagram from sender must wait, and if so arranges
// to notify it. A peer is bounded by its own buffer alone. The caller holds mu.
func (s *Socket) fullFor(sender *Socket) bool {
	if len(s.inbox) <= int(s.Core().MaxUnixDatagrams.Load()) || s.peer.Load() == sender {
		return false
	}
	s.stall(sender)
	return true
}

func (s *Socket) enqueue(m *message) error {
	if s.Settings().WantsTimestamps() {
		m.sent = time.Now()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed && s.isDatagram():
		return unix.ECONNREFUSED
	case !s.accepts(m.sender):
		return unix.EPERM
	case s.shut&socket.Receiving != 0:
		return unix.EPIPE
	case s.fullFor(m.sender):
		return unix.EAGAIN
	case !s.ns.reserve(m.cost):
		return unix.ENOBUFS
	}
	m.sender.charged.Add(m.cost)
	s.inbox = append(s.inbox, m)
	return nil
}

// retire settles the accounts of a message that has left the inbox, and returns
// its files, held.
func (s *Socket) retire(m *message) []*vfs.File {
	s.ns.queued.Add(-m.cost)
	if m.sender.writable(m.sender.charged.Add(-m.cost)) {
		m.sender.Notify(waiter.WritableEvents)
	}
	return s.ns.flight.land(m.rights)
}

// pop removes and retires the oldest message. The caller holds mu.
func (s *Socket) pop() []*vfs.File {
	m := s.inbox[0]
	s.inbox[0] = nil
	if len(s.inbox) == 1 {
		s.inbox = s.inbox[:0] // a socket that keeps up never allocates another
	} else {
		s.inbox = s.inbox[1:]
	}
	return s.retire(m)
}

// Read implements vfs.Stream.
func (s *Socket) Read(_ vfs.Caller, dst []byte) (int, error) { return socket.Read(s, dst) }

// Receive implements socket.Socket.
func (s *Socket) Receive(dst []byte, flags socket.MessageFlags) (socket.Incoming, error) {
	if flags.Has(unix.MSG_OOB) {
		return socket.Incoming{}, unix.EOPNOTSUPP
	}
	if !s.isDatagram() && s.peer.Load() == nil {
		if s.KeepsBoundaries() {
			return socket.Incoming{}, unix.ENOTCONN
		}
		return socket.Incoming{}, unix.EINVAL
	}
	s.mu.Lock()
	if s.KeepsBoundaries() || len(s.inbox) == 0 {
		if err := s.TakeError(); err != nil {
			s.mu.Unlock()
			return socket.Incoming{}, err
		}
	}
	first, skip := 0, 0
	if flags.Has(unix.MSG_PEEK) {
		first, skip = s.peekPosition()
	}
	if first == len(s.inbox) {
		defer s.mu.Unlock()
		if s.shut&socket.Receiving == 0 || s.isDatagram() && flags.Has(unix.MSG_DONTWAIT) {
			return socket.Incoming{}, unix.EAGAIN
		}
		return socket.Incoming{}, nil
	}
	defer s.unlockWithRoom()
	in := s.describe(s.inbox[first])
	if s.KeepsBoundaries() {
		s.takeDatagram(&in, dst, first, skip, flags.Has(unix.MSG_PEEK))
	} else {
		s.takeBytes(&in, dst, first, skip, flags.Has(unix.MSG_PEEK))
	}
	if flags.Has(unix.MSG_PEEK) {
		s.peekOffset.Move(in.Copied)
	} else {
		s.peekOffset.Move(-in.Size)
	}
	return in, nil
}

// peekPosition returns the message at which a peek starts, and the place in it.
func (s *Socket) peekPosition() (first, skip int) {
	for skip = s.peekOffset.Skip(); skip > 0 && first < len(s.inbox) && skip >= len(s.inbox[first].data); first++ {
		skip -= len(s.inbox[first].data)
	}
	return first, skip
}

// describe returns a message's origin, and the control messages that the
// socket's options ask for.
func (s *Socket) describe(m *message) socket.Incoming {
	var in socket.Incoming
	if n := m.sender.name.Load(); n != nil {
		in.From = n.address
	}
	settings := s.Settings()
	if s.KeepsBoundaries() && !m.sent.IsZero() {
		in.Control = settings.Timestamp(m.sent)
	}
	if settings.On(unix.SO_PASSCRED) {
		in.Credentials = &m.credentials
	}
	return in
}

func (s *Socket) takeDatagram(in *socket.Incoming, dst []byte, first, skip int, peek bool) {
	m := s.inbox[first]
	in.Copied, in.Size = copy(dst, m.data[skip:]), len(m.data)-skip
	if peek {
		in.Files = s.ns.flight.peek(m.rights)
	} else {
		in.Files = s.pop()
	}
}

// takeBytes reads across messages, but not past one that has descriptors nor,
// under SO_PASSCRED, into one from somebody else.
func (s *Socket) takeBytes(in *socket.Incoming, dst []byte, first, skip int, peek bool) {
	sender, passesCredentials := s.inbox[first].credentials, s.Settings().On(unix.SO_PASSCRED)
	for next := first; next < len(s.inbox); skip = 0 {
		m := s.inbox[next]
		if passesCredentials && m.credentials != sender {
			break
		}
		n := copy(dst[in.Copied:], m.data[skip:])
		in.Copied += n
		switch {
		case peek:
			in.Files = s.ns.flight.peek(m.rights)
			next++
		case n == len(m.data):
			in.Files = s.pop()
		default: // descriptors come with a message's first byte
			in.Files = s.ns.flight.land(m.rights)
			m.data, m.rights = m.data[n:], nil
		}
		if in.Files != nil || in.Copied == len(dst) {
			break
		}
	}
	in.Size = in.Copied
}
