package mm

import "github.com/redoubt-sandbox/redoubt/platform"

// MappingAt returns the mapping that contains addr. Its file is not held: see Mappings.
func (as *AddressSpace) MappingAt(addr Addr) (Mapping, bool) {
	as.mu.peek()
	defer as.mu.unpeek()
	return as.tree.at(addr)
}

// glanceAt is MappingAt for a copy, and finds nothing while the record is being changed. A
// change may close a file, and so wait for a lock that the copier holds.
func (as *AddressSpace) glanceAt(addr Addr) (Mapping, bool) {
	if !as.mu.tryPeek() {
		return Mapping{}, false
	}
	defer as.mu.unpeek()
	return as.tree.at(addr)
}

// Find returns the parts of mappings in r, and whether they cover it. Their
// files are not held.
func (as *AddressSpace) Find(r Range) (parts []Mapping, covered bool) {
	as.mu.peek()
	defer as.mu.unpeek()
	return as.tree.within(r)
}

// Mappings returns a snapshot in order of address. Its files are not held:
// ask them only for their names and inodes.
func (as *AddressSpace) Mappings() []Mapping {
	as.mu.peek()
	defer as.mu.unpeek()
	all := as.tree.overlapping(as.bounds())
	if vdso := as.layout.VDSO; vdso.Len() > 0 {
		all = append(all, Mapping{Range: vdso, Prot: platform.ProtRead | platform.ProtExec, Flags: VDSO})
	}
	return all
}

// Accessible returns how many of the length bytes at addr are mapped with
// prot, counting from the first.
func (as *AddressSpace) Accessible(addr Addr, length uint64, prot platform.Prot) uint64 {
	if as.layout.VDSO.Contains(addr) && prot&platform.ProtWrite == 0 {
		return min(length, uint64(as.layout.VDSO.End-addr))
	}
	as.mu.RLock()
	defer as.mu.RUnlock()
	end := addr
	for uint64(end-addr) < length {
		m, ok := as.tree.at(end)
		if !ok || !m.allows(prot) {
			return uint64(end - addr)
		}
		end = m.End
	}
	return length
}
