package netstack

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// Neighbours implements socket.Tables.
func (n *Network) Neighbours() []socket.Neighbour {
	st, err := n.stack()
	if err != nil {
		return nil
	}
	states := map[stack.NeighborState]uint16{
		stack.Incomplete: unix.NUD_INCOMPLETE, stack.Reachable: unix.NUD_REACHABLE, stack.Stale: unix.NUD_STALE,
		stack.Delay: unix.NUD_DELAY, stack.Probe: unix.NUD_PROBE, stack.Static: unix.NUD_PERMANENT, stack.Unreachable: unix.NUD_FAILED,
	}
	var all []socket.Neighbour
	for _, i := range n.Interfaces() {
		for _, protocol := range []tcpip.NetworkProtocolNumber{header.IPv4ProtocolNumber, header.IPv6ProtocolNumber} {
			entries, _ := st.Neighbors(tcpip.NICID(i.Index), protocol) // Loopback has none.
			for _, entry := range entries {
				neighbour := socket.Neighbour{Interface: i.Index, Address: toNetIP(entry.Addr), State: states[entry.State]}
				copy(neighbour.HardwareAddress[:], entry.LinkAddr)
				all = append(all, neighbour)
			}
		}
	}
	return all
}

func (n *Network) addNeighbour(index int, ip netip.Addr, hardware [6]byte, exclusive bool) error {
	return n.edit(index, func(e editor) error {
		switch all := n.Neighbours(); {
		case exclusive && slices.ContainsFunc(all, func(o socket.Neighbour) bool { return o.Interface == index && o.Address == ip }):
			return unix.EEXIST
		case len(all) >= maxEntries:
			return unix.ENOBUFS
		}
		return translate(e.stack.AddStaticNeighbor(e.nic, protocolOf(ip), fromNetIP(ip), tcpip.LinkAddress(hardware[:])))
	})
}

func (n *Network) removeNeighbour(index int, ip netip.Addr) error {
	return n.edit(index, func(e editor) error {
		if e.stack.RemoveNeighbor(e.nic, protocolOf(ip), fromNetIP(ip)) != nil {
			return unix.ENOENT
		}
		return nil
	})
}
