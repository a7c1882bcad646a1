package netstack

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"

	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// sizeofShortInet6 is struct sockaddr_in6 without its scope, which Linux accepts.
const sizeofShortInet6 = 24

// parseAddress decodes an address of the given family. The library spells the
// wildcard as an empty address.
func parseAddress(family socket.Family, a socket.Address) (tcpip.FullAddress, error) {
	var full tcpip.FullAddress
	size := unix.SizeofSockaddrInet4
	if family == unix.AF_INET6 {
		size = sizeofShortInet6
	}
	switch {
	case len(a) < size:
		return full, unix.EINVAL
	case a.Family() != family:
		return full, unix.EAFNOSUPPORT
	case family == unix.AF_INET:
		full.Addr = tcpip.AddrFrom4Slice(a[4:8])
	default:
		full.Addr = tcpip.AddrFrom16Slice(a[8:24])
		if len(a) >= unix.SizeofSockaddrInet6 && needsScope(full.Addr) {
			full.NIC = tcpip.NICID(binary.LittleEndian.Uint32(a[24:]))
		}
	}
	if full.Addr.Unspecified() {
		full.Addr = tcpip.Address{}
	}
	full.Port = binary.BigEndian.Uint16(a[2:])
	return full, nil
}

// formatAddress encodes an address for a socket of the given family, to which
// IPv4 addresses appear mapped if that is AF_INET6.
func formatAddress(family socket.Family, full tcpip.FullAddress) socket.Address {
	var a socket.Address
	if family == unix.AF_INET {
		a = make(socket.Address, unix.SizeofSockaddrInet4)
		copy(a[4:8], full.Addr.AsSlice())
	} else {
		a = make(socket.Address, unix.SizeofSockaddrInet6)
		ip := toNetIP(full.Addr).As16()
		copy(a[8:], ip[:])
		if needsScope(full.Addr) {
			binary.LittleEndian.PutUint32(a[24:], uint32(full.NIC))
		}
	}
	binary.LittleEndian.PutUint16(a, uint16(family))
	binary.BigEndian.PutUint16(a[2:], full.Port)
	return a
}

// toNetIP returns the zero value for the wildcard.
func toNetIP(a tcpip.Address) netip.Addr {
	ip, _ := netip.AddrFromSlice(a.AsSlice())
	return ip
}

func isIPv4(a tcpip.Address) bool { return toNetIP(a).Unmap().Is4() }

func needsScope(a tcpip.Address) bool {
	ip := toNetIP(a)
	return !isIPv4(a) && (ip.IsLinkLocalUnicast() || ip.IsLinkLocalMulticast() || ip.IsInterfaceLocalMulticast())
}

// fromNetIP returns the library's wildcard for the zero value.
func fromNetIP(a netip.Addr) tcpip.Address { return tcpip.AddrFromSlice(a.AsSlice()) }

func protocolOf(a netip.Addr) tcpip.NetworkProtocolNumber {
	if a.Is4() {
		return header.IPv4ProtocolNumber
	}
	return header.IPv6ProtocolNumber
}

func protocolAddress(p netip.Prefix) tcpip.ProtocolAddress {
	return tcpip.ProtocolAddress{
		Protocol:          protocolOf(p.Addr()),
		AddressWithPrefix: tcpip.AddressWithPrefix{Address: fromNetIP(p.Addr()), PrefixLen: p.Bits()},
	}
}

func subnetOf(p netip.Prefix) tcpip.Subnet { return protocolAddress(p).AddressWithPrefix.Subnet() }

func familyOf(a netip.Addr) uint8 {
	if a.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

// wildcardOf returns the zero value for a family that is not the Internet's.
func wildcardOf(family uint8) netip.Addr {
	switch family {
	case unix.AF_INET:
		return netip.IPv4Unspecified()
	case unix.AF_INET6:
		return netip.IPv6Unspecified()
	}
	return netip.Addr{}
}
