package kvm

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// Why a page cannot be had. Beside these, unix.EFAULT is a page that its file
// lacks, and unix.ENOMEM a machine that is full.
var (
	errUnmapped  = errors.New("nothing is mapped there")
	errForbidden = errors.New("the mapping does not allow that")
)

// A fault costs far more than an entry, and an untouched frame takes no memory.
// So each fault maps an aligned block.
const (
	viewBlock  = entriesPerTable * pageSize
	frameBlock = 64 * pageSize

	// copyBlock is for copy-on-write, where each page more is a page copied.
	copyBlock = 16 * pageSize

	// waryFaults covers all the pages that one instruction can need, on several threads.
	waryFaults = 64
)

// anticipate maps a small new region at once, since it is about to be used. If
// that fails, so will the fault.
func (as *space) anticipate(r region) {
	if r.prot == 0 || r.Len() > frameBlock && (r.view == nil || r.Len() > viewBlock) || r.view != nil && as.wary > 0 {
		return
	}
	for addr := r.Start; addr < r.End; addr = around(addr, viewBlock).End {
		_ = as.fill(r.clip(around(addr, viewBlock)))
	}
}

// fault handles a page fault of guest code. If it returns nil, the code can go on.
func (as *space) fault(addr platform.Addr, right platform.Prot) error {
	as.m.makeRoom()
	as.mu.Lock()
	defer as.mu.Unlock()
	r, ok := as.regions.at(addr)
	switch {
	case as.dead:
		return platform.ErrDead
	case !ok || addr >= guestMemory.End:
		return errUnmapped
	case !r.allows(right):
		return errForbidden
	}
	as.usage.faults++
	_, err := as.provide(r, addr.RoundDown(), right == platform.ProtWrite)
	return err
}

// provide makes an entry that allows an access which the region allows.
func (as *space) provide(r region, addr platform.Addr, write bool) (*entry, error) {
	e := as.tables.find(addr, 0)
	if r.view != nil && (e == nil || !e.load().has(private)) {
		if _, err := as.m.views.fetch(r.view, r.offsetOf(addr), write && r.shared); err != nil {
			return nil, err
		}
	}
	if e == nil || e.load() == 0 {
		if r.isSharedAnonymous() && as.isFilledUpTo(addr) {
			r.view.anonymous.use(r.view.origin+r.offsetOf(addr), wholeBlock)
		}
		block := r.clip(as.blockAround(r, addr))
		if r.view != nil && as.wary > 0 {
			as.wary--
			if block = r.clip(around(addr, pageSize)); !write {
				block.prot = block.prot&^platform.ProtWrite | platform.ProtRead
			}
		}
		if err := as.fill(block); err != nil {
			return nil, err
		}
		e = as.tables.find(addr, 0)
	}
	switch {
	case !write || e.load().has(writable):
		return e, nil
	case r.shared:
		e.set(writable)
		return e, nil
	}
	if err := as.unshare(r, addr, e); err != nil {
		return nil, err
	}
	return as.tables.find(addr, 0), nil
}

// blockAround grows to a whole table where memory is being filled in order.
func (as *space) blockAround(r region, addr platform.Addr) platform.Range {
	block := around(addr, frameBlock)
	if r.view != nil || as.isFilledUpTo(block.Start) {
		return around(addr, viewBlock)
	}
	return block
}

// isFilledUpTo guesses whether the frameBlock bytes before a page have all been written.
func (as *space) isFilledUpTo(addr platform.Addr) bool {
	return as.isDirty(addr-pageSize) && as.isDirty(addr-frameBlock)
}

func (as *space) isDirty(addr platform.Addr) bool {
	if addr >= guestMemory.End {
		return false
	}
	e := as.tables.find(addr, 0)
	return e != nil && e.load().has(dirty)
}

// fill makes the empty entries of a region that lies within one table.
func (as *space) fill(r region) error {
	leaf, err := as.tables.reach(r.Start, 0)
	if err != nil {
		return err
	}
	entries := leaf[level(0).index(r.Start):][:r.Len()/pageSize]
	if r.view != nil {
		return as.fillFromView(r, entries)
	}
	var room [entriesPerTable]physical
	frames := room[:0]
	for i := range entries {
		if entries[i].load() == 0 {
			frames = append(frames, 0)
		}
	}
	if err := as.m.frames.take(frames); err != nil {
		return err
	}
	for i := range entries {
		if entries[i].load() == 0 {
			entries[i].store(pageEntry(frames[0], private, r.prot))
			frames = frames[1:]
		}
	}
	return nil
}

