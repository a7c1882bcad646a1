// Package socket is what all families of sockets share: the interface that the
// syscalls use, SOL_SOCKET's options, and the format of control messages. It is
// not an API.
//
// A socket never sleeps. It returns unix.EAGAIN, and notifies its own
// subscribers when the call is worth another try, even if what it waits for is
// room in another socket.
package socket

import (
	"encoding/binary"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A Socket is the behaviour of an open socket. Its methods keep none of the
// slices that they are given.
type Socket interface {
	vfs.FileOps
	vfs.Stream
	vfs.Ioctler
	vfs.Timeouts
	vfs.Messages

	Reporter

	Core() *Core
	Settings() *Settings
	SetError(errno unix.Errno)
	// Publish adds the socket, which now has a file, to its namespace's list.
	Publish(self Socket, id Identity)

	Bind(c vfs.Caller, local Address) error
	// Connect returns unix.EINPROGRESS when it has begun and unix.EALREADY while
	// it goes on. The call after that returns the outcome.
	Connect(c vfs.Caller, peer Address) error
	Listen(c vfs.Caller, backlog int) error
	Accept() (Socket, Address, error)
	Shutdown(directions Directions) error

	LocalAddress() Address
	PeerAddress() (Address, error)

	// Send takes all of a datagram or none, and any part of a stream.
	Send(c vfs.Caller, data []byte, m Outgoing) (int, error)
	// Receive returns nothing and no error at the end of a stream.
	Receive(dst []byte, flags MessageFlags) (Incoming, error)

	Option(c vfs.Caller, o Option) ([]byte, error)
	SetOption(c vfs.Caller, o Option, value []byte) error
}

// Kind is the three arguments of socket.
type Kind struct {
	Family   Family
	Type     Type
	Protocol Protocol
}

// Family is one of unix.AF_*.
type Family int32

func (f Family) String() string {
	switch f {
	case unix.AF_UNSPEC:
		return "AF_UNSPEC"
	case unix.AF_UNIX:
		return "AF_UNIX"
	case unix.AF_INET:
		return "AF_INET"
	case unix.AF_INET6:
		return "AF_INET6"
	case unix.AF_NETLINK:
		return "AF_NETLINK"
	case unix.AF_PACKET:
		return "AF_PACKET"
	}
	return fmt.Sprint(int32(f))
}

// Type is one of unix.SOCK_*, without flags.
type Type int32

func (t Type) String() string {
	switch t {
	case unix.SOCK_STREAM:
		return "SOCK_STREAM"
	case unix.SOCK_DGRAM:
		return "SOCK_DGRAM"
	case unix.SOCK_RAW:
		return "SOCK_RAW"
	case unix.SOCK_SEQPACKET:
		return "SOCK_SEQPACKET"
	}
	return fmt.Sprint(int32(t))
}

// Protocol is a protocol number, whose meaning depends on the family.
type Protocol int32

// Directions is a set of a socket's two directions.
type Directions uint8

// The directions.
const (
	Receiving Directions = 1 << iota
	Sending
	Both = Receiving | Sending
)

// Address is a struct sockaddr as the guest sees it, of any length. Nobody
// changes one that a socket has returned.
type Address []byte

// MaxAddress is the size of struct sockaddr_storage.
const MaxAddress = 128

// Family returns the address's family, or -1 if it is too short to have one.
func (a Address) Family() Family {
	if len(a) < 2 {
		return -1
	}
	return Family(binary.LittleEndian.Uint16(a))
}

// Encode returns the bytes of v, for a T as guest.Ptr describes it.
func Encode[T any](v T) []byte { return guest.Bytes(&v) }

// Decode reads a T from the start of data. It returns unix.EINVAL if data is short.
func Decode[T any](data []byte) (T, error) {
	var v T
	if dst := guest.Bytes(&v); copy(dst, data) < len(dst) {
		return v, unix.EINVAL
	}
	return v, nil
}

// Read is read(2) on s. Descriptors that come with the data are closed.
func Read(s Socket, dst []byte) (int, error) {
	if len(dst) == 0 {
		return 0, nil
	}
	m, err := s.Receive(dst, 0)
	ReleaseFiles(m.Files)
	return m.Copied, err
}

// StoreCount answers an ioctl whose result is an int, such as FIONREAD.
func StoreCount(c vfs.Caller, arg guest.Addr, count int) (int, error) {
	return 0, guest.Ptr[int32](arg).Store(c, int32(count))
}
