// Package mm is guest address spaces. It records every mapping and chooses
// every address; the platform does the paging. It is not an API.
//
// The record changes only once the platform has carried a change out, or taken it on. Copies
// take no lock: the platform's own protections decide how far they get.
//
// An address space's lock is held across platform calls and while files are
// released. What other processes ask of it does not wait for those calls.
package mm

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// MaxMappings is vm.max_map_count.
const MaxMappings = 65530

// An AddressSpace is the memory that some guest threads share.
type AddressSpace struct {
	host     platform.AddressSpace
	layout   platform.Layout
	users    atomic.Int32
	barriers atomic.Uint32

	sampling     sync.Mutex
	peakResident uint64
	nextSample   time.Time // for PeakResident

	mu         guard
	tree       tree
	peak       uint64 // of tree.usage.Total
	program    Program
	brk        Addr
	stackTop   Addr
	patches    []patch
	unpatched  bool // for good, since a debugger has been here
	lockFuture bool // mlockall(MCL_FUTURE)
}

// A Caller is the task that changes an address space, and its resource limits
// in bytes.
type Caller struct {
	Thread platform.Thread

	// Courier is Thread, if changes may wait until that resumes, and otherwise nil.
	Courier platform.Courier

	// Killed ends work whose length the guest chooses.
	Killed *atomic.Bool

	MaxTotal, MaxData, MaxStack, MaxLocked uint64
}

// New returns an empty address space with one user, and its first thread.
func New(p platform.Platform, budget *Budget) (*AddressSpace, platform.Thread, error) {
	host, thread, err := p.NewAddressSpace()
	if err != nil {
		return nil, nil, err
	}
	layout := p.Layout()
	as := &AddressSpace{host: host, layout: layout, tree: newTree(Range{Start: layout.Min, End: layout.Max}, budget)}
	as.users.Store(1)
	return as, thread, nil
}

// Hold adds a user, on behalf of one that exists.
func (as *AddressSpace) Hold() { as.users.Add(1) }

// TryHold adds a user, unless the last one has gone.
func (as *AddressSpace) TryHold() bool {
	for n := as.users.Load(); n > 0; n = as.users.Load() {
		if as.users.CompareAndSwap(n, n+1) {
			return true
		}
	}
	return false
}

// Barriers is a set of membarrier's commands.
type Barriers uint32

// Barriers returns the commands that have registered the address space.
func (as *AddressSpace) Barriers() Barriers { return Barriers(as.barriers.Load()) }

// RegisterBarriers adds to Barriers.
func (as *AddressSpace) RegisterBarriers(b Barriers) { as.barriers.Or(uint32(b)) }

// Users is the number of users.
func (as *AddressSpace) Users() int { return int(as.users.Load()) }

// Release removes a user. The last one frees the memory and remaining threads.
func (as *AddressSpace) Release() { as.ReleaseTo(nil) }

// ReleaseTo is Release. The last user's ledger, if any, is told of the paging.
func (as *AddressSpace) ReleaseTo(ledger platform.Ledger) {
	if as.users.Add(-1) != 0 {
		return
	}
	if accountant, ok := as.host.(platform.Accountant); ok && ledger != nil {
		accountant.ReportTo(ledger)
	}
	as.mu.Lock()
	defer as.mu.Unlock()
	as.host.Release()
	as.tree.clear()
	if as.program.Executable != nil {
		as.program.Executable.Release()
	}
	as.program = Program{}
}

// NewThread adds a thread. It does not add a user.
func (as *AddressSpace) NewThread(on platform.Thread) (thread platform.Thread, err error) {
	as.mu.Lock()
	defer as.mu.Unlock()
	err = as.order(func() (err error) {
		thread, err = as.host.NewThread(on)
		return err
	})
	return thread, err
}

func (as *AddressSpace) bounds() Range { return Range{Start: as.layout.Min, End: as.layout.Max} }

// Layout says where mappings may go.
func (as *AddressSpace) Layout() platform.Layout { return as.layout }

// CopyIn implements guest.Memory.
func (as *AddressSpace) CopyIn(addr Addr, dst []byte) (int, error) {
	n, err := as.host.Read(addr, dst)
	return n, asFault(err)
}

// CopyOut implements guest.Memory.
func (as *AddressSpace) CopyOut(addr Addr, src []byte) (int, error) {
	n, err := as.host.Write(addr, src)
	return n, asFault(err)
}

// asFault makes a copy to a dead address space fail like any other.
func asFault(err error) error {
	if err != nil {
		return unix.EFAULT
	}
	return nil
}

// Usage returns the present sizes, and the largest Total so far.
func (as *AddressSpace) Usage() (now Usage, peak uint64) {
	as.mu.peek()
	defer as.mu.unpeek()
	return as.tree.usage, as.peak
}
