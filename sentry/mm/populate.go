package mm

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// Populate faults in what it can of r, as mlock and MAP_POPULATE do, and returns
// the first error. Private memory that the guest may write gets pages of its own.
func (as *AddressSpace) Populate(c Caller, r Range) (first error) {
	parts, _ := as.Find(r)
	for _, m := range parts {
		err := as.populate(c, m.Range, m.Prot&platform.ProtWrite != 0 && !m.Flags.Has(Shared))
		if first == nil {
			first = err
		}
	}
	return first
}

// populateFor is MADV_POPULATE_READ and MADV_POPULATE_WRITE.
func (as *AddressSpace) populateFor(c Caller, r Range, right platform.Prot) error {
	allowed := Range{Start: r.Start, End: r.Start + Addr(as.Accessible(r.Start, r.Len(), right))}
	switch err := as.populate(c, allowed, right == platform.ProtWrite); {
	case err != nil || allowed == r:
		return err
	case as.Accessible(allowed.End, 1, 0) == 0:
		return unix.ENOMEM
	}
	return unix.EINVAL
}

// populate may take long, so it holds the lock for a piece at a time.
func (as *AddressSpace) populate(c Caller, r Range, write bool) error {
	const piece = 2 << 20
	for ; r.Start < r.End; r.Start += piece {
		if c.Killed.Load() {
			return unix.EINTR
		}
		part := Range{Start: r.Start, End: min(r.End, r.Start+piece)}
		as.mu.Lock()
		err := as.order(func() error { return as.host.Populate(c.Thread, part, write) })
		as.mu.Unlock()
		if err != nil {
			return asFault(err)
		}
	}
	return nil
}
