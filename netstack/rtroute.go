package netstack

import (
	"cmp"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

func describeRoute(e socket.TableEntry) []byte {
	to := e.Destination.Addr()
	info := unix.RtMsg{Family: familyOf(to), Dst_len: uint8(e.Destination.Bits()), Table: e.Table, Protocol: unix.RTPROT_BOOT, Type: e.Type}
	if e.Implied {
		info.Protocol = unix.RTPROT_KERNEL
	}
	switch {
	case to.Is6() || e.Gateway.IsValid():
	case e.Type == unix.RTN_LOCAL:
		info.Scope = unix.RT_SCOPE_HOST
	default:
		info.Scope = unix.RT_SCOPE_LINK
	}
	return append(socket.Encode(info), routeAttributes(e)...)
}

func routeAttributes(e socket.TableEntry) []byte {
	body := attribute(unix.RTA_TABLE, socket.Int(e.Table))
	add := func(present bool, kind uint16, value []byte) {
		if present {
			body = append(body, attribute(kind, value)...)
		}
	}
	add(e.Destination.Bits() > 0, unix.RTA_DST, e.Destination.Addr().AsSlice())
	add(e.Metric != 0, unix.RTA_PRIORITY, socket.Int(e.Metric))
	add(e.MTU != 0, unix.RTA_METRICS, attribute(unix.RTAX_MTU, socket.Int(e.MTU)))
	add(e.Source.IsValid(), unix.RTA_PREFSRC, e.Source.AsSlice())
	add(e.Gateway.IsValid(), unix.RTA_GATEWAY, e.Gateway.AsSlice())
	add(true, unix.RTA_OIF, socket.Int(e.Interface))
	add(e.Destination.Addr().Is6(), unix.RTA_PREF, []byte{0})
	return body
}

func (r *netlinkRequest) dumpRoutes() {
	var table, index int
	if asked, given, err := parseBody[unix.RtMsg](r.body); r.strict && err == nil {
		if asked.Flags&unix.RTM_F_CLONED != 0 {
			return // Nothing is cached.
		}
		table, index = cmp.Or(given.number(unix.RTA_TABLE), int(asked.Table)), given.number(unix.RTA_OIF)
	}
	for _, e := range socket.RoutingTables(r.network) {
		if r.wants(e.Destination.Addr()) && (table == 0 || table == int(e.Table)) && (index == 0 || index == e.Interface) {
			r.reply(unix.RTM_NEWROUTE, describeRoute(e))
		}
	}
}

// dumpRules lists the two that every lookup follows. A rule starts like a route.
func (r *netlinkRequest) dumpRules() {
	const mainPriority = 32766
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		if !r.wants(wildcardOf(family)) {
			continue
		}
		for n, table := range []uint8{unix.RT_TABLE_LOCAL, unix.RT_TABLE_MAIN} {
			r.reply(unix.RTM_NEWRULE, slices.Concat(
				socket.Encode(unix.RtMsg{Family: family, Table: table, Type: unix.FR_ACT_TO_TBL}),
				attribute(unix.FRA_TABLE, socket.Int(table)), attribute(unix.FRA_PRIORITY, socket.Int(n*mainPriority)),
			))
		}
	}
}

// getRoute asks the stack how it would send a packet.
func (r *netlinkRequest) getRoute() error {
	info, given, err := parseBody[unix.RtMsg](r.body)
	if err != nil {
		return err
	}
	to, badDestination := given.address(unix.RTA_DST, info.Family)
	from, badSource := given.address(unix.RTA_SRC, info.Family)
	if to = cmp.Or(to, wildcardOf(info.Family)); !to.IsValid() {
		return unix.EOPNOTSUPP
	}
	st, err := r.network.stack()
	if err = cmp.Or(badDestination, badSource, err); err != nil {
		return err
	}
	route, failure := st.FindRoute(tcpip.NICID(given.number(unix.RTA_OIF)), fromNetIP(from), fromNetIP(to), protocolOf(to), false)
	if failure != nil {
		return unix.ENETUNREACH
	}
	defer route.Release()
	e := socket.TableEntry{Table: unix.RT_TABLE_MAIN, Type: unix.RTN_UNICAST, Route: socket.Route{
		Destination: netip.PrefixFrom(to, to.BitLen()), Interface: int(route.OutgoingNIC()),
		Gateway: toNetIP(route.NextHop()), Source: toNetIP(route.LocalAddress()),
	}}
	switch {
	case to.IsMulticast():
		e.Type = unix.RTN_MULTICAST
	case route.IsOutboundBroadcast():
		e.Type = unix.RTN_BROADCAST
	case slices.ContainsFunc(socket.RoutingTables(r.network), func(e socket.TableEntry) bool {
		return e.Type == unix.RTN_LOCAL && e.Destination.Contains(to)
	}):
		e.Type, e.Interface, e.Gateway = unix.RTN_LOCAL, loopbackIndex, netip.Addr{}
	}
	answer := unix.RtMsg{Family: info.Family, Dst_len: uint8(to.BitLen()), Table: e.Table, Type: e.Type}
	if to.Is4() {
		answer.Flags = unix.RTM_F_CLONED
	}
	r.reply(unix.RTM_NEWROUTE, append(socket.Encode(answer), routeAttributes(e)...))
	return nil
}

// changeRoute adds or removes a unicast route of the main table.
func (r *netlinkRequest) changeRoute() error {
	const usualIPv6Metric = 1024
	info, given, err := parseBody[unix.RtMsg](r.body)
	if err != nil {
		return err
	}
	table := cmp.Or(given.number(unix.RTA_TABLE), int(info.Table), unix.RT_TABLE_MAIN)
	if !wildcardOf(info.Family).IsValid() || table != unix.RT_TABLE_MAIN || info.Type > unix.RTN_UNICAST || info.Src_len != 0 || info.Tos != 0 ||
		!given.within(unix.RTA_DST, unix.RTA_GATEWAY, unix.RTA_PREFSRC, unix.RTA_OIF, unix.RTA_PRIORITY, unix.RTA_METRICS, unix.RTA_TABLE, unix.RTA_PREF) {
		return unix.EOPNOTSUPP
	}
	to, badDestination := given.address(unix.RTA_DST, info.Family)
	gateway, badGateway := given.address(unix.RTA_GATEWAY, info.Family)
	source, badSource := given.address(unix.RTA_PREFSRC, info.Family)
	route := socket.Route{
		Destination: netip.PrefixFrom(cmp.Or(to, wildcardOf(info.Family)), int(info.Dst_len)), Gateway: gateway, Source: source,
		Interface: given.number(unix.RTA_OIF), Metric: given.number(unix.RTA_PRIORITY),
		MTU: parseAttributes(given[unix.RTA_METRICS]).number(unix.RTAX_MTU),
	}
	if info.Family == unix.AF_INET6 {
		route.Destination = route.Destination.Masked()
	}
	switch {
	case cmp.Or(badDestination, badGateway, badSource) != nil || !route.Destination.IsValid() || route.Destination != route.Destination.Masked():
		return unix.EINVAL
	case r.header.Type == unix.RTM_DELROUTE:
		return r.network.removeRoute(route)
	case info.Family == unix.AF_INET6 && route.Metric == 0:
		route.Metric = usualIPv6Metric
	}
	return r.network.addRoute(route, routeRule{
		create: r.has(unix.NLM_F_CREATE), exclusive: r.has(unix.NLM_F_EXCL), replace: r.has(unix.NLM_F_REPLACE),
	})
}