// fillFromView does not ask whether the file has these pages. If guest code
// touches one that it lacks, KVM fails, and distrustViews follows.
func (as *space) fillFromView(r region, entries []entry) (err error) {
	prot := as.rightsOf(r, 0)
	var page physical
	for i := range entries {
		if page%bankSize == 0 {
			if page, err = as.m.views.locate(r.view, r.offset+uint64(i)*pageSize); err != nil {
				return err
			}
		}
		if entries[i].load() == 0 && (!r.isSharedAnonymous() || r.view.anonymous.isUsed(r.view.origin+r.offset+uint64(i)*pageSize)) {
			entries[i].store(pageEntry(page, 0, prot))
		}
		page += pageSize
	}
	return nil
}

// distrustViews is for when the host has refused KVM some page of a file, which
// does not say which. The instruction now faults on each page that it needs.
func (as *space) distrustViews() {
	as.mu.Lock()
	defer as.mu.Unlock()
	if !as.dead {
		as.dropViews(guestMemory)
		as.wary = waryFaults
	}
}

// unshare makes a private page writable, by a copy unless this is its last user.
// The frames around it get the same. A file's pages do not, as they must go on
// showing changes to the file.
func (as *space) unshare(r region, addr platform.Addr, e *entry) (err error) {
	block := around(addr, pageSize)
	if e.load().has(private) {
		block = intersect(r.Range, around(addr, copyBlock))
	} else if r.copies != nil {
		r.copies.KeptBy(&as.m.keeper)
	}
	var old []physical
	as.rewrite(block, func(at platform.Addr, e entry) entry {
		switch {
		case err != nil || e.has(writable) || !e.has(private) && at != addr:
			return e
		case e.has(private) && !as.m.frames.isShared(e.page()):
			return e | writable
		}
		var frame physical
		if frame, err = as.copyPage(r, at, e); err != nil {
			return e
		} else if e.has(private) {
			old = append(old, e.page())
		}
		return pageEntry(frame, private|accessed|dirty, r.prot)
	})
	as.m.frames.release(old)
	return err
}

func (as *space) copyPage(r region, addr platform.Addr, e entry) (physical, error) {
	var frame [1]physical
	if err := as.m.frames.take(frame[:]); err != nil {
		return 0, err
	}
	err := as.withPage(r, addr, e, false, func(page []byte) { copy(as.m.frames.bytes(frame[0]), page) })
	if err != nil {
		as.m.frames.release(frame[:])
	}
	return frame[0], err
}

// dropCopies is the machine's platform.CopyKeeper.
func (m *machine) dropCopies(of *platform.Copies, size uint64) {
	size = uint64(platform.Addr(size).RoundUp())
	m.forks.Lock()
	defer m.forks.Unlock()
	for _, as := range m.allSpaces() {
		as.mu.Lock()
		as.regions.from(0, func(r region) bool {
			if r.copies == of {
				kept := min(size-min(size, r.view.origin+r.offset), r.Len())
				as.drop(platform.Range{Start: r.Start + platform.Addr(kept), End: r.End})
			}
			return true
		})
		as.mu.Unlock()
	}
}

// Populate works a block at a time, to stay within the budget.
func (as *space) Populate(_ platform.Thread, in platform.Range, write bool) error {
	for {
		as.m.makeRoom()
		block := intersect(in, around(in.Start, frameBlock))
		if err := as.populate(block, write); err != nil || block.End == in.End {
			return err
		}
		in.Start = block.End
	}
}

func (as *space) populate(in platform.Range, write bool) error {
	return as.change(in, func() error {
		for addr := in.Start; addr < in.End; addr += pageSize {
			err := as.access(addr, write, true, func(page []byte) {
				if write {
					touch(page)
				}
			})
			if err != nil {
				return unix.EFAULT
			}
		}
		return nil
	})
}
