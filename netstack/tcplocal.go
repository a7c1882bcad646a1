package netstack

import (
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// A conversation joins the two sockets of a connection that stays within its
// network. It gives them what Linux has and the library lacks: urgent data, and
// data that can be read as soon as the sender's call has returned.
type conversation struct {
	key  conversationKey
	ends [2]localEnd // the client's, then the server's
}

type conversationKey struct{ client, server netip.AddrPort }

// A localEnd is one socket's side of a conversation, and the data that flows to it.
type localEnd struct {
	conversation *conversation
	peer         *localEnd

	socket        atomic.Pointer[tcpSocket] // while it is open
	sent, read    atomic.Int64              // bytes
	due           atomic.Int64              // sent, as it was when segments last left
	notifications atomic.Uint32
	urgent        atomic.Pointer[urgentByte]
	shortcut      shortcut
}

// An urgentByte is a byte of the stream that was sent with MSG_OOB.
type urgentByte struct {
	offset int64
	value  byte
	taken  atomic.Bool
}

// conversations is those that have one of their sockets so far.
type conversations struct {
	mu      sync.Mutex
	waiting map[conversationKey]*conversation
}

// meet gives a newly connected socket its side of a conversation, if its peer can be local.
func (s *tcpSocket) meet(peer tcpip.FullAddress, isServer bool) {
	local := s.local()
	own, other := netip.AddrPortFrom(toNetIP(local.Addr).Unmap(), local.Port), netip.AddrPortFrom(toNetIP(peer.Addr).Unmap(), peer.Port)
	if own.Addr() != other.Addr() && !other.Addr().IsLoopback() {
		return
	}
	key, all := conversationKey{own, other}, &s.network.conversations
	if isServer {
		key = conversationKey{other, own}
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	c := all.waiting[key]
	if c == nil {
		c = &conversation{key: key}
		for i := range c.ends {
			c.ends[i].conversation, c.ends[i].peer = c, &c.ends[1-i]
		}
		if all.waiting == nil {
			all.waiting = map[conversationKey]*conversation{}
		}
		all.waiting[key] = c
	} else {
		delete(all.waiting, key)
	}
	end := &c.ends[oneIf(isServer)]
	end.socket.Store(s)
	s.end.Store(end)
}

// part undoes meet.
func (s *tcpSocket) part() {
	end := s.end.Swap(nil)
	if end == nil {
		return
	}
	end.shortcut.close()
	end.socket.Store(nil)
	all := &s.network.conversations
	all.mu.Lock()
	defer all.mu.Unlock()
	if c := end.conversation; all.waiting[c.key] == c {
		delete(all.waiting, c.key)
	}
}

// A delivery is a wait for a local peer to hear of segments that are about to be sent.
type delivery struct {
	to     *localEnd // nil if there is no telling when it has
	before uint32
	// onWire says that the segments leave at once for another machine.
	onWire bool
}

// expectDelivery must come before the sending. A peer that has much left to read is
// not waited for: its window may be shut, and it is readable anyway.
func (s *tcpSocket) expectDelivery() delivery {
	const fitsAnyWindow = 1024
	end := s.end.Load()
	if end == nil {
		return delivery{onWire: s.network.onWire}
	} else if end.peer.socket.Load() == nil || end.peer.sent.Load()-end.peer.read.Load() > fitsAnyWindow {
		return delivery{}
	}
	return delivery{to: end.peer, before: end.peer.notifications.Load()}
}

// patience bounds a wait for the library's goroutines.
const patience = 10 * time.Millisecond

// awaitDue is for a socket that has nothing to read. It waits for what a local peer
// has sent already, and reports whether that came. A sender that waited instead
// would stand idle after every write.
func (s *tcpSocket) awaitDue(ep tcpip.Endpoint) bool {
	end := s.end.Load()
	if end == nil || end.due.Load() <= end.read.Load() {
		return false
	}
	for start := time.Now(); ep.Readiness(waiter.EventIn) == 0 && end.due.Load() > end.read.Load(); runtime.Gosched() {
		if time.Since(start) > patience {
			end.due.Store(0) // A cork may hold the rest.
			return false
		}
	}
	return true
}

// await lets the library process the segments, which it does on goroutines of its
// own. One yield is enough unless another core has taken that work.
func (d delivery) await() {
	if d.onWire {
		return
	}
	deliver()
	pending := func() bool { return d.to.notifications.Load() == d.before && d.to.socket.Load() != nil }
	if d.to == nil || !pending() {
		return
	}
	for start := time.Now(); pending() && time.Since(start) < patience; {
		runtime.Gosched()
	}
}

// mark returns the urgent byte that the socket has yet to read past, or nil, and how far ahead it is.
func (s *tcpSocket) mark() (u *urgentByte, distance int) {
	end := s.end.Load()
	if end == nil {
		return nil, 0
	}
	if u = end.urgent.Load(); u == nil {
		return nil, 0
	}
	if distance = int(u.offset - end.read.Load()); distance < 0 {
		return nil, 0
	}
	return u, distance
}

// sendUrgent sends all but the last byte as usual, and that, in a later call, as urgent.
func (s *tcpSocket) sendUrgent(data []byte) (int, error) {
	end := s.end.Load()
	switch {
	case end == nil && s.endpoint().Readiness(waiter.EventOut) != 0 && !isOver(s.state()):
		return 0, unix.EOPNOTSUPP
	case end == nil || len(data) != 1:
		return s.send(data[:max(len(data)-1, 0)])
	}
	// The mark goes first, or the peer could read past it.
	previous := end.peer.urgent.Swap(&urgentByte{offset: end.peer.sent.Load(), value: data[0]})
	n, err := s.send(data)
	if n == 0 {
		end.peer.urgent.Store(previous)
	} else if peer := end.peer.socket.Load(); peer != nil {
		peer.Notify(waiter.EventPri)
		peer.SignalUrgentData()
	}
	return n, err
}

func (s *tcpSocket) receiveUrgent(dst []byte, flags socket.MessageFlags) (socket.Incoming, error) {
	u, _ := s.mark()
	if u == nil || s.Settings().On(unix.SO_OOBINLINE) || u.taken.Load() {
		return socket.Incoming{}, unix.EINVAL
	}
	if !flags.Has(unix.MSG_PEEK) {
		u.taken.Store(true)
	}
	n := copy(dst, []byte{u.value})
	return socket.Incoming{Copied: n, Size: n, Flags: unix.MSG_OOB}, nil
}

// receiveNearMark is receive for a socket with an urgent byte ahead. A read stops
// short of the byte, and the next skips it unless it is wanted in line.
func (s *tcpSocket) receiveNearMark(dst []byte, flags socket.MessageFlags, distance int) (socket.Incoming, error) {
	if distance > 0 {
		in, err := s.receive(dst[:min(len(dst), distance)], flags)
		in.Boundary = in.Size == distance
		return in, err
	}
	if s.Settings().On(unix.SO_OOBINLINE) {
		return s.receive(dst, flags)
	}
	whole := make([]byte, len(dst)+1)
	in, err := s.receive(whole, flags&^unix.MSG_TRUNC)
	if in.Size == 1 && s.Ready(waiter.EventRdHUp)&waiter.EventRdHUp == 0 {
		return socket.Incoming{}, unix.EAGAIN
	}
	n := copy(dst, whole[1:max(in.Size, 1)])
	return socket.Incoming{Copied: n, Size: n}, err
}

// unread is FIONREAD, which stops at an urgent byte.
func (s *tcpSocket) unread() (int, error) {
	queued, err := s.endpoint().GetSockOptInt(tcpip.ReceiveQueueSizeOption)
	queued += s.arrived()
	if u, distance := s.mark(); u != nil && !s.Settings().On(unix.SO_OOBINLINE) {
		queued = min(queued, distance)
	}
	return queued, translate(err)
}
