package netstack

import (
	"cmp"
	"maps"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A tcpSocket outlives its endpoint: Linux lets a socket start afresh after a
// failed connection, and the library does not.
type tcpSocket struct {
	inetSocket
	queue *waiter.Queue // the endpoint's
	entry waiter.Entry

	budget  *budget
	account atomic.Pointer[account] // while it has a connection

	end               atomic.Pointer[localEnd] // while it has a peer in the same network
	written, consumed atomic.Int64             // bytes

	// sending is held while data is handed over, and while that direction is shut.
	sending sync.Mutex

	expectsMore     atomic.Bool // the last send had MSG_MORE
	waitingWrites   atomic.Int64
	usualSendBuffer atomic.Int64 // while throttled

	// Guarded by mu.
	bound      *tcpip.FullAddress // what bind was given
	connecting bool               // connect has yet to report its outcome
	backlog    int
	listensOn  uint16 // the port, or 0
}

func newTCPSocket(n *Network, st *stack.Stack, kind socket.Kind) (socket.Socket, error) {
	s := &tcpSocket{inetSocket: inetSocket{network: n, stack: st}, budget: n.budget}
	s.Init(n.core, kind, nil)
	s.watch(new(waiter.Queue))
	ep, err := s.newEndpoint(s.queue)
	if err != nil {
		return nil, err
	}
	s.current.Store(&ep)
	return s, nil
}

func (s *tcpSocket) watch(queue *waiter.Queue) {
	s.queue = queue
	s.entry.Init(s, waiter.AllEvents)
	queue.EventRegister(&s.entry)
}

// NotifyEvent passes on the endpoint's events, in which a FIN is just input.
func (s *tcpSocket) NotifyEvent(events waiter.EventMask) {
	if events&waiter.EventIn != 0 {
		events |= waiter.EventRdHUp
	}
	s.Notify(events)
	if end := s.end.Load(); end != nil && events&waiter.EventIn != 0 {
		end.notifications.Add(1)
	}
}

// deliver lets the library process the segments that were just sent. It does
// that on goroutines of its own, which otherwise wait for another core to wake.
func deliver() { runtime.Gosched() }

func (s *tcpSocket) state() tcp.EndpointState { return tcp.EndpointState(s.endpoint().State()) }

// isOver reports whether a state is one that Linux shows as a closed connection.
func isOver(state tcp.EndpointState) bool {
	return state == tcp.StateClose || state == tcp.StateError || state == tcp.StateTimeWait
}

func isUnused(state tcp.EndpointState) bool {
	return state == tcp.StateInitial || state == tcp.StateBound
}

func isConnecting(state tcp.EndpointState) bool {
	return state == tcp.StateConnecting || state == tcp.StateSynSent || state == tcp.StateSynRecv
}

// collectError moves the endpoint's error, which cannot be seen without
// clearing it, to the socket.
func (s *tcpSocket) collectError() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.endpoint().LastError(); err != nil {
		s.SetError(s.connectionError(err))
	}
}

// failure returns the error of a connection that is over, once.
func (s *tcpSocket) failure() error {
	if !isOver(s.state()) {
		return nil
	}
	s.collectError()
	return s.TakeError()
}

// restart drops the connection, or stops listening, and keeps the address that
// bind gave. The caller holds mu.
func (s *tcpSocket) restart() error {
	ep, err := s.newEndpoint(s.queue)
	if err != nil {
		return err
	}
	old := s.endpoint()
	s.connecting = false
	s.shut.Store(0)
	s.adopt(ep)
	old.Abort()
	old.Close()
	s.part()
	s.written.Store(0)
	s.consumed.Store(0)
	s.leaveBudget()
	s.unpublish(0)
	if s.bound != nil && ep.Bind(*s.bound) != nil {
		s.bound = nil // another socket took the port meanwhile
	}
	s.Notify(waiter.AllEvents)
	return nil
}

// leaveBudget follows the end of a connection, or of listening. The caller holds
// mu, or has the only reference.
func (s *tcpSocket) leaveBudget() {
	s.budget.leave(s.account.Swap(nil))
	if s.listensOn != 0 {
		s.budget.stopListening(s.listensOn)
		s.listensOn = 0
	}
}

