package netstack

import (
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// errorWatchers is the sockets that have IP_RECVERR or IPV6_RECVERR. The library
// tells only connected UDP endpoints of an error, and not who reported it. So
// once there is such a socket, this reads the network's ICMP as a raw one would.
type errorWatchers struct {
	listening sync.Once

	mu      sync.Mutex
	sockets map[*datagramSocket]struct{}
}

func (w *errorWatchers) add(s *datagramSocket) {
	w.listening.Do(func() {
		// Both protocols are in every stack.
		_ = s.stack.RegisterRawTransportEndpoint(header.IPv4ProtocolNumber, header.ICMPv4ProtocolNumber, w)
		_ = s.stack.RegisterRawTransportEndpoint(header.IPv6ProtocolNumber, header.ICMPv6ProtocolNumber, w)
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sockets == nil {
		w.sockets = map[*datagramSocket]struct{}{}
	}
	w.sockets[s] = struct{}{}
}

func (w *errorWatchers) remove(s *datagramSocket) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.sockets, s)
}

// A complaint is an ICMP error, and what it quotes of the packet that caused it.
type complaint struct {
	unix.SockExtendedErr
	offender tcpip.FullAddress
	envelope envelope

	protocol socket.Protocol
	from, to tcpip.Address
	packet   []byte // from its IP header on
	payload  []byte // from its transport's header on: at least 8 bytes
}

const (
	icmpHeaderSize = 8
	leastQuoted    = 8
)

// HandlePacket implements stack.RawTransportEndpoint.
func (w *errorWatchers) HandlePacket(pkt *stack.PacketBuffer) {
	view := stack.PayloadSince(pkt.TransportHeader())
	defer view.Release()
	message, ip := view.AsSlice(), pkt.Network()
	if len(message) < icmpHeaderSize {
		return
	}
	c := complaint{
		SockExtendedErr: unix.SockExtendedErr{Type: message[0], Code: message[1]}, packet: message[icmpHeaderSize:],
		offender: tcpip.FullAddress{Addr: ip.SourceAddress(), NIC: pkt.NICID}, envelope: envelope{to: tcpip.FullAddress{Addr: ip.DestinationAddress(), NIC: pkt.NICID}},
	}
	c.envelope.class, _ = ip.TOS()
	if detail := binary.BigEndian.Uint32(message[4:]); pkt.NetworkProtocolNumber == header.IPv4ProtocolNumber {
		c.envelope.hops = header.IPv4(pkt.NetworkHeader().Slice()).TTL()
		c.parseIPv4(detail)
	} else {
		c.envelope.hops = header.IPv6(pkt.NetworkHeader().Slice()).HopLimit()
		c.parseIPv6(detail)
	}
	if c.Errno == 0 || len(c.payload) < leastQuoted {
		return
	}
	w.mu.Lock()
	sockets := slices.Collect(maps.Keys(w.sockets))
	w.mu.Unlock()
	for _, s := range sockets {
		s.hear(&c)
	}
}

func (c *complaint) parseIPv4(detail uint32) {
	quoted := header.IPv4(c.packet)
	if len(quoted) < header.IPv4MinimumSize || int(quoted.HeaderLength()) > len(quoted) {
		return
	}
	c.Origin, c.protocol = unix.SO_EE_ORIGIN_ICMP, socket.Protocol(quoted.Protocol())
	c.from, c.to, c.payload = quoted.SourceAddress(), quoted.DestinationAddress(), quoted[quoted.HeaderLength():]
	switch header.ICMPv4Type(c.Type) {
	case header.ICMPv4TimeExceeded:
		c.Errno = uint32(unix.EHOSTUNREACH)
	case header.ICMPv4ParamProblem:
		c.Errno, c.Info = uint32(unix.EPROTO), detail>>24
	case header.ICMPv4DstUnreachable:
		byCode := map[uint8]unix.Errno{
			0: unix.ENETUNREACH, 2: unix.ENOPROTOOPT, 3: unix.ECONNREFUSED, 4: unix.EMSGSIZE, 5: unix.EOPNOTSUPP,
			6: unix.ENETUNREACH, 7: unix.EHOSTDOWN, 8: unix.ENONET, 9: unix.ENETUNREACH, 11: unix.ENETUNREACH,
		}
		switch c.Errno = uint32(byCode[c.Code]); unix.Errno(c.Errno) {
		case 0:
			c.Errno = uint32(unix.EHOSTUNREACH)
		case unix.EMSGSIZE:
			c.Info = uint32(uint16(detail))
		}
	}
}

func (c *complaint) parseIPv6(detail uint32) {
	quoted := header.IPv6(c.packet)
	if len(quoted) < header.IPv6MinimumSize {
		return
	}
	c.Origin, c.Info, c.protocol = unix.SO_EE_ORIGIN_ICMP6, detail, socket.Protocol(quoted.NextHeader())
	c.from, c.to, c.payload = quoted.SourceAddress(), quoted.DestinationAddress(), quoted[header.IPv6MinimumSize:]
	switch header.ICMPv6Type(c.Type) {
	case header.ICMPv6TimeExceeded:
		c.Errno = uint32(unix.EHOSTUNREACH)
	case header.ICMPv6ParamProblem:
		c.Errno = uint32(unix.EPROTO)
	case header.ICMPv6PacketTooBig:
		c.Errno = uint32(unix.EMSGSIZE)
	case header.ICMPv6DstUnreachable:
		byCode := []unix.Errno{unix.ENETUNREACH, unix.EACCES, unix.EHOSTUNREACH, unix.EHOSTUNREACH, unix.ECONNREFUSED, unix.EACCES, unix.EACCES, unix.EPROTO}
		c.Errno = uint32(byCode[min(int(c.Code), len(byCode)-1)])
	}
}

func (s *datagramSocket) reportsErrors(overIPv4 bool) bool {
	if overIPv4 {
		return s.reportsIPv4.Load()
	}
	return s.reportsIPv6.Load()
}

// hear queues a complaint, if it is about a packet that the socket could have sent.
func (s *datagramSocket) hear(c *complaint) {
	if c.protocol != s.Kind().Protocol || !s.reportsErrors(isIPv4(c.to)) || s.excludes(c.to) || s.family() == unix.AF_INET && !isIPv4(c.to) {
		return
	}
	local, to, data := s.local(), tcpip.FullAddress{Addr: c.to, NIC: c.offender.NIC}, c.payload
	port := local.Port
	switch {
	case s.isUDP():
		port, to.Port, data = header.UDP(data).SourcePort(), header.UDP(data).DestinationPort(), data[header.UDPMinimumSize:]
	case !s.isRaw():
		port = header.ICMPv4(data).Ident()
	case s.includesHeader():
		data = c.packet
	}
	same := func(a, b tcpip.Address) bool { return toNetIP(a).Unmap() == toNetIP(b).Unmap() }
	if peer := s.peer.Load(); port != local.Port || local.Addr.Len() != 0 && !same(local.Addr, c.from) ||
		peer != nil && (!same(peer.Addr, c.to) || s.isUDP() && peer.Port != to.Port) {
		return
	}
	s.reports.put(&datagram{
		data: slices.Clone(data), from: formatAddress(s.family(), to), arrived: time.Now(), envelope: c.envelope,
		report: append(socket.Encode(c.SockExtendedErr), formatAddress(s.family(), c.offender)...),
	}, s.Settings().ReceiveBuffer)
	s.SetError(unix.Errno(c.Errno))
	s.Notify(waiter.EventErr | waiter.EventPri | waiter.ReadableEvents)
}

// setReporting follows a change of IP_RECVERR or IPV6_RECVERR. The caller holds mu.
func (s *datagramSocket) setReporting() {
	s.reportsIPv4.Store(s.value(unix.SOL_IP, unix.IP_RECVERR) != 0)
	s.reportsIPv6.Store(s.value(unix.SOL_IPV6, unix.IPV6_RECVERR) != 0)
	if s.reportsIPv4.Load() || s.reportsIPv6.Load() {
		s.network.errors.add(s)
		return
	}
	s.network.errors.remove(s)
	for s.reports.next(false) != nil {
	}
}

func (s *datagramSocket) receiveReport(dst []byte) (socket.Incoming, error) {
	d, in := s.reports.receive(dst, 0)
	if d == nil {
		return in, unix.EAGAIN
	}
	var following unix.SockExtendedErr
	if next := s.reports.next(true); next != nil {
		following, _ = socket.Decode[unix.SockExtendedErr](next.report)
	}
	s.SetError(unix.Errno(following.Errno))
	m := socket.Control{Level: unix.SOL_IP, Type: unix.IP_RECVERR, Data: d.report}
	if s.family() == unix.AF_INET6 {
		m.Level, m.Type = unix.SOL_IPV6, unix.IPV6_RECVERR
	}
	in.Flags, in.Control = unix.MSG_ERRQUEUE, append(s.receivedControl(d), m)
	return in, nil
}
