package kvm

import "github.com/redoubt-sandbox/redoubt/platform"

// usage is what a space has used. The bits that the processor sets in each entry
// say what is resident.
type usage struct {
	faults        uint64
	counted, peak uint64 // resident pages: at the last count, and at most
	ledger        platform.Ledger
}

func (e entry) state() platform.PageState {
	switch {
	case !e.has(accessed):
		return platform.PageAbsent
	case e.has(private) && !e.has(dirty):
		return platform.PageZero
	}
	return platform.PageResident
}

// PageStates implements platform.Inspector.
func (as *space) PageStates(pages []platform.Addr) ([]platform.PageState, error) {
	states := make([]platform.PageState, len(pages))
	as.mu.Lock()
	defer as.mu.Unlock()
	for i, addr := range pages {
		if as.dead || addr >= guestMemory.End {
			continue
		}
		if e := as.tables.find(addr, 0); e != nil {
			states[i] = e.load().state()
		}
	}
	return states, nil
}

// countFreed keeps the peak. A count reads every table, so it is made only when
// a large share of the resident pages has just gone.
func (as *space) countFreed(pages uint64) {
	const share, fewest = 8, 256
	u := &as.usage
	if !as.dead && pages < max(u.counted/share, fewest) {
		return
	}
	u.counted = 0
	as.tables.leaves(guestMemory, func(b branch) {
		for i := range b.table {
			if b.table[i].load().state() == platform.PageResident {
				u.counted++
			}
		}
	})
	u.peak = max(u.peak, u.counted+pages)
}

// ReportTo implements platform.Accountant.
func (as *space) ReportTo(ledger platform.Ledger) {
	ledger.Expect()
	as.mu.Lock()
	defer as.mu.Unlock()
	as.usage.ledger = ledger
}

func (u usage) report() {
	if u.ledger != nil {
		// The caller of Release may hold locks that rank below the ledger's.
		go u.ledger.Enter(platform.Paging{PeakResident: u.peak * pageSize, MinorFaults: u.faults})
	}
}
