package netstack

import (
	"cmp"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// inetSocket is what all Internet sockets share.
type inetSocket struct {
	socket.Base
	network *Network
	stack   *stack.Stack

	// shut is the directions that shutdown has closed.
	shut atomic.Uint32

	// mu orders changes of state and of options. The data path of TCP does without it.
	mu      sync.Mutex
	current atomic.Pointer[tcpip.Endpoint]
	// options has the integer options that the guest set, other than SOL_SOCKET's.
	options map[socket.Option]int32
	device  int32 // SO_BINDTOIFINDEX
	// sendBufferSet and receiveBufferSet end the library's own tuning of each.
	sendBufferSet, receiveBufferSet bool
	// withdrawPort is set while the broker has published the socket's port.
	withdrawPort func()
}

func (s *inetSocket) endpoint() tcpip.Endpoint { return *s.current.Load() }

func (s *inetSocket) family() socket.Family { return s.Kind().Family }

func (s *inetSocket) isRaw() bool { return s.Kind().Type == unix.SOCK_RAW }

func (s *inetSocket) isUDP() bool { return !s.isRaw() && s.Kind().Protocol == unix.IPPROTO_UDP }

func (s *inetSocket) isShut(d socket.Directions) bool {
	return socket.Directions(s.shut.Load())&d == d
}

func (s *inetSocket) newEndpoint(queue *waiter.Queue) (tcpip.Endpoint, error) {
	network := header.IPv4ProtocolNumber
	if s.family() == unix.AF_INET6 {
		network = header.IPv6ProtocolNumber
	}
	transport := tcpip.TransportProtocolNumber(s.Kind().Protocol)
	if s.isRaw() {
		ep, err := s.stack.NewRawEndpoint(transport, network, queue, transport != unix.IPPROTO_RAW)
		return ep, translate(err)
	}
	ep, err := s.stack.NewEndpoint(transport, network, queue)
	return ep, translate(err)
}

// Close implements vfs.FileOps.
func (s *inetSocket) Close() {
	s.Withdraw()
	port := s.local().Port
	s.endpoint().Close()
	s.unpublish(port)
}

// parseLocal decodes and checks the argument of bind.
func (s *inetSocket) parseLocal(c vfs.Caller, local socket.Address) (tcpip.FullAddress, error) {
	// Linux takes AF_UNSPEC with the wildcard for AF_INET.
	if s.family() == unix.AF_INET && local.Family() == unix.AF_UNSPEC && len(local) >= unix.SizeofSockaddrInet4 &&
		[4]byte(local[4:8]) == [4]byte{} {
		local = append(socket.Address{unix.AF_INET, 0}, local[2:]...)
	}
	full, err := parseAddress(s.family(), local)
	switch {
	case err != nil:
		return full, err
	case s.excludes(full.Addr):
		return full, unix.EINVAL
	case s.Kind().Type != unix.SOCK_STREAM && !s.isUDP(): // It has no ports.
	case full.Port != 0 && int32(full.Port) < s.network.tunables.firstUnprivilegedPort.Load() && !s.Core().Allows(c, unix.CAP_NET_BIND_SERVICE):
		return full, unix.EACCES
	}
	return full, nil
}

// excludes reports whether IPV6_V6ONLY rules an address out.
func (s *inetSocket) excludes(a tcpip.Address) bool {
	return isIPv4(a) && s.endpoint().SocketOptions().GetV6Only()
}

func (s *inetSocket) local() tcpip.FullAddress {
	full, _ := s.endpoint().GetLocalAddress() // Every endpoint answers.
	return full
}

// resolveWildcard replaces the wildcard, which as a destination means this host.
func (s *inetSocket) resolveWildcard(to tcpip.FullAddress) tcpip.FullAddress {
	switch {
	case to.Addr.Len() != 0:
	case s.family() == unix.AF_INET6:
		to.Addr = header.IPv6Loopback
	default:
		to.Addr = cmp.Or(s.local().Addr, fromNetIP(loopbackIPv4()))
	}
	return to
}

// inetStatus is the part of Status that does not depend on the protocol.
func (s *inetSocket) inetStatus() socket.Status {
	status, ops := s.BaseStatus(), s.endpoint().SocketOptions()
	status.Shut, status.Device, status.V6Only = socket.Directions(s.shut.Load()), int(ops.GetBindToDevice()), ops.GetV6Only()
	return status
}

// LocalAddress implements socket.Socket.
func (s *inetSocket) LocalAddress() socket.Address { return formatAddress(s.family(), s.local()) }

// PeerAddress implements socket.Socket.
func (s *inetSocket) PeerAddress() (socket.Address, error) {
	full, err := s.endpoint().GetRemoteAddress()
	if err != nil {
		return nil, translate(err)
	}
	return formatAddress(s.family(), full), nil
}
