// Package cgroupfs shows a container's limits and usage as the top of a cgroup v2
// tree, where language runtimes look for them. It is read-only: the limits are set
// from outside, and a guest makes no cgroups. It is not an API.
package cgroupfs

import (
	"math"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const (
	defaultPeriod = 100 * time.Millisecond
	defaultWeight = 100
)

// New returns the cgroup of c.
func New(v *vfs.VFS, c *kernel.Container) vfs.Filesystem {
	g := group{c}
	return textfs.New(v, "cgroup2", unix.CGROUP2_SUPER_MAGIC, textfs.Dir("", func() []textfs.Node {
		return slices.Concat(g.coreFiles(), g.cpuFiles(), g.memoryFiles(), g.taskFiles())
	}))
}

// ShowControllers writes /proc/cgroups. Java takes hierarchies of 0 to mean cgroup v2,
// and looks for no limits unless each of these is there.
func ShowControllers(out *textfs.Text) {
	out.Printf("#subsys_name\thierarchy\tnum_cgroups\tenabled\n")
	for _, name := range []string{"cpuset", "cpu", "cpuacct", "blkio", "memory", "pids"} {
		out.Printf("%s\t0\t1\t1\n", name)
	}
}

type group struct{ *kernel.Container }

func line[T string | int64](name string, value func() T) textfs.Node {
	return textfs.Report(name, func(out *textfs.Text) { out.Printf("%v\n", value()) })
}

func orMax(limit int64) string {
	if limit <= 0 {
		return "max"
	}
	return strconv.FormatInt(limit, 10)
}

func (g group) coreFiles() []textfs.Node {
	return []textfs.Node{
		textfs.Constant("cgroup.controllers", "cpuset cpu memory pids"),
		textfs.Report("cgroup.subtree_control", func(*textfs.Text) {}),
		textfs.Constant("cgroup.type", "domain"),
		textfs.Constant("cgroup.stat", "nr_descendants 0\nnr_dying_descendants 0"),
		g.members("cgroup.procs", func(p *kernel.Process) []*kernel.Task { return []*kernel.Task{p.Leader()} }),
		g.members("cgroup.threads", (*kernel.Process).Tasks),
	}
}

func (g group) members(name string, tasks func(*kernel.Process) []*kernel.Task) textfs.Node {
	return textfs.File(name, func(c vfs.Caller, out *textfs.Text) error {
		reader, ok := c.(*kernel.Task)
		if !ok {
			return unix.EPERM
		}
		for _, p := range g.Processes() {
			for _, t := range tasks(p) {
				out.Printf("%d\n", reader.PIDOf(t.ID()))
			}
		}
		return nil
	})
}

func (g group) cpuFiles() []textfs.Node {
	return []textfs.Node{
		textfs.Report("cpu.max", func(out *textfs.Text) {
			r := g.Resources()
			if r.CPUPeriod <= 0 {
				r.CPUPeriod = defaultPeriod
			}
			out.Printf("%s %d\n", orMax(r.CPUQuota.Microseconds()), r.CPUPeriod.Microseconds())
		}),
		line("cpu.weight", func() int64 { return weight(g.Resources().CPUShares) }),
		textfs.Report("cpu.stat", func(out *textfs.Text) {
			used := g.CPUTime()
			out.Printf("usage_usec %d\nuser_usec %d\nsystem_usec %d\n", used.Total().Microseconds(), used.User.Microseconds(), used.System.Microseconds())
		}),
		line("cpuset.cpus", func() string { return g.Resources().CPUs.String() }),
		line("cpuset.cpus.effective", func() string { return g.CPUs().String() }),
		textfs.Constant("cpuset.mems", ""),
		textfs.Constant("cpuset.mems.effective", 0),
	}
}

// weight converts cgroup v1's shares as container runtimes do: by the parabola, in
// logarithms, that takes the least, the default and the most of one scale to the other's.
func weight(shares int64) int64 {
	if shares <= 0 {
		return defaultWeight
	}
	l := math.Log2(float64(min(max(shares, 2), 1<<18)))
	return int64(math.Ceil(math.Pow(10, (l-1)*(l+126)/612)))
}

func (g group) memoryFiles() []textfs.Node {
	return []textfs.Node{
		line("memory.max", func() string { return orMax(g.Resources().Memory &^ (platform.PageSize - 1)) }),
		textfs.Constant("memory.high", "max"),
		textfs.Constant("memory.low", 0),
		textfs.Constant("memory.min", 0),
		line("memory.current", func() int64 { return g.MemoryUse().Total() }),
		textfs.Report("memory.stat", func(out *textfs.Text) {
			use := g.MemoryUse()
			out.Printf("anon %d\nfile %d\nshmem %[2]d\ninactive_file 0\nactive_file 0\n", use.Anonymous, use.Files)
		}),
		line("memory.swap.max", func() string {
			r := g.Resources()
			if r.MemoryAndSwap <= 0 {
				return "max"
			}
			return strconv.FormatInt(max(r.MemoryAndSwap-r.Memory, 0), 10)
		}),
	}
}

func (g group) taskFiles() []textfs.Node {
	return []textfs.Node{
		line("pids.max", func() string { return orMax(g.Resources().Tasks) }),
		line("pids.current", func() int64 { return int64(g.TaskCount()) }),
		textfs.Report("pids.events", func(out *textfs.Text) { out.Printf("max %d\n", g.RefusedTasks()) }),
	}
}
