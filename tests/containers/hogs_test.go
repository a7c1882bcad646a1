package containers

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// compile builds testdata/NAME.c, and returns its path.
func (r runtime) compile(name string) string {
	r.Helper()
	program := filepath.Join(r.folder(), name)
	harness.Compile(r, program, "testdata/"+name+".c")
	return program
}

func TestHogsStayWithinTheirLimits(t *testing.T) {
	const tasks, mebibytes, descriptors = 40, 192, 3000
	alone(t, func(r runtime) {
		hog := r.compile("hog")
		for _, kind := range []string{"forks", "memory", "descriptors"} {
			c := r.describe().confined(specs.LinuxResources{Memory: memory(mebibytes), Pids: &specs.LinuxPids{Limit: tasks}}).bind(hog, "/hog", "ro")
			c.spec.Process.Args = []string{"/hog", kind}
			c.spec.Process.Rlimits = []specs.POSIXRlimit{{Type: "RLIMIT_NOFILE", Hard: descriptors, Soft: descriptors}}
			c.write()
			output, wait := c.begin("run", "--bundle", c.bundle, c.id)
			want := map[string]string{"forks": "EAGAIN", "memory": "killed by signal 9", "descriptors": fmt.Sprint("EMFILE after ", descriptors-1)}[kind]
			r.eventually("the hog of "+kind+" says "+want, func() bool { return strings.Contains(output(), want) })

			var guests []int
			r.must(json.Unmarshal([]byte(c.do("ps", "--format=json", c.id)), &guests))
			// A stub outlives its process for a moment, and a few are made ahead.
			if host := len(r.processes()); len(guests) > tasks || host > 3*tasks {
				r.Errorf("the hog of %s has %d processes, and %d on the host", kind, len(guests), host)
			}
			sentry := harness.Child(r.T, c.state().Pid, "redoubt-sentry")
			if groups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", sentry)); !strings.Contains(string(groups), c.id) {
				r.Errorf("the Sentry is outside the container's cgroup:\n%s", groups)
			}
			// Unlike SIGKILL, this takes a Sentry that still answers.
			c.do("kill", c.id, "TERM")
			r.same("the end of the hog of "+kind, fmt.Sprint(wait()), "exit status 15")
			r.leavesNothing()
		}
	})
}
