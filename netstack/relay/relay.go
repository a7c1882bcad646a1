// Package relay stands between a guest's network stack and the broker. It is not
// an API.
//
// A second stack plays every other machine. It ends the guest's connections and
// datagrams, and the broker repeats them on host sockets. What the guest sends to
// an address of its own, at a port that it does not use, is the host's too; that
// is picked up in the guest's own stack.
//
// The library calls in on the sender's goroutine, with the sender's locks. So mu
// is never held across a call that sends a packet.
package relay

import (
	"errors"
	"math"
	"net/netip"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/redoubt-sandbox/redoubt/netstack/broker"
	"github.com/redoubt-sandbox/redoubt/netstack/link"
)

// A Relay serves one guest stack.
type Relay struct {
	client *broker.Client
	guest  *stack.Stack

	// These are set before the guest has a socket.
	world     *stack.Stack // nil until there is a Wire
	worldWire *link.Wire
	wires     map[netip.Addr]*link.Wire // by the guest's addresses

	// unsent counts the connections and UDP senders whose end the host has yet to hear of.
	unsent atomic.Int64

	mu        sync.Mutex
	listeners map[port][]*listener
	senders   map[sender]*broker.Flow
	failures  map[uint16]failure // by the guest's port
}

// New joins a stack that has no socket yet to a broker. local has the services at
// the stack's own addresses that the host may offer.
func New(guest *stack.Stack, client *broker.Client, local broker.Services) *Relay {
	r := &Relay{
		client: client, guest: guest, wires: map[netip.Addr]*link.Wire{},
		listeners: map[port][]*listener{}, senders: map[sender]*broker.Flow{}, failures: map[uint16]failure{},
	}
	r.intercept(guest, func(id stack.TransportEndpointID) bool {
		to := addrPort(id.LocalAddress, id.LocalPort)
		// A packet from a real link is no business of the broker's.
		return (local.Has(to) || r.wires[to.Addr()] != nil) && r.isGuests(address(id.RemoteAddress))
	})
	return r
}

// maxDials bounds the connections that wait for the host's answer, in each stack.
const maxDials = 4096

// intercept takes the packets that no socket of a stack does, if they are wanted.
func (r *Relay) intercept(s *stack.Stack, wanted func(stack.TransportEndpointID) bool) {
	forwarder := tcp.NewForwarder(s, 0, maxDials, r.dial)
	s.SetTransportProtocolHandler(tcp.ProtocolNumber, func(id stack.TransportEndpointID, pkt *stack.PacketBuffer) bool {
		return wanted(id) && forwarder.HandlePacket(id, pkt)
	})
	s.SetTransportProtocolHandler(udp.ProtocolNumber, func(id stack.TransportEndpointID, pkt *stack.PacketBuffer) bool {
		return wanted(id) && r.sendDatagram(addrPort(id.RemoteAddress, id.RemotePort), addrPort(id.LocalAddress, id.LocalPort), pkt)
	})
}

// Wire returns an interface for the guest that leads to the broker.
func (r *Relay) Wire(hardware [6]byte, mtu int, addresses []netip.Prefix) (*link.Wire, error) {
	if r.world == nil {
		if err := r.makeWorld(); err != nil {
			return nil, errors.New(err.String())
		}
	}
	wire := link.NewWire(hardware, mtu, r.leave)
	for _, a := range addresses {
		r.wires[a.Addr()] = wire
	}
	return wire, nil
}

const worldNIC = 1

func (r *Relay) makeWorld() tcpip.Error {
	r.world = stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	r.intercept(r.world, func(stack.TransportEndpointID) bool { return true })
	r.worldWire = link.NewWire([6]byte{}, math.MaxUint16, func(pkt *stack.PacketBuffer) {
		if wire := r.wires[address(pkt.Network().DestinationAddress())]; wire != nil {
			wire.Inject(pkt)
		}
	})
	r.world.SetRouteTable([]tcpip.Route{{Destination: header.IPv4EmptySubnet, NIC: worldNIC}, {Destination: header.IPv6EmptySubnet, NIC: worldNIC}})
	lossless := tcpip.TCPRecovery(0)
	for _, err := range []tcpip.Error{
		r.world.SetTransportProtocolOption(tcp.ProtocolNumber, &lossless),
		r.world.CreateNIC(worldNIC, r.worldWire),
		r.world.SetPromiscuousMode(worldNIC, true),
		r.world.SetSpoofing(worldNIC, true),
	} {
		if err != nil {
			return err
		}
	}
	return nil
}

// leave takes a packet from one of the guest's interfaces. The world's stack would
// answer a ping for any address, so it gets only TCP and UDP.
func (r *Relay) leave(pkt *stack.PacketBuffer) {
	if len(pkt.NetworkHeader().Slice()) == 0 {
		return
	}
	switch pkt.Network().TransportProtocol() {
	case tcp.ProtocolNumber, udp.ProtocolNumber:
		r.worldWire.Inject(pkt)
	case header.IPv6FragmentHeader:
		// The library counts the fragment header, which begins with the protocol, as the network's.
		if headers := pkt.NetworkHeader().Slice(); len(headers) > header.IPv6MinimumSize && headers[header.IPv6MinimumSize] == unix.IPPROTO_UDP {
			r.worldWire.Inject(pkt)
		}
	case header.ICMPv4ProtocolNumber, header.ICMPv6ProtocolNumber:
		r.sendPing(pkt)
	}
}

// isGuests reports whether an address is one of the guest's own.
func (r *Relay) isGuests(a netip.Addr) bool {
	return a.IsLoopback() || r.wires[a] != nil || r.guest.CheckLocalAddress(0, network(a), libraryAddress(a)) != 0
}

// stackOf returns the stack that speaks for an address, or nil.
func (r *Relay) stackOf(a netip.Addr) *stack.Stack {
	if r.isGuests(a) {
		return r.guest
	}
	return r.world
}

// Flushed reports whether the host has all that the guest sent, and knows that
// it will send no more.
func (r *Relay) Flushed() bool { return r.unsent.Load() == 0 }

func address(a tcpip.Address) netip.Addr {
	ip, _ := netip.AddrFromSlice(a.AsSlice())
	return ip.Unmap()
}

func addrPort(a tcpip.Address, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(address(a), port)
}

func libraryAddress(a netip.Addr) tcpip.Address { return tcpip.AddrFromSlice(a.AsSlice()) }

func fullAddress(a netip.AddrPort) tcpip.FullAddress {
	return tcpip.FullAddress{Addr: libraryAddress(a.Addr()), Port: a.Port()}
}

func network(a netip.Addr) tcpip.NetworkProtocolNumber {
	if a.Is4() {
		return ipv4.ProtocolNumber
	}
	return ipv6.ProtocolNumber
}
