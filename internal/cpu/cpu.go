// Package cpu has the instructions that ask the processor about itself. It is
// not an API.
package cpu

// The indexes of ID's result.
const (
	EAX = iota
	EBX
	ECX
	EDX
)

// Extended is the first of the second range of leaves.
const Extended = 0x80000000

// ID is cpuid, which traps in a virtual machine and is slow there.
func ID(leaf, subleaf uint32) [4]uint32

// Cycles reads the time-stamp counter.
func Cycles() uint64

// XCR0 has a bit for each part of the vector state that the host has enabled.
func XCR0() uint64

// Number is that of the processor that runs the caller, with its NUMA node from
// bit 12 up, as Linux keeps them for the vDSO.
func Number() uint32
