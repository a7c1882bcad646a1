package mm

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// Locking is what mlock and its relatives do to pages. A locked page counts
// against RLIMIT_MEMLOCK and cannot be discarded, but the Sentry has no right
// to pin it: a host with swap may still page it out.
type Locking uint8

// The ways to lock.
const (
	Unlock Locking = iota
	LockNow
	LockOnFault
)

// Lock is mlock, mlock2 and munlock.
func (as *AddressSpace) Lock(c Caller, addr Addr, length uint64, how Locking) error {
	if addr+Addr(length) < addr {
		return unix.EINVAL
	}
	r, ok := pages(addr.RoundDown(), length+uint64(addr-addr.RoundDown()))
	if !ok {
		return unix.ENOMEM
	}
	as.mu.Lock()
	defer as.mu.Unlock()
	parts, covered := as.tree.within(r)
	if !covered {
		return unix.ENOMEM
	}
	if err := as.lock(c, parts, how); err != nil || how != LockNow {
		return err
	}
	if !as.populateAll(parts) {
		return unix.ENOMEM
	}
	return nil
}

// LockAll is mlockall and munlockall.
func (as *AddressSpace) LockAll(c Caller, how Locking, current, future bool) error {
	as.mu.Lock()
	defer as.mu.Unlock()
	if current {
		var parts []Mapping
		for _, m := range as.tree.overlapping(as.bounds()) {
			// The stack's reservation alone would use up the usual limit.
			if how == Unlock || !m.Flags.Has(Stack) {
				parts = append(parts, m)
			}
		}
		if err := as.lock(c, parts, how); err != nil {
			return err
		}
		if how == LockNow {
			as.populateAll(parts)
		}
	}
	as.lockFuture = future && how != Unlock
	return nil
}

func (as *AddressSpace) lock(c Caller, parts []Mapping, how Locking) error {
	locked := as.tree.usage.Locked
	for _, m := range parts {
		if !m.Flags.Has(Locked) {
			locked += m.Len()
		}
	}
	if how != Unlock && locked > c.MaxLocked {
		return unix.ENOMEM
	}
	for _, m := range parts {
		flags := m.Flags | Locked
		if how == Unlock {
			flags &^= Locked
		}
		if err := as.setFlags(m, flags); err != nil {
			return err
		}
	}
	return nil
}

// populateAll faults in what it can, and reports whether that was everything.
func (as *AddressSpace) populateAll(parts []Mapping) bool {
	all := true
	for _, m := range parts {
		if !m.allows(platform.ProtRead) || as.populate(m.Range) != nil {
			all = false
		}
	}
	return all
}
