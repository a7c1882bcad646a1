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

// A Route leads to a range of addresses through an interface.
type Route struct {
	Destination netip.Prefix
	Gateway     netip.Addr // the zero value if the range is on the link
	Source      netip.Addr // the preferred source, or the zero value
	Interface   int        // its index
	Metric      int
	MTU         int // 0 if it is the interface's
}

// A Network lists its interfaces in the order of their indexes, and its routes in
// the order in which they are tried. Loopback's routes are among them.
type Network interface {
	Interfaces() []Interface
	Routes() []Route
}
