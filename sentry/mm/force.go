package mm

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// ForceIn is CopyIn as a debugger does it: past the mappings' protections.
func (as *AddressSpace) ForceIn(on platform.Thread, addr Addr, dst []byte) (int, error) {
	as.mu.Lock()
	defer as.mu.Unlock()
	return as.force(on, addr, dst, platform.ProtRead, as.host.Read)
}

// ForceOut is ForceIn for writing. It changes a shared mapping only if the guest could.
func (as *AddressSpace) ForceOut(on platform.Thread, addr Addr, src []byte) (int, error) {
	as.mu.Lock()
	defer as.mu.Unlock()
	as.unpatch(on) // or a breakpoint could land in the middle of a jump
	return as.force(on, addr, src, platform.ProtWrite, as.host.Write)
}

// force lends each mapping the right that it lacks, for as long as the copy takes.
func (as *AddressSpace) force(on platform.Thread, addr Addr, data []byte, right platform.Prot, transfer func(Addr, []byte) (int, error)) (done int, err error) {
	for done < len(data) && err == nil {
		at, n := addr+Addr(done), 0
		m, ok := as.tree.at(at)
		if !ok || m.Flags.Has(Shared) && right == platform.ProtWrite && !m.allows(right) {
			return done, unix.EFAULT
		}
		part := data[done:][:min(uint64(len(data)-done), uint64(m.End-at))]
		lent := Range{Start: at.RoundDown(), End: (at + Addr(len(part))).RoundUp()}
		if m.allows(right) {
			n, err = transfer(at, part)
		} else if err = as.setRights(on, lent, m.Prot|right); err == nil {
			n, err = transfer(at, part)
			if restoring := as.setRights(on, lent, m.Prot); err == nil {
				err = restoring
			}
		}
		done += n
	}
	return done, asFault(err)
}
