package platform

import "fmt"

// PageSize is the size of a guest page.
const PageSize = 4096

// Addr is a guest virtual address.
type Addr uint64

func (a Addr) String() string {
	if a == 0 {
		return "NULL"
	}
	return fmt.Sprintf("%#x", uint64(a))
}

// Aligned reports whether a is the start of a page.
func (a Addr) Aligned() bool { return a%PageSize == 0 }

// RoundDown returns the start of a's page.
func (a Addr) RoundDown() Addr { return a &^ (PageSize - 1) }

// RoundUp returns the first page start at or above a. It wraps to 0.
func (a Addr) RoundUp() Addr { return (a + PageSize - 1).RoundDown() }

// Range is the addresses from Start up to, and without, End.
type Range struct {
	Start, End Addr
}

// Len is the size of r in bytes.
func (r Range) Len() uint64 { return uint64(r.End - r.Start) }

// Contains reports whether a lies in r.
func (r Range) Contains(a Addr) bool { return r.Start <= a && a < r.End }

// Prot is a set of access rights, with the values of PROT_*.
type Prot uint32

// The access rights. Write implies read.
const (
	ProtRead Prot = 1 << iota
	ProtWrite
	ProtExec
)

// HostFD is a descriptor in the Sentry's table on the host.
type HostFD int32

// Anonymous stands for the descriptor of a mapping that has no file.
const Anonymous HostFD = -1

// A Mapping describes page-aligned guest memory.
type Mapping struct {
	Range
	Prot   Prot
	Shared bool

	// NoReserve exempts the mapping from the host's overcommit check.
	NoReserve bool

	// FD need stay open only until Map returns. A shared mapping that the guest
	// may never write must use a read-only descriptor, because a hostile guest
	// can keep a mapping that it was told to drop.
	FD     HostFD
	Offset uint64

	// Copies is the same for all mappings of a file. It may be nil.
	Copies *Copies
}
