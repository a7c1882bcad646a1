package mm

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// Protect is mprotect. With toBottom, the range extends down to the start of
// its stack. As in Linux, what precedes a failure stays changed.
func (as *AddressSpace) Protect(c Caller, addr Addr, length uint64, prot platform.Prot, toBottom bool) error {
	if !addr.Aligned() {
		return unix.EINVAL
	}
	if length == 0 {
		return nil
	}
	r, ok := pages(addr, length)
	if !ok {
		return unix.ENOMEM
	}
	as.mu.Lock()
	defer as.mu.Unlock()
	if m, ok := as.tree.at(addr); ok && toBottom {
		if !m.Flags.Has(GrowsDown) {
			return unix.EINVAL
		}
		r.Start = m.Start
	}
	parts, _ := as.tree.within(r)
	for _, m := range parts {
		if m.Start != r.Start {
			break
		}
		if err := as.protect(c, m, prot); err != nil {
			return err
		}
		r.Start = m.End
	}
	if r.Len() > 0 {
		return unix.ENOMEM
	}
	return nil
}

func (as *AddressSpace) protect(c Caller, m Mapping, prot platform.Prot) error {
	if prot&^m.maxProt != 0 {
		return unix.EACCES
	}
	if m.Flags.Has(Sealed) {
		return unix.EPERM
	}
	if m.Prot == prot {
		return nil
	}
	after, on := as.tree.usage, as.threadFor(c, sureToGain(m, prot&^m.Prot))
	after.add(m, -1)
	m.Prot = prot
	after.add(m, +1)
	if !as.canSplit(m.Range) || c.check(as.tree.usage, after) != nil {
		return unix.ENOMEM
	}
	if err := as.setRights(on, m.Range, prot); err != nil {
		return err
	}
	as.tree.put(m)
	return nil
}

// setRights has the platform protect r, and records nothing.
func (as *AddressSpace) setRights(on platform.Thread, r Range, prot platform.Prot) error {
	return as.order(func() error { return as.host.Protect(on, r, prot) })
}
