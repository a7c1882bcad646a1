package mm

import "golang.org/x/sys/unix"

// A Policy is a NUMA policy on a machine with one node. The zero value is the default.
type Policy struct {
	Mode    uint16 // one of MPOL_*, with its flags
	HasNode bool
}

// SetPolicy is mbind.
func (as *AddressSpace) SetPolicy(r Range, policy Policy) error {
	as.mu.Lock()
	defer as.mu.Unlock()
	parts, covered := as.tree.within(r)
	if len(parts) == 0 || !covered && policy != (Policy{}) {
		return unix.EFAULT
	}
	for _, m := range parts {
		if m.Policy != policy && !as.canSplit(m.Range) {
			return unix.ENOMEM
		}
		m.Policy = policy
		as.tree.put(m)
	}
	return nil
}
