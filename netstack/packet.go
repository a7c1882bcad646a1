package netstack

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A linkEnd is an interface and an Ethernet protocol. Index 0 is all interfaces.
type linkEnd struct {
	index    int
	protocol uint16
}

// A packetSocket is AF_PACKET. It has no rings.
type packetSocket struct {
	socket.Base
	connectionless
	network *Network
	inbox   mailbox

	bound           atomic.Pointer[linkEnd]
	ignoresOutgoing atomic.Bool
	// offered and dropped count since PACKET_STATISTICS was last read.
	offered, dropped atomic.Uint32
}

func newPacketSocket(c vfs.Caller, n *Network, kind socket.Kind) (socket.Socket, error) {
	switch {
	case !n.core.Allows(c, unix.CAP_NET_RAW):
		return nil, unix.EPERM
	case kind.Type != unix.SOCK_RAW && kind.Type != unix.SOCK_DGRAM:
		return nil, unix.ESOCKTNOSUPPORT
	}
	protocol := bits.ReverseBytes16(uint16(kind.Protocol))
	kind.Protocol = 0
	s := &packetSocket{network: n, inbox: mailbox{budget: n.budget}}
	s.Init(n.core, kind, nil)
	s.bound.Store(&linkEnd{protocol: protocol})
	if !n.taps.add(s) {
		return nil, unix.ENOBUFS
	}
	return s, nil
}

// capture queues a frame, if the socket wants it.
func (s *packetSocket) capture(frame header.Ethernet, link unix.RawSockaddrLinklayer) {
	bound, outgoing := s.bound.Load(), link.Pkttype == unix.PACKET_OUTGOING
	if bound.index != 0 && bound.index != int(link.Ifindex) || outgoing && s.ignoresOutgoing.Load() ||
		bound.protocol != unix.ETH_P_ALL && (outgoing || bound.protocol == 0 || bound.protocol != uint16(frame.Type())) {
		return
	}
	data := []byte(frame)
	if s.Kind().Type == unix.SOCK_DGRAM {
		data = data[header.EthernetMinimumSize:]
	}
	kept, wanted := s.Settings().Filter.Keep(data)
	if !wanted {
		return
	}
	s.offered.Add(1)
	if !s.inbox.put(&datagram{data: slices.Clone(data[:kept]), from: socket.Encode(link), arrived: time.Now()}, s.Settings().ReceiveBuffer) {
		s.dropped.Add(1)
		return
	}
	s.Notify(waiter.ReadableEvents)
}

// Close implements vfs.FileOps.
func (s *packetSocket) Close() {
	s.Withdraw()
	s.network.taps.remove(s)
	s.inbox.discard()
}

// Ready implements vfs.Pollable.
func (s *packetSocket) Ready(waiter.EventMask) waiter.EventMask { return s.inbox.readiness(&s.Base) }

// Bind implements socket.Socket.
func (s *packetSocket) Bind(_ vfs.Caller, local socket.Address) error {
	a, err := socket.Decode[unix.RawSockaddrLinklayer](local)
	if err != nil || a.Family != unix.AF_PACKET {
		return unix.EINVAL
	}
	if a.Ifindex != 0 {
		if _, err := s.network.interfaceAt(int(a.Ifindex)); err != nil {
			return err
		}
	}
	s.bound.Store(&linkEnd{int(a.Ifindex), cmp.Or(bits.ReverseBytes16(a.Protocol), s.bound.Load().protocol)})
	return nil
}

// Connect implements socket.Socket.
func (*packetSocket) Connect(vfs.Caller, socket.Address) error { return unix.EOPNOTSUPP }

// Shutdown implements socket.Socket.
func (*packetSocket) Shutdown(socket.Directions) error { return unix.EOPNOTSUPP }

// PeerAddress implements socket.Socket.
func (*packetSocket) PeerAddress() (socket.Address, error) { return nil, unix.EOPNOTSUPP }

// LocalAddress implements socket.Socket.
func (s *packetSocket) LocalAddress() socket.Address {
	bound := s.bound.Load()
	a := unix.RawSockaddrLinklayer{Family: unix.AF_PACKET, Protocol: bits.ReverseBytes16(bound.protocol), Ifindex: int32(bound.index)}
	if i, err := s.network.interfaceAt(bound.index); err == nil {
		a.Hatype, a.Halen = i.HardwareType, uint8(copy(a.Addr[:], i.HardwareAddress[:]))
	}
	return socket.Encode(a)[:unix.SizeofSockaddrLinklayer-len(a.Addr)+int(a.Halen)]
}

