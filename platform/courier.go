package platform

// A Courier is a Thread that can finish a syscall's work on its way back to guest
// code, which saves a trip to it. Its Read may also answer from a copy that was
// made as the syscall trapped.
//
// The thread's own Read and Write, and whatever borrows it, see that work done.
// The address space's Read and Write may not, until Settle or the next trap.
type Courier interface {
	// Post is Write, for memory that is known to be writable. It reports false, and
	// writes nothing, if it cannot take this. If the memory is taken away meanwhile,
	// Settle returns unix.EFAULT, or else the syscall does.
	Post(addr Addr, src []byte) bool

	// Later returns the thread to lend for changes to mappings that may wait. They
	// then report success. If one fails, and no Settle is there to say so, the address
	// space dies.
	Later() Thread

	// Settle does all that waits, and forgets the copy.
	Settle() error
}
