package netstack

import (
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// A mockWire is the far end of a socket pair that stands for a packet socket.
type mockWire int

const (
	wireIndex       = 2
	offloadSize     = 10
	ownIP, routerIP = "192.0.2.2", "192.0.2.1"
)

func onMockWire(t *testing.T) (*Network, mockWire) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(pair[1]) }) // A link keeps its end for good.
	n := New()
	if err := n.Attach(Uplink{
		Links: []Link{{
			Name: "eth0", Index: wireIndex, MTU: 1500, HardwareAddress: [6]byte{2, 5: 2},
			Addresses:    []netip.Prefix{netip.MustParsePrefix(ownIP + "/24")},
			Neighbours:   []Neighbour{{netip.MustParseAddr(routerIP), [6]byte{2, 5: 1}}},
			PacketSocket: &PacketSocket{FD: platform.HostFD(pair[0]), MaxOffload: 1 << 15},
		}},
		Routes: []socket.Route{{Destination: netip.MustParsePrefix("192.0.2.0/24"), Interface: wireIndex}},
	}); err != nil {
		t.Fatal(err)
	}
	return n, mockWire(pair[1])
}

// sources returns those of the IPv4 packets that have left.
func (w mockWire) sources() (all []string) {
	for frame := make([]byte, 2048); ; {
		if _, err := unix.Read(int(w), frame); err != nil {
			return all
		}
		if header.Ethernet(frame[offloadSize:]).Type() == header.IPv4ProtocolNumber {
			all = append(all, header.IPv4(frame[offloadSize+header.EthernetMinimumSize:]).SourceAddress().String())
		}
	}
}

func TestAnOrdinarySocketCannotForgeItsSource(t *testing.T) {
	n, wire := onMockWire(t)
	n.tunables.firstPingGroup.Store(0)
	n.tunables.lastPingGroup.Store(1000)
	to, echo := addressOf(unix.AF_INET, routerIP, 9), []byte{8, 7: 0}
	steer := func(source string, index int32) []socket.Control {
		info := unix.Inet4Pktinfo{Spec_dst: netip.MustParseAddr(source).As4(), Ifindex: index}
		return []socket.Control{{Level: unix.SOL_IP, Type: unix.IP_PKTINFO, Data: socket.Encode(info)}}
	}
	bind := func(s socket.Socket, source string) { _ = s.Bind(nobody(), addressOf(unix.AF_INET, source, 0)) }
	send := func(s socket.Socket, m socket.Outgoing) { _, _ = s.Send(nobody(), echo, m) }
	// Each may fail. What matters is what leaves.
	ways := map[string]func(s socket.Socket, source string){
		"bind and send": func(s socket.Socket, source string) {
			bind(s, source)
			send(s, socket.Outgoing{To: to})
		},
		"bind and connect": func(s socket.Socket, source string) {
			bind(s, source)
			_ = s.Connect(nobody(), to)
			send(s, socket.Outgoing{})
		},
		"bind and choose the interface": func(s socket.Socket, source string) {
			bind(s, source)
			send(s, socket.Outgoing{To: to, Control: steer("0.0.0.0", wireIndex)})
		},
		"choose the source": func(s socket.Socket, source string) { send(s, socket.Outgoing{To: to, Control: steer(source, 0)}) },
	}
	for _, forwarding := range []bool{false, true} {
		st, _ := n.stack()
		st.SetForwardingDefaultAndAllNICs(header.IPv4ProtocolNumber, forwarding)
		for _, kind := range []socket.Kind{
			{Family: unix.AF_INET, Type: unix.SOCK_DGRAM}, {Family: unix.AF_INET, Type: unix.SOCK_STREAM},
			{Family: unix.AF_INET, Type: unix.SOCK_DGRAM, Protocol: unix.IPPROTO_ICMP},
		} {
			for _, source := range []string{ownIP, "192.0.2.7", "192.0.2.255", "192.0.2.0", "255.255.255.255", "224.0.0.1", "127.0.0.1", "127.1.2.3"} {
				for way, try := range ways {
					s, err := n.Socket(nobody(), kind)
					if err != nil {
						t.Fatal(err)
					}
					try(s, source)
					s.Close()
					left := wire.sources()
					if source == ownIP && len(left) == 0 && (kind.Type != unix.SOCK_STREAM || way == "bind and connect") {
						t.Errorf("%v, %s: nothing left from the interface's own address", kind, way)
					}
					for _, got := range left {
						if got != ownIP {
							t.Errorf("%v, %s, forwarding %v: a packet left from %s", kind, way, forwarding, got)
						}
					}
				}
			}
		}
	}
}
