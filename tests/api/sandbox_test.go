package api

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/redoubt-sandbox/redoubt/sandbox"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func wantEnded(t *testing.T, box *sandbox.Sandbox, reasons ...error) {
	t.Helper()
	wantError(t, box.Command(t.Context(), "true").Run(), reasons...)
	_, err := box.ReadFile("/etc/hosts")
	wantError(t, err, reasons...)
}

func TestCloseEndsCommands(t *testing.T) {
	eachPlatform(t, func(t *testing.T, box *sandbox.Sandbox) {
		cmd := shell(t.Context(), box, "trap '' TERM; echo; sleep 1000")
		converse(t, cmd)
		must(t, box.Close())
		wantError(t, cmd.Wait(), sandbox.ErrClosed)
		must(t, box.Wait())
		wantEnded(t, box, sandbox.ErrClosed)
		if left := harness.Children(os.Getpid()); len(left) > 0 {
			t.Errorf("processes %v are left", left)
		}
	})
}

func TestTimeoutEndsTheSandbox(t *testing.T) {
	box := start(t, sandbox.Config{Policy: sandbox.Policy{Timeout: 100 * time.Millisecond}})
	wantError(t, box.Command(t.Context(), "sleep", "1000").Run(), sandbox.ErrClosed, sandbox.ErrTimedOut)
	wantError(t, box.Wait(), sandbox.ErrClosed, sandbox.ErrTimedOut)
	wantEnded(t, box, sandbox.ErrClosed, sandbox.ErrTimedOut)
}

func TestKilledParts(t *testing.T) {
	for _, part := range []string{"redoubt-sentry", "redoubt-gofer"} {
		box := startOn(t, sandbox.Runtime{DebugLog: os.DevNull}, sandbox.Config{})
		must(t, syscall.Kill(harness.Child(t, os.Getpid(), part), syscall.SIGKILL))
		wantError(t, box.Wait(), sandbox.ErrClosed)
		wantEnded(t, box, sandbox.ErrClosed)
	}
}

func TestLimitsHoldForCommands(t *testing.T) {
	var told bytes.Buffer
	box := start(t, sandbox.Config{Policy: sandbox.Policy{PIDs: 4, Memory: 128 << 20}, Messages: &told})
	if box.Command(t.Context(), "tail", "/dev/zero").Run() == nil {
		t.Error("a command had all the memory that it wanted")
	}
	must(t, box.Command(t.Context(), "true").Run())
	if shell(t.Context(), box, "sleep 1000 & sleep 1000 & sleep 1000 &").Run() == nil {
		t.Error("a command had all the processes that it wanted")
	}
	must(t, box.Close())
	if !strings.Contains(told.String(), "--pids") {
		t.Errorf("the messages are %q", &told)
	}
}

