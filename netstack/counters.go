package netstack

import (
	"slices"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// Counters implements socket.Tables. What the library does not count is zero.
func (n *Network) Counters() []socket.CounterGroup {
	st, err := n.stack()
	if err != nil {
		return nil
	}
	fixed := func(name string, value int64) socket.Counter { return socket.Counter{Name: name, Value: value} }
	sum := func(name string, counters ...*tcpip.StatCounter) socket.Counter {
		total := socket.Counter{Name: name}
		for _, c := range counters {
			total.Value += int64(c.Value())
		}
		return total
	}
	icmp := func(way string, p tcpip.ICMPv4PacketStats, failures ...socket.Counter) []socket.Counter {
		kinds := []socket.Counter{
			sum(way+"DestUnreachs", p.DstUnreachable), sum(way+"TimeExcds", p.TimeExceeded), sum(way+"ParmProbs", p.ParamProblem),
			sum(way+"SrcQuenchs", p.SrcQuench), sum(way+"Redirects", p.Redirect), sum(way+"Echos", p.EchoRequest), sum(way+"EchoReps", p.EchoReply),
			sum(way+"Timestamps", p.Timestamp), sum(way+"TimestampReps", p.TimestampReply), sum(way + "AddrMasks"), sum(way + "AddrMaskReps"),
		}
		total := sum(way + "Msgs")
		for _, kind := range kinds {
			total.Value += kind.Value
		}
		return slices.Concat([]socket.Counter{total}, failures, kinds)
	}
	stats := st.Stats()
	ip, in, out, t, u := stats.IP, stats.ICMP.V4.PacketsReceived, stats.ICMP.V4.PacketsSent, stats.TCP, stats.UDP
	return []socket.CounterGroup{
		{Protocol: "Ip", Counters: []socket.Counter{
			fixed("Forwarding", int64(2-n.tunables.forwardIPv4.Load())), fixed("DefaultTTL", int64(n.tunables.timeToLive.Load())),
			sum("InReceives", ip.PacketsReceived), sum("InHdrErrors", ip.MalformedPacketsReceived),
			sum("InAddrErrors", ip.InvalidDestinationAddressesReceived), sum("ForwDatagrams"), sum("InUnknownProtos"),
			sum("InDiscards", ip.DisabledPacketsReceived), sum("InDelivers", ip.PacketsDelivered), sum("OutRequests", ip.PacketsSent),
			sum("OutDiscards", ip.OutgoingPacketErrors), sum("OutNoRoutes"), sum("ReasmTimeout"), sum("ReasmReqds"), sum("ReasmOKs"),
			sum("ReasmFails", ip.MalformedFragmentsReceived), sum("FragOKs"), sum("FragFails"), sum("FragCreates"),
		}},
		{Protocol: "Icmp", Counters: slices.Concat(
			icmp("In", in.ICMPv4PacketStats, sum("InErrors", in.Invalid), sum("InCsumErrors")),
			icmp("Out", out.ICMPv4PacketStats, sum("OutErrors", out.Dropped), sum("OutRateLimitGlobal", out.RateLimited), sum("OutRateLimitHost")),
		)},
		{Protocol: "Tcp", Counters: []socket.Counter{
			fixed("RtoAlgorithm", 1), fixed("RtoMin", tcp.MinRTO.Milliseconds()), fixed("RtoMax", tcp.MaxRTO.Milliseconds()), fixed("MaxConn", -1),
			sum("ActiveOpens", t.ActiveConnectionOpenings), sum("PassiveOpens", t.PassiveConnectionOpenings),
			sum("AttemptFails", t.FailedConnectionAttempts), sum("EstabResets", t.EstablishedResets), sum("CurrEstab", t.CurrentEstablished),
			sum("InSegs", t.ValidSegmentsReceived), sum("OutSegs", t.SegmentsSent), sum("RetransSegs", t.Retransmits),
			sum("InErrs", t.InvalidSegmentsReceived, t.ChecksumErrors), sum("OutRsts", t.ResetsSent), sum("InCsumErrors", t.ChecksumErrors),
		}},
		{Protocol: "Udp", Counters: []socket.Counter{
			sum("InDatagrams", u.PacketsReceived), sum("NoPorts", u.UnknownPortErrors),
			sum("InErrors", u.MalformedPacketsReceived, u.ReceiveBufferErrors, u.ChecksumErrors), sum("OutDatagrams", u.PacketsSent),
			sum("RcvbufErrors", u.ReceiveBufferErrors), sum("SndbufErrors"), sum("InCsumErrors", u.ChecksumErrors), sum("IgnoredMulti"), sum("MemErrors"),
		}},
	}
}
