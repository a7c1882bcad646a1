package netstack

import (
	"bytes"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// The networks under test are in memory, and have only loopback.

// withSocket checks that a socket leaves nothing charged.
func withSocket(t *testing.T, kind socket.Kind, body func(s socket.Socket, admin vfs.Caller)) {
	n, admin := New(), administrator()
	defer n.end()
	n.tunables.firstPingGroup.Store(0)
	s, err := n.Socket(admin, kind)
	if err != nil {
		t.Fatal(err)
	}
	body(s, admin)
	s.Close()
	expectUnread(t, n, 0)
}

func expectErrno(t *testing.T, err error) {
	t.Helper()
	if _, ok := err.(unix.Errno); err != nil && !ok {
		t.Fatalf("%v is no errno", err)
	}
}

func FuzzNetlink(f *testing.F) {
	const route, diag = 0, 1
	request := func(kind, flags uint16, parts ...[]byte) []byte {
		return netlinkMessage(unix.NlMsghdr{Type: kind, Flags: unix.NLM_F_REQUEST | unix.NLM_F_ACK | flags}, slices.Concat(parts...))
	}
	address, dump := []byte{192, 0, 2, 1}, make([]byte, 16)
	for kind, body := range map[uint16][]byte{
		unix.RTM_NEWLINK: slices.Concat(socket.Encode(unix.IfInfomsg{Index: loopbackIndex, Change: unix.IFF_UP}), attribute(unix.IFLA_MTU, socket.Int(1500))),
		unix.RTM_NEWADDR: slices.Concat(socket.Encode(unix.IfAddrmsg{Family: unix.AF_INET, Prefixlen: 24, Index: loopbackIndex}), attribute(unix.IFA_LOCAL, address)),
		unix.RTM_NEWROUTE: slices.Concat(socket.Encode(unix.RtMsg{Family: unix.AF_INET, Dst_len: 32, Table: unix.RT_TABLE_MAIN, Type: unix.RTN_UNICAST}),
			attribute(unix.RTA_DST, address), attribute(unix.RTA_OIF, socket.Int(loopbackIndex))),
		unix.RTM_NEWNEIGH: slices.Concat(socket.Encode(unix.NdMsg{Family: unix.AF_INET, Ifindex: loopbackIndex, State: unix.NUD_PERMANENT}),
			attribute(unix.NDA_DST, address), attribute(unix.NDA_LLADDR, make([]byte, 6))),
	} {
		const toDelete, toGet = 1, 2
		f.Add(uint8(route), slices.Concat(
			request(kind, unix.NLM_F_CREATE, body), request(kind+toGet, 0, body), request(kind+toGet, unix.NLM_F_DUMP, dump), request(kind+toDelete, 0, body)))
	}
	for _, family := range []byte{unix.AF_INET, unix.AF_UNIX} {
		f.Add(uint8(diag), request(unix.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP, []byte{family, unix.IPPROTO_TCP, 0xff, 0, 0xff, 0xff, 55: 0}))
	}
	protocols := []int32{route: unix.NETLINK_ROUTE, diag: unix.NETLINK_SOCK_DIAG, unix.NETLINK_AUDIT, unix.NETLINK_KOBJECT_UEVENT}
	f.Fuzz(func(t *testing.T, protocol uint8, data []byte) {
		kind := socket.Kind{Family: unix.AF_NETLINK, Type: unix.SOCK_RAW, Protocol: socket.Protocol(protocols[int(protocol)%len(protocols)])}
		withSocket(t, kind, func(s socket.Socket, admin vfs.Caller) {
			_, err := s.Write(admin, data)
			expectErrno(t, err)
			buffer := make([]byte, 16<<10)
			for in, err := s.Receive(buffer, 0); err != unix.EAGAIN; in, err = s.Receive(buffer, 0) {
				expectErrno(t, err)
				for rest := buffer[:in.Copied]; in.Copied == in.Size && len(rest) > 0; {
					h, err := socket.Decode[unix.NlMsghdr](rest)
					if err != nil || h.Len < unix.NLMSG_HDRLEN || int(h.Len) > len(rest) {
						t.Fatalf("a reply is not whole messages: %x", buffer[:in.Copied])
					}
					rest = rest[min(int(h.Len+3)&^3, len(rest)):]
				}
			}
		})
	})
}

func FuzzAddressesAndControlMessages(f *testing.F) {
	kinds := []socket.Kind{
		{Family: unix.AF_INET, Type: unix.SOCK_DGRAM}, {Family: unix.AF_INET6, Type: unix.SOCK_DGRAM},
		{Family: unix.AF_INET, Type: unix.SOCK_STREAM}, {Family: unix.AF_INET6, Type: unix.SOCK_STREAM},
		{Family: unix.AF_INET, Type: unix.SOCK_RAW, Protocol: unix.IPPROTO_RAW}, {Family: unix.AF_INET6, Type: unix.SOCK_RAW, Protocol: unix.IPPROTO_ICMPV6},
		{Family: unix.AF_INET, Type: unix.SOCK_DGRAM, Protocol: unix.IPPROTO_ICMP}, {Family: unix.AF_INET6, Type: unix.SOCK_DGRAM, Protocol: unix.IPPROTO_ICMPV6},
		{Family: unix.AF_PACKET, Type: unix.SOCK_DGRAM, Protocol: 0x300}, {Family: unix.AF_NETLINK, Type: unix.SOCK_RAW, Protocol: unix.NETLINK_USERSOCK},
	}
	control := socket.ControlWriter{Capacity: 256}
	control.Add(socket.Control{Level: unix.SOL_IP, Type: unix.IP_PKTINFO, Data: socket.Encode(unix.Inet4Pktinfo{Ifindex: loopbackIndex})})
	control.Add(socket.Control{Level: unix.SOL_IP, Type: unix.IP_TTL, Data: socket.Int(9)})
	control.Add(socket.Control{Level: unix.SOL_IPV6, Type: unix.IPV6_PKTINFO, Data: socket.Encode(unix.Inet6Pktinfo{Addr: [16]byte{15: 1}})})
	own := map[socket.Family][]byte{
		unix.AF_INET: addressOf(unix.AF_INET, "127.0.0.1", 9), unix.AF_INET6: addressOf(unix.AF_INET6, "::1", 9),
		unix.AF_PACKET:  socket.Encode(unix.RawSockaddrLinklayer{Family: unix.AF_PACKET, Ifindex: loopbackIndex, Protocol: 8}),
		unix.AF_NETLINK: socket.Encode(unix.RawSockaddrNetlink{Family: unix.AF_NETLINK, Pid: 9}),
	}
	for i, kind := range kinds {
		f.Add(uint8(i), own[kind.Family], own[kind.Family], control.Bytes, []byte{8, 27: 0})
	}
	f.Fuzz(func(t *testing.T, choice uint8, local, peer, control, data []byte) {
		messages, err := socket.ParseControl(control)
		if err != nil || max(len(local), len(peer)) > socket.MaxAddress {
			return
		}
		kind := kinds[int(choice)%len(kinds)]
		if full, err := parseAddress(unix.AF_INET, peer); err == nil {
			if again := formatAddress(unix.AF_INET, full); !bytes.Equal(again[:8], peer[:8]) {
				t.Fatalf("the address %x came back as %x", peer, again)
			}
		}
		withSocket(t, kind, func(s socket.Socket, admin vfs.Caller) {
			expectErrno(t, s.Bind(admin, local))
			for _, to := range []socket.Address{peer, nil} {
				_, err := s.Send(admin, data, socket.Outgoing{To: to, Control: messages})
				expectErrno(t, err)
				in, err := s.Receive(make([]byte, 64), 0)
				if expectErrno(t, err); len(in.From) > socket.MaxAddress || len(s.LocalAddress()) > socket.MaxAddress {
					t.Fatalf("the addresses are %x and %x", in.From, s.LocalAddress())
				}
				expectErrno(t, s.Connect(admin, peer))
			}
		})
	})
}
