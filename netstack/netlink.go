package netstack

import (
	"math"
	"math/bits"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A netlinkSocket talks to the kernel, which answers within the call that asks,
// or to another socket of its protocol.
type netlinkSocket struct {
	socket.Base
	connectionless
	network *Network
	inbox   mailbox

	// openedByAdmin keeps a privileged program from being made to change the
	// network by writing to a socket that it inherited.
	openedByAdmin bool

	port     atomic.Uint32 // changed under the ports' mu; 0 until bound
	groups   atomic.Uint64 // group 1 is bit 0
	peer     atomic.Pointer[unix.RawSockaddrNetlink]
	switches atomic.Uint32 // a bit for each boolean option of SOL_NETLINK
}

func newNetlinkSocket(c vfs.Caller, n *Network, kind socket.Kind) (socket.Socket, error) {
	if kind.Type != unix.SOCK_RAW && kind.Type != unix.SOCK_DGRAM {
		return nil, unix.ESOCKTNOSUPPORT
	}
	if netlinkService(kind.Protocol) == nil && kind.Protocol != unix.NETLINK_USERSOCK {
		return nil, unix.EPROTONOSUPPORT
	}
	s := &netlinkSocket{network: n, inbox: mailbox{budget: n.budget}, openedByAdmin: n.core.Allows(c, unix.CAP_NET_ADMIN)}
	s.Init(n.core, kind, nil)
	s.peer.Store(&unix.RawSockaddrNetlink{Family: unix.AF_NETLINK})
	return s, nil
}

func parseNetlinkAddress(a socket.Address) (unix.RawSockaddrNetlink, error) {
	if a.Family() != unix.AF_NETLINK {
		return unix.RawSockaddrNetlink{}, unix.EINVAL
	}
	return socket.Decode[unix.RawSockaddrNetlink](a)
}

// parsePeer decodes a destination. Only the kernel is open to all.
func (s *netlinkSocket) parsePeer(c vfs.Caller, a socket.Address) (unix.RawSockaddrNetlink, error) {
	to, err := parseNetlinkAddress(a)
	if err == nil && (to.Pid != 0 || to.Groups != 0) && s.Kind().Protocol != unix.NETLINK_USERSOCK && !s.Core().Allows(c, unix.CAP_NET_ADMIN) {
		err = unix.EPERM
	}
	to.Pad, to.Groups = 0, to.Groups&-to.Groups
	return to, err
}

// mayListen reports whether a caller may join the protocol's groups.
func (s *netlinkSocket) mayListen(c vfs.Caller) bool {
	return s.Kind().Protocol != unix.NETLINK_AUDIT || c.Credentials().Can(unix.CAP_AUDIT_READ)
}

// autobind gives a socket that has no port one, its process's ID if that is free.
func (s *netlinkSocket) autobind(c vfs.Caller) {
	if s.port.Load() != 0 {
		return
	}
	var preferred uint32
	if t, ok := c.(*kernel.Task); ok {
		preferred = uint32(socket.Credentials{Process: t.Process()}.For(t).Pid)
	}
	s.network.ports.claimAny(s, preferred)
}

// Close implements vfs.FileOps.
func (s *netlinkSocket) Close() {
	s.Withdraw()
	s.network.ports.release(s)
	s.inbox.discard()
}

// Ready implements vfs.Pollable.
func (s *netlinkSocket) Ready(waiter.EventMask) waiter.EventMask { return s.inbox.readiness(&s.Base) }

// Bind implements socket.Socket.
func (s *netlinkSocket) Bind(c vfs.Caller, local socket.Address) error {
	a, err := parseNetlinkAddress(local)
	switch {
	case err != nil:
		return err
	case a.Groups != 0 && !s.mayListen(c):
		return unix.EPERM
	case a.Pid == 0 && s.port.Load() == 0:
		s.autobind(c)
	default:
		if err := s.network.ports.claim(s, a.Pid); err != nil {
			return err
		}
	}
	s.groups.And(^uint64(math.MaxUint32))
	s.join(uint64(a.Groups))
	return nil
}

func (s *netlinkSocket) join(groups uint64) {
	if groups != 0 {
		s.network.ports.listened.Store(true)
		s.groups.Or(groups)
	}
}

// Connect implements socket.Socket.
func (s *netlinkSocket) Connect(c vfs.Caller, peer socket.Address) (err error) {
	to := unix.RawSockaddrNetlink{Family: unix.AF_NETLINK}
	if peer.Family() != unix.AF_UNSPEC {
		if to, err = s.parsePeer(c, peer); err != nil {
			return err
		}
		s.autobind(c)
	}
	s.peer.Store(&to)
	return nil
}

// Shutdown implements socket.Socket.
func (*netlinkSocket) Shutdown(socket.Directions) error { return unix.EOPNOTSUPP }

// LocalAddress implements socket.Socket.
func (s *netlinkSocket) LocalAddress() socket.Address {
	return socket.Encode(unix.RawSockaddrNetlink{Family: unix.AF_NETLINK, Pid: s.port.Load(), Groups: uint32(s.groups.Load())})
}

// PeerAddress implements socket.Socket.
func (s *netlinkSocket) PeerAddress() (socket.Address, error) {
	return socket.Encode(*s.peer.Load()), nil
}

// Status implements socket.Reporter.
func (s *netlinkSocket) Status() socket.Status {
	status := s.BaseStatus()
	status.Port, status.Groups = s.port.Load(), uint32(s.groups.Load())
	status.Unread, status.Drops = s.inbox.usage()
	return status
}

// Write implements vfs.Stream.
func (s *netlinkSocket) Write(c vfs.Caller, src []byte) (int, error) {
	return s.Send(c, src, socket.Outgoing{})
}

// Send implements socket.Socket.
func (s *netlinkSocket) Send(c vfs.Caller, data []byte, m socket.Outgoing) (_ int, err error) {
	const reserve = 32
	to := *s.peer.Load()
	switch {
	case m.Flags.Has(unix.MSG_OOB):
		return 0, unix.EOPNOTSUPP
	case len(data) == 0:
		return 0, unix.ENODATA
	case len(data) > s.Settings().SendBuffer-reserve:
		return 0, unix.EMSGSIZE
	case len(m.To) > 0:
		if to, err = s.parsePeer(c, m.To); err != nil {
			return 0, err
		}
	}
	s.autobind(c)
	protocol, ports := s.Kind().Protocol, &s.network.ports
	if to.Groups != 0 {
		ports.broadcast(netlinkPort{protocol, s.port.Load()}, uint32(bits.Len32(to.Groups)), slices.Clone(data))
	}
	if service := netlinkService(protocol); to.Pid == 0 && service != nil {
		s.serve(service, netlinkRequest{caller: c, network: s.network, trusted: s.openedByAdmin || len(m.To) > 0}, data)
		return len(data), nil
	}
	target := ports.find(netlinkPort{protocol, to.Pid})
	switch {
	case target == nil:
		return 0, unix.ECONNREFUSED
	case !target.accept(netlinkDatagram(slices.Clone(data), s.port.Load(), 0), target.Settings().ReceiveBuffer):
		return 0, unix.ENOBUFS
	}
	return len(data), nil
}

func netlinkDatagram(data []byte, port, group uint32) *datagram {
	from := unix.RawSockaddrNetlink{Family: unix.AF_NETLINK, Pid: port}
	if group != 0 {
		from.Groups = 1 << (group - 1)
	}
	return &datagram{data: data, from: socket.Encode(from), group: group}
}

// accept queues a datagram that the filter wants, and reports false if there is no room.
func (s *netlinkSocket) accept(d *datagram, capacity int) bool {
	kept, wanted := s.Settings().Filter.Keep(d.data)
	if !wanted {
		return true
	}
	if d.cut(kept); !s.inbox.put(d, capacity) {
		return false
	}
	s.Notify(waiter.ReadableEvents)
	return true
}

// offer queues a datagram, or tells the reader that one was lost.
func (s *netlinkSocket) offer(d *datagram) {
	if !s.accept(d, s.Settings().ReceiveBuffer) && !s.on(unix.NETLINK_NO_ENOBUFS) {
		s.SetError(unix.ENOBUFS)
		s.Notify(waiter.EventErr | waiter.ReadableEvents)
	}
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
	d, in := s.inbox.receive(dst, flags)
	if d == nil {
		return in, unix.EAGAIN
	}
	if s.on(unix.NETLINK_PKTINFO) {
		in.Control = append(in.Control, socket.Control{Level: unix.SOL_NETLINK, Type: unix.NETLINK_PKTINFO, Data: socket.Int(d.group)})
	}
	if from, _ := parseNetlinkAddress(d.from); from.Pid == 0 && s.Settings().On(unix.SO_PASSCRED) {
		in.Credentials = new(socket.Credentials)
	}
	return in, nil
}

// Ioctl implements vfs.Ioctler.
func (s *netlinkSocket) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	return s.network.Ioctl(c, request, arg)
}

