package kernel

import "time"

// Resources are the limits of a container, with 0 for none. The kernel enforces
// Tasks. The others are the host's to enforce, and the kernel's to show.
type Resources struct {
	Tasks int64

	// Memory and MemoryAndSwap are in bytes.
	Memory, MemoryAndSwap int64

	// CPUQuota is how long its tasks may run in each CPUPeriod.
	CPUQuota, CPUPeriod time.Duration
	CPUShares           int64
	CPUs                ProcessorSet
}

// Resources returns the limits in force.
func (c *Container) Resources() Resources { return *c.resources.Load() }

// SetResources replaces the limits. It ends no task.
func (c *Container) SetResources(r Resources) { c.resources.Store(&r) }

// CPUs returns the processors that the container may run on.
func (c *Container) CPUs() ProcessorSet {
	return c.kernel.Processors().narrowed(c.resources.Load().CPUs)
}

// Processors returns as many of CPUs as the quota could keep busy. Programs size
// their pools of threads by it. The host still runs them on any of CPUs.
func (c *Container) Processors() ProcessorSet {
	all, r := c.CPUs(), c.resources.Load()
	if r.CPUQuota <= 0 || r.CPUPeriod <= 0 {
		return all
	}
	var some ProcessorSet
	for i, cpu := range all.List() {
		if time.Duration(i) <= (r.CPUQuota-1)/r.CPUPeriod {
			some.Add(cpu)
		}
	}
	return some
}
