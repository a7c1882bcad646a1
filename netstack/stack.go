package netstack

import (
	"fmt"
	"math"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/network/arp"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv4"
	"gvisor.dev/gvisor/pkg/tcpip/network/ipv6"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/icmp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/raw"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/redoubt-sandbox/redoubt/internal/procs"
)

// newStack starts the library. Its defaults for TCP suit a real link: SACK, RACK,
// and buffers that grow from 1 MiB to 4.
func (n *Network) newStack() (*stack.Stack, error) {
	if n.ended.Load() {
		return nil, unix.ENODEV
	}
	if n.offer != nil {
		var err error
		if n.uplink, err = n.offer(); err != nil {
			return nil, fmt.Errorf("receive the network: %w", err)
		}
	}
	procs.Grow() // The library starts a goroutine for each.
	s := stack.New(stack.Options{
		NetworkProtocols:   []stack.NetworkProtocolFactory{ipv4.NewProtocol, ipv6.NewProtocol, arp.NewProtocol},
		TransportProtocols: []stack.TransportProtocolFactory{tcp.NewProtocolCUBIC, udp.NewProtocol, icmp.NewProtocol4, icmp.NewProtocol6},
		RawFactory:         raw.EndpointFactory{},
		NUDConfigs:         stack.DefaultNUDConfigurations(),
		HandleLocal:        len(n.uplink.Links) > 0 || n.uplink.Awaited,
	})
	if !n.onWire {
		// Linux does not ration ICMP on loopback, and ECONNREFUSED for UDP depends on it.
		s.SetICMPLimit(math.MaxFloat64)
		// Nothing is lost within the Sentry, and RACK would arm a probe timer for every write.
		recovery := tcpip.TCPRecovery(0)
		_ = s.SetTransportProtocolOption(tcp.ProtocolNumber, &recovery) // Any value is valid.
	}
	for _, err := range []tcpip.Error{s.SetPortRange(firstEphemeralPort, lastEphemeralPort), n.addLoopback(s)} {
		if err != nil {
			return nil, fmt.Errorf("starting the network stack: %s", err)
		}
	}
	if err := n.addUplink(s); err != nil {
		return nil, err
	}
	n.shortcutCounters = shortcutCounters{s.NICInfo()[loopbackIndex].Stats, s.Stats().TCP}
	n.budget.crowd.join(s)
	n.started.Store(true)
	return s, nil
}