// Status implements socket.Reporter.
func (s *packetSocket) Status() socket.Status {
	status, bound := s.BaseStatus(), s.bound.Load()
	status.Device, status.Protocol = bound.index, socket.Protocol(bound.protocol)
	status.Unread, status.Drops = s.inbox.usage()
	return status
}

// Write implements vfs.Stream.
func (s *packetSocket) Write(c vfs.Caller, src []byte) (int, error) {
	return s.Send(c, src, socket.Outgoing{})
}

// Send implements socket.Socket.
func (s *packetSocket) Send(_ vfs.Caller, data []byte, m socket.Outgoing) (int, error) {
	to, remote := *s.bound.Load(), header.UnspecifiedEthernetAddress
	if len(m.To) > 0 {
		a, err := socket.Decode[unix.RawSockaddrLinklayer](m.To)
		if err != nil {
			return 0, err
		}
		to, remote = linkEnd{int(a.Ifindex), bits.ReverseBytes16(a.Protocol)}, tcpip.LinkAddress(a.Addr[:header.EthernetAddressSize])
	}
	i, err := s.network.interfaceAt(to.index)
	whole, payload := s.Kind().Type == unix.SOCK_RAW, data
	switch {
	case err != nil:
		return 0, unix.ENXIO
	case !i.IsUp():
		return 0, unix.ENETDOWN
	case whole && len(data) < header.EthernetMinimumSize, len(data) == 0:
		return 0, unix.EINVAL
	case whole:
		to.protocol, payload = binary.BigEndian.Uint16(data[2*header.EthernetAddressSize:]), data[header.EthernetMinimumSize:]
	}
	if len(payload) > i.MTU {
		return 0, unix.EMSGSIZE
	}
	st, _ := s.network.stack() // It has started, since it has an interface.
	nic, protocol := tcpip.NICID(i.Index), tcpip.NetworkProtocolNumber(to.protocol)
	if whole && i.Flags&unix.IFF_LOOPBACK == 0 {
		err = translate(st.WriteRawPacket(nic, protocol, buffer.MakeWithData(data)))
	} else {
		err = translate(st.WritePacketToRemote(nic, remote, protocol, buffer.MakeWithData(payload)))
	}
	if err != nil {
		return 0, err
	}
	return len(data), nil
}

// Read implements vfs.Stream.
func (s *packetSocket) Read(_ vfs.Caller, dst []byte) (int, error) { return socket.Read(s, dst) }

// Receive implements socket.Socket.
func (s *packetSocket) Receive(dst []byte, flags socket.MessageFlags) (socket.Incoming, error) {
	switch {
	case flags.Has(unix.MSG_OOB):
		return socket.Incoming{}, unix.EINVAL
	case flags.Has(unix.MSG_ERRQUEUE):
		return socket.Incoming{}, unix.EAGAIN
	}
	d, in := s.inbox.receive(dst, flags)
	if d == nil {
		return in, unix.EAGAIN
	}
	in.Control = d.socketControl(s.Settings())
	return in, nil
}

// Ioctl implements vfs.Ioctler.
func (s *packetSocket) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	if request == unix.SIOCOUTQ {
		return socket.StoreCount(c, arg, 0)
	}
	return s.inbox.ioctl(s.network, c, request, arg)
}

// Option implements socket.Socket.
func (s *packetSocket) Option(c vfs.Caller, o socket.Option) ([]byte, error) {
	switch {
	case o.Level == unix.SOL_SOCKET:
		return s.Base.Option(c, o)
	case o == socket.Option{Level: unix.SOL_PACKET, Name: unix.PACKET_STATISTICS}:
		return socket.Encode(unix.TpacketStats{Packets: s.offered.Swap(0), Drops: s.dropped.Swap(0)}), nil
	case o == socket.Option{Level: unix.SOL_PACKET, Name: unix.PACKET_IGNORE_OUTGOING}:
		return socket.Bool(s.ignoresOutgoing.Load()), nil
	}
	return nil, unix.ENOPROTOOPT
}

// SetOption implements socket.Socket.
func (s *packetSocket) SetOption(c vfs.Caller, o socket.Option, value []byte) error {
	switch {
	case o.Level == unix.SOL_SOCKET:
		return s.Base.SetOption(c, o, value)
	case o == socket.Option{Level: unix.SOL_PACKET, Name: unix.PACKET_IGNORE_OUTGOING}:
		v, err := socket.Decode[uint32](value)
		if err != nil || v > 1 {
			return unix.EINVAL
		}
		s.ignoresOutgoing.Store(v == 1)
		return nil
	}
	return unix.ENOPROTOOPT
}
