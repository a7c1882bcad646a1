package mm

import (
	"slices"

	"golang.org/x/sys/unix"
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
	var err error = unix.ENOMEM
	if parts, covered := as.tree.within(r); covered {
		err = as.lock(c, parts, how)
	}
	as.mu.Unlock()
	if err == nil && how == LockNow && as.Populate(c, r) != nil {
		return unix.ENOMEM
	}
	return err
}

// LockAll is mlockall and munlockall.
func (as *AddressSpace) LockAll(c Caller, how Locking, current, future bool) error {
	var parts []Mapping
	var err error
	as.mu.Lock()
	if current {
		// The stack's reservation alone would use up the usual limit.
		parts = slices.DeleteFunc(as.tree.overlapping(as.bounds()), func(m Mapping) bool {
			return how != Unlock && m.Flags.Has(Stack)
		})
		err = as.lock(c, parts, how)
	}
	if err == nil {
		as.lockFuture = future && how != Unlock
	}
	as.mu.Unlock()
	if err == nil && how == LockNow {
		for _, m := range parts {
			_ = as.Populate(c, m.Range) // Linux too passes over what cannot be read
		}
	}
	return err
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