// Ready implements vfs.Pollable.
func (s *tcpSocket) Ready(waiter.EventMask) waiter.EventMask {
	const ended = waiter.ReadableEvents | waiter.EventRdHUp
	ep := s.endpoint()
	ready := ep.Readiness(waiter.ReadableEvents | waiter.WritableEvents)
	if s.incoming().held() > 0 {
		ready |= waiter.ReadableEvents
	}
	if s.outgoing().congested() && !s.isShut(socket.Sending) {
		ready &^= waiter.WritableEvents
	}
	if u, _ := s.mark(); u != nil && !u.taken.Load() {
		ready |= waiter.EventPri
	}
	switch state := s.state(); {
	case isUnused(state):
		return waiter.WritableEvents | waiter.EventHUp
	case state == tcp.StateListen || isConnecting(state):
		return ready & waiter.ReadableEvents
	case isOver(state):
		ready = ended | waiter.WritableEvents | waiter.EventHUp
		if s.collectError(); s.HasError() {
			ready |= waiter.EventErr
		}
		return ready
	case state == tcp.StateCloseWait || state == tcp.StateLastAck || state == tcp.StateClosing ||
		ready&waiter.EventRdHUp != 0 || s.isShut(socket.Receiving):
		if s.isShut(socket.Sending) {
			ready |= waiter.EventHUp
		}
		return ready | ended
	}
	least := s.Settings().LowWater
	if u, distance := s.mark(); u != nil && distance == 0 && !s.Settings().On(unix.SO_OOBINLINE) {
		least++
	}
	if least > 1 {
		// The mark is capped at what the window is sure to let in.
		least = min(least, int(ep.SocketOptions().GetReceiveBufferSize()/4))
		if queued, _ := ep.GetSockOptInt(tcpip.ReceiveQueueSizeOption); queued+s.arrived() < least {
			ready &^= waiter.ReadableEvents
		}
	}
	return ready
}

// Bind implements socket.Socket.
func (s *tcpSocket) Bind(c vfs.Caller, local socket.Address) error {
	full, err := s.parseLocal(c, local)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.endpoint().Bind(full); err != nil {
		return translate(err)
	}
	s.bound = &full
	return nil
}

// Connect implements socket.Socket.
func (s *tcpSocket) Connect(_ vfs.Caller, peer socket.Address) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch state := s.state(); {
	case peer.Family() == unix.AF_UNSPEC:
		return s.restart()
	case isConnecting(state):
		return unix.EALREADY
	case s.connecting:
		return s.finishConnect()
	case !isUnused(state):
		return unix.EISCONN
	}
	full, err := parseAddress(s.family(), peer)
	if err != nil {
		return err
	}
	if s.excludes(full.Addr) || toNetIP(full.Addr).Unmap().IsMulticast() {
		return unix.ENETUNREACH
	}
	full = s.resolveWildcard(full)
	if s.bound != nil && s.isBroadcast(s.bound.Addr) {
		return unix.EADDRNOTAVAIL
	} else if err := s.checkLoopbackSource(tcpip.Address{}, full); err != nil {
		return err
	}
	if !s.budget.crowd.admit() {
		return unix.ENOBUFS
	}
	switch err := translate(s.endpoint().Connect(full)); err {
	case unix.EINPROGRESS:
		s.connecting = true
		s.meet(full, false)
		s.account.Store(s.budget.connected(portPair{client: s.local().Port, server: full.Port}, s.staysInside(full.Addr), s.network.relay != nil))
		deliver()
		return err
	case unix.EADDRINUSE:
		return unix.EADDRNOTAVAIL
	default:
		return err
	}
}

func (s *tcpSocket) finishConnect() error {
	s.connecting = false
	if s.state() != tcp.StateError {
		deliver() // the last acknowledgement, which readies the listener
		return nil
	}
	failure := s.TakeError()
	if err := s.endpoint().LastError(); err != nil {
		failure = s.connectionError(err)
	}
	switch failure {
	case unix.ECONNRESET:
		// The handshake was done; the next call learns of the reset.
		s.SetError(unix.ECONNRESET)
		return nil
	case nil: // SO_ERROR has reported it
		failure = unix.ECONNABORTED
	}
	if err := s.restart(); err != nil {
		return err
	}
	return failure
}

