package mm

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// A Move is the arguments of mremap.
type Move struct {
	From, To             Addr
	OldLength, NewLength uint64

	MayMove bool
	Fixed   bool // To is more than a hint
	KeepOld bool // leave empty pages at From
}

// Remap is mremap.
func (as *AddressSpace) Remap(c Caller, mv Move) (Addr, error) {
	oldSize, newSize := Addr(mv.OldLength).RoundUp(), Addr(mv.NewLength).RoundUp()
	if !mv.From.Aligned() || newSize == 0 || newSize > userEnd {
		return 0, unix.EINVAL
	}
	mustMove := mv.Fixed || mv.KeepOld
	if mustMove {
		to, ok := pages(mv.To, uint64(newSize))
		overlaps := to.Start < mv.From+oldSize && mv.From < to.End
		if !ok || !mv.To.Aligned() || !mv.MayMove || overlaps || mv.KeepOld && oldSize != newSize {
			return 0, unix.EINVAL
		}
	}

	as.mu.Lock()
	defer as.mu.Unlock()
	whole, ok := as.tree.at(mv.From)
	if !ok {
		return 0, unix.EFAULT
	}
	if whole.Flags.Has(Sealed) {
		return 0, unix.EPERM
	}
	from := Range{Start: mv.From, End: mv.From + min(oldSize, newSize)}
	if mustMove || newSize > oldSize {
		if err := as.checkMove(c, whole, from, newSize, mv.KeepOld); err != nil {
			return 0, err
		}
	}
	if oldSize > newSize {
		tail, ok := pages(from.End, uint64(oldSize-newSize))
		if !ok {
			return 0, unix.EINVAL
		}
		if err := as.unmap(c.Thread, tail); err != nil {
			return 0, err
		}
	}
	if !mustMove && newSize <= oldSize {
		return mv.From, nil
	}
	to, err := as.destination(c.Thread, mv, whole, from, newSize)
	if err != nil {
		return 0, err
	}
	if err := as.order(func() error { return as.host.Remap(c.Thread, from, to) }); err != nil {
		return 0, err
	}
	old := whole.clip(from)
	moved := old
	moved.Range = to
	as.tree.put(moved)
	switch {
	case mv.KeepOld:
		old.Flags &^= Locked
		if err = as.establish(c.Thread, old, platform.Anonymous); err != nil {
			as.tree.remove(from)
		}
	case to.Start != from.Start && from.Len() > 0:
		as.tree.remove(from)
	}
	as.peak = max(as.peak, as.tree.usage.Total)
	return to.Start, err
}

// checkMove decides whether `from`, a part of whole, may move or grow to size.
func (as *AddressSpace) checkMove(c Caller, whole Mapping, from Range, size Addr, keepOld bool) error {
	switch {
	case from.Len() == 0 && !whole.Flags.Has(Shared), keepOld && whole.object != nil:
		return unix.EINVAL
	case from.End > whole.End:
		return unix.EFAULT
	case as.tree.room() <= 3:
		return unix.ENOMEM
	}
	added, after := whole, as.tree.usage
	added.Range = Range{Start: Addr(from.Len()), End: size}
	if keepOld {
		added.Start, added.Flags = 0, added.Flags&^Locked
	}
	after.add(added, +1)
	return c.check(as.tree.usage, after)
}

// destination returns a free place for `from` at its new size.
func (as *AddressSpace) destination(on platform.Thread, mv Move, whole Mapping, from Range, size Addr) (Range, error) {
	req := Request{Length: uint64(size), File: whole.File}
	switch {
	case mv.Fixed:
		req.Addr, req.Placement = mv.To, Replacing
		to, err := as.place(req)
		if err != nil {
			return Range{}, err
		}
		// A failed move may or may not have cleared its target on the host.
		return to, as.unmap(on, to)
	case mv.KeepOld:
		req.Addr = mv.To
	case from.Len() > 0 && as.hasRoom(Range{Start: from.End, End: from.Start + size}):
		return Range{Start: from.Start, End: from.Start + size}, nil
	case !mv.MayMove:
		return Range{}, unix.ENOMEM
	}
	return as.place(req)
}
