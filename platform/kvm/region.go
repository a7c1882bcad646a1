package kvm

import (
	"github.com/google/btree"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// A region is a mapping, and says what to put in an empty entry.
type region struct {
	platform.Range
	prot              platform.Prot
	shared, noReserve bool

	// view is nil for private anonymous memory. Each region is a user of its view.
	view   *view
	offset uint64 // of Start, in the view

	// copies is set in a private mapping of a file.
	copies *platform.Copies
}

func (r region) offsetOf(addr platform.Addr) uint64 { return r.offset + uint64(addr-r.Start) }

func (r region) isSharedAnonymous() bool { return r.view != nil && r.view.anonymous != nil }

// clip returns the part of r in to, which overlaps it.
func (r region) clip(to platform.Range) region {
	to = intersect(r.Range, to)
	if r.view != nil {
		r.offset = r.offsetOf(to.Start)
	}
	r.Range = to
	return r
}

func (r region) continuedBy(next region) bool {
	if r.End != next.Start {
		return false
	}
	r.End = next.End
	return r.clip(next.Range) == next
}

// allows reports whether guest code may have one right. The processor cannot
// withhold reading alone.
func (r region) allows(right platform.Prot) bool {
	return r.prot&right != 0 || right == platform.ProtRead && r.prot != 0
}

// regions is the mappings of a space. Neighbours that continue each other are one.
type regions struct {
	tree  *btree.BTreeG[region]
	views *viewPool
}

func newRegions(views *viewPool) regions {
	const degree = 8
	return regions{btree.NewG(degree, func(a, b region) bool { return a.End < b.End }), views}
}

// from visits the regions that end above addr, in order, while visit returns true.
func (s regions) from(addr platform.Addr, visit func(region) bool) {
	s.tree.AscendGreaterOrEqual(region{Range: platform.Range{End: addr + 1}}, visit)
}

func (s regions) first(in platform.Range) (found region, ok bool) {
	s.from(in.Start, func(r region) bool {
		found, ok = r, r.Start < in.End
		return false
	})
	return found, ok
}

func (s regions) at(addr platform.Addr) (region, bool) {
	return s.first(platform.Range{Start: addr, End: addr + 1})
}

func (s regions) overlapping(in platform.Range) (found []region) {
	s.from(in.Start, func(r region) bool {
		if r.Start < in.End {
			found = append(found, r)
		}
		return r.End < in.End
	})
	return found
}

// remove makes a range free. No entry in it may point into a view that has no other user.
func (s regions) remove(gone platform.Range) {
	for _, r := range s.overlapping(gone) {
		s.tree.Delete(r)
		for _, rest := range [...]platform.Range{{Start: r.Start, End: gone.Start}, {Start: gone.End, End: r.End}} {
			if rest.Start < rest.End {
				r.view.hold()
				s.tree.ReplaceOrInsert(r.clip(rest))
			}
		}
		s.views.release(r.view)
	}
}

// put replaces what is in r's range. It takes over a user of r's view.
func (s regions) put(r region) {
	s.remove(r.Range)
	if before, ok := s.at(r.Start - 1); ok && before.continuedBy(r) {
		s.tree.Delete(before)
		s.views.release(before.view)
		r.Start, r.offset = before.Start, before.offset
	}
	if after, ok := s.at(r.End); ok && r.continuedBy(after) {
		s.tree.Delete(after)
		s.views.release(after.view)
		r.End = after.End
	}
	s.tree.ReplaceOrInsert(r)
}

func (s regions) clone() regions {
	s.from(0, func(r region) bool {
		r.view.hold()
		return true
	})
	return regions{s.tree.Clone(), s.views}
}
