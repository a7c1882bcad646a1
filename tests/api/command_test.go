package api

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sandbox"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestEndsOfACommand(t *testing.T) {
	eachPlatform(t, func(t *testing.T, box *sandbox.Sandbox) {
		out, err := shell(t.Context(), box, "echo out; echo why >&2; exit 7").Output()
		if exit, ok := errors.AsType[*sandbox.ExitError](err); !ok || exit.Status != 7 || exit.Signal != 0 || string(exit.Stderr) != "why\n" || string(out) != "out\n" {
			t.Errorf("got %q and %#v", out, err)
		}
		err = shell(t.Context(), box, "kill -KILL $$").Run()
		if exit, ok := errors.AsType[*sandbox.ExitError](err); !ok || exit.Status != 137 || exit.Signal != syscall.SIGKILL || err.Error() != "killed by SIGKILL" {
			t.Errorf("got %#v", err)
		}
		wantError(t, box.Command(t.Context(), "no-such-program").Run(), sandbox.ErrNotFound, os.ErrNotExist)
		wantError(t, box.Command(t.Context(), "/etc/hosts").Run(), sandbox.ErrCannotRun)
		prints(t, box, "echo still here", "still here\n")
	})
}

func TestMistakenCommands(t *testing.T) {
	box := start(t, sandbox.Config{})
	for want, change := range map[string]func(*sandbox.Cmd){
		"no program": func(c *sandbox.Cmd) { c.Args = nil },
		"zero byte":  func(c *sandbox.Cmd) { c.Args = append(c.Args, "a\x00b") },
		"NAME=VALUE": func(c *sandbox.Cmd) { c.Env = []string{"NAME"} },
		"/nowhere":   func(c *sandbox.Cmd) { c.Dir = "/nowhere" },
		"only once":  func(c *sandbox.Cmd) { _ = c.Run() },
		"comes from": func(c *sandbox.Cmd) { *c = sandbox.Cmd{Args: c.Args} },
	} {
		cmd := box.Command(t.Context(), "true")
		change(cmd)
		if err := cmd.Run(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if box.Command(t.Context(), "true").Wait() == nil {
		t.Error("waited for a command that had not started")
	}
}

func TestEnvironmentAndFolder(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "sub"), 0o755))
	t.Setenv("PRIVATE", "of the caller")
	box := start(t, sandbox.Config{Dir: dir, Policy: sandbox.Policy{Env: []string{"A=policy", "B=policy"}}})
	cmd := shell(t.Context(), box, `echo "$A $B $PRIVATE. $PWD"`)
	cmd.Env, cmd.Dir = []string{"B=first", "B=last"}, "sub"
	if out, err := cmd.Output(); err != nil || string(out) != "policy last . "+dir+"/sub\n" {
		t.Errorf("got %q and %v", out, err)
	}
}

func TestACommandGetsNoSecret(t *testing.T) {
	const value = "the-value-of-the-secret"
	t.Setenv("TOKEN", value)
	box := start(t, sandbox.Config{Policy: sandbox.Policy{Secret: []string{"TOKEN=api.example.test"}}})
	cmd := box.Command(t.Context(), "env")
	cmd.Env = []string{"TOKEN=" + value}
	if out, err := cmd.Output(); err != nil || !bytes.Contains(out, []byte("TOKEN=")) || bytes.Contains(out, []byte(value)) {
		t.Errorf("got %q and %v", out, err)
	}
	if err := box.Command(t.Context(), "echo", value).Run(); err == nil || strings.Contains(err.Error(), value) {
		t.Errorf("with the value as an argument, got %v", err)
	}
}

type failingWriter struct{ err error }

func (w failingWriter) Write([]byte) (int, error) { return 0, w.err }

