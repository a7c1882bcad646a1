package netstack

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// tunables is the settings that the library does not keep. Those that engines set
// for every container are here, so that setting them does not start the stack.
type tunables struct {
	firstUnprivilegedPort                             atomic.Int32
	firstPingGroup, lastPingGroup                     atomic.Int32
	keepaliveIdle, keepaliveInterval, keepaliveProbes atomic.Int32
	timeToLive, onlyIPv6                              atomic.Int32
	forwardIPv4, forwardIPv6                          atomic.Int32
	// Interfaces are never added, so what is set for "default" is only read back.
	allWithoutIPv6, defaultWithoutIPv6, defaultForwardIPv6 atomic.Int32
}

func (t *tunables) setDefaults() {
	t.firstUnprivilegedPort.Store(firstUnprivilegedPort)
	t.firstPingGroup.Store(1)
	t.keepaliveIdle.Store(7200)
	t.keepaliveInterval.Store(75)
	t.keepaliveProbes.Store(9)
	t.timeToLive.Store(defaultHopLimit)
}

// numbers describes a setting that is a few integers within bounds. A write may
// leave out the last ones.
func numbers(path string, least, most int, get func() []int, set func([]int) error) socket.Tunable {
	return socket.Tunable{
		Path: path,
		Get:  func() string { return strings.ReplaceAll(strings.Trim(fmt.Sprint(get()), "[]"), " ", "\t") },
		Set: func(text string) error {
			values, words := get(), strings.Fields(text)
			for i, word := range words[:min(len(words), len(values))] {
				v, err := strconv.ParseInt(word, 0, 64)
				if values[i] = int(v); err != nil || values[i] < least || values[i] > most {
					return unix.EINVAL
				}
			}
			if len(words) == 0 {
				return unix.EINVAL
			}
			return set(values)
		},
	}
}

func number(path string, least, most int, get func() int, set func(int) error) socket.Tunable {
	return numbers(path, least, most, func() []int { return []int{get()} }, func(v []int) error { return set(v[0]) })
}

// variable describes a setting that is kept in v. apply may be nil.
func variable(path string, least, most int, v *atomic.Int32, apply func(int) error) socket.Tunable {
	return number(path, least, most, func() int { return int(v.Load()) }, func(value int) error {
		if apply != nil {
			if err := apply(value); err != nil {
				return err
			}
		}
		v.Store(int32(value))
		return nil
	})
}

func (n *Network) withStack(use func(*stack.Stack) tcpip.Error) error {
	st, err := n.stack()
	if err != nil {
		return err
	}
	return translate(use(st))
}

// A tcpSetting points to one of the library's settings for all of TCP.
type tcpSetting[T any] interface {
	*T
	tcpip.GettableTransportProtocolOption
	tcpip.SettableTransportProtocolOption
}

func getTCP[T any, P tcpSetting[T]](n *Network) (v T) {
	// A stack that cannot start shows zeros.
	_ = n.withStack(func(st *stack.Stack) tcpip.Error { return st.TransportProtocolOption(tcp.ProtocolNumber, P(&v)) })
	return v
}

func setTCP[T any, P tcpSetting[T]](n *Network, v T) error {
	return n.withStack(func(st *stack.Stack) tcpip.Error { return st.SetTransportProtocolOption(tcp.ProtocolNumber, P(&v)) })
}

func tcpNumber[T ~uint8 | ~int64 | ~uint64, P tcpSetting[T]](n *Network, path string, least, most int, unit T) socket.Tunable {
	return number(path, least, most, func() int { return int(getTCP[T, P](n) / unit) }, func(v int) error { return setTCP[T, P](n, T(v)*unit) })
}

func tcpSwitch[T ~bool, P tcpSetting[T]](n *Network, path string) socket.Tunable {
	return number(path, 0, 1, func() int { return oneIf(bool(getTCP[T, P](n))) }, func(v int) error { return setTCP[T, P](n, v != 0) })
}

type sizeRange = struct{ Min, Default, Max int }

