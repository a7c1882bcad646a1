package netstack

import (
	"encoding/binary"
	"math"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// sockDiagByFamily is the one request of NETLINK_SOCK_DIAG that is answered.
const sockDiagByFamily = 20

// answerDiagnosis is the kernel's side of NETLINK_SOCK_DIAG. For what it does not
// know, it says ENOENT, and ss then reads /proc.
func (r *netlinkRequest) answerDiagnosis() error {
	switch {
	case r.header.Type != sockDiagByFamily:
		return unix.EOPNOTSUPP
	case len(r.body) < 2:
		return unix.EINVAL
	case r.has(unix.NLM_F_DUMP):
		return r.dump(r.diagnose)
	}
	err := r.diagnose()
	if err == nil && len(r.replies) == 0 {
		return unix.ENOENT
	}
	return err
}

func (r *netlinkRequest) diagnose() error {
	switch r.body[0] {
	case unix.AF_INET, unix.AF_INET6:
		return r.diagnoseInternet()
	case unix.AF_UNIX:
		return r.diagnoseUnix()
	}
	return unix.ENOENT
}

// socketID is struct inet_diag_sockid.
type socketID struct {
	LocalPort, RemotePort [2]byte
	Local, Remote         [16]byte
	Interface             uint32
	Cookie                [2]uint32
}

func idOf(s socket.Status) socketID {
	id := socketID{Interface: uint32(s.Device), Cookie: cookieOf(s)}
	binary.BigEndian.PutUint16(id.LocalPort[:], s.Local.Port())
	binary.BigEndian.PutUint16(id.RemotePort[:], s.Remote.Port())
	copy(id.Local[:], s.Local.Addr().AsSlice())
	copy(id.Remote[:], s.Remote.Addr().AsSlice())
	return id
}

func cookieOf(s socket.Status) [2]uint32 { return [2]uint32{uint32(s.Inode), uint32(s.Inode >> 32)} }

// memoryOf is the array of SO_MEMINFO.
func memoryOf(s socket.Status) []byte {
	if s.State == socket.Listening {
		s.Unread, s.Unsent = 0, 0
	}
	return socket.Encode([unix.SK_MEMINFO_VARS]uint32{
		unix.SK_MEMINFO_RMEM_ALLOC: uint32(s.Unread), unix.SK_MEMINFO_RCVBUF: uint32(s.ReceiveBuffer), unix.SK_MEMINFO_SNDBUF: uint32(s.SendBuffer),
		unix.SK_MEMINFO_WMEM_QUEUED: uint32(s.Unsent), unix.SK_MEMINFO_DROPS: uint32(s.Drops),
	})
}

func (r *netlinkRequest) diagnoseInternet() error {
	type request struct { // struct inet_diag_req_v2
		Family, Protocol, Extras, RawProtocol uint8
		States                                uint32
		ID                                    socketID
	}
	const filterAttribute = 1
	asked, given, err := parseBody[request](r.body)
	if err != nil {
		return err
	}
	raw := asked.Protocol == unix.IPPROTO_RAW
	if asked.Protocol != unix.IPPROTO_TCP && asked.Protocol != unix.IPPROTO_UDP && !raw {
		return unix.ENOENT
	}
	for _, entry := range r.network.census() {
		s, id := entry.Status, idOf(entry.Status)
		if s.Family != socket.Family(asked.Family) || raw != (s.Type == unix.SOCK_RAW) || !raw && s.Protocol != socket.Protocol(asked.Protocol) {
			continue
		}
		wanted, err := runDiagnosisFilter(given[filterAttribute], s)
		if err != nil {
			return err
		}
		if r.dumped {
			wanted = wanted && asked.States&(1<<s.State) != 0 &&
				(asked.ID.LocalPort == [2]byte{} || asked.ID.LocalPort == id.LocalPort) &&
				(asked.ID.RemotePort == [2]byte{} || asked.ID.RemotePort == id.RemotePort)
		} else {
			id.Interface, id.Cookie = asked.ID.Interface, asked.ID.Cookie
			wanted = id == asked.ID && len(r.replies) == 0
		}
		if wanted {
			r.reply(sockDiagByFamily, r.describeInternetSocket(entry, asked.Extras))
		}
	}
	return nil
}

func (r *netlinkRequest) describeInternetSocket(s censusEntry, extras uint8) []byte {
	type message struct { // struct inet_diag_msg
		Family, State, Timer, Retransmissions uint8
		ID                                    socketID
		Expires, Unread, Unsent, UID, Inode   uint32
	}
	const info, congestion, memory, shutdown, protocol, v6Only = 2, 4, 7, 8, 10, 11
	wants := func(kind int) bool { return extras&(1<<(kind-1)) != 0 }
	body := slices.Concat(socket.Encode(message{
		Family: uint8(s.Family), State: uint8(s.State), ID: idOf(s.Status), Unread: uint32(s.Unread), Unsent: uint32(s.Unsent),
		UID: uint32(r.caller.Credentials().UserNamespace.ShownUID(s.Owner)), Inode: uint32(s.Inode),
	}), attribute(shutdown, []byte{byte(s.Shut)}))
	if s.Family == unix.AF_INET6 && (s.State == socket.Listening || s.State == socket.Closed) {
		body = append(body, attribute(v6Only, socket.Bool(s.V6Only)[:1])...)
	}
	if s.Type == unix.SOCK_RAW {
		body = append(body, attribute(protocol, []byte{byte(s.Protocol)})...)
	}
	if wants(memory) {
		body = append(body, attribute(memory, memoryOf(s.Status))...)
	}
	if s.tcp != nil && wants(info) {
		body = append(body, attribute(info, s.tcp.info())...)
	}
	if s.tcp != nil && wants(congestion) {
		body = append(body, attribute(congestion, s.tcp.congestionControl())...)
	}
	return body
}

// runDiagnosisFilter runs the bytecode with which a request selects sockets. Each
// operation jumps forward, and a socket passes if the last lands on the very end.
func runDiagnosisFilter(code []byte, s socket.Status) (bool, error) {
	type operation struct {
		Code, Yes uint8
		No        uint16
	}
	const (
		nothing = iota
		jump
		localAtLeast
		localAtMost
		remoteAtLeast
		remoteAtMost
		_
		localIn
		remoteIn
		onDevice
		_
		localIs
		remoteIs
	)
	for len(code) > 0 {
		op, err := socket.Decode[operation](code)
		if err != nil {
			return false, err
		}
		operand, _ := socket.Decode[operation](code[4:])
		var yes bool
		switch op.Code {
		case nothing, jump:
			yes = op.Code == nothing
		case localAtLeast, localAtMost, localIs:
			yes = s.Local.Port() == operand.No || op.Code != localIs && s.Local.Port() > operand.No == (op.Code == localAtLeast)
		case remoteAtLeast, remoteAtMost, remoteIs:
			yes = s.Remote.Port() == operand.No || op.Code != remoteIs && s.Remote.Port() > operand.No == (op.Code == remoteAtLeast)
		case localIn:
			yes = meetsHostCondition(code[4:], s.Local)
		case remoteIn:
			yes = meetsHostCondition(code[4:], s.Remote)
		case onDevice:
			index, _ := socket.Decode[uint32](code[4:])
			yes = int(index) == s.Device
		default:
			return false, unix.EINVAL
		}
		step := int(op.No)
		if yes {
			step = int(op.Yes)
		}
		switch {
		case step < 4:
			return false, unix.EINVAL
		case step > len(code):
			return false, nil
		}
		code = code[step:]
	}
	return true, nil
}

func meetsHostCondition(operand []byte, end netip.AddrPort) bool {
	type condition struct { // struct inet_diag_hostcond
		Family, Bits uint8
		_            uint16
		Port         int32
	}
	c, err := socket.Decode[condition](operand)
	if err != nil || c.Port != -1 && c.Port != int32(end.Port()) {
		return false
	}
	if c.Family == unix.AF_UNSPEC {
		return true
	}
	operand = operand[8:]
	base, _ := netip.AddrFromSlice(operand[:min(len(operand), wildcardOf(c.Family).BitLen()/8)])
	prefix := netip.PrefixFrom(base, int(c.Bits))
	return prefix.Contains(end.Addr()) || prefix.Contains(end.Addr().Unmap())
}

func (r *netlinkRequest) diagnoseUnix() error {
	type request struct { // struct unix_diag_req
		_                   uint32
		States, Inode, Show uint32
		Cookie              [2]uint32
	}
	type message struct { // struct unix_diag_msg
		Family, Type, State, _ uint8
		Inode                  uint32
		Cookie                 [2]uint32
	}
	const name, peer, queues, memory, shutdown, owner = 0, 2, 4, 5, 6, 7
	const showName, showPeer, showQueues, showMemory, showOwner, always = 1, 4, 0x10, 0x20, 0x40, 1 << 31
	asked, err := socket.Decode[request](r.body)
	if err != nil {
		return err
	}
	for _, reporter := range socket.Open[socket.Reporter](r.network.core) {
		if reporter.Kind().Family != unix.AF_UNIX {
			continue
		}
		s := reporter.Status()
		if r.dumped && asked.States&(1<<s.State) == 0 || !r.dumped && asked.Inode != uint32(s.Inode) {
			continue
		}
		if !r.dumped && asked.Cookie != cookieOf(s) && asked.Cookie != [2]uint32{math.MaxUint32, math.MaxUint32} {
			return unix.ESTALE
		}
		body := socket.Encode(message{Family: unix.AF_UNIX, Type: uint8(s.Type), State: uint8(s.State), Inode: uint32(s.Inode), Cookie: cookieOf(s)})
		add := func(show uint32, kind uint16, value []byte) {
			if (asked.Show|always)&show != 0 {
				body = append(body, attribute(kind, value)...)
			}
		}
		if s.Name != "" && s.Name[0] != 0 {
			s.Name += "\x00"
		}
		if s.Name != "" {
			add(showName, name, []byte(s.Name))
		}
		if s.State == socket.Established {
			add(showPeer, peer, socket.Int(uint32(s.PeerInode)))
		}
		add(showQueues, queues, socket.Encode([2]uint32{uint32(s.Unread), uint32(s.Unsent)}))
		add(showMemory, memory, memoryOf(s))
		add(always, shutdown, []byte{byte(s.Shut)})
		add(showOwner, owner, socket.Int(r.caller.Credentials().UserNamespace.ShownUID(s.Owner)))
		r.reply(sockDiagByFamily, body)
	}
	return nil
}
