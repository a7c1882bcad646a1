package doctor

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/child"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

// cgroups matter only to limits on memory and processors.
func (h Host) cgroups() Finding {
	const top, effect = "/sys/fs/cgroup", ", so the host cannot enforce limits on memory and processors"
	has := func(folder string) bool {
		return h.lists(folder+"/cgroup.controllers", "memory") && h.lists(folder+"/cgroup.controllers", "cpu")
	}
	v2 := has(top)
	v1 := h.read(top+"/memory/memory.limit_in_bytes") != "" && h.read(top+"/cpu/cpu.cfs_period_us") != ""
	switch {
	case !v1 && !v2:
		return warning(top+" lacks the memory or the cpu controller"+effect, "mount cgroup2 there, with both controllers enabled")
	case h.UID == 0 && v2:
		return fine("version 2, with the memory and cpu controllers")
	case h.UID == 0:
		return fine("version 1, with the memory and cpu controllers")
	case v1:
		return warning("version 1 is for root alone"+effect, "run as root, or boot with systemd.unified_cgroup_hierarchy=1")
	case !has(fmt.Sprintf("%s/user.slice/user-%d.slice/user@%[2]d.service", top, h.UID)):
		return warning("systemd does not delegate the memory and cpu controllers to you"+effect,
			"log in through systemd, with `Delegate=cpu memory pids` in a drop-in for user@.service")
	}
	return fine("version 2, with the memory and cpu controllers delegated to you")
}

const unlimited = math.MaxUint64

// limit returns the soft limit of a line in /proc/self/limits. Go has raised that on
// open files as far as it goes.
func (h Host) limit(name string) uint64 {
	_, rest, _ := strings.Cut(h.read("/proc/self/limits"), "\nMax "+name+" ")
	soft, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	if value, err := strconv.ParseUint(soft, 10, 64); err == nil {
		return value
	}
	return unlimited
}

func describe(limit uint64) string {
	if limit == unlimited {
		return "there is no limit"
	}
	return fmt.Sprintf("the limit is %d", limit)
}

func (h Host) openFiles() Finding {
	const ample, remedy = 8000, "raise it to 65536 with `ulimit -n`, in limits.conf, or with LimitNOFILE"
	limit := h.limit("open files")
	switch {
	case limit < child.MinOpenFiles:
		return problem(fmt.Sprintf("%s, and a sandbox needs %d", describe(limit), child.MinOpenFiles), remedy)
	case limit < ample:
		return warning(fmt.Sprintf("%s, so a sandbox can have only %d host files open or mapped", describe(limit), limit/2), remedy)
	}
	return fine("%s", describe(limit))
}

func (h Host) tasks() Finding {
	const ample = 4096
	limit := h.limit("processes")
	if limit < ample {
		return warning(describe(limit)+", and each guest thread takes a host task", fmt.Sprintf("raise it to %d with `ulimit -u`", 2*kernel.MaxTasks))
	}
	return fine("%s", describe(limit))
}

func (h Host) fileSize() Finding {
	limit := h.limit("file size")
	if limit != unlimited {
		return warning(describe(limit)+" bytes, and bounds shared memory and files in memory too", "lift it with `ulimit -f unlimited`")
	}
	return fine("%s", describe(limit))
}

func (h Host) memory() Finding {
	const overcommit, mappings, strict = "vm.overcommit_memory", "vm.max_map_count", 2
	if limit := h.limit("address space"); limit != unlimited {
		return warning(fmt.Sprintf("address space is limited to %d bytes, and guests' stacks are reserved whole", limit), "lift it with `ulimit -v unlimited`")
	}
	if mode, _ := h.sysctl(overcommit); mode == strict {
		return warning("the host counts reserved memory as used, and guests' stacks are reserved whole", bySysctl(overcommit, 0))
	}
	if most, found := h.sysctl(mappings); found && most < mm.MaxMappings {
		return warning(fmt.Sprintf("%s is %d, which is fewer mappings than a guest is promised", mappings, most), bySysctl(mappings, mm.MaxMappings))
	}
	return fine("address space can be reserved freely")
}

func (h Host) inotify() Finding {
	for _, s := range []struct {
		name  string
		usual int
	}{{"fs.inotify.max_user_instances", 128}, {"fs.inotify.max_user_watches", 8192}} {
		if most, _ := h.sysctl(s.name); most < s.usual {
			return warning(fmt.Sprintf("%s is %d, and a folder that cannot be watched is slower to read", s.name, most), bySysctl(s.name, 8*s.usual))
		}
	}
	return fine("the gofer can watch folders")
}
