// Package surface tests what needs more than a script: the search of `redoubt minimize`,
// and the page of `redoubt surface` in a browser.
package surface

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m, harness.KVMOnRequest) }

func redoubt(t *testing.T, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), harness.Redoubt(t), args...)
	cmd.Dir = dir
	return cmd
}

func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v\n%s", cmd.Args, err, &stderr)
	}
	return string(out)
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s: -want +got:\n%s", what, diff)
	}
}

func TestMinimizeFindsEachSyscallsFate(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	harness.Compile(t, dir+"/either", "testdata/either.c", "-static", "-nostdlib", "-fno-stack-protector")
	if err := os.WriteFile(dir+"/input", []byte("hello"), 0o644); err != nil {
		t.Fatal(err)
	}
	onLinux := exec.Command("unshare", "--user", "--pid", "--fork", dir+"/either")
	onLinux.Stdin = strings.NewReader("hello")
	same(t, "the output on Linux", succeed(t, onLinux), "hello")

	out := succeed(t, redoubt(t, dir, "minimize", "--jobs=3", "--input=input", "--csv=dyn.csv", "--profile=profile.json", "--", "./either"))
	lines := strings.Split(regexp.MustCompile(`  +`).ReplaceAllString(out, "|"), "\n")
	same(t, "the table", lines[:min(len(lines), 13)], []string{
		"SYSCALL|DENIED ALONE|FAKED ALONE|TOGETHER",
		"gettid|works|works|needed once others are removed",
		"read|other output|other output|needed",
		"write|other output|other output|needed",
		"exit|-|-|needed (a fallback)",
		"dup|works|timed out|deny",
		"exit_group|works|works|deny",
		"getpid|works|works|deny",
		"umask|works|works|deny",
		"sched_yield|status 132|works|fake",
		"",
		"Used: 8|Needed, each tried alone: 2",
		"Together: 4 needed, 4 denied, 1 faked|Confirming runs: 3",
	})

	_, rules, _ := strings.Cut(out, "To repeat it:")
	again := redoubt(t, dir, slices.Concat([]string{"do"}, strings.Fields(rules), []string{"--", "./either"})...)
	again.Stdin = strings.NewReader("hello")
	same(t, "the output under the rules", succeed(t, again), "hello")

	csv, _ := os.ReadFile(dir + "/dyn.csv")
	same(t, "the used lines of the CSV", regexp.MustCompile(`(?m)^(#|\d+,Y).*`).FindAllString(string(csv), -1), []string{
		"# syscall, used, works faked, works stubbed, works both",
		"0,Y,N,N,N", "1,Y,N,N,N", "24,Y,Y,N,N", "32,Y,N,Y,N", "39,Y,N,N,Y", "95,Y,N,N,Y", "186,Y,N,N,Y", "231,Y,N,N,Y",
	})
	var profile specs.LinuxSeccomp
	text, _ := os.ReadFile(dir + "/profile.json")
	if err := json.Unmarshal(text, &profile); err != nil {
		t.Fatal(err)
	}
	same(t, "what the profile refuses by name", profile.Syscalls[len(profile.Syscalls)-1].Names, []string{"clone3", "dup", "umask"})
}

func TestCtrlCLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		args   []string
		marker string // of a process that shows that the search has come so far
	}{
		"in a trial": {[]string{"--", "sleep", "1000"}, "redoubt-sentry"},
		"in a check": {[]string{"--check", "sleep 1001 & wait", "--", "true"}, "sleep 1001"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			if err := os.WriteFile(dir+"/old.csv", []byte("kept"), 0o644); err != nil {
				t.Fatal(err)
			}
			cmd := redoubt(t, dir, append([]string{"minimize", "--jobs=2", "--csv=old.csv", "--profile=new.json"}, c.args...)...)
			cmd.Env = append(os.Environ(), "TMPDIR="+dir, "TERM=xterm")
			terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
			if err != nil {
				t.Fatal(err)
			}
			defer terminal.Close()
			var processes []int
			harness.Await(t, "two trials side by side", func() bool {
				processes = harness.Descendants(cmd.Process.Pid)
				return len(slices.DeleteFunc(slices.Clone(processes), func(pid int) bool {
					return harness.CommandLine(pid) != c.marker || c.marker == "redoubt-sentry" && len(harness.Children(pid)) == 0
				})) == 2
			})
			fmt.Fprint(terminal, "\x03")
			shown, _ := io.ReadAll(terminal) // It ends in EIO.
			_ = cmd.Wait()
			same(t, "exit status", cmd.ProcessState.ExitCode(), 128+int(unix.SIGINT))
			if text := string(shown); !strings.Contains(text, "] 0/3 running it unchanged") || !strings.HasSuffix(text, "\r\x1b[Kredoubt: interrupted by SIGINT\r\n") {
				t.Errorf("the terminal showed %q", text)
			}
			harness.Await(t, "the end of every process", func() bool { return !slices.ContainsFunc(processes, harness.Running) })
			files, _ := filepath.Glob(dir + "/*")
			old, _ := os.ReadFile(dir + "/old.csv")
			same(t, "files, and the old one's text", append(files, string(old)), []string{dir + "/old.csv", "kept"})
		})
	}
}
