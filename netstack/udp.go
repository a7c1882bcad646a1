package netstack

import (
	"bytes"
	"math"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// The largest payloads.
const (
	maxDatagramIPv6 = math.MaxUint16 - header.UDPMinimumSize
	maxDatagramIPv4 = maxDatagramIPv6 - header.IPv4MinimumSize
)

// A udpSocket moves each datagram and error out of its endpoint as it arrives.
type udpSocket struct {
	inetSocket
	queue waiter.Queue
	entry waiter.Entry

	// draining keeps datagrams in order on their way to the mailboxes.
	draining       sync.Mutex
	inbox, reports mailbox // reports is the error queue

	// Guarded by mu: the start of a datagram that MSG_MORE holds back.
	held   []byte
	heldTo *tcpip.FullAddress
}

func newUDPSocket(n *Network, st *stack.Stack, kind socket.Kind) (socket.Socket, error) {
	s := &udpSocket{inetSocket: inetSocket{network: n, stack: st}, inbox: mailbox{budget: n.budget}, reports: mailbox{budget: n.budget}}
	s.Init(n.core, kind, nil)
	ep, err := s.newEndpoint(&s.queue)
	if err != nil {
		return nil, err
	}
	// The options at the time of recvmsg decide which of these the guest sees.
	ops := ep.SocketOptions()
	ops.SetReceiveTOS(true)
	ops.SetReceiveTTL(true)
	ops.SetReceivePacketInfo(true)
	ops.SetReceiveTClass(true)
	ops.SetReceiveHopLimit(true)
	ops.SetReceiveOriginalDstAddress(true)
	s.current.Store(&ep)
	s.entry.Init(s, waiter.EventIn|waiter.EventErr)
	s.queue.EventRegister(&s.entry)
	return s, nil
}

// NotifyEvent drains the endpoint. On loopback it runs within the sender's call.
func (s *udpSocket) NotifyEvent(waiter.EventMask) {
	s.draining.Lock()
	defer s.draining.Unlock()
	ep, capacity := s.endpoint(), s.Settings().ReceiveBuffer
	for report := ep.SocketOptions().DequeueErr(); report != nil; report = ep.SocketOptions().DequeueErr() {
		d := &datagram{from: report.Dst, metadata: tcpip.ReceivableControlMessages{SockErr: report}}
		if report.Payload != nil {
			d.data = report.Payload.ToSlice()
			report.Payload.Release()
		}
		s.reports.put(d, capacity)
	}
	for {
		var data bytes.Buffer
		result, err := ep.Read(&data, tcpip.ReadOptions{NeedRemoteAddr: true})
		switch err.(type) {
		case nil:
			if s.inbox.put(&datagram{data.Bytes(), result.RemoteAddr, result.ControlMessages}, capacity) {
				s.Notify(waiter.ReadableEvents)
			}
		case *tcpip.ErrConnectionRefused:
			s.SetError(unix.ECONNREFUSED)
			s.Notify(waiter.EventErr | waiter.ReadableEvents)
		default:
			return
		}
	}
}

// Close implements vfs.FileOps.
func (s *udpSocket) Close() {
	s.queue.EventUnregister(&s.entry)
	s.inetSocket.Close()
	s.inbox.discard()
	s.reports.discard()
}

// Ready implements vfs.Pollable. Sending never waits.
func (s *udpSocket) Ready(waiter.EventMask) waiter.EventMask {
	ready := waiter.WritableEvents
	if !s.inbox.empty() {
		ready |= waiter.ReadableEvents
	}
	if s.HasError() || !s.reports.empty() {
		ready |= waiter.EventErr
	}
	if s.isShut(socket.Receiving) {
		ready |= waiter.ReadableEvents | waiter.EventRdHUp
	}
	if s.isShut(socket.Both) {
		ready |= waiter.EventHUp
	}
	return ready
}

// Bind implements socket.Socket.
func (s *udpSocket) Bind(c vfs.Caller, local socket.Address) error {
	full, err := s.parseLocal(c, local)
	if err != nil {
		return err
	}
	return s.bindPublished(full)
}

// parsePeer decodes a destination. An IPv6 socket takes AF_INET too.
func (s *udpSocket) parsePeer(peer socket.Address) (tcpip.FullAddress, error) {
	if s.family() == unix.AF_INET6 && peer.Family() == unix.AF_INET && !s.endpoint().SocketOptions().GetV6Only() {
		full, err := parseAddress(unix.AF_INET, peer)
		if full.Addr.Len() == 0 {
			full.Addr = header.IPv4Any // left empty, it would mean IPv6's wildcard
		}
		full.Addr = tcpip.AddrFrom16(toNetIP(full.Addr).As16())
		return full, err
	}
	full, err := parseAddress(s.family(), peer)
	if err == nil && s.excludes(full.Addr) {
		err = unix.ENETUNREACH
	}
	return full, err
}

// Connect implements socket.Socket.
func (s *udpSocket) Connect(_ vfs.Caller, peer socket.Address) error {
	if peer.Family() == unix.AF_UNSPEC {
		return translate(s.endpoint().Disconnect())
	}
	full, err := s.parsePeer(peer)
	if err != nil {
		return err
	}
	return translate(s.endpoint().Connect(full))
}

// Listen implements socket.Socket.
func (*udpSocket) Listen(vfs.Caller, int) error { return unix.EOPNOTSUPP }

// Accept implements socket.Socket.
func (*udpSocket) Accept() (socket.Socket, socket.Address, error) { return nil, nil, unix.EOPNOTSUPP }

// Shutdown implements socket.Socket. As on Linux, it takes effect even when it
// reports that there is no peer.
func (s *udpSocket) Shutdown(directions socket.Directions) error {
	s.shut.Or(uint32(directions))
	s.Notify(waiter.AllEvents)
	_, err := s.PeerAddress()
	return err
}

// Write implements vfs.Stream.
func (s *udpSocket) Write(c vfs.Caller, src []byte) (int, error) {
	return s.Send(c, src, socket.Outgoing{})
}

// Send implements socket.Socket.
func (s *udpSocket) Send(_ vfs.Caller, data []byte, m socket.Outgoing) (int, error) {
	if m.Flags.Has(unix.MSG_OOB) {
		return 0, unix.EOPNOTSUPP
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	held, to := s.held, s.heldTo
	s.held, s.heldTo = nil, nil
	if held == nil && len(m.To) > 0 {
		full, err := s.parsePeer(m.To)
		if err != nil {
			return 0, err
		}
		to = &full
	}
	overIPv4, err := s.checkSend(to, len(held)+len(data))
	if err != nil {
		return 0, err
	}
	if m.Flags.Has(unix.MSG_MORE) {
		s.held, s.heldTo = append(append([]byte{}, held...), data...), to
		return len(data), nil
	}
	whole := data
	if held != nil {
		whole = append(held, data...)
	}
	if err := s.transmit(whole, to, overIPv4, m.Control); err != nil {
		return 0, err
	}
	return len(data), nil
}

// checkSend checks a datagram's destination and size, and reports whether it
// will travel over IPv4.
func (s *udpSocket) checkSend(to *tcpip.FullAddress, size int) (overIPv4 bool, err error) {
	if to == nil {
		peer, err := s.endpoint().GetRemoteAddress()
		if err != nil {
			return false, unix.EDESTADDRREQ
		}
		to = &peer
	}
	overIPv4 = s.family() == unix.AF_INET || isIPv4(to.Addr)
	switch {
	case to.Port == 0:
		return false, unix.EINVAL
	case size > maxDatagramIPv6 || overIPv4 && size > maxDatagramIPv4:
		return false, unix.EMSGSIZE
	case s.isShut(socket.Sending):
		return false, unix.EPIPE
	}
	return overIPv4, s.TakeError()
}

// transmit sends one datagram. The caller holds mu.
func (s *udpSocket) transmit(data []byte, to *tcpip.FullAddress, overIPv4 bool, control []socket.Control) error {
	ep := s.endpoint()
	request, err := s.parseSendControl(control, overIPv4)
	if err != nil {
		return err
	}
	if request.hasClass {
		// The library takes the class of service only from the endpoint.
		name := tcpip.IPv6TrafficClassOption
		if overIPv4 {
			name = tcpip.IPv4TOSOption
		}
		usual, _ := ep.GetSockOptInt(name)
		ep.SetSockOptInt(name, int(request.class))
		defer ep.SetSockOptInt(name, usual)
	}
	_, failure := ep.Write(bytes.NewReader(data), tcpip.WriteOptions{To: to, ControlMessages: request.SendableControlMessages})
	return translate(failure)
}

// Read implements vfs.Stream.
func (s *udpSocket) Read(_ vfs.Caller, dst []byte) (int, error) { return socket.Read(s, dst) }

// Receive implements socket.Socket.
func (s *udpSocket) Receive(dst []byte, flags socket.MessageFlags) (socket.Incoming, error) {
	if flags.Has(unix.MSG_ERRQUEUE) {
		return s.receiveReport(dst)
	}
	if err := s.TakeError(); err != nil {
		return socket.Incoming{}, err
	}
	d := s.inbox.next(flags.Has(unix.MSG_PEEK))
	switch {
	case d != nil:
		return socket.Incoming{
			Copied: copy(dst, d.data), Size: len(d.data),
			From: formatAddress(s.family(), d.from), Control: s.receivedControl(d),
		}, nil
	case s.isShut(socket.Receiving) && !flags.Has(unix.MSG_DONTWAIT):
		return socket.Incoming{}, nil
	}
	return socket.Incoming{}, unix.EAGAIN
}

func (s *udpSocket) receiveReport(dst []byte) (socket.Incoming, error) {
	d := s.reports.next(false)
	if d == nil {
		return socket.Incoming{}, unix.EAGAIN
	}
	if s.reports.empty() {
		s.SetError(0)
	}
	return socket.Incoming{
		Copied: copy(dst, d.data), Size: len(d.data), Flags: unix.MSG_ERRQUEUE,
		From: formatAddress(s.family(), d.from), Control: []socket.Control{s.errorControl(d.metadata.SockErr)},
	}, nil
}

// Ioctl implements vfs.Ioctler.
func (s *udpSocket) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	switch request {
	case unix.SIOCINQ:
		return socket.StoreCount(c, arg, s.inbox.nextSize())
	case unix.SIOCOUTQ:
		s.mu.Lock()
		defer s.mu.Unlock()
		return socket.StoreCount(c, arg, len(s.held))
	}
	return s.network.Ioctl(c, request, arg)
}
