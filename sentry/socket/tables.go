package socket

import (
	"cmp"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// Tables is all that /proc shows of a network namespace.
type Tables interface {
	Network
	Core() *Core
	Neighbours() []Neighbour
	// Sockets includes TCP connections that have no file.
	Sockets() []Status
	Counters() []CounterGroup
	// Tunables has the same paths in every namespace, but for those of interfaces.
	Tunables() []Tunable
	InterfaceTunables(name string) []Tunable
}

// A Tunable is a file below /proc/sys/net. Set is nil if it cannot be changed.
type Tunable struct {
	Path string
	Get  func() string
	Set  func(text string) error
}

// A CounterGroup is one protocol's part of /proc/net/snmp.
type CounterGroup struct {
	Protocol string
	Counters []Counter
}

// A Counter is a value with the name that the MIB gives it.
type Counter struct {
	Name  string
	Value int64
}

// A Neighbour is an entry of ARP or of neighbour discovery.
type Neighbour struct {
	Interface       int
	Address         netip.Addr
	HardwareAddress [6]byte
	State           uint16 // a unix.NUD_*
}

// IsResolved reports whether the hardware address is known.
func (n Neighbour) IsResolved() bool {
	return n.State != 0 && n.State&(unix.NUD_INCOMPLETE|unix.NUD_FAILED) == 0
}

// Condition is an interface's operational state, as RFC 2863 has it and Linux numbers it.
type Condition uint8

const (
	conditionUnknown Condition = 0
	conditionDown    Condition = 2
	conditionUp      Condition = 6
)

func (c Condition) String() string {
	switch c {
	case conditionDown:
		return "down"
	case conditionUp:
		return "up"
	}
	return "unknown"
}

// IsUp reports whether the interface has IFF_UP.
func (i Interface) IsUp() bool { return i.Flags&unix.IFF_UP != 0 }

// Condition returns the operational state.
func (i Interface) Condition() Condition {
	switch {
	case !i.IsUp():
		return conditionDown
	case i.Flags&unix.IFF_LOOPBACK != 0:
		return conditionUnknown
	}
	return conditionUp
}

// BroadcastAddress returns the hardware address that reaches the whole link.
func (i Interface) BroadcastAddress() [6]byte {
	if i.Flags&unix.IFF_BROADCAST == 0 {
		return [6]byte{}
	}
	return [6]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
}

// A TableEntry is a route as Linux would list it.
type TableEntry struct {
	Route
	Table, Type uint8 // a unix.RT_TABLE_* and a unix.RTN_*
	// Implied says that an address brought it.
	Implied bool
}

// Classify places a route in Linux's tables.
func Classify(r Route, interfaces []Interface) TableEntry {
	e := TableEntry{Route: r, Table: unix.RT_TABLE_MAIN, Type: unix.RTN_UNICAST}
	for _, i := range interfaces {
		at := slices.IndexFunc(i.Addresses, func(p netip.Prefix) bool { return p.Masked() == r.Destination })
		if i.Index != r.Interface || r.Gateway.IsValid() || at < 0 {
			continue
		}
		own := i.Addresses[at].Addr()
		if e.Implied = true; own.Is4() {
			e.Source = cmp.Or(e.Source, own)
		}
		if i.Flags&unix.IFF_LOOPBACK != 0 && (own.Is4() || r.Destination.IsSingleIP()) {
			e.Table, e.Type, e.Metric = unix.RT_TABLE_LOCAL, unix.RTN_LOCAL, 0
		}
	}
	return e
}

// RoutingTables returns a network's routes and its local addresses, in Linux's order.
func RoutingTables(n Network) []TableEntry {
	var all []TableEntry
	interfaces := n.Interfaces()
	for _, r := range n.Routes() {
		all = append(all, Classify(r, interfaces))
	}
	for _, i := range interfaces {
		for _, prefix := range i.Addresses {
			own := prefix.Addr()
			e := TableEntry{Route{Destination: netip.PrefixFrom(own, own.BitLen()), Interface: i.Index}, unix.RT_TABLE_LOCAL, unix.RTN_LOCAL, true}
			if own.Is4() {
				e.Source = own
			}
			if !slices.Contains(all, e) {
				all = append(all, e)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b TableEntry) int {
		x, y := a.Destination.Addr(), b.Destination.Addr()
		return cmp.Or(x.BitLen()-y.BitLen(), cmp.Compare(a.Table, b.Table), x.Compare(y))
	})
	return all
}
