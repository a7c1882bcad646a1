// Package guest runs each program in programs/ on Linux and then on every
// platform, and requires that all agree.
package guest

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestMain(m *testing.M) {
	flag.DurationVar(&hangLimit, "patience", hangLimit, "how long a command may take")
	harness.Main(m, harness.KVMAlways)
}

// hangLimit only turns a hang into a failure.
var hangLimit = 2 * time.Minute

// run returns the standard output of a command that must succeed.
func run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), hangLimit)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, &stdout, &stderr, time.Second
	if err := cmd.Run(); err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(command, " "), err, &stdout, &stderr)
	}
	return stdout.String()
}

// kept saves the second half of `make test` from compiling each program and asking Linux again. A
// guest in QEMU needs it, since its Linux is older than the one that Redoubt follows.
var kept = flag.String("kept", os.Getenv("REDOUBT_TEST_KEPT"), "a `folder` that keeps each program and its output on Linux, from the first run that has it for later ones")

// keeping has a *sync.Mutex for each file in that folder.
var keeping sync.Map

// keep makes the file at path by calling produce, unless one with that suffix is kept for
// the program. The last part of a test's name says which program it is about.
func keep(t *testing.T, suffix, path string, produce func()) {
	t.Helper()
	if *kept == "" {
		produce()
		return
	}
	from, to := filepath.Join(*kept, filepath.Base(t.Name())+suffix), path
	mu, _ := keeping.LoadOrStore(from, new(sync.Mutex))
	mu.(*sync.Mutex).Lock()
	defer mu.(*sync.Mutex).Unlock()
	if _, err := os.Stat(from); err != nil {
		produce()
		from, to = to, from
	}
	harness.Check(t, os.MkdirAll(*kept, 0o755))
	harness.Check(t, harness.CopyProgram(to, from))
}

// build runs a compiler, whose last argument is its source, to make ./program in a new workspace, which it returns.
func build(t *testing.T, command ...string) string {
	dir, last := workspace(t), len(command)-1
	program := filepath.Join(dir, "program")
	keep(t, "", program, func() {
		run(t, ".", slices.Concat([]string{harness.Tool(t, command[0])}, command[1:last], []string{"-o", program, command[last]})...)
	})
	return dir
}

// compile is build for a C source.
func compile(t *testing.T, source string) string {
	return build(t, "gcc", "-O1", "-Wall", "-pthread", source)
}

// onLinux returns the output of ./program in dir.
func onLinux(t *testing.T, dir string) string {
	path := filepath.Join(t.TempDir(), "output")
	keep(t, ".output", path, func() {
		if err := os.WriteFile(path, []byte(run(t, dir, "./program")), 0o644); err != nil {
			t.Fatal(err)
		}
	})
	output, err := os.ReadFile(path)
	if len(output) == 0 {
		t.Fatalf("the program printed nothing on Linux (%v)", err)
	}
	return string(output)
}

// agree runs ./program in dir on Linux, and then on each platform.
func agree(t *testing.T, dir string) {
	want := onLinux(t, dir)
	for _, platform := range harness.Platforms {
		t.Run(platform, func(t *testing.T) {
			got := run(t, dir, harness.Redoubt(t), "--platform="+platform, "do", "--", "./program")
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("output (-Linux +Redoubt):\n%s", diff)
			}
		})
	}
}

// workspace returns a folder that a program can still reach after it has
// changed its user.
func workspace(t *testing.T) string {
	dir := t.TempDir()
	for _, d := range []string{dir, filepath.Dir(dir)} {
		if err := os.Chmod(d, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestPrograms(t *testing.T) {
	t.Parallel()
	sources, err := filepath.Glob("programs/*.c")
	if err != nil || len(sources) == 0 {
		t.Fatalf("no guest programs: %v", err)
	}
	for _, source := range sources {
		t.Run(strings.TrimSuffix(filepath.Base(source), ".c"), func(t *testing.T) {
			t.Parallel()
			agree(t, compile(t, source))
		})
	}
}
