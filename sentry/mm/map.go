package mm

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const (
	// userEnd is where Linux's user space ends. Between Layout.Max and here the
	// guest can map nothing, and the platform's pages count as unmapped.
	userEnd Addr = platform.MaxSegmentBase

	hugePageSize = 2 << 20
)

// Placement says how a request's address counts.
type Placement uint8

// The placements.
const (
	Anywhere  Placement = iota // the address is a hint
	Low                        // likewise, in the first 2 GiB
	Replacing                  // exactly there, over what is there
	Exactly                    // exactly there, or EEXIST
)

// A Request asks for a new mapping.
type Request struct {
	Addr      Addr
	Length    uint64
	Placement Placement
	Prot      platform.Prot
	Flags     Flags

	// Forbidden is the rights that the mapping may never be given.
	Forbidden platform.Prot

	// File is nil for anonymous memory. Otherwise Backing holds its contents.
	File    *vfs.File
	Backing platform.HostFD
	Offset  uint64
}

// pages returns the pages that hold length bytes from the aligned addr. It
// reports false if they would leave user space.
func pages(addr Addr, length uint64) (Range, bool) {
	if addr > userEnd || length > uint64(userEnd-addr) {
		return Range{}, false
	}
	return Range{Start: addr, End: (addr + Addr(length)).RoundUp()}, true
}

// anyPages is pages for a call that takes addresses beyond user space as holes. It
// reports false if addr is not aligned, or the range wraps around.
func anyPages(addr Addr, length uint64) (Range, bool) {
	end := addr + Addr(length)
	return Range{Start: addr, End: end.RoundUp()}, addr.Aligned() && end >= addr && end.RoundUp() >= end
}

// Map is mmap, once the file has been checked.
func (as *AddressSpace) Map(c Caller, req Request) (Addr, error) {
	as.mu.Lock()
	defer as.mu.Unlock()
	r, err := as.place(req)
	if err != nil {
		return 0, err
	}
	m := Mapping{Range: r, Prot: req.Prot, Flags: req.Flags, maxProt: ProtAll &^ req.Forbidden}
	backing := platform.Anonymous
	switch {
	case req.File != nil:
		m.File, m.object, m.Offset, backing = req.File, req.File.Inode().State(), req.Offset, req.Backing
	case req.Flags.Has(Shared):
		m.object = new(vfs.InodeState)
	}
	if as.lockFuture {
		m.Flags |= Locked
	}
	if err := as.admit(c, m); err != nil {
		return 0, err
	}
	return r.Start, as.establish(as.threadFor(c, as.sureToMap(m)), m, backing)
}

// taskSize is where a process's addresses end on Linux. Programs find it by which error a
// misaligned address gets, so that must not depend on the platform.
const taskSize Addr = 1<<47 - platform.PageSize

// place chooses the range for a request.
func (as *AddressSpace) place(req Request) (Range, error) {
	whole, ok := pages(0, req.Length)
	if !ok {
		return Range{}, unix.ENOMEM
	}
	size := whole.Len()
	if size == 0 {
		return Range{}, unix.EINVAL
	}
	if req.Placement == Replacing || req.Placement == Exactly {
		r, ok := pages(req.Addr.RoundDown(), size)
		switch {
		case !ok || req.Addr+Addr(size) > taskSize || r.End > taskSize:
			return Range{}, unix.ENOMEM
		case !req.Addr.Aligned():
			return Range{}, unix.EINVAL
		case r.End > as.layout.Max:
			return Range{}, unix.ENOMEM
		case r.Start < as.layout.Min:
			return Range{}, unix.EPERM
		case req.Placement == Exactly && !as.tree.isFree(r):
			return Range{}, unix.EEXIST
		case as.touchesSealed(r):
			return Range{}, unix.EPERM
		}
		return r, nil
	}

	low := Range{Start: 1 << 30, End: 2 << 30}
	if hint := req.Addr.RoundDown(); hint != 0 {
		r, ok := pages(max(hint, as.layout.Min), size)
		if ok && as.hasRoom(r) && (req.Placement != Low || r.End <= low.End) {
			return r, nil
		}
	}
	if req.Placement == Low {
		end, _, ok := as.tree.highestGap(low, size)
		if !ok {
			return Range{}, unix.ENOMEM
		}
		return Range{Start: end - Addr(size), End: end}, nil
	}
	// Like Linux, let the host back whole huge pages with huge pages.
	var slack uint64
	if req.File == nil && size%hugePageSize == 0 {
		slack = hugePageSize - platform.PageSize
	}
	start, ok := as.tree.findFree(size + slack)
	if !ok {
		return Range{}, unix.ENOMEM
	}
	start = (start + Addr(slack)) &^ Addr(slack)
	return Range{Start: start, End: start + Addr(size)}, nil
}

