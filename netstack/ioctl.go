package netstack

import (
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
	Buffer guest.Addr
}

// Ioctl answers the SIOCGIF* requests, which work on a socket of any
// family. The interface cannot be configured.
func (n *Network) Ioctl(c vfs.Caller, request vfs.IoctlRequest, arg guest.Addr) (int, error) {
	var value []byte
	switch request {
	case unix.SIOCGIFCONF:
		return 0, listInterfaces(c, guest.Ptr[interfaceList](arg))
	case unix.SIOCGIFINDEX, unix.SIOCGIFNAME:
		value = socket.Int(loopbackIndex)
	case unix.SIOCGIFFLAGS:
		value = socket.Encode(uint16(loopbackFlags))
	case unix.SIOCGIFMTU:
		value = socket.Int(loopbackMTU)
	case unix.SIOCGIFTXQLEN:
		value = socket.Int(loopbackQueueLength)
	case unix.SIOCGIFMETRIC:
		value = socket.Int(0)
	case unix.SIOCGIFHWADDR:
		value = socket.Encode(unix.RawSockaddr{Family: unix.ARPHRD_LOOPBACK})
	case unix.SIOCGIFADDR, unix.SIOCGIFDSTADDR:
		value = ipv4Address(loopbackIPv4().As4())
	case unix.SIOCGIFNETMASK:
		value = ipv4Address([4]byte{255})
	case unix.SIOCGIFBRDADDR:
		value = ipv4Address([4]byte{})
	case unix.SIOCSIFFLAGS, unix.SIOCSIFADDR, unix.SIOCSIFNETMASK, unix.SIOCSIFMTU, unix.SIOCSIFNAME:
		return 0, unix.EPERM
	default:
		return 0, unix.ENOTTY
	}
	ptr := guest.Ptr[interfaceRequest](arg)
	r, err := ptr.Load(c)
	if err != nil {
		return 0, err
	}
	if request == unix.SIOCGIFNAME {
		if index, _ := socket.Decode[int32](r.Value[:]); index != loopbackIndex {
			return 0, unix.ENODEV
		}
		copy(r.Name[:], loopbackName+"\x00")
	}
	if unix.ByteSliceToString(r.Name[:]) != loopbackName {
		return 0, unix.ENODEV
	}
	copy(r.Value[:], value)
	return 0, ptr.Store(c, r)
}

func ipv4Address(ip [4]byte) socket.Address {
	return formatAddress(unix.AF_INET, tcpip.FullAddress{Addr: tcpip.AddrFrom4(ip)})
}

func listInterfaces(c vfs.Caller, ptr guest.Ptr[interfaceList]) error {
	list, err := ptr.Load(c)
	if err != nil {
		return err
	}
	var r interfaceRequest
	copy(r.Name[:], loopbackName)
	copy(r.Value[:], ipv4Address(loopbackIPv4().As4()))
	size := int32(len(guest.Bytes(&r)))
	if list.Buffer != 0 && list.Length < size {
		size = 0
	} else if err := guest.Ptr[interfaceRequest](list.Buffer).StoreIfSet(c, r); err != nil {
		return err
	}
	list.Length = size
	return ptr.Store(c, list)
}
