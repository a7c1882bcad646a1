package netstack

import (
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// Interfaces implements socket.Network.
func (n *Network) Interfaces() []socket.Interface {
	lo := socket.Interface{
		Name: loopbackName, Index: loopbackIndex, HardwareType: unix.ARPHRD_LOOPBACK, Flags: loopbackFlags,
		MTU: loopbackMTU, QueueLength: loopbackQueueLength, Addresses: loopbackPrefixes(),
	}
	// A stack that cannot start has carried nothing.
	if s, err := n.stack(); err == nil {
		stats := s.NICInfo()[loopbackIndex].Stats
		lo.Received, lo.Sent = traffic(stats.Rx), traffic(stats.Tx)
	}
	return []socket.Interface{lo}
}

func traffic(stats tcpip.NICPacketStats) socket.Traffic {
	return socket.Traffic{Bytes: stats.Bytes.Value(), Packets: stats.Packets.Value()}
}
