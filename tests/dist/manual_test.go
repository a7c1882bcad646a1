package dist

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestManShowsThePages(t *testing.T) {
	folder := t.TempDir()
	run(t, in(folder, nil, harness.Redoubt(t), "__manual", "."))
	pages, _ := filepath.Glob(folder + "/*.1")
	if complaints := run(t, in(folder, nil, append([]string{"sh", "-c", `"$0" -man -ww -z "$@" 2>&1`, harness.Tool(t, "groff")}, pages...)...)); complaints != "" {
		t.Error(complaints)
	}
	for page, texts := range map[string][]string{
		"redoubt.1":              {"redoubt do -- uname -a", "redoubt-do(1)", "--platform name", "EXIT STATUS"},
		"redoubt-do.1":           {"redoubt do [flags] [--] PROGRAM [ARGUMENT...]", "--allow-host host[:port]", "*.name"},
		"redoubt-surface.1":      {"python3 -c 'print(1)'", "-o, --output file", "(default: table)"},
		"redoubt-minimize.1":     {"set' \\\n"},
		"redoubt-policy-check.1": {"~/.config/redoubt/agent.toml"},
	} {
		shown := run(t, in(folder, []string{"LC_ALL=C.UTF-8", "MANWIDTH=200", "MANOPT="}, harness.Tool(t, "man"), "--local-file", page))
		for _, text := range texts {
			if !strings.Contains(shown, text) {
				t.Errorf("%s lacks %q:\n%s", page, text, shown)
			}
		}
	}
}