// Listen implements socket.Socket.
func (s *tcpSocket) Listen(_ vfs.Caller, backlog int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Linux queues one more than the backlog.
	err := s.endpoint().Listen(backlog + 1)
	if err == nil {
		s.backlog = backlog
	}
	if err == nil && s.listensOn == 0 {
		if err := s.publish(s.local()); err != nil {
			return cmp.Or(s.restart(), err)
		}
		s.listensOn = s.local().Port
		s.budget.startListening(s.listensOn)
	}
	return translate(err)
}

// Accept implements socket.Socket.
func (s *tcpSocket) Accept() (socket.Socket, socket.Address, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var peer tcpip.FullAddress
	ep, queue, err := s.endpoint().Accept(&peer)
	if err != nil {
		return nil, nil, translate(err)
	}
	child := &tcpSocket{budget: s.budget, inetSocket: inetSocket{
		network: s.network, stack: s.stack, options: maps.Clone(s.options), device: s.device,
		sendBufferSet: s.sendBufferSet, receiveBufferSet: s.receiveBufferSet,
	}}
	child.Init(s.Core(), s.Kind(), s.Settings())
	child.account.Store(s.budget.accepted(portPair{client: peer.Port, server: s.listensOn}))
	child.adopt(ep)
	child.watch(queue)
	child.meet(peer, true)
	return child, formatAddress(s.family(), peer), nil
}

// Shutdown implements socket.Socket.
func (s *tcpSocket) Shutdown(directions socket.Directions) error {
	s.push()
	defer s.awaitSegments(s.expectDelivery(), s.segmentsSent())
	s.mu.Lock()
	defer s.mu.Unlock()
	switch state := s.state(); {
	case isUnused(state) || isOver(state):
		return unix.ENOTCONN
	case state == tcp.StateListen && directions == socket.Sending:
		return nil
	case state == tcp.StateListen || isConnecting(state):
		return s.restart()
	}
	// The library is not told of SHUT_RD: it would reset a connection that has
	// unread data, where Linux goes on receiving.
	s.shut.Or(uint32(directions))
	defer s.Notify(waiter.AllEvents)
	if directions&socket.Sending == 0 {
		return nil
	}
	s.sending.Lock()
	defer s.sending.Unlock()
	return translate(s.endpoint().Shutdown(tcpip.ShutdownWrite))
}

// Close implements vfs.FileOps.
func (s *tcpSocket) Close() {
	s.push()
	defer s.awaitSegments(s.expectDelivery(), s.segmentsSent())
	if q := s.incoming(); q != nil && q.close() {
		// Unread data resets the connection, as it would in the library's own queue.
		s.endpoint().SocketOptions().SetLinger(tcpip.LingerOption{Enabled: true})
	}
	s.inetSocket.Close()
	s.part()
	s.leaveBudget()
}

func (s *tcpSocket) segmentsSent() uint64 {
	return s.endpoint().Stats().(*tcp.Stats).SegmentsSent.Value()
}

// awaitSegments completes a delivery, if any segment has left since there were so many.
func (s *tcpSocket) awaitSegments(d delivery, before uint64) {
	if s.segmentsSent() == before {
		d = delivery{}
	}
	d.await()
}

// Status implements socket.Reporter.
func (s *tcpSocket) Status() socket.Status {
	status := s.inetStatus()
	describeConnection(s.endpoint(), &status)
	status.Unread, status.Unsent = status.Unread+s.arrived(), s.unsent()
	if status.State == socket.Listening {
		s.mu.Lock()
		defer s.mu.Unlock()
		status.Unsent = s.backlog
	}
	return status
}

// PeerAddress implements socket.Socket.
func (s *tcpSocket) PeerAddress() (socket.Address, error) {
	if isOver(s.state()) {
		return nil, unix.ENOTCONN
	}
	return s.inetSocket.PeerAddress()
}

// Ioctl implements vfs.Ioctler.
func (s *tcpSocket) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	switch request {
	case unix.SIOCINQ:
		queued, err := s.unread()
		if err != nil {
			return 0, err
		}
		return socket.StoreCount(c, arg, queued)
	case unix.SIOCOUTQ:
		if s.state() == tcp.StateListen {
			return 0, unix.EINVAL
		}
		return socket.StoreCount(c, arg, s.unsent())
	case unix.SIOCATMARK:
		u, distance := s.mark()
		return socket.StoreCount(c, arg, oneIf(u != nil && distance == 0))
	}
	return s.network.Ioctl(c, request, arg)
}
