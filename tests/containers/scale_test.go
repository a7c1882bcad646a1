package containers

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestManySandboxesRunAtOnce(t *testing.T) {
	alone(t, func(r runtime) {
		var all []*container
		for i := range size(6, 200) {
			c := r.describe().start()
			c.sh(fmt.Sprintf("echo %d > /tmp/number", i))
			all = append(all, c)
		}
		for i, c := range all {
			r.same("a sandbox's own file", c.sh("cat /tmp/number"), strconv.Itoa(i))
		}
		for _, c := range all {
			c.do("delete", "--force", c.id)
		}
	})
}

func TestSandboxesInARowLeakNothing(t *testing.T) {
	alone(t, func(r runtime) {
		c := r.describe().confined(specs.LinuxResources{Memory: memory(256)})
		c.spec.Process.Args = []string{"echo", "ran"}
		c.write()
		for range size(6, 2000) {
			r.same("the output", c.do("run", "--bundle", c.bundle, c.id), "ran")
		}
	})
}

// tree makes n empty files, a thousand to a folder.
func (r runtime) tree(n int) string {
	top := r.folder()
	for i := range n {
		folder := filepath.Join(top, strconv.Itoa(i/1000))
		if i%1000 == 0 {
			r.must(os.Mkdir(folder, 0o755))
		}
		r.must(os.WriteFile(filepath.Join(folder, strconv.Itoa(i)), nil, 0o644))
	}
	return top
}

// A cost is what some work took.
type cost struct {
	elapsed   time.Duration
	processor time.Duration // the Sentry's
	peak      int           // its memory, in bytes
}

// processorTime is what a process has used, in all its threads.
func (r runtime) processorTime(pid int) time.Duration {
	const whileScheduled = 2
	var used unix.Timespec
	r.must(unix.ClockGettime(int32(^pid<<3|whileScheduled), &used))
	return time.Duration(used.Nano())
}

// hold runs testdata/hold.c.
func (r runtime) hold(program, kind string, n int, tree string) cost {
	c := r.describe().bind(program, "/hold", "ro").bind(tree, "/tree", "ro")
	c.spec.Process.Args = []string{"/hold", kind, strconv.Itoa(n)}
	c.spec.Process.Rlimits = []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Hard: 1 << 16, Soft: 1 << 16}}
	c.write()
	output, wait := c.begin("run", "--bundle", c.bundle, c.id)
	r.eventually("the guest has its "+kind, func() bool { return output() != "" })
	nanoseconds, err := strconv.Atoi(output())
	if err != nil {
		r.Fatalf("%d %s: %s", n, kind, output())
	}
	sentry := harness.Child(r.T, c.state().Pid, "redoubt-sentry")
	processor := r.processorTime(sentry)
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", sentry))
	r.must(err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	kibibytes, err := strconv.Atoi(strings.Fields(peak)[0])
	r.must(err)
	c.do("kill", c.id, "KILL")
	r.same("the end", fmt.Sprint(wait()), "exit status 137")
	return cost{time.Duration(nanoseconds), processor, kibibytes << 10}
}

// The elapsed times are only logged, as they depend on the machine's load.
func TestCostGrowsNoFasterThanTheWork(t *testing.T) {
	for kind, n := range map[string]int{"threads": size(300, 10_000), "connections": size(500, 10_000), "files": size(3000, 1_000_000)} {
		t.Run(kind, func(t *testing.T) {
			r := redoubt(t)
			program, trees := r.compile("hold"), []string{r.folder(), r.folder()}
			if kind == "files" {
				trees = []string{r.tree(n / 10), r.tree(n)}
			}
			alone(t, func(r runtime) {
				few, all := r.hold(program, kind, n/10, trees[0]), r.hold(program, kind, n, trees[1])
				r.Logf("%d %s: %v each, %d MiB; %d: %v each, %d MiB", n/10, kind, few.elapsed*10/time.Duration(n), few.peak>>20, n, all.elapsed/time.Duration(n), all.peak>>20)
				// Ten times is linear, and a hundred quadratic. The margin is for caches and for spinning.
				if r.Logf("processor time: %v; %v", few.processor, all.processor); all.processor > 50*few.processor {
					r.Error("the Sentry's processor time grew more than 50 times")
				}
				// Files that are not open cost nothing once the caches are full.
				if growth := map[bool]int{true: 3, false: 10}[kind == "files"]; all.peak > growth*few.peak {
					r.Errorf("the Sentry grew more than %d times", growth)
				}
			})
		})
	}
}
