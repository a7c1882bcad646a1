package broker

import (
	"io"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"
)

// maxPeers bounds the addresses from which an unpublished socket awaits answers, or
// that a published one under a Fence may answer.
const maxPeers = 1024

// A datagramSocket is a host socket for UDP or Ping.
type datagramSocket struct {
	policy    *Policy
	guard     *guard // or nil
	protocol  Protocol
	ipv6      bool
	published bool
	host      descriptor
	flow      *Flow

	// lastDenied keeps a stream of datagrams from being reported one by one.
	lastDenied netip.AddrPort

	mu sync.Mutex
	// The latest peers are in two generations, so that old ones can be forgotten.
	peers, formerPeers map[netip.AddrPort]bool
}

// openDatagrams makes a socket that is published at local, if that is valid.
func (s *server) openDatagrams(protocol Protocol, ipv6 bool, local netip.AddrPort, onlyIPv6 bool) (far int, err error) {
	options := []option{{unix.SOL_IP, unix.IP_RECVERR}, {unix.SOL_IP, unix.IP_PKTINFO}}
	if ipv6 {
		options = []option{{unix.SOL_IP, unix.IP_RECVERR}, {unix.SOL_IPV6, unix.IPV6_RECVERR}, {unix.SOL_IPV6, unix.IPV6_RECVPKTINFO}}
	}
	if protocol == Ping {
		options = nil
	}
	fd, err := newSocket(protocol, ipv6, options...)
	if err == nil && local.IsValid() {
		err = bind(fd, local, onlyIPv6)
	}
	if err != nil {
		return noFlow, err
	}
	return s.start(fd, func(host descriptor, flow *Flow) {
		d := &datagramSocket{policy: &s.policy, guard: s.guard, protocol: protocol, ipv6: ipv6, published: local.IsValid(), host: host, flow: flow}
		go func() {
			for host.read(d.receive) == nil {
			}
		}()
		_ = flow.Receive(d.send)
	})
}

func (d *datagramSocket) send(m Message) error {
	if m.Kind != Data {
		return io.EOF
	}
	if d.protocol == Ping {
		m.Remote = netip.AddrPortFrom(m.Remote.Addr(), 0)
	}
	if d.guard != nil && d.protocol == UDP && m.Remote.Port() == DNSPort {
		d.guard.answerDatagram(d.flow, m)
		return nil
	} else if !d.allows(m.Remote) {
		d.flow.Offer(Message{Kind: Refused, Remote: m.Remote})
		return nil
	}
	var source []byte
	if !d.published {
		d.notePeer(m.Remote)
	} else if m.Local.IsValid() && (d.guard == nil || d.guard.PublishWidely) {
		source = d.sourceControl(m.Local.Addr())
	}
	return d.host.use(func(fd int) error {
		// A report on an earlier datagram fails one call. Any other failure is a loss.
		for range 2 {
			if _, err := unix.SendmsgN(fd, m.Payload, source, toSockaddr(m.Remote, d.ipv6), 0); err == nil || err == unix.EAGAIN {
				break
			}
			d.relayReports(fd)
		}
		return nil
	})
}

// allows decides one datagram. Under a Fence, a published port may also answer its clients.
func (d *datagramSocket) allows(to netip.AddrPort) bool {
	if d.guard == nil {
		return d.policy.dial(to) == nil
	} else if d.knows(to) {
		return true
	} else if !to.IsValid() || to == d.lastDenied {
		return false
	} else if d.guard.report(d.guard.decide(d.protocol, to)) != nil {
		d.lastDenied = to
		return false
	}
	d.notePeer(to)
	return true
}

// sourceControl makes an answer leave from the address that was asked. Linux
// checks that it is the host's.
func (d *datagramSocket) sourceControl(source netip.Addr) []byte {
	if d.ipv6 {
		return unix.PktInfo6(&unix.Inet6Pktinfo{Addr: source.As16()})
	} else if source.Is4() {
		return unix.PktInfo4(&unix.Inet4Pktinfo{Spec_dst: source.As4()})
	}
	return nil
}

func (d *datagramSocket) notePeer(peer netip.AddrPort) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.peers == nil || len(d.peers) >= maxPeers {
		d.peers, d.formerPeers = map[netip.AddrPort]bool{}, d.peers
	}
	d.peers[peer] = true
}

func (d *datagramSocket) knows(peer netip.AddrPort) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.peers[peer] || d.formerPeers[peer]
}

// receive passes on one datagram.
func (d *datagramSocket) receive(fd int) error {
	b := NewBuffer()
	defer b.Release()
	var control [64]byte
	n, controlSize, _, from, err := unix.Recvmsg(fd, b.Payload(), control[:], 0)
	if err == unix.EAGAIN {
		return err
	} else if err != nil {
		d.relayReports(fd)
	} else if remote := fromSockaddr(from); d.published || d.knows(remote) {
		if d.published && d.guard != nil {
			d.notePeer(remote)
		}
		// While the Sentry is behind, the host's queue fills and drops.
		return d.flow.SendFrom(b, Message{Kind: Data, Remote: remote, Local: destination(control[:controlSize]), Payload: b.Payload()[:n]})
	}
	return nil
}

// destination finds the address that a datagram was sent to.
func destination(control []byte) netip.AddrPort {
	var address netip.Addr
	if len(control) >= unix.SizeofCmsghdr {
		switch h, data, _, err := unix.ParseOneSocketControlMessage(control); {
		case err != nil:
		case h.Type == unix.IP_PKTINFO && len(data) >= unix.SizeofInet4Pktinfo:
			address = netip.AddrFrom4([4]byte(data[4:]))
		case h.Type == unix.IPV6_PKTINFO && len(data) >= unix.SizeofInet6Pktinfo:
			address = netip.AddrFrom16([16]byte(data)).Unmap()
		}
	}
	return netip.AddrPortFrom(address, 0)
}

// relayReports empties the socket's error queue, and tells the Sentry of closed ports.
func (d *datagramSocket) relayReports(fd int) {
	for {
		var control [256]byte
		_, size, _, to, err := unix.Recvmsg(fd, make([]byte, 1), control[:], unix.MSG_ERRQUEUE)
		if err != nil {
			return
		}
		messages, _ := unix.ParseSocketControlMessage(control[:size])
		for _, m := range messages {
			// A report begins with its errno.
			if (m.Header.Type == unix.IP_RECVERR || m.Header.Type == unix.IPV6_RECVERR) && len(m.Data) > 0 && unix.Errno(m.Data[0]) == unix.ECONNREFUSED {
				d.flow.Offer(Message{Kind: Refused, Remote: fromSockaddr(to)})
			}
		}
	}
}
