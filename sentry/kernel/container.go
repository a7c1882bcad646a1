package kernel

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// A Container is the processes that were spawned in it, and all their descendants.
// Like a cgroup, it limits, counts and freezes them, whatever their namespaces.
type Container struct {
	kernel    *Kernel
	resources atomic.Pointer[Resources]
	paused    atomic.Bool
	observer  atomic.Pointer[Observer]

	// fileBytes reports the memory of its files. It is set before any process is spawned.
	fileBytes func() int64

	// Lost, if set by then too, hears of each process that dies with its stub.
	Lost func(PID)

	refusedTasks, oomKills atomic.Int64
	memorySample           atomic.Pointer[memorySample]

	// Guarded by Kernel.mu.
	cloning   int // tasks in the making
	exitedCPU platform.CPUTime
}

// NewContainer returns one that has no processes and no limits. fileBytes, if not
// nil, reports how much memory the container's files take.
func (k *Kernel) NewContainer(fileBytes func() int64) *Container {
	c := &Container{kernel: k, fileBytes: fileBytes}
	c.resources.Store(&Resources{})
	return c
}

// Container is the process's container.
func (p *Process) Container() *Container { return p.container }

// Container is the task's container. Anyone may call it.
func (t *Task) Container() *Container { return t.process.container }

// Processes lists the container's processes, zombies included.
func (c *Container) Processes() (list []*Process) {
	for _, p := range c.kernel.Processes() {
		if p.container == c {
			list = append(list, p)
		}
	}
	return list
}

// TaskCount is the number of the container's tasks, zombies included.
func (c *Container) TaskCount() int {
	c.kernel.mu.RLock()
	defer c.kernel.mu.RUnlock()
	return c.countTasks()
}

func (c *Container) countTasks() int {
	count := c.cloning
	for _, id := range c.kernel.first.PID.ids {
		if id.task != nil && id.task.process.container == c {
			count++
		}
	}
	return count
}

// full reports whether the limit forbids another task. The caller holds Kernel.mu.
func (c *Container) full() bool {
	limit := c.resources.Load().Tasks
	if limit <= 0 || int64(c.kernel.first.PID.tasks) < limit || int64(c.countTasks()) < limit {
		return false
	}
	c.refusedTasks.Add(1)
	return true
}

// RefusedTasks counts the tasks that the limit has prevented.
func (c *Container) RefusedTasks() int64 { return c.refusedTasks.Load() }

// CPUTime is what all of the container's tasks have used, past ones included.
func (c *Container) CPUTime() platform.CPUTime {
	c.kernel.mu.RLock()
	defer c.kernel.mu.RUnlock()
	used := c.exitedCPU
	c.eachTask(func(t *Task) { used = used.Add(t.cpuTime()) })
	return used
}

// eachTask visits the live tasks, with Process.mu held. The caller holds Kernel.mu.
func (c *Container) eachTask(visit func(*Task)) {
	for p := range c.kernel.first.PID.processes {
		if p.container == c {
			p.mu.Lock()
			for _, t := range p.tasks {
				visit(t)
			}
			p.mu.Unlock()
		}
	}
}

// Signal sends a standard signal to every process, from outside the sandbox.
func (c *Container) Signal(sig unix.Signal) {
	c.kernel.mu.RLock()
	defer c.kernel.mu.RUnlock()
	for p := range c.kernel.first.PID.processes {
		if p.container == c {
			p.sendAsOneOfMany(KernelSignal(sig))
		}
	}
}

// End kills every process, and returns when all have let go of their files and
// memory. Nothing may be spawned in the container meanwhile. No task may call it.
func (c *Container) End() {
	// A process may have a child before it is killed.
	for living := c.living(); len(living) > 0; living = c.living() {
		for _, p := range living {
			p.Kill()
		}
		for _, p := range living {
			p.AwaitExit()
		}
	}
}

func (c *Container) living() (list []*Process) {
	c.kernel.mu.RLock()
	defer c.kernel.mu.RUnlock()
	for p := range c.kernel.first.PID.processes {
		if p.container == c && !p.zombie.Load() {
			list = append(list, p)
		}
	}
	return list
}

// Paused reports whether the container is paused.
func (c *Container) Paused() bool { return c.paused.Load() }

// Pause returns once none of the container's tasks runs guest code. They cannot tell
// that they were paused, and they can still be killed. No task may call it.
func (c *Container) Pause() {
	// A syscall may wait on the host for any time. Its task stops when that is over.
	const patience = time.Second
	c.setPaused(true)
	for start := time.Now(); c.paused.Load(); time.Sleep(time.Millisecond) {
		late, busy := time.Since(start) > patience, false
		c.kernel.mu.RLock()
		c.eachTask(func(t *Task) { busy = busy || t.inGuest.Load() || !late && !t.asleep() })
		c.kernel.mu.RUnlock()
		if !busy {
			return
		}
	}
}

// Resume undoes Pause.
func (c *Container) Resume() { c.setPaused(false) }

func (c *Container) setPaused(paused bool) {
	c.kernel.mu.Lock()
	defer c.kernel.mu.Unlock()
	c.paused.Store(paused)
	c.eachTask((*Task).alert)
}

// freeze sleeps while the container is paused. The caller holds Process.mu, which is
// dropped meanwhile.
func (t *Task) freeze() {
	t.process.mu.Unlock()
	t.sleepUntil(func() bool { return !t.process.container.paused.Load() })
	t.process.mu.Lock()
}
