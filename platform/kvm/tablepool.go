package kvm

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A tablePool has the pages of page tables, and of ring 0.
//
// KVM keeps a table's shadow under the table's address, and would show it to
// whoever used that page next. So a table that is done with is retired, and comes
// back only after KVM has been made to forget everything.
type tablePool struct {
	slots *slots
	count atomic.Int64 // of the pages that are taken or retired

	mu            sync.Mutex
	fresh         physical // the first page that was never used
	free, retired []physical
}

// Forgetting makes every living table fault in again, so it waits until the retired
// ones outnumber those.
const (
	fewestRetired    = 2048
	retiredPerLiving = 4
)

// take returns a page of zeros.
func (p *tablePool) take() (physical, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.free) == 0 && p.fresh == tablesEnd {
		p.recycle()
	}
	if last := len(p.free) - 1; last >= 0 {
		page := p.free[last]
		p.free = p.free[:last]
		p.count.Add(1)
		return page, nil
	}
	return p.extend(1)
}

// takeRun returns consecutive pages, for good.
func (p *tablePool) takeRun(pages int) (physical, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.extend(pages)
}

func (p *tablePool) extend(pages int) (physical, error) {
	start, end := p.fresh, p.fresh+physical(pages)*pageSize
	if end > tablesEnd {
		return 0, unix.ENOMEM
	}
	if bank := (end - 1) &^ (bankSize - 1); bank >= start {
		if err := p.slots.addBank(bank); err != nil {
			return 0, err
		}
	}
	p.fresh = end
	p.count.Add(int64(pages))
	return start, nil
}

// retire takes a table that no running processor can reach.
func (p *tablePool) retire(page physical) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retired = append(p.retired, page)
	living := int(p.fresh/pageSize) - len(p.free) - len(p.retired)
	if len(p.retired) >= max(fewestRetired, retiredPerLiving*living) {
		p.recycle()
	}
}

func (p *tablePool) recycleNow() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.recycle()
}

func (p *tablePool) recycle() {
	if len(p.retired) > 0 && p.slots.forget() == nil {
		p.slots.giveBack(p.retired)
		p.count.Add(-int64(len(p.retired)))
		p.free, p.retired = append(p.free, p.retired...), p.retired[:0]
	}
}

func (p *tablePool) at(page physical) *table { return (*table)(unsafe.Add(p.slots.base, page)) }

// addressOf returns where the machine sees an entry.
func (p *tablePool) addressOf(e *entry) physical {
	return physical(uintptr(unsafe.Pointer(e)) - uintptr(p.slots.base))
}
