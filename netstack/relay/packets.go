package relay

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/checksum"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"github.com/redoubt-sandbox/redoubt/netstack/broker"
)

// sum is the checksum of a packet whose own is still 0, with its pseudo-header.
func sum(protocol tcpip.TransportProtocolNumber, from, to netip.Addr, packet []byte) uint16 {
	var pseudo uint16
	if protocol != header.ICMPv4ProtocolNumber {
		pseudo = header.PseudoHeaderChecksum(protocol, libraryAddress(from), libraryAddress(to), uint16(len(packet)))
	}
	return ^checksum.Checksum(packet, pseudo)
}

func datagram(from, to netip.AddrPort, payload []byte) []byte {
	d := header.UDP(slices.Concat(make([]byte, header.UDPMinimumSize), payload))
	d.Encode(&header.UDPFields{SrcPort: from.Port(), DstPort: to.Port(), Length: uint16(len(d))})
	if d.SetChecksum(sum(header.UDPProtocolNumber, from.Addr(), to.Addr(), d)); d.Checksum() == 0 {
		d.SetChecksum(0xffff) // 0 would mean none
	}
	return d
}

// The fields that both versions of ICMP have in the same places.
const (
	icmpType, icmpChecksum, icmpIdentifier = 0, 2, 4
	icmpSize                               = 8
)

func (r *Relay) transmitICMP(from, to netip.Addr, message []byte) {
	protocol := header.ICMPv6ProtocolNumber
	if to.Is4() {
		protocol = header.ICMPv4ProtocolNumber
	}
	binary.BigEndian.PutUint16(message[icmpChecksum:], 0)
	binary.BigEndian.PutUint16(message[icmpChecksum:], sum(protocol, from, to, message))
	r.transmit(from, to, protocol, message)
}

// reportClosedPort tells the guest that nothing listens where it sent a datagram.
func (r *Relay) reportClosedPort(closed, guest netip.AddrPort) {
	if !closed.IsValid() || !guest.IsValid() || closed.Addr().Is4() != guest.Addr().Is4() {
		return
	}
	from, to := libraryAddress(guest.Addr()), libraryAddress(closed.Addr())
	report := []byte{byte(header.ICMPv6DstUnreachable), byte(header.ICMPv6PortUnreachable), icmpSize - 1: 0}
	var quoted []byte
	if guest.Addr().Is4() {
		report[0], report[1] = byte(header.ICMPv4DstUnreachable), byte(header.ICMPv4PortUnreachable)
		quoted = make([]byte, header.IPv4MinimumSize)
		header.IPv4(quoted).Encode(&header.IPv4Fields{
			TotalLength: header.IPv4MinimumSize + header.UDPMinimumSize, Protocol: uint8(header.UDPProtocolNumber), SrcAddr: from, DstAddr: to,
		})
	} else {
		quoted = make([]byte, header.IPv6MinimumSize)
		header.IPv6(quoted).Encode(&header.IPv6Fields{PayloadLength: header.UDPMinimumSize, TransportProtocol: header.UDPProtocolNumber, SrcAddr: from, DstAddr: to})
	}
	r.transmitICMP(closed.Addr(), guest.Addr(), slices.Concat(report, quoted, datagram(guest, closed, nil)))
}

// sendPing passes on an echo request. Other ICMP has no host socket to go to.
func (r *Relay) sendPing(pkt *stack.PacketBuffer) {
	request := byte(header.ICMPv6EchoRequest)
	if pkt.NetworkProtocolNumber == header.IPv4ProtocolNumber {
		if ip := header.IPv4(pkt.NetworkHeader().Slice()); ip.More() || ip.FragmentOffset() != 0 {
			return
		}
		request = byte(header.ICMPv4Echo)
	}
	message := slices.Concat(pkt.TransportHeader().Slice(), pkt.Data().AsRange().ToSlice())
	if len(message) < icmpSize || message[icmpType] != request {
		return
	}
	from := addrPort(pkt.Network().SourceAddress(), binary.BigEndian.Uint16(message[icmpIdentifier:]))
	flow := r.flowFrom(sender{broker.Ping, from}, func(m broker.Message) {
		if m.Kind == broker.Data && len(m.Payload) >= icmpSize {
			// The host chose an identifier of its own.
			binary.BigEndian.PutUint16(m.Payload[icmpIdentifier:], from.Port())
			r.transmitICMP(m.Remote.Addr(), from.Addr(), m.Payload)
		}
	})
	if flow != nil {
		flow.Offer(broker.Message{Kind: broker.Data, Remote: addrPort(pkt.Network().DestinationAddress(), 0), Payload: message})
	}
}
