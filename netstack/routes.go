package netstack

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// describeTableRoute converts a route of the library's, which keeps only the order
// that the metrics gave.
func (n *Network) describeTableRoute(r tcpip.Route) socket.Route {
	route := socket.Route{
		Destination: netip.PrefixFrom(toNetIP(r.Destination.ID()), r.Destination.Prefix()),
		Gateway:     toNetIP(r.Gateway), Source: toNetIP(r.SourceHint), Interface: int(r.NIC), MTU: int(r.MTU),
	}
	if metric, added := n.configuration.metrics.Load(route); added {
		route.Metric = metric.(int)
		return route
	}
	for _, given := range n.uplink.Routes {
		if given.Destination == route.Destination && given.Interface == route.Interface && given.Gateway == route.Gateway {
			route.Metric = given.Metric
		}
	}
	return route
}

func withoutMetric(r socket.Route) socket.Route {
	r.Metric = 0
	return r
}

// A routeRule says what to do about a route that has a new one's destination and metric.
type routeRule struct{ create, exclusive, replace bool }

func (n *Network) addRoute(route socket.Route, rule routeRule) error {
	if route.Gateway.IsValid() && (route.Interface == 0 || !route.Gateway.IsLinkLocalUnicast()) {
		routes := n.Routes()
		at := slices.IndexFunc(routes, func(r socket.Route) bool {
			return !r.Gateway.IsValid() && r.Destination.Contains(route.Gateway) && (route.Interface == 0 || route.Interface == r.Interface)
		})
		if at < 0 {
			return unix.ENETUNREACH
		}
		route.Interface = routes[at].Interface
	}
	return n.edit(route.Interface, func(e editor) error {
		routes := n.Routes()
		rival := slices.IndexFunc(routes, func(r socket.Route) bool { return r.Destination == route.Destination && r.Metric == route.Metric })
		switch {
		case !e.IsUp():
			return unix.ENETDOWN
		case route.MTU != 0 && (route.MTU < header.IPv4MinimumProcessableDatagramSize || route.MTU > e.MTU),
			route.Source.IsValid() && e.stack.CheckLocalAddress(0, protocolOf(route.Source), fromNetIP(route.Source)) == 0:
			return unix.EINVAL
		case rival >= 0 && rule.exclusive:
			return unix.EEXIST
		case rival >= 0 && rule.replace:
			e.Index = routes[rival].Interface
			e.dropRoutes(func(r socket.Route) bool { return r == routes[rival] })
		case rival < 0 && !rule.create:
			return unix.ENOENT
		case len(routes) >= maxEntries:
			return unix.ENOBUFS
		}
		return e.insertRoute(route)
	})
}

// routeSubnet adds the route that an address implies, unless it is there.
func (e editor) routeSubnet(prefix netip.Prefix) {
	const ipv6Metric = 256
	route := socket.Route{Destination: prefix.Masked(), Interface: e.Index}
	if prefix.Addr().Is6() {
		route.Metric = ipv6Metric
	}
	_ = e.insertRoute(route)
}

// insertRoute keeps the table in the order of longer prefixes, then lower metrics.
func (e editor) insertRoute(route socket.Route) error {
	n, table := e.network, e.stack.GetRouteTable()
	if slices.ContainsFunc(table, func(r tcpip.Route) bool { return withoutMetric(n.describeTableRoute(r)) == withoutMetric(route) }) {
		return unix.EEXIST
	}
	n.configuration.metrics.Store(withoutMetric(route), route.Metric)
	table = append(table, tcpip.Route{
		Destination: subnetOf(route.Destination), Gateway: fromNetIP(route.Gateway), SourceHint: fromNetIP(route.Source),
		NIC: tcpip.NICID(route.Interface), MTU: uint32(route.MTU),
	})
	slices.SortStableFunc(table, func(a, b tcpip.Route) int {
		if longer := b.Destination.Prefix() - a.Destination.Prefix(); longer != 0 {
			return longer
		}
		return n.describeTableRoute(a).Metric - n.describeTableRoute(b).Metric
	})
	e.stack.SetRouteTable(table)
	n.announceRoute(unix.RTM_NEWROUTE, route)
	return nil
}

// removeRoute removes the first route that has all that is given.
func (n *Network) removeRoute(given socket.Route) error {
	for _, r := range n.Routes() {
		if r.Destination == given.Destination && (given.Interface == 0 || given.Interface == r.Interface) &&
			(!given.Gateway.IsValid() || given.Gateway == r.Gateway) && (given.Metric == 0 || given.Metric == r.Metric) {
			return n.edit(r.Interface, func(e editor) error {
				e.dropRoutes(func(other socket.Route) bool { return other == r })
				return nil
			})
		}
	}
	return unix.ESRCH
}

// dropRoutes removes those of the interface's routes that match.
func (e editor) dropRoutes(match func(socket.Route) bool) {
	var dropped []socket.Route
	e.stack.RemoveRoutes(func(r tcpip.Route) bool {
		route := e.network.describeTableRoute(r)
		if route.Interface != e.Index || !match(route) {
			return false
		}
		dropped = append(dropped, route)
		return true
	})
	for _, route := range dropped {
		e.network.configuration.metrics.Delete(withoutMetric(route))
		e.network.announceRoute(unix.RTM_DELROUTE, route)
	}
}

func (n *Network) announceRoute(kind uint16, route socket.Route) {
	group := groupFor(route.Destination.Addr(), unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV6_ROUTE)
	n.announce(group, kind, describeRoute(socket.Classify(route, n.Interfaces())))
}
