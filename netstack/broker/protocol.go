// Package broker is the process that makes host sockets for a sandbox, and the
// Sentry's client of it. It is not an API.
//
// The Sentry asks for a flow on the control socket. It gets one end of a Unix
// socket pair, and the broker relays between the other end and a host socket. So
// the Sentry never holds an Internet socket, which it could point elsewhere.
// Policy decides every dial and listen, or a Fence if the user gave rules, and the
// broker trusts nothing it is sent.
package broker

import (
	"encoding/binary"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"
)

// A Protocol is what a flow carries.
type Protocol uint8

// The protocols. Ping is ICMP's echo, of either version.
const (
	TCP Protocol = iota + 1
	UDP
	Ping
)

func (p Protocol) String() string {
	switch p {
	case TCP:
		return "tcp"
	case UDP:
		return "udp"
	}
	return "ping"
}

// A Kind says what a Message means, and which of its fields count.
type Kind uint8

// Requests on the control socket. Each is answered with Done and a flow, or Failed.
const (
	// dial connects TCP to Remote. The flow begins with Done or Failed.
	dial Kind = iota + 1
	// open makes a UDP or Ping socket of Local's family, which hears only those it sends to.
	open
	// listen takes TCP or UDP for the guest's Local. Done comes with no flow if that is not published.
	listen
)

// Messages on a flow.
const (
	// Done on a TCP flow says that it is connected, or later that the host has all that preceded End.
	Done Kind = iota + 64
	// Failed has an Errno, and follows the last Data from the host on a TCP flow.
	Failed
	// Refused says that the host takes no more Data: on a flow of datagrams, for Remote.
	Refused
	// Data has a Payload. A datagram has its Remote too, and Local if that matters.
	Data
	// End follows the last Data in one direction. A TCP flow that closes without it is reset.
	End
	// Accepted brings the Flow of a connection from Remote to Local.
	Accepted
)

// A Message is one packet between the Sentry and the broker.
type Message struct {
	Kind          Kind
	Protocol      Protocol
	OnlyIPv6      bool
	Errno         unix.Errno
	Remote, Local netip.AddrPort
	Payload       []byte
	Flow          *Flow
}

const (
	addressSize = 1 + 16 + 2
	headerSize  = 4 + 2*addressSize

	// maxPayload holds any datagram.
	maxPayload = 1 << 16
)

// A Buffer holds a Message. Flows share a pool of them, so an idle one has none.
type Buffer [headerSize + maxPayload]byte

var buffers = sync.Pool{New: func() any { return new(Buffer) }}

// NewBuffer returns a Buffer with arbitrary contents.
func NewBuffer() *Buffer { return buffers.Get().(*Buffer) }

// Release gives b back.
func (b *Buffer) Release() { buffers.Put(b) }

// Payload is the place from which one is sent without a copy.
func (b *Buffer) Payload() []byte { return b[headerSize:] }

func (b *Buffer) encode(m *Message) []byte {
	b[0], b[1], b[2], b[3] = byte(m.Kind), byte(m.Protocol), 0, byte(m.Errno)
	if m.OnlyIPv6 {
		b[2] = 1
	}
	putAddress(b[4:], m.Remote)
	putAddress(b[4+addressSize:], m.Local)
	if len(m.Payload) > 0 && &m.Payload[0] == &b[headerSize] {
		return b[:headerSize+len(m.Payload)]
	}
	return b[:headerSize+copy(b.Payload(), m.Payload)]
}

func decode(packet []byte) (Message, error) {
	if len(packet) < headerSize {
		return Message{}, unix.EPROTO
	}
	return Message{
		Kind: Kind(packet[0]), Protocol: Protocol(packet[1]), OnlyIPv6: packet[2] != 0, Errno: unix.Errno(packet[3]),
		Remote: addressAt(packet[4:]), Local: addressAt(packet[4+addressSize:]), Payload: packet[headerSize:],
	}, nil
}

func putAddress(b []byte, a netip.AddrPort) {
	b[0] = 0
	if a.IsValid() {
		b[0] = 1
	}
	*(*[16]byte)(b[1:]) = a.Addr().As16()
	binary.LittleEndian.PutUint16(b[17:], a.Port())
}

// addressAt gives an IPv4 address one spelling, so that Policy sees no other.
func addressAt(b []byte) netip.AddrPort {
	if b[0] == 0 {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(netip.AddrFrom16([16]byte(b[1:])).Unmap(), binary.LittleEndian.Uint16(b[17:]))
}
