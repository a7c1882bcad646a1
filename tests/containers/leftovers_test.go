package containers

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

var long = flag.Bool("long", false, "run each test at its full size")

// size chooses between the short form of a test and the long one.
func size(short, full int) int {
	if *long {
		return full
	}
	return short
}

// alone runs a test on each platform while no other of this package runs, and with a copy of the
// binary, so that its cgroups and processes can be told apart. Each run must leave nothing behind.
func alone(t *testing.T, test func(runtime), flags ...string) {
	eachPlatform(t, func(r runtime) {
		r.command[0] = filepath.Join(r.folder(), "redoubt")
		r.must(harness.CopyProgram(r.command[0], harness.Redoubt(r)))
		test(r)
		r.leavesNothing()
	}, flags...)
}

// processes returns the name of each host process that runs r's binary, stubs too.
func (r runtime) processes() map[int]string {
	ours, err := os.Stat(r.command[0])
	r.must(err)
	found := map[int]string{}
	for _, pid := range harness.Processes(func(pid int) bool {
		theirs, err := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
		return err == nil && os.SameFile(ours, theirs)
	}) {
		found[pid], _, _ = strings.Cut(harness.CommandLine(pid), " ")
	}
	return found
}

// leftovers lists r's processes, mounts, cgroups and state.
func (r runtime) leftovers() (left []string) {
	for pid, name := range r.processes() {
		left = append(left, fmt.Sprintf("process %d (%s)", pid, name))
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	r.must(err)
	for line := range strings.Lines(string(mounts)) {
		if strings.Contains(line, filepath.Dir(filepath.Dir(r.command[0]))) {
			left = append(left, "mount "+line)
		}
	}
	group := fmt.Sprintf("redoubt-test-%d-*", os.Getpid())
	state := strings.TrimPrefix(r.command[1], "--root=")
	for _, pattern := range []string{state + "/*", "/sys/fs/cgroup/" + group, "/sys/fs/cgroup/*/" + group} {
		paths, _ := filepath.Glob(pattern)
		left = append(left, paths...)
	}
	return left
}

func (r runtime) leavesNothing() {
	r.Helper()
	for start := time.Now(); r.leftovers() != nil; time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > patience() {
			r.Fatalf("left behind:\n%s", strings.Join(r.leftovers(), "\n"))
		}
	}
}
