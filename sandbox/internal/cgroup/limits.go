package cgroup

import (
	"reflect"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// hostLimits picks from a bundle's resources those that the host enforces.
func hostLimits(r *specs.LinuxResources) *cgroups.Resources {
	// The caller may be in the group, so it must not be frozen to be changed.
	l := &cgroups.Resources{SkipFreezeOnSet: true}
	if r == nil {
		return l
	}
	if m := r.Memory; m != nil {
		l.Memory, l.MemoryReservation, l.MemorySwap = value(m.Limit), value(m.Reservation), value(m.Swap)
		l.MemorySwappiness = m.Swappiness
		l.OomKillDisable = value(m.DisableOOMKiller)
		l.MemoryCheckBeforeUpdate = value(m.CheckBeforeUpdate)
	}
	if c := r.CPU; c != nil {
		l.CpuShares = value(c.Shares)
		l.CpuWeight = cgroups.ConvertCPUSharesToCgroupV2Value(l.CpuShares)
		l.CpuQuota, l.CpuPeriod, l.CpuBurst = value(c.Quota), value(c.Period), c.Burst
		l.CpuRtRuntime, l.CpuRtPeriod = value(c.RealtimeRuntime), value(c.RealtimePeriod)
		l.CpusetCpus, l.CpusetMems, l.CPUIdle = c.Cpus, c.Mems, c.Idle
	}
	if b := r.BlockIO; b != nil {
		l.BlkioWeight, l.BlkioLeafWeight = value(b.Weight), value(b.LeafWeight)
		for _, d := range b.WeightDevice {
			l.BlkioWeightDevice = append(l.BlkioWeightDevice, cgroups.NewWeightDevice(d.Major, d.Minor, value(d.Weight), value(d.LeafWeight)))
		}
		l.BlkioThrottleReadBpsDevice, l.BlkioThrottleWriteBpsDevice = throttles(b.ThrottleReadBpsDevice), throttles(b.ThrottleWriteBpsDevice)
		l.BlkioThrottleReadIOPSDevice, l.BlkioThrottleWriteIOPSDevice = throttles(b.ThrottleReadIOPSDevice), throttles(b.ThrottleWriteIOPSDevice)
	}
	for _, h := range r.HugepageLimits {
		l.HugetlbLimit = append(l.HugetlbLimit, &cgroups.HugepageLimit{Pagesize: h.Pagesize, Limit: h.Limit})
	}
	if n := r.Network; n != nil {
		l.NetClsClassid = value(n.ClassID)
		for _, p := range n.Priorities {
			l.NetPrioIfpriomap = append(l.NetPrioIfpriomap, &cgroups.IfPrioMap{Interface: p.Name, Priority: int64(p.Priority)})
		}
	}
	for device, limit := range r.Rdma {
		put(&l.Rdma, device, cgroups.LinuxRdma{HcaHandles: limit.HcaHandles, HcaObjects: limit.HcaObjects})
	}
	for file, text := range r.Unified {
		if file != "pids.max" {
			put(&l.Unified, file, text)
		}
	}
	return l
}

func limitsAnything(r *specs.LinuxResources) bool {
	return !reflect.DeepEqual(hostLimits(r), hostLimits(nil)) || socketMemory(r) != 0
}

// socketMemory is the limit on the buffers of the host's TCP sockets, which are the
// broker's. Cgroup v2 has none: it counts them with all other memory.
func socketMemory(r *specs.LinuxResources) int64 {
	limit := value(value(value(r).Memory).KernelTCP)
	if limit == 0 || cgroups.IsCgroup2UnifiedMode() {
		return 0
	}
	return limit
}

// set applies limits, and what else r has that a Manager does not know.
func set(m cgroups.Manager, limits *cgroups.Resources, r *specs.LinuxResources) error {
	if err := m.Set(limits); err != nil || socketMemory(r) == 0 {
		return err
	}
	return cgroups.WriteFile(m.Path("memory"), "memory.kmem.tcp.limit_in_bytes", strconv.FormatInt(socketMemory(r), 10))
}

func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

func put[V any](m *map[string]V, key string, v V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = v
}

func throttles(devices []specs.LinuxThrottleDevice) (all []*cgroups.ThrottleDevice) {
	for _, d := range devices {
		all = append(all, cgroups.NewThrottleDevice(d.Major, d.Minor, d.Rate))
	}
	return all
}

// completePairs fills in, from the group, the other half of limits that are set
// two at a time: quota with period, and on cgroup v2, swap with memory.
func completePairs(l *cgroups.Resources, m cgroups.Manager) {
	// Text that is no number, which is "max", gives -1: no limit.
	numbers := func(controller string, files ...string) (all []int64) {
		for _, file := range files {
			text, _ := cgroups.ReadFile(m.Path(controller), file)
			for field := range strings.FieldsSeq(text) {
				n, err := strconv.ParseInt(field, 10, 64)
				if err != nil {
					n = -1
				}
				all = append(all, n)
			}
		}
		return all
	}
	if (l.CpuQuota == 0) != (l.CpuPeriod == 0) {
		if now := numbers("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"); len(now) == 2 && l.CpuQuota == 0 {
			l.CpuQuota = now[0]
		} else if len(now) == 2 {
			l.CpuPeriod = uint64(now[1])
		}
	}
	if l.MemorySwap > 0 && l.Memory == 0 {
		if now := numbers("memory", "memory.max"); len(now) == 1 {
			l.Memory = now[0]
		}
	}
}
