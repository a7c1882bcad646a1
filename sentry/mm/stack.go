package mm

import (
	"math/rand/v2"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

const (
	// stackGuard is the distance that a growing stack keeps from other memory.
	stackGuard = 1 << 20

	// minStackRoom is left free below the top of the stack, for a program that
	// raises its own limit.
	minStackRoom = 128 << 20

	// maxStack stands in for an RLIMIT_STACK above it.
	maxStack = 4 << 30

	// Linux's amounts of randomness, in bits of page number.
	stackRandomBits = 22
	mapRandomBits   = 28
)

// RandomOffset returns a whole number of pages, with so many random bits.
func RandomOffset(bits int) Addr { return Addr(rand.Uint64N(1<<bits)) * platform.PageSize }

func stackSize(c Caller) Addr { return Addr(min(c.MaxStack, maxStack)).RoundDown() }

// MapStack lays out an empty address space: it reserves the whole stack, of at
// least `needed` bytes, and puts the area for other mappings below it. It
// returns the stack's end.
func (as *AddressSpace) MapStack(c Caller, needed uint64, prot platform.Prot, randomize bool) (Addr, error) {
	as.mu.Lock()
	defer as.mu.Unlock()
	size := max(stackSize(c), Addr(needed).RoundUp())
	top, gap := as.layout.Max, max(size, minStackRoom)+stackGuard
	if randomize {
		top -= RandomOffset(stackRandomBits)
		gap += RandomOffset(mapRandomBits)
	}
	as.stackTop = top
	as.tree.setArena(Range{Start: as.layout.Min, End: top - gap})
	m := Mapping{Range: Range{Start: top - size, End: top}, Prot: prot, Flags: Stack | GrowsDown | NoReserve, maxProt: ProtAll}
	return top, as.establish(c.Thread, m, platform.Anonymous)
}

// ReserveStack extends the first thread's stack to a limit that has been
// raised, as far as there is room.
func (as *AddressSpace) ReserveStack(c Caller) {
	as.mu.Lock()
	defer as.mu.Unlock()
	bottom, ok := as.tree.at(as.stackTop - 1)
	for below := bottom; ok && below.Flags.Has(Stack); below, ok = as.tree.at(bottom.Start - 1) {
		bottom = below
	}
	start := max(as.stackTop-stackSize(c), as.lowestGrowth(bottom))
	if bottom.Flags.Has(Stack) && start < bottom.Start {
		// If this fails, the stack overflows where it would have before.
		_ = as.growDown(c, bottom, start)
	}
}

// GrowStack handles a fault at an unmapped address. It reports whether a stack
// has grown over addr, so that the guest should try again.
func (as *AddressSpace) GrowStack(c Caller, addr Addr) bool {
	as.mu.Lock()
	defer as.mu.Unlock()
	if _, mapped := as.tree.at(addr); mapped {
		return false
	}
	m, ok := as.tree.ceiling(addr)
	start := addr.RoundDown()
	if !ok || !m.Flags.Has(GrowsDown) || start < as.lowestGrowth(m) || m.End-start > stackSize(c) {
		return false
	}
	return as.growDown(c, m, start) == nil
}

// lowestGrowth returns the address down to which m has room to grow.
func (as *AddressSpace) lowestGrowth(m Mapping) Addr {
	below, ok := as.tree.floor(m.Start - 1)
	switch {
	case !ok:
		return as.layout.Min
	case below.Prot == 0 || below.Flags.Has(GrowsDown):
		return below.End
	}
	return below.End + stackGuard
}

func (as *AddressSpace) growDown(c Caller, m Mapping, start Addr) error {
	m.Range = Range{Start: start, End: m.Start}
	if as.admit(c, m) != nil {
		return unix.ENOMEM
	}
	return as.establish(c.Thread, m, platform.Anonymous)
}
