package limits

import (
	"fmt"
	"maps"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/cgroup"
)

// looser reports whether a limit, which is 0 for none, allows more than a ceiling.
func looser[T int64 | float64](limit, ceiling T) bool {
	return ceiling > 0 && (limit <= 0 || limit > ceiling)
}

func cpusOf(r boot.Resources) float64 { return float64(r.CPUQuota) / float64(max(r.CPUPeriod, 1)) }

// Tighten lowers a bundle's resources to a policy's limits. asked is what they come to.
func Tighten(r specs.LinuxResources, asked boot.Resources, l policy.Limits) *specs.LinuxResources {
	ceiling := Resources(l)
	r.Unified = maps.Clone(r.Unified)
	if looser(asked.Tasks, ceiling.Tasks) {
		r.Pids = &specs.LinuxPids{Limit: ceiling.Tasks}
		delete(r.Unified, "pids.max")
	}
	if looser(cpusOf(asked), l.CPUs) {
		r.CPU = clone(r.CPU)
		r.CPU.Quota, r.CPU.Period, r.CPU.Burst = &ceiling.CPUQuota, new(uint64(period)), nil
		delete(r.Unified, "cpu.max")
	}
	if looser(asked.Memory, ceiling.Memory) {
		r.Memory = clone(r.Memory)
		r.Memory.Limit = &ceiling.Memory
		delete(r.Unified, "memory.max")
	}
	if looser(asked.MemoryAndSwap, ceiling.Memory) && cgroup.CountsSwap() {
		r.Memory = clone(r.Memory)
		r.Memory.Swap = &ceiling.Memory
		if r.Memory.Limit == nil {
			r.Memory.Limit = &asked.Memory
		}
		delete(r.Unified, "memory.swap.max")
	}
	return &r
}

func clone[T any](p *T) *T {
	if p == nil {
		return new(T)
	}
	return new(*p)
}

// Within fails if resources allow more than a policy's limits.
func Within(r boot.Resources, l policy.Limits) error {
	switch ceiling := Resources(l); {
	case looser(r.Tasks, ceiling.Tasks):
		return fmt.Errorf("its policy has pids = %d", l.Tasks)
	case looser(r.Memory, ceiling.Memory), looser(r.MemoryAndSwap, ceiling.Memory) && cgroup.CountsSwap():
		return fmt.Errorf("its policy has memory = %q, which includes swap", l.Memory)
	case looser(cpusOf(r), cpusOf(ceiling)):
		return fmt.Errorf("its policy has cpus = %v", l.CPUs)
	}
	return nil
}
