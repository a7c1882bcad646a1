// Package cli tests the redoubt command as a user meets it.
//
// Each script in testdata/scripts runs on every platform, as the user who runs
// the tests and, if that is root, as an ordinary user too. Scripts have these
// commands, which run programs as that user:
//
//	redoubt ARG...            must succeed; the platform, --root and --network=none are set
//	sh SCRIPT                 must succeed; a shell with -e, and redoubt in its PATH
//	exits STATUS PROGRAM...   must exit with STATUS
//	bundle DIR JSON [ARG...]  makes a bundle of the host's /usr; JSON is merged into its config
//	needs PROGRAM...          skips, or fails in CI, unless they are installed
//	serve TOKEN               starts HTTPS servers for git, pip and curl on loopback, at $PORT
//
// A shell also has `await COMMAND...`, which repeats a command until it succeeds, and
// `is ID STATUS`. Containers that a script leaves in $STATE* are deleted.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m, harness.KVMWithoutCgo) }

const systemPath = "/usr/local/bin:/usr/bin:/bin"

func TestScripts(t *testing.T) {
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) {
		binary := harness.Redoubt(t)
		run := func(ts *testscript.TestScript, status int, args ...string) { runAs(ts, user, status, args) }
		testscript.Run(t, testscript.Params{
			Dir:   "testdata/scripts",
			Setup: func(env *testscript.Env) error { return setUp(env, user, binary, platform) },
			Condition: func(name string) (bool, error) {
				if name != "root" {
					return false, fmt.Errorf("unknown condition %q", name)
				}
				return user.UID == 0, nil
			},
			Cmds: map[string]func(*testscript.TestScript, bool, []string){
				"redoubt": positive(func(ts *testscript.TestScript, args []string) { run(ts, 0, append([]string{"redoubt"}, args...)...) }),
				"sh":      positive(func(ts *testscript.TestScript, args []string) { run(ts, 0, "sh", "-ec", args[0]) }),
				"exits": positive(func(ts *testscript.TestScript, args []string) {
					status, err := strconv.Atoi(args[0])
					ts.Check(err)
					run(ts, status, args[1:]...)
				}),
				"bundle": positive(func(ts *testscript.TestScript, args []string) {
					ts.Check(makeBundle(ts.MkAbs(args[0]), args[1], args[2:]))
					ts.Check(give(ts.MkAbs(args[0]), user))
				}),
				"serve": positive(serve),
				"needs": positive(func(ts *testscript.TestScript, args []string) {
					for _, name := range args {
						harness.SystemTool(ts.Value("t").(testing.TB), name)
					}
				}),
			},
		})
	})
}

func positive(command func(*testscript.TestScript, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("use `exits` to say which status to expect")
		}
		command(ts, args)
	}
}

func setUp(env *testscript.Env, user harness.User, binary, platform string) error {
	env.Values["t"] = env.T()
	tools := filepath.Join(env.WorkDir, ".tmp", "tools")
	env.Setenv("PATH", tools+":"+systemPath)
	env.Setenv("BINARY", binary)
	env.Setenv("PLATFORM", platform)
	env.Setenv("STATE", filepath.Join(env.WorkDir, ".tmp", "state"))
	env.Setenv("ID", fmt.Sprintf("%d:%d", user.UID, user.GID))
	env.Defer(func() {
		containers, _ := filepath.Glob(env.Getenv("STATE") + "*/*")
		for _, path := range containers {
			cmd := exec.Command(binary, "--root", filepath.Dir(path), "delete", "--force", filepath.Base(path))
			cmd.SysProcAttr = user.Attributes()
			if out, err := cmd.CombinedOutput(); err != nil {
				env.T().Log(err, string(out))
			}
		}
	})
	write := func(name, script string) error {
		return harness.WriteProgram(filepath.Join(tools, name), []byte("#!/bin/sh\n"+script+"\n"))
	}
	return errors.Join(
		os.Chmod(filepath.Dir(env.WorkDir), 0o755),
		os.Mkdir(tools, 0o755),
		write("redoubt", `exec "$BINARY" --platform="$PLATFORM" --root="$STATE" --network=none "$@"`),
		write("await", `until "$@"; do sleep 0.02; done`),
		write("is", `redoubt state "$1" | grep -q "\"status\": \"$2\""`),
		give(env.WorkDir, user))
}

func give(dir string, user harness.User) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, user.UID, user.GID))
	})
}

func runAs(ts *testscript.TestScript, user harness.User, status int, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), harness.HangLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "/usr/bin/env", args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = ts.MkAbs("."), ts.Stdout(), ts.Stderr(), 10*time.Second
	for _, name := range []string{"PATH", "HOME", "WORK", "BINARY", "PLATFORM", "STATE", "ID", "PORT"} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	cmd.SysProcAttr = user.Attributes()
	cmd.SysProcAttr.Setsid = true
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		ts.Fatalf("%v", err)
	}
	if got := cmd.ProcessState.ExitCode(); got != status {
		ts.Fatalf("%v, want exit status %d", cmd.ProcessState, status)
	}
}

type object = map[string]any

func makeBundle(dir, changes string, args []string) error {
	system, err := harness.SystemRoot(filepath.Join(dir, "root"))
	if err != nil {
		return err
	}
	mounts := []any{object{"type": "proc", "destination": "/proc"}}
	for _, mount := range system {
		mounts = append(mounts, mount)
	}
	config := object{
		"ociVersion": "1.0.2",
		"root":       object{"path": "root"},
		"process":    object{"args": args, "cwd": "/", "env": []any{"PATH=" + systemPath}},
		"mounts":     mounts,
	}
	var patch object
	if err := json.Unmarshal([]byte(changes), &patch); err != nil {
		return err
	}
	merge(config, patch)
	text, err := json.Marshal(config)
	return errors.Join(err, os.WriteFile(filepath.Join(dir, "config.json"), text, 0o644))
}

// merge adds to objects and lists, and replaces anything else.
func merge(into, patch object) {
	for key, value := range patch {
		switch old := into[key].(type) {
		case object:
			if more, ok := value.(object); ok {
				merge(old, more)
				continue
			}
		case []any:
			if more, ok := value.([]any); ok {
				value = append(old, more...)
			}
		}
		into[key] = value
	}
}
