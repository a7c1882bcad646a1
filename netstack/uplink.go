package netstack

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/redoubt-sandbox/redoubt/netstack/broker"
	"github.com/redoubt-sandbox/redoubt/netstack/link"
	"github.com/redoubt-sandbox/redoubt/netstack/relay"
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// An Uplink joins a Network to the world. It is a copy of a host network
// namespace's settings, and the descriptors that carry the traffic.
type Uplink struct {
	Links  []Link
	Routes []socket.Route // those with lower metrics first

	// LoopbackAddresses are those that loopback has beyond the usual two.
	LoopbackAddresses []netip.Prefix

	// Broker, if not nil, carries all that no Link's packet socket does.
	Broker *Broker

	// Awaited, in an Uplink that is otherwise empty, says that another may replace it
	// before the guest runs.
	Awaited bool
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

	// Loopback has the host's loopback services that are worth asking for.
	Loopback broker.Services

	// Listens says that the broker is to be told of the guest's listening ports.
	Listens bool
}

func (u *Uplink) hasPacketSockets() bool {
	return slices.ContainsFunc(u.Links, func(l Link) bool { return l.PacketSocket != nil })
}

// Attach gives a network its uplink, before the network is first used.
func (n *Network) Attach(u Uplink) error {
	started := n.started.Load() // by a sysctl, if the guest has not run
	if started && !n.uplink.Awaited {
		return errors.New("the network is in use already")
	}
	if n.uplink, n.onWire = u, u.hasPacketSockets(); !started && !n.onWire {
		return nil
	}
	s, err := n.stack() // Neighbours expect answers before the guest has a socket.
	if err != nil || !started {
		return err
	}
	if n.onWire {
		s.SetICMPLimit(icmpRate)
		recovery := tcpip.TCPRACKLossDetection
		_ = s.SetTransportProtocolOption(tcp.ProtocolNumber, &recovery) // Any value is valid.
	}
	return n.addUplink(s)
}

// Offer is Attach for an uplink with no packet socket, to a network that has not been
// used. It costs nothing until the first Internet socket, which fails if open does.
func (n *Network) Offer(open func() (Uplink, error)) { n.offer = open }

// icmpRate is the library's own limit on ICMP errors in a second, and Linux's.
const icmpRate = 1000

// addUplink completes a new stack.
func (n *Network) addUplink(s *stack.Stack) error {
	u := &n.uplink
	if u.Broker != nil {
		n.relay = relay.New(s, broker.NewClient(u.Broker.FD), u.Broker.Loopback)
	}
	var ethernets []*link.Ethernet
	for _, l := range u.Links {
		var endpoint stack.LinkEndpoint
		var err error
		if l.PacketSocket != nil {
			ethernet := link.NewEthernet(l.PacketSocket.FD, l.HardwareAddress, l.MTU, l.PacketSocket.MaxOffload)
			endpoint, ethernets = ethernet, append(ethernets, ethernet)
		} else if endpoint, err = n.relay.Wire(l.HardwareAddress, l.MTU, l.Addresses); err != nil {
			return fmt.Errorf("join %s to the broker: %w", l.Name, err)
		}
		if err := addLink(s, l, n.tapped(tcpip.NICID(l.Index), endpoint)); err != nil {
			return fmt.Errorf("add the interface %s: %s", l.Name, err)
		}
	}
	n.ethernets.Store(&ethernets)
	if err := addAddresses(s, loopbackIndex, u.LoopbackAddresses); err != nil {
		return fmt.Errorf("add the addresses of %s: %s", loopbackName, err)
	}
	for _, r := range u.Routes {
		s.AddRoute(tcpip.Route{
			Destination: subnetOf(r.Destination), Gateway: fromNetIP(r.Gateway), SourceHint: fromNetIP(r.Source),
			NIC: tcpip.NICID(r.Interface), MTU: uint32(r.MTU),
		})
	}
	for _, ethernet := range ethernets {
		if err := ethernet.Start(); err != nil {
			return err
		}
	}
	return nil
}

func addLink(s *stack.Stack, l Link, endpoint stack.LinkEndpoint) tcpip.Error {
	nic := tcpip.NICID(l.Index)
	if err := s.CreateNICWithOptions(nic, endpoint, stack.NICOptions{Name: l.Name}); err != nil {
		return err
	}
	for _, n := range l.Neighbours {
		if err := s.AddStaticNeighbor(nic, protocolOf(n.Address), fromNetIP(n.Address), tcpip.LinkAddress(n.HardwareAddress[:])); err != nil {
			return err
		}
	}
	return addAddresses(s, nic, l.Addresses)
}

func addAddresses(s *stack.Stack, nic tcpip.NICID, addresses []netip.Prefix) tcpip.Error {
	for _, a := range addresses {
		switch err := s.AddProtocolAddress(nic, protocolAddress(a), stack.AddressProperties{}); err.(type) {
		case nil, *tcpip.ErrDuplicateAddress: // Linux allows one address with two prefixes.
		default:
			return err
		}
	}
	return nil
}
