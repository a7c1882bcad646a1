// Package guest runs each program in programs/ on Linux and then on every
// platform, and requires that all agree.
package guest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// hangLimit only turns a hang into a failure.
const hangLimit = 2 * time.Minute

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

// compile builds a C source as ./program in a new workspace, which it returns.
func compile(t *testing.T, source string) string {
	dir := workspace(t)
	run(t, ".", harness.Tool(t, "gcc"), "-O1", "-Wall", "-pthread", "-o", filepath.Join(dir, "program"), source)
	return dir
}

// onLinux returns the output of ./program in dir.
func onLinux(t *testing.T, dir string) string {
	output := run(t, dir, "./program")
	if output == "" {
		t.Fatal("the program printed nothing on Linux")
	}
	return output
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
