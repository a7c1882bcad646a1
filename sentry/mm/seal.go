package mm

import (
	"slices"

	"golang.org/x/sys/unix"
)

// Seal is mseal: from now on nothing may unmap, move or protect the range.
func (as *AddressSpace) Seal(addr Addr, length uint64) error {
	r, ok := anyPages(addr, length)
	if !ok {
		return unix.EINVAL
	}
	as.mu.Lock()
	defer as.mu.Unlock()
	parts, covered := as.tree.within(r)
	if !covered {
		return unix.ENOMEM
	}
	for _, m := range parts {
		if err := as.setFlags(m, m.Flags|Sealed); err != nil {
			return err
		}
	}
	return nil
}

// touchesSealed reports whether any of r is sealed.
func (as *AddressSpace) touchesSealed(r Range) bool {
	return as.tree.usage.sealed > 0 && slices.ContainsFunc(as.tree.overlapping(r), func(m Mapping) bool { return m.Flags.Has(Sealed) })
}
