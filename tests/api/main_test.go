// Package api tests package sandbox as a program that imports it would use it.
package api

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/redoubt-sandbox/redoubt/sandbox"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestMain(m *testing.M) {
	sandbox.Init()
	harness.Main(m, harness.KVMWithoutCgo)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, targets ...error) {
	t.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			t.Errorf("got the error %v, want one that is %q", err, target)
		}
	}
}

func startOn(t testing.TB, r sandbox.Runtime, config sandbox.Config) *sandbox.Sandbox {
	t.Helper()
	if config.Dir == "" {
		config.Dir = t.TempDir()
	}
	box, err := r.Start(t.Context(), config)
	must(t, err)
	t.Cleanup(func() { must(t, box.Close()) })
	return box
}

func start(t testing.TB, config sandbox.Config) *sandbox.Sandbox {
	t.Helper()
	return startOn(t, sandbox.Runtime{}, config)
}

// eachPlatform runs a test in a sandbox with no rules.
func eachPlatform(t *testing.T, test func(*testing.T, *sandbox.Sandbox)) {
	for _, platform := range harness.Platforms {
		t.Run(platform, func(t *testing.T) { test(t, startOn(t, sandbox.Runtime{Platform: platform}, sandbox.Config{})) })
	}
}

func shell(ctx context.Context, box *sandbox.Sandbox, script string) *sandbox.Cmd {
	return box.Command(ctx, "sh", "-ec", script)
}

// prints runs a script that must succeed with some output.
func prints(t testing.TB, box *sandbox.Sandbox, script, want string) {
	t.Helper()
	if out, err := shell(t.Context(), box, script).CombinedOutput(); err != nil || string(out) != want {
		t.Errorf("%s: got %q and %v, want %q", script, out, err, want)
	}
}

// TestAsAnOrdinaryUser runs the tests again that need neither the go command nor root.
func TestAsAnOrdinaryUser(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, user harness.User) {
		if user.UID == os.Getuid() {
			return
		}
		dir := user.Folder(t)
		self, err := os.ReadFile("/proc/self/exe")
		must(t, err)
		must(t, harness.WriteProgram(filepath.Join(dir, "api.test"), self))
		cmd := exec.Command(filepath.Join(dir, "api.test"), "-test.skip=OrdinaryUser|Offered|Module|CommandLine|/kvm")
		cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"PATH=/usr/bin:/bin", "TMPDIR=" + dir}, user.Attributes()
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
	})
}
