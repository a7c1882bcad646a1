package kvm

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// An anonymous is one piece of shared anonymous memory. It knows which of its pages
// are in use, and no entry is made for any other, so that the budget can count them.
type anonymous struct {
	total *atomic.Int64 // the pages in use, of all pieces

	mu    sync.Mutex
	views int
	used  map[uint64]uint64 // a bit for each page, by frameBlock
	count int
}

const wholeBlock = 1<<(frameBlock/pageSize) - 1

func pageBit(offset uint64) uint64 { return 1 << (offset % frameBlock / pageSize) }

// use marks some pages of the block that holds offset.
func (a *anonymous) use(offset, pages uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	fresh := bits.OnesCount64(pages &^ a.used[offset/frameBlock])
	a.used[offset/frameBlock] |= pages
	a.count += fresh
	a.total.Add(int64(fresh))
}

func (a *anonymous) isUsed(offset uint64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.used[offset/frameBlock]&pageBit(offset) != 0
}

func (a *anonymous) pages() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.count
}

// addViews counts the views of the memory, which the host frees with the last. A file's nil has none.
func (a *anonymous) addViews(n int) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.views += n; a.views == 0 {
		a.total.Add(-int64(a.count))
	}
}
