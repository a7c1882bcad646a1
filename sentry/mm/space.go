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
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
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

// Program says what execve put into an address space, and where.
type Program struct {
	Executable *vfs.File
	Code, Data Range
	Heap       Addr // where the break starts
	Stack      Addr // the first stack pointer
	Args, Env  Range
	Auxv       []uint64 // pairs of type and value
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

// Fork returns a copy with one user, and its first thread. Its cost in the
// Sentry does not depend on the number of mappings.
func (as *AddressSpace) Fork(on platform.Thread) (*AddressSpace, platform.Thread, error) {
	as.mu.Lock()
	defer as.mu.Unlock()
	if as.tree.budget.room() < as.tree.items.Len() {
		return nil, nil, unix.ENOMEM
	}
	var host platform.AddressSpace
	var thread platform.Thread
	err := as.order(func() (err error) {
		host, thread, err = as.host.Fork(on)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	child := &AddressSpace{
		host: host, layout: as.layout, tree: as.tree.clone(), peak: as.tree.usage.Total,
		program: as.program, brk: as.brk, stackTop: as.stackTop, patches: as.patches, unpatched: as.unpatched,
	}
	child.barriers.Store(as.barriers.Load())
	child.users.Store(1)
	if as.program.Executable != nil {
		as.program.Executable.Hold()
	}
	if err := child.dropUninherited(thread); err != nil {
		thread.Release()
		child.Release()
		return nil, nil, err
	}
	return child, thread, nil
}

// dropUninherited removes from a fresh copy what fork does not pass on.
func (as *AddressSpace) dropUninherited(on platform.Thread) error {
	if as.tree.usage.forkSensitive == 0 && as.tree.usage.Locked == 0 {
		return nil
	}
	for _, m := range as.tree.overlapping(as.bounds()) {
		if m.Flags.Has(DontFork) {
			if err := as.host.Unmap(on, m.Range); err != nil {
				return err
			}
			as.tree.remove(m.Range)
			continue
		}
		if m.Flags.Has(WipeOnFork) {
			if err := as.host.Discard(on, m.Range); err != nil {
				return err
			}
		}
		if m.Flags.Has(Locked) {
			m.Flags &^= Locked
			as.tree.put(m)
		}
	}
	return nil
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

// Accessible returns how many of the length bytes at addr are mapped with
// prot, counting from the first.
func (as *AddressSpace) Accessible(addr Addr, length uint64, prot platform.Prot) uint64 {
	if as.layout.VDSO.Contains(addr) && prot&platform.ProtWrite == 0 {
		return min(length, uint64(as.layout.VDSO.End-addr))
	}
	as.mu.RLock()
	defer as.mu.RUnlock()
	end := addr
	for uint64(end-addr) < length {
		m, ok := as.tree.at(end)
		if !ok || !m.allows(prot) {
			return uint64(end - addr)
		}
		end = m.End
	}
	return length
}

// SetProgram records what has been loaded, once, and holds its executable.
func (as *AddressSpace) SetProgram(p Program) {
	as.mu.Lock()
	defer as.mu.Unlock()
	p.Executable.Hold()
	as.program, as.brk = p, p.Heap
}

// Program returns what SetProgram recorded. Its Executable stays open as long
// as the address space has a user.
func (as *AddressSpace) Program() Program {
	as.mu.peek()
	defer as.mu.unpeek()
	return as.program
}

// Usage returns the present sizes, and the largest Total so far.
func (as *AddressSpace) Usage() (now Usage, peak uint64) {
	as.mu.peek()
	defer as.mu.unpeek()
	return as.tree.usage, as.peak
}

// Mappings returns a snapshot in order of address. Its files are not held:
// ask them only for their names and inodes.
func (as *AddressSpace) Mappings() []Mapping {
	as.mu.peek()
	defer as.mu.unpeek()
	all := as.tree.overlapping(as.bounds())
	if vdso := as.layout.VDSO; vdso.Len() > 0 {
		all = append(all, Mapping{Range: vdso, Prot: platform.ProtRead | platform.ProtExec, Flags: VDSO})
	}
	return all
}
