package host

import (
	"slices"
	"sync"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// ToPopulate implements platform.Prefaulter.
func (m *Memory) ToPopulate(r platform.Range) platform.Range {
	if m.limit.cushion.Load() == nil || !m.holds(r) || m.present.has(r) {
		return platform.Range{}
	}
	absent := m.fromFirstAbsent(r)
	if absent.Len() == 0 {
		m.present.add(r)
	}
	return absent
}

// fromFirstAbsent drops the pages at the start of r that are in memory, and all if the host cannot tell.
func (m *Memory) fromFirstAbsent(r platform.Range) platform.Range {
	const batch = 64
	var pages [batch]platform.Addr
	var nodes [batch]int32
	m.mu.RLock()
	defer m.mu.RUnlock()
	for r.Start < r.End {
		count := min(batch, r.Len()/platform.PageSize)
		for i := range count {
			pages[i] = r.Start + platform.Addr(i*platform.PageSize)
		}
		if m.pid == 0 || m.pid.locate(pages[:count], nodes[:count]) != 0 {
			break
		}
		if i := slices.IndexFunc(nodes[:count], func(node int32) bool { return node < 0 }); i >= 0 {
			return platform.Range{Start: pages[i], End: r.End}
		}
		r.Start += platform.Addr(count * platform.PageSize)
	}
	return platform.Range{}
}

// presentRanges are the last few that were found in memory, since most programs use their
// buffers again. One that is out of date costs only the precaution.
type presentRanges struct {
	mu     sync.Mutex
	ranges [16]platform.Range
	next   int
}

func (p *presentRanges) has(r platform.Range) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.ranges[:], func(known platform.Range) bool { return known.Start <= r.Start && r.End <= known.End })
}

func (p *presentRanges) add(r platform.Range) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ranges[p.next], p.next = r, (p.next+1)%len(p.ranges)
}

func (p *presentRanges) forget(r platform.Range) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, known := range p.ranges {
		if known.Start < r.End && r.Start < known.End {
			p.ranges[i] = platform.Range{}
		}
	}
}