func (s *netlinkSocket) on(name int32) bool { return s.switches.Load()&(1<<name) != 0 }

func isNetlinkSwitch(name int32) bool {
	switch name {
	case unix.NETLINK_PKTINFO, unix.NETLINK_BROADCAST_ERROR, unix.NETLINK_NO_ENOBUFS, unix.NETLINK_CAP_ACK,
		unix.NETLINK_EXT_ACK, unix.NETLINK_GET_STRICT_CHK:
		return true
	}
	return false
}

// Option implements socket.Socket.
func (s *netlinkSocket) Option(c vfs.Caller, o socket.Option) ([]byte, error) {
	switch {
	case o.Level == unix.SOL_SOCKET:
		return s.Base.Option(c, o)
	case o.Level == unix.SOL_NETLINK && o.Name == unix.NETLINK_LIST_MEMBERSHIPS:
		return socket.Encode(s.groups.Load()), nil
	case o.Level == unix.SOL_NETLINK && isNetlinkSwitch(o.Name):
		return socket.Bool(s.on(o.Name)), nil
	}
	return nil, unix.ENOPROTOOPT
}

// SetOption implements socket.Socket.
func (s *netlinkSocket) SetOption(c vfs.Caller, o socket.Option, value []byte) error {
	const lastGroup = 64
	v, _ := socket.Decode[uint32](value)
	switch {
	case o.Level == unix.SOL_SOCKET:
		return s.Base.SetOption(c, o, value)
	case o.Level != unix.SOL_NETLINK:
		return unix.ENOPROTOOPT
	case isNetlinkSwitch(o.Name) && v != 0:
		s.switches.Or(1 << o.Name)
	case isNetlinkSwitch(o.Name):
		s.switches.And(^uint32(1 << o.Name))
	case o.Name != unix.NETLINK_ADD_MEMBERSHIP && o.Name != unix.NETLINK_DROP_MEMBERSHIP:
		return unix.ENOPROTOOPT
	case !s.mayListen(c):
		return unix.EPERM
	case v == 0 || v > lastGroup:
		return unix.EINVAL
	case o.Name == unix.NETLINK_ADD_MEMBERSHIP:
		s.autobind(c)
		s.join(1 << (v - 1))
	default:
		s.groups.And(^(uint64(1) << (v - 1)))
	}
	return nil
}

// Deliver queues a message from the kernel, as mq_notify sends one.
func (s *netlinkSocket) Deliver(message []byte) { s.offer(netlinkDatagram(message, 0, 0)) }
