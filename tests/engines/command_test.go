package engines

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
)

const defaultPatience = time.Minute

// A result is how a command ended.
type result struct {
	stdout, stderr string
	status         int
}

// attempt runs a command that may fail, though not hang.
func attempt(t *testing.T, prepare func(*exec.Cmd), args ...string) result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), *patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, *patience
	if prepare != nil {
		prepare(cmd)
	}
	err := cmd.Run()
	if exit := new(exec.ExitError); ctx.Err() != nil || err != nil && !errors.As(err, &exit) {
		t.Fatalf("%q: %v\n%s%s", args, errors.Join(ctx.Err(), err), &stdout, &stderr)
	}
	return result{strings.TrimSpace(stdout.String()), strings.TrimSpace(stderr.String()), cmd.ProcessState.ExitCode()}
}

func input(text string) func(*exec.Cmd) {
	return func(cmd *exec.Cmd) { cmd.Stdin = strings.NewReader(text) }
}

// output returns what a command printed, which must have succeeded.
func (r result) output(t *testing.T) string {
	t.Helper()
	if r.status != 0 {
		t.Fatalf("exit status %d\n%s\n%s", r.status, r.stdout, r.stderr)
	}
	return r.stdout
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func contains(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s: got %q, want it to contain %q", what, got, want)
	}
}

// waitUntilNone returns the complaints that remain when patience runs out.
func waitUntilNone(complaints func() []string) []string {
	for deadline := time.Now().Add(*patience); ; time.Sleep(100 * time.Millisecond) {
		if left := complaints(); len(left) == 0 || time.Now().After(deadline) {
			return left
		}
	}
}

// await waits for look to return text that contains want.
func await(t *testing.T, want string, look func() string) {
	t.Helper()
	if got := waitUntilNone(func() []string {
		if text := look(); !strings.Contains(text, want) {
			return []string{text}
		}
		return nil
	}); got != nil {
		t.Fatalf("waited for %q, and last saw %q", want, got[0])
	}
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// readFile returns a file's text, or the reason why it cannot.
func readFile(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(string(text))
}

// fetch returns a page's text, or the reason why it cannot.
func fetch(address string) string {
	client := http.Client{Timeout: *patience / 10, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + address)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

// hostServer serves "from the host" on the address that the tests' host has besides loopback.
func hostServer(t *testing.T) (url string) {
	t.Helper()
	listener, err := net.Listen("tcp", "192.0.2.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "from the host") }))
	}()
	return "http://" + listener.Addr().String()
}

// A screen is what a terminal has shown.
type screen struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *screen) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// useShell runs a command that starts a shell on a terminal, and uses it as a person would.
func useShell(t *testing.T, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 31, Cols: 117})
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	var shown screen
	go func() { _, _ = io.Copy(&shown, terminal) }()
	// No answer may be in the text typed, which is echoed.
	converse := func(typed, answer string) {
		t.Helper()
		fmt.Fprint(terminal, typed)
		await(t, answer, shown.String)
	}
	converse("", "/ # ")
	converse("test -t 0 && test -t 1 && echo on-$(dirname $(tty))\r", "on-/dev/pts")
	converse("until [ \"$(stty size)\" = '31 117' ]; do sleep 0.1; done; echo sized-$?\r", "sized-0")
	if err := pty.Setsize(terminal, &pty.Winsize{Rows: 40, Cols: 130}); err != nil {
		t.Fatal(err)
	}
	converse("until [ \"$(stty size)\" = '40 130' ]; do sleep 0.1; done; echo resized-$?\r", "resized-0")
	converse("sh -c 'echo job-$((6*7)); exec sleep 1000'\r", "job-42")
	converse("\x03", "^C")
	converse("echo interrupted-$?\r", "interrupted-130")
	fmt.Fprint(terminal, "exit 5\r")
	defer time.AfterFunc(*patience, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait()
	equal(t, "the shell's exit status", cmd.ProcessState.ExitCode(), 5)
}
