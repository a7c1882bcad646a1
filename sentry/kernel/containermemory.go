package kernel

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

// MemoryUse is the bytes that a container holds. A page that a fork has shared counts
// for each process that has it. The host's cache of its own files does not count.
type MemoryUse struct {
	Anonymous, Files int64
}

// Total is the sum of both kinds.
func (u MemoryUse) Total() int64 { return u.Anonymous + u.Files }

// MemoryUse measures the container. The total is no more than its limit.
func (c *Container) MemoryUse() (u MemoryUse) {
	if c.fileBytes != nil {
		u.Files = c.fileBytes()
	}
	seen := map[*mm.AddressSpace]bool{}
	for _, p := range c.living() {
		if t := p.anyTask(); t != nil {
			if memory := t.HoldMemory(); memory != nil {
				if !seen[memory] {
					r := memory.Residence()
					seen[memory], u.Anonymous = true, u.Anonymous+int64(r.Anonymous+r.Shared)
				}
				memory.Release()
			}
		}
	}
	if limit := c.resources.Load().Memory; limit > 0 {
		u.Files = min(u.Files, limit)
		u.Anonymous = min(u.Anonymous, limit-u.Files)
	}
	return u
}

// Sysinfo is the host's, with the memory of a machine that is as small as the limits.
func (c *Container) Sysinfo() (info unix.Sysinfo_t, err error) {
	if err := unix.Sysinfo(&info); err != nil {
		return info, err
	}
	r, unit := c.resources.Load(), uint64(info.Unit)
	if r.Memory <= 0 || uint64(r.Memory)/unit >= info.Totalram {
		return info, nil
	}
	use := c.recentMemoryUse()
	info.Totalram, info.Sharedram, info.Bufferram = uint64(r.Memory)/unit, uint64(use.Files)/unit, 0
	info.Freeram = uint64(max(r.Memory-use.Total(), 0)) / unit
	if r.MemoryAndSwap > 0 {
		info.Totalswap = min(info.Totalswap, uint64(max(r.MemoryAndSwap-r.Memory, 0))/unit)
		info.Freeswap = min(info.Freeswap, info.Totalswap)
	}
	return info, nil
}

// A memorySample is a MemoryUse, and until when it stands for the present.
type memorySample struct {
	MemoryUse
	until time.Time
}

// recentMemoryUse spends at most a twentieth of the time on measuring. C libraries
// call sysinfo for the total alone, and expect it to be cheap.
func (c *Container) recentMemoryUse() MemoryUse {
	start := time.Now()
	if last := c.memorySample.Load(); last != nil && start.Before(last.until) {
		return last.MemoryUse
	}
	use := c.MemoryUse()
	c.memorySample.Store(&memorySample{use, start.Add(20 * time.Since(start))})
	return use
}

// KillGreedy kills each process that is over the memory limit by itself. It serves a
// container that has no cgroup of its own on the host. A sum would count the pages
// that processes share many times, and so kill the innocent.
func (c *Container) KillGreedy() {
	r := c.resources.Load()
	if r.Memory <= 0 {
		return
	}
	for _, p := range c.living() {
		t := p.anyTask()
		if t == nil {
			continue
		}
		if memory := t.HoldMemory(); memory != nil {
			held := memory.Residence()
			memory.Release()
			if int64(held.Anonymous+held.Shared) > r.Memory && !p.oomKilled.Swap(true) {
				c.oomKills.Add(1)
				p.Kill()
			}
		}
	}
}

// CountOOMKill is for a process that the platform has killed for its memory.
func (c *Container) CountOOMKill() { c.oomKills.Add(1) }

// OOMKills counts those, and the processes that KillGreedy has killed.
func (c *Container) OOMKills() int64 { return c.oomKills.Load() }

// OOMKilled reports whether KillGreedy has killed the process.
func (p *Process) OOMKilled() bool { return p.oomKilled.Load() }
