package socket

import "net/netip"

// An Interface is a snapshot of a network interface, for /proc and /sys.
type Interface struct {
	Name             string
	Index            int
	HardwareType     uint16 // a unix.ARPHRD_*
	HardwareAddress  [6]byte
	Flags            uint32 // a set of unix.IFF_*
	MTU, QueueLength int
	Addresses        []netip.Prefix
	Received, Sent   Traffic
}

// Traffic counts what has passed an interface in one direction.
type Traffic struct{ Bytes, Packets uint64 }

// A Network lists its interfaces.
type Network interface {
	Interfaces() []Interface
}
