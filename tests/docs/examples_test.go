package docs

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

var (
	slow       = flag.Bool("slow", false, "run the blocks that are marked slow or checkout too")
	buildCache = flag.String("build-cache", "", "keep the reader's Go build cache in this `folder`, in place of a new one")
)

func TestMain(m *testing.M) {
	if os.Args[0] == machineName {
		runMachine()
	}
	harness.Main(m, harness.KVMOnRequest)
}

// TestExamples gives each page a new machine, and types its blocks in order into one shell.
func TestExamples(t *testing.T) {
	if *buildCache == "" {
		*buildCache = t.TempDir()
		t.Cleanup(func() { *buildCache = "" })
	}
	for _, p := range pages(t) {
		blocks := slices.DeleteFunc(p.blocks, func(b block) bool { return !b.runs() || b.marks.slow && !*slow })
		if len(blocks) == 0 {
			continue
		}
		t.Run(strings.TrimPrefix(p.path, "docs/"), func(t *testing.T) {
			t.Parallel()
			m := startMachine(t, blocks...)
			for _, b := range blocks {
				t.Run(strings.TrimPrefix(b.where, p.path+":"), func(t *testing.T) {
					if err := follow(t, m, b); err != nil {
						t.Errorf("%s: %v", b.where, err)
					}
				})
			}
		})
	}
}

// follow stops at the first command that does not do what the page says.
func follow(t *testing.T, m *machine, b block) error {
	for _, need := range b.marks.needs {
		if _, status, err := m.run(fmt.Sprintf("[ -e %s ] || command -v %[1]s", need)); err != nil {
			return err
		} else if status != 0 {
			harness.Lacking(t, b.where+" needs "+need)
		}
	}
	var steps []step
	if b.marks.checkout {
		steps = append(steps, step{command: "enter-checkout"})
	}
	for _, command := range b.marks.given {
		steps = append(steps, step{command: command})
	}
	own, err := b.steps()
	if err != nil {
		return err
	}
	if steps = append(steps, own...); b.marks.checkout {
		steps = append(steps, step{command: "cd /srv/app"})
	}
	for _, s := range steps {
		start := time.Now()
		output, status, err := m.run(s.command)
		transcript := fmt.Sprintf("\n$ %s\n%s", strings.TrimSpace(s.command), output)
		switch {
		case err != nil:
			return fmt.Errorf("%w%s", err, transcript)
		case status != s.status:
			return fmt.Errorf("status %d, want %d%s", status, s.status, transcript)
		case s.shown && !matches(s.output, output):
			return fmt.Errorf("wrong output%s--- the page shows:\n%s", transcript, s.output)
		}
		t.Log(time.Since(start).Round(time.Millisecond), transcript)
	}
	return nil
}

func TestWrongExamplesFail(t *testing.T) {
	m := startMachine(t)
	for source, want := range map[string]string{
		"```sh\nfalse && true\ntrue\n```\n":               "status 1, want 0",
		"```sh\nfalse | cat\n```\n":                       "status 1, want 0",
		"<!-- test: status 3 -->\n```sh\ntrue\n```\n":     "status 0, want 3",
		"```console\n$ echo one >&2\ntwo\n```\n":          "wrong output",
		"<!-- test: pipe grep b -->\n```c\na\n```\n":      "status 1, want 0",
		"```toml\nallow-hosts = []\n```\n":                "status 128, want 0",
		"```sh\ntouch /usr/bin/new\n```\n":                "Permission denied",
		"```sh\ngetent hosts unlisted.example.com\n```\n": "status 2, want 0",
	} {
		if err := follow(t, m, parse("page.md", []byte(source)).blocks[0]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", source, err, want)
		}
	}
}
