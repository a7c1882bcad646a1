package syscalls

import (
	"encoding/binary"

	"github.com/redoubt-sandbox/redoubt/sentry/epoll"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// nextCount is the argument after this one, as the length of an array.
func (d *Decoder) nextCount() uint64 { return uint64(uint32(d.next())) }

// showArray shows the first maxShownItems of count, or else their address.
func showArray[T any](d *Decoder, at guest.Ptr[T], count uint64, show func(*Decoder, T)) {
	items, err := at.LoadSlice(d.t, int(min(count, maxShownItems)))
	if err != nil || at == 0 {
		d.address(at.Addr())
		return
	}
	d.add("[")
	for i, item := range items {
		if i > 0 {
			d.add(", ")
		}
		show(d, item)
	}
	if count > maxShownItems {
		d.add(", ...")
	}
	d.add("]")
}

func (d *Decoder) piece(p iovec) {
	d.add("{base=")
	d.address(p.Base)
	d.field(", len=", int64(p.Len))
	d.add("}")
}

// pieces shows a vector with its data, of which there are size bytes at most.
func (d *Decoder) pieces(at guest.Ptr[iovec], count, size uint64) {
	showArray(d, at, count, func(d *Decoder, p iovec) {
		held := min(p.Len, size)
		size -= held
		d.add("{base=")
		d.data(p.Base, held)
		d.field(", len=", int64(p.Len))
		d.add("}")
	})
}

// givenVector points at pieces to write, whose count is the next argument.
type givenVector guest.Ptr[iovec]

func (at givenVector) show(d *Decoder) { d.pieces(guest.Ptr[iovec](at), d.nextCount(), maxTransfer) }

// returnedVector points at pieces to read into, whose count is the next argument.
type returnedVector guest.Ptr[iovec]

func (at returnedVector) show(d *Decoder) {
	if d.filled(guest.Addr(at)) {
		d.pieces(guest.Ptr[iovec](at), d.nextCount(), d.result)
	}
}

// pollFDs shows what a call waits for, and once it has returned what it found.
func (d *Decoder) pollFDs(at guest.Ptr[pollFD]) {
	d.outputs[d.index] = true
	showArray(d, at, d.nextCount(), func(d *Decoder, p pollFD) {
		d.field("{fd=", int64(p.FD))
		d.text = pollEventNames.AppendFlags(append(d.text, ", events="...), uint64(p.Events))
		if d.returned && p.Revents != 0 {
			d.text = pollEventNames.AppendFlags(append(d.text, ", revents="...), uint64(p.Revents))
		}
		d.add("}")
	})
}

// descriptorSet shows a set of select's as it was given. Its size is the first argument.
func (d *Decoder) descriptorSet(at guest.Addr) {
	count := uint64(max(int32(d.registers[0]), 0))
	set, ok := d.load(at, (count+7)/8)
	if !ok {
		return
	}
	d.add("[")
	gap, fd := "", uint64(0)
	for shown := 0; fd < min(count, 8*uint64(len(set))) && shown < maxShownStrings; fd++ {
		if set[fd/8]>>(fd%8)&1 != 0 {
			d.field(gap, int64(fd))
			gap, shown = " ", shown+1
		}
	}
	if fd < count {
		d.add(gap + "...")
	}
	d.add("]")
}

func (d *Decoder) epollEvent(e epoll.Event) {
	d.text = epollEventNames.AppendFlags(append(d.text, "{events="...), uint64(e.Events))
	d.add(", data=")
	d.hex(binary.LittleEndian.Uint64(e.Data[:]))
	d.add("}")
}

// returnedEvents points at room for as many events as the result counts.
type returnedEvents guest.Ptr[epoll.Event]

func (at returnedEvents) show(d *Decoder) {
	if d.filled(guest.Addr(at)) {
		showArray(d, guest.Ptr[epoll.Event](at), d.result, (*Decoder).epollEvent)
	}
}
