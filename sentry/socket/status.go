package socket

import "net/netip"

// State is one of Linux's TCP states, with which it describes every socket.
type State uint8

// The states that sockets other than TCP's have too.
const (
	Established State = 1
	TimeWait    State = 6
	Closed      State = 7
	Listening   State = 10
)

// A Status is a snapshot of a socket, for /proc/net and sock_diag.
type Status struct {
	Kind
	Identity
	State State
	Shut  Directions

	// Unread and Unsent are in bytes. For a listener they are the connections
	// that wait, and the backlog.
	Unread, Unsent            int
	ReceiveBuffer, SendBuffer int
	Drops                     uint64
	Device                    int // the index of the interface that it is bound to

	// For Internet sockets. A raw socket's local port is its protocol.
	Local, Remote netip.AddrPort
	V6Only        bool

	// For Unix sockets. An abstract name starts with a zero byte.
	Name      string
	PeerInode uint64

	// For netlink sockets.
	Port, Groups uint32
}

// A Reporter is a socket that describes itself.
type Reporter interface {
	Kind() Kind
	Status() Status
}

// BaseStatus returns the part of Status that Base knows.
func (b *Base) BaseStatus() Status {
	s := b.Settings()
	return Status{Kind: b.kind, Identity: b.Identity(), State: Closed, ReceiveBuffer: s.ReceiveBuffer, SendBuffer: s.SendBuffer}
}