func TestStreams(t *testing.T) {
	eachPlatform(t, func(t *testing.T, box *sandbox.Sandbox) {
		large := bytes.Repeat([]byte("0123456789abcdef"), 1<<16)
		cmd := box.Command(t.Context(), "cat")
		cmd.Stdin = bytes.NewReader(large)
		if out, err := cmd.Output(); err != nil || !bytes.Equal(out, large) {
			t.Errorf("cat gave %d bytes and %v", len(out), err)
		}

		cmd = box.Command(t.Context(), "true")
		cmd.Stdin = bytes.NewReader(large)
		must(t, cmd.Run())

		prints(t, box, "echo 1; echo 2 >&2; echo 3; cat", "1\n2\n3\n")

		broken := errors.New("broken")
		cmd = box.Command(t.Context(), "echo")
		cmd.Stdout = failingWriter{broken}
		wantError(t, cmd.Run(), broken)
		cmd = box.Command(t.Context(), "cat")
		cmd.Stdin = iotest.ErrReader(broken)
		wantError(t, cmd.Run(), broken)

		file, err := os.Create(filepath.Join(t.TempDir(), "out"))
		must(t, err)
		defer file.Close()
		cmd = shell(t.Context(), box, "test -f /dev/stdout; echo direct")
		cmd.Stdout = file
		must(t, cmd.Run())
		if text, _ := os.ReadFile(file.Name()); string(text) != "direct\n" {
			t.Errorf("the file has %q", text)
		}
	})
}

func TestATerminalIsNotHandedOver(t *testing.T) {
	master, terminal, err := pty.Open()
	must(t, err)
	defer master.Close()
	defer terminal.Close()
	cmd := shell(t.Context(), start(t, sandbox.Config{}), "test -p /dev/stdin; test -p /dev/stdout; echo piped")
	cmd.Stdin, cmd.Stdout = terminal, terminal
	must(t, cmd.Run())
	if line, err := bufio.NewReader(master).ReadString('\n'); line != "piped\r\n" {
		t.Errorf("got %q and %v", line, err)
	}
	fmt.Fprintln(master, "typed later")
	if line, err := bufio.NewReader(terminal).ReadString('\n'); line != "typed later\n" {
		t.Errorf("the terminal's next reader got %q and %v", line, err)
	}
}

func TestAStreamIsNotTheAuditLog(t *testing.T) {
	log, err := os.Create(filepath.Join(t.TempDir(), "audit"))
	must(t, err)
	defer log.Close()
	cmd := start(t, sandbox.Config{AuditFile: log.Name()}).Command(t.Context(), "echo", "forged")
	if cmd.Stdout = log; cmd.Run() == nil {
		t.Error("a command wrote to the audit log")
	}
}

func TestContextOutlastsAStoppedSentry(t *testing.T) {
	box := start(t, sandbox.Config{})
	sentry := harness.Child(t, os.Getpid(), "redoubt-sentry")
	must(t, syscall.Kill(sentry, syscall.SIGSTOP))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	wantError(t, box.Command(ctx, "sleep", "1000").Run(), context.DeadlineExceeded)
	must(t, syscall.Kill(sentry, syscall.SIGCONT))
	prints(t, box, "echo alive", "alive\n")
}

func TestASentryWithoutDescriptorsLivesOn(t *testing.T) {
	box := start(t, sandbox.Config{})
	sentry := harness.Child(t, os.Getpid(), "redoubt-sentry")
	var limit unix.Rlimit
	if unix.Prlimit(sentry, unix.RLIMIT_NOFILE, nil, &limit) != nil {
		t.Skip("this user may not change the Sentry's limits; the ordinary user's run has the test")
	}
	must(t, unix.Prlimit(sentry, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 1, Max: limit.Max}, nil))
	if err := box.Command(t.Context(), "true").Run(); err == nil || !strings.Contains(err.Error(), "ulimit -n") {
		t.Errorf("got %v", err)
	}
	must(t, unix.Prlimit(sentry, unix.RLIMIT_NOFILE, &limit, nil))
	prints(t, box, "echo alive", "alive\n")
}

