package mm

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Advice is one of unix.MADV_*.
type Advice int32

func (a Advice) discards() bool {
	switch a {
	case unix.MADV_DONTNEED, unix.MADV_DONTNEED_LOCKED, unix.MADV_FREE, unix.MADV_REMOVE, unix.MADV_DONTFORK, unix.MADV_WIPEONFORK:
		return true
	}
	return false
}

// Advise is madvise. As in Linux, a hole in the range gives ENOMEM once the
// rest has been dealt with.
func (as *AddressSpace) Advise(c Caller, fileUser vfs.Caller, addr Addr, length uint64, advice Advice) error {
	r, ok := anyPages(addr, length)
	if !ok {
		return unix.EINVAL
	}
	switch advice {
	case unix.MADV_POPULATE_READ:
		return as.populateFor(c, r, platform.ProtRead)
	case unix.MADV_POPULATE_WRITE:
		return as.populateFor(c, r, platform.ProtWrite)
	}
	apply := as.adviser(fileUser, c, advice)
	if apply == nil {
		return unix.EINVAL
	}
	as.mu.Lock()
	defer as.mu.Unlock()
	parts, covered := as.tree.within(r)
	for _, m := range parts {
		// A seal keeps what the guest could not overwrite anyway.
		if m.Flags.Has(Sealed) && m.object == nil && !m.allows(platform.ProtWrite) && advice.discards() {
			return unix.EPERM
		}
		if err := apply(m); err != nil {
			return err
		}
	}
	if !covered {
		return unix.ENOMEM
	}
	return nil
}

// adviser returns what advice does to part of a mapping, or nil if unknown.
func (as *AddressSpace) adviser(fileUser vfs.Caller, c Caller, advice Advice) func(Mapping) error {
	switch advice {
	case unix.MADV_NORMAL, unix.MADV_RANDOM, unix.MADV_SEQUENTIAL, unix.MADV_WILLNEED:
		// Hints that a kernel is free to ignore.
		return func(Mapping) error { return nil }
	case unix.MADV_HUGEPAGE, unix.MADV_NOHUGEPAGE:
		return func(m Mapping) error { return as.adviseHuge(c, m, advice == unix.MADV_HUGEPAGE) }
	case unix.MADV_COLD, unix.MADV_PAGEOUT:
		return func(m Mapping) error {
			if m.Flags.Has(Locked) {
				return unix.EINVAL
			}
			return nil
		}
	case unix.MADV_DONTDUMP:
		return func(m Mapping) error { return as.setFlags(m, m.Flags|DontDump) }
	case unix.MADV_DODUMP:
		return func(m Mapping) error { return as.setFlags(m, m.Flags&^DontDump) }
	case unix.MADV_DONTNEED, unix.MADV_DONTNEED_LOCKED, unix.MADV_FREE:
		return func(m Mapping) error {
			if m.Flags.Has(Locked) && advice != unix.MADV_DONTNEED_LOCKED || advice == unix.MADV_FREE && m.object != nil {
				return unix.EINVAL
			}
			on := as.threadFor(c, true)
			return as.order(func() error { return as.host.Discard(on, m.Range) })
		}
	case unix.MADV_REMOVE:
		return func(m Mapping) error { return as.punchHole(fileUser, m) }
	case unix.MADV_DONTFORK:
		return func(m Mapping) error { return as.setFlags(m, m.Flags|DontFork) }
	case unix.MADV_DOFORK:
		return func(m Mapping) error { return as.setFlags(m, m.Flags&^DontFork) }
	case unix.MADV_WIPEONFORK:
		return func(m Mapping) error {
			if m.object != nil {
				return unix.EINVAL
			}
			return as.setFlags(m, m.Flags|WipeOnFork)
		}
	case unix.MADV_KEEPONFORK:
		return func(m Mapping) error { return as.setFlags(m, m.Flags&^WipeOnFork) }
	}
	return nil
}

// adviseHuge passes on advice about private anonymous memory. The host splits its
// mapping for that, so the record does too, or their limits and mremap would disagree.
func (as *AddressSpace) adviseHuge(c Caller, m Mapping, wanted bool) error {
	pager, ok := as.host.(platform.HugePager)
	if !ok || m.object != nil {
		return nil
	}
	flags := m.Flags&^Huge | NotHuge
	if wanted {
		flags = m.Flags&^NotHuge | Huge
	}
	if flags == m.Flags || !as.canSplit(m.Range) || as.order(func() error { return pager.AdviseHuge(c.Thread, m.Range, wanted) }) != nil {
		return nil // It is only a hint.
	}
	return as.setFlags(m, flags)
}

// setFlags changes the flags of part of a mapping.
func (as *AddressSpace) setFlags(m Mapping, flags Flags) error {
	if flags == m.Flags {
		return nil
	}
	if !as.canSplit(m.Range) {
		return unix.ENOMEM
	}
	m.Flags = flags
	as.tree.put(m)
	return nil
}
