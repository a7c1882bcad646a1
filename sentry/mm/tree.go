package mm

import (
	"maps"

	"github.com/google/btree"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A tree is a set of mappings that do not overlap. No two of them could be
// merged. It holds each of their files once.
type tree struct {
	items  *btree.BTreeG[Mapping]
	files  map[*vfs.File]int // how many mappings use each
	usage  Usage
	budget *Budget

	// arena is where findFree looks. To spare it a walk over every mapping, no
	// gap in the arena above searchTop is larger than gapAbove.
	arena     Range
	searchTop Addr
	gapAbove  uint64
}

func newTree(arena Range, budget *Budget) tree {
	const degree = 8
	t := tree{
		items:  btree.NewG(degree, func(a, b Mapping) bool { return a.Start < b.Start }),
		files:  map[*vfs.File]int{},
		budget: budget,
	}
	t.setArena(arena)
	return t
}

func (t *tree) setArena(arena Range) { t.arena, t.searchTop, t.gapAbove = arena, arena.End, 0 }

// clone returns a copy, which shares nodes with t until either changes.
func (t *tree) clone() tree {
	c := *t
	c.items, c.files = t.items.Clone(), maps.Clone(t.files)
	c.budget.add(c.items.Len())
	for file := range c.files {
		file.Hold()
	}
	return c
}

// clear removes every mapping.
func (t *tree) clear() {
	for file := range t.files {
		file.Release()
	}
	clear(t.files)
	t.budget.add(-t.items.Len())
	t.items.Clear(false)
	t.usage = Usage{}
	t.setArena(t.arena)
}

func keyAt(addr Addr) Mapping { return Mapping{Range: Range{Start: addr}} }

// floor returns the last mapping that starts at or below addr.
func (t *tree) floor(addr Addr) (found Mapping, ok bool) {
	t.items.DescendLessOrEqual(keyAt(addr), func(m Mapping) bool {
		found, ok = m, true
		return false
	})
	return found, ok
}

// ceiling returns the first mapping that starts at or above addr.
func (t *tree) ceiling(addr Addr) (found Mapping, ok bool) {
	t.items.AscendGreaterOrEqual(keyAt(addr), func(m Mapping) bool {
		found, ok = m, true
		return false
	})
	return found, ok
}

// at returns the mapping that contains addr.
func (t *tree) at(addr Addr) (Mapping, bool) {
	m, ok := t.floor(addr)
	return m, ok && addr < m.End
}

// isFree reports whether nothing is mapped in r, which is not empty.
func (t *tree) isFree(r Range) bool {
	m, ok := t.floor(r.End - 1)
	return !ok || m.End <= r.Start
}

// overlapping returns the mappings that overlap r, whole and in order.
func (t *tree) overlapping(r Range) []Mapping {
	if r.Start >= r.End {
		return nil
	}
	if m, ok := t.at(r.Start); ok {
		r.Start = m.Start
	}
	found := make([]Mapping, 0, 4)
	t.items.AscendRange(keyAt(r.Start), keyAt(r.End), func(m Mapping) bool {
		found = append(found, m)
		return true
	})
	return found
}

// within returns the parts of mappings in r, and whether they cover it.
func (t *tree) within(r Range) (parts []Mapping, covered bool) {
	parts = t.overlapping(r)
	var size uint64
	for i := range parts {
		parts[i] = parts[i].clip(r)
		size += parts[i].Len()
	}
	return parts, size == r.Len()
}

// put maps m over whatever is in its range.
func (t *tree) put(m Mapping) { t.replace(m.Range, &m) }

// remove unmaps r.
func (t *tree) remove(r Range) {
	t.replace(r, nil)
	if r.End >= t.searchTop {
		top := t.arena.End
		if next, ok := t.ceiling(r.End); ok {
			top = min(top, next.Start)
		}
		t.searchTop = max(t.searchTop, top)
	}
}

// replace makes r hold `with`, or nothing, and merges it with its neighbours.
func (t *tree) replace(r Range, with *Mapping) {
	old := t.overlapping(Range{Start: max(r.Start, 1) - 1, End: r.End + 1})
	next := make([]Mapping, 0, 3)
	add := func(m Mapping) {
		if last := len(next) - 1; last >= 0 && next[last].continuedBy(m) {
			next[last].End = m.End
		} else {
			next = append(next, m)
		}
	}
	if len(old) > 0 && old[0].Start < r.Start {
		add(old[0].clip(Range{End: r.Start}))
	}
	if with != nil {
		add(*with)
	}
	if last := len(old) - 1; last >= 0 && old[last].End > r.End {
		add(old[last].clip(Range{Start: r.End, End: old[last].End}))
	}
	t.budget.add(len(next) - len(old))
	// Count the new ones first, so that a file that stays is never released.
	for _, m := range next {
		t.count(m, +1)
	}
	for _, m := range old {
		t.items.Delete(m)
		t.count(m, -1)
	}
	for _, m := range next {
		t.items.ReplaceOrInsert(m)
	}
}

func (t *tree) count(m Mapping, sign int) {
	t.usage.add(m, sign)
	if m.File == nil {
		return
	}
	users := t.files[m.File]
	switch {
	case users == 0:
		m.File.Hold()
	case users+sign == 0:
		delete(t.files, m.File)
		m.File.Release()
		return
	}
	t.files[m.File] = users + sign
}

// findFree returns the highest place in the arena for size bytes.
func (t *tree) findFree(size uint64) (Addr, bool) {
	top, largest := t.searchTop, t.gapAbove
	if size <= largest {
		top, largest = t.arena.End, 0
	}
	end, skipped, ok := t.highestGap(Range{Start: t.arena.Start, End: top}, size)
	if !ok {
		return 0, false
	}
	t.searchTop, t.gapAbove = end, max(largest, skipped)
	return end - Addr(size), true
}

// highestGap returns the end of the highest gap in r of at least size bytes,
// and the size of the largest gap above that.
func (t *tree) highestGap(r Range, size uint64) (end Addr, skipped uint64, ok bool) {
	end = r.End
	t.items.DescendLessOrEqual(keyAt(r.End-1), func(m Mapping) bool {
		if m.End < end {
			gap := uint64(end - m.End)
			if gap >= size {
				return false
			}
			skipped = max(skipped, gap)
		}
		end = m.Start
		return end > r.Start
	})
	return end, skipped, end > r.Start && uint64(end-r.Start) >= size
}
