package netstack

import (
	"math"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

func describeLink(i socket.Interface) []byte {
	const counters = 24 // in struct rtnl_link_stats, which starts with these four
	wide := [counters]uint64{i.Received.Packets, i.Sent.Packets, i.Received.Bytes, i.Sent.Bytes}
	var narrow [counters]uint32
	for n, count := range wide {
		narrow[n] = uint32(count)
	}
	flags, broadcast := i.Flags, i.BroadcastAddress()
	if i.IsUp() {
		flags |= unix.IFF_LOWER_UP
	}
	return slices.Concat(
		socket.Encode(unix.IfInfomsg{Type: i.HardwareType, Index: int32(i.Index), Flags: flags}),
		attribute(unix.IFLA_IFNAME, []byte(i.Name+"\x00")),
		attribute(unix.IFLA_TXQLEN, socket.Int(i.QueueLength)),
		attribute(unix.IFLA_OPERSTATE, []byte{byte(i.Condition())}),
		attribute(unix.IFLA_LINKMODE, []byte{0}),
		attribute(unix.IFLA_MTU, socket.Int(i.MTU)),
		attribute(unix.IFLA_GROUP, socket.Int(0)),
		attribute(unix.IFLA_CARRIER, []byte{1}),
		attribute(unix.IFLA_QDISC, []byte("noqueue\x00")),
		attribute(unix.IFLA_ADDRESS, i.HardwareAddress[:]),
		attribute(unix.IFLA_BROADCAST, broadcast[:]),
		attribute(unix.IFLA_STATS64, guest.SliceBytes(wide[:])),
		attribute(unix.IFLA_STATS, guest.SliceBytes(narrow[:])),
	)
}

// findLink returns the interface that a request names, by index or by name.
func (r *netlinkRequest) findLink(info unix.IfInfomsg, given attributes) (socket.Interface, error) {
	if info.Index > 0 {
		return r.network.interfaceAt(int(info.Index))
	}
	return r.network.interfaceNamed(unix.ByteSliceToString(given[unix.IFLA_IFNAME]))
}

func (r *netlinkRequest) getLink() error {
	info, given, err := parseBody[unix.IfInfomsg](r.body)
	if err != nil || info.Index <= 0 && given[unix.IFLA_IFNAME] == nil && given[unix.IFLA_ALT_IFNAME] == nil {
		return unix.EINVAL
	}
	i, err := r.findLink(info, given)
	if err == nil {
		r.reply(unix.RTM_NEWLINK, describeLink(i))
	}
	return err
}

// setLink changes an interface. None can be made.
func (r *netlinkRequest) setLink() error {
	info, given, err := parseBody[unix.IfInfomsg](r.body)
	if err != nil {
		return err
	}
	creates := r.header.Type == unix.RTM_NEWLINK
	i, err := r.findLink(info, given)
	switch {
	case err != nil && creates && r.has(unix.NLM_F_CREATE):
		return unix.EOPNOTSUPP
	case err != nil:
		return err
	case creates && r.has(unix.NLM_F_EXCL):
		return unix.EEXIST
	case !given.within(unix.IFLA_IFNAME, unix.IFLA_MTU, unix.IFLA_EXT_MASK):
		return unix.EOPNOTSUPP
	}
	if given[unix.IFLA_MTU] != nil {
		if err := r.network.setMTU(i.Index, given.number(unix.IFLA_MTU)); err != nil {
			return err
		}
	}
	if name, ok := given[unix.IFLA_IFNAME]; ok {
		if err := r.network.rename(i.Index, unix.ByteSliceToString(name)); err != nil {
			return err
		}
	}
	if info.Change == 0 && info.Flags != 0 {
		info.Change = math.MaxUint32
	}
	return r.network.setFlags(i.Index, i.Flags&^info.Change|info.Flags&info.Change)
}

func scopeOf(a netip.Addr) uint8 {
	switch {
	case a.IsLoopback():
		return unix.RT_SCOPE_HOST
	case a.Is6() && a.IsLinkLocalUnicast():
		return unix.RT_SCOPE_LINK
	}
	return unix.RT_SCOPE_UNIVERSE
}

// broadcastOf returns the broadcast address of an interface's subnet, or the zero value.
func broadcastOf(i socket.Interface, prefix netip.Prefix) netip.Addr {
	if i.Flags&unix.IFF_BROADCAST == 0 || !prefix.Addr().Is4() || prefix.Bits() > 30 {
		return netip.Addr{}
	}
	subnet := subnetOf(prefix)
	return toNetIP(subnet.Broadcast())
}

func describeAddress(i socket.Interface, prefix netip.Prefix) []byte {
	ip := prefix.Addr()
	body := slices.Concat(
		socket.Encode(unix.IfAddrmsg{
			Family: familyOf(ip), Prefixlen: uint8(prefix.Bits()), Flags: unix.IFA_F_PERMANENT, Scope: scopeOf(ip), Index: uint32(i.Index),
		}),
		attribute(unix.IFA_ADDRESS, ip.AsSlice()),
	)
	if ip.Is4() {
		body = append(body, attribute(unix.IFA_LOCAL, ip.AsSlice())...)
		if broadcast := broadcastOf(i, prefix); broadcast.IsValid() {
			body = append(body, attribute(unix.IFA_BROADCAST, broadcast.AsSlice())...)
		}
		body = append(body, attribute(unix.IFA_LABEL, []byte(i.Name+"\x00"))...)
	}
	return slices.Concat(body,
		attribute(unix.IFA_FLAGS, socket.Int(unix.IFA_F_PERMANENT)),
		attribute(unix.IFA_CACHEINFO, socket.Encode(unix.IfaCacheinfo{Prefered: math.MaxUint32, Valid: math.MaxUint32})), //nolint:misspell // Linux spells it so.
	)
}

func (r *netlinkRequest) dumpAddresses() error {
	interfaces := r.network.Interfaces()
	if asked, _ := socket.Decode[unix.IfAddrmsg](r.body); r.strict && asked.Index != 0 {
		i, err := r.network.interfaceAt(int(asked.Index))
		if err != nil {
			return err
		}
		interfaces = []socket.Interface{i}
	}
	for _, ipv4 := range []bool{true, false} {
		for _, i := range interfaces {
			for _, prefix := range i.Addresses {
				if prefix.Addr().Is4() == ipv4 && r.wants(prefix.Addr()) {
					r.reply(unix.RTM_NEWADDR, describeAddress(i, prefix))
				}
			}
		}
	}
	return nil
}

func (r *netlinkRequest) changeAddress() error {
	info, given, err := parseBody[unix.IfAddrmsg](r.body)
	if err != nil {
		return err
	}
	if !wildcardOf(info.Family).IsValid() {
		return unix.EOPNOTSUPP
	}
	if given[unix.IFA_LOCAL] == nil {
		given[unix.IFA_LOCAL] = given[unix.IFA_ADDRESS]
	}
	local, err := given.address(unix.IFA_LOCAL, info.Family)
	prefix := netip.PrefixFrom(local, int(info.Prefixlen))
	if err != nil || !prefix.IsValid() {
		return unix.EINVAL
	}
	if r.header.Type == unix.RTM_DELADDR {
		return r.network.removeAddress(int(info.Index), local)
	}
	if peer := given[unix.IFA_ADDRESS]; peer != nil && !slices.Equal(peer, local.AsSlice()) {
		return unix.EOPNOTSUPP
	}
	routed := given.number(unix.IFA_FLAGS)&unix.IFA_F_NOPREFIXROUTE == 0
	if err = r.network.addAddress(int(info.Index), prefix, routed); err == unix.EEXIST && r.has(unix.NLM_F_REPLACE) && !r.has(unix.NLM_F_EXCL) {
		return nil
	}
	return err
}

func (r *netlinkRequest) dumpNeighbours() {
	_, given, _ := parseBody[unix.NdMsg](r.body)
	for _, n := range r.network.Neighbours() {
		if only := given.number(unix.NDA_IFINDEX); !r.wants(n.Address) || only != 0 && only != n.Interface {
			continue
		}
		body := slices.Concat(
			socket.Encode(unix.NdMsg{Family: familyOf(n.Address), Ifindex: int32(n.Interface), State: n.State, Type: unix.RTN_UNICAST}),
			attribute(unix.NDA_DST, n.Address.AsSlice()),
		)
		if n.IsResolved() {
			body = append(body, attribute(unix.NDA_LLADDR, n.HardwareAddress[:])...)
		}
		r.reply(unix.RTM_NEWNEIGH, body)
	}
}

// changeNeighbour adds a permanent entry, or removes any.
func (r *netlinkRequest) changeNeighbour() error {
	info, given, err := parseBody[unix.NdMsg](r.body)
	if err != nil {
		return err
	}
	ip, err := given.address(unix.NDA_DST, info.Family)
	switch {
	case err != nil || !ip.IsValid():
		return unix.EINVAL
	case r.header.Type == unix.RTM_DELNEIGH:
		return r.network.removeNeighbour(int(info.Ifindex), ip)
	case info.State != unix.NUD_PERMANENT:
		return unix.EOPNOTSUPP
	}
	hardware, err := socket.Decode[[6]byte](given[unix.NDA_LLADDR])
	if err != nil {
		return err
	}
	return r.network.addNeighbour(int(info.Ifindex), ip, hardware, r.has(unix.NLM_F_EXCL))
}
