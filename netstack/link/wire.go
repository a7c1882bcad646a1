package link

import (
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
)

// A Wire is an interface whose packets stay in the Sentry. So they need no frame
// and no checksum, and TCP's need not be cut to the MTU.
type Wire struct {
	device
	carry func(*stack.PacketBuffer)
}

// NewWire returns an interface that lends each outgoing packet to carry.
func NewWire(address [6]byte, mtu int, carry func(*stack.PacketBuffer)) *Wire {
	w := &Wire{carry: carry}
	w.init(address, mtu)
	return w
}

// Inject makes a packet that left another Wire arrive at this one.
func (w *Wire) Inject(sent *stack.PacketBuffer) {
	pkt := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: sent.ToBuffer()})
	w.deliver(sent.NetworkProtocolNumber, pkt)
	pkt.DecRef()
}

// WritePackets implements stack.LinkEndpoint.
func (w *Wire) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	for _, pkt := range packets.AsSlice() {
		w.carry(pkt)
	}
	return packets.Len(), nil
}

// Capabilities implements stack.LinkEndpoint.
func (*Wire) Capabilities() stack.LinkEndpointCapabilities {
	return stack.CapabilityRXChecksumOffload | stack.CapabilityTXChecksumOffload
}

// GSOMaxSize implements stack.GSOEndpoint.
func (*Wire) GSOMaxSize() uint32 { return maxOffload }

// MaxHeaderLength implements stack.LinkEndpoint.
func (*Wire) MaxHeaderLength() uint16 { return 0 }

// ARPHardwareType implements stack.LinkEndpoint.
func (*Wire) ARPHardwareType() header.ARPHardwareType { return header.ARPHardwareNone }

// AddHeader implements stack.LinkEndpoint.
func (*Wire) AddHeader(*stack.PacketBuffer) {}

// ParseHeader implements stack.LinkEndpoint.
func (*Wire) ParseHeader(*stack.PacketBuffer) bool { return true }
