package netstack

import (
	"math"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

func administrator() user {
	who := auth.New(0, 0)
	who.Effective = math.MaxUint64
	return user{credentials: who}
}

// plausibleBytes are more often an address or a small number than chance would make them.
func plausibleBytes() *rapid.Generator[[]byte] {
	return rapid.OneOf(rapid.SliceOfN(rapid.Byte(), 0, 64), rapid.SampledFrom([][]byte{
		{0, 0, 0, 0}, {1, 0, 0, 0}, {68, 0, 0, 0}, {127, 0, 0, 1}, {192, 0, 2, 0}, {224, 0, 0, 1, 127, 0, 0, 1}, {255, 255, 255, 255},
		make([]byte, 16), {15: 1}, {0xfe, 0x80, 15: 1}, {10: 0xff, 0xff, 127, 0, 0, 1}, {8, 0, 0, 0, 0, 0, 0, 0}, {128, 0, 0, 0, 0, 0, 0, 0},
	}))
}

func drawRoutingRequest(t *rapid.T) []byte {
	kind := rapid.Uint16Range(unix.RTM_NEWLINK, unix.RTM_GETRULE).Draw(t, "type")
	family := rapid.SampledFrom([]uint8{unix.AF_UNSPEC, unix.AF_INET, unix.AF_INET6}).Draw(t, "family")
	length := rapid.SampledFrom([]uint8{0, 8, 24, 32, 64, 128, 200}).Draw(t, "length")
	var body []byte
	switch {
	case kind < unix.RTM_NEWADDR:
		body = socket.Encode(unix.IfInfomsg{Index: loopbackIndex, Flags: uint32(length / 8 % 2), Change: unix.IFF_UP})
	case kind < unix.RTM_NEWROUTE:
		body = socket.Encode(unix.IfAddrmsg{Family: family, Prefixlen: length, Index: loopbackIndex})
	case kind < unix.RTM_NEWNEIGH:
		body = slices.Concat(socket.Encode(unix.RtMsg{Family: family, Dst_len: length}), attribute(unix.RTA_OIF, socket.Int(loopbackIndex)))
	default:
		body = socket.Encode(unix.NdMsg{Family: family, Ifindex: loopbackIndex, State: unix.NUD_PERMANENT})
	}
	for range rapid.IntRange(0, 2).Draw(t, "attributes") {
		body = append(body, attribute(rapid.Uint16Range(1, 8).Draw(t, "attribute"), plausibleBytes().Draw(t, "value"))...)
	}
	return netlinkMessage(unix.NlMsghdr{Type: kind, Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | unix.NLM_F_CREATE}, body)
}

// The network under test is in memory, and has only loopback.
func TestAnAdministratorIsAlwaysAnsweredAndLeavesNothingCharged(t *testing.T) {
	kinds := []socket.Kind{
		{Family: unix.AF_INET, Type: unix.SOCK_DGRAM}, {Family: unix.AF_INET6, Type: unix.SOCK_DGRAM},
		{Family: unix.AF_INET, Type: unix.SOCK_DGRAM, Protocol: unix.IPPROTO_ICMP}, {Family: unix.AF_INET6, Type: unix.SOCK_DGRAM, Protocol: unix.IPPROTO_ICMPV6},
		{Family: unix.AF_INET, Type: unix.SOCK_RAW, Protocol: unix.IPPROTO_ICMP}, {Family: unix.AF_INET6, Type: unix.SOCK_RAW, Protocol: unix.IPPROTO_ICMPV6},
		{Family: unix.AF_INET, Type: unix.SOCK_RAW, Protocol: unix.IPPROTO_RAW}, {Family: unix.AF_INET6, Type: unix.SOCK_RAW, Protocol: unix.IPPROTO_RAW},
		{Family: unix.AF_INET6, Type: unix.SOCK_RAW, Protocol: unix.IPPROTO_UDP}, {Family: unix.AF_PACKET, Type: unix.SOCK_DGRAM, Protocol: 0x300},
		{Family: unix.AF_NETLINK, Type: unix.SOCK_RAW},
	}
	addresses := []socket.Address{nil, socket.Encode(unix.RawSockaddrLinklayer{Family: unix.AF_PACKET, Ifindex: loopbackIndex, Protocol: 8})}
	for _, text := range []string{"0.0.0.0", "127.0.0.1", "192.0.2.1", "224.0.0.1", "255.255.255.255"} {
		addresses = append(addresses, addressOf(unix.AF_INET, text, 9))
	}
	for _, text := range []string{"::", "::1", "::ffff:127.0.0.1", "::ffff:0.0.0.0", "ff02::1", "fe80::1"} {
		addresses = append(addresses, addressOf(unix.AF_INET6, text, 9))
	}
	levels := rapid.SampledFrom([]int32{unix.SOL_IP, unix.SOL_IPV6, unix.SOL_RAW, unix.SOL_UDP, unix.SOL_ICMPV6})
	rapid.Check(t, func(t *rapid.T) {
		n, admin, buffer := New(), administrator(), make([]byte, 4096)
		defer n.Release()
		n.tunables.firstPingGroup.Store(0)
		var sockets []socket.Socket
		for _, kind := range kinds {
			s, err := n.Socket(admin, kind)
			if err != nil {
				t.Fatalf("%v: %v", kind, err)
			}
			s.Publish(s, socket.Identity{Inode: 1})
			sockets = append(sockets, s)
		}
		routing := sockets[len(sockets)-1]
		for range 200 {
			s, to := rapid.SampledFrom(sockets[:len(sockets)-1]).Draw(t, "socket"), rapid.SampledFrom(addresses).Draw(t, "address")
			o, data := socket.Option{Level: levels.Draw(t, "level"), Name: rapid.Int32Range(1, 70).Draw(t, "name")}, plausibleBytes().Draw(t, "data")
			// Any outcome but a panic will do for these.
			switch rapid.IntRange(0, 7).Draw(t, "action") {
			case 0:
				_, _ = s.Send(admin, data, socket.Outgoing{To: to})
			case 1:
				_, _ = s.Send(admin, data, socket.Outgoing{To: to, Control: []socket.Control{
					{Level: unix.SOL_IP, Type: unix.IP_PKTINFO, Data: socket.Encode(unix.Inet4Pktinfo{Ifindex: loopbackIndex})},
					{Level: unix.SOL_IPV6, Type: unix.IPV6_PKTINFO, Data: socket.Encode(unix.Inet6Pktinfo{Ifindex: loopbackIndex})},
				}})
			case 2:
				_ = s.SetOption(admin, o, data)
				_, _ = s.Option(admin, o)
			case 3:
				_ = s.Bind(admin, to)
			case 4:
				_ = s.Connect(admin, to)
			case 5:
				_, _ = s.Receive(buffer, unix.MSG_ERRQUEUE)
				_, _ = s.Receive(buffer, 0)
			default:
				if _, err := routing.Write(admin, drawRoutingRequest(t)); err != nil {
					t.Fatal(err)
				}
				var last unix.NlMsghdr
				for _, err := routing.Read(admin, buffer); err == nil; _, err = routing.Read(admin, buffer) {
					last, _ = socket.Decode[unix.NlMsghdr](buffer)
				}
				if last.Type != unix.NLMSG_ERROR {
					t.Fatalf("the last answer has type %d, and is no acknowledgement", last.Type)
				}
			}
		}
		n.Sockets()
		socket.RoutingTables(n)
		for _, s := range sockets {
			s.Close()
		}
		if used := n.budget.used.Load(); used != 0 {
			t.Fatalf("%d bytes are still charged", used)
		}
	})
}
