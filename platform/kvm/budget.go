package kvm

import (
	"sync"
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// A warden keeps frames, shared anonymous memory and tables within a budget. Guest code
// touches a frame without a fault, so the untouched ones count until they are taken back.
type warden struct {
	budget atomic.Pointer[platform.Budget]
	mu     sync.Mutex
}

// tableCost is in pages. A table's shadow takes the host two more.
const tableCost = 3

// SetBudget implements platform.Budgeter.
func (m *machine) SetBudget(b *platform.Budget) { m.warden.budget.Store(b) }

// size is the most memory that the address spaces can take up without another fault.
func (m *machine) size() int64 {
	return (m.frames.count.Load() + m.views.anonymousPages.Load() + tableCost*m.tables.count.Load()) * pageSize
}

// makeRoom comes before anything that may take memory. No space is locked.
func (m *machine) makeRoom() {
	b := m.warden.budget.Load()
	if b == nil || m.size() <= b.Room() {
		return
	}
	m.warden.mu.Lock()
	defer m.warden.mu.Unlock()
	// Without some slack, each fault near the bound would read every table.
	const slack = 32
	for room := b.Room(); m.size() > room; {
		var largest *space
		var most int
		for _, as := range m.allSpaces() {
			if held := as.trim(); held > most {
				largest, most = as, held
			}
		}
		if m.size() > room-room/slack {
			m.tables.recycleNow()
		}
		if largest == nil || m.size() <= room-room/slack {
			return
		}
		b.Killed()
		largest.mu.Lock()
		largest.die()
		largest.unmap(guestMemory)
		largest.mu.Unlock()
	}
}

// trim gives back the frames that have not been written, and counts the pages that remain.
func (as *space) trim() (held int) {
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.dead {
		as.unmap(guestMemory) // Its release may be waiting for the caller.
		return 0
	}
	var unwritten []physical
	as.rewrite(guestMemory, func(_ platform.Addr, e entry) entry {
		if e.has(private | dirty) {
			held++
		} else if e.has(private) {
			unwritten = append(unwritten, e.page())
			return 0
		}
		return e
	})
	as.m.frames.release(unwritten)
	as.tables.walk(guestMemory, func(branch) { held += tableCost })
	as.regions.from(0, func(r region) bool {
		if r.isSharedAnonymous() {
			held += min(r.view.anonymous.pages(), int(r.Len()/pageSize))
		}
		return true
	})
	return held
}
