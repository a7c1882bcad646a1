package netstack

import (
	"encoding/binary"
	"math/bits"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/tcpip"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// interfaceRequest is struct ifreq.
type interfaceRequest struct {
	Name  [unix.IFNAMSIZ]byte
	Value [24]byte
}

// interfaceList is struct ifconf.
type interfaceList struct {
	Length int32
	_      int32
	Buffer guest.Ptr[interfaceRequest]
}

// routeRequest is struct rtentry.
type routeRequest struct {
	_                          uint64
	Destination, Gateway, Mask unix.RawSockaddrInet4
	Flags                      uint16
	_                          [22]byte
	Metric                     int16 // one more than the route's
	_                          [6]byte
	Device                     guest.String
	MTU                        uint64
}

// Ioctl answers the requests about interfaces and routes, which work on a socket
// of any family.
func (n *Network) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	switch request {
	case unix.SIOCGIFCONF:
		return 0, n.listInterfaces(c, guest.Ptr[interfaceList](arg))
	case unix.SIOCGIFNAME, unix.SIOCGIFINDEX, unix.SIOCGIFFLAGS, unix.SIOCGIFMTU, unix.SIOCGIFTXQLEN, unix.SIOCGIFMETRIC, unix.SIOCGIFMAP,
		unix.SIOCGIFHWADDR, unix.SIOCGIFADDR, unix.SIOCGIFDSTADDR, unix.SIOCGIFNETMASK, unix.SIOCGIFBRDADDR, unix.SIOCETHTOOL:
		return 0, n.readInterface(c, request, guest.Ptr[interfaceRequest](arg))
	case unix.SIOCSIFFLAGS, unix.SIOCSIFADDR, unix.SIOCSIFNETMASK, unix.SIOCSIFMTU, unix.SIOCSIFNAME,
		unix.SIOCSIFHWADDR, unix.SIOCSIFBRDADDR, unix.SIOCSIFDSTADDR, unix.SIOCSIFTXQLEN, unix.SIOCSIFMETRIC:
		return 0, n.writeInterface(c, request, guest.Ptr[interfaceRequest](arg))
	case unix.SIOCADDRT, unix.SIOCDELRT:
		return 0, n.writeRoute(c, request, guest.Ptr[routeRequest](arg))
	}
	return 0, unix.ENOTTY
}

func ipv4Address(ip netip.Addr) socket.Address {
	return formatAddress(unix.AF_INET, tcpip.FullAddress{Addr: fromNetIP(ip)})
}

// primaryIPv4 returns the address that these requests are about.
func primaryIPv4(i socket.Interface) (netip.Prefix, error) {
	if len(i.Addresses) == 0 || !i.Addresses[0].Addr().Is4() {
		return netip.Prefix{}, unix.EADDRNOTAVAIL
	}
	return i.Addresses[0], nil
}

func (n *Network) readInterface(c vfs.Caller, request vfs.IoctlRequest, ptr guest.Ptr[interfaceRequest]) error {
	r, err := ptr.Load(c)
	if err != nil {
		return err
	}
	var i socket.Interface
	if request == unix.SIOCGIFNAME {
		i, err = n.interfaceAt(int(binary.LittleEndian.Uint32(r.Value[:])))
		copy(r.Name[:], i.Name+"\x00")
	} else {
		i, err = n.interfaceNamed(unix.ByteSliceToString(r.Name[:unix.IFNAMSIZ-1]))
	}
	if err != nil {
		return err
	}
	value, err := interfaceValue(i, request)
	if err != nil {
		return err
	}
	copy(r.Value[:], value)
	return ptr.Store(c, r)
}

func interfaceValue(i socket.Interface, request vfs.IoctlRequest) ([]byte, error) {
	prefix, err := primaryIPv4(i)
	switch request {
	case unix.SIOCGIFINDEX, unix.SIOCGIFNAME:
		return socket.Int(i.Index), nil
	case unix.SIOCGIFFLAGS:
		return socket.Encode(uint16(i.Flags)), nil
	case unix.SIOCGIFMTU:
		return socket.Int(i.MTU), nil
	case unix.SIOCGIFTXQLEN:
		return socket.Int(i.QueueLength), nil
	case unix.SIOCGIFMETRIC:
		return socket.Int(0), nil
	case unix.SIOCGIFMAP: // There is no hardware.
		return make([]byte, len(interfaceRequest{}.Value)), nil
	case unix.SIOCGIFHWADDR:
		return slices.Concat(socket.Encode(i.HardwareType), i.HardwareAddress[:], make([]byte, 8)), nil
	case unix.SIOCGIFADDR, unix.SIOCGIFDSTADDR:
		return ipv4Address(prefix.Addr()), err
	case unix.SIOCGIFNETMASK:
		mask, _ := netip.AddrFromSlice(net.CIDRMask(prefix.Bits(), 32))
		return ipv4Address(mask), err
	case unix.SIOCGIFBRDADDR:
		return ipv4Address(broadcastOf(i, prefix)), err
	}
	return nil, unix.EOPNOTSUPP
}

