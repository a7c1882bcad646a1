package mm

import "github.com/redoubt-sandbox/redoubt/platform"

// A change that the host has no reason to refuse can be left to a platform.Courier,
// which makes it as the thread resumes. The record then runs ahead of the platform,
// so no other thread may use the address space.

const (
	// smallChange is far less than any host refuses to promise.
	smallChange = 16 << 20

	// fewMappings is far fewer than any host allows.
	fewMappings = 4096

	// lowestSureAddress is above any vm.mmap_min_addr in use.
	lowestSureAddress = 1 << 20
)

// threadFor returns the thread to lend for a change, given whether that is sure to succeed.
func (as *AddressSpace) threadFor(c Caller, sure bool) platform.Thread {
	if sure && c.Courier != nil && as.users.Load() == 1 && as.tree.items.Len() < fewMappings {
		return c.Courier.Later()
	}
	return c.Thread
}

// sureToGain reports whether the host will add rights to m. Its mounts and security
// modules decide what may be executed, and a file's seals what may be shared.
func sureToGain(m Mapping, rights platform.Prot) bool {
	return rights&platform.ProtExec == 0 && (rights&platform.ProtWrite == 0 || !m.Flags.Has(Shared) && m.Len() <= smallChange)
}

// sureToMap trusts a file only if it is mapped already.
func (as *AddressSpace) sureToMap(m Mapping) bool {
	return !m.Flags.Has(Shared) && m.Start >= lowestSureAddress && m.Len() <= smallChange && sureToGain(m, m.Prot) &&
		(m.File == nil || as.tree.files[m.File] > 0)
}

// IsPlainData reports whether it is sure that a write to r cannot fail, and that no other process can see it.
func (as *AddressSpace) IsPlainData(r Range) bool {
	m, ok := as.glanceAt(r.Start)
	return ok && r.End <= m.End && m.object == nil && m.allows(platform.ProtWrite)
}
