package netstack

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Write implements vfs.Stream.
func (s *datagramSocket) Write(c vfs.Caller, src []byte) (int, error) {
	return s.Send(c, src, socket.Outgoing{})
}

// Send implements socket.Socket.
func (s *datagramSocket) Send(_ vfs.Caller, data []byte, m socket.Outgoing) (int, error) {
	if m.Flags.Has(unix.MSG_OOB) {
		return 0, unix.EOPNOTSUPP
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.send(data, m); err != nil {
		return 0, err
	}
	return len(data), nil
}

// send adds data to what is held, and sends it all unless more is to come. The caller holds mu.
func (s *datagramSocket) send(data []byte, m socket.Outgoing) error {
	held, to := s.held, s.heldTo
	s.hold(nil, nil)
	if held == nil && len(m.To) > 0 {
		full, err := s.parsePeer(m.To)
		if err != nil {
			return err
		}
		to = &full
	}
	destination := cmp.Or(to, s.peer.Load())
	if err := s.checkSend(destination, len(held)+len(data)); err != nil {
		return err
	}
	if m.Flags.Has(unix.MSG_MORE) || s.options[socket.Option{Level: unix.SOL_UDP, Name: unix.UDP_CORK}] != 0 {
		if s.network.budget.spent() {
			return unix.ENOBUFS
		}
		s.hold(append(append(make([]byte, 0, len(held)+len(data)), held...), data...), to)
		return nil
	}
	if held != nil {
		data = slices.Concat(held, data)
	}
	request, err := s.parseSendControl(m.Control, isIPv4(destination.Addr))
	if err != nil {
		return err
	}
	if err = s.transmit(data, to, request); err == unix.EAGAIN {
		s.hold(held, to)
		if s.stalled.Store(true); s.endpoint().Readiness(waiter.EventOut) != 0 {
			s.NotifyEvent(waiter.EventOut)
		}
	}
	return err
}

// hold replaces what is held back. The caller holds mu, or has the only reference.
func (s *datagramSocket) hold(data []byte, to *tcpip.FullAddress) {
	if change := len(data) - len(s.held); change != 0 {
		s.network.budget.used.Add(int64(change))
	}
	s.held, s.heldTo = data, to
}

// checkSend checks a datagram's destination and size.
func (s *datagramSocket) checkSend(to *tcpip.FullAddress, size int) error {
	if to == nil {
		return unix.EDESTADDRREQ
	}
	ipHeader, discovery := header.IPv6MinimumSize, socket.Option{Level: unix.SOL_IPV6, Name: unix.IPV6_MTU_DISCOVER}
	most := math.MaxUint16
	if isIPv4(to.Addr) {
		ipHeader, discovery = header.IPv4MinimumSize, socket.Option{Level: unix.SOL_IP, Name: unix.IP_MTU_DISCOVER}
		most -= ipHeader
	}
	if s.isUDP() {
		size += header.UDPMinimumSize
	} else if s.includesHeader() {
		size -= ipHeader
	}
	if mode := s.options[discovery]; mode == unix.IP_PMTUDISC_DO || mode == unix.IP_PMTUDISC_PROBE ||
		!isIPv4(to.Addr) && s.options[socket.Option{Level: unix.SOL_IPV6, Name: unix.IPV6_DONTFRAG}] != 0 {
		if mtu, err := s.pathMTU(*to); err == nil {
			most = min(most, mtu-ipHeader)
		}
	}
	switch {
	case to.Port == 0 && s.isUDP():
		return unix.EINVAL
	case size > most:
		return unix.EMSGSIZE
	case s.isShut(socket.Sending):
		return unix.EPIPE
	}
	return s.TakeError()
}

func (s *datagramSocket) includesHeader() bool {
	return s.isRaw() && s.endpoint().SocketOptions().GetHeaderIncluded()
}

// transmit sends one datagram, to the peer if to is nil. The caller holds mu.
func (s *datagramSocket) transmit(data []byte, to *tcpip.FullAddress, request sendRequest) error {
	ep, destination := s.endpoint(), *cmp.Or(to, s.peer.Load())
	if err := s.checkLoopbackSource(request.source, tcpip.FullAddress{Addr: destination.Addr, NIC: cmp.Or(request.nic, destination.NIC)}); err != nil {
		return err
	}
	if request.steered && !s.includesHeader() {
		return s.transmitByRoute(data, destination, request)
	}
	if request.hasClass {
		// The library takes the class of service only from the endpoint.
		name := tcpip.IPv6TrafficClassOption
		if isIPv4(destination.Addr) {
			name = tcpip.IPv4TOSOption
		}
		usual, _ := ep.GetSockOptInt(name)
		ep.SetSockOptInt(name, int(request.class))
		defer ep.SetSockOptInt(name, usual)
	}
	control := tcpip.SendableControlMessages{HasTTL: request.hasHops, TTL: request.hops, HasHopLimit: request.hasHops, HopLimit: request.hops}
	_, failure := ep.Write(bytes.NewReader(data), tcpip.WriteOptions{To: to, ControlMessages: control})
	if _, tooLong := failure.(*tcpip.ErrMessageTooLong); tooLong && s.isRaw() && !s.includesHeader() {
		return s.transmitByRoute(data, destination, request)
	}
	return translate(failure)
}

// transmitByRoute builds the packet itself, for what an endpoint cannot do: choose
// the source of one datagram, and fragment a raw one.
func (s *datagramSocket) transmitByRoute(data []byte, to tcpip.FullAddress, request sendRequest) error {
	if s.local().Port == 0 {
		if err := s.endpoint().Bind(tcpip.FullAddress{}); err != nil {
			return translate(err)
		}
	}
	to.NIC = cmp.Or(request.nic, to.NIC)
	route, err := s.findRoute(request.source, to)
	if err != nil {
		return err
	}
	defer route.Release()
	if route.IsOutboundBroadcast() && !s.Settings().On(unix.SO_BROADCAST) {
		return unix.EACCES
	}
	if data, err = s.seal(data, to.Port, route); err != nil {
		return err
	}
	level, hops, groupHops, class := int32(unix.SOL_IPV6), int32(unix.IPV6_UNICAST_HOPS), int32(unix.IPV6_MULTICAST_HOPS), int32(unix.IPV6_TCLASS)
	if isIPv4(to.Addr) {
		level, hops, groupHops, class = unix.SOL_IP, unix.IP_TTL, unix.IP_MULTICAST_TTL, unix.IP_TOS
	}
	if toNetIP(to.Addr).Unmap().IsMulticast() {
		hops = groupHops
	}
	if !request.hasHops {
		request.hops = uint8(s.value(level, hops))
	}
	if !request.hasClass {
		request.class = uint8(s.value(level, class))
	}
	packet := stack.NewPacketBuffer(stack.PacketBufferOptions{ReserveHeaderBytes: int(route.MaxHeaderLength()), Payload: buffer.MakeWithData(data)})
	defer packet.DecRef()
	protocol := tcpip.TransportProtocolNumber(s.Kind().Protocol)
	return translate(route.WritePacket(stack.NetworkHeaderParams{Protocol: protocol, TTL: request.hops, TOS: request.class}, packet))
}

// seal returns a copy of data with the header and the checksum that the kernel supplies.
func (s *datagramSocket) seal(data []byte, port uint16, route *stack.Route) ([]byte, error) {
	const udpChecksumAt, icmpChecksumAt = 6, 2
	overIPv4, at := route.NetProto() == header.IPv4ProtocolNumber, icmpChecksumAt
	switch data = slices.Clone(data); {
	case s.isUDP():
		data, at = slices.Concat(make([]byte, header.UDPMinimumSize), data), udpChecksumAt
		header.UDP(data).Encode(&header.UDPFields{SrcPort: s.local().Port, DstPort: port, Length: uint16(len(data))})
		s.stack.Stats().UDP.PacketsSent.Increment()
	case !s.isRaw():
		echo := byte(header.ICMPv6EchoRequest)
		if overIPv4 {
			echo = byte(header.ICMPv4Echo)
		}
		if len(data) < header.ICMPv4MinimumSize || data[0] != echo || data[1] != 0 {
			return nil, unix.EINVAL
		}
		header.ICMPv4(data).SetIdent(s.local().Port)
	case overIPv4:
		return data, nil
	default:
		if at, _ = s.endpoint().GetSockOptInt(tcpip.IPv6Checksum); at < 0 {
			return data, nil
		}
		if at+checksum.Size > len(data) {
			return nil, unix.EINVAL
		}
	}
	var sum uint16
	if s.isUDP() || !overIPv4 {
		sum = route.PseudoHeaderChecksum(tcpip.TransportProtocolNumber(s.Kind().Protocol), uint16(len(data)))
	}
	checksum.Put(data[at:], 0)
	checksum.Put(data[at:], cmp.Or(^checksum.Checksum(data, sum), math.MaxUint16))
	return data, nil
}

// findRoute returns the way to a destination from source, or else from the socket's own address.
func (s *inetSocket) findRoute(source tcpip.Address, to tcpip.FullAddress) (*stack.Route, error) {
	ops, remote := s.endpoint().SocketOptions(), toNetIP(to.Addr).Unmap()
	local := toNetIP(cmp.Or(source, s.local().Addr)).Unmap()
	if local.IsMulticast() || local.IsUnspecified() || s.isBroadcast(fromNetIP(local)) || local.Is4() != remote.Is4() {
		local = toNetIP(tcpip.Address{})
	}
	nic := cmp.Or(to.NIC, tcpip.NICID(ops.GetBindToDevice()))
	route, err := s.stack.FindRoute(nic, fromNetIP(local), fromNetIP(remote), protocolOf(remote), ops.GetMulticastLoop())
	if err != nil {
		return nil, unix.ENETUNREACH
	}
	return route, nil
}

// pathMTU returns the size of the largest packet that goes to a destination whole.
func (s *inetSocket) pathMTU(to tcpip.FullAddress) (int, error) {
	route, err := s.findRoute(tcpip.Address{}, to)
	if err != nil {
		return 0, err
	}
	defer route.Release()
	if isIPv4(to.Addr) {
		return min(int(route.MTU())+header.IPv4MinimumSize, math.MaxUint16), nil
	}
	return int(route.MTU()) + header.IPv6MinimumSize, nil
}
