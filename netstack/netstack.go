// Package netstack is a sandbox's network: TCP and UDP over IPv4 and IPv6, and
// as much netlink as lists the interfaces. It is not an API.
//
// The protocols are those of gVisor's tcpip library. This package gives its
// endpoints Linux's addresses, options, errors and readiness. A network has
// only loopback, unless it is given an Uplink.
//
// Lock order: a socket's mu, the library's locks, a mailbox's mu; or a socket's mu,
// the budget's, an account's. The library notifies under its own locks, so no
// callback takes a socket's mu.
package netstack

import (
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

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

	uplink Uplink // set before the stack starts
}

// New returns a network, which costs nothing until its first Internet socket.
func New() *Network {
	n := &Network{budget: newBudget()}
	n.stack = sync.OnceValues(n.newStack)
	return n
}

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
