package netstack

import (
	"bytes"
	"cmp"
	"maps"
	"runtime"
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
		if queued, _ := ep.GetSockOptInt(tcpip.ReceiveQueueSizeOption); queued < least {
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
	switch err := translate(s.endpoint().Connect(full)); err {
	case unix.EINPROGRESS:
		s.connecting = true
		s.meet(full, false)
		s.account.Store(s.budget.connected(portPair{client: s.local().Port, server: full.Port}, s.staysInside(full.Addr)))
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
	return translate(s.endpoint().Shutdown(tcpip.ShutdownWrite))
}

// Close implements vfs.FileOps.
func (s *tcpSocket) Close() {
	defer s.awaitSegments(s.expectDelivery(), s.segmentsSent())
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
	if describeConnection(s.endpoint(), &status); status.State == socket.Listening {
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

// Write implements vfs.Stream.
func (s *tcpSocket) Write(c vfs.Caller, src []byte) (int, error) {
	return s.Send(c, src, socket.Outgoing{})
}

// Send implements socket.Socket.
func (s *tcpSocket) Send(_ vfs.Caller, data []byte, m socket.Outgoing) (int, error) {
	switch {
	case m.Flags.Has(unix.MSG_FASTOPEN):
		return 0, unix.EOPNOTSUPP
	case m.Flags.Has(unix.MSG_OOB):
		return s.sendUrgent(data)
	}
	return s.send(data)
}

func (s *tcpSocket) send(data []byte) (int, error) {
	if err := s.failure(); err != nil {
		return 0, err
	}
	if s.budget.spent() {
		return 0, unix.ENOBUFS
	}
	ep := s.endpoint()
	segments := &ep.Stats().(*tcp.Stats).SegmentsSent
	before, delivery := segments.Value(), s.expectDelivery()
	n, err := ep.Write(bytes.NewReader(data), tcpip.WriteOptions{Atomic: true})
	s.account.Load().add(n)
	s.written.Add(n)
	if end := s.end.Load(); end != nil {
		end.peer.sent.Add(n)
	}
	switch {
	case segments.Value() != before:
		s.unthrottle(ep)
		delivery.await()
	case n > 0 && n < socket.MessageOverhead:
		s.throttle(ep)
	}
	return int(n), translate(err)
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

func (s *tcpSocket) receive(dst []byte, flags socket.MessageFlags) (socket.Incoming, error) {
	ep, writer := s.endpoint(), tcpip.SliceWriter(dst)
	result, err := ep.Read(&writer, tcpip.ReadOptions{Peek: flags.Has(unix.MSG_PEEK)})
	switch err.(type) {
	case nil:
		if !flags.Has(unix.MSG_PEEK) {
			s.account.Load().add(-int64(result.Count))
			s.consumed.Add(int64(result.Count))
			if end := s.end.Load(); end != nil {
				end.read.Add(int64(result.Count))
			}
			s.tuneReceiveBuffer(ep, result.Count)
		}
		if flags.Has(unix.MSG_TRUNC) { // discards the data
			return socket.Incoming{Size: result.Count}, nil
		}
		return socket.Incoming{Copied: result.Count, Size: result.Count}, nil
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
	}
	return socket.Incoming{}, translate(err)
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
		return socket.StoreCount(c, arg, inspect(s.endpoint()).unacknowledged)
	case unix.SIOCATMARK:
		u, distance := s.mark()
		return socket.StoreCount(c, arg, oneIf(u != nil && distance == 0))
	}
	return s.network.Ioctl(c, request, arg)
}
