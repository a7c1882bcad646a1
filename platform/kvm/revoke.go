package kvm

import (
	"slices"
	"sync"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// To take a right away, the holder of space.mu first stops every processor that
// is in the space. None can come back before the lock is free, and each then
// flushes its TLB. That is all that nested paging needs. A shadow of the tables
// also has to be told: the stub stores each changed entry again, which KVM sees.
// Where many have changed, their table moves to a new page, which has no shadow.

const (
	// maxReplays is how many entries the stub can be given at once.
	maxReplays = 1024

	// replaysPerTable is about as dear as faulting a table's pages in again.
	replaysPerTable = 64
)

// An epoch names one state of one space's tables, between two revocations.
type epoch uint64

func (m *machine) newEpoch() epoch { return epoch(m.epochs.Add(1)) }

// stale is what processors may remember of a space that is no longer true.
type stale struct {
	epoch    epoch
	entries  []physical // that no processor is known to have stored again
	overflow bool       // there were more than maxReplays
}

func (s *stale) add(entry physical) {
	if s.overflow = s.overflow || len(s.entries) == maxReplays; !s.overflow {
		s.entries = append(s.entries, entry)
	}
}

// A gate knows the processors that are in a space.
type gate struct {
	mu     sync.Mutex
	empty  sync.Cond
	inside []*vcpu

	// replayed is the last epoch whose stale entries a processor has stored.
	replayed epoch
}

// clear returns once no processor is inside. The caller holds space.mu.
func (g *gate) clear() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, v := range g.inside {
		v.kick()
	}
	for len(g.inside) > 0 {
		g.empty.Wait()
	}
}

// enter admits a processor, and tells it what it must do before guest code runs.
func (as *space) enter(v *vcpu, registers *platform.Registers, segments dataSegments) (ok bool) {
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.stale.overflow && !as.dead {
		as.relocateAll()
	}
	if as.dead {
		return false
	}
	as.gate.mu.Lock()
	as.gate.inside = append(as.gate.inside, v)
	as.forgetReplayed()
	as.gate.mu.Unlock()
	v.load(registers, segments, as.tables.root, &as.stale)
	return true
}

// leave follows enter. reached says that the processor got as far as ring 3.
func (as *space) leave(v *vcpu, reached bool) {
	g := &as.gate
	g.mu.Lock()
	defer g.mu.Unlock()
	if reached {
		v.flushed, g.replayed = v.loaded, v.loaded
	}
	i := slices.Index(g.inside, v)
	if g.inside = slices.Delete(g.inside, i, i+1); len(g.inside) == 0 {
		g.empty.Signal()
	}
}

// forgetReplayed is called with gate.mu held, or with the gate clear.
func (as *space) forgetReplayed() {
	if as.gate.replayed == as.stale.epoch {
		as.stale.entries = as.stale.entries[:0]
	}
}

// stop comes before any change that may take a right away.
func (as *space) stop() {
	as.gate.clear()
	as.forgetReplayed()
	as.stale.epoch = as.m.newEpoch()
}

// rewrite replaces each entry in r that is not empty. Before change is first
// called, the space has stopped.
func (as *space) rewrite(r platform.Range, change func(platform.Addr, entry) entry) {
	stopped := false
	as.tables.leaves(r, func(b branch) {
		var outlived [replaysPerTable]*entry
		count := 0
		first, entries := b.part(r)
		for i := range entries {
			e := &entries[i]
			if e.load() == 0 {
				continue
			}
			if !stopped {
				as.stop()
				stopped = true
			}
			next := change(first+platform.Addr(i)*pageSize, *e)
			if e.outlives(next) {
				outlived[count%replaysPerTable] = e
				count++
			}
			*e = next
		}
		switch {
		case as.dead:
		case count > replaysPerTable:
			as.relink(b)
			as.stale.add(as.m.tables.addressOf(b.link))
		default:
			for _, e := range outlived[:count] {
				as.stale.add(as.m.tables.addressOf(e))
			}
		}
	})
}

// relink moves a table of a stopped space to a new page.
func (as *space) relink(b branch) {
	page, err := as.tables.relocate(b.link.page())
	if *b.link = entry(page) | linkBits; err != nil {
		as.die()
	}
}

// unlink removes an empty table.
func (as *space) unlink(b branch) {
	as.stop()
	as.m.tables.retire(b.link.page())
	*b.link = 0
	as.stale.add(as.m.tables.addressOf(b.link))
}

// relocateAll leaves nothing for a shadow to remember. No processor has come in since stop.
func (as *space) relocateAll() {
	as.tables.walk(guestMemory, as.relink)
	var err error
	if as.tables.root, err = as.tables.relocate(as.tables.root); err != nil {
		as.die()
	}
	as.stale = stale{epoch: as.m.newEpoch(), entries: as.stale.entries[:0]}
}
