package network

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/netstack"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

const loopbackIndex = 1

// dump repeats a listing that a change interrupted.
func dump[T any](list func() ([]T, error)) (all []T, err error) {
	for range 10 {
		if all, err = list(); !errors.Is(err, netlink.ErrDumpInterrupted) {
			break
		}
	}
	return all, err
}

// listLinks returns the interfaces that are up, but for loopback and the ports of bridges and bonds.
func listLinks() ([]netlink.Link, error) {
	links, err := dump(netlink.LinkList)
	if err != nil {
		return nil, fmt.Errorf("list the interfaces: %w", err)
	}
	return slices.DeleteFunc(links, func(l netlink.Link) bool {
		a := l.Attrs()
		return a.Index == loopbackIndex || a.Flags&net.FlagUp == 0 || a.MasterIndex != 0
	}), nil
}

// survey copies the settings of links, in their order, and the main table's routes through them.
func survey(links []netlink.Link) (netstack.Uplink, error) {
	var u netstack.Uplink
	addresses, err := dump(func() ([]netlink.Addr, error) { return netlink.AddrList(nil, unix.AF_UNSPEC) })
	if err != nil {
		return u, fmt.Errorf("list the addresses: %w", err)
	}
	routes, err := dump(func() ([]netlink.Route, error) { return netlink.RouteList(nil, unix.AF_UNSPEC) })
	if err != nil {
		return u, fmt.Errorf("list the routes: %w", err)
	}
	neighbours, err := dump(func() ([]netlink.Neigh, error) { return netlink.NeighList(0, unix.AF_UNSPEC) })
	if err != nil {
		return u, fmt.Errorf("list the neighbours: %w", err)
	}

	u.Links = make([]netstack.Link, len(links))
	byIndex := map[int]*netstack.Link{}
	for i, l := range links {
		a := l.Attrs()
		u.Links[i] = netstack.Link{Name: a.Name, Index: a.Index, MTU: a.MTU, HardwareAddress: hardwareAddress(a.HardwareAddr)}
		byIndex[a.Index] = &u.Links[i]
	}
	for _, a := range addresses {
		prefix := prefixOf(a.IPNet)
		if link := byIndex[a.LinkIndex]; link != nil && a.Flags&unix.IFA_F_DADFAILED == 0 {
			link.Addresses = append(link.Addresses, prefix)
		} else if a.LinkIndex == loopbackIndex && !prefix.Addr().IsLoopback() {
			u.LoopbackAddresses = append(u.LoopbackAddresses, prefix)
		}
	}
	for _, n := range neighbours {
		if link := byIndex[n.LinkIndex]; link != nil && n.State&unix.NUD_PERMANENT != 0 && n.IP != nil {
			link.Neighbours = append(link.Neighbours, netstack.Neighbour{Address: addressOf(n.IP), HardwareAddress: hardwareAddress(n.HardwareAddr)})
		}
	}
	for _, r := range routes {
		if len(r.MultiPath) > 0 {
			r.LinkIndex, r.Gw = r.MultiPath[0].LinkIndex, r.MultiPath[0].Gw
		}
		if byIndex[r.LinkIndex] != nil && r.Type == unix.RTN_UNICAST && r.Dst != nil {
			u.Routes = append(u.Routes, socket.Route{
				Destination: prefixOf(r.Dst), Gateway: addressOf(r.Gw), Source: addressOf(r.Src),
				Interface: r.LinkIndex, Metric: r.Priority, MTU: r.MTU,
			})
		}
	}
	slices.SortStableFunc(u.Routes, func(a, b socket.Route) int { return cmp.Compare(a.Metric, b.Metric) })
	return u, nil
}

func hardwareAddress(a net.HardwareAddr) (address [6]byte) {
	if len(a) == len(address) {
		copy(address[:], a)
	}
	return address
}

func addressOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

func prefixOf(n *net.IPNet) netip.Prefix {
	bits, _ := n.Mask.Size()
	return netip.PrefixFrom(addressOf(n.IP), bits)
}
