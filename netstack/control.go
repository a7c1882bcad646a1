package netstack

import (
	"math"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// A sendRequest is what control messages ask of one datagram.
type sendRequest struct {
	hasHops, hasClass bool
	hops, class       uint8

	// steered says that it has a source or an interface of its own.
	steered bool
	source  tcpip.Address
	nic     tcpip.NICID
}

// parseSendControl decodes the messages for the IP version in use, and ignores
// other levels as Linux does.
func (s *datagramSocket) parseSendControl(control []socket.Control, overIPv4 bool) (sendRequest, error) {
	var request sendRequest
	for _, m := range control {
		var err error
		switch {
		case m.Level == unix.SOL_IP && overIPv4:
			err = request.addIPv4(m)
		case m.Level == unix.SOL_IPV6 && (!overIPv4 || m.Type == unix.IPV6_PKTINFO && s.family() == unix.AF_INET6):
			err = request.addIPv6(m)
		case m.Level == unix.SOL_UDP && s.isUDP():
			err = unix.EINVAL
		}
		if err != nil {
			return request, err
		}
	}
	switch source := toNetIP(request.source); {
	case request.nic != 0 && !s.stack.HasNIC(request.nic):
		return request, unix.ENODEV
	case source.IsValid() && (source.Is4() != overIPv4 || !overIPv4 && s.stack.CheckLocalAddress(0, header.IPv6ProtocolNumber, request.source) == 0):
		return request, unix.EINVAL
	case source.IsMulticast() || request.source == header.IPv4Broadcast:
		return request, unix.EINVAL
	case s.isBroadcast(request.source):
		return request, unix.ENETUNREACH
	}
	return request, nil
}

// decodeByte decodes an int that lies between least and 255.
func decodeByte(data []byte, least int32) (int32, error) {
	v, _ := socket.Decode[int32](data)
	if len(data) != 4 || v < least || v > math.MaxUint8 {
		return 0, unix.EINVAL
	}
	return v, nil
}

func (r *sendRequest) steer(source tcpip.Address, nic tcpip.NICID) {
	if ip := toNetIP(source).Unmap(); !ip.IsUnspecified() {
		r.steered, r.source = true, fromNetIP(ip)
	}
	if nic != 0 {
		r.steered, r.nic = true, nic
	}
}

func (r *sendRequest) addIPv4(m socket.Control) error {
	switch m.Type {
	case unix.IP_TTL:
		v, err := decodeByte(m.Data, 1)
		r.hasHops, r.hops = true, uint8(v)
		return err
	case unix.IP_TOS:
		if len(m.Data) == 1 {
			m.Data = socket.Int(m.Data[0])
		}
		v, err := decodeByte(m.Data, 0)
		r.hasClass, r.class = true, uint8(v)
		return err
	case unix.IP_PKTINFO:
		info, err := socket.Decode[unix.Inet4Pktinfo](m.Data)
		r.steer(tcpip.AddrFrom4(info.Spec_dst), tcpip.NICID(info.Ifindex))
		return err
	}
	return unix.EINVAL
}

func (r *sendRequest) addIPv6(m socket.Control) error {
	switch m.Type {
	case unix.IPV6_HOPLIMIT, unix.IPV6_2292HOPLIMIT:
		v, err := decodeByte(m.Data, -1)
		r.hasHops, r.hops = v >= 0, uint8(v)
		return err
	case unix.IPV6_TCLASS:
		v, err := decodeByte(m.Data, -1)
		r.hasClass, r.class = v >= 0, uint8(v)
		return err
	case unix.IPV6_PKTINFO, unix.IPV6_2292PKTINFO:
		info, err := socket.Decode[unix.Inet6Pktinfo](m.Data)
		r.steer(tcpip.AddrFrom16(info.Addr), tcpip.NICID(info.Ifindex))
		return err
	}
	return unix.EINVAL
}

// receivedControl returns the control messages that the socket's options ask
// for, in Linux's order.
func (s *datagramSocket) receivedControl(d *datagram) []socket.Control {
	control := d.socketControl(s.Settings())
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.options) == 0 {
		return control
	}
	wants := func(level, option int32) bool { return s.options[socket.Option{Level: level, Name: option}] != 0 }
	add := func(level, option, kind int32, data []byte) {
		if wants(level, option) {
			control = append(control, socket.Control{Level: level, Type: kind, Data: data})
		}
	}
	info := socket.Encode(unix.Inet6Pktinfo{Addr: toNetIP(d.to.Addr).As16(), Ifindex: uint32(d.to.NIC)})
	add(unix.SOL_IPV6, unix.IPV6_RECVPKTINFO, unix.IPV6_PKTINFO, info)
	if !isIPv4(d.to.Addr) {
		add(unix.SOL_IPV6, unix.IPV6_RECVHOPLIMIT, unix.IPV6_HOPLIMIT, socket.Int(d.hops))
		add(unix.SOL_IPV6, unix.IPV6_RECVTCLASS, unix.IPV6_TCLASS, socket.Int(d.class))
		add(unix.SOL_IPV6, unix.IPV6_2292PKTINFO, unix.IPV6_2292PKTINFO, info)
		add(unix.SOL_IPV6, unix.IPV6_2292HOPLIMIT, unix.IPV6_2292HOPLIMIT, socket.Int(d.hops))
		add(unix.SOL_IPV6, unix.IPV6_RECVORIGDSTADDR, unix.IPV6_ORIGDSTADDR, formatAddress(unix.AF_INET6, d.to))
		return control
	}
	if wants(unix.SOL_IP, unix.IP_PKTINFO) {
		info := unix.Inet4Pktinfo{Ifindex: int32(d.to.NIC)}
		copy(info.Addr[:], d.to.Addr.AsSlice())
		info.Spec_dst = s.replyAddress(d.to)
		add(unix.SOL_IP, unix.IP_PKTINFO, unix.IP_PKTINFO, socket.Encode(info))
	}
	add(unix.SOL_IP, unix.IP_RECVTTL, unix.IP_TTL, socket.Int(d.hops))
	add(unix.SOL_IP, unix.IP_RECVTOS, unix.IP_TOS, []byte{d.class})
	add(unix.SOL_IP, unix.IP_RECVORIGDSTADDR, unix.IP_ORIGDSTADDR, formatAddress(unix.AF_INET, d.to))
	return control
}

// replyAddress returns the source for an answer to what was sent to an IPv4 address.
func (s *datagramSocket) replyAddress(to tcpip.FullAddress) (source [4]byte) {
	if toNetIP(to.Addr).IsMulticast() || to.Addr == header.IPv4Broadcast || s.stack.IsSubnetBroadcast(to.NIC, header.IPv4ProtocolNumber, to.Addr) {
		main, _ := s.stack.GetMainNICAddress(to.NIC, header.IPv4ProtocolNumber) // It may have none.
		to.Addr = main.Address
	}
	copy(source[:], to.Addr.AsSlice())
	return source
}
