package netstack

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// netlinkPorts is the port numbers that a network's netlink sockets hold.
type netlinkPorts struct {
	mu    sync.Mutex
	taken map[uint32]bool
	next  uint32
}

// A netlinkSocket talks NETLINK_ROUTE to the kernel, which answers within the
// call that asks. Nothing about the network changes, so its groups are silent.
type netlinkSocket struct {
	socket.Base
	network *Network
	ports   *netlinkPorts
	inbox   mailbox
	groups  atomic.Uint32
	port    atomic.Uint32 // changed under ports.mu; 0 until bound
}

func newNetlinkSocket(n *Network, kind socket.Kind) (socket.Socket, error) {
	if kind.Type != unix.SOCK_RAW && kind.Type != unix.SOCK_DGRAM {
		return nil, unix.ESOCKTNOSUPPORT
	}
	if kind.Protocol != unix.NETLINK_ROUTE {
		return nil, unix.EPROTONOSUPPORT
	}
	s := &netlinkSocket{network: n, ports: &n.ports, inbox: mailbox{budget: n.budget}}
	s.Init(n.core, kind, nil)
	return s, nil
}

func parseNetlinkAddress(a socket.Address) (unix.RawSockaddrNetlink, error) {
	if a.Family() != unix.AF_NETLINK {
		return unix.RawSockaddrNetlink{}, unix.EINVAL
	}
	return socket.Decode[unix.RawSockaddrNetlink](a)
}

// checkKernelAddress refuses any destination but the kernel.
func checkKernelAddress(a socket.Address) error {
	to, err := parseNetlinkAddress(a)
	if err == nil && (to.Pid != 0 || to.Groups != 0) {
		return unix.EPERM
	}
	return err
}

func kernelAddress() socket.Address {
	return socket.Encode(unix.RawSockaddrNetlink{Family: unix.AF_NETLINK})
}

// claim binds the socket to a port, or for 0 to any, if it has none.
func (s *netlinkSocket) claim(port uint32) error {
	p := s.ports
	p.mu.Lock()
	defer p.mu.Unlock()
	switch own := s.port.Load(); {
	case own != 0 && (port == 0 || port == own):
		return nil
	case own != 0:
		return unix.EINVAL
	case p.taken[port]:
		return unix.EADDRINUSE
	}
	// Counting down from the top leaves each process its own ID to ask for.
	for port == 0 || p.taken[port] {
		p.next--
		port = p.next
	}
	if p.taken == nil {
		p.taken = map[uint32]bool{}
	}
	p.taken[port] = true
	s.port.Store(port)
	return nil
}

// Close implements vfs.FileOps.
func (s *netlinkSocket) Close() {
	s.Withdraw()
	s.inbox.discard()
	s.ports.mu.Lock()
	defer s.ports.mu.Unlock()
	delete(s.ports.taken, s.port.Load())
}

// Ready implements vfs.Pollable.
func (s *netlinkSocket) Ready(waiter.EventMask) waiter.EventMask {
	ready := waiter.WritableEvents
	if !s.inbox.empty() {
		ready |= waiter.ReadableEvents
	}
	if s.HasError() {
		ready |= waiter.EventErr
	}
	return ready
}

// Bind implements socket.Socket.
func (s *netlinkSocket) Bind(_ vfs.Caller, local socket.Address) error {
	a, err := parseNetlinkAddress(local)
	if err != nil {
		return err
	}
	if err := s.claim(a.Pid); err != nil {
		return err
	}
	s.groups.Store(a.Groups)
	return nil
}

// Connect implements socket.Socket.
func (s *netlinkSocket) Connect(_ vfs.Caller, peer socket.Address) error {
	if peer.Family() == unix.AF_UNSPEC {
		return nil
	}
	if err := checkKernelAddress(peer); err != nil {
		return err
	}
	return s.claim(0)
}

// Listen implements socket.Socket.
func (*netlinkSocket) Listen(vfs.Caller, int) error { return unix.EOPNOTSUPP }

