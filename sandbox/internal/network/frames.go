package network

import (
	"math"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/netstack/broker"
)

// sortFrames returns two classic BPF programs that share out an interface's frames:
// one for the packet socket, and one for the way to the host's stack. The host
// gets nothing, unless it runs a resolver.
func sortFrames(resolver bool) (guest, host []unix.SockFilter) {
	const (
		keep, drop = math.MaxUint32, 0
		// TC_ACT_UNSPEC goes on to the next filter.
		pass, shoot = math.MaxUint32, uint32(netlink.TC_ACT_SHOT)

		// Offsets that load what Linux knows of a frame.
		packetType, hasVLANTag = 0xfffff000 + 4, 0xfffff000 + 48
	)
	guest = []unix.SockFilter{
		load(unix.BPF_W, hasVLANTag), jump(unix.BPF_JEQ, 0, 0, 2),
		load(unix.BPF_W, packetType), jump(unix.BPF_JEQ, unix.PACKET_OTHERHOST, 0, 1),
		result(drop),
	}
	if !resolver {
		return append(guest, result(keep)), []unix.SockFilter{result(shoot)}
	}
	return slices.Concat(guest, classify(keep, drop, keep)), classify(shoot, pass, pass)
}

// classify tells the answers to the resolver's queries, which are the host's, from
// the rest. Both stacks need their neighbours' answers, and a later fragment has
// no ports to say whose it is.
func classify(guest, host, both uint32) []unix.SockFilter {
	const (
		etherType, network              = 12, 14
		arpOperation, arpReply          = network + 6, 2
		ipv4Fragment, ipv4Protocol      = network + 6, network + 9
		ipv6Protocol, ipv6Size          = network + 6, 40
		neighbourAdvertisement          = 136
		notARP, notIPv4, transport      = 4, 10, 17 // places in the program
		forGuest, forHost, forBoth, end = 23, 24, 25, 26
	)
	p := make([]unix.SockFilter, 0, end)
	add := func(i unix.SockFilter) { p = append(p, i) }
	// branch takes places in the program, of which 0 is the next.
	branch := func(test uint16, value uint32, yes, no int) {
		add(jump(test, value, uint8(max(yes-len(p)-1, 0)), uint8(max(no-len(p)-1, 0))))
	}
	add(load(unix.BPF_H, etherType))
	branch(unix.BPF_JEQ, unix.ETH_P_ARP, 0, notARP)
	add(load(unix.BPF_H, arpOperation))
	branch(unix.BPF_JEQ, arpReply, forBoth, forGuest)

	branch(unix.BPF_JEQ, unix.ETH_P_IP, 0, notIPv4)
	add(load(unix.BPF_H, ipv4Fragment))
	branch(unix.BPF_JSET, 0x1fff, forBoth, 0)
	add(unix.SockFilter{Code: unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH, K: network})
	add(load(unix.BPF_B, ipv4Protocol))
	branch(unix.BPF_JGE, 0, transport, transport)

	branch(unix.BPF_JEQ, unix.ETH_P_IPV6, 0, forGuest)
	add(unix.SockFilter{Code: unix.BPF_LDX | unix.BPF_IMM, K: ipv6Size})
	add(load(unix.BPF_B, ipv6Protocol))
	branch(unix.BPF_JEQ, unix.IPPROTO_FRAGMENT, forBoth, 0)
	branch(unix.BPF_JEQ, unix.IPPROTO_ICMPV6, 0, transport)
	add(load(unix.BPF_B, network+ipv6Size))
	branch(unix.BPF_JEQ, neighbourAdvertisement, forBoth, forGuest)

	branch(unix.BPF_JEQ, unix.IPPROTO_UDP, transport+2, 0)
	branch(unix.BPF_JEQ, unix.IPPROTO_TCP, 0, forGuest)
	add(unix.SockFilter{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_IND, K: network})
	branch(unix.BPF_JEQ, broker.DNSPort, 0, forGuest)
	add(unix.SockFilter{Code: unix.BPF_LD | unix.BPF_H | unix.BPF_IND, K: network + 2})
	branch(unix.BPF_JGE, firstResolverPort, forHost, forGuest)
	return append(p, result(guest), result(host), result(both))
}

func load(size uint16, offset uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_LD | size | unix.BPF_ABS, K: offset}
}

func jump(test uint16, value uint32, yes, no uint8) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jt: yes, Jf: no}
}

func result(value uint32) unix.SockFilter {
	return unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: value}
}
