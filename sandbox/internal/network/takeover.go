package network

import (
	"errors"
	"fmt"
	"math"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/netstack"
	"github.com/redoubt-sandbox/redoubt/platform"
)

// socketBuffer holds a whole TCP window, which a peer on this host sends in one burst.
const socketBuffer = 8 << 20

const allProtocols = unix.ETH_P_ALL << 8 // in network order

// obstacle says why a packet socket cannot stand in for an interface, or returns "".
func obstacle(l netlink.Link) string {
	switch a := l.Attrs(); {
	case a.EncapType != "ether" || a.RawFlags&unix.IFF_NOARP != 0:
		return a.Name + " is not an Ethernet interface with ARP"
	case a.ParentIndex != 0 && a.NetNsID < 0:
		return a.Name + " depends on another interface of the namespace"
	}
	return ""
}

// takeOver gives the frames of links to packet sockets, which it adds to u, and
// keeps them from the host's own stack.
func (a *Attachment) takeOver(links []netlink.Link, u *netstack.Uplink) error {
	var err error
	if a.traffic, err = openTrafficControl(); err != nil {
		return fmt.Errorf("open a netlink socket: %w", err)
	}
	guestFilter, hostFilter := sortFrames(a.resolver != nil)
	for i, l := range links {
		attributes := l.Attrs()
		fd, err := openPacketSocket(attributes.Index, guestFilter)
		if err != nil {
			return fmt.Errorf("open a packet socket on %s: %w", attributes.Name, err)
		}
		// Linux cuts up in software what is too large for the interface.
		u.Links[i].PacketSocket = &netstack.PacketSocket{FD: platform.HostFD(fd), MaxOffload: math.MaxUint16}
		if size := int(attributes.GSOMaxSize); size > 2*attributes.MTU {
			u.Links[i].PacketSocket.MaxOffload = size
		}
		a.diverted = append(a.diverted, attributes.Index)
		if err := a.traffic.divert(attributes.Index, hostFilter); err != nil {
			return fmt.Errorf("filter what arrives at %s: %w; load the modules sch_ingress and cls_bpf, or use --network=host", attributes.Name, err)
		}
	}
	return nil
}

func openPacketSocket(index int, filter []unix.SockFilter) (int, error) {
	// With no protocol it hears nothing yet, and binding need not wait for readers to leave.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if err := errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1),
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_IGNORE_OUTGOING, 1),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, socketBuffer),
		unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, socketBuffer),
		unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}),
		unix.SetsockoptPacketMreq(fd, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &unix.PacketMreq{Ifindex: int32(index), Type: unix.PACKET_MR_ALLMULTI}),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: allProtocols, Ifindex: index}),
	); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}
