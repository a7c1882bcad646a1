package broker

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

const socketFlags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

// An option is one that is set to 1.
type option struct{ level, name int }

// newSocket makes a host socket.
func newSocket(protocol Protocol, ipv6 bool, options ...option) (int, error) {
	family, kind, number := unix.AF_INET, unix.SOCK_DGRAM, 0
	if ipv6 {
		family = unix.AF_INET6
	}
	switch {
	case protocol == TCP:
		kind = unix.SOCK_STREAM
		// The guest's own stack has gathered what it meant to.
		options = append(options, option{unix.SOL_TCP, unix.TCP_NODELAY})
	case protocol == Ping && ipv6:
		number = unix.IPPROTO_ICMPV6
	case protocol == Ping:
		number = unix.IPPROTO_ICMP
	}
	fd, err := unix.Socket(family, kind|socketFlags, number)
	if err != nil {
		return -1, err
	}
	for _, o := range options {
		if err := unix.SetsockoptInt(fd, o.level, o.name, 1); err != nil {
			unix.Close(fd)
			return -1, err
		}
	}
	return fd, nil
}

// bind closes the socket if it fails.
func bind(fd int, local netip.AddrPort, onlyIPv6 bool) (err error) {
	if local.Addr().Is6() {
		value := 0
		if onlyIPv6 {
			value = 1
		}
		err = unix.SetsockoptInt(fd, unix.SOL_IPV6, unix.IPV6_V6ONLY, value)
	}
	if err == nil {
		err = unix.Bind(fd, toSockaddr(local, local.Addr().Is6()))
	}
	if err != nil {
		unix.Close(fd)
	}
	return err
}

// toSockaddr spells an address for a socket of either family.
func toSockaddr(a netip.AddrPort, ipv6 bool) unix.Sockaddr {
	if ipv6 || !a.Addr().Is4() {
		return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
}

func fromSockaddr(a unix.Sockaddr) netip.AddrPort {
	switch a := a.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(a.Addr), uint16(a.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(a.Addr).Unmap(), uint16(a.Port))
	}
	return netip.AddrPort{}
}
