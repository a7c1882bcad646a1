// Package weakbudget bounds objects whose references nobody counts. An object is
// charged until the garbage collector has freed it. It is not an API.
package weakbudget

import (
	"runtime"
	"slices"
	"sync"
	"time"
	"weak"
)

// restAfterFailure keeps a guest that sits at a limit from running the collector all the time.
const restAfterFailure = 100 * time.Millisecond

// A Budget is the objects of one kind. The zero value has none.
type Budget[T any] struct {
	mu      sync.Mutex
	charges []charge[T]
	used    int
	pruneAt int
	failed  time.Time // when a collection last made no room
}

type charge[T any] struct {
	object weak.Pointer[T]
	cost   int
}

// Take charges for an object, unless the total would pass limit.
func (b *Budget[T]) Take(object *T, cost, limit int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.shrinkTo(limit-cost, func() {}) {
		return false
	}
	b.add(object, cost)
	return true
}

// Add charges for an object, whatever the total.
func (b *Budget[T]) Add(object *T, cost int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.add(object, cost)
}

// Below reports whether the total is less than limit. Before it runs the collector it calls
// letGo, which drops any references that are of no more use. That must not use the budget.
func (b *Budget[T]) Below(limit int, letGo func()) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.shrinkTo(limit-1, letGo)
}

func (b *Budget[T]) add(object *T, cost int) {
	if len(b.charges) >= b.pruneAt {
		b.prune()
	}
	b.charges, b.used = append(b.charges, charge[T]{weak.Make(object), cost}), b.used+cost
}

func (b *Budget[T]) shrinkTo(most int, letGo func()) bool {
	if b.used > most && time.Since(b.failed) > restAfterFailure {
		letGo()
		runtime.GC()
		if b.prune(); b.used > most {
			b.failed = time.Now()
		}
	}
	return b.used <= most
}

func (b *Budget[T]) prune() {
	b.charges = slices.DeleteFunc(b.charges, func(c charge[T]) bool {
		freed := c.object.Value() == nil
		if freed {
			b.used -= c.cost
		}
		return freed
	})
	b.pruneAt = 2*len(b.charges) + 1024
}
