package netstack

import (
	"errors"
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// maxDumpDatagram fits the buffer of one page with which programs read dumps.
const maxDumpDatagram = 3776

// A netlinkRequest is one message to the kernel, and the answer in the making.
type netlinkRequest struct {
	caller  vfs.Caller
	network *Network
	trusted bool // the caller's capabilities count
	strict  bool // NETLINK_GET_STRICT_CHK
	crowded bool // the socket's receive buffer is full

	header unix.NlMsghdr
	body   []byte

	replies []netlinkReply
	// dumped says that the replies are a list, which NLMSG_DONE ends.
	dumped bool
}

type netlinkReply struct {
	kind uint16
	body []byte
}

func (r *netlinkRequest) has(flags uint16) bool { return r.header.Flags&flags != 0 }

// dump makes the replies a list. That is queued whole, so it needs some room to start.
func (r *netlinkRequest) dump(list func() error) error {
	if r.crowded {
		return unix.ENOBUFS
	}
	r.dumped = true
	return list()
}

func (r *netlinkRequest) reply(kind uint16, body []byte) {
	r.replies = append(r.replies, netlinkReply{kind, body})
}

// netlinkService returns the kernel's side of a protocol, or nil.
func netlinkService(protocol socket.Protocol) func(*netlinkRequest) error {
	switch protocol {
	case unix.NETLINK_ROUTE:
		return (*netlinkRequest).answerRouting
	case unix.NETLINK_SOCK_DIAG:
		return (*netlinkRequest).answerDiagnosis
	case unix.NETLINK_AUDIT:
		return (*netlinkRequest).answerAudit
	case unix.NETLINK_KOBJECT_UEVENT:
		// No device ever comes or goes, and no event can be made up.
		return func(*netlinkRequest) error { return unix.EPERM }
	}
	return nil
}

// answerAudit is a kernel whose auditing is off, seen from a container: it
// discards the records of those who may write them, and takes no commands.
func (r *netlinkRequest) answerAudit() error {
	who, kind := r.caller.Credentials(), r.header.Type
	isRecord := kind == unix.AUDIT_USER || kind >= unix.AUDIT_FIRST_USER_MSG && kind <= unix.AUDIT_LAST_USER_MSG ||
		kind >= unix.AUDIT_FIRST_USER_MSG2 && kind <= unix.AUDIT_LAST_USER_MSG2
	switch {
	case who.UserNamespace != nil:
		return unix.ECONNREFUSED
	case isRecord && who.Can(unix.CAP_AUDIT_WRITE):
		return nil
	case isRecord || kind >= unix.AUDIT_GET && kind <= unix.AUDIT_GET_FEATURE:
		return unix.EPERM
	}
	return unix.EINVAL
}

// serve answers each message in data.
func (s *netlinkSocket) serve(service func(*netlinkRequest) error, blank netlinkRequest, data []byte) {
	blank.strict = s.on(unix.NETLINK_GET_STRICT_CHK)
	for len(data) >= unix.SizeofNlMsghdr {
		r := blank
		if r.header, _ = socket.Decode[unix.NlMsghdr](data); r.header.Len < unix.SizeofNlMsghdr || int(r.header.Len) > len(data) {
			return
		}
		r.body, data = data[unix.SizeofNlMsghdr:r.header.Len], data[min(netlinkAlign(int(r.header.Len)), len(data)):]
		var err error
		if r.has(unix.NLM_F_REQUEST) && r.header.Type >= unix.NLMSG_MIN_TYPE {
			used, _ := s.inbox.usage()
			r.crowded = used >= s.Settings().ReceiveBuffer
			err = service(&r)
		}
		if err == nil && r.dumped {
			s.queueDump(&r)
			continue
		}
		for _, reply := range r.replies {
			s.offer(netlinkDatagram(s.answer(&r, reply.kind, 0, reply.body), 0, 0))
		}
		if err != nil || r.has(unix.NLM_F_ACK) {
			s.acknowledge(&r, err)
		}
	}
}

func (s *netlinkSocket) answer(r *netlinkRequest, kind, flags uint16, body []byte) []byte {
	return netlinkMessage(unix.NlMsghdr{Type: kind, Flags: flags, Seq: r.header.Seq, Pid: s.port.Load()}, body)
}

// queueDump queues a whole list, which only the network's budget bounds.
func (s *netlinkSocket) queueDump(r *netlinkRequest) {
	var chunk []byte
	flush := func() {
		if len(chunk) > 0 && !s.accept(netlinkDatagram(chunk, 0, 0), math.MaxInt) {
			s.SetError(unix.ENOBUFS)
		}
		chunk = nil
	}
	for _, reply := range r.replies {
		message := s.answer(r, reply.kind, unix.NLM_F_MULTI, reply.body)
		if len(chunk)+len(message) > maxDumpDatagram {
			flush()
		}
		chunk = append(chunk, message...)
	}
	flush()
	chunk = s.answer(r, unix.NLMSG_DONE, unix.NLM_F_MULTI, socket.Int(0))
	flush()
}

// acknowledge reports an outcome. A failure quotes the whole request.
func (s *netlinkSocket) acknowledge(r *netlinkRequest, err error) {
	var errno unix.Errno
	if err != nil && !errors.As(err, &errno) {
		errno = unix.EIO
	}
	body, flags := socket.Encode(unix.NlMsgerr{Error: -int32(errno), Msg: r.header}), uint16(unix.NLM_F_CAPPED)
	if err != nil && !s.on(unix.NETLINK_CAP_ACK) {
		body, flags = append(body, r.body...), 0
	}
	s.offer(netlinkDatagram(s.answer(r, unix.NLMSG_ERROR, flags, body), 0, 0))
}

func netlinkMessage(header unix.NlMsghdr, body []byte) []byte {
	header.Len = uint32(unix.SizeofNlMsghdr + len(body))
	return padded(socket.Encode(header), body)
}

func attribute(kind uint16, value []byte) []byte {
	return padded(socket.Encode(unix.RtAttr{Len: uint16(unix.SizeofRtAttr + len(value)), Type: kind}), value)
}

func padded(header, body []byte) []byte {
	return slices.Concat(header, body, make([]byte, netlinkAlign(len(body))-len(body)))
}

func netlinkAlign(n int) int { return (n + unix.NLMSG_ALIGNTO - 1) &^ (unix.NLMSG_ALIGNTO - 1) }

// attributes are the values that follow a message's fixed part, by their types.
type attributes map[uint16][]byte

// parseBody splits a message into its fixed part and its attributes.
func parseBody[T any](body []byte) (T, attributes, error) {
	fixed, err := socket.Decode[T](body)
	if err != nil {
		return fixed, nil, err
	}
	return fixed, parseAttributes(body[min(netlinkAlign(len(socket.Encode(fixed))), len(body)):]), nil
}

func parseAttributes(rest []byte) attributes {
	found := attributes{}
	for {
		a, err := socket.Decode[unix.RtAttr](rest)
		if err != nil || a.Len < unix.SizeofRtAttr || int(a.Len) > len(rest) {
			return found
		}
		found[a.Type&^(unix.NLA_F_NESTED|unix.NLA_F_NET_BYTEORDER)] = rest[unix.SizeofRtAttr:a.Len]
		rest = rest[min(netlinkAlign(int(a.Len)), len(rest)):]
	}
}

// number returns an attribute of 32 bits, or 0.
func (a attributes) number(kind uint16) int {
	v, _ := socket.Decode[uint32](a[kind])
	return int(v)
}

// within reports whether there are no attributes but the given ones.
func (a attributes) within(known ...uint16) bool {
	for kind := range a {
		if !slices.Contains(known, kind) {
			return false
		}
	}
	return true
}
