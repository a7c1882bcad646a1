package netstack

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A datagramSocket is a UDP, ping or raw socket. It moves each datagram out of its
// endpoint as it arrives.
type datagramSocket struct {
	inetSocket
	connectionless
	queue waiter.Queue
	entry waiter.Entry

	// draining keeps datagrams in order on their way to the inbox.
	draining       sync.Mutex
	inbox, reports mailbox // reports is the error queue

	// What arrivals consult, which cannot take mu.
	peer          atomic.Pointer[tcpip.FullAddress]
	groups        atomic.Pointer[[]membership]
	onlyOwnGroups atomic.Bool   // IP_MULTICAST_ALL is off
	unwantedICMP  atomic.Uint32 // ICMP_FILTER
	reportsIPv4   atomic.Bool   // IP_RECVERR
	reportsIPv6   atomic.Bool
	stalled       atomic.Bool // a send found no room

	// Guarded by mu: the start of a datagram that MSG_MORE or UDP_CORK holds back.
	held   []byte
	heldTo *tcpip.FullAddress
}

func newDatagramSocket(n *Network, st *stack.Stack, kind socket.Kind) (socket.Socket, error) {
	s := &datagramSocket{inetSocket: inetSocket{network: n, stack: st}, inbox: mailbox{budget: n.budget}, reports: mailbox{budget: n.budget}}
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
	ops.SetIPv6ReceivePacketInfo(true)
	ops.SetReceiveTClass(true)
	ops.SetReceiveHopLimit(true)
	ops.SetReceiveOriginalDstAddress(true)
	ops.SetV6Only(kind.Family == unix.AF_INET6 && !s.isUDP())
	s.current.Store(&ep)
	s.entry.Init(s, waiter.EventIn|waiter.EventOut|waiter.EventErr)
	s.queue.EventRegister(&s.entry)
	n.rawTCP.Add(int32(oneIf(kind.Protocol == unix.IPPROTO_TCP)))
	if s.isRaw() {
		s.NotifyEvent(waiter.EventIn) // It has been receiving since it was made.
	}
	return s, nil
}

// NotifyEvent drains the endpoint. On loopback it runs within the sender's call.
func (s *datagramSocket) NotifyEvent(events waiter.EventMask) {
	if events&waiter.EventOut != 0 && s.stalled.Load() && s.stalled.Swap(false) {
		s.Notify(waiter.WritableEvents)
	}
	if events&(waiter.EventIn|waiter.EventErr) == 0 {
		return
	}
	s.draining.Lock()
	defer s.draining.Unlock()
	for ep := s.endpoint(); ; {
		var data bytes.Buffer
		result, err := ep.Read(&data, tcpip.ReadOptions{NeedRemoteAddr: true})
		switch err.(type) {
		case nil:
			s.arrive(data.Bytes(), &result)
		case *tcpip.ErrConnectionRefused:
			if peer := s.peer.Load(); peer == nil || !s.reportsErrors(isIPv4(peer.Addr)) {
				s.SetError(unix.ECONNREFUSED)
				s.Notify(waiter.EventErr | waiter.ReadableEvents)
			}
		default:
			return
		}
	}
}

// arrive queues a datagram, if the socket wants it.
func (s *datagramSocket) arrive(data []byte, result *tcpip.ReadResult) {
	meta, settings := &result.ControlMessages, s.Settings()
	d := &datagram{from: formatAddress(s.family(), result.RemoteAddr), arrived: meta.Timestamp, envelope: envelope{
		to: tcpip.FullAddress{
			Addr: cmp.Or(meta.PacketInfo.DestinationAddr, meta.IPv6PacketInfo.Addr), Port: meta.OriginalDstAddress.Port, NIC: result.RemoteAddr.NIC,
		},
		hops: meta.TTL | meta.HopLimit, class: meta.TOS | uint8(meta.TClass),
	}}
	if !s.wantsGroup(d.to) || s.refusesICMP(data) {
		return
	}
	if d.data = data; settings.Filter != nil {
		var prefix []byte
		if s.isUDP() { // The filter sees the header too.
			prefix = make([]byte, header.UDPMinimumSize)
			header.UDP(prefix).Encode(&header.UDPFields{SrcPort: result.RemoteAddr.Port, DstPort: d.to.Port, Length: uint16(len(prefix) + len(data))})
		}
		kept, wanted := settings.Filter.Keep(slices.Concat(prefix, data))
		if !wanted {
			return
		}
		d.cut(max(kept-len(prefix), 0))
	}
	if s.inbox.put(d, settings.ReceiveBuffer) {
		s.Notify(waiter.ReadableEvents)
	} else if s.isUDP() {
		s.stack.Stats().UDP.ReceiveBufferErrors.Increment()
	}
}

// refusesICMP applies ICMP_FILTER to a packet that starts with its IPv4 header.
func (s *datagramSocket) refusesICMP(packet []byte) bool {
	unwanted := s.unwantedICMP.Load()
	if unwanted == 0 {
		return false
	}
	at := int(header.IPv4(packet).HeaderLength())
	return at >= len(packet) || unwanted&(1<<packet[at]) != 0
}

