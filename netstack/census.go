package netstack

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// A censusEntry describes a socket. tcp is nil unless it is one of TCP that has a file.
type censusEntry struct {
	socket.Status
	tcp *tcpSocket
}

// Sockets implements socket.Tables.
func (n *Network) Sockets() []socket.Status {
	var all []socket.Status
	for _, entry := range n.census() {
		all = append(all, entry.Status)
	}
	return all
}

// census lists the sockets that Linux's tables would: those of TCP and UDP only
// once they have a port, and the connections that wait for accept or are closing.
func (n *Network) census() []censusEntry {
	var all []censusEntry
	seen, listeners := map[tcpip.Endpoint]bool{}, map[uint16][]int{}
	for _, s := range socket.Open[socket.Reporter](n.core) {
		entry := censusEntry{Status: s.Status()}
		if entry.tcp, _ = s.(*tcpSocket); entry.tcp != nil {
			seen[entry.tcp.endpoint()] = true
		}
		internet := entry.Family == unix.AF_INET || entry.Family == unix.AF_INET6
		if internet && entry.Local.Port() == 0 || entry.tcp != nil && entry.State == socket.Closed {
			continue
		}
		if entry.tcp != nil && entry.State == socket.Listening {
			listeners[entry.Local.Port()] = append(listeners[entry.Local.Port()], len(all))
		}
		all = append(all, entry)
	}
	if !n.started.Load() {
		return all
	}
	st, _ := n.stack() // It has started.
	for _, registered := range slices.Concat(st.RegisteredEndpoints(), st.CleanupEndpoints()) {
		ep, ok := registered.(*tcp.Endpoint)
		if !ok || seen[ep] {
			continue
		}
		seen[ep] = true
		status := socket.Status{Kind: socket.Kind{Family: unix.AF_INET, Type: unix.SOCK_STREAM, Protocol: unix.IPPROTO_TCP}}
		if ep.Info().(*stack.TransportEndpointInfo).NetProto == header.IPv6ProtocolNumber {
			status.Family = unix.AF_INET6
		}
		if describeConnection(ep, &status); status.State == socket.Closed || status.State == socket.Listening {
			continue
		}
		// Had its socket been closed, it would have left these states.
		if state := tcp.EndpointState(status.State); state == tcp.StateEstablished || state == tcp.StateCloseWait {
			for _, at := range listeners[status.Local.Port()] {
				if bound := all[at].Local.Addr(); all[at].Family == status.Family && (bound.IsUnspecified() || bound == status.Local.Addr()) {
					all[at].Unread++
					break
				}
			}
		}
		all = append(all, censusEntry{Status: status})
	}
	return all
}

// endOf returns an address as a socket of the given family shows it.
func endOf(family socket.Family, a tcpip.Address, port uint16) netip.AddrPort {
	ip := toNetIP(a)
	switch {
	case !ip.IsValid():
		ip = wildcardOf(uint8(family))
	case family == unix.AF_INET6:
		ip = netip.AddrFrom16(ip.As16())
	}
	return netip.AddrPortFrom(ip, port)
}

// describeConnection fills in what a TCP endpoint knows.
func describeConnection(ep tcpip.Endpoint, status *socket.Status) {
	id := ep.Info().(*stack.TransportEndpointInfo).ID
	status.Local, status.Remote = endOf(status.Family, id.LocalAddress, id.LocalPort), endOf(status.Family, id.RemoteAddress, id.RemotePort)
	status.State = stateOf(ep)
	status.Unread, _ = ep.GetSockOptInt(tcpip.ReceiveQueueSizeOption) // A listener has none.
	status.Unsent = sendStateOf(ep).unacknowledged
	ops := ep.SocketOptions()
	status.ReceiveBuffer, status.SendBuffer = int(ops.GetReceiveBufferSize()), int(ops.GetSendBufferSize())
}

// stateOf relies on the library's numbering the states that Linux has as Linux does.
func stateOf(ep tcpip.Endpoint) socket.State {
	switch state := tcp.EndpointState(ep.State()); {
	case state == tcp.StateConnecting:
		return socket.State(tcp.StateSynSent)
	case isUnused(state) || state == tcp.StateError:
		return socket.Closed
	default:
		return socket.State(state)
	}
}
