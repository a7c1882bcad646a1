// Package limits holds the sandbox of `do` to its limits on memory and processors. It
// is not an API.
//
// A cgroup does that where one can be had. Otherwise the sandbox is pinned to some
// processors, and its memory is sampled. Either way the Sentry has no say in it.
package limits

import (
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/cgroup"
)

// period is Linux's default for a quota of processor time, in microseconds.
const period = 100_000

// Resources are limits as a Sentry takes them. Memory includes swap.
func Resources(l policy.Limits) boot.Resources {
	r := boot.Resources{Tasks: l.Tasks, Memory: int64(l.Memory), MemoryAndSwap: int64(l.Memory)}
	if l.CPUs > 0 {
		r.CPUQuota, r.CPUPeriod = int64(math.Round(l.CPUs*period)), period
	}
	return r
}

// A Host is the host's part in a sandbox's limits. Its fields are set by Place.
type Host struct {
	limits    policy.Limits
	noCgroups bool

	group   *cgroup.Group
	sweeper *sweeper

	// These are for a sandbox that has no group.
	processors *processors
	sentry     int
	kills      atomic.Uint64
}

// New returns nil if there is no limit but on time.
func New(l policy.Limits, noCgroups bool) *Host {
	if l.Timeout = 0; l == (policy.Limits{}) {
		return nil
	}
	return &Host{limits: l, noCgroups: noCgroups}
}

// Place puts processes under the limits before they have started others. The Sentry is first.
func (h *Host) Place(pids []int) (err error) {
	if h.limits.Memory == 0 && h.limits.CPUs == 0 {
		return nil
	}
	if why := h.makeGroup(pids[0]); why == nil {
		pids = pids[1:]
	} else if err := h.doWithout(why, pids[0]); err != nil {
		return err
	}
	for _, pid := range pids {
		if err := h.Adopt(pid); err != nil {
			return err
		}
	}
	return nil
}

func (h *Host) doWithout(why error, sentry int) (err error) {
	if cpus := h.limits.CPUs; cpus != math.Trunc(cpus) {
		return fmt.Errorf("--cpus %v needs a cgroup, and none can be had (%w); use a whole number, or run as root", cpus, why)
	} else if cpus > 0 {
		if h.processors, err = chooseProcessors(int(cpus)); err != nil {
			return fmt.Errorf("--cpus: %w", err)
		}
	}
	if h.limits.Memory > 0 {
		if err := canSample(sentry); err != nil {
			return fmt.Errorf("--memory needs a cgroup, and none can be had (%w); nor can the sandbox be measured (%w)", why, err)
		}
		h.sentry = sentry
	}
	return nil
}

// Adopt puts one more process under the limits.
func (h *Host) Adopt(pid int) error {
	if h.processors != nil {
		return h.processors.pin(pid)
	}
	return h.group.Add(pid)
}

func (h *Host) makeGroup(pid int) (err error) {
	if h.noCgroups {
		return errors.New("--ignore-cgroups is set")
	}
	r := Resources(h.limits)
	resources := &specs.LinuxResources{}
	if r.Memory > 0 {
		resources.Memory = &specs.LinuxMemory{Limit: &r.Memory}
		if cgroup.CountsSwap() {
			resources.Memory.Swap = &r.MemoryAndSwap
		}
	}
	if r.CPUQuota > 0 {
		resources.CPU = &specs.LinuxCPU{Quota: &r.CPUQuota, Period: new(uint64(period))}
	}
	config := cgroup.Config{ID: "redoubt-do-" + rand.Text()[:12], Resources: resources, Systemd: cgroup.UnderSystemd()}
	if !config.Systemd { // which removes a scope once it is empty
		config.Announce = func(g *cgroup.Group) (err error) {
			h.sweeper, err = startSweeper(g)
			return err
		}
	}
	h.group, err = cgroup.Create(config, pid)
	return err
}

// Reached tells which limits the sandbox ran into. h may be nil.
func (h *Host) Reached(usage boot.Usage) (lines []string) {
	if h == nil {
		return nil
	}
	kills, _ := h.group.OOMKills() // A group with no memory limit may have no such count.
	if kills += h.kills.Load(); (kills > 0 || usage.OOMKills > 0) && h.limits.Memory > 0 {
		lines = append(lines, fmt.Sprintf("killed a process at the limit of %v; a larger --memory would let it run", h.limits.Memory))
	}
	if usage.RefusedTasks > 0 {
		lines = append(lines, fmt.Sprintf("denied a new process or thread at the limit of %d; a larger --pids would allow it", h.limits.Tasks))
	}
	return lines
}

// Close removes the group, whose processes have been killed. h may be nil.
func (h *Host) Close() {
	if h != nil && h.sweeper != nil {
		h.sweeper.finish()
	}
}
