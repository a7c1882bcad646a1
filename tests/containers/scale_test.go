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

// hold runs testdata/hold.c, and returns its time and the Sentry's peak memory in bytes.
func (r runtime) hold(program, kind string, n int, tree string) (time.Duration, int) {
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
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", harness.Child(r.T, c.state().Pid, "redoubt-sentry")))
	r.must(err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	kibibytes, err := strconv.Atoi(strings.Fields(peak)[0])
	r.must(err)
	c.do("kill", c.id, "KILL")
	r.same("the end", fmt.Sprint(wait()), "exit status 137")
	return time.Duration(nanoseconds), kibibytes << 10
}

// The times are only logged, as they depend on the machine's load.
func TestMemoryGrowsNoFasterThanTheWork(t *testing.T) {
	for kind, n := range map[string]int{"threads": size(300, 10_000), "connections": size(500, 10_000), "files": size(3000, 1_000_000)} {
		t.Run(kind, func(t *testing.T) {
			r := redoubt(t)
			program, trees := r.compile("hold"), []string{r.folder(), r.folder()}
			if kind == "files" {
				trees = []string{r.tree(n / 10), r.tree(n)}
			}
			alone(t, func(r runtime) {
				fewTime, few := r.hold(program, kind, n/10, trees[0])
				allTime, all := r.hold(program, kind, n, trees[1])
				r.Logf("%d %s: %v each, %d MiB; %d: %v each, %d MiB", n/10, kind, fewTime*10/time.Duration(n), few>>20, n, allTime/time.Duration(n), all>>20)
				// Files that are not open cost nothing once the caches are full.
				if growth := map[bool]int{true: 3, false: 10}[kind == "files"]; all > growth*few {
					r.Errorf("the Sentry grew more than %d times", growth)
				}
			})
		})
	}
}
