package netstack

import (
	"math"
	"net/netip"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// A sendRequest is what control messages ask of one datagram.
type sendRequest struct {
	tcpip.SendableControlMessages
	hasClass bool
	class    uint8
}

// parseSendControl decodes the messages for the IP version in use, and ignores
// other levels as Linux does.
func (s *udpSocket) parseSendControl(control []socket.Control, overIPv4 bool) (sendRequest, error) {
	var request sendRequest
	for _, m := range control {
		var err error
		switch {
		case m.Level == unix.SOL_IP && overIPv4:
			err = request.addIPv4(m, s.local().Addr)
		case m.Level == unix.SOL_IPV6 && !overIPv4:
			err = request.addIPv6(m)
		}
		if err != nil {
			return request, err
		}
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

func (r *sendRequest) addIPv4(m socket.Control, bound tcpip.Address) error {
	switch m.Type {
	case unix.IP_TTL:
		v, err := decodeByte(m.Data, 1)
		r.HasTTL, r.TTL = true, uint8(v)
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
		if err != nil {
			return err
		}
		if info.Ifindex != 0 && info.Ifindex != loopbackIndex {
			return unix.ENODEV
		}
		source := loopbackIPv4()
		if !bound.Unspecified() {
			source = toNetIP(bound)
		}
		if info.Spec_dst != [4]byte{} && netip.AddrFrom4(info.Spec_dst) != source {
			return unix.EOPNOTSUPP // the library cannot choose an IPv4 source for one datagram
		}
		return nil
	}
	return unix.EINVAL
}

func (r *sendRequest) addIPv6(m socket.Control) error {
	switch m.Type {
	case unix.IPV6_HOPLIMIT:
		v, err := decodeByte(m.Data, -1)
		r.HasHopLimit, r.HopLimit = v >= 0, uint8(v)
		return err
	case unix.IPV6_TCLASS:
		v, err := decodeByte(m.Data, -1)
		r.hasClass, r.class = v >= 0, uint8(v)
		return err
	case unix.IPV6_PKTINFO:
		info, err := socket.Decode[unix.Inet6Pktinfo](m.Data)
		r.HasIPv6PacketInfo, r.IPv6PacketInfo = true, tcpip.IPv6PacketInfo{NIC: tcpip.NICID(info.Ifindex)}
		if info.Addr != [16]byte{} {
			r.IPv6PacketInfo.Addr = tcpip.AddrFrom16(info.Addr)
		}
		return err
	}
	return unix.EINVAL
}

// receivedControl returns the control messages that the socket's options ask
// for, in Linux's order.
func (s *udpSocket) receivedControl(d *datagram) []socket.Control {
	meta := &d.metadata
	control := s.Settings().Timestamp(meta.Timestamp)
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.options) == 0 {
		return control
	}
	add := func(level, option, kind int32, data []byte) {
		if s.value(level, option) != 0 {
			control = append(control, socket.Control{Level: level, Type: kind, Data: data})
		}
	}
	to := meta.OriginalDstAddress
	add(unix.SOL_IPV6, unix.IPV6_RECVPKTINFO, unix.IPV6_PKTINFO,
		socket.Encode(unix.Inet6Pktinfo{Addr: toNetIP(to.Addr).As16(), Ifindex: loopbackIndex}))
	if !isIPv4(to.Addr) {
		add(unix.SOL_IPV6, unix.IPV6_RECVHOPLIMIT, unix.IPV6_HOPLIMIT, socket.Int(meta.HopLimit))
		add(unix.SOL_IPV6, unix.IPV6_RECVTCLASS, unix.IPV6_TCLASS, socket.Int(meta.TClass))
		add(unix.SOL_IPV6, unix.IPV6_RECVORIGDSTADDR, unix.IPV6_ORIGDSTADDR, formatAddress(unix.AF_INET6, to))
		return control
	}
	info := unix.Inet4Pktinfo{Ifindex: loopbackIndex}
	copy(info.Spec_dst[:], meta.PacketInfo.LocalAddr.AsSlice())
	copy(info.Addr[:], meta.PacketInfo.DestinationAddr.AsSlice())
	add(unix.SOL_IP, unix.IP_PKTINFO, unix.IP_PKTINFO, socket.Encode(info))
	add(unix.SOL_IP, unix.IP_RECVTTL, unix.IP_TTL, socket.Int(meta.TTL))
	add(unix.SOL_IP, unix.IP_RECVTOS, unix.IP_TOS, []byte{meta.TOS})
	add(unix.SOL_IP, unix.IP_RECVORIGDSTADDR, unix.IP_ORIGDSTADDR, formatAddress(unix.AF_INET, to))
	return control
}

// errorControl describes an entry of the error queue.
func (s *udpSocket) errorControl(report *tcpip.SockError) socket.Control {
	m := socket.Control{Level: unix.SOL_IP, Type: unix.IP_RECVERR}
	if s.family() == unix.AF_INET6 {
		m = socket.Control{Level: unix.SOL_IPV6, Type: unix.IPV6_RECVERR}
	}
	m.Data = socket.Encode(unix.SockExtendedErr{
		Errno: uint32(errnoOf(report.Err)), Origin: uint8(report.Cause.Origin()),
		Type: report.Cause.Type(), Code: report.Cause.Code(), Info: report.Cause.Info(),
	})
	// On loopback, it is the destination itself that objects.
	m.Data = append(m.Data, formatAddress(s.family(), tcpip.FullAddress{Addr: report.Dst.Addr})...)
	return m
}
