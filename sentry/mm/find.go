package mm

import "github.com/redoubt-sandbox/redoubt/platform"

// MappingAt returns the mapping that contains addr. Its file is not held: see Mappings.
func (as *AddressSpace) MappingAt(addr Addr) (Mapping, bool) {
	as.mu.peek()
	defer as.mu.unpeek()
	return as.tree.at(addr)
}

// MaxProt is the rights that mprotect may give the mapping.
func (m Mapping) MaxProt() platform.Prot { return m.maxProt }
