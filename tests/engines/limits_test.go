package engines

import (
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// setting is a shell command that prints a file of the guest's cgroup, under either version's name.
func setting(v2, v1 string) string {
	return fmt.Sprintf("cat /sys/fs/cgroup/%s 2>/dev/null || cat /sys/fs/cgroup/%s", v2, v1)
}

var (
	memoryLimit = setting("memory.max", "memory/memory.limit_in_bytes")
	taskLimit   = setting("pids.max", "pids/pids.max")
	cpuQuota    = "(" + setting("cpu.max", "cpu/cpu.cfs_quota_us") + ") | cut -d ' ' -f 1"
)

func TestOnlyTheGreedyProcessDies(t *testing.T) {
	short(t)
	eachEngine(t, func(t *testing.T, e engine) {
		got := e.script("probe hog 16; probe hog 512 || echo status $?; probe hog 16", "--memory=128m", "--memory-swap=128m")
		equal(t, "output", got.stdout, "filled\nstatus 137\nfilled")
		equal(t, "exit status", got.status, 0)
	})
}

func TestGreedyFirstProcessEndsTheContainer(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		name := e.start("--memory=128m", "--memory-swap=128m", image, "probe", "hog", "512")
		equal(t, "exit status", e.must("wait", name), "137")
	})
}

func TestTaskLimitCountsGuestTasks(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		equal(t, "children", e.must("run", "--rm", "--pids-limit=20", image, "probe", "forks"), "19 EAGAIN")
	})
}

func TestGuestSeesItsLimits(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		name := e.start("--memory=128m", "--memory-swap=128m", "--cpus=1", "--pids-limit=50", image)
		check := func(mebibytes, cpus int) {
			t.Helper()
			equal(t, "cgroup files", e.in(name, memoryLimit+"; "+cpuQuota), fmt.Sprintf("%d\n%d", mebibytes<<20, cpus*100000))
			// Under runc these two show the host.
			if !underRunc() {
				equal(t, "MemTotal and nproc", e.in(name, "awk '/MemTotal/ {print $2}' /proc/meminfo; nproc"), fmt.Sprintf("%d\n%d", mebibytes<<10, cpus))
			}
		}
		check(128, 1)
		equal(t, "the task limit", e.in(name, taskLimit), "50")
		equal(t, "exit status over the limit", e.try("exec", name, "probe", "hog", "200").status, 137)

		cpus := min(2, runtime.NumCPU())
		e.must("update", "--memory=384m", "--memory-swap=384m", fmt.Sprint("--cpus=", cpus), name)
		check(384, cpus)
		equal(t, "under the new limit", e.must("exec", name, "probe", "hog", "200"), "filled")
		if e.name == "docker" {
			e.must("update", "--pids-limit=30", name)
			equal(t, "the new task limit", e.in(name, taskLimit), "30")
			equal(t, "children", e.must("exec", name, "probe", "forks"), "28 EAGAIN")
			check(384, cpus)
		}
	})
}

func TestProcessorSet(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		equal(t, "nproc", e.script("nproc", "--cpuset-cpus=0").output(t), "1")
	})
}

func TestStats(t *testing.T) {
	long(t)
	eachEngine(t, func(t *testing.T, e engine) {
		name := e.start("--memory=256m", image, "probe", "hold", "100")
		e.awaitLog(name, "filled")
		usage := e.must("stats", "--no-stream", "--format", "{{.MemUsage}}", name)
		used, limit, _ := strings.Cut(usage, " / ")
		// Docker prints MiB, and Podman MB.
		megabytes, err := strconv.ParseFloat(strings.TrimRight(used, "MiB"), 64)
		if err != nil || megabytes < 100 || megabytes > 160 || limit != "256MiB" && limit != "268.4MB" {
			t.Errorf("memory usage is %q, want a little over 100 MiB of 256", usage)
		}
	})
}
