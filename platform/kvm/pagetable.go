package kvm

import (
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// An entry is a word of a page table. The processor sets accessed and dirty at any
// time, so an entry is changed atomically unless its space is stopped.
type entry uint64

const (
	present   entry = 1 << 0
	writable  entry = 1 << 1
	user      entry = 1 << 2
	accessed  entry = 1 << 5
	dirty     entry = 1 << 6
	huge      entry = 1 << 7
	private   entry = 1 << 9 // ours: the page is a frame, not part of a view
	noExecute entry = 1 << 63

	addressBits entry = 1<<52 - pageSize
	rightBits         = present | writable | noExecute

	// linkBits leave all decisions to the last level.
	linkBits = present | writable | user | accessed
)

func (e *entry) load() entry    { return entry(atomic.LoadUint64((*uint64)(e))) }
func (e *entry) store(to entry) { atomic.StoreUint64((*uint64)(e), uint64(to)) }
func (e *entry) set(bits entry) { atomic.OrUint64((*uint64)(e), uint64(bits)) }

func (e entry) has(bits entry) bool { return e&bits == bits }

// page is the address in e. An entry that is not present holds it inverted, since
// some processors would read that memory speculatively (L1TF).
func (e entry) page() physical {
	if !e.has(present) {
		e = ^e
	}
	return physical(e & addressBits)
}

// pageEntry maps a page for ring 3.
func pageEntry(page physical, bits entry, prot platform.Prot) entry {
	bits = bits&^(rightBits|addressBits) | user
	if prot == 0 {
		return bits | ^entry(page)&addressBits
	}
	if prot&platform.ProtWrite != 0 {
		bits |= writable
	}
	if prot&platform.ProtExec == 0 {
		bits |= noExecute
	}
	return bits | present | entry(page)
}

// with returns e with other rights.
func (e entry) with(prot platform.Prot) entry { return pageEntry(e.page(), e, prot) }

// outlives reports whether a processor may have kept something of e that next takes away.
func (e entry) outlives(next entry) bool {
	return e.has(present|accessed) && ((e^next)&(addressBits|present) != 0 || e&^next&writable != 0 || next&^e&noExecute != 0)
}

const entriesPerTable = 512

type table [entriesPerTable]entry

// A level is a table's height. The entries of level 0 are pages.
type level uint

const rootLevel level = 3

// span is how much one entry of the level maps.
func (l level) span() platform.Addr { return pageSize << (9 * l) }

func (l level) index(addr platform.Addr) int { return int(addr / l.span() % entriesPerTable) }

// pageTables is the tree of one address space. That of a released one is zero.
type pageTables struct {
	pool *tablePool
	root physical
}

// find returns the entry of the given level for addr, or nil if no table has it.
func (p *pageTables) find(addr platform.Addr, at level) *entry {
	t := p.pool.at(p.root)
	for l := rootLevel; l > at; l-- {
		link := t[l.index(addr)].load()
		if link == 0 {
			return nil
		}
		t = p.pool.at(link.page())
	}
	return &t[at.index(addr)]
}

// reach is find, and adds the tables that are missing.
func (p *pageTables) reach(addr platform.Addr, at level) (*table, error) {
	t := p.pool.at(p.root)
	for l := rootLevel; l > at; l-- {
		link := &t[l.index(addr)]
		if link.load() == 0 {
			page, err := p.pool.take()
			if err != nil {
				return nil, err
			}
			link.store(entry(page) | linkBits)
		}
		t = p.pool.at(link.load().page())
	}
	return t, nil
}

// A branch is a table, other than the root, and the entry that points at it.
type branch struct {
	link  *entry
	table *table
	level level
	platform.Range
}

// part returns the entries of a table of level 0 that lie in r, and the address of the first.
func (b branch) part(r platform.Range) (platform.Addr, []entry) {
	r = intersect(r, b.Range)
	return r.Start, b.table[b.level.index(r.Start):][:r.Len()/pageSize]
}

// walk visits the tables that map part of r, each after those beneath it. r is guest memory.
func (p *pageTables) walk(r platform.Range, visit func(branch)) {
	if r.Start < r.End && p.pool != nil {
		p.walkBeneath(p.pool.at(p.root), rootLevel, r, visit)
	}
}

func (p *pageTables) walkBeneath(t *table, l level, r platform.Range, visit func(branch)) {
	for start := r.Start &^ (l.span() - 1); start < r.End; start += l.span() {
		link := &t[l.index(start)]
		if link.load() == 0 {
			continue
		}
		b := branch{link, p.pool.at(link.load().page()), l - 1, platform.Range{Start: start, End: start + l.span()}}
		if b.level > 0 {
			p.walkBeneath(b.table, b.level, intersect(r, b.Range), visit)
		}
		visit(b)
	}
}

// leaves is walk for the tables of level 0.
func (p *pageTables) leaves(r platform.Range, visit func(branch)) {
	p.walk(r, func(b branch) {
		if b.level == 0 {
			visit(b)
		}
	})
}

// relocate returns a copy of a table, and retires the original.
func (p *pageTables) relocate(old physical) (physical, error) {
	page, err := p.pool.take()
	if err != nil {
		return old, err
	}
	*p.pool.at(page) = *p.pool.at(old)
	p.pool.retire(old)
	return page, nil
}

func intersect(a, b platform.Range) platform.Range {
	return platform.Range{Start: max(a.Start, b.Start), End: min(a.End, b.End)}
}

// around returns the aligned block of size bytes that holds addr.
func around(addr, size platform.Addr) platform.Range {
	return platform.Range{Start: addr &^ (size - 1), End: addr&^(size-1) + size}
}