// Close implements vfs.FileOps.
func (s *datagramSocket) Close() {
	s.queue.EventUnregister(&s.entry)
	if s.reportsIPv4.Load() || s.reportsIPv6.Load() {
		s.network.errors.remove(s)
	}
	s.inetSocket.Close()
	s.network.rawTCP.Add(-int32(oneIf(s.Kind().Protocol == unix.IPPROTO_TCP)))
	s.hold(nil, nil)
	s.setMemberships(nil)
	s.inbox.discard()
	s.reports.discard()
}

// Ready implements vfs.Pollable.
func (s *datagramSocket) Ready(waiter.EventMask) waiter.EventMask {
	ready := s.inbox.readiness(&s.Base)
	if s.stalled.Load() {
		ready &^= waiter.WritableEvents
	}
	if !s.reports.empty() {
		ready |= waiter.EventErr
	}
	if ready&waiter.EventErr != 0 && s.Settings().On(unix.SO_SELECT_ERR_QUEUE) {
		ready |= waiter.EventPri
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
func (s *datagramSocket) Bind(c vfs.Caller, local socket.Address) error {
	full, err := s.parseLocal(c, local)
	if err != nil {
		return err
	}
	return s.bindPublished(full)
}

// parsePeer decodes a destination. An IPv6 socket takes AF_INET too.
func (s *datagramSocket) parsePeer(peer socket.Address) (tcpip.FullAddress, error) {
	if s.family() == unix.AF_INET6 && peer.Family() == unix.AF_INET && !s.endpoint().SocketOptions().GetV6Only() {
		full, err := parseAddress(unix.AF_INET, peer)
		if full.Addr.Len() == 0 {
			full.Addr = fromNetIP(loopbackIPv4())
		}
		full.Addr = tcpip.AddrFrom16(toNetIP(full.Addr).As16())
		return full, err
	}
	if s.family() == unix.AF_INET && peer.Family() == unix.AF_UNSPEC { // Only a send gets here with it.
		peer = slices.Concat(binary.LittleEndian.AppendUint16(nil, unix.AF_INET), peer[2:])
	}
	full, err := parseAddress(s.family(), peer)
	if err == nil && s.excludes(full.Addr) {
		err = unix.ENETUNREACH
	}
	return s.resolveWildcard(full), err
}

// Connect implements socket.Socket.
func (s *datagramSocket) Connect(_ vfs.Caller, peer socket.Address) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if peer.Family() == unix.AF_UNSPEC {
		err := s.endpoint().Disconnect()
		if err == nil {
			s.peer.Store(nil)
		}
		return translate(err)
	}
	full, err := s.parsePeer(peer)
	if err != nil {
		return err
	}
	if toNetIP(full.Addr).Unmap() == toNetIP(header.IPv4Broadcast) && !s.Settings().On(unix.SO_BROADCAST) {
		return unix.EACCES
	}
	if err := s.endpoint().Connect(full); err != nil {
		return translate(err)
	}
	s.peer.Store(&full)
	return nil
}

// PeerAddress implements socket.Socket. As on Linux, a peer without a port is none.
func (s *datagramSocket) PeerAddress() (socket.Address, error) {
	if peer := s.peer.Load(); peer != nil && peer.Port != 0 {
		return formatAddress(s.family(), *peer), nil
	}
	return nil, unix.ENOTCONN
}

// Status implements socket.Reporter.
func (s *datagramSocket) Status() socket.Status {
	status, local := s.inetStatus(), s.local()
	var remote tcpip.FullAddress
	if peer := s.peer.Load(); peer != nil {
		status.State, remote = socket.Established, *peer
	}
	status.Local, status.Remote = endOf(s.family(), local.Addr, local.Port), endOf(s.family(), remote.Addr, remote.Port)
	status.Unread, status.Drops = s.inbox.usage()
	return status
}

// Shutdown implements socket.Socket. As on Linux, it takes effect even when it
// reports that there is no peer.
func (s *datagramSocket) Shutdown(directions socket.Directions) error {
	s.shut.Or(uint32(directions))
	s.Notify(waiter.AllEvents)
	if s.peer.Load() == nil {
		return unix.ENOTCONN
	}
	return nil
}

// Read implements vfs.Stream.
func (s *datagramSocket) Read(_ vfs.Caller, dst []byte) (int, error) { return socket.Read(s, dst) }

// Receive implements socket.Socket.
func (s *datagramSocket) Receive(dst []byte, flags socket.MessageFlags) (socket.Incoming, error) {
	switch {
	case flags.Has(unix.MSG_OOB) && !s.isUDP():
		return socket.Incoming{}, unix.EOPNOTSUPP
	case flags.Has(unix.MSG_ERRQUEUE):
		return s.receiveReport(dst)
	}
	if err := s.TakeError(); err != nil {
		return socket.Incoming{}, err
	}
	d, in := s.inbox.receive(dst, flags)
	switch {
	case d != nil:
		in.Control = s.receivedControl(d)
	case !s.isShut(socket.Receiving) || flags.Has(unix.MSG_DONTWAIT):
		return in, unix.EAGAIN
	}
	return in, nil
}

// Ioctl implements vfs.Ioctler.
func (s *datagramSocket) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	if request == unix.SIOCOUTQ {
		s.mu.Lock()
		held := len(s.held)
		s.mu.Unlock()
		return socket.StoreCount(c, arg, held)
	}
	return s.inbox.ioctl(s.network, c, request, arg)
}
