package kernel

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/redoubt-sandbox/redoubt/internal/weakbudget"
	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/futex"
	"github.com/redoubt-sandbox/redoubt/sentry/keys"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/seccomp"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Config is what a Kernel is made of.
type Config struct {
	Platform   platform.Platform
	Syscalls   Dispatcher
	VFS        *vfs.VFS
	Hostname   string
	Domainname string

	// IPC and Network are the state of the first namespaces of their kinds, and
	// NewIPC and NewNetwork make that of later ones.
	IPC, Network       Subsystem
	NewIPC, NewNetwork NewSubsystem

	// NoPatching leaves hot syscall instructions as they are.
	NoPatching bool
}

// A Kernel is the tasks of one sandbox.
type Kernel struct {
	platform      platform.Platform
	syscalls      Dispatcher
	vfs           *vfs.VFS
	started       time.Time
	patchSyscalls bool

	futexes     *futex.Table
	keys        keys.Table
	alarms      alarmClock
	buffers     bufferPool
	load        loadAverage
	corePattern atomic.Pointer[string]

	// These count what has a bound for the whole sandbox.
	filters       seccomp.Budget
	mappings      mm.Budget
	groupLists    weakbudget.Budget[auth.GID]
	queuedSignals atomic.Int32
	posixTimers   atomic.Int32
	namespaces    namespaceCounter

	first              Namespaces
	newIPC, newNetwork NewSubsystem

	// ledgers guards the ledger of every process.
	ledgers sync.Mutex

	// mu guards ids, and the tree of processes, groups, sessions and tracers.
	mu sync.RWMutex
}

// New returns a kernel that has no tasks yet.
func New(c Config) *Kernel {
	k := &Kernel{
		platform: c.Platform, syscalls: c.Syscalls, vfs: c.VFS, futexes: futex.NewTable(), started: time.Now(),
		newIPC: c.NewIPC, newNetwork: c.NewNetwork,
	}
	k.patchSyscalls = !c.NoPatching && c.Platform.Layout().SyscallEntry != 0
	k.first = firstNamespaces(k, c)
	return k
}

// Platform is what runs the guest's code.
func (k *Kernel) Platform() platform.Platform { return k.platform }

// NewAddressSpace returns an empty address space with one user, and its first thread.
func (k *Kernel) NewAddressSpace() (*mm.AddressSpace, platform.Thread, error) {
	return mm.New(k.platform, &k.mappings)
}

// VFS is the guest's files.
func (k *Kernel) VFS() *vfs.VFS { return k.vfs }

// Futexes is the queues of all futexes.
func (k *Kernel) Futexes() *futex.Table { return k.futexes }

// Processes lists all processes, in order of their numbers in the first PID namespace.
func (k *Kernel) Processes() []*Process { return k.first.PID.Processes() }

// TaskCount is the number of tasks, zombies included.
func (k *Kernel) TaskCount() int { return k.first.PID.TaskCount() }
