package mm

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// Residence is how many bytes of an address space are in memory, by the kind of
// their mapping.
type Residence struct {
	Anonymous, File, Shared uint64

	// Peak is the largest Resident that anyone has asked for.
	Peak uint64
}

// Resident is the sum of all kinds.
func (r Residence) Resident() uint64 { return r.Anonymous + r.File + r.Shared }

// PageStates asks about each page of r, whose size the caller has bounded.
func (as *AddressSpace) PageStates(r Range) ([]platform.PageState, error) { return as.pageStates(r, 1) }

// pageStates asks about every stride'th page of r.
func (as *AddressSpace) pageStates(r Range, stride uint64) ([]platform.PageState, error) {
	inspector, ok := as.host.(platform.Inspector)
	if !ok {
		return nil, unix.ENOSYS
	}
	step := stride * platform.PageSize
	pages := make([]Addr, 0, r.Len()/step+1)
	for addr := r.Start + Addr(stride/2*platform.PageSize); addr < r.End; addr += Addr(step) {
		pages = append(pages, addr)
	}
	return inspector.PageStates(pages)
}

// ResidentIn looks at every page of a small mapping, and at an even sample of a
// large one. It is zero on a host that will not say.
func (as *AddressSpace) ResidentIn(m Mapping) (bytes uint64) {
	const maxSamples = 512
	if m.Prot == 0 || m.Flags.Has(VDSO) {
		return 0
	}
	// An odd stride does not keep step with an allocator's blocks.
	stride := m.Len()/platform.PageSize/maxSamples | 1
	states, _ := as.pageStates(m.Range, stride)
	for _, state := range states {
		if state == platform.PageResident {
			bytes += stride * platform.PageSize
		}
	}
	return bytes
}

// Residence sums up ResidentIn.
func (as *AddressSpace) Residence() (r Residence) {
	for _, m := range as.Mappings() {
		total := &r.Anonymous
		if m.File != nil {
			total = &r.File
		} else if m.Flags.Has(Shared) {
			total = &r.Shared
		}
		*total += as.ResidentIn(m)
	}
	as.sampling.Lock()
	defer as.sampling.Unlock()
	as.peakResident = max(as.peakResident, r.Resident())
	r.Peak = as.peakResident
	return r
}

// PeakResident is Residence's Peak. It samples afresh only as often as takes a
// twentieth of the time, since some programs call getrusage all the time.
func (as *AddressSpace) PeakResident() uint64 {
	as.sampling.Lock()
	peak, next := as.peakResident, as.nextSample
	as.sampling.Unlock()
	start := time.Now()
	if start.Before(next) {
		return peak
	}
	peak = as.Residence().Peak
	as.sampling.Lock()
	defer as.sampling.Unlock()
	as.nextSample = start.Add(20 * time.Since(start))
	return peak
}

// InCore is mincore: it gives emit a byte for each page, some at a time.
func (as *AddressSpace) InCore(c Caller, addr Addr, length uint64, emit func(vector []byte) error) error {
	const batch = 4096 * platform.PageSize
	r, ok := pages(addr, length)
	if !ok {
		return unix.ENOMEM
	}
	for r.Start < r.End {
		if c.Killed.Load() {
			return unix.EINTR
		}
		mapped := as.Accessible(r.Start, min(r.Len(), batch), 0)
		if mapped == 0 {
			return unix.ENOMEM
		}
		states, err := as.pageStates(Range{Start: r.Start, End: r.Start + Addr(mapped)}, 1)
		if err != nil {
			return err
		}
		vector := make([]byte, len(states))
		for i, state := range states {
			if state != platform.PageAbsent {
				vector[i] = 1
			}
		}
		if err := emit(vector); err != nil {
			return err
		}
		r.Start += Addr(mapped)
	}
	return nil
}

// Locate is move_pages on a machine with one node: it returns 0 for each page
// that is in memory, and otherwise a negative errno.
func (as *AddressSpace) Locate(pages []Addr) ([]int32, error) {
	inspector, ok := as.host.(platform.Inspector)
	if !ok {
		return nil, unix.ENOSYS
	}
	states, err := inspector.PageStates(pages)
	nodes := make([]int32, len(states))
	for i, state := range states {
		switch {
		case state == platform.PageZero, as.Accessible(pages[i], 1, 0) == 0:
			nodes[i] = -int32(unix.EFAULT)
		case state == platform.PageAbsent:
			nodes[i] = -int32(unix.ENOENT)
		}
	}
	return nodes, err
}
