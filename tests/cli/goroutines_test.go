package cli

import (
	"context"
	"os/exec"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestBusyGoroutinesArePreempted(t *testing.T) {
	t.Parallel()
	binary, dir := harness.Redoubt(t), t.TempDir()
	if out, err := exec.Command("go", "build", "-o", dir, "./testdata/busy").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, platform := range harness.Platforms {
		t.Run(platform, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), harness.HangLimit)
			defer cancel()
			cmd := exec.CommandContext(ctx, binary, "--platform="+platform, "do", "--", "./busy")
			cmd.Dir = dir
			if out, err := cmd.CombinedOutput(); err != nil || string(out) != "100 goroutines finished\n" {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
}
