package kernel

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/futex"
	"github.com/redoubt-sandbox/redoubt/sentry/seccomp"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// PID is the id of a task, a process, a process group or a session.
type PID int32

const (
	// MaxPID is the value of kernel.pid_max: every id is below it.
	MaxPID PID = 1 << 22

	// MaxTasks bounds the tasks of a kernel, zombies included.
	MaxTasks = 16384

	initPID PID = 1

	// firstReusedPID is where ids start again after MaxPID.
	firstReusedPID PID = 300
)

// Config is what a Kernel is made of.
type Config struct {
	Platform   platform.Platform
	Syscalls   Dispatcher
	VFS        *vfs.VFS
	Hostname   string
	Domainname string

	// NoPatching leaves hot syscall instructions as they are.
	NoPatching bool
}

// A Kernel is one PID namespace and the tasks in it.
type Kernel struct {
	platform platform.Platform
	syscalls Dispatcher
	vfs      *vfs.VFS
	futexes  *futex.Table
	started  time.Time
	alarms   alarmClock
	buffers  bufferPool
	filters  seccomp.Budget
	load     loadAverage

	patchSyscalls bool

	hostname, domainname atomic.Pointer[string]
	queuedSignals        atomic.Int32
	posixTimers          atomic.Int32

	mu sync.RWMutex
	// tasks has nil for an id that is reserved for a task in the making.
	tasks     map[PID]*Task
	processes map[PID]*Process
	groups    map[PID]*ProcessGroup
	sessions  map[PID]*Session
	lastPID   PID
	init      *Process
	// ended is set once init has exited: no task may be made after that.
	ended bool
}

// New returns a kernel that has no tasks yet.
func New(c Config) *Kernel {
	k := &Kernel{
		platform: c.Platform, syscalls: c.Syscalls, vfs: c.VFS, futexes: futex.NewTable(), started: time.Now(),
		tasks:     map[PID]*Task{},
		processes: map[PID]*Process{},
		groups:    map[PID]*ProcessGroup{},
		sessions:  map[PID]*Session{},
	}
	k.patchSyscalls = !c.NoPatching && c.Platform.Layout().SyscallEntry != 0
	k.SetHostname(c.Hostname)
	k.SetDomainname(c.Domainname)
	return k
}

// Platform is what runs the guest's code.
func (k *Kernel) Platform() platform.Platform { return k.platform }

// VFS is the guest's files.
func (k *Kernel) VFS() *vfs.VFS { return k.vfs }

// Futexes is the queues of all futexes.
func (k *Kernel) Futexes() *futex.Table { return k.futexes }

// Started is when the kernel was made.
func (k *Kernel) Started() time.Time { return k.started }

// Hostname is uname's nodename.
func (k *Kernel) Hostname() string { return *k.hostname.Load() }

// SetHostname changes Hostname.
func (k *Kernel) SetHostname(name string) { k.hostname.Store(&name) }

// Domainname is uname's domainname.
func (k *Kernel) Domainname() string { return *k.domainname.Load() }

// SetDomainname changes Domainname.
func (k *Kernel) SetDomainname(name string) { k.domainname.Store(&name) }

// Task returns the task with an id, or nil. A process's leader can be found
// until the process is reaped.
func (k *Kernel) Task(tid PID) *Task {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.tasks[tid]
}

// Process returns the process with an id, which may be a zombie, or nil.
func (k *Kernel) Process(pid PID) *Process {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.processes[pid]
}

// ProcessGroup returns the group with an id, or nil.
func (k *Kernel) ProcessGroup(id PID) *ProcessGroup {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.groups[id]
}

// Processes lists all processes in order of id.
func (k *Kernel) Processes() []*Process {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return sortedByPID(maps.Values(k.processes))
}

// TaskCount is the number of tasks, zombies included.
func (k *Kernel) TaskCount() int {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return len(k.tasks)
}

// LastPID is the id that was given out last.
func (k *Kernel) LastPID() PID {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.lastPID
}

// reservePID sets an id aside for a new task. The caller holds k.mu.
func (k *Kernel) reservePID() (PID, error) {
	if k.ended {
		return 0, unix.ENOMEM
	}
	if len(k.tasks) >= MaxTasks {
		return 0, unix.EAGAIN
	}
	// Each task keeps at most three ids in use, so a free one exists.
	for {
		if k.lastPID++; k.lastPID == MaxPID {
			k.lastPID = firstReusedPID
		}
		id := k.lastPID
		if _, used := k.tasks[id]; !used && k.groups[id] == nil && k.sessions[id] == nil {
			k.tasks[id] = nil
			return id, nil
		}
	}
}

func sortedByPID(processes iter.Seq[*Process]) []*Process {
	return slices.SortedFunc(processes, func(a, b *Process) int { return cmp.Compare(a.pid, b.pid) })
}
