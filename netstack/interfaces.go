package netstack

import "net/netip"

// The one interface.
const (
	loopbackIndex       = 1
	loopbackName        = "lo"
	loopbackMTU         = 65536
	loopbackQueueLength = 1000
)

func loopbackIPv4() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

func loopbackPrefixes() []netip.Prefix {
	return []netip.Prefix{netip.PrefixFrom(loopbackIPv4(), 8), netip.PrefixFrom(netip.IPv6Loopback(), 128)}
}