func tcpSizes[T ~sizeRange, P tcpSetting[T]](n *Network, path string) socket.Tunable {
	return numbers(path, 1, math.MaxInt32, func() []int {
		r := sizeRange(getTCP[T, P](n))
		return []int{r.Min, r.Default, r.Max}
	}, func(v []int) error {
		const most = 2 * socket.MaxBuffer
		return setTCP[T, P](n, T(sizeRange{min(max(v[0], tcp.MinBufferSize), most), min(max(v[1], tcp.MinBufferSize), most), min(max(v[2], tcp.MinBufferSize), most)}))
	})
}

func oneIf(on bool) int {
	if on {
		return 1
	}
	return 0
}

// capped describes a limit that stops at most, whatever is written: the memory is the Sentry's.
func capped(path string, least, most int, v *atomic.Int32) socket.Tunable {
	return number(path, least, math.MaxInt32, func() int { return int(v.Load()) }, func(size int) error {
		v.Store(int32(min(size, most)))
		return nil
	})
}

// Tunables implements socket.Tables.
func (n *Network) Tunables() []socket.Tunable {
	core, t := n.core, &n.tunables
	forward := func(protocol tcpip.NetworkProtocolNumber) func(int) error {
		return func(v int) error {
			return n.withStack(func(st *stack.Stack) tcpip.Error { return st.SetForwardingDefaultAndAllNICs(protocol, v != 0) })
		}
	}
	return []socket.Tunable{
		capped("core/somaxconn", 0, math.MaxUint16, &core.MaxBacklog),
		capped("core/rmem_default", socket.MinReceiveBuffer, socket.MaxBuffer, &core.DefaultReceiveBuffer),
		capped("core/rmem_max", socket.MinReceiveBuffer, socket.MaxBuffer, &core.MaxReceiveBuffer),
		capped("core/wmem_default", socket.MinSendBuffer, socket.MaxBuffer, &core.DefaultSendBuffer),
		capped("core/wmem_max", socket.MinSendBuffer, socket.MaxBuffer, &core.MaxSendBuffer),
		{Path: "core/optmem_max", Get: func() string { return strconv.Itoa(socket.MaxControl) }},
		variable("unix/max_dgram_qlen", 0, math.MaxInt32, &core.MaxUnixDatagrams, nil),

		variable("ipv4/ip_unprivileged_port_start", 0, math.MaxUint16, &t.firstUnprivilegedPort, nil),
		numbers("ipv4/ip_local_port_range", 1, math.MaxUint16, n.portRange, n.setPortRange),
		numbers("ipv4/ping_group_range", 0, math.MaxInt32,
			func() []int { return []int{int(t.firstPingGroup.Load()), int(t.lastPingGroup.Load())} },
			func(v []int) error {
				if v[0] > v[1] {
					v = []int{1, 0}
				}
				t.firstPingGroup.Store(int32(v[0]))
				t.lastPingGroup.Store(int32(v[1]))
				return nil
			}),
		variable("ipv4/ip_default_ttl", 1, math.MaxUint8, &t.timeToLive, func(v int) error {
			ttl := tcpip.DefaultTTLOption(v)
			return n.withStack(func(st *stack.Stack) tcpip.Error { return st.SetNetworkProtocolOption(header.IPv4ProtocolNumber, &ttl) })
		}),
		variable("ipv4/ip_forward", 0, 1, &t.forwardIPv4, forward(header.IPv4ProtocolNumber)),
		variable("ipv4/conf/all/forwarding", 0, 1, &t.forwardIPv4, forward(header.IPv4ProtocolNumber)),

		variable("ipv4/tcp_keepalive_time", 1, math.MaxInt32/1000, &t.keepaliveIdle, nil),
		variable("ipv4/tcp_keepalive_intvl", 1, math.MaxInt32/1000, &t.keepaliveInterval, nil),
		variable("ipv4/tcp_keepalive_probes", 1, math.MaxUint8, &t.keepaliveProbes, nil),
		tcpSizes[tcpip.TCPReceiveBufferSizeRangeOption](n, "ipv4/tcp_rmem"),
		tcpSizes[tcpip.TCPSendBufferSizeRangeOption](n, "ipv4/tcp_wmem"),
		tcpSwitch[tcpip.TCPSACKEnabled](n, "ipv4/tcp_sack"),
		tcpSwitch[tcpip.TCPModerateReceiveBufferOption](n, "ipv4/tcp_moderate_rcvbuf"),
		tcpNumber(n, "ipv4/tcp_fin_timeout", 0, math.MaxInt32/1000, tcpip.TCPLingerTimeoutOption(time.Second)),
		tcpNumber(n, "ipv4/tcp_tw_reuse", 0, 2, tcpip.TCPTimeWaitReuseOption(1)),
		tcpNumber(n, "ipv4/tcp_syn_retries", 1, math.MaxInt8, tcpip.TCPSynRetriesOption(1)),
		tcpNumber(n, "ipv4/tcp_retries2", 0, math.MaxUint8, tcpip.TCPMaxRetriesOption(1)),
		// The library always answers with a cookie once the backlog is full, which is Linux's 1.
		number("ipv4/tcp_syncookies", 1, 2,
			func() int { return 1 + oneIf(bool(getTCP[tcpip.TCPAlwaysUseSynCookies](n))) },
			func(v int) error { return setTCP(n, tcpip.TCPAlwaysUseSynCookies(v == 2)) }),
		{
			Path: "ipv4/tcp_congestion_control",
			Get:  func() string { return string(getTCP[tcpip.CongestionControlOption](n)) },
			Set: func(text string) error {
				return setTCP(n, tcpip.CongestionControlOption(strings.Clone(strings.TrimSpace(text))))
			},
		},
		{Path: "ipv4/tcp_available_congestion_control", Get: func() string { return string(getTCP[tcpip.TCPAvailableCongestionControlOption](n)) }},

		variable("ipv6/bindv6only", 0, 1, &t.onlyIPv6, nil),
		variable("ipv6/conf/all/forwarding", 0, 1, &t.forwardIPv6, forward(header.IPv6ProtocolNumber)),
		variable("ipv6/conf/default/forwarding", 0, 1, &t.defaultForwardIPv6, nil),
		variable("ipv6/conf/default/disable_ipv6", 0, 1, &t.defaultWithoutIPv6, nil),
		variable("ipv6/conf/all/disable_ipv6", 0, 1, &t.allWithoutIPv6, func(v int) error {
			t.defaultWithoutIPv6.Store(int32(v))
			for _, i := range n.Interfaces() {
				if err := n.disableIPv6(i.Index, v != 0); err != nil {
					return err
				}
			}
			return nil
		}),
	}
}

