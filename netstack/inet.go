package netstack

import (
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

// inetSocket is what TCP and UDP sockets share.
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
	// sendBufferSet and receiveBufferSet end the library's own tuning of each.
	sendBufferSet, receiveBufferSet bool
	// withdrawPort is set while the broker has published the socket's port.
	withdrawPort func()
}

func (s *inetSocket) endpoint() tcpip.Endpoint { return *s.current.Load() }

func (s *inetSocket) family() socket.Family { return s.Kind().Family }

func (s *inetSocket) isShut(d socket.Directions) bool {
	return socket.Directions(s.shut.Load())&d == d
}

func (s *inetSocket) newEndpoint(queue *waiter.Queue) (tcpip.Endpoint, error) {
	network := header.IPv4ProtocolNumber
	if s.family() == unix.AF_INET6 {
		network = header.IPv6ProtocolNumber
	}
	ep, err := s.stack.NewEndpoint(tcpip.TransportProtocolNumber(s.Kind().Protocol), network, queue)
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
	case full.Port != 0 && full.Port < firstUnprivilegedPort && !s.Core().Allows(c, unix.CAP_NET_BIND_SERVICE):
		return full, unix.EACCES
	}
	return full, nil
}

// excludes reports whether IPV6_V6ONLY rules an address out.
func (s *inetSocket) excludes(a tcpip.Address) bool {
	return isIPv4(a) && s.endpoint().SocketOptions().GetV6Only()
}

func (s *inetSocket) local() tcpip.FullAddress {
	full, _ := s.endpoint().GetLocalAddress() // TCP and UDP endpoints always answer
	return full
}

// Status implements socket.Reporter.
func (s *inetSocket) Status() socket.Status { return s.BaseStatus() }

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
