package netstack

import (
	"cmp"
	"slices"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// maxMemberships bounds a socket's multicast groups.
const maxMemberships = 1024

// membershipCost is what each one takes of the budget.
const membershipCost = socket.MessageOverhead

// icmpFilter is the name of the option at both SOL_RAW and SOL_ICMPV6.
const icmpFilter = 1

// A membership is a multicast group on an interface.
type membership struct {
	group tcpip.Address
	nic   tcpip.NICID
}

func (s *datagramSocket) memberships() []membership {
	if groups := s.groups.Load(); groups != nil {
		return *groups
	}
	return nil
}

// setMemberships keeps groups. The caller holds mu, or has the only reference.
func (s *datagramSocket) setMemberships(groups []membership) {
	if change := len(groups) - len(s.memberships()); change != 0 {
		s.network.budget.used.Add(int64(change) * membershipCost)
		s.groups.Store(new(groups))
	}
}

// wantsGroup applies IP_MULTICAST_ALL, without which a socket gets only the groups that it joined itself.
func (s *datagramSocket) wantsGroup(to tcpip.FullAddress) bool {
	return !s.onlyOwnGroups.Load() || !toNetIP(to.Addr).IsMulticast() || slices.Contains(s.memberships(), membership{to.Addr, to.NIC})
}

// parseGroupRequest decodes struct ip_mreq, ip_mreqn, ipv6_mreq or group_req. It
// returns nil for an option that is about something else.
func parseGroupRequest(o socket.Option, value []byte) (request *tcpip.MembershipOption, joins bool, err error) {
	const sizeofGroupRequest, groupAt = 136, 8
	switch {
	case o.Level == unix.SOL_IP && (o.Name == unix.IP_ADD_MEMBERSHIP || o.Name == unix.IP_DROP_MEMBERSHIP):
		r, _ := socket.Decode[unix.IPMreqn](value)
		request = &tcpip.MembershipOption{MulticastAddr: tcpip.AddrFrom4(r.Multiaddr), InterfaceAddr: tcpip.AddrFrom4(r.Address)}
		if len(value) >= unix.SizeofIPMreqn {
			request.NIC = tcpip.NICID(r.Ifindex)
		}
		_, err = socket.Decode[unix.IPMreq](value)
		return request, o.Name == unix.IP_ADD_MEMBERSHIP, err
	case o.Level == unix.SOL_IPV6 && (o.Name == unix.IPV6_JOIN_GROUP || o.Name == unix.IPV6_LEAVE_GROUP):
		r, err := socket.Decode[unix.IPv6Mreq](value)
		return &tcpip.MembershipOption{MulticastAddr: tcpip.AddrFrom16(r.Multiaddr), NIC: tcpip.NICID(r.Interface)}, o.Name == unix.IPV6_JOIN_GROUP, err
	case (o.Level == unix.SOL_IP || o.Level == unix.SOL_IPV6) && (o.Name == unix.MCAST_JOIN_GROUP || o.Name == unix.MCAST_LEAVE_GROUP):
		if len(value) < sizeofGroupRequest {
			return nil, false, unix.EINVAL
		}
		family := socket.Family(unix.AF_INET)
		if o.Level == unix.SOL_IPV6 {
			family = unix.AF_INET6
		}
		nic, _ := socket.Decode[tcpip.NICID](value)
		group, _ := parseAddress(family, value[groupAt:]) // One of another family is no group.
		return &tcpip.MembershipOption{MulticastAddr: group.Addr, NIC: nic}, o.Name == unix.MCAST_JOIN_GROUP, nil
	}
	return nil, false, nil
}

// changeMembership joins or leaves a group. The caller holds mu.
func (s *datagramSocket) changeMembership(request *tcpip.MembershipOption, joins bool) error {
	group, groups := toNetIP(request.MulticastAddr), s.memberships()
	if !group.IsMulticast() || group.Is4In6() {
		return unix.EINVAL
	}
	m := membership{request.MulticastAddr, request.NIC}
	switch {
	case m.nic != 0:
	case !request.InterfaceAddr.Unspecified():
		m.nic = s.stack.CheckLocalAddress(0, protocolOf(group), request.InterfaceAddr)
	case !joins:
		if at := slices.IndexFunc(groups, func(other membership) bool { return other.group == m.group }); at >= 0 {
			m = groups[at]
		}
	default:
		if route, err := s.stack.FindRoute(0, tcpip.Address{}, m.group, protocolOf(group), false); err == nil {
			m.nic = route.NICID()
			route.Release()
		}
	}
	option, at := tcpip.MembershipOption{NIC: m.nic, MulticastAddr: m.group}, slices.Index(groups, m)
	var err tcpip.Error
	switch {
	case !joins && at < 0:
		return unix.EADDRNOTAVAIL
	case !joins:
		err, groups = s.endpoint().SetSockOpt((*tcpip.RemoveMembershipOption)(&option)), slices.Concat(groups[:at], groups[at+1:])
	case !s.stack.HasNIC(m.nic):
		return unix.ENODEV
	case len(groups) >= maxMemberships || s.network.budget.spent():
		return unix.ENOBUFS
	default:
		err, groups = s.endpoint().SetSockOpt((*tcpip.AddMembershipOption)(&option)), append(slices.Clip(groups), m)
	}
	if err == nil {
		s.setMemberships(groups)
	}
	return translate(err)
}

// setMulticastInterface takes struct in_addr, ip_mreq or ip_mreqn.
func (s *datagramSocket) setMulticastInterface(value []byte) error {
	r, _ := socket.Decode[unix.IPMreqn](value)
	switch {
	case len(value) < len(r.Address):
		return unix.EINVAL
	case len(value) < unix.SizeofIPMreq:
		r = unix.IPMreqn{Address: r.Multiaddr}
	case len(value) < unix.SizeofIPMreqn:
		r.Ifindex = 0
	}
	option := tcpip.MulticastInterfaceOption{NIC: tcpip.NICID(r.Ifindex)}
	if r.Address != [4]byte{} {
		if option.InterfaceAddr = tcpip.AddrFrom4(r.Address); s.family() == unix.AF_INET6 {
			option.InterfaceAddr = tcpip.AddrFrom16(toNetIP(option.InterfaceAddr).As16())
		}
	}
	return translate(s.endpoint().SetSockOpt(&option))
}

// isChecksumOption reports whether o is IPV6_CHECKSUM, which a raw socket takes at two levels.
func (s *datagramSocket) isChecksumOption(o socket.Option) bool {
	return s.isRaw() && s.family() == unix.AF_INET6 && o.Name == unix.IPV6_CHECKSUM && (o.Level == unix.SOL_RAW || o.Level == unix.SOL_IPV6)
}

// isICMPFilter reports whether o is ICMP_FILTER or ICMP6_FILTER, on a socket that has it.
func (s *datagramSocket) isICMPFilter(o socket.Option) bool {
	protocol := s.Kind().Protocol
	return s.isRaw() && o.Name == icmpFilter &&
		(o.Level == unix.SOL_RAW && protocol == unix.IPPROTO_ICMP || o.Level == unix.SOL_ICMPV6 && protocol == unix.IPPROTO_ICMPV6)
}

// Option implements socket.Socket.
func (s *datagramSocket) Option(c vfs.Caller, o socket.Option) ([]byte, error) {
	switch ep := s.endpoint(); {
	case o == socket.Option{Level: unix.SOL_IP, Name: unix.IP_MULTICAST_IF}:
		var option tcpip.MulticastInterfaceOption
		err := ep.GetSockOpt(&option)
		return cmp.Or(toNetIP(option.InterfaceAddr), wildcardOf(unix.AF_INET)).AsSlice(), translate(err)
	case o == socket.Option{Level: unix.SOL_IP, Name: unix.IP_MTU}, o == socket.Option{Level: unix.SOL_IPV6, Name: unix.IPV6_MTU}:
		return s.mtuOption(s.peer.Load())
	case s.isChecksumOption(o):
		offset, err := ep.GetSockOptInt(tcpip.IPv6Checksum)
		return socket.Int(offset), translate(err)
	case s.isICMPFilter(o) && s.family() == unix.AF_INET:
		return socket.Int(s.unwantedICMP.Load()), nil
	case s.isICMPFilter(o):
		var filter tcpip.ICMPv6Filter
		err := ep.GetSockOpt(&filter)
		return socket.Encode(filter.DenyType), translate(err)
	}
	return s.inetSocket.Option(c, o)
}

// SetOption implements socket.Socket.
func (s *datagramSocket) SetOption(c vfs.Caller, o socket.Option, value []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	request, joins, err := parseGroupRequest(o, value)
	switch ep := s.endpoint(); {
	case err != nil:
		return err
	case request != nil && s.hasLevel(o.Level):
		return s.changeMembership(request, joins)
	case o == socket.Option{Level: unix.SOL_IP, Name: unix.IP_MULTICAST_IF}:
		return s.setMulticastInterface(value)
	case s.isChecksumOption(o):
		offset, err := socket.Decode[int32](value)
		if usual, _ := ep.GetSockOptInt(tcpip.IPv6Checksum); err != nil || o.Level == unix.SOL_RAW && int(offset) == usual {
			return err
		}
		return translate(ep.SetSockOptInt(tcpip.IPv6Checksum, int(offset)))
	case s.isICMPFilter(o) && s.family() == unix.AF_INET:
		unwanted, _ := socket.Decode[uint32](value) // A short value sets what it covers.
		s.unwantedICMP.Store(unwanted)
		return nil
	case s.isICMPFilter(o):
		unwanted, _ := socket.Decode[[8]uint32](value)
		return translate(ep.SetSockOpt(&tcpip.ICMPv6Filter{DenyType: unwanted}))
	}
	if err := s.setOption(c, o, value); err != nil {
		return err
	}
	switch o {
	case socket.Option{Level: unix.SOL_IP, Name: unix.IP_RECVERR}, socket.Option{Level: unix.SOL_IPV6, Name: unix.IPV6_RECVERR}:
		s.setReporting()
	case socket.Option{Level: unix.SOL_IP, Name: unix.IP_MULTICAST_ALL}, socket.Option{Level: unix.SOL_IPV6, Name: unix.IPV6_MULTICAST_ALL}:
		s.onlyOwnGroups.Store(s.options[o] == 0)
	case socket.Option{Level: unix.SOL_UDP, Name: unix.UDP_CORK}:
		if s.options[o] == 0 && s.held != nil {
			_ = s.send(nil, socket.Outgoing{}) // As on Linux, nobody learns of a failure.
		}
	}
	return nil
}