// InterfaceTunables implements socket.Tables.
func (n *Network) InterfaceTunables(name string) []socket.Tunable {
	i, err := n.interfaceNamed(name)
	if err != nil {
		return nil
	}
	st, _ := n.stack() // It has started, since it has an interface.
	forwarding := func(path string, protocol tcpip.NetworkProtocolNumber) socket.Tunable {
		return number(path, 0, 1, func() int {
			on, _ := st.NICForwarding(tcpip.NICID(i.Index), protocol)
			return oneIf(on)
		}, func(v int) error {
			_, err := st.SetNICForwarding(tcpip.NICID(i.Index), protocol, v != 0)
			return translate(err)
		})
	}
	return []socket.Tunable{
		forwarding("ipv4/conf/"+name+"/forwarding", header.IPv4ProtocolNumber),
		forwarding("ipv6/conf/"+name+"/forwarding", header.IPv6ProtocolNumber),
		number("ipv6/conf/"+name+"/disable_ipv6", 0, 1,
			func() int { return oneIf(n.lacksIPv6(i.Index)) }, func(v int) error { return n.disableIPv6(i.Index, v != 0) }),
	}
}

func (n *Network) portRange() []int {
	st, err := n.stack()
	if err != nil {
		return []int{firstEphemeralPort, lastEphemeralPort}
	}
	first, last := st.PortRange()
	return []int{int(first), int(last)}
}

func (n *Network) setPortRange(v []int) error {
	if v[0] < int(n.tunables.firstUnprivilegedPort.Load()) {
		return unix.EINVAL
	}
	return n.withStack(func(st *stack.Stack) tcpip.Error { return st.SetPortRange(uint16(v[0]), uint16(v[1])) })
}
