package netstack

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Socket creates a socket of any family but AF_UNIX.
func (n *Network) Socket(c vfs.Caller, kind socket.Kind) (_ socket.Socket, err error) {
	switch kind.Family {
	case unix.AF_NETLINK:
		return newNetlinkSocket(c, n, kind)
	case unix.AF_PACKET:
		return newPacketSocket(c, n, kind)
	case unix.AF_INET, unix.AF_INET6:
	default:
		return nil, unix.EAFNOSUPPORT
	}
	if kind.Protocol, err = n.chooseProtocol(c, kind); err != nil {
		return nil, err
	}
	st, err := n.stack()
	if err != nil {
		return nil, err
	}
	create := newDatagramSocket
	if kind.Type == unix.SOCK_STREAM {
		create = newTCPSocket
	}
	s, err := create(n, st, kind)
	if err == nil && kind.Family == unix.AF_INET6 && n.tunables.onlyIPv6.Load() != 0 {
		_ = s.SetOption(c, socket.Option{Level: unix.SOL_IPV6, Name: unix.IPV6_V6ONLY}, socket.Bool(true)) // Those that refuse are so already.
	}
	return s, err
}

func icmpOf(family socket.Family) socket.Protocol {
	if family == unix.AF_INET {
		return unix.IPPROTO_ICMP
	}
	return unix.IPPROTO_ICMPV6
}

// chooseProtocol checks that a caller may have a kind of Internet socket.
func (n *Network) chooseProtocol(c vfs.Caller, kind socket.Kind) (socket.Protocol, error) {
	switch asked, icmp := kind.Protocol, icmpOf(kind.Family); {
	case asked < 0 || asked > unix.IPPROTO_MPTCP:
		return 0, unix.EINVAL
	case kind.Type == unix.SOCK_STREAM && (asked == 0 || asked == unix.IPPROTO_TCP):
		return unix.IPPROTO_TCP, nil
	case kind.Type == unix.SOCK_DGRAM && (asked == 0 || asked == unix.IPPROTO_UDP):
		return unix.IPPROTO_UDP, nil
	case kind.Type == unix.SOCK_DGRAM && asked == icmp:
		if !n.mayPing(c.Credentials()) {
			return 0, unix.EACCES
		}
		return asked, nil
	case kind.Type == unix.SOCK_RAW && asked != 0 && !n.core.Allows(c, unix.CAP_NET_RAW):
		return 0, unix.EPERM
	case kind.Type == unix.SOCK_RAW && (asked == icmp || asked == unix.IPPROTO_TCP || asked == unix.IPPROTO_UDP || asked == unix.IPPROTO_RAW):
		return asked, nil
	case kind.Type == unix.SOCK_STREAM || kind.Type == unix.SOCK_DGRAM || kind.Type == unix.SOCK_RAW:
		return 0, unix.EPROTONOSUPPORT
	}
	return 0, unix.ESOCKTNOSUPPORT
}

// mayPing reports whether a user has a group within net.ipv4.ping_group_range.
func (n *Network) mayPing(who *auth.Credentials) bool {
	inRange := func(gid auth.GID) bool {
		local, mapped := n.core.Owner.LocalGID(gid)
		return mapped && local >= auth.GID(n.tunables.firstPingGroup.Load()) && local <= auth.GID(n.tunables.lastPingGroup.Load())
	}
	return inRange(who.EffectiveGID) || slices.ContainsFunc(who.Groups, inRange)
}

// connectionless is embedded in a socket that cannot listen.
type connectionless struct{}

// Listen implements socket.Socket.
func (connectionless) Listen(vfs.Caller, int) error { return unix.EOPNOTSUPP }

// Accept implements socket.Socket.
func (connectionless) Accept() (socket.Socket, socket.Address, error) {
	return nil, nil, unix.EOPNOTSUPP
}
