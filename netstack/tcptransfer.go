package netstack

import (
	"bytes"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Write implements vfs.Stream.
func (s *tcpSocket) Write(c vfs.Caller, src []byte) (int, error) {
	return s.Send(c, src, socket.Outgoing{})
}

// Send implements socket.Socket.
func (s *tcpSocket) Send(c vfs.Caller, data []byte, m socket.Outgoing) (int, error) {
	if m.Flags.Has(unix.MSG_FASTOPEN) {
		// With no cookie, the data follows an ordinary handshake.
		switch err := s.Connect(c, m.To); {
		case (err == unix.EINPROGRESS || err == unix.EALREADY) && !m.Flags.Has(unix.MSG_DONTWAIT):
			return 0, unix.EAGAIN
		case err != nil && err != unix.EISCONN:
			return 0, err
		}
	}
	if !m.Flags.Has(unix.MSG_MORE) {
		defer s.push()
	} else if !s.expectsMore.Swap(true) {
		s.endpoint().SocketOptions().SetCorkOption(true)
	}
	if m.Flags.Has(unix.MSG_OOB) {
		return s.sendUrgent(data)
	}
	return s.send(data)
}

// push sends what MSG_MORE has held back, unless TCP_CORK holds it too.
func (s *tcpSocket) push() {
	if !s.expectsMore.Load() || !s.expectsMore.Swap(false) {
		return
	}
	defer s.awaitSegments(s.expectDelivery(), s.segmentsSent())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endpoint().SocketOptions().SetCorkOption(s.value(unix.SOL_TCP, unix.TCP_CORK) != 0)
}

func (s *tcpSocket) send(data []byte) (int, error) {
	if err := s.failure(); err != nil {
		return 0, err
	}
	if s.budget.spent() {
		return 0, unix.ENOBUFS
	}
	n, left, err := s.handOver(data)
	if left && (s.end.Load() != nil || !s.network.onWire) {
		deliver()
	}
	return n, err
}

// handOver gives data to the shortcut or to the library, and reports whether segments have left.
func (s *tcpSocket) handOver(data []byte) (n int, left bool, err error) {
	s.sending.Lock()
	defer s.sending.Unlock()
	end := s.end.Load()
	if end != nil {
		if n, taken, err := s.sendByShortcut(end, data); taken {
			return n, false, err
		}
	}
	ep := s.endpoint()
	segments := &ep.Stats().(*tcp.Stats).SegmentsSent
	before := segments.Value()
	written, failure := ep.Write(bytes.NewReader(data), tcpip.WriteOptions{Atomic: true})
	s.account.Load().add(written)
	s.countSent(end, written)
	switch left = segments.Value() != before; {
	case left:
		s.unthrottle(ep)
		if end != nil {
			end.peer.due.Store(end.peer.sent.Load())
		}
	case written > 0 && written < socket.MessageOverhead:
		s.throttle(ep)
	}
	return int(written), left, translate(failure)
}

// countSent is given the socket's side of its conversation, or nil.
func (s *tcpSocket) countSent(end *localEnd, n int64) {
	s.written.Add(n)
	if end != nil {
		end.peer.sent.Add(n)
	}
}

// maxWaitingWrites bounds the small writes in a send buffer. The library charges
// for their bytes alone, though each one's bookkeeping takes hundreds more.
const maxWaitingWrites = 16384

// throttle notes a small write that could not leave. After too many, it shrinks
// the buffer to what they fill, so that the library makes the writer wait.
func (s *tcpSocket) throttle(ep tcpip.Endpoint) {
	if s.waitingWrites.Add(1) >= maxWaitingWrites {
		ops := ep.SocketOptions()
		s.usualSendBuffer.CompareAndSwap(0, ops.GetSendBufferSize())
		ops.SetSendBufferSize(maxWaitingWrites, false)
	}
}

// unthrottle notes a write that left at once.
func (s *tcpSocket) unthrottle(ep tcpip.Endpoint) {
	s.waitingWrites.Store(0)
	if size := s.usualSendBuffer.Swap(0); size != 0 {
		ep.SocketOptions().SetSendBufferSize(size, false)
	}
}

// Read implements vfs.Stream.
func (s *tcpSocket) Read(_ vfs.Caller, dst []byte) (int, error) { return socket.Read(s, dst) }

// Receive implements socket.Socket.
func (s *tcpSocket) Receive(dst []byte, flags socket.MessageFlags) (socket.Incoming, error) {
	switch {
	case flags.Has(unix.MSG_ERRQUEUE):
		return socket.Incoming{}, unix.EAGAIN
	case flags.Has(unix.MSG_OOB):
		return s.receiveUrgent(dst, flags)
	}
	if u, distance := s.mark(); u != nil {
		return s.receiveNearMark(dst, flags, distance)
	}
	return s.receive(dst, flags)
}

// received counts n bytes that have been copied for a receive.
func (s *tcpSocket) received(n int, flags socket.MessageFlags) socket.Incoming {
	if !flags.Has(unix.MSG_PEEK) {
		s.account.Load().add(-int64(n))
		s.consumed.Add(int64(n))
		if end := s.end.Load(); end != nil {
			end.read.Add(int64(n))
		}
	}
	if flags.Has(unix.MSG_TRUNC) { // discards the data
		return socket.Incoming{Size: n}
	}
	return socket.Incoming{Copied: n, Size: n}
}

func (s *tcpSocket) receive(dst []byte, flags socket.MessageFlags) (socket.Incoming, error) {
	peek := flags.Has(unix.MSG_PEEK)
	if n := s.receiveByShortcut(dst, peek); n > 0 {
		return s.received(n, flags), nil
	}
	ep, writer := s.endpoint(), tcpip.SliceWriter(dst)
	result, err := ep.Read(&writer, tcpip.ReadOptions{Peek: peek})
	if err != nil && s.incoming().held() > 0 {
		// It was sent meanwhile, and before whatever the library reports.
		if _, reset := err.(*tcpip.ErrConnectionReset); reset {
			s.SetError(unix.ECONNRESET) // The library tells only once.
		}
		if len(dst) == 0 {
			return socket.Incoming{}, nil
		}
		return s.receive(dst, flags)
	}
	switch err.(type) {
	case nil:
		if !peek {
			s.tuneReceiveBuffer(ep, result.Count)
		}
		return s.received(result.Count, flags), nil
	case *tcpip.ErrBadBuffer: // dst is empty
		return socket.Incoming{}, nil
	case *tcpip.ErrClosedForReceive:
		if s.state() == tcp.StateError {
			return socket.Incoming{}, s.failure()
		}
		return socket.Incoming{}, nil
	case *tcpip.ErrWouldBlock:
		if s.isShut(socket.Receiving) {
			return socket.Incoming{}, nil
		}
		if s.awaitDue(ep) {
			return s.receive(dst, flags)
		}
	}
	return socket.Incoming{}, translate(err)
}
