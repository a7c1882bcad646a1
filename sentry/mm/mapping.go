package mm

import (
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Addr is a guest virtual address.
type Addr = platform.Addr

// Range is a span of guest addresses.
type Range = platform.Range

// ProtAll is every access right.
const ProtAll = platform.ProtRead | platform.ProtWrite | platform.ProtExec

// Flags is a mapping's properties other than its access rights.
type Flags uint16

// The properties of a mapping.
const (
	Shared     Flags = 1 << iota
	NoReserve        // exempt from the host's overcommit check
	Locked           // by mlock
	GrowsDown        // a fault just below extends it
	Stack            // the first thread's stack
	DontFork         // absent from a child
	WipeOnFork       // zero in a child
	PatchSlots       // where patched syscalls lead
	Sealed           // by mseal
	DontDump         // absent from a core dump
	Huge             // by MADV_HUGEPAGE
	NotHuge          // by MADV_NOHUGEPAGE
	VDSO             // the platform's; only in snapshots
)

// Has reports whether any of bits is set.
func (f Flags) Has(bits Flags) bool { return f&bits != 0 }

// A Mapping is a run of pages that have everything in common.
type Mapping struct {
	Range
	Prot   platform.Prot
	Flags  Flags
	Policy Policy

	// File is nil for anonymous memory.
	File *vfs.File

	// Offset is that of Start in the file or the shared anonymous memory.
	Offset uint64

	maxProt platform.Prot

	// object identifies what backs the mapping, across address spaces. It is
	// nil for private anonymous memory.
	object *vfs.InodeState
}

// MaxProt is the rights that mprotect may give the mapping.
func (m Mapping) MaxProt() platform.Prot { return m.maxProt }

// clip returns the part of m within r, which overlaps it.
func (m Mapping) clip(r Range) Mapping {
	if r.Start > m.Start {
		if m.object != nil {
			m.Offset += uint64(r.Start - m.Start)
		}
		m.Start = r.Start
	}
	m.End = min(m.End, r.End)
	return m
}

// continuedBy reports whether m and next would be one mapping.
func (m Mapping) continuedBy(next Mapping) bool {
	if m.End != next.Start {
		return false
	}
	if m.object != nil {
		m.Offset += m.Len()
	}
	m.Range = next.Range
	return m == next
}

// isData reports whether m counts against RLIMIT_DATA.
func (m Mapping) isData() bool {
	return m.Prot&platform.ProtWrite != 0 && !m.Flags.Has(Shared|GrowsDown)
}

// allows reports whether the guest may access m in all the ways of prot.
func (m Mapping) allows(prot platform.Prot) bool {
	if m.Prot&platform.ProtWrite != 0 {
		prot &^= platform.ProtRead
	}
	return m.Prot&prot == prot
}

// Usage is the size in bytes of an address space's mappings, by kind.
type Usage struct {
	// Total leaves out Stack, which is mostly an untouched reservation.
	Total, Stack uint64

	Data, Code, Locked uint64

	forkSensitive, sealed uint64
}

// add counts m in, or out if sign is -1.
func (u *Usage) add(m Mapping, sign int) {
	size := m.Len() * uint64(sign)
	if m.Flags.Has(Stack) {
		u.Stack += size
	} else {
		u.Total += size
	}
	if m.isData() {
		u.Data += size
	}
	if m.Prot&(platform.ProtExec|platform.ProtWrite) == platform.ProtExec {
		u.Code += size
	}
	if m.Flags.Has(Locked) {
		u.Locked += size
	}
	if m.Flags.Has(Sealed) {
		u.sealed += size
	}
	if m.Flags.Has(DontFork | WipeOnFork) {
		u.forkSensitive += size
	}
}