// FindFree returns the address that Map would choose for length bytes.
func (as *AddressSpace) FindFree(length uint64) (Addr, error) {
	as.mu.Lock()
	defer as.mu.Unlock()
	r, err := as.place(Request{Length: length})
	return r.Start, err
}

// hasRoom reports whether r is free, and clear of the guard below a stack.
func (as *AddressSpace) hasRoom(r Range) bool {
	if r.End > as.layout.Max || !as.tree.isFree(r) {
		return false
	}
	next, ok := as.tree.ceiling(r.End)
	return !ok || !next.Flags.Has(GrowsDown) || next.Start-r.End >= stackGuard
}

// admit checks the limits for putting m over what is in its range.
func (as *AddressSpace) admit(c Caller, m Mapping) error {
	if as.tree.room() <= 0 {
		return unix.ENOMEM
	}
	after := as.tree.usage
	after.add(m, +1)
	if c.check(as.tree.usage, after) == nil {
		return nil
	}
	replaced, _ := as.tree.within(m.Range)
	for _, old := range replaced {
		after.add(old, -1)
	}
	return c.check(as.tree.usage, after)
}

// check refuses a change that takes some usage further above its limit.
func (c Caller) check(before, after Usage) error {
	switch {
	case after.Locked > max(before.Locked, c.MaxLocked):
		return unix.EAGAIN
	case after.Total > max(before.Total, c.MaxTotal), after.Data > max(before.Data, c.MaxData):
		return unix.ENOMEM
	}
	return nil
}

// establish has the platform map m, and records it.
func (as *AddressSpace) establish(on platform.Thread, m Mapping, backing platform.HostFD) error {
	m.Flags &^= Huge | NotHuge // The host's new mapping has had no advice.
	mapping := platform.Mapping{
		Range: m.Range, Prot: m.Prot, Shared: m.Flags.Has(Shared), NoReserve: m.Flags.Has(NoReserve),
		FD: backing, Offset: m.Offset,
	}
	if m.object != nil {
		mapping.Copies = &m.object.Copies
	}
	err := as.order(func() error { return as.host.Map(on, mapping) })
	if err == nil {
		as.record(m)
	}
	return err
}

func (as *AddressSpace) record(m Mapping) {
	as.tree.put(m)
	as.peak = max(as.peak, as.tree.usage.Total)
}

// Unmap is munmap.
func (as *AddressSpace) Unmap(c Caller, addr Addr, length uint64) error {
	r, ok := pages(addr, length)
	if !ok || !addr.Aligned() || length == 0 {
		return unix.EINVAL
	}
	as.mu.Lock()
	defer as.mu.Unlock()
	return as.unmap(as.threadFor(c, true), r)
}

func (as *AddressSpace) unmap(on platform.Thread, r Range) error {
	r = Range{Start: max(r.Start, as.layout.Min), End: min(r.End, as.layout.Max)}
	if r.Start >= r.End || as.tree.isFree(r) {
		return nil
	}
	if as.touchesSealed(r) {
		return unix.EPERM
	}
	if as.tree.room() <= 0 {
		if m, ok := as.tree.at(r.Start); ok && m.Start < r.Start && r.End < m.End {
			return unix.ENOMEM
		}
	}
	if err := as.order(func() error { return as.host.Unmap(on, r) }); err != nil {
		return err
	}
	as.tree.remove(r)
	return nil
}

// canSplit reports whether part of a mapping may become a mapping of its own.
func (as *AddressSpace) canSplit(part Range) bool {
	if as.tree.room() > 0 {
		return true
	}
	whole, _ := as.tree.at(part.Start)
	return whole.Range == part
}