// Init is beyond traces and experiments, so it must not be made to act for the guest.
func TestInitCannotBeDebugged(t *testing.T) {
	strace := harness.SystemTool(t, "strace")
	prints(t, start(t, sandbox.Config{}), strace+" -p 1 2>&1 | grep -c 'not permitted'; (: >>/proc/1/mem) 2>&1 | grep -c denied", "1\n1\n")
}

// converse starts a script, and returns once it has printed a line.
func converse(t *testing.T, cmd *sandbox.Cmd) (io.WriteCloser, *bufio.Reader) {
	t.Helper()
	in, err := cmd.StdinPipe()
	must(t, err)
	pipe, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	out := bufio.NewReader(pipe)
	_, err = out.ReadString('\n')
	must(t, err)
	return in, out
}

func TestPipesAndSignals(t *testing.T) {
	eachPlatform(t, func(t *testing.T, box *sandbox.Sandbox) {
		cmd := shell(t.Context(), box, `echo ready; read word; echo "$word $$"; exec sleep 1000`)
		in, out := converse(t, cmd)
		fmt.Fprintln(in, "hello")
		if line, _ := out.ReadString('\n'); line != fmt.Sprintln("hello", cmd.PID()) {
			t.Errorf("got %q from process %d", line, cmd.PID())
		}
		must(t, cmd.Signal(syscall.SIGTERM))
		if exit, ok := errors.AsType[*sandbox.ExitError](cmd.Wait()); !ok || exit.Signal != syscall.SIGTERM {
			t.Errorf("it ended with %v", exit)
		}
		wantError(t, cmd.Signal(syscall.SIGTERM), os.ErrProcessDone)
	})
}

// A cancellingWriter ends a context at the first output.
type cancellingWriter context.CancelFunc

func (cancel cancellingWriter) Write(p []byte) (int, error) {
	cancel()
	return len(p), nil
}

func TestContextEndsACommandAndItsGroup(t *testing.T) {
	eachPlatform(t, func(t *testing.T, box *sandbox.Sandbox) {
		never, unblock := io.Pipe()
		defer unblock.Close()
		for _, script := range []string{
			"sleep 1000 & echo; wait",
			"(sleep 0.1; echo; sleep 1000) &",             // The command itself has exited.
			"setsid sh -c 'echo; exec sleep 2000' & wait", // Its output is held from outside the group.
		} {
			ctx, cancel := context.WithCancel(t.Context())
			cmd := shell(ctx, box, script)
			cmd.Stdin, cmd.Stdout = never, cancellingWriter(cancel)
			wantError(t, cmd.Run(), context.Canceled)
			wantError(t, box.Command(ctx, "true").Run(), context.Canceled)
		}
		prints(t, box, "while pgrep -fx 'sleep 1000' >/dev/null; do sleep 0.01; done; pgrep -cfx 'sleep 2000'", "1\n")
	})
}

func TestBackgroundLivesOnAndIsReaped(t *testing.T) {
	eachPlatform(t, func(t *testing.T, box *sandbox.Sandbox) {
		prints(t, box, "mkfifo /tmp/go; cat /tmp/go >/tmp/got 2>&1 & (true & exec sleep 0.05)", "")
		prints(t, box, "echo later >/tmp/go; until [ -s /tmp/got ]; do sleep 0.01; done; cat /tmp/got", "later\n")
		prints(t, box, "while ps -o pid= --ppid 1 >/dev/null; do sleep 0.01; done", "")
		prints(t, box, "kill -TERM 1; kill -KILL 1; sleep 0.05; cat /proc/1/comm", "redoubt-init\n")
	})
}

func TestCommandsSideBySide(t *testing.T) {
	eachPlatform(t, func(t *testing.T, box *sandbox.Sandbox) {
		var all sync.WaitGroup
		for i := range 16 {
			all.Go(func() {
				name, text := fmt.Sprint("/tmp/", i), fmt.Sprintln(i)
				if err := box.WriteFile(name, []byte(text), 0o600); err != nil {
					t.Error(err)
				}
				prints(t, box, "cat "+name, text)
			})
		}
		all.Wait()
	})
}
