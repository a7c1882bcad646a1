package stress

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// hangLimit only turns a hang into a failure.
const hangLimit = 2 * time.Minute

// A guest is ./program under `redoubt do`, so with no network and no writable host
// path. It answers each line of its input with a line.
type guest struct {
	t       *testing.T
	cmd     *exec.Cmd
	input   io.WriteCloser
	answers chan string
	log     string // the path of the Sentry's log and the program's standard error

	losesStubs bool // it is expected to, so the log may say so
}

func startGuest(t *testing.T, dir, platform string, flags ...string) *guest {
	t.Helper()
	g := &guest{t: t, answers: make(chan string, 1), log: filepath.Join(t.TempDir(), "log")}
	log, err := os.OpenFile(g.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	harness.Check(t, err)
	defer log.Close()
	g.cmd = exec.Command(harness.Redoubt(t), append(flags, "--platform="+platform, "do", "--", "./program")...)
	g.cmd.Dir, g.cmd.Stderr = dir, log
	g.input, err = g.cmd.StdinPipe()
	harness.Check(t, err)
	output, err := g.cmd.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, g.cmd.Start())
	t.Cleanup(func() {
		_ = g.cmd.Process.Kill()
		_ = g.cmd.Wait()
	})
	go func() {
		defer close(g.answers)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			g.answers <- lines.Text()
		}
	}()
	return g
}

func (g *guest) sentry() int { return harness.Child(g.t, g.cmd.Process.Pid, "redoubt-sentry") }

func (g *guest) logged() string {
	text, err := os.ReadFile(g.log)
	harness.Check(g.t, err)
	if g.losesStubs {
		return lostStub.ReplaceAllString(string(text), "")
	}
	return string(text)
}

var lostStub = regexp.MustCompile(`.*: the stub of process \d+ has died: .*\n`)

// ask fails if the sandbox ends or hangs, or anything is logged. The Sentry survives
// a panic in a handler, and an error that is no errno, but it logs both.
func (g *guest) ask(question string) string {
	g.t.Helper()
	fmt.Fprintln(g.input, question)
	select {
	case answer, alive := <-g.answers:
		if !alive {
			g.t.Fatalf("%s: the sandbox ended (%v):\n%s", question, g.cmd.Wait(), g.logged())
		} else if log := g.logged(); log != "" {
			g.t.Fatalf("%s: the log is not empty:\n%s", question, log)
		}
		return answer
	case <-time.After(hangLimit):
		g.t.Fatalf("%s: no answer in %v. The Sentry's goroutines:\n%s", question, hangLimit, g.abort())
		return ""
	}
}

func (g *guest) expectOK(question string) {
	g.t.Helper()
	if answer := g.ask(question); answer != "ok" {
		g.t.Fatalf("%s: the answer is %q", question, answer)
	}
}

// abort has the Sentry print its goroutines and end, and returns the log.
func (g *guest) abort() string {
	harness.Check(g.t, unix.Kill(g.sentry(), unix.SIGQUIT))
	stop := time.AfterFunc(hangLimit, func() { _ = g.cmd.Process.Kill() })
	defer stop.Stop()
	_ = g.cmd.Wait()
	return g.logged()
}

// A footprint is what the Sentry holds on the host.
type footprint struct{ memoryKiB, descriptors, mappings, threads, stubs int }

func (g *guest) footprint() (f footprint) {
	sentry := g.sentry()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", sentry))
	harness.Check(g.t, err)
	field := func(name string) (value int) {
		_, rest, _ := strings.Cut(string(status), "\n"+name+":")
		_, err := fmt.Sscan(rest, &value)
		harness.Check(g.t, err)
		return value
	}
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", sentry))
	harness.Check(g.t, err)
	mappings, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", sentry))
	harness.Check(g.t, err)
	return footprint{
		memoryKiB: field("RssAnon") + field("VmSwap"), threads: field("Threads"), descriptors: len(descriptors),
		mappings: strings.Count(string(mappings), "\n"), stubs: len(harness.Children(sentry)),
	}
}

// least returns the lowest of each figure, which leaves out what was about to be freed.
func least(samples []footprint) footprint {
	low := samples[0]
	for _, s := range samples {
		low = footprint{
			min(low.memoryKiB, s.memoryKiB), min(low.descriptors, s.descriptors), min(low.mappings, s.mappings),
			min(low.threads, s.threads), min(low.stubs, s.stubs),
		}
	}
	return low
}

// outgrows allows for caches, pools and the garbage collector's slack.
func (f footprint) outgrows(base footprint) bool {
	return f.memoryKiB > base.memoryKiB+32<<10 || f.descriptors > base.descriptors+16 || f.mappings > base.mappings+32 ||
		f.threads > base.threads+32 || f.stubs > base.stubs+2
}
