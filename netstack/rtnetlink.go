package netstack

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// A routeRequest is one message of NETLINK_ROUTE.
type routeRequest struct {
	header unix.NlMsghdr
	body   []byte
	port   uint32 // the sender's
}

// answer returns the datagrams of the reply. Links, addresses and routes can be
// listed, and nothing can be changed.
func (r routeRequest) answer() [][]byte {
	var replies [][]byte
	kind := r.header.Type
	switch {
	case r.header.Flags&unix.NLM_F_REQUEST == 0 || kind < unix.NLMSG_MIN_TYPE || len(r.body) == 0:
	case (kind-unix.RTM_BASE)%4 != unix.RTM_GETLINK-unix.RTM_BASE: // each subject has NEW, DEL, GET and SET
		return r.acknowledge(unix.EPERM)
	case r.header.Flags&unix.NLM_F_DUMP != 0:
		return r.dump()
	case kind != unix.RTM_GETLINK:
		return r.acknowledge(unix.EOPNOTSUPP)
	case !r.namesLoopback():
		return r.acknowledge(unix.ENODEV)
	default:
		replies = append(replies, r.message(unix.RTM_NEWLINK, 0, describeLink()))
	}
	if r.header.Flags&unix.NLM_F_ACK != 0 {
		replies = append(replies, r.acknowledge(0)...)
	}
	return replies
}

func (r routeRequest) dump() [][]byte {
	var list []byte
	switch r.header.Type {
	case unix.RTM_GETLINK:
		list = r.message(unix.RTM_NEWLINK, unix.NLM_F_MULTI, describeLink())
	case unix.RTM_GETADDR:
		for _, prefix := range loopbackPrefixes() {
			if family := r.body[0]; family == unix.AF_UNSPEC || family == familyOf(prefix) {
				list = append(list, r.message(unix.RTM_NEWADDR, unix.NLM_F_MULTI, describeAddress(prefix))...)
			}
		}
	case unix.RTM_GETROUTE, unix.RTM_GETNEIGH:
		// Loopback has no neighbours, and no routes in the main table.
	default:
		return r.acknowledge(unix.EOPNOTSUPP)
	}
	done := r.message(unix.NLMSG_DONE, unix.NLM_F_MULTI, socket.Int(0))
	if list == nil {
		return [][]byte{done}
	}
	return [][]byte{list, done}
}

// namesLoopback reports whether RTM_GETLINK asks for loopback, by index or by name.
func (r routeRequest) namesLoopback() bool {
	info, err := socket.Decode[unix.IfInfomsg](r.body)
	if err != nil || info.Index != 0 {
		return err == nil && info.Index == loopbackIndex
	}
	for rest := r.body[unix.SizeofIfInfomsg:]; ; {
		a, err := socket.Decode[unix.RtAttr](rest)
		if err != nil || a.Len < unix.SizeofRtAttr || int(a.Len) > len(rest) {
			return false
		}
		if a.Type == unix.IFLA_IFNAME {
			return unix.ByteSliceToString(rest[unix.SizeofRtAttr:a.Len]) == loopbackName
		}
		rest = rest[min(netlinkAlign(int(a.Len)), len(rest)):]
	}
}

// acknowledge reports an outcome. A failure quotes the whole request.
func (r routeRequest) acknowledge(errno unix.Errno) [][]byte {
	body := socket.Encode(unix.NlMsgerr{Error: -int32(errno), Msg: r.header})
	if errno == 0 {
		return [][]byte{r.message(unix.NLMSG_ERROR, unix.NLM_F_CAPPED, body)}
	}
	return [][]byte{r.message(unix.NLMSG_ERROR, 0, append(body, r.body...))}
}

func (r routeRequest) message(kind, flags uint16, body []byte) []byte {
	header := unix.NlMsghdr{Len: uint32(unix.SizeofNlMsghdr + len(body)), Type: kind, Flags: flags, Seq: r.header.Seq, Pid: r.port}
	return padded(socket.Encode(header), body)
}

func attribute(kind uint16, value []byte) []byte {
	return padded(socket.Encode(unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: kind}), value)
}

func padded(header, body []byte) []byte {
	return slices.Concat(header, body, make([]byte, netlinkAlign(len(body))-len(body)))
}

func netlinkAlign(n int) int { return (n + unix.NLMSG_ALIGNTO - 1) &^ (unix.NLMSG_ALIGNTO - 1) }

func familyOf(prefix netip.Prefix) uint8 {
	if prefix.Addr().Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func describeLink() []byte {
	const operationalStateUnknown = 0
	var hardwareAddress [6]byte
	return slices.Concat(
		socket.Encode(unix.IfInfomsg{Type: unix.ARPHRD_LOOPBACK, Index: loopbackIndex, Flags: loopbackFlags | unix.IFF_LOWER_UP}),
		attribute(unix.IFLA_IFNAME, []byte(loopbackName+"\x00")),
		attribute(unix.IFLA_TXQLEN, socket.Int(loopbackQueueLength)),
		attribute(unix.IFLA_OPERSTATE, []byte{operationalStateUnknown}),
		attribute(unix.IFLA_MTU, socket.Int(loopbackMTU)),
		attribute(unix.IFLA_ADDRESS, hardwareAddress[:]),
		attribute(unix.IFLA_BROADCAST, hardwareAddress[:]),
	)
}

func describeAddress(prefix netip.Prefix) []byte {
	ip := prefix.Addr().AsSlice()
	body := slices.Concat(
		socket.Encode(unix.IfAddrmsg{
			Family: familyOf(prefix), Prefixlen: uint8(prefix.Bits()),
			Flags: unix.IFA_F_PERMANENT, Scope: unix.RT_SCOPE_HOST, Index: loopbackIndex,
		}),
		attribute(unix.IFA_ADDRESS, ip),
	)
	if prefix.Addr().Is4() {
		body = slices.Concat(body, attribute(unix.IFA_LOCAL, ip), attribute(unix.IFA_LABEL, []byte(loopbackName+"\x00")))
	}
	return body
}
