package netstack

import (
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// maxEntries bounds an interface's addresses, a network's routes, and its neighbours.
const maxEntries = 1024

// A configuration is what the guest has changed of a network, beyond what the
// library keeps. None of it reaches the host.
type configuration struct {
	// mu orders changes, and is taken before the library's locks.
	mu          sync.Mutex
	withoutIPv6 map[int]bool // by interface
	// metrics has an int for each socket.Route that the guest added, with no Metric in the key.
	metrics sync.Map
}

func (n *Network) findInterface(match func(socket.Interface) bool) (socket.Interface, error) {
	all := n.Interfaces()
	if at := slices.IndexFunc(all, match); at >= 0 {
		return all[at], nil
	}
	return socket.Interface{}, unix.ENODEV
}

func (n *Network) interfaceAt(index int) (socket.Interface, error) {
	return n.findInterface(func(i socket.Interface) bool { return i.Index == index })
}

func (n *Network) interfaceNamed(name string) (socket.Interface, error) {
	return n.findInterface(func(i socket.Interface) bool { return i.Name == name })
}

// An editor changes one interface, under the configuration's lock.
type editor struct {
	socket.Interface
	network *Network
	stack   *stack.Stack
	nic     tcpip.NICID
}

func (n *Network) edit(index int, change func(e editor) error) error {
	st, err := n.stack()
	if err != nil {
		return err
	}
	n.configuration.mu.Lock()
	defer n.configuration.mu.Unlock()
	i, err := n.interfaceAt(index)
	if err != nil {
		return err
	}
	return change(editor{i, n, st, tcpip.NICID(index)})
}

// announceLink follows a change to the interface itself, and passes on its outcome.
func (e editor) announceLink(failure tcpip.Error) error {
	if i, err := e.network.interfaceAt(e.Index); err == nil && failure == nil {
		e.network.announce(unix.RTNLGRP_LINK, unix.RTM_NEWLINK, describeLink(i))
	}
	return translate(failure)
}

// setFlags takes an interface up or down. No other flag can change.
func (n *Network) setFlags(index int, flags uint32) error {
	const special = unix.IFF_NOARP | unix.IFF_PROMISC | unix.IFF_ALLMULTI | unix.IFF_DEBUG | unix.IFF_DYNAMIC
	return n.edit(index, func(e editor) error {
		switch up := flags&unix.IFF_UP != 0; {
		case flags&special != 0:
			return unix.EOPNOTSUPP
		case up == e.IsUp():
			return nil
		case up:
			return e.raise()
		}
		e.dropIPv6()
		e.dropRoutes(func(socket.Route) bool { return true })
		return e.announceLink(e.stack.DisableNIC(e.nic))
	})
}

func (e editor) raise() error {
	if err := e.announceLink(e.stack.EnableNIC(e.nic)); err != nil {
		return err
	}
	e.Flags |= unix.IFF_UP
	for _, prefix := range e.Addresses {
		e.routeSubnet(prefix)
	}
	e.addLoopbackAddresses()
	return nil
}

func (e editor) addLoopbackAddresses() {
	if e.Flags&unix.IFF_LOOPBACK != 0 && e.IsUp() {
		for _, prefix := range loopbackPrefixes() {
			_ = e.add(prefix, true) // It may be there already, or IPv6 may be off.
		}
	}
}

func (e editor) dropIPv6() {
	for _, prefix := range e.Addresses {
		if prefix.Addr().Is6() {
			e.remove(prefix)
		}
	}
	e.dropRoutes(func(r socket.Route) bool { return r.Destination.Addr().Is6() })
}

// disableIPv6 is the setting of that name.
func (n *Network) disableIPv6(index int, disable bool) error {
	return n.edit(index, func(e editor) error {
		if n.configuration.withoutIPv6 == nil {
			n.configuration.withoutIPv6 = map[int]bool{}
		}
		if n.configuration.withoutIPv6[index] = disable; disable {
			e.dropIPv6()
		} else {
			e.addLoopbackAddresses()
		}
		return nil
	})
}

func (n *Network) lacksIPv6(index int) bool {
	n.configuration.mu.Lock()
	defer n.configuration.mu.Unlock()
	return n.configuration.withoutIPv6[index]
}

// setMTU stops at what the interface started with, which is all that its link carries.
func (n *Network) setMTU(index, mtu int) error {
	return n.edit(index, func(e editor) error {
		most := loopbackMTU
		for _, l := range n.uplink.Links {
			if l.Index == index {
				most = l.MTU
			}
		}
		if mtu < header.IPv4MinimumMTU || mtu > most {
			return unix.EINVAL
		}
		if err := e.announceLink(e.stack.SetNICMTU(e.nic, uint32(mtu))); err != nil {
			return err
		}
		if mtu < header.IPv6MinimumMTU {
			e.dropIPv6()
		}
		return nil
	})
}

func (n *Network) rename(index int, name string) error {
	return n.edit(index, func(e editor) error {
		switch _, free := n.interfaceNamed(name); {
		case name == e.Name:
			return nil
		case name == "" || name == "." || name == ".." || len(name) >= unix.IFNAMSIZ || strings.ContainsAny(name, "/:% \t\n\v\f\r"):
			return unix.EINVAL
		case free == nil:
			return unix.EEXIST
		}
		return e.announceLink(e.stack.SetNICName(e.nic, name))
	})
}

// addAddress adds an address, and if routed, the route to its subnet.
func (n *Network) addAddress(index int, prefix netip.Prefix, routed bool) error {
	return n.edit(index, func(e editor) error { return e.add(prefix, routed) })
}

func (e editor) add(prefix netip.Prefix, routed bool) error {
	switch ip := prefix.Addr(); {
	case ip.IsUnspecified() || ip.IsMulticast() || ip.Is4In6():
		return unix.EADDRNOTAVAIL
	case ip.Is6() && e.network.configuration.withoutIPv6[e.Index]:
		return unix.EACCES
	case len(e.Addresses) >= maxEntries:
		return unix.ENOBUFS
	}
	if err := e.stack.AddProtocolAddress(e.nic, protocolAddress(prefix), stack.AddressProperties{}); err != nil {
		return translate(err)
	}
	e.announceAddress(unix.RTM_NEWADDR, prefix)
	if routed && e.IsUp() {
		e.routeSubnet(prefix)
	}
	return nil
}

func (e editor) announceAddress(kind uint16, prefix netip.Prefix) {
	e.network.announce(groupFor(prefix.Addr(), unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV6_IFADDR), kind, describeAddress(e.Interface, prefix))
}

// removeAddress takes along the routes that depend on the address.
func (n *Network) removeAddress(index int, ip netip.Addr) error {
	return n.edit(index, func(e editor) error {
		at := slices.IndexFunc(e.Addresses, func(p netip.Prefix) bool { return p.Addr() == ip })
		if at < 0 {
			return unix.EADDRNOTAVAIL
		}
		gone := e.Addresses[at]
		e.remove(gone)
		left := slices.Delete(e.Addresses, at, at+1)
		kept := slices.ContainsFunc(left, func(p netip.Prefix) bool { return p.Masked() == gone.Masked() })
		e.dropRoutes(func(r socket.Route) bool {
			return r.Source == ip || !kept && (r.Destination == gone.Masked() || gone.Contains(r.Gateway))
		})
		if kept && e.IsUp() {
			e.routeSubnet(gone)
		}
		return nil
	})
}

func (e editor) remove(prefix netip.Prefix) {
	if e.stack.RemoveAddress(e.nic, fromNetIP(prefix.Addr())) == nil {
		e.announceAddress(unix.RTM_DELADDR, prefix)
	}
}
