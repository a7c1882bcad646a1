// Package seccomp is the filters that guests run under: it checks a program,
// stacks it on earlier ones, and gives the verdict on a syscall. It also compiles
// an OCI profile. It is not an API.
//
// A filter's program never changes, so a verdict takes no lock.
package seccomp

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/bpf"
)

// A Call is struct seccomp_data: what a filter sees of a syscall.
type Call struct {
	Number int32
	Arch   uint32 // unix.AUDIT_ARCH_*
	IP     uint64
	Args   [6]uint64
}

const (
	callSize = unsafe.Sizeof(Call{})

	offsetNumber = uint32(unsafe.Offsetof(Call{}.Number))
	offsetArch   = uint32(unsafe.Offsetof(Call{}.Arch))
	offsetIP     = uint32(unsafe.Offsetof(Call{}.IP))
	offsetArgs   = uint32(unsafe.Offsetof(Call{}.Args))
)

func (c *Call) input() bpf.Input { return (*[callSize]byte)(unsafe.Pointer(c))[:] }

// A Verdict is an action and 16 bits of data.
type Verdict uint32

// The actions, strictest first.
const (
	KillProcess Verdict = unix.SECCOMP_RET_KILL_PROCESS
	KillThread  Verdict = unix.SECCOMP_RET_KILL_THREAD
	Trap        Verdict = unix.SECCOMP_RET_TRAP
	Errno       Verdict = unix.SECCOMP_RET_ERRNO
	Notify      Verdict = unix.SECCOMP_RET_USER_NOTIF
	Trace       Verdict = unix.SECCOMP_RET_TRACE
	Log         Verdict = unix.SECCOMP_RET_LOG
	Allow       Verdict = unix.SECCOMP_RET_ALLOW
)

// Action is the verdict without its data.
func (v Verdict) Action() Verdict { return v &^ unix.SECCOMP_RET_DATA }

// Data is the errno, or what a tracer or a signal handler is told.
func (v Verdict) Data() uint16 { return uint16(v) }

// IsAction reports whether v is one of the actions.
func (v Verdict) IsAction() bool {
	return slices.Contains([]Verdict{KillProcess, KillThread, Trap, Errno, Notify, Trace, Log, Allow}, v)
}

func (v Verdict) stricterThan(other Verdict) bool { return int32(v.Action()) < int32(other.Action()) }

const (
	// maxStackCost bounds the instructions of one stack of filters, as on Linux.
	// Each filter counts as filterCost more.
	maxStackCost, filterCost = 32768, 4

	// maxBudget bounds a sandbox's filters, in instructions. Each counts as
	// filterOverhead more.
	maxBudget, filterOverhead = 1 << 23, 32

	cachedNumbers = 512
)

// A Budget counts what the filters of one sandbox hold.
type Budget struct{ spent atomic.Int64 }

// A Supervisor is whoever answers for a filter's Notify verdicts.
type Supervisor interface {
	// Listening is false once it has gone.
	Listening() bool
	// Abandoned is called when no task is under its filter any more.
	Abandoned()
}

// A Filter is a program, stacked on those that its task had before. The nil
// Filter is none.
type Filter struct {
	// These are set before the filter is stacked.
	Supervisor Supervisor
	Logs       bool

	source  []Instruction
	program bpf.Program

	previous    *Filter
	depth, cost int
	budget      *Budget
	users       atomic.Int32

	// These speak for the whole stack. A number is in examined once it has been
	// called, and in allowed if that verdict rested on nothing else.
	examined, allowed numberSet
}

type numberSet [cachedNumbers / 64]atomic.Uint64

func (s *numberSet) has(n uint32) bool { return n < cachedNumbers && s[n/64].Load()&(1<<(n%64)) != 0 }
func (s *numberSet) add(n uint32)      { s[n/64].Or(1 << (n % 64)) }

// New returns a filter that has one user, or unix.EINVAL. It keeps program.
func New(program []Instruction) (*Filter, error) {
	if !valid(program) {
		return nil, unix.EINVAL
	}
	compiled, err := bpf.Compile(program, false)
	if err != nil {
		return nil, unix.EINVAL
	}
	f := &Filter{source: program, program: compiled, depth: 1, cost: len(program) + filterCost}
	f.users.Store(1)
	return f, nil
}

// StackOn puts a new filter on top of previous, which it holds.
func (f *Filter) StackOn(previous *Filter, budget *Budget) error {
	if previous != nil && previous.cost+len(f.source) > maxStackCost {
		return unix.ENOMEM
	}
	for below := previous; below != nil && f.Supervisor != nil; below = below.previous {
		if below.Supervisor != nil && below.Supervisor.Listening() {
			return unix.EBUSY
		}
	}
	if budget.spent.Add(f.price()) > maxBudget {
		budget.spent.Add(-f.price())
		return unix.ENOMEM
	}
	if f.budget, f.previous = budget, previous.Hold(); previous != nil {
		f.depth, f.cost = previous.depth+1, previous.cost+f.cost
	}
	return nil
}

func (f *Filter) price() int64 { return int64(len(f.source) + filterOverhead) }

// Hold adds a user, on behalf of one that exists.
func (f *Filter) Hold() *Filter {
	if f != nil {
		f.users.Add(1)
	}
	return f
}

// Release removes a user.
func (f *Filter) Release() {
	for ; f != nil && f.users.Add(-1) == 0; f = f.previous {
		if f.budget != nil {
			f.budget.spent.Add(-f.price())
		}
		if f.Supervisor != nil {
			f.Supervisor.Abandoned()
		}
	}
}

// Depth is the number of filters in the stack.
func (f *Filter) Depth() int {
	if f == nil {
		return 0
	}
	return f.depth
}

// At returns the index'th filter of the stack, oldest first, or nil.
func (f *Filter) At(index uint64) *Filter {
	for f != nil && uint64(f.depth-1) != index {
		f = f.previous
	}
	return f
}

// Includes reports whether other is f or lies beneath it.
func (f *Filter) Includes(other *Filter) bool {
	return other == nil || f.At(uint64(other.depth-1)) == other
}

// Program is the filter's instructions. The caller must not change them.
func (f *Filter) Program() []Instruction { return f.source }

// AlwaysAllows reports whether Judge has found that an x86-64 syscall is allowed
// whatever its arguments.
func (f *Filter) AlwaysAllows(number uint32) bool { return f.allowed.has(number) }

// Judge returns the stack's strictest verdict, and the newest filter that gave it.
func (f *Filter) Judge(c *Call) (verdict Verdict, by *Filter) {
	verdict = Allow
	for each := f; each != nil; each = each.previous {
		result, err := bpf.Exec[bpf.NativeEndian](each.program, c.input())
		if err != nil {
			result = 0 // what a division by zero returns on Linux
		}
		if Verdict(result).stricterThan(verdict) {
			verdict, by = Verdict(result), each
		}
	}
	if n := uint32(c.Number); c.Arch == unix.AUDIT_ARCH_X86_64 && n < cachedNumbers && !f.examined.has(n) {
		f.examined.add(n)
		if verdict == Allow && !f.readsArguments(*c) {
			f.allowed.add(n)
		}
	}
	return verdict, by
}

// readsArguments reports whether the stack looks past c's number and architecture.
func (f *Filter) readsArguments(c Call) bool {
	for ; f != nil; f = f.previous {
		run, err := bpf.InstrumentedExec[bpf.NativeEndian](f.program, c.input())
		if err != nil || slices.Contains(run.InputAccessed[offsetIP:], true) {
			return true
		}
	}
	return false
}
