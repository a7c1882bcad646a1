package sandbox_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redoubt-sandbox/redoubt/sandbox"
)

// TestMain keeps the examples' workspaces out of the user's own.
func TestMain(m *testing.M) {
	sandbox.Init()
	state, err := os.MkdirTemp("", "redoubt-examples-")
	if err == nil {
		err = os.Setenv("XDG_STATE_HOME", state)
	}
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(state) //nolint:errcheck // It is only a scratch folder.
	m.Run()
}

// Commands share the sandbox's files, and the host gets none of them.
func Example() {
	// main has called sandbox.Init.
	ctx := context.Background()
	box, err := sandbox.Start(ctx, sandbox.Config{Policy: sandbox.Policy{Env: []string{"WHO=world"}, Timeout: time.Minute}})
	if err != nil {
		log.Fatal(err)
	}
	defer box.Close()

	if err := box.WriteFile("/tmp/greet", []byte("#!/bin/sh\necho hello, $WHO >/tmp/greeting\n"), 0o755); err != nil {
		log.Fatal(err)
	}
	if err := box.Command(ctx, "/tmp/greet").Run(); err != nil {
		log.Fatal(err)
	}
	greeting, err := box.ReadFile("/tmp/greeting")
	fmt.Printf("%q %v\n", greeting, err)
	// Output: "hello, world\n" <nil>
}

// A command can fail in several ways, and the sandbox outlives each.
func ExampleCmd_Run() {
	ctx := context.Background()
	box, err := sandbox.Start(ctx, sandbox.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer box.Close()

	err = box.Command(ctx, "sh", "-c", "exit 3").Run()
	if exit, ok := errors.AsType[*sandbox.ExitError](err); ok {
		fmt.Println("status", exit.Status)
	}

	err = box.Command(ctx, "no-such-program").Run()
	fmt.Println("not found:", errors.Is(err, sandbox.ErrNotFound))

	brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	err = box.Command(brief, "sleep", "1000").Run()
	fmt.Println("too slow:", errors.Is(err, context.DeadlineExceeded))
	// Output:
	// status 3
	// not found: true
	// too slow: true
}

func ExampleCmd_StdoutPipe() {
	ctx := context.Background()
	box, err := sandbox.Start(ctx, sandbox.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer box.Close()

	cmd := box.Command(ctx, "sort")
	cmd.Stdin = strings.NewReader("pear\napple\n")
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		log.Fatal(err)
	}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		fmt.Println("-", lines.Text())
	}
	if err := cmd.Wait(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// - apple
	// - pear
}

// Every event has been heard once Close returns.
func ExampleConfig_events() {
	ctx := context.Background()
	var denied, made []string
	box, err := sandbox.Start(ctx, sandbox.Config{
		Policy: sandbox.Policy{Hide: []string{"/etc/passwd"}},
		Audit: func(e sandbox.AuditEvent) {
			if e.Denied == "hidden" {
				denied = append(denied, e.Path)
			}
		},
		TraceOnly: []string{"mkdir", "mkdirat"},
		Trace: func(e sandbox.TraceEvent) {
			if e.Kind == "syscall" {
				made = append(made, e.Paths...)
			}
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	_ = box.Command(ctx, "sh", "-c", "mkdir /tmp/loot; cat /etc/passwd").Run() // It fails.
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
	fmt.Println("made", made[0])
	fmt.Println("denied", denied[0])
	// Output:
	// made /tmp/loot
	// denied /etc/passwd
}

// The host's folder changes only with Apply, which holds back what would later run there.
func ExampleWorkspace() {
	project, err := os.MkdirTemp("", "project-")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(project) }()

	ctx, work := context.Background(), sandbox.Workspace("example")
	box, err := sandbox.Start(ctx, sandbox.Config{Dir: project, Workspace: work})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = work.Discard() }()
	if err := box.Command(ctx, "sh", "-c", "echo done >notes.txt; echo 'script: deploy' >.gitlab-ci.yml").Run(); err != nil {
		log.Fatal(err)
	}
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}

	changes, err := work.Changes()
	if err != nil {
		log.Fatal(err)
	}
	for _, c := range changes {
		fmt.Println(c.Kind, c.Path, "held:", c.Held != "")
	}
	if err := work.Apply(sandbox.ApplyOptions{}); err != nil {
		log.Fatal(err)
	}
	files, _ := os.ReadDir(project)
	fmt.Println("the host has", files)
	// Output:
	// added .gitlab-ci.yml held: true
	// added notes.txt held: false
	// the host has [- notes.txt]
}
