package boot

import (
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// defaultPeriod is Linux's, for a quota that names none.
const defaultPeriod = 100 * time.Millisecond

// limit puts resources in force.
func (c *container) limit(r Resources) error {
	cpus, err := kernel.ParseProcessors(r.CPUs)
	if err != nil {
		return fmt.Errorf("linux.resources.cpu.cpus: %w", err)
	}
	micros := func(n int64) time.Duration {
		return time.Duration(min(max(n, 0), math.MaxInt64/int64(time.Microsecond))) * time.Microsecond
	}
	limits := kernel.Resources{
		Tasks: max(r.Tasks, 0), Memory: max(r.Memory, 0), MemoryAndSwap: max(r.MemoryAndSwap, 0),
		CPUQuota: micros(r.CPUQuota), CPUPeriod: micros(r.CPUPeriod), CPUShares: r.CPUShares, CPUs: cpus,
	}
	if limits.CPUPeriod == 0 {
		limits.CPUPeriod = defaultPeriod
	}
	c.life.Lock()
	defer c.life.Unlock()
	if c.stopped {
		return c.notRunning()
	}
	if p, ok := c.platform.(platform.Limitable); ok && limits.Memory > 0 {
		if err := p.ExpectLimit(); err != nil {
			return err
		}
	}
	c.resources = r
	c.group.SetResources(limits)
	if c.first {
		c.allMemory.SetLimit(roomForFiles(limits.Memory))
		c.budgetPlatform(limits.Memory)
	} else {
		c.store.SetLimit(limits.Memory)
	}
	if limits.Memory > 0 && !c.first && !c.guarded {
		c.guarded = true
		go c.guardMemory()
	}
	return nil
}

// roomForFiles is how much of a sandbox's memory its files may fill. Killing a process
// frees none of that, so the host would go on until it had killed the Sentry.
func roomForFiles(memory int64) int64 {
	const sentry = 32 << 20
	return memory - min(memory/2, sentry+memory/32)
}

// budgetPlatform is for a platform that keeps guest memory in the Sentry. That
// shares the room of the files.
func (c *container) budgetPlatform(memory int64) {
	p, ok := c.platform.(platform.Budgeter)
	if !ok {
		return
	}
	var budget *platform.Budget
	if memory > 0 {
		// Files that have filled it must leave enough to remove them.
		const least = 8 << 20
		room := func() int64 { return max(roomForFiles(memory)-c.allMemory.Used(), least) }
		budget = &platform.Budget{Room: room, Killed: c.group.CountOOMKill}
	}
	p.SetBudget(budget)
}

// guardMemory stands in for the cgroup that a container in another's sandbox lacks.
// Measuring takes at most a fiftieth of the time, and only while the container runs.
func (c *container) guardMemory() {
	const often, seldom = 100 * time.Millisecond, time.Second
	var used time.Duration
	for pause := often; ; {
		select {
		case <-c.ending:
			return
		case <-time.After(pause):
		}
		start, before := time.Now(), used
		if used = c.group.CPUTime().Total(); used == before {
			pause = min(2*pause, seldom)
			continue
		}
		c.group.KillGreedy()
		pause = max(often, 50*time.Since(start))
	}
}

// lossReporter tells the user of the first few processes that the platform loses.
func (c *container) lossReporter(on Platform) func(kernel.PID) {
	const most = 10
	format := "the stub of process %d has died: it was killed on the host, perhaps for want of memory, or it misbehaved"
	if on == KVM {
		format = "process %d was killed: there was no memory for it, or KVM could not run it"
	}
	var losses atomic.Int64
	return func(pid kernel.PID) {
		if losses.Add(1) <= most {
			c.log.Warnf(format, pid)
		}
	}
}
