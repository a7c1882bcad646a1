package netstack

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"pgregory.net/rapid"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

const servedPort = 7

// drawPacket returns one that is sound enough to get past the first checks.
func drawPacket(t *rapid.T, depth int) (uint16, []byte) {
	pick := func(texts ...string) tcpip.Address {
		return fromNetIP(netip.MustParseAddr(rapid.SampledFrom(texts).Draw(t, "address")))
	}
	protocol := rapid.SampledFrom([]uint8{
		unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6, unix.IPPROTO_IGMP, unix.IPPROTO_HOPOPTS, unix.IPPROTO_FRAGMENT,
	}).Draw(t, "protocol")
	body := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 0, 0, 1, 2, 4, 8, 0x10, 0x12, 0x50, 0x60, 0xff}), 0, 48).Draw(t, "body")
	sumAt := -1
	switch protocol {
	case unix.IPPROTO_TCP, unix.IPPROTO_UDP:
		body = slices.Concat([]byte{0, servedPort, 0, servedPort}, body)
		if protocol == unix.IPPROTO_UDP {
			body = slices.Insert(body, 4, 0, byte(len(body)+4), 0, 0)
		} else if len(body) >= header.TCPMinimumSize {
			body[header.TCPDataOffset] = byte(len(body)/4) << 4
		}
	case unix.IPPROTO_ICMP, unix.IPPROTO_ICMPV6:
		kind := rapid.SampledFrom([]byte{0, 1, 2, 3, 4, 8, 11, 12, 128, 129, 130, 133, 134, 135, 136}).Draw(t, "type")
		start := []byte{kind, rapid.ByteRange(0, 5).Draw(t, "code"), 7: rapid.Byte().Draw(t, "MTU")}
		if depth > 0 && rapid.Bool().Draw(t, "quotes") {
			_, body = drawPacket(t, depth-1)
		}
		body, sumAt = append(start, body...), 2
	}
	switch rapid.SampledFrom([]uint16{unix.ETH_P_IP, unix.ETH_P_IPV6, unix.ETH_P_ARP}).Draw(t, "network") {
	case unix.ETH_P_IP:
		addresses := []string{"127.0.0.1", "127.0.0.2", "192.0.2.1", "224.0.0.1", "255.255.255.255", "0.0.0.0"}
		ip := make(header.IPv4, header.IPv4MinimumSize)
		ip.Encode(&header.IPv4Fields{
			TotalLength: uint16(len(ip) + len(body)), TTL: rapid.SampledFrom([]uint8{1, 255}).Draw(t, "TTL"), Protocol: protocol,
			Flags: rapid.Uint8Range(0, 2).Draw(t, "flags"), SrcAddr: pick(addresses...), DstAddr: pick(addresses...),
		})
		if ip.SetChecksum(^ip.CalculateChecksum()); sumAt >= 0 {
			checksum.Put(body[sumAt:], ^checksum.Checksum(body, 0))
		}
		return unix.ETH_P_IP, append(ip, body...)
	case unix.ETH_P_IPV6:
		addresses := []string{"::1", "2001:db8::1", "fe80::1", "ff02::1", "::", "::ffff:127.0.0.1"}
		ip := make(header.IPv6, header.IPv6MinimumSize)
		ip.Encode(&header.IPv6Fields{
			PayloadLength: uint16(len(body)), TransportProtocol: tcpip.TransportProtocolNumber(protocol), HopLimit: 255,
			SrcAddr: pick(addresses...), DstAddr: pick(addresses...),
		})
		if sumAt >= 0 {
			pseudo := header.PseudoHeaderChecksum(header.ICMPv6ProtocolNumber, ip.SourceAddress(), ip.DestinationAddress(), uint16(len(body)))
			checksum.Put(body[sumAt:], ^checksum.Checksum(body, pseudo))
		}
		return unix.ETH_P_IPV6, append(ip, body...)
	}
	arp := make(header.ARP, header.ARPSize)
	arp.SetIPv4OverEthernet()
	binary.BigEndian.PutUint16(arp[6:], rapid.Uint16Range(1, 2).Draw(t, "operation"))
	copy(arp.ProtocolAddressTarget(), []byte{127, 0, 0, 1})
	return unix.ETH_P_ARP, arp
}

