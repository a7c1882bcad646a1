package stress

import (
	"os/exec"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestTheSentryBoundsWhatLinuxDoesNot(t *testing.T) {
	cmd := exec.Command(harness.Redoubt(t), "do", "--", "./program")
	cmd.Dir = compile(t, "testdata/limits.c")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
