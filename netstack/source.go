package netstack

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
)

// The library sends from any address that it would receive at. Linux takes
// CAP_NET_RAW for that, because the answers to a broadcast address reach everyone.

func (s *inetSocket) isBroadcast(a tcpip.Address) bool {
	ip := toNetIP(a).Unmap()
	if !ip.Is4() {
		return false
	}
	a = fromNetIP(ip)
	return a == header.IPv4Broadcast || s.stack.IsSubnetBroadcast(0, header.IPv4ProtocolNumber, a)
}

// checkLoopbackSource keeps a packet from loopback's addresses off a real link, to
// which the library would route it while it forwards. source may be empty, for the
// socket's own.
func (s *inetSocket) checkLoopbackSource(source tcpip.Address, to tcpip.FullAddress) error {
	if !s.network.onWire {
		return nil
	} else if source.Len() == 0 {
		source = s.local().Addr
	}
	if !toNetIP(source).Unmap().IsLoopback() || isLocal(s.stack, to.Addr) {
		return nil
	}
	route, err := s.findRoute(source, to)
	if err != nil {
		return nil // The send fails in its own way.
	}
	defer route.Release()
	if route.OutgoingNIC() != loopbackIndex {
		return unix.EINVAL
	}
	return nil
}
