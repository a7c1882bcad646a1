package netstack

import (
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/redoubt-sandbox/redoubt/netstack/broker"
	"github.com/redoubt-sandbox/redoubt/netstack/link"
)

// This file has what a socket does differently in a network that has an uplink.

// isLocal reports whether an address is one of a stack's own. The wildcard is.
func isLocal(s *stack.Stack, a tcpip.Address) bool {
	ip := toNetIP(a).Unmap()
	return !ip.IsValid() || ip.IsLoopback() || s.CheckLocalAddress(0, protocolOf(ip), fromNetIP(ip)) != 0
}

// staysInside reports whether a peer has one of the network's own addresses.
func (s *tcpSocket) staysInside(peer tcpip.Address) bool {
	return len(s.network.uplink.Links) == 0 || isLocal(s.stack, peer)
}

// tuneReceiveBuffer lets the window grow with the product of a real link's
// bandwidth and delay.
func (s *tcpSocket) tuneReceiveBuffer(ep tcpip.Endpoint, read int) {
	if read >= smallRead && len(s.network.uplink.Links) > 0 {
		ep.ModerateRecvBuf(read)
	}
}

// smallRead is too little to come from a reader whom the window holds back.
const smallRead = 1024

// connectionError is errnoOf for what ended a connection. When the broker could
// not dial, netstack saw a refusal, and the guest is told the host's own error.
func (s *tcpSocket) connectionError(err tcpip.Error) unix.Errno {
	switch err.(type) {
	case *tcpip.ErrConnectionRefused:
		if s.network.relay != nil {
			return s.network.relay.Refusal(s.endpoint().Info().(*stack.TransportEndpointInfo).ID)
		}
	case *tcpip.ErrHostUnreachable: // There was a route, but no neighbour at its end.
		return unix.EHOSTUNREACH
	}
	return errnoOf(err)
}

// publish has the broker listen at the socket's address, if it listens at all. The
// caller holds mu.
func (s *inetSocket) publish(local tcpip.FullAddress) (err error) {
	if s.network.relay == nil || !s.network.uplink.Broker.Listens {
		return nil
	}
	protocol := broker.TCP
	if s.isUDP() {
		protocol = broker.UDP
	}
	address := toNetIP(local.Addr).Unmap()
	if !address.IsValid() {
		if address = netip.IPv4Unspecified(); s.family() == unix.AF_INET6 {
			address = netip.IPv6Unspecified()
		}
	}
	onlyIPv6 := address.Is6() && s.endpoint().SocketOptions().GetV6Only()
	s.withdrawPort, err = s.network.relay.Publish(protocol, netip.AddrPortFrom(address, local.Port), onlyIPv6)
	if err == unix.EAFNOSUPPORT && address.IsUnspecified() && !onlyIPv6 { // The host has no IPv6.
		s.withdrawPort, err = s.network.relay.Publish(protocol, netip.AddrPortFrom(netip.IPv4Unspecified(), local.Port), false)
	}
	return err
}

// unpublish frees what the broker holds for a socket that had a port.
func (s *inetSocket) unpublish(port uint16) {
	if s.withdrawPort != nil {
		s.withdrawPort()
		s.withdrawPort = nil
	}
	if s.network.relay != nil && port != 0 && s.isUDP() {
		s.network.relay.Closed(port)
	}
}

// bindPublished binds a datagram socket, on the host too if UDP is published there.
func (s *inetSocket) bindPublished(local tcpip.FullAddress) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.isUDP() || s.local().Port != 0 {
		return translate(s.endpoint().Bind(local))
	}
	// The library cannot unbind, so the host is asked first.
	if local.Port != 0 {
		if err := s.publish(local); err != nil {
			return err
		}
	}
	if err := s.endpoint().Bind(local); err != nil {
		s.unpublish(0)
		return translate(err)
	}
	if local.Port == 0 {
		_ = s.publish(s.local()) // If the host uses that port, the socket can still ask and be answered.
	}
	return nil
}

// flushTime bounds the wait for a peer that takes no more.
const flushTime = 2 * time.Second

func (n *Network) backlogged() bool {
	ethernets := n.ethernets.Load()
	return ethernets != nil && slices.ContainsFunc(*ethernets, (*link.Ethernet).Backlogged)
}

// Flush waits until what closed sockets were given has left the Sentry, which is
// about to end. Linux would go on sending it.
func (n *Network) Flush() {
	if !n.started.Load() || n.relay == nil && len(n.uplink.Links) == 0 {
		return
	}
	s, _ := n.stack() // It has started.
	sending := func(e stack.TransportEndpoint) bool {
		ep, isTCP := e.(*tcp.Endpoint)
		if !isTCP {
			return false
		}
		// A connection leaves these states as its last segment is sent.
		state := ep.EndpointState()
		peer, err := ep.GetRemoteAddress()
		return (state == tcp.StateEstablished || state == tcp.StateCloseWait) && err == nil && !isLocal(s, peer.Addr)
	}
	deadline := time.Now().Add(flushTime)
	for pause := 50 * time.Microsecond; time.Now().Before(deadline); pause = min(2*pause, 10*time.Millisecond) {
		if (n.relay == nil || n.relay.Flushed()) && !slices.ContainsFunc(s.RegisteredEndpoints(), sending) && !n.backlogged() {
			return
		}
		time.Sleep(pause)
	}
}
