package network

import (
	"bytes"
	"fmt"
	"io"
	"net/netip"
	"os"

	"github.com/redoubt-sandbox/redoubt/netstack/broker"
)

// On a user-defined network, Docker's resolver listens on the namespace's loopback,
// behind a NAT rule there. The guest reaches it through the broker. It asks outside
// servers from sockets in the namespace, which get ports that netstack never picks.
const (
	firstResolverPort = 61000
	portRangeSetting  = "/proc/sys/net/ipv4/ip_local_port_range"
)

func resolverAddress() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 11}), broker.DNSPort)
}

// A resolver remembers the namespace's range of ports.
type resolver struct {
	setting   *os.File
	portRange []byte
}

// adoptResolver returns nil if this thread's namespace has none.
func adoptResolver() (*resolver, error) {
	sockets, err := os.ReadFile("/proc/thread-self/net/udp")
	if err != nil || !bytes.Contains(sockets, []byte(": 0B00007F:")) {
		return nil, err
	}
	r := new(resolver)
	if r.setting, err = os.OpenFile(portRangeSetting, os.O_RDWR, 0); err == nil {
		if r.portRange, err = io.ReadAll(r.setting); err == nil {
			_, err = r.setting.WriteAt(fmt.Appendf(nil, "%d 65535", firstResolverPort), 0)
		}
	}
	if err != nil {
		r.setting.Close()
		return nil, fmt.Errorf("set ports aside for the resolver at %s: %w", resolverAddress().Addr(), err)
	}
	return r, nil
}

func (r *resolver) restore() {
	_, _ = r.setting.WriteAt(r.portRange, 0) // Any range works.
	r.setting.Close()
}
