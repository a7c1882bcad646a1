package netstack

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// maxPacketSockets bounds a network's packet sockets, each of which sees every frame.
const maxPacketSockets = 1024

// taps is a network's packet sockets.
type taps struct {
	mu      sync.Mutex                      // orders changes
	sockets atomic.Pointer[[]*packetSocket] // replaced, never changed
}

func (t *taps) all() []*packetSocket {
	if sockets := t.sockets.Load(); sockets != nil {
		return *sockets
	}
	return nil
}

func (t *taps) add(s *packetSocket) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	sockets := append(slices.Clip(t.all()), s)
	if len(sockets) > maxPacketSockets {
		return false
	}
	t.sockets.Store(&sockets)
	return true
}

func (t *taps) remove(s *packetSocket) {
	t.mu.Lock()
	defer t.mu.Unlock()
	sockets := slices.DeleteFunc(slices.Clone(t.all()), func(other *packetSocket) bool { return other == s })
	t.sockets.Store(&sockets)
}

// A tappedLink shows a link's frames to the packet sockets. The library's own way
// takes a lock for every packet, whether anyone listens or not.
type tappedLink struct {
	stack.LinkEndpoint
	stack.NetworkDispatcher
	taps  *taps
	index tcpip.NICID
}

func (n *Network) tapped(index tcpip.NICID, link stack.LinkEndpoint) stack.LinkEndpoint {
	return &tappedLink{LinkEndpoint: link, taps: &n.taps, index: index}
}

// Attach implements stack.LinkEndpoint.
func (l *tappedLink) Attach(dispatcher stack.NetworkDispatcher) {
	if dispatcher == nil {
		l.LinkEndpoint.Attach(nil)
		return
	}
	l.NetworkDispatcher = dispatcher
	l.LinkEndpoint.Attach(l)
}

// DeliverNetworkPacket implements stack.NetworkDispatcher.
func (l *tappedLink) DeliverNetworkPacket(protocol tcpip.NetworkProtocolNumber, pkt *stack.PacketBuffer) {
	if sockets := l.taps.all(); len(sockets) > 0 {
		l.show(sockets, protocol, pkt, false)
	}
	l.NetworkDispatcher.DeliverNetworkPacket(protocol, pkt)
}

// WritePackets implements stack.LinkEndpoint.
func (l *tappedLink) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	if sockets := l.taps.all(); len(sockets) > 0 {
		for _, pkt := range packets.AsSlice() {
			l.show(sockets, pkt.NetworkProtocolNumber, pkt, true)
		}
	}
	return l.LinkEndpoint.WritePackets(packets)
}

// GSOMaxSize implements stack.GSOEndpoint.
func (l *tappedLink) GSOMaxSize() uint32 {
	if offload, ok := l.LinkEndpoint.(stack.GSOEndpoint); ok {
		return offload.GSOMaxSize()
	}
	return 0
}

// SupportedGSO implements stack.GSOEndpoint.
func (l *tappedLink) SupportedGSO() stack.SupportedGSO {
	if offload, ok := l.LinkEndpoint.(stack.GSOEndpoint); ok {
		return offload.SupportedGSO()
	}
	return stack.GSONotSupported
}

func (l *tappedLink) show(sockets []*packetSocket, protocol tcpip.NetworkProtocolNumber, pkt *stack.PacketBuffer, outgoing bool) {
	view := stack.PayloadSince(pkt.LinkHeader())
	defer view.Release()
	frame := header.Ethernet(view.AsSlice())
	if len(pkt.LinkHeader().Slice()) == 0 { // On Linux even loopback has one.
		frame = slices.Concat(make([]byte, header.EthernetMinimumSize), frame)
		frame.Encode(&header.EthernetFields{Type: protocol})
	}
	link := unix.RawSockaddrLinklayer{Family: unix.AF_PACKET, Protocol: bits.ReverseBytes16(uint16(protocol)), Ifindex: int32(l.index), Hatype: unix.ARPHRD_ETHER}
	if link.Halen = uint8(copy(link.Addr[:], frame.SourceAddress())); l.index == loopbackIndex {
		link.Hatype = unix.ARPHRD_LOOPBACK
	}
	switch to := frame.DestinationAddress(); {
	case outgoing:
		link.Pkttype = unix.PACKET_OUTGOING
	case to == header.EthernetBroadcastAddress:
		link.Pkttype = unix.PACKET_BROADCAST
	case header.IsMulticastEthernetAddress(to):
		link.Pkttype = unix.PACKET_MULTICAST
	case to != header.UnspecifiedEthernetAddress && to != l.LinkAddress():
		link.Pkttype = unix.PACKET_OTHERHOST
	}
	for _, s := range sockets {
		s.capture(frame, link)
	}
}
