package netstack

import (
	"net/netip"
	"slices"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// An Uplink joins a Network to the world. It is a copy of a host network
// namespace's settings, and the descriptors that carry the traffic.
type Uplink struct {
	Links  []Link
	Routes []socket.Route // those with lower metrics first

	// Broker, if not nil, carries all that no Link's packet socket does.
	Broker *Broker
}

// A Link is an interface other than loopback.
type Link struct {
	Name            string
	Index, MTU      int
	HardwareAddress [6]byte
	Addresses       []netip.Prefix
	Neighbours      []Neighbour

	// PacketSocket, if not nil, carries its frames.
	PacketSocket *PacketSocket
}

// A Neighbour is a permanent entry of ARP or of neighbour discovery.
type Neighbour struct {
	Address         netip.Addr
	HardwareAddress [6]byte
}

// A PacketSocket is a non-blocking AF_PACKET socket that is bound to an Ethernet
// interface, and has PACKET_VNET_HDR set.
type PacketSocket struct {
	FD platform.HostFD

	// MaxOffload is the largest packet that the interface will cut into segments.
	MaxOffload int
}

// A Broker is the Sentry's side of the process that makes host sockets for it.
type Broker struct {
	FD platform.HostFD

	// Loopback has the host's loopback services that are worth asking for. Port 0
	// stands for all of them, and so does the zero Addr.
	Loopback []netip.AddrPort

	// Listens says that the broker is to be told of the guest's listening ports.
	Listens bool
}

func (u *Uplink) hasPacketSockets() bool {
	return slices.ContainsFunc(u.Links, func(l Link) bool { return l.PacketSocket != nil })
}

// Attach gives a network its uplink, before the network is first used.
func (n *Network) Attach(u Uplink) error {
	n.uplink = u
	if !u.hasPacketSockets() {
		return nil
	}
	_, err := n.stack() // Neighbours expect answers before the guest has a socket.
	return err
}
