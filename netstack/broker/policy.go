package broker

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/policy"
)

// A Policy says what a guest may reach and offer. The zero value allows nothing.
type Policy struct {
	// Fence, if not nil, decides in place of the other fields.
	Fence *Fence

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

// Asks returns what the Sentry need ask about: which services at the guest's own
// addresses, and whether its listening ports. That saves time, and decides nothing.
func (p *Policy) Asks() (local Services, listens bool) {
	if p.Fence == nil {
		return p.Loopback, p.Listen
	}
	rules := &p.Fence.Rules
	local = Services{netip.AddrPortFrom(netip.Addr{}, DNSPort)}
	for _, r := range rules.Hosts() {
		if r.IsLocalhost() || r.Addresses.Addr().IsLoopback() {
			local = append(local, netip.AddrPortFrom(netip.Addr{}, r.Port))
		}
	}
	// The clients of a published UDP port are on loopback, at any port.
	if slices.ContainsFunc(rules.Publish, func(p policy.Port) bool { return p.UDP }) {
		local = append(local, netip.AddrPort{})
	}
	return local, len(rules.Publish) > 0
}

// ListensLow reports whether a port below 1024 may be published.
func (p *Policy) ListensLow() bool {
	if p.Fence == nil {
		return p.Listen
	}
	return slices.ContainsFunc(p.Fence.Rules.Publish, func(p policy.Port) bool { return p.Host < 1024 })
}

// dial decides a connection, or a datagram.
func (p *Policy) dial(to netip.AddrPort) error {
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
