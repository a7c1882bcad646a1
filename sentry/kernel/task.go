package kernel

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/futex"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/keys"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// MaxNameLength is the longest name that a task can have.
const MaxNameLength = 15

// A Task is a guest thread.
type Task struct {
	kernel  *Kernel
	process *Process
	runner  platform.Runner
	started time.Time

	id          atomic.Pointer[ID] // changes when a thread execs and becomes the leader
	credentials atomic.Pointer[auth.Credentials]
	futexOwner  atomic.Pointer[futex.Owner]
	attention   atomic.Bool // there is a signal, a stop or a kill to act on
	killed      atomic.Bool // the task must exit
	woken       atomic.Bool
	inGuest     atomic.Bool
	sleeping    atomic.Uint64 // the number of the sleep that it is in, or 0

	sleeps atomic.Uint64

	trace    atomic.Pointer[trace] // changes under Kernel.mu
	confined confinement
	errands  errandList

	// The task changes these under Process.mu, and reads them without it.
	thread platform.Thread
	memory *mm.AddressSpace
	files  *vfs.FDTable
	fs     *vfs.Context
	mask   SignalSet

	namespaces *HeldNamespaces

	// Guarded by Process.mu.
	name         string
	attributes   Attributes
	pending      signalQueue
	awaited      SignalSet // what sigtimedwait waits for
	missed       SignalSet // sent to the process group while this task forked
	deathSignal  unix.Signal
	index        int // in Process.tasks
	stopped      bool
	ending       bool // in exit, and too late for a core dump
	leaving      bool // in exit, and so taking no signals
	exited       bool
	earlierCPU   platform.CPUTime // of the threads that ran earlier programs
	sampledCPU   platform.CPUTime
	sampledSleep uint64 // the sleep in which sampledCPU was read

	// Guarded by Kernel.mu.
	hasChildren bool

	// The rest is the task's own.
	exiting         bool
	exitStatus      unix.WaitStatus
	interruption    unix.Errno // the restart code of the syscall that just ended
	restart         func(t *Task) (int, error)
	inUnseenCall    bool
	callEnded       func(result uint64, err error) // of an observer that came during that call
	savedMask       SignalSet
	maskIsTemporary bool
	altStack        SignalStack
	lastFault       faultRecord
	clearTID        guest.Ptr[PID]
	vfork           *vforkWait
	keyrings        *keys.Rings
	undo            atomic.Pointer[undoSlot] // kcmp reads it too
	hotSites        hotSites
	pace            Pace
	pacer           *trace // whose tracer set pace and debug
	debug           debugRegisters
	buffer          *[]byte
	streak          mm.Streak
	courier         platform.Courier // during a syscall that has called Postpone
	lostCopy        bool             // of that syscall
	alarm           *alarm
	waiting         waiter.Entry
}

// Kernel is the task's kernel. Anyone may call it.
func (t *Task) Kernel() *Kernel { return t.kernel }

// Process is the task's process. Anyone may call it.
func (t *Task) Process() *Process { return t.process }

// ID names the task in every namespace. Anyone may call it.
func (t *Task) ID() *ID { return t.id.Load() }

// TID is the task's number in its own PID namespace. Anyone may call it.
func (t *Task) TID() PID { return t.ID().own() }

// Thread is the task's processor context.
func (t *Task) Thread() platform.Thread { return t.thread }

// Registers are the task's registers.
func (t *Task) Registers() *platform.Registers { return t.thread.Registers() }

// Memory is the task's address space. It is nil during ProcessSpec.Load.
func (t *Task) Memory() *mm.AddressSpace { return t.memory }

// Files is the task's descriptor table.
func (t *Task) Files() *vfs.FDTable { return t.files }

// FS is the task's root, working directory and umask.
func (t *Task) FS() *vfs.Context { return t.fs }

// Keys is the task as a user of keyrings.
func (t *Task) Keys() keys.Caller {
	if t.keyrings == nil {
		t.keyrings = t.kernel.keys.NewRings()
	}
	return keys.Caller{Rings: t.keyrings, Credentials: t.Credentials()}
}

// CopyIn implements guest.Memory.
func (t *Task) CopyIn(addr guest.Addr, dst []byte) (int, error) {
	if t.memory == nil {
		return 0, unix.EFAULT
	}
	return t.thread.Read(addr, dst)
}

// CopyOut implements guest.Memory.
func (t *Task) CopyOut(addr guest.Addr, src []byte) (int, error) {
	if t.memory == nil {
		return 0, unix.EFAULT
	}
	if t.post(addr, src) {
		return len(src), nil
	}
	t.memory.Prefault(t.thread, &t.streak, addr, len(src))
	return t.thread.Write(addr, src)
}

// Credentials implements vfs.Caller. Anyone may call it.
func (t *Task) Credentials() *auth.Credentials { return t.credentials.Load() }

// SetCredentials changes who the task is.
func (t *Task) SetCredentials(next *auth.Credentials) {
	if changesPrivilege(t.Credentials(), next) {
		t.process.SetDumpable(false)
		t.SetDeathSignal(0)
	}
	for {
		// Another thread can set no_new_privs, along with a filter.
		old := t.Credentials()
		if old.NoNewPrivs && !next.NoNewPrivs {
			next = next.SetNoNewPrivs()
		}
		if t.credentials.CompareAndSwap(old, next) {
			return
		}
	}
}

// changesPrivilege reports whether the task's memory may hold, or may come to
// hold, something that its user must not see.
func changesPrivilege(old, next *auth.Credentials) bool {
	return old.EffectiveUID != next.EffectiveUID || old.EffectiveGID != next.EffectiveGID ||
		old.FSUID != next.FSUID || old.FSGID != next.FSGID || !next.GainsNothingOver(old)
}

// Name is the task's comm. Anyone may call it.
func (t *Task) Name() string {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	return t.name
}

// SetName keeps the start of name as the task's comm. Anyone may call it.
func (t *Task) SetName(name string) {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	t.name = name[:min(len(name), MaxNameLength)]
}

// DeathSignal is what the process gets when its parent dies, or 0.
func (t *Task) DeathSignal() unix.Signal {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	return t.deathSignal
}

// SetDeathSignal changes DeathSignal.
func (t *Task) SetDeathSignal(sig unix.Signal) {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	t.deathSignal = sig
}

// ClearTID is the word that is zeroed and woken when the task exits.
func (t *Task) ClearTID() guest.Ptr[PID] { return t.clearTID }

// SetClearTID changes ClearTID.
func (t *Task) SetClearTID(word guest.Ptr[PID]) { t.clearTID = word }

// FutexOwner is the task as a holder of locks. Anyone may call it.
func (t *Task) FutexOwner() *futex.Owner { return t.futexOwner.Load() }

// UnshareFiles gives the task a descriptor table of its own.
func (t *Task) UnshareFiles() error {
	old := t.files
	if !old.Shared() {
		return nil
	}
	own, err := old.Clone()
	if err != nil {
		return err
	}
	t.process.mu.Lock()
	t.files = own
	t.process.mu.Unlock()
	old.Release()
	return nil
}
