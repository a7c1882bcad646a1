// Package platform declares what the Sentry needs of the machine: address
// spaces to map memory into, and threads that run guest code until it traps.
// It is not an API.
//
// The interface is at the level of mappings, not pages. The Sentry chooses
// every address; the platform does demand paging and copy-on-write.
// What only some platforms can do is in small interfaces of its own, such as Pinner.
//
// A platform may run several Runners on one host thread, so a Runner must
// hold no sync.Mutex across Runner.Sleep or Thread.Run, and must wait for
// other guest tasks with Runner.Sleep only. Every other method here may be
// called with locks held.
package platform

import (
	"errors"
	"time"
)

// ErrDead reports that the host task behind a Thread or an AddressSpace is
// gone: the host killed it, or the platform did because it misbehaved.
var ErrDead = errors.New("the guest's host process has died")

// A Platform runs guest code.
type Platform interface {
	// Layout describes every address space of this platform.
	Layout() Layout

	// NewAddressSpace returns an empty address space and its first thread.
	NewAddressSpace() (AddressSpace, Thread, error)

	// NewRunner returns a Runner that has not started yet.
	NewRunner() Runner

	// Close kills all guest threads. Nothing may be used afterwards.
	Close()
}

// Layout says where guest mappings may go.
type Layout struct {
	// Min and Max bound guest mappings: Min <= address < Max.
	Min, Max Addr

	// VDSO is the ELF header of a vDSO that is present, above Max, in every
	// address space and that reads the host's clocks. It is empty if there is
	// none. AddressSpace.Read can read it.
	VDSO Range

	// SyscallEntry, if not 0, is a cheaper way to trap. A jump there with a return
	// address in R11 is a syscall instruction that ends at that address.
	SyscallEntry Addr
}

// A Runner is the flow of control of one guest task inside the Sentry.
type Runner interface {
	// Start runs body concurrently. It is called once.
	Start(body func())

	// Sleep returns once Wake has been called since Sleep last returned. Only
	// body calls it.
	Sleep()

	// Wake ends the current or the next Sleep. It never blocks, and may be
	// called from anywhere at any time, also before Start and after body ends.
	Wake()
}

// An AddressSpace is guest memory.
//
// A method with an `on` parameter borrows that thread to do its work. The
// thread must belong to this address space and to the caller, so it is not
// running. The caller serialises those methods for each address space. Their
// errors are the host's unix.Errno, or ErrDead.
type AddressSpace interface {
	// Map replaces whatever is at the mapping's range.
	Map(on Thread, m Mapping) error
	Unmap(on Thread, r Range) error
	Protect(on Thread, r Range, prot Prot) error

	// Remap moves and resizes part of one mapping, keeping its contents. It
	// replaces whatever is at to, unless both start at the same address: then
	// the space to grow into must be free.
	Remap(on Thread, from, to Range) error

	// Discard drops private pages, so that they read as zeros or as the file.
	Discard(on Thread, r Range) error

	// Populate faults pages in, as reading or writing them would.
	Populate(on Thread, r Range, write bool) error

	// CompareAndSwap returns the value that it found. The word must be aligned
	// and writable: a fault may kill the address space.
	CompareAndSwap(on Thread, addr Addr, old, next uint32) (uint32, error)

	// Fork returns a copy-on-write copy and its first thread.
	Fork(on Thread) (AddressSpace, Thread, error)

	// NewThread adds a thread.
	NewThread(on Thread) (Thread, error)

	// Read and Write copy as far as the mappings' protections allow, and
	// return unix.EFAULT with a short count. Anyone may call them at any time.
	Read(addr Addr, dst []byte) (int, error)
	Write(addr Addr, src []byte) (int, error)

	// Release frees the address space and releases any threads that remain.
	Release()
}

// A Thread is a guest CPU context. It starts with zeroed general registers and
// the initial floating-point state. Its creator may set its registers and
// floating-point state and hand it to a Runner; from then on only that Runner
// uses it, except where a method says otherwise.
type Thread interface {
	// Registers points at the thread's registers, which Run loads and updates.
	Registers() *Registers

	// Run executes guest code until it traps. r is the calling Runner. The
	// result is valid until the next Run.
	Run(r Runner) *Trap

	// Read and Write are those of the thread's address space, and may be faster.
	Read(addr Addr, dst []byte) (int, error)
	Write(addr Addr, src []byte) (int, error)

	// FPState copies the floating-point and vector state to dst, which is
	// FPStateSize bytes long, in the format of a signal frame.
	FPState(dst []byte) error

	// SetFPState loads what FPState stored, or the initial state if src is
	// nil. src may come from the guest: a bad one is unix.EINVAL.
	SetFPState(src []byte) error

	// Interrupt makes the current or the next Run return promptly, with
	// TrapInterrupt unless it has another trap to report. Anyone may call it.
	Interrupt()

	// OnDeath names a function to call, once and with no platform lock held,
	// if the thread dies before its Release.
	OnDeath(notify func())

	// CPUTime is what the thread has used so far. Anyone may call it, also
	// after Release.
	CPUTime() CPUTime

	// Release ends the thread. The address space stays usable as long as it
	// has another thread, and readable and writable until its own Release.
	Release()
}

// CPUTime is processor time, split as getrusage splits it.
type CPUTime struct {
	User, System time.Duration
}

// Total is the sum of both parts.
func (c CPUTime) Total() time.Duration { return c.User + c.System }

// Add returns c + other.
func (c CPUTime) Add(other CPUTime) CPUTime {
	return CPUTime{c.User + other.User, c.System + other.System}
}
