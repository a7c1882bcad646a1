package kernel

import (
	"iter"
	"math/bits"

	"golang.org/x/sys/unix"
)

const (
	firstRealTime unix.Signal = 32
	lastSignal    unix.Signal = 64
)

// ValidSignal reports whether sig is a signal. 0 is not.
func ValidSignal(sig unix.Signal) bool { return sig >= 1 && sig <= lastSignal }

// SignalSet is a sigset_t as syscalls take it.
type SignalSet uint64

const (
	allSignals = ^SignalSet(0)

	unblockable SignalSet = 1<<(unix.SIGKILL-1) | 1<<(unix.SIGSTOP-1)

	stopSignals SignalSet = 1<<(unix.SIGSTOP-1) | 1<<(unix.SIGTSTP-1) | 1<<(unix.SIGTTIN-1) | 1<<(unix.SIGTTOU-1)

	ignoredByDefault SignalSet = 1<<(unix.SIGCONT-1) | 1<<(unix.SIGCHLD-1) | 1<<(unix.SIGWINCH-1) | 1<<(unix.SIGURG-1)

	// faultSignals go first, so that their frame has the faulting instruction.
	faultSignals SignalSet = 1<<(unix.SIGSEGV-1) | 1<<(unix.SIGBUS-1) | 1<<(unix.SIGILL-1) |
		1<<(unix.SIGTRAP-1) | 1<<(unix.SIGFPE-1) | 1<<(unix.SIGSYS-1)
)

func setOf(sig unix.Signal) SignalSet { return 1 << uint(sig-1) }

// Has reports whether sig is in the set.
func (s SignalSet) Has(sig unix.Signal) bool { return s&setOf(sig) != 0 }

func (s SignalSet) lowest() unix.Signal { return unix.Signal(bits.TrailingZeros64(uint64(s)) + 1) }

// All yields the signals in ascending order.
func (s SignalSet) All() iter.Seq[unix.Signal] {
	return func(yield func(unix.Signal) bool) {
		for rest := s; rest != 0 && yield(rest.lowest()); rest &= rest - 1 {
		}
	}
}
