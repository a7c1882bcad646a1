package containers

import (
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func (c *container) limit(resources specs.LinuxResources) *container {
	c.spec.Linux.Resources = &resources
	return c.mount("cgroup", "cgroup", "/sys/fs/cgroup", "ro")
}

func memory(mebibytes int64) *specs.LinuxMemory {
	return &specs.LinuxMemory{Limit: new(mebibytes << 20), Swap: new(mebibytes << 20)}
}

func TestTheTaskLimitCountsGuestTasks(t *testing.T) {
	everywhere(t, func(r runtime) {
		c := r.describe().limit(specs.LinuxResources{Pids: &specs.LinuxPids{Limit: 20}}).start()
		// The first process and the shell are the other two.
		output, err := r.try("exec", c.id, "sh", "-c", "for i in $(seq 30); do sleep 600 >/dev/null 2>&1 & echo $i; done")
		if err == nil || !strings.Contains(output, "\n18\n") || strings.Contains(output, "\n19\n") {
			r.Errorf("the shell should fail at its 19th child; got %v\n%s", err, output)
		}
	})
}

func TestTheGuestSeesItsLimits(t *testing.T) {
	onEachPlatform(t, func(r runtime) {
		c := r.describe().limit(specs.LinuxResources{
			Memory: memory(256), Pids: &specs.LinuxPids{Limit: 50},
			CPU: &specs.LinuxCPU{Quota: new(int64(90_000)), Period: new(uint64(100_000)), Shares: new(uint64(1024))},
		}).start()
		const survey = "cd /sys/fs/cgroup; cat /proc/self/cgroup memory.max memory.swap.max cpu.max cpu.weight pids.max pids.current;" +
			"nproc; /tool sysinfo; grep MemTotal /proc/meminfo | tr -dc 0-9"
		r.same("the limits", c.sh(survey), "0::/\n268435456\n0\n90000 100000\n100\n50\n3\n1\n268435456\n262144")
		r.do("update", "--memory=536870912", "--memory-swap=536870912", "--pids-limit=-1", "--cpu-quota=80000", c.id)
		r.same("the new limits", c.sh(survey), "0::/\n536870912\n0\n80000 100000\n100\nmax\n3\n1\n536870912\n524288")
		r.same("the type of the mount", c.sh("stat -fc %T /sys/fs/cgroup; grep -c ' - cgroup2 ' /proc/self/mountinfo"), "cgroup2fs\n1")
	})
}

func TestTheGreedyProcessDies(t *testing.T) {
	everywhere(t, func(r runtime) {
		first := r.describe().limit(specs.LinuxResources{Memory: memory(256)}).start()
		member := r.describe().limit(specs.LinuxResources{Memory: memory(64)}).beside(first).start()
		r.same("the status over a member's limit", member.sh("exec 2>/dev/null; /tool eat 128; echo $?"), "137")
		r.same("the status over the sandbox's", first.sh("exec 2>/dev/null; /tool eat 512; echo $?"), "137")
		r.same("the containers", string(first.state().Status+" "+member.state().Status), "running running")
	})
}

func TestFilesInMemoryCannotStarveTheSandbox(t *testing.T) {
	onEachPlatform(t, func(r runtime) {
		c := r.describe().limit(specs.LinuxResources{Memory: memory(128)}).start()
		for _, file := range []string{"/tmp/big", "/big"} {
			output := c.sh("head -c 300000000 /dev/zero > " + file + "; du -m " + file + "; rm " + file)
			if !strings.Contains(output, "No space left on device") || !strings.Contains(output, "\n9") {
				r.Errorf("writing %s should fail after more than 90 MiB; got\n%s", file, output)
			}
		}
	}, "--overlay2=root:memory")
}
