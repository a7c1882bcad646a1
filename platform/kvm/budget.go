package kvm

import (
	"sync"
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// A warden keeps the frames that are taken within a budget. Guest code touches
// a frame without a fault, so the untouched ones count until they are taken back.
type warden struct {
	budget atomic.Pointer[platform.Budget]
	mu     sync.Mutex
}

// SetBudget implements platform.Budgeter.
func (m *machine) SetBudget(b *platform.Budget) { m.warden.budget.Store(b) }

// makeRoom comes before anything that may take frames. No space is locked.
func (m *machine) makeRoom() {
	b := m.warden.budget.Load()
	if b == nil || m.frames.size() <= b.Room() {
		return
	}
	m.warden.mu.Lock()
	defer m.warden.mu.Unlock()
	// Without some slack, each fault near the bound would read every table.
	const slack = 32
	for room := b.Room(); m.frames.size() > room; {
		var largest *space
		var most int
		for _, as := range m.allSpaces() {
			if held := as.trim(); held > most {
				largest, most = as, held
			}
		}
		if largest == nil || m.frames.size() <= room-room/slack {
			return
		}
		b.Killed()
		largest.mu.Lock()
		largest.die()
		largest.drop(guestMemory)
		largest.mu.Unlock()
	}
}

// trim gives back the frames that have not been written, and counts the others.
func (as *space) trim() (held int) {
	as.mu.Lock()
	defer as.mu.Unlock()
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
	return held
}
