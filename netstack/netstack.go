// Package netstack is a sandbox's network: TCP, UDP, ping and raw sockets over IPv4
// and IPv6, packet sockets, and netlink. It is not an API.
//
// The protocols are those of gVisor's tcpip library. This package gives its
// endpoints Linux's addresses, options, errors and readiness. A network has
// only loopback, unless it is given an Uplink.
//
// Lock order: a socket's mu and sending, the library's locks, a mailbox's or a shortcut's mu;
// or a socket's mu, the budget's, an account's. The library notifies under its own locks, so no
// callback takes a socket's mu.
package netstack

import (
	"sync"
	"sync/atomic"

	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"github.com/redoubt-sandbox/redoubt/netstack/link"
	"github.com/redoubt-sandbox/redoubt/netstack/relay"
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
	core   *socket.Core
	ports  netlinkPorts
	budget *budget

	ended atomic.Bool // the stack may no longer start
	onEnd func()      // may be nil

	startsDown    bool // loopback does
	tunables      tunables
	configuration configuration
	conversations conversations
	errors        errorWatchers
	taps          taps
	rawTCP        atomic.Int32 // raw sockets that see TCP's packets

	shortcutCounters shortcutCounters // set as the stack starts

	uplink    Uplink                           // set before the stack starts
	offer     func() (Uplink, error)           // if not nil, sets it then
	ethernets atomic.Pointer[[]*link.Ethernet] // nil until they have started
	onWire    bool                             // it has packet sockets
	started   atomic.Bool                      // the stack has
	relay     *relay.Relay                     // set as it does, if there is a broker
}

// New returns a network, which costs nothing until its first Internet socket.
func New() *Network {
	n := &Network{core: socket.NewCore(), budget: newBudget()}
	n.tunables.setDefaults()
	n.stack = sync.OnceValues(n.newStack)
	return n
}

// Core returns what the network's sockets of all families share.
func (n *Network) Core() *socket.Core { return n.core }