func TestFailedStartsLeaveNothing(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	r, dir := sandbox.Runtime{StateDir: t.TempDir()}, t.TempDir()
	startOn(t, r, sandbox.Config{Dir: dir, Name: "taken", Workspace: "taken"})
	before := len(harness.Children(os.Getpid()))
	for _, c := range []struct {
		config sandbox.Config
		want   error
	}{
		{sandbox.Config{Policy: sandbox.Policy{AllowHost: []string{"a b"}}}, sandbox.ErrPolicy},
		{sandbox.Config{Policy: sandbox.Policy{Memory: -1}}, sandbox.ErrPolicy},
		{sandbox.Config{Policy: sandbox.Policy{Files: []string{dir + "/none.toml"}}}, sandbox.ErrPolicy},
		{sandbox.Config{Dir: dir + "/none"}, os.ErrNotExist},
		{sandbox.Config{Name: "taken"}, sandbox.ErrInUse},
		{sandbox.Config{Name: "free", Dir: dir, Workspace: "taken"}, sandbox.ErrInUse},
		{sandbox.Config{Image: sandbox.Image{Ref: "127.0.0.1:1/none", Pull: "never"}}, sandbox.ErrNoImage},
	} {
		_, err := r.Start(t.Context(), c.config)
		wantError(t, err, c.want)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.Start(ended, sandbox.Config{})
	wantError(t, err, context.Canceled)
	if records, _ := os.ReadDir(r.StateDir); len(records) != 1 || len(harness.Children(os.Getpid())) != before {
		t.Errorf("there are the records %v and the processes %v", records, harness.Children(os.Getpid()))
	}
}

func TestEventsAreHeardByClose(t *testing.T) {
	dir, logs := t.TempDir(), t.TempDir()
	var audited []sandbox.AuditEvent
	var traced []sandbox.TraceEvent
	box := start(t, sandbox.Config{
		Dir: dir, Policy: sandbox.Policy{Write: []string{"."}}, AuditFile: logs + "/audit", TraceFile: logs + "/trace",
		Audit: func(e sandbox.AuditEvent) { audited = append(audited, e) },
		Trace: func(e sandbox.TraceEvent) { traced = append(traced, e) }, TraceOnly: []string{"mkdir"}, Deny: []string{"rmdir=EPERM"},
	})
	const odd = "a\\b\xff"
	made := box.Command(t.Context(), "mkdir", odd)
	must(t, made.Run())
	must(t, box.WriteFile("written", nil, 0o644))
	if box.Command(t.Context(), "rmdir", odd).Run() == nil || box.Command(t.Context(), "getent", "hosts", "denied.test").Run() == nil {
		t.Error("what was to be denied succeeded")
	}
	must(t, box.Close())

	for _, want := range []sandbox.AuditEvent{
		{Kind: "file", Op: "mkdir", Path: dir + "/" + odd},
		{Kind: "file", Op: "create", Path: dir + "/written"},
		{Kind: "program", Path: "/usr/bin/mkdir", Args: []string{"mkdir", odd}, PID: made.PID()},
		{Kind: "lookup", Op: "A", Host: "denied.test", Denied: "not-allowed"},
	} {
		if !slices.ContainsFunc(audited, func(e sandbox.AuditEvent) bool { want.Time = e.Time; return cmp.Equal(e, want) && !e.Time.IsZero() }) {
			t.Errorf("%+v is not among %+v", want, audited)
		}
	}
	var kinds []string
	for _, e := range traced {
		if e.PID == made.PID() {
			kinds = append(kinds, e.Kind+strings.Join(e.Paths, ""))
		} else if e.PID == 1 {
			t.Errorf("the sandbox's own init is traced: %+v", e)
		}
	}
	if want := []string{"exec", "syscall" + dir + "/" + odd, "exit"}; !slices.Equal(kinds, want) {
		t.Errorf("got the events %q, want %q", kinds, want)
	}
	for file, want := range map[string]string{"audit": `"kind":"end","status":0}`, "trace": `"type":"end"`} {
		if text, _ := os.ReadFile(filepath.Join(logs, file)); !bytes.Contains(text, []byte(want)) {
			t.Errorf("the %s lacks %s:\n%s", file, want, text)
		}
	}
}

func TestWorkspace(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	dir, work := t.TempDir(), sandbox.Workspace("work")
	_, err := work.Changes()
	wantError(t, err, sandbox.ErrNoWorkspace)
	must(t, os.WriteFile(dir+"/both", []byte("old\n"), 0o644))

	box := start(t, sandbox.Config{Dir: dir, Workspace: work})
	must(t, box.WriteFile("both", []byte("guest\n"), 0o644))
	prints(t, box, "echo new >new", "")
	var patch bytes.Buffer
	must(t, work.Diff(&patch, sandbox.DiffOptions{Paths: []string{"both"}}))
	if !strings.HasSuffix(patch.String(), "-old\n+guest\n") {
		t.Errorf("while the sandbox lives, the patch is\n%s", &patch)
	}
	wantError(t, work.Apply(sandbox.ApplyOptions{}), sandbox.ErrInUse)
	wantError(t, work.Discard(), sandbox.ErrInUse)

	busy := shell(t.Context(), box, "echo; while :; do echo x >busy; rm busy; done")
	converse(t, busy)
	for range 50 {
		must(t, work.Diff(io.Discard, sandbox.DiffOptions{}))
	}
	must(t, busy.Signal(syscall.SIGKILL))
	_ = busy.Wait()
	prints(t, box, "rm -f busy", "")
	must(t, box.Close())

	must(t, os.WriteFile(dir+"/both", []byte("host\n"), 0o644))
	wantError(t, work.Apply(sandbox.ApplyOptions{}), sandbox.ErrConflict)
	if left, err := work.Changes(); err != nil || len(left) != 1 || left[0].Path != "both" || left[0].Kind != "modified" || left[0].Conflict == "" {
		t.Errorf("left are %+v and %v", left, err)
	}
	must(t, work.Apply(sandbox.ApplyOptions{Force: true}))
	for name, want := range map[string]string{"both": "guest\n", "new": "new\n"} {
		if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
	must(t, work.Discard())
	wantError(t, work.Discard(), sandbox.ErrNoWorkspace)
}

func TestAWorkspaceIsFreeThoughTheProgramForks(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	work := sandbox.Workspace("work")
	must(t, start(t, sandbox.Config{Workspace: work}).Close())
	ctx, cancel := context.WithCancel(t.Context())
	var forks sync.WaitGroup
	defer forks.Wait()
	defer cancel()
	forks.Go(func() {
		for exec.CommandContext(ctx, "true").Run() == nil {
		}
	})
	for range 100 {
		_, err := work.Changes()
		must(t, err)
		must(t, work.Apply(sandbox.ApplyOptions{}))
	}
}

func TestCommandLineReachesANamedSandbox(t *testing.T) {
	r := sandbox.Runtime{StateDir: t.TempDir()}
	redoubt := func(args ...string) string {
		out, err := exec.Command(harness.Redoubt(t), append([]string{"--root", r.StateDir}, args...)...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
		return string(out)
	}
	box := startOn(t, r, sandbox.Config{Name: "box"})
	must(t, box.WriteFile("note", []byte("shared"), 0o644))
	if got := redoubt("exec", "box", "cat", "note"); got != "shared" {
		t.Errorf("got %q", got)
	}
	redoubt("kill", "box")
	must(t, box.Wait())

	box = startOn(t, r, sandbox.Config{Name: "box"})
	cmd := shell(t.Context(), box, "echo; sleep 1000")
	converse(t, cmd)
	must(t, r.Delete("box", true))
	wantError(t, cmd.Wait(), sandbox.ErrClosed)
	wantError(t, box.Wait(), sandbox.ErrClosed)
}
