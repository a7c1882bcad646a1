package relay

import (
	"net/netip"
	"time"

	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/udp"

	"github.com/redoubt-sandbox/redoubt/netstack/broker"
)

// A sender is an unpublished UDP port of the guest's, or the identifier of its pings.
type sender struct {
	protocol broker.Protocol
	from     netip.AddrPort
}

// senderLife is how long a sender's host socket outlives its last datagram.
const senderLife = 3 * time.Minute

// flowFrom returns the flow that carries a sender's datagrams, or nil.
func (r *Relay) flowFrom(s sender, handle func(broker.Message)) *broker.Flow {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, l := range r.listeners[port{s.protocol, s.from.Port()}] {
		if l.covers(s.from.Addr()) {
			return l.flow
		}
	}
	flow := r.senders[s]
	if flow == nil {
		var err error
		if flow, err = r.client.Open(s.protocol, s.from.Addr()); err != nil {
			return nil
		}
		r.senders[s] = flow
		if s.protocol == broker.UDP {
			r.unsent.Add(1)
		}
		go func() {
			_ = flow.Receive(func(m broker.Message) error {
				flow.SetDeadline(time.Now().Add(senderLife))
				handle(m)
				return nil
			})
			r.forget(s, flow)
		}()
	}
	flow.SetDeadline(time.Now().Add(senderLife))
	return flow
}

func (r *Relay) forget(s sender, flow *broker.Flow) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.senders[s] == flow {
		delete(r.senders, s)
	}
	flow.Close()
	if s.protocol == broker.UDP {
		r.unsent.Add(-1)
	}
}

// Closed frees the host sockets of a UDP port that the guest has let go of.
func (r *Relay) Closed(number uint16) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for s, flow := range r.senders {
		if s.protocol == broker.UDP && s.from.Port() == number {
			delete(r.senders, s)
			go flow.End()
		}
	}
}

// sendDatagram passes on what the guest sent, and reports whether it could.
func (r *Relay) sendDatagram(from, to netip.AddrPort, pkt *stack.PacketBuffer) bool {
	// An answer that finds its socket closed must not go back to the host.
	if !r.guestHasSocket(to, from) {
		return true
	}
	flow := r.flowFrom(sender{broker.UDP, from}, func(m broker.Message) { r.receiveDatagram(m, from) })
	if flow != nil {
		flow.Offer(broker.Message{Kind: broker.Data, Remote: to, Local: from, Payload: pkt.Data().AsRange().ToSlice()})
	}
	return flow != nil
}

// guestHasSocket reports whether a datagram would find a socket of the guest's.
func (r *Relay) guestHasSocket(from, to netip.AddrPort) bool {
	id := stack.TransportEndpointID{
		LocalAddress: libraryAddress(to.Addr()), LocalPort: to.Port(),
		RemoteAddress: libraryAddress(from.Addr()), RemotePort: from.Port(),
	}
	return !r.isGuests(from.Addr()) || r.guest.FindTransportEndpoint(network(to.Addr()), udp.ProtocolNumber, id, 0) != nil
}

// receiveDatagram gives the guest what the broker has for one of its ports.
func (r *Relay) receiveDatagram(m broker.Message, to netip.AddrPort) {
	switch {
	case m.Kind == broker.Data && r.guestHasSocket(m.Remote, to):
		r.transmit(m.Remote.Addr(), to.Addr(), udp.ProtocolNumber, datagram(m.Remote, to, m.Payload))
	case m.Kind == broker.Refused:
		r.reportClosedPort(m.Remote, to)
	}
}

// transmit sends the guest a packet from any address.
func (r *Relay) transmit(from, to netip.Addr, protocol tcpip.TransportProtocolNumber, packet []byte) {
	s := r.stackOf(from)
	if s == nil || !from.IsValid() || !to.IsValid() || from.Is4() != to.Is4() {
		return
	}
	route, err := s.FindRoute(0, libraryAddress(from), libraryAddress(to), network(to), false)
	if err != nil {
		return
	}
	defer route.Release()
	pkt := stack.NewPacketBuffer(stack.PacketBufferOptions{ReserveHeaderBytes: int(route.MaxHeaderLength()), Payload: buffer.MakeWithData(packet)})
	defer pkt.DecRef()
	_ = route.WritePacket(stack.NetworkHeaderParams{Protocol: protocol, TTL: route.DefaultTTL()}, pkt) // A datagram may be lost.
}
