package netstack

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

// answerRouting is the kernel's side of NETLINK_ROUTE.
func (r *netlinkRequest) answerRouting() error {
	kind := r.header.Type
	// Each subject has NEW, DEL, GET and SET.
	reads := (kind-unix.RTM_BASE)%4 == unix.RTM_GETLINK-unix.RTM_BASE
	switch {
	case len(r.body) == 0:
		return nil
	case !reads && (!r.trusted || !r.network.core.Allows(r.caller, unix.CAP_NET_ADMIN)):
		return unix.EPERM
	case reads && r.has(unix.NLM_F_DUMP):
		return r.dump(r.dumpRouting)
	}
	switch kind {
	case unix.RTM_GETLINK:
		return r.getLink()
	case unix.RTM_NEWLINK, unix.RTM_SETLINK:
		return r.setLink()
	case unix.RTM_NEWADDR, unix.RTM_DELADDR:
		return r.changeAddress()
	case unix.RTM_GETROUTE:
		return r.getRoute()
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		return r.changeRoute()
	case unix.RTM_NEWNEIGH, unix.RTM_DELNEIGH:
		return r.changeNeighbour()
	}
	return unix.EOPNOTSUPP
}

func (r *netlinkRequest) dumpRouting() error {
	switch r.header.Type {
	case unix.RTM_GETLINK:
		for _, i := range r.network.Interfaces() {
			r.reply(unix.RTM_NEWLINK, describeLink(i))
		}
	case unix.RTM_GETADDR:
		return r.dumpAddresses()
	case unix.RTM_GETROUTE:
		r.dumpRoutes()
	case unix.RTM_GETNEIGH:
		r.dumpNeighbours()
	case unix.RTM_GETRULE:
		r.dumpRules()
	case unix.RTM_GETQDISC, unix.RTM_GETTCLASS, unix.RTM_GETTFILTER, unix.RTM_GETNEXTHOP:
		// There are none.
	default:
		return unix.EOPNOTSUPP
	}
	return nil
}

// wants reports whether a dump asks for the family of an address. One that names
// a family without addresses gets them all.
func (r *netlinkRequest) wants(a netip.Addr) bool {
	family := r.body[0]
	return family == familyOf(a) || family != unix.AF_INET && family != unix.AF_INET6
}

// address returns an attribute that is an address, or the zero value if it is absent.
func (a attributes) address(kind uint16, family uint8) (netip.Addr, error) {
	value, present := a[kind]
	ip, valid := netip.AddrFromSlice(value)
	if present && (!valid || familyOf(ip) != family) {
		return netip.Addr{}, unix.EINVAL
	}
	return ip, nil
}

// groupFor returns the multicast group for an address's family.
func groupFor(a netip.Addr, ipv4, ipv6 uint32) uint32 {
	if a.Is4() {
		return ipv4
	}
	return ipv6
}
