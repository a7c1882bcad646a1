package broker

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// A Policy says what a guest may reach and offer. Its two methods are the only
// places where that is decided. The zero value allows nothing.
type Policy struct {
	// Outside allows every unicast address but loopback's.
	Outside bool
	// Loopback has the services on loopback that are allowed.
	Loopback Services
	// Listen puts each port on which the guest listens at the same address of the host.
	Listen bool
}

// Services is a set of addresses and ports. The zero Addr and port 0 match any.
type Services []netip.AddrPort

// Has reports whether the set includes a service.
func (s Services) Has(service netip.AddrPort) bool {
	return slices.ContainsFunc(s, func(a netip.AddrPort) bool {
		return (!a.Addr().IsValid() || a.Addr() == service.Addr()) && (a.Port() == 0 || a.Port() == service.Port())
	})
}

// dial decides a connection, or a datagram.
func (p *Policy) dial(_ Protocol, to netip.AddrPort) error {
	switch address := to.Addr(); {
	case !address.IsValid():
		return unix.EINVAL
	case address.IsUnspecified(): // Linux would take it for loopback.
		return unix.ECONNREFUSED
	case address.IsLoopback() && !p.Loopback.Has(to):
		return unix.ECONNREFUSED
	case !address.IsLoopback() && !p.Outside, address.IsMulticast():
		return unix.ENETUNREACH
	}
	return nil
}

// listen decides whether a guest's port is published, and where.
func (p *Policy) listen(_ Protocol, guest netip.AddrPort) (host netip.AddrPort, published bool) {
	return guest, p.Listen
}
