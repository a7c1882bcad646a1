package mm

import "sync"

// A guard is the lock of an address space. The guest decides how long its thread
// takes over a platform call, so other processes must not wait for one. They may
// peek at the record instead, which then shows the steps that have been completed.
type guard struct {
	whole  sync.RWMutex
	record sync.RWMutex
}

func (g *guard) Lock() {
	g.whole.Lock()
	g.record.Lock()
}

func (g *guard) Unlock() {
	g.record.Unlock()
	g.whole.Unlock()
}

func (g *guard) RLock()   { g.whole.RLock() }
func (g *guard) RUnlock() { g.whole.RUnlock() }

func (g *guard) peek()         { g.record.RLock() }
func (g *guard) tryPeek() bool { return g.record.TryRLock() }
func (g *guard) unpeek()       { g.record.RUnlock() }

// order makes a platform call that borrows a thread. The caller holds the lock.
func (as *AddressSpace) order(call func() error) error {
	as.mu.record.Unlock()
	defer as.mu.record.Lock()
	return call()
}
