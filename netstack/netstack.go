// Package netstack is a sandbox's network: TCP and UDP over IPv4 and IPv6, and
// as much netlink as lists the interfaces. It is not an API.
//
// The protocols are those of gVisor's tcpip library. This package gives its
// endpoints Linux's addresses, options, errors and readiness. The only
// interface is loopback.
//
// Lock order: a socket's mu, the library's locks, a mailbox's mu; or a socket's mu,
// the budget's, an account's. The library notifies under its own locks, so no
// callback takes a socket's mu.
package netstack

import (
	"fmt"
	"math"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/link/loopback"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// Linux's default net.ipv4.ip_local_port_range and ip_unprivileged_port_start.
const (
	firstEphemeralPort    = 32768
	lastEphemeralPort     = 60999
	firstUnprivilegedPort = 1024
)

// A Network is one network namespace.
type Network struct {
	stack  func() (*stack.Stack, error)
	ports  netlinkPorts
	budget *budget
}

// New returns a network, which costs nothing until its first Internet socket.
func New() *Network { return &Network{stack: sync.OnceValues(newStack), budget: newBudget()} }

// Socket creates a socket of any family but AF_UNIX.
func (n *Network) Socket(kind socket.Kind) (socket.Socket, error) {
	switch kind.Family {
	case unix.AF_NETLINK:
		return newNetlinkSocket(&n.ports, n.budget, kind)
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
	return create(s, n.budget, kind)
}

func newStack() (*stack.Stack, error) {
	s := stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocol, udp.NewProtocol},
	})
	// Linux does not ration ICMP on loopback, and ECONNREFUSED for UDP depends on it.
	s.SetICMPLimit(math.MaxFloat64)
	// Loopback loses nothing, and RACK would arm a probe timer for every write.
	recovery := tcpip.TCPRecovery(0)
	for _, err := range []tcpip.Error{
		s.SetTransportProtocolOption(tcp.ProtocolNumber, &recovery),
		s.SetPortRange(firstEphemeralPort, lastEphemeralPort),
		addLoopback(s),
	} {
		if err != nil {
			return nil, fmt.Errorf("starting the network stack: %s", err)
		}
	}
	return s, nil
}

func addLoopback(s *stack.Stack) tcpip.Error {
	if err := s.CreateNICWithOptions(loopbackIndex, loopback.New(), stack.NICOptions{Name: loopbackName}); err != nil {
		return err
	}
	for _, prefix := range loopbackPrefixes() {
		address := tcpip.ProtocolAddress{
			Protocol:          header.IPv6ProtocolNumber,
			AddressWithPrefix: tcpip.AddressWithPrefix{Address: tcpip.AddrFromSlice(prefix.Addr().AsSlice()), PrefixLen: prefix.Bits()},
		}
		if prefix.Addr().Is4() {
			address.Protocol = header.IPv4ProtocolNumber
		}
		if err := s.AddProtocolAddress(loopbackIndex, address, stack.AddressProperties{}); err != nil {
			return err
		}
		s.AddRoute(tcpip.Route{Destination: address.AddressWithPrefix.Subnet(), NIC: loopbackIndex})
	}
	return nil
}
