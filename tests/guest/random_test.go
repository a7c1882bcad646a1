package guest

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// The Sentry survives a panic in a handler, and an error that is no errno, but
// it logs both. This program never runs on the host.
func TestRandomSyscallsLeaveTheSentryWhole(t *testing.T) {
	dir := workspace(t)
	run(t, ".", harness.Tool(t, "gcc"), "-O1", "-Wall", "-pthread", "-o", filepath.Join(dir, "random"), "testdata/random.c")
	for _, platform := range harness.Platforms {
		t.Run(platform, func(t *testing.T) {
			log := filepath.Join(t.TempDir(), "log")
			out := run(t, dir, harness.Redoubt(t), "--platform="+platform, "--debug-log", log, "do", "--", "./random", "1", "24")
			if made, err := strconv.Atoi(strings.TrimSpace(out)); err != nil || made == 0 {
				t.Errorf("the program printed %q, want how many calls it made", out)
			}
			if text, err := os.ReadFile(log); err != nil || len(text) > 0 {
				t.Errorf("the log is not empty (%v):\n%s", err, text)
			}
		})
	}
}

func TestTheSentryBoundsWhatLinuxDoesNot(t *testing.T) {
	run(t, compile(t, "testdata/limits.c"), harness.Redoubt(t), "do", "--", "./program")
}
