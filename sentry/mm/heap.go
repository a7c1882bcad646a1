package mm

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// Heap is the range from the first break to the present one.
func (as *AddressSpace) Heap() Range {
	as.mu.peek()
	defer as.mu.unpeek()
	return Range{Start: as.program.Heap, End: as.brk}
}

// SetBreak is brk: it returns the new break, or the old one if it cannot move.
func (as *AddressSpace) SetBreak(c Caller, brk Addr) Addr {
	as.mu.Lock()
	defer as.mu.Unlock()
	if brk < max(as.program.Heap, as.layout.Min) || brk >= as.layout.Max {
		return as.brk
	}
	var err error
	switch end, newEnd := as.brk.RoundUp(), brk.RoundUp(); {
	case newEnd < end:
		err = as.unmap(as.threadFor(c, true), Range{Start: newEnd, End: end})
	case newEnd > end:
		err = as.growHeap(c, Range{Start: end, End: newEnd})
	}
	if err == nil {
		as.brk = brk
	}
	return as.brk
}

func (as *AddressSpace) growHeap(c Caller, r Range) error {
	// Linux keeps a page between the heap and the next mapping.
	if !as.hasRoom(Range{Start: r.Start, End: r.End + platform.PageSize}) {
		return unix.ENOMEM
	}
	m := Mapping{Range: r, Prot: platform.ProtRead | platform.ProtWrite, maxProt: ProtAll}
	if as.lockFuture {
		m.Flags |= Locked
	}
	if err := as.admit(c, m); err != nil {
		return err
	}
	return as.establish(as.threadFor(c, as.sureToMap(m)), m, platform.Anonymous)
}
