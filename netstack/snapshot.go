package netstack

import (
	"cmp"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// usualQueueLength is the txqueuelen that every interface shows.
const usualQueueLength = 1000

// Interfaces implements socket.Network. A stack that cannot start has none.
func (n *Network) Interfaces() []socket.Interface {
	s, err := n.stack()
	if err != nil {
		return nil
	}
	var all []socket.Interface
	for index, info := range s.NICInfo() {
		all = append(all, describeInterface(index, &info))
	}
	slices.SortFunc(all, func(a, b socket.Interface) int { return cmp.Compare(a.Index, b.Index) })
	return all
}

func describeInterface(index tcpip.NICID, info *stack.NICInfo) socket.Interface {
	i := socket.Interface{
		Name: info.Name, Index: int(index), MTU: int(info.MTU), QueueLength: usualQueueLength,
		HardwareType: unix.ARPHRD_ETHER, Flags: unix.IFF_BROADCAST | unix.IFF_MULTICAST,
		Received: traffic(info.Stats.Rx), Sent: traffic(info.Stats.Tx),
	}
	copy(i.HardwareAddress[:], info.LinkAddress)
	if info.Flags.Loopback {
		i.HardwareType, i.Flags = unix.ARPHRD_LOOPBACK, unix.IFF_LOOPBACK
	}
	if info.Flags.Running {
		i.Flags |= unix.IFF_UP | unix.IFF_RUNNING
	}
	for _, a := range info.ProtocolAddresses {
		// The library gives every interface the broadcast address.
		if a.AddressWithPrefix.Address != header.IPv4Broadcast {
			i.Addresses = append(i.Addresses, netip.PrefixFrom(toNetIP(a.AddressWithPrefix.Address), a.AddressWithPrefix.PrefixLen))
		}
	}
	// IPv4 comes first, and each family's addresses stay in the order of preference.
	slices.SortStableFunc(i.Addresses, func(a, b netip.Prefix) int { return cmp.Compare(a.Addr().BitLen(), b.Addr().BitLen()) })
	return i
}

func traffic(stats tcpip.NICPacketStats) socket.Traffic {
	return socket.Traffic{Bytes: stats.Bytes.Value(), Packets: stats.Packets.Value()}
}

// Routes implements socket.Network.
func (n *Network) Routes() []socket.Route {
	s, err := n.stack()
	if err != nil {
		return nil
	}
	var all []socket.Route
	for _, r := range s.GetRouteTable() {
		all = append(all, n.describeTableRoute(r))
	}
	return all
}
