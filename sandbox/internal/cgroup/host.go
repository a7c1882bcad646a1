package cgroup

import (
	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/cgroups/systemd"
)

// UnderSystemd reports whether systemd owns the host's tree, so that groups are best
// asked of it. That is also the one way for an ordinary user to get one.
func UnderSystemd() bool { return cgroups.IsCgroup2UnifiedMode() && systemd.IsRunningSystemd() }

// CountsSwap reports whether a limit on swap can be set.
func CountsSwap() bool {
	return cgroups.IsCgroup2UnifiedMode() || cgroups.PathExists("/sys/fs/cgroup/memory/memory.memsw.limit_in_bytes")
}
