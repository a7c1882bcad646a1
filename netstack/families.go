package netstack

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Socket creates a socket of any family but AF_UNIX.
func (n *Network) Socket(c vfs.Caller, kind socket.Kind) (socket.Socket, error) {
	switch kind.Family {
	case unix.AF_NETLINK:
		return newNetlinkSocket(n, kind)
	case unix.AF_INET, unix.AF_INET6:
	default:
		return nil, unix.EAFNOSUPPORT
	}
	if kind.Protocol < 0 || kind.Protocol > unix.IPPROTO_MPTCP {
		return nil, unix.EINVAL
	}
	create, protocol := newTCPSocket, socket.Protocol(unix.IPPROTO_TCP)
	switch kind.Type {
	case unix.SOCK_STREAM:
	case unix.SOCK_DGRAM:
		create, protocol = newUDPSocket, unix.IPPROTO_UDP
	case unix.SOCK_RAW:
		return nil, unix.EPERM
	default:
		return nil, unix.ESOCKTNOSUPPORT
	}
	if kind.Protocol != 0 && kind.Protocol != protocol {
		return nil, unix.EPROTONOSUPPORT
	}
	kind.Protocol = protocol
	s, err := n.stack()
	if err != nil {
		return nil, err
	}
	return create(n, s, kind)
}
