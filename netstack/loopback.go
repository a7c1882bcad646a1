package netstack

import (
	"net/netip"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/link/loopback"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// The interface that every network has.
const (
	loopbackIndex = 1
	loopbackName  = "lo"
	loopbackMTU   = 65536
)

func loopbackIPv4() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

func loopbackPrefixes() []netip.Prefix {
	return []netip.Prefix{netip.PrefixFrom(loopbackIPv4(), 8), netip.PrefixFrom(netip.IPv6Loopback(), 128)}
}

func (n *Network) addLoopback(s *stack.Stack) tcpip.Error {
	if err := s.CreateNICWithOptions(loopbackIndex, n.tapped(loopbackIndex, loopback.New()), stack.NICOptions{Name: loopbackName, Disabled: n.startsDown}); err != nil || n.startsDown {
		return err
	}
	for _, prefix := range loopbackPrefixes() {
		if err := s.AddProtocolAddress(loopbackIndex, protocolAddress(prefix), stack.AddressProperties{}); err != nil {
			return err
		}
		s.AddRoute(tcpip.Route{Destination: subnetOf(prefix), NIC: loopbackIndex})
	}
	return nil
}
