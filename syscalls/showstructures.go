package syscalls

import (
	"math/bits"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/epoll"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// returned points at a T that a call fills in when it succeeds. A trace takes a plain
// guest.Ptr for one that the call reads.
type returned[T any] guest.Ptr[T]

func (p returned[T]) Store(m guest.Memory, v T) error { return guest.Ptr[T](p).Store(m, v) }

func (p returned[T]) StoreIfSet(m guest.Memory, v T) error { return guest.Ptr[T](p).StoreIfSet(m, v) }

func (p returned[T]) show(d *Decoder) {
	if d.filled(guest.Addr(p)) {
		d.structure(guest.Ptr[T](0), guest.Addr(p))
	}
}

// A pointer is any guest.Ptr.
type pointer interface{ Addr() guest.Addr }

// structure shows what is at an address, given a pointer of its type. Types that are not
// here show as the address.
func (d *Decoder) structure(kind pointer, at guest.Addr) {
	switch kind.(type) {
	case guest.Ptr[unix.Timespec]:
		showAt(d, at, (*Decoder).timespec)
	case guest.Ptr[unix.Timeval]:
		showAt(d, at, (*Decoder).timeval)
	case guest.Ptr[unix.ItimerSpec]:
		showAt(d, at, (*Decoder).itimerspec)
	case guest.Ptr[unix.Itimerval]:
		showAt(d, at, (*Decoder).itimerval)
	case guest.Ptr[unix.Stat_t]:
		showAt(d, at, func(d *Decoder, s unix.Stat_t) { d.fileStatus(s.Mode, s.Size) })
	case guest.Ptr[unix.Statx_t]:
		showAt(d, at, func(d *Decoder, s unix.Statx_t) { d.fileStatus(uint32(s.Mode), int64(s.Size)) })
	case guest.Ptr[unix.Rlimit]:
		showAt(d, at, (*Decoder).rlimit)
	case guest.Ptr[kernel.SignalSet]:
		showAt(d, at, (*Decoder).signalSet)
	case guest.Ptr[kernel.SignalAction]:
		showAt(d, at, (*Decoder).signalAction)
	case guest.Ptr[epoll.Event]:
		showAt(d, at, (*Decoder).epollEvent)
	case guest.Ptr[pollFD]:
		d.pollFDs(guest.Ptr[pollFD](at))
	case guest.Ptr[fdWord]:
		d.descriptorSet(at)
	case guest.Ptr[iovec]:
		showArray(d, guest.Ptr[iovec](at), d.nextCount(), (*Decoder).piece)
	default:
		d.address(at)
	}
}

func showAt[T any](d *Decoder, at guest.Addr, show func(*Decoder, T)) {
	if value, ok := loadAs(d, guest.Ptr[T](at)); ok {
		show(d, value)
	}
}

func (d *Decoder) field(label string, n int64) {
	d.add(label)
	d.number(n)
}

func (d *Decoder) timespec(t unix.Timespec) {
	d.field("{sec=", t.Sec)
	d.field(", nsec=", t.Nsec)
	d.add("}")
}

func (d *Decoder) timeval(t unix.Timeval) {
	d.field("{sec=", t.Sec)
	d.field(", usec=", t.Usec)
	d.add("}")
}

func (d *Decoder) itimerspec(t unix.ItimerSpec) {
	d.add("{interval=")
	d.timespec(t.Interval)
	d.add(", value=")
	d.timespec(t.Value)
	d.add("}")
}

func (d *Decoder) itimerval(t unix.Itimerval) {
	d.add("{interval=")
	d.timeval(t.Interval)
	d.add(", value=")
	d.timeval(t.Value)
	d.add("}")
}

func (d *Decoder) fileStatus(mode uint32, size int64) {
	d.text = fileTypes.AppendName(append(d.text, "{mode="...), uint64(mode&unix.S_IFMT))
	d.text = strconv.AppendUint(append(d.text, "|0"...), uint64(mode&^unix.S_IFMT), 8)
	d.field(", size=", size)
	d.add(", ...}")
}

func (d *Decoder) rlimit(l unix.Rlimit) {
	bound := func(label string, n uint64) {
		if d.add(label); n == unix.RLIM_INFINITY {
			d.add("RLIM_INFINITY")
		} else {
			d.text = strconv.AppendUint(d.text, n, 10)
		}
	}
	bound("{cur=", l.Cur)
	bound(", max=", l.Max)
	d.add("}")
}

// signalSet shows a set of most signals as ~ and those that it lacks.
func (d *Decoder) signalSet(set kernel.SignalSet) {
	if bits.OnesCount64(uint64(set)) > 32 {
		d.add("~")
		set = ^set
	}
	d.add("[")
	for set != 0 {
		d.add(SignalName(unix.Signal(bits.TrailingZeros64(uint64(set)) + 1)))
		if set &= set - 1; set != 0 {
			d.add(" ")
		}
	}
	d.add("]")
}

func (d *Decoder) signalAction(a kernel.SignalAction) {
	switch d.add("{handler="); a.Handler {
	case 0:
		d.add("SIG_DFL")
	case 1:
		d.add("SIG_IGN")
	default:
		d.address(a.Handler)
	}
	d.add(", mask=")
	d.signalSet(a.Mask)
	// libc widens an int, and with it the sign of SA_RESETHAND.
	d.text = actionFlagNames.AppendFlags(append(d.text, ", flags="...), uint64(uint32(a.Flags)))
	d.add("}")
}

// timeLeft points at room for the rest of a sleep, which only a signal fills in.
type timeLeft guest.Ptr[unix.Timespec]

func (at timeLeft) show(d *Decoder) { d.address(guest.Addr(at)) }

// futexTimeout points at a time, or for a command that never sleeps is a count.
type futexTimeout guest.Ptr[unix.Timespec]

func (at futexTimeout) show(d *Decoder) {
	if futexOp(d.registers[1]).sleeps() {
		showAt(d, guest.Addr(at), (*Decoder).timespec)
	} else {
		d.address(guest.Addr(at))
	}
}

// returnedString points at room for a string.
type returnedString guest.Addr

func (at returnedString) show(d *Decoder) {
	if d.filled(guest.Addr(at)) {
		d.string(guest.String(at))
	}
}