func (n *Network) writeInterface(c vfs.Caller, request vfs.IoctlRequest, ptr guest.Ptr[interfaceRequest]) error {
	r, err := ptr.Load(c)
	if err != nil {
		return err
	}
	if !n.core.Allows(c, unix.CAP_NET_ADMIN) {
		return unix.EPERM
	}
	i, err := n.interfaceNamed(unix.ByteSliceToString(r.Name[:unix.IFNAMSIZ-1]))
	if err != nil {
		return err
	}
	switch request {
	case unix.SIOCSIFFLAGS:
		return n.setFlags(i.Index, uint32(binary.LittleEndian.Uint16(r.Value[:])))
	case unix.SIOCSIFMTU:
		return n.setMTU(i.Index, int(binary.LittleEndian.Uint32(r.Value[:])))
	case unix.SIOCSIFNAME:
		return n.rename(i.Index, unix.ByteSliceToString(r.Value[:unix.IFNAMSIZ-1]))
	case unix.SIOCSIFADDR, unix.SIOCSIFNETMASK:
		given, _ := socket.Decode[unix.RawSockaddrInet4](r.Value[:])
		if given.Family != unix.AF_INET {
			return unix.EINVAL
		}
		return n.replaceIPv4(i, request, given.Addr)
	}
	return unix.EOPNOTSUPP
}

// lengthOfMask returns -1 for a mask with holes.
func lengthOfMask(mask [4]byte) int {
	if length, size := net.IPMask(mask[:]).Size(); size != 0 {
		return length
	}
	return -1
}

// replaceIPv4 sets an interface's address, with the mask of its class, or else its mask.
func (n *Network) replaceIPv4(i socket.Interface, request vfs.IoctlRequest, value [4]byte) error {
	old, missing := primaryIPv4(i)
	class := bits.LeadingZeros8(^value[0])
	prefix := netip.PrefixFrom(netip.AddrFrom4(value), 8*min(class+1, 4))
	if request == unix.SIOCSIFNETMASK {
		if missing != nil {
			return missing
		}
		prefix = netip.PrefixFrom(old.Addr(), lengthOfMask(value))
	}
	switch {
	case !prefix.IsValid() || prefix.Addr().IsMulticast():
		return unix.EINVAL
	case prefix == old || request == unix.SIOCSIFADDR && prefix.Addr() == old.Addr():
		return nil
	case missing == nil:
		if err := n.removeAddress(i.Index, old.Addr()); err != nil {
			return err
		}
	}
	if prefix.Addr().IsUnspecified() {
		return nil
	}
	return n.addAddress(i.Index, prefix, true)
}

func (n *Network) writeRoute(c vfs.Caller, request vfs.IoctlRequest, ptr guest.Ptr[routeRequest]) error {
	if !n.core.Allows(c, unix.CAP_NET_ADMIN) {
		return unix.EPERM
	}
	r, err := ptr.Load(c)
	if err != nil {
		return err
	}
	if r.Flags&unix.RTF_HOST != 0 {
		r.Mask.Addr = [4]byte{255, 255, 255, 255}
	}
	route := socket.Route{Destination: netip.PrefixFrom(netip.AddrFrom4(r.Destination.Addr), lengthOfMask(r.Mask.Addr)), Metric: max(int(r.Metric)-1, 0)}
	switch {
	case r.Destination.Family != unix.AF_INET:
		return unix.EAFNOSUPPORT
	case !route.Destination.IsValid() || route.Destination != route.Destination.Masked():
		return unix.EINVAL
	case r.Flags&unix.RTF_REJECT != 0:
		return unix.EOPNOTSUPP
	}
	if r.Gateway.Family == unix.AF_INET && r.Gateway.Addr != [4]byte{} {
		route.Gateway = netip.AddrFrom4(r.Gateway.Addr)
	}
	if r.Flags&unix.RTF_MTU != 0 {
		route.MTU = int(uint32(r.MTU))
	}
	if r.Device != 0 {
		name, err := r.Device.Load(c, unix.IFNAMSIZ)
		if err != nil {
			return err
		}
		i, err := n.interfaceNamed(name)
		if route.Interface = i.Index; err != nil {
			return err
		}
	}
	if request == unix.SIOCDELRT {
		return n.removeRoute(route)
	}
	return n.addRoute(route, routeRule{create: true})
}

func (n *Network) listInterfaces(c vfs.Caller, ptr guest.Ptr[interfaceList]) error {
	list, err := ptr.Load(c)
	if err != nil {
		return err
	}
	var all []interfaceRequest
	for _, i := range n.Interfaces() {
		for _, prefix := range i.Addresses {
			if prefix.Addr().Is4() {
				var r interfaceRequest
				copy(r.Name[:], i.Name)
				copy(r.Value[:], ipv4Address(prefix.Addr()))
				all = append(all, r)
			}
		}
	}
	size := len(socket.Encode(interfaceRequest{}))
	if list.Buffer != 0 {
		all = all[:min(len(all), max(int(list.Length), 0)/size)]
		if err := list.Buffer.StoreSlice(c, all); err != nil {
			return err
		}
	}
	list.Length = int32(len(all) * size)
	return ptr.Store(c, list)
}
