package api

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// buildModule builds testdata/thousand as a module of its own, outside the checkout.
func buildModule(t *testing.T) (program string) {
	dir := t.TempDir()
	checkout, err := filepath.Abs("../..")
	must(t, err)
	must(t, os.CopyFS(dir, os.DirFS("testdata/thousand")))
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile(filepath.Join(checkout, name))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, name), text, 0o644))
	}
	const redoubt = "github.com/redoubt-sandbox/redoubt"
	for _, args := range [][]string{
		{"mod", "edit", "-module=example.com/thousand", "-require=" + redoubt + "@v0.0.0", "-replace=" + redoubt + "=" + checkout},
		{"build", "-buildvcs=false", "."},
	} {
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOPROXY=off")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("go %v: %v\n%s", args, err, out)
		}
	}
	return filepath.Join(dir, "thousand")
}

// holdings are what a sandbox has on the host. Only root can count its descriptors.
type holdings struct{ SentryFiles, GoferFiles, Goroutines, Stubs, Guests int }

func (h holdings) within(limit holdings) bool {
	// How many stubs are made ahead, and how many workers wait, depends on the moment.
	const slack = 16
	return h.SentryFiles <= limit.SentryFiles+slack && h.GoferFiles <= limit.GoferFiles+slack &&
		h.Goroutines <= limit.Goroutines+slack && h.Stubs <= limit.Stubs+slack && h.Guests == 1
}

func TestAnotherModule(t *testing.T) {
	program, state := buildModule(t), t.TempDir()

	t.Run("is told to call Init", func(t *testing.T) {
		cmd := exec.Command(program, state)
		cmd.Env = append(os.Environ(), "FORGET_INIT=1")
		if out, err := cmd.CombinedOutput(); err == nil || !bytes.Contains(out, []byte("sandbox.Init")) {
			t.Errorf("got %v and %q", err, out)
		}
	})

	t.Run("runs a thousand commands with no leak", func(t *testing.T) {
		var log bytes.Buffer
		cmd := exec.CommandContext(t.Context(), program, state)
		cmd.Dir, cmd.Stderr = t.TempDir(), &log
		in, err := cmd.StdinPipe()
		must(t, err)
		out, err := cmd.StdoutPipe()
		must(t, err)
		must(t, cmd.Start())
		var warm holdings
		for batch, lines := 0, bufio.NewScanner(out); lines.Scan(); batch++ {
			now := measure(t, cmd.Process.Pid, state)
			for start := time.Now(); batch > 0 && !now.within(warm); now = measure(t, cmd.Process.Pid, state) {
				if time.Since(start) > 30*time.Second {
					t.Fatalf("the sandbox has %+v, and it had %+v", now, warm)
				}
			}
			t.Logf("%s: %+v", lines.Text(), now)
			warm = now
			fmt.Fprintln(in)
		}
		err = cmd.Wait()
		t.Log(&log)
		must(t, err)
	})
}

func measure(t *testing.T, parent int, state string) holdings {
	files := func(pid int) int {
		open, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		return len(open)
	}
	count := func(word string, args ...string) int {
		out, err := exec.Command(harness.Redoubt(t), append([]string{"--root", state}, args...)...).Output()
		must(t, err)
		return strings.Count(string(out), word)
	}
	sentry := harness.Child(t, parent, "redoubt-sentry")
	return holdings{
		SentryFiles: files(sentry), GoferFiles: files(harness.Child(t, parent, "redoubt-gofer")), Stubs: len(harness.Children(sentry)),
		Goroutines: count("goroutine ", "debug", "--stacks", "thousand"), Guests: count("\n", "ps", "thousand") - 1,
	}
}