// Accept implements socket.Socket.
func (*netlinkSocket) Accept() (socket.Socket, socket.Address, error) {
	return nil, nil, unix.EOPNOTSUPP
}

// Shutdown implements socket.Socket.
func (*netlinkSocket) Shutdown(socket.Directions) error { return unix.EOPNOTSUPP }

// Status implements socket.Reporter.
func (s *netlinkSocket) Status() socket.Status { return s.BaseStatus() }

// LocalAddress implements socket.Socket.
func (s *netlinkSocket) LocalAddress() socket.Address {
	return socket.Encode(unix.RawSockaddrNetlink{Family: unix.AF_NETLINK, Pid: s.port.Load(), Groups: s.groups.Load()})
}

// PeerAddress implements socket.Socket.
func (*netlinkSocket) PeerAddress() (socket.Address, error) { return kernelAddress(), nil }

// Write implements vfs.Stream.
func (s *netlinkSocket) Write(c vfs.Caller, src []byte) (int, error) {
	return s.Send(c, src, socket.Outgoing{})
}

// Send implements socket.Socket.
func (s *netlinkSocket) Send(_ vfs.Caller, data []byte, m socket.Outgoing) (int, error) {
	switch {
	case m.Flags.Has(unix.MSG_OOB):
		return 0, unix.EOPNOTSUPP
	case len(data) > s.Settings().SendBuffer:
		return 0, unix.EMSGSIZE
	case len(m.To) > 0:
		if err := checkKernelAddress(m.To); err != nil {
			return 0, err
		}
	}
	if err := s.claim(0); err != nil {
		return 0, err
	}
	for rest := data; len(rest) >= unix.SizeofNlMsghdr; {
		header, _ := socket.Decode[unix.NlMsghdr](rest)
		if header.Len < unix.SizeofNlMsghdr || int(header.Len) > len(rest) {
			break
		}
		request := routeRequest{header: header, body: rest[unix.SizeofNlMsghdr:header.Len], port: s.port.Load()}
		for _, reply := range request.answer() {
			if !s.inbox.put(&datagram{data: reply}, s.Settings().ReceiveBuffer) {
				s.SetError(unix.ENOBUFS)
			}
		}
		rest = rest[min(netlinkAlign(int(header.Len)), len(rest)):]
	}
	s.Notify(waiter.ReadableEvents)
	return len(data), nil
}

// Read implements vfs.Stream.
func (s *netlinkSocket) Read(_ vfs.Caller, dst []byte) (int, error) { return socket.Read(s, dst) }

// Receive implements socket.Socket.
func (s *netlinkSocket) Receive(dst []byte, flags socket.MessageFlags) (socket.Incoming, error) {
	if flags.Has(unix.MSG_OOB) {
		return socket.Incoming{}, unix.EOPNOTSUPP
	}
	if err := s.TakeError(); err != nil {
		return socket.Incoming{}, err
	}
	d := s.inbox.next(flags.Has(unix.MSG_PEEK))
	if d == nil {
		return socket.Incoming{}, unix.EAGAIN
	}
	return socket.Incoming{Copied: copy(dst, d.data), Size: len(d.data), From: kernelAddress()}, nil
}

// Ioctl implements vfs.Ioctler.
func (s *netlinkSocket) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	return s.network.Ioctl(c, request, arg)
}

// Option implements socket.Socket.
func (s *netlinkSocket) Option(c vfs.Caller, o socket.Option) ([]byte, error) {
	if o.Level != unix.SOL_SOCKET {
		return nil, unix.ENOPROTOOPT
	}
	return s.Base.Option(c, o)
}

// SetOption implements socket.Socket.
func (s *netlinkSocket) SetOption(c vfs.Caller, o socket.Option, value []byte) error {
	if o.Level != unix.SOL_SOCKET {
		return unix.ENOPROTOOPT
	}
	return s.Base.SetOption(c, o, value)
}