// Any user can own a network, through a user namespace. This one is in memory.
func TestForgedFramesLeaveANetworkAbleToEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n, admin := New(), administrator()
		var sockets []socket.Socket
		open := func(family socket.Family, kind socket.Type, protocol socket.Protocol) socket.Socket {
			s, err := n.Socket(admin, socket.Kind{Family: family, Type: kind, Protocol: protocol})
			if err != nil {
				t.Fatal(err)
			}
			s.Publish(s, socket.Identity{Inode: 1})
			sockets = append(sockets, s)
			return s
		}
		// Any outcome but a panic or a hang will do for the calls that follow.
		for _, s := range []socket.Socket{
			open(unix.AF_INET6, unix.SOCK_STREAM, 0), open(unix.AF_INET6, unix.SOCK_DGRAM, 0),
			open(unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_ICMP), open(unix.AF_INET6, unix.SOCK_RAW, unix.IPPROTO_ICMPV6),
			open(unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_TCP), open(unix.AF_INET6, unix.SOCK_RAW, unix.IPPROTO_UDP),
		} {
			_ = s.SetOption(admin, socket.Option{Level: unix.SOL_IP, Name: unix.IP_RECVERR}, socket.Bool(true))
			_ = s.SetOption(admin, socket.Option{Level: unix.SOL_IPV6, Name: unix.IPV6_RECVERR}, socket.Bool(true))
			_ = s.SetOption(admin, socket.Option{Level: unix.SOL_RAW, Name: icmpFilter}, socket.Int(1))
			_ = s.Bind(admin, addressOf(unix.AF_INET6, "::", servedPort))
			_ = s.Listen(admin, 4)
		}
		st, _ := n.stack()
		if rapid.Bool().Draw(t, "forwards") {
			st.SetForwardingDefaultAndAllNICs(header.IPv4ProtocolNumber, true)
			st.SetForwardingDefaultAndAllNICs(header.IPv6ProtocolNumber, true)
		}
		for _, everywhere := range []string{"0.0.0.0/0", "::/0"} {
			_ = n.addRoute(socket.Route{Destination: netip.MustParsePrefix(everywhere), Interface: loopbackIndex}, routeRule{create: true})
		}
		wire, client := open(unix.AF_PACKET, unix.SOCK_DGRAM, 0x300), open(unix.AF_INET6, unix.SOCK_STREAM, 0)
		for range 100 {
			switch rapid.IntRange(0, 19).Draw(t, "action") {
			case 19:
				_ = n.setMTU(loopbackIndex, rapid.SampledFrom([]int{68, 100, 1280, loopbackMTU}).Draw(t, "MTU"))
				_ = n.addAddress(loopbackIndex, netip.MustParsePrefix("::1/128"), true)
			case 18:
				_ = client.Connect(admin, addressOf(unix.AF_INET6, rapid.SampledFrom([]string{"::1", "::ffff:127.0.0.1"}).Draw(t, "peer"), servedPort))
				_, _ = client.Write(admin, make([]byte, 2000))
			case 17:
				n.Sockets()
			default:
				protocol, packet := drawPacket(t, 1)
				to := unix.RawSockaddrLinklayer{Family: unix.AF_PACKET, Ifindex: loopbackIndex, Protocol: bits.ReverseBytes16(protocol)}
				_, _ = wire.Send(admin, packet, socket.Outgoing{To: socket.Encode(to)})
			}
		}
		gone := released(n)
		for _, s := range sockets {
			s.Close()
		}
		<-gone
		if used := n.budget.used.Load(); used != 0 {
			t.Fatalf("%d bytes are still charged", used)
		}
	})
}
