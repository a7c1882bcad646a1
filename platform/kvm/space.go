package kvm

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// guestMemory is what an address space may map.
var guestMemory = platform.Range{End: systemStart}

// A space is an address space. It dies whole if the machine has no memory for a
// page that it needs, as a process does when Linux has none.
type space struct {
	m    *machine
	gate gate

	mu      sync.Mutex
	regions regions
	tables  pageTables
	stale   stale
	usage   usage
	threads map[*thread]struct{}
	dead    bool

	// wary is how many more faults on views map only the page that they have fetched.
	wary int
}

func (m *machine) newSpace() (*space, error) {
	root, err := m.tables.take()
	if err != nil {
		return nil, err
	}
	as := &space{m: m, regions: newRegions(m.views), tables: pageTables{m.tables, root}, threads: map[*thread]struct{}{}}
	as.gate.empty.L, as.stale.epoch = &as.gate.mu, m.newEpoch()
	if err := m.system.addTo(&as.tables); err != nil {
		m.tables.retire(root)
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.spaces[as] = struct{}{}
	return as, nil
}

// change runs an operation on a range of guest memory, under the lock.
func (as *space) change(r platform.Range, operation func() error) error {
	if r.Start >= r.End || r.End > guestMemory.End || !r.Start.Aligned() || !r.End.Aligned() {
		return unix.EINVAL
	}
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.dead {
		return platform.ErrDead
	}
	if err := operation(); !as.dead {
		return err
	}
	return platform.ErrDead
}

// mayReserve is Linux's check for a mapping that the host could never back.
func (as *space) mayReserve(r region, size uint64) bool {
	return r.shared || r.noReserve || r.prot&platform.ProtWrite == 0 || size <= as.m.largestReserve
}

func (as *space) Map(_ platform.Thread, m platform.Mapping) error {
	if m.Start < host.LowestAddress {
		return unix.EPERM // See strayEntry.
	}
	as.m.makeRoom()
	return as.change(m.Range, func() (err error) {
		r := region{Range: m.Range, prot: m.Prot, shared: m.Shared, noReserve: m.NoReserve}
		if !as.mayReserve(r, r.Len()) {
			return unix.ENOMEM
		}
		if m.Shared || m.FD != platform.Anonymous {
			if r.view, r.offset, err = as.m.views.open(m); err != nil {
				return err
			}
			if !m.Shared {
				r.copies = m.Copies
			}
		}
		as.drop(r.Range)
		as.regions.put(r)
		as.anticipate(r)
		return nil
	})
}

func (as *space) Unmap(_ platform.Thread, r platform.Range) error {
	return as.change(r, func() error {
		as.unmap(r)
		return nil
	})
}

// unmap also gives up the tables that no longer map any region.
func (as *space) unmap(r platform.Range) {
	as.drop(r)
	as.regions.remove(r)
	as.tables.walk(r, func(b branch) {
		if _, needed := as.regions.first(b.Range); !needed && b.End <= systemStart {
			as.unlink(b)
		}
	})
}

// drop empties the entries of a range.
func (as *space) drop(r platform.Range) {
	const batch = 4096
	var frames []physical
	var touched uint64
	as.rewrite(r, func(_ platform.Addr, e entry) entry {
		if e.has(private) {
			if frames = append(frames, e.page()); len(frames) == batch {
				as.m.frames.release(frames)
				frames = frames[:0]
			}
		}
		if e.state() == platform.PageResident {
			touched++
		}
		return 0
	})
	as.m.frames.release(frames)
	as.countFreed(touched)
}

func (as *space) Discard(_ platform.Thread, r platform.Range) error {
	return as.change(r, func() error {
		as.drop(r)
		return nil
	})
}

func (as *space) Protect(_ platform.Thread, in platform.Range, prot platform.Prot) error {
	return as.change(in, func() error {
		for _, r := range as.regions.overlapping(in) {
			r = r.clip(in)
			if r.prot = prot; !as.mayReserve(r, r.Len()) {
				return unix.ENOMEM
			} else if r.shared && prot&platform.ProtWrite != 0 && !r.view.writable {
				return unix.EACCES
			}
			as.rewrite(r.Range, func(_ platform.Addr, e entry) entry { return e.with(as.rightsOf(r, e)) })
			r.view.hold()
			as.regions.put(r)
		}
		return nil
	})
}

// rightsOf returns r's rights, less writing if the page must be copied first.
func (as *space) rightsOf(r region, e entry) platform.Prot {
	if r.prot&platform.ProtWrite == 0 || r.shared || e.has(private) && !as.m.frames.isShared(e.page()) {
		return r.prot
	}
	return r.prot&^platform.ProtWrite | platform.ProtRead
}

func (as *space) Remap(_ platform.Thread, from, to platform.Range) error {
	if to.Start < host.LowestAddress {
		return unix.EPERM // See strayEntry.
	}
	return as.change(to, func() (err error) {
		r, ok := as.regions.at(from.Start)
		switch {
		case !ok || from.Start > from.End || from.End > guestMemory.End:
			return unix.EFAULT
		case !as.mayReserve(r, to.Len()-min(to.Len(), from.Len())):
			return unix.ENOMEM
		}
		r = r.clip(platform.Range{Start: from.Start, End: r.End})
		r.Range = to
		if r.view == nil || to.Len() <= r.view.size-r.offset {
			r.view.hold()
		} else if r.view, err = as.m.views.widen(r.view, r.offset, to.Len()); err != nil {
			return err
		} else {
			r.offset = 0
		}
		kept := platform.Range{Start: from.Start, End: from.Start + platform.Addr(min(from.Len(), to.Len()))}
		if r.view != nil {
			as.dropViews(kept)
		}
		if to.Start != from.Start {
			as.drop(to)
			as.move(kept, to.Start)
			kept.End = from.Start
		}
		as.regions.put(r)
		if kept.End < from.End {
			as.unmap(platform.Range{Start: kept.End, End: from.End})
		}
		return nil
	})
}

// dropViews empties the entries that can be made again from a view.
func (as *space) dropViews(r platform.Range) {
	as.rewrite(r, func(_ platform.Addr, e entry) entry {
		if e.has(private) {
			return e
		}
		return 0
	})
}

// move takes entries to an empty range.
func (as *space) move(from platform.Range, to platform.Addr) {
	as.rewrite(from, func(addr platform.Addr, e entry) entry {
		addr += to - from.Start
		leaf, err := as.tables.reach(addr, 0)
		if err != nil {
			as.die()
			return e
		}
		leaf[level(0).index(addr)].store(e)
		return 0
	})
}

func (as *space) Fork(on platform.Thread) (platform.AddressSpace, platform.Thread, error) {
	as.m.makeRoom()
	as.m.forks.RLock()
	defer as.m.forks.RUnlock()
	child, err := as.m.newSpace()
	if err != nil {
		return nil, nil, err
	}
	if err := as.change(guestMemory, func() error { return as.copyTo(child) }); err != nil {
		child.Release()
		return nil, nil, err
	}
	t, err := child.NewThread(on)
	return child, t, err
}

// copyTo shares the frames that have been written, and write-protects them on both sides.
func (as *space) copyTo(child *space) (err error) {
	child.mu.Lock()
	defer child.mu.Unlock()
	child.regions = as.regions.clone()
	var frames []physical
	var leaf *table
	var leafEnd platform.Addr
	as.rewrite(guestMemory, func(addr platform.Addr, e entry) entry {
		if addr >= leafEnd && err == nil {
			as.m.frames.hold(frames)
			frames, leafEnd = frames[:0], around(addr, level(1).span()).End
			leaf, err = child.tables.reach(addr, 0)
		}
		switch {
		case err != nil || e.has(private) && !e.has(dirty):
		case e.has(private):
			e &^= writable
			frames, leaf[level(0).index(addr)] = append(frames, e.page()), e
		default:
			leaf[level(0).index(addr)] = e
		}
		return e
	})
	as.m.frames.hold(frames)
	return err
}

func (as *space) NewThread(on platform.Thread) (platform.Thread, error) {
	t := as.newThread()
	t.segments = on.(*thread).segments
	return t, nil
}

// kill ends every thread. The memory stays until Release.
func (as *space) kill() {
	as.mu.Lock()
	defer as.mu.Unlock()
	as.die()
}

// die is kill with the lock held.
func (as *space) die() {
	if as.dead {
		return
	}
	as.dead = true
	as.gate.clear()
	for t := range as.threads {
		if t.Interrupt(); t.onDeath != nil {
			go t.onDeath()
		}
	}
}

func (as *space) Release() {
	as.m.mu.Lock()
	delete(as.m.spaces, as)
	as.m.mu.Unlock()

	as.mu.Lock()
	for t := range as.threads {
		t.onDeath = nil
	}
	as.die()
	as.drop(guestMemory)
	as.regions.remove(guestMemory)
	as.tables.walk(guestMemory, func(b branch) { as.m.tables.retire(b.link.page()) })
	as.m.tables.retire(as.tables.root)
	as.tables = pageTables{}
	usage := as.usage
	as.mu.Unlock()
	usage.report()
}
