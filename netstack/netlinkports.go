package netstack

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// A netlinkPort is the address of a socket. Each protocol has its own numbers.
type netlinkPort struct {
	protocol socket.Protocol
	number   uint32
}

// netlinkPorts is the bound netlink sockets of a network.
type netlinkPorts struct {
	// listened is set once any socket has joined a group.
	listened atomic.Bool

	mu    sync.Mutex
	bound map[netlinkPort]*netlinkSocket
	rover uint32
}

// claim binds a socket to the port that bind asks for.
func (p *netlinkPorts) claim(s *netlinkSocket, number uint32) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch own := s.port.Load(); {
	case own == number:
		return nil
	case own != 0:
		return unix.EINVAL
	case !p.take(s, number):
		return unix.EADDRINUSE
	}
	return nil
}

// claimAny gives a socket that has no port the preferred one, or else a negative one.
func (p *netlinkPorts) claimAny(s *netlinkSocket, preferred uint32) {
	const highestNegative = 1<<32 - 4097
	p.mu.Lock()
	defer p.mu.Unlock()
	for number := preferred; s.port.Load() == 0 && (number == 0 || !p.take(s, number)); p.rover++ {
		number = highestNegative - p.rover%(1<<30)
	}
}

func (p *netlinkPorts) take(s *netlinkSocket, number uint32) bool {
	port := netlinkPort{s.Kind().Protocol, number}
	if p.bound[port] != nil {
		return false
	}
	if p.bound == nil {
		p.bound = map[netlinkPort]*netlinkSocket{}
	}
	p.bound[port] = s
	s.port.Store(number)
	return true
}

func (p *netlinkPorts) release(s *netlinkSocket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.bound, netlinkPort{s.Kind().Protocol, s.port.Load()})
}

func (p *netlinkPorts) find(port netlinkPort) *netlinkSocket {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bound[port]
}

// broadcast gives a message to the members of a group, other than its sender.
func (p *netlinkPorts) broadcast(from netlinkPort, group uint32, data []byte) {
	var members []*netlinkSocket
	p.mu.Lock()
	for port, s := range p.bound {
		if port.protocol == from.protocol && port != from && s.groups.Load()&(1<<(group-1)) != 0 {
			members = append(members, s)
		}
	}
	p.mu.Unlock()
	for _, s := range members {
		s.offer(netlinkDatagram(data, from.number, group))
	}
}

// announce tells a group of NETLINK_ROUTE about a change.
func (n *Network) announce(group uint32, kind uint16, body []byte) {
	if n.ports.listened.Load() {
		n.ports.broadcast(netlinkPort{protocol: unix.NETLINK_ROUTE}, group, netlinkMessage(unix.NlMsghdr{Type: kind}, body))
	}
}
