package platform

// An Exception is the processor's number for a fault or a trap.
type Exception uint64

// The exceptions that guest code can raise.
const (
	DivideError       Exception = 0
	DebugTrap         Exception = 1
	Breakpoint        Exception = 3
	Overflow          Exception = 4
	InvalidOpcode     Exception = 6
	SegmentAbsent     Exception = 11
	StackFault        Exception = 12
	GeneralProtection Exception = 13
	PageFault         Exception = 14
	X87Error          Exception = 16
	AlignmentCheck    Exception = 17
	SIMDError         Exception = 19
)

// The bits of a PageFault's error code.
const (
	FaultPresent = 1 << 0
	FaultWrite   = 1 << 1
	FaultUser    = 1 << 2
	FaultFetch   = 1 << 4
	FaultKey     = 1 << 5
)
