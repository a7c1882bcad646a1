package procfs

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// networkOf returns a task's network namespace, or nil if it has exited.
func networkOf(t *kernel.Task) socket.Tables {
	held := t.HoldNamespaces()
	if held == nil {
		return nil
	}
	defer held.Release()
	network, _ := held.Network.State().(socket.Tables)
	return network
}

// A networkView is a network, as one reader is shown it.
type networkView struct {
	socket.Tables
	*textfs.Text
	reader vfs.Caller
}

// networkFiles describes /proc/PID/net.
func (s subject) networkFiles() textfs.Node {
	file := func(name string, show func(networkView)) textfs.Node {
		return textfs.File(name, func(c vfs.Caller, out *textfs.Text) error {
			var network socket.Tables
			if t := s.task(); t != nil {
				network = networkOf(t)
			}
			if network == nil {
				return unix.ENOENT
			}
			show(networkView{network, out, c})
			return nil
		})
	}
	return textfs.Dir("net", func() []textfs.Node {
		files := []textfs.Node{
			file("arp", networkView.showNeighbours),
			file("dev", networkView.showTraffic),
			file("if_inet6", networkView.showIPv6Addresses),
			file("ipv6_route", networkView.showIPv6Routes),
			file("netlink", networkView.showNetlinkSockets),
			file("packet", networkView.showPacketSockets),
			file("route", networkView.showIPv4Routes),
			file("snmp", networkView.showCounters),
			file("sockstat", networkView.showIPv4Totals),
			file("sockstat6", networkView.showIPv6Totals),
			file("unix", networkView.showUnixSockets),
		}
		for _, table := range []string{"icmp", "icmp6", "raw", "raw6", "tcp", "tcp6", "udp", "udp6"} {
			files = append(files, file(table, func(v networkView) { v.showInternetSockets(table) }))
		}
		return files
	})
}

// line prints one that is padded to a width, as some readers rely on.
func (v networkView) line(width int, format string, args ...any) {
	v.Printf("%-*s\n", width, fmt.Sprintf(format, args...))
}

// inWords prints an address as Linux does here: as words in the machine's byte order.
func inWords(a netip.Addr) string {
	var text strings.Builder
	for rest := a.AsSlice(); len(rest) > 0; rest = rest[4:] {
		fmt.Fprintf(&text, "%08X", binary.LittleEndian.Uint32(rest))
	}
	return text.String()
}

func (v networkView) interfaceNames() map[int]string {
	names := map[int]string{}
	for _, i := range v.Interfaces() {
		names[i.Index] = i.Name
	}
	return names
}

func (v networkView) showTraffic() {
	v.Printf("Inter-|   Receive                                                |  Transmit\n")
	v.Printf(" face |bytes    packets errs drop fifo frame compressed multicast|bytes    packets errs drop fifo colls carrier compressed\n")
	for _, i := range v.Interfaces() {
		v.Printf("%6s: %7d %7d    0    0    0     0          0         0 %8d %7d    0    0    0     0       0          0\n",
			i.Name, i.Received.Bytes, i.Received.Packets, i.Sent.Bytes, i.Sent.Packets)
	}
}

func (v networkView) showIPv6Addresses() {
	const hostScope, linkScope = 0x10, 0x20
	for _, i := range v.Interfaces() {
		for _, prefix := range i.Addresses {
			address, scope := prefix.Addr(), 0
			switch {
			case address.Is4():
				continue
			case address.IsLoopback():
				scope = hostScope
			case address.IsLinkLocalUnicast():
				scope = linkScope
			}
			v.Printf("%x %02x %02x %02x %02x %8s\n", address.As16(), i.Index, prefix.Bits(), scope, unix.IFA_F_PERMANENT, i.Name)
		}
	}
}

// flagsOf returns a route's flags, and its gateway or else the wildcard.
func flagsOf(e socket.TableEntry, wildcard netip.Addr) (uint32, netip.Addr) {
	if e.Gateway.IsValid() {
		return unix.RTF_UP | unix.RTF_GATEWAY, e.Gateway
	}
	return unix.RTF_UP, wildcard
}

func (v networkView) showIPv4Routes() {
	const width = 127
	v.line(width, "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT")
	names := v.interfaceNames()
	for _, e := range socket.RoutingTables(v) {
		if !e.Destination.Addr().Is4() || e.Table != unix.RT_TABLE_MAIN {
			continue
		}
		flags, gateway := flagsOf(e, netip.IPv4Unspecified())
		if e.Destination.IsSingleIP() {
			flags |= unix.RTF_HOST
		}
		v.line(width, "%s\t%s\t%s\t%04X\t0\t0\t%d\t%08X\t0\t0\t0", names[e.Interface], inWords(e.Destination.Addr()), inWords(gateway),
			flags, e.Metric, binary.LittleEndian.Uint32(net.CIDRMask(e.Destination.Bits(), 32)))
	}
}

func (v networkView) showIPv6Routes() {
	names := v.interfaceNames()
	for _, e := range socket.RoutingTables(v) {
		if !e.Destination.Addr().Is6() {
			continue
		}
		flags, gateway := flagsOf(e, netip.IPv6Unspecified())
		if e.Type == unix.RTN_LOCAL {
			flags |= unix.RTF_LOCAL | unix.RTF_NONEXTHOP
		}
		v.Printf("%x %02x %032x 00 %x %08x 00000001 00000000 %08x %8s\n",
			e.Destination.Addr().As16(), e.Destination.Bits(), 0, gateway.As16(), e.Metric, flags, names[e.Interface])
	}
}

func (v networkView) showNeighbours() {
	const complete, permanent = 2, 4
	v.Printf("IP address       HW type     Flags       HW address            Mask     Device\n")
	names := v.interfaceNames()
	for _, n := range v.Neighbours() {
		flags := 0
		if n.IsResolved() {
			flags = complete
		}
		if n.State == unix.NUD_PERMANENT {
			flags |= permanent
		}
		if n.Address.Is4() {
			v.Printf("%-16s 0x%-10x0x%-10x%-17s     *        %s\n", n.Address, unix.ARPHRD_ETHER, flags, net.HardwareAddr(n.HardwareAddress[:]), names[n.Interface])
		}
	}
}

func (v networkView) showCounters() {
	for _, group := range v.Counters() {
		var names, values string
		for _, c := range group.Counters {
			names, values = names+" "+c.Name, fmt.Sprint(values, " ", c.Value)
		}
		v.Printf("%s:%s\n%[1]s:%[3]s\n", group.Protocol, names, values)
	}
}
