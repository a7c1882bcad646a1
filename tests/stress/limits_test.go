package stress

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// Each limit is filled in a sandbox of its own. None depends on the platform.
func TestEachLimitGivesItsError(t *testing.T) {
	const source = "testdata/limits.c"
	text, err := os.ReadFile(source)
	harness.Check(t, err)
	dir, redoubt := compile(t, source), harness.Redoubt(t)
	for _, match := range regexp.MustCompile(`(?m)^TEST\((\w+)\)`).FindAllStringSubmatch(string(text), -1) {
		name := match[1]
		t.Run(name, func(t *testing.T) {
			if strings.HasPrefix(name, "long_") && !*long {
				t.Skip("it needs -long")
			}
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 5*hangLimit)
			defer cancel()
			cmd := exec.CommandContext(ctx, redoubt, "do", "--", "./program", name)
			cmd.Dir = dir
			if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), "warning") {
				t.Errorf("%v\n%s", err, out)
			}
		})
	}
}
