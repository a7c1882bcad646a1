package netstack

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// A shortcut carries the data of a conversation to one of its sockets, with no
// packets and none of the library's goroutines. The library still opens, closes
// and resets the connection.
//
// A sender changes between the shortcut and the library only when all that it
// has sent has been read, so at most one of them holds data.
type shortcut struct {
	// These change under mu.
	size     atomic.Int64
	capacity atomic.Int64 // both sockets' buffers, as of the last put

	mu     sync.Mutex
	data   buffer.Buffer
	closed bool
}

// shortcutCounters are the library's own, which it does not hand out cheaply.
type shortcutCounters struct {
	loopback tcpip.NICStats
	tcp      tcpip.TCPStats
}

// held returns how many bytes wait to be read. q may be nil.
func (q *shortcut) held() int {
	if q == nil {
		return 0
	}
	return int(q.size.Load())
}

// congested reports whether a sender should wait. As on Linux, that lasts until
// a third of the room is free. q may be nil.
func (q *shortcut) congested() bool { return q != nil && q.size.Load() > q.capacity.Load()*2/3 }

// put adds as much as there is room for. It reports false if the reader has gone.
func (q *shortcut) put(data []byte, capacity int64) (n int, open bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return 0, false
	}
	q.capacity.Store(capacity)
	n = int(min(int64(len(data)), max(capacity-q.size.Load(), 0)))
	for data = data[:n]; len(data) > 0; {
		// Small writes that pile up share a chunk, so they cost little more than their bytes.
		piece := min(len(data), buffer.MaxChunkSize)
		view := buffer.NewView(max(piece, min(q.held(), platform.PageSize)))
		_, _ = view.Write(data[:piece]) // Neither fails for a view that is not shared.
		_ = q.data.Append(view)
		data = data[piece:]
	}
	q.size.Add(int64(n))
	return n, true
}

// take copies the oldest data, and reports whether that has relieved the sender.
func (q *shortcut) take(dst []byte, peek bool) (n int, relieved bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n, _ = q.data.ReadAt(dst, 0) // It may hold less.
	if peek {
		return n, false
	}
	was := q.congested()
	q.data.TrimFront(int64(n))
	q.size.Add(int64(-n))
	return n, was && !q.congested()
}

// close drops what has not been read, and reports whether there was any.
func (q *shortcut) close() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.data.Release()
	return q.size.Swap(0) > 0
}

// incoming returns the shortcut that leads to the socket, or nil.
func (s *tcpSocket) incoming() *shortcut {
	if end := s.end.Load(); end != nil {
		return &end.shortcut
	}
	return nil
}

// outgoing returns the shortcut that leads to its peer, or nil.
func (s *tcpSocket) outgoing() *shortcut {
	if end := s.end.Load(); end != nil {
		return &end.peer.shortcut
	}
	return nil
}

// mayStartShortcut reports whether nothing would overtake or miss the packets to peer.
func (s *tcpSocket) mayStartShortcut(peer *tcpSocket) bool {
	state, n := peer.state(), s.network
	return s.written.Load() == peer.consumed.Load() &&
		(state == tcp.StateEstablished || state == tcp.StateFinWait1 || state == tcp.StateFinWait2) &&
		!s.endpoint().SocketOptions().GetCorkOption() && len(n.taps.all()) == 0 && n.rawTCP.Load() == 0
}

// sendByShortcut reports false if the data is for the library to send, or to refuse.
// The caller holds sending.
func (s *tcpSocket) sendByShortcut(end *localEnd, data []byte) (n int, taken bool, err error) {
	peer, q := end.peer.socket.Load(), &end.peer.shortcut
	state := s.state()
	open := (state == tcp.StateEstablished || state == tcp.StateCloseWait) && !s.isShut(socket.Sending)
	if !open || peer == nil || len(data) == 0 || q.held() == 0 && !s.mayStartShortcut(peer) {
		return 0, false, nil
	}
	if n, taken = q.put(data, s.roomTo(peer)); n == 0 {
		return 0, taken, unix.EAGAIN
	}
	s.account.Load().extend(int64(n))
	s.countSent(end, int64(n))
	s.countAsPacket(peer, n)
	peer.Notify(waiter.ReadableEvents)
	return n, true, nil
}

func (s *tcpSocket) roomTo(peer *tcpSocket) int64 {
	return s.endpoint().SocketOptions().GetSendBufferSize() + peer.endpoint().SocketOptions().GetReceiveBufferSize()
}

// resizeShortcuts follows a change to the socket's buffers.
func (s *tcpSocket) resizeShortcuts() {
	end := s.end.Load()
	if end == nil {
		return
	}
	for _, to := range [...]*localEnd{end, end.peer} {
		sender, receiver := to.peer.socket.Load(), to.socket.Load()
		if sender == nil || receiver == nil || !to.shortcut.congested() {
			continue
		}
		if to.shortcut.put(nil, sender.roomTo(receiver)); !to.shortcut.congested() {
			sender.Notify(waiter.WritableEvents)
		}
	}
}

// countAsPacket keeps the counters that a program can read as if n bytes had been one packet.
func (s *tcpSocket) countAsPacket(peer *tcpSocket, n int) {
	const headers = 52
	s.endpoint().Stats().(*tcp.Stats).SegmentsSent.Increment()
	peer.endpoint().Stats().(*tcp.Stats).SegmentsReceived.Increment()
	c := &s.network.shortcutCounters
	for _, way := range [...]*tcpip.NICPacketStats{&c.loopback.Tx, &c.loopback.Rx} {
		way.Packets.Increment()
		way.Bytes.IncrementBy(uint64(headers + n))
	}
	c.tcp.SegmentsSent.Increment()
	c.tcp.ValidSegmentsReceived.Increment()
}

// receiveByShortcut returns 0 if the shortcut holds nothing.
func (s *tcpSocket) receiveByShortcut(dst []byte, peek bool) int {
	end := s.end.Load()
	if end == nil || end.shortcut.held() == 0 {
		return 0
	}
	n, relieved := end.shortcut.take(dst, peek)
	if peer := end.peer.socket.Load(); relieved && peer != nil {
		peer.Notify(waiter.WritableEvents)
	}
	return n
}

// unsent returns what has been written and would not have left on Linux, for lack of a window.
func (s *tcpSocket) unsent() int {
	unsent := sendStateOf(s.endpoint()).unacknowledged
	if end := s.end.Load(); end != nil {
		if peer := end.peer.socket.Load(); peer != nil {
			unsent += end.peer.shortcut.held() - peer.arrived()
		}
	}
	return max(unsent, 0)
}

// arrived returns as much of the incoming shortcut's data as fits the receive buffer.
func (s *tcpSocket) arrived() int {
	return min(s.incoming().held(), int(s.endpoint().SocketOptions().GetReceiveBufferSize()))
}
