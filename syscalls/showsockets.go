package syscalls

import (
	"bytes"
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// optionValue points at a socket option's value, whose size is the next argument.
type optionValue guest.Addr

func (at optionValue) show(d *Decoder) {
	if size := int32(d.next()); size != 4 {
		d.data(guest.Addr(at), uint64(max(size, 0)))
	} else if value, ok := loadAs(d, guest.Ptr[int32](at)); ok {
		d.add("[")
		d.number(int64(value))
		d.add("]")
	}
}

// givenAddress points at a socket's address, whose size is the next argument.
type givenAddress guest.Addr

func (at givenAddress) show(d *Decoder) { d.socketAddress(guest.Addr(at), int32(d.next())) }

// returnedAddress points at room for a socket's address. The next argument points at its size.
type returnedAddress guest.Addr

func (at returnedAddress) show(d *Decoder) {
	if at == 0 {
		d.address(0)
		return
	}
	size, _ := guest.Ptr[int32](d.next()).Load(d.t) // At worst the address shows as a number.
	if !d.filled(guest.Addr(at)) {
		d.room = size
		return
	}
	d.socketAddress(guest.Addr(at), min(size, d.room))
}

// givenMessage points at the header of a message to send.
type givenMessage guest.Ptr[messageHeader]

func (at givenMessage) show(d *Decoder) {
	if header, ok := loadAs(d, guest.Ptr[messageHeader](at)); ok {
		d.message(header, maxTransfer)
	}
}

// returnedMessage points at the header of room for a message.
type returnedMessage guest.Ptr[messageHeader]

func (at returnedMessage) show(d *Decoder) {
	header, err := guest.Ptr[messageHeader](at).Load(d.t)
	switch {
	case !d.filled(guest.Addr(at)):
		d.room = header.NameLength
	case err != nil:
		d.address(guest.Addr(at))
	default:
		header.NameLength = min(header.NameLength, d.room)
		d.message(header, d.result)
	}
}

func (d *Decoder) message(header messageHeader, size uint64) {
	d.add("{name=")
	d.socketAddress(header.Name, header.NameLength)
	d.add(", iov=")
	d.pieces(header.Pieces, header.PieceCount, size)
	d.field(", controllen=", int64(header.ControlLength))
	d.add("}")
}

func (d *Decoder) socketAddress(at guest.Addr, size int32) {
	if size < 2 {
		d.address(at)
		return
	}
	a, ok := d.load(at, uint64(size))
	if !ok {
		return
	}
	family := socket.Address(a).Family()
	d.text = addressFamilies.AppendName(append(d.text, '{'), uint64(family))
	internet := func(ip []byte) {
		addr, _ := netip.AddrFromSlice(ip)
		d.text = netip.AddrPortFrom(addr, binary.BigEndian.Uint16(a[2:])).AppendTo(append(d.text, ", "...))
	}
	switch {
	case family == unix.AF_INET && len(a) >= 8:
		internet(a[4:8])
	case family == unix.AF_INET6 && len(a) >= 24:
		internet(a[8:24])
	case family == unix.AF_UNIX && len(a) > 2 && a[2] == 0:
		d.add(", @")
		d.quote(string(a[3:]), false)
	case family == unix.AF_UNIX && len(a) > 2:
		name, _, _ := bytes.Cut(a[2:], []byte{0})
		d.add(", ")
		if d.quote(string(name), false); !d.returned {
			d.notePath(d.t.FS().Cwd(), string(name))
		}
	case family == unix.AF_NETLINK && len(a) >= unix.SizeofSockaddrNetlink:
		d.add(", pid=")
		d.number(int64(binary.LittleEndian.Uint32(a[4:])))
		d.add(", groups=")
		d.hex(uint64(binary.LittleEndian.Uint32(a[8:])))
	}
	d.add("}")
}
