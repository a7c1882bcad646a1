// Package sandbox runs untrusted Linux programs on Redoubt's kernel. It is what
// the redoubt command is built on.
//
// A sandbox is two more copies of the calling program, so main must start by
// calling [Init].
//
// [Runtime.Do] and [Runtime.Run] treat the guest as a shell treats a command. It
// gets the caller's standard streams and terminal, and the signals that the
// caller receives, so a program makes one such call at a time. The sandbox dies
// if the caller does.
package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/bundle"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/child"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/hostview"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// initCalled guards against a main that does not call Init. Each copy of such a
// program would run main again, and start two more.
var initCalled atomic.Bool

// Init must be the first call in main. In a process that this package started
// as part of a sandbox, it does that process's work and never returns.
func Init() {
	if len(os.Args) != 1 || os.Args[0] != sentryName && os.Args[0] != goferName || os.Getpid() != 1 {
		initCalled.Store(true)
		return
	}
	err := child.CloseStrays()
	if err == nil && os.Args[0] == sentryName {
		err = boot.Main()
	} else if err == nil {
		err = goferMain()
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
		os.Exit(1)
	}
	os.Exit(0)
}

// A Runtime starts and deletes sandboxes. Its zero value has the defaults.
type Runtime struct {
	// Platform is "systrap" or "ptrace". If it is empty, ptrace is used only
	// where systrap cannot run.
	Platform string

	// NoSyscallPatching stops systrap from rewriting the guest's hot syscall
	// instructions in memory. It is for programs that check or move their own code.
	NoSyscallPatching bool

	// StateDir is the folder that records containers. If it is empty, it is
	// /run/redoubt for root, and a private folder for other users.
	StateDir string

	// Strace logs every syscall of the guest. Debug logs a timeline of start-up,
	// and the syscalls that are not supported.
	Strace, Debug bool

	// DebugLog is a file to append the log to, instead of standard error.
	DebugLog string
}

// Do runs an installed program, with args[0] as its name. It sees the system's
// folders and the current folder, but no home folders or credentials, a clean
// environment and loopback only. Its writes are thrown away.
//
// The status is what a shell would show: the program's own, or 128+n if signal n
// killed it. With an error it is 127 if the program was not found, 126 if it
// could not be executed, and otherwise 0.
func (r *Runtime) Do(args []string) (status int, err error) {
	if len(args) == 0 {
		return 0, errors.New("no program to run")
	}
	s, err := r.newSupervisor()
	if err != nil {
		return 0, err
	}
	defer s.close()
	view, err := hostview.New(args)
	if err != nil {
		return 0, err
	}
	if view.Withheld != "" {
		s.tell(fmt.Sprintf("the sandbox does not see the files in %s: %s", view.Dir, view.Withheld))
	}
	if _, err := s.useTerminal(); err != nil {
		return 0, err
	}
	if err := s.start(view.Config, view.Exports); err != nil {
		return 0, err
	}
	end, err := s.run()
	if end.Wrote {
		s.tell(fmt.Sprintf("the program's changes to %s were thrown away", view.Dir))
	}
	if err != nil && end.Status == boot.StatusNotFound {
		if path, missing := exec.LookPath(args[0]); missing == nil {
			path, _ = filepath.Abs(path)
			if target, _ := filepath.EvalSymlinks(path); !view.Shows(path) || !view.Shows(target) {
				err = fmt.Errorf("%w; the host has it at %s, but the sandbox sees only the system's folders and the current one", err, cmp.Or(target, path))
			}
		}
	}
	return int(end.Status), err
}

// Run runs the OCI bundle in a folder as the container id, which exists until
// Run returns. The results are those of [Runtime.Do].
func (r *Runtime) Run(id, bundleDir string) (status int, err error) {
	if err := state.CheckID(id); err != nil {
		return 0, err
	}
	s, err := r.newSupervisor()
	if err != nil {
		return 0, err
	}
	defer s.close()
	b, err := bundle.Load(bundleDir)
	if err != nil {
		return 0, err
	}
	if b.Terminal {
		if found, err := s.useTerminal(); err != nil {
			return 0, err
		} else if !found {
			return 0, fmt.Errorf("bundle %s: config.json: process.terminal is true, but no standard stream is a terminal; set it to false", b.Dir)
		}
		// As under runc, the terminal is all three streams.
		s.terminal.Guest.Streams = [3]bool{true, true, true}
	}
	if err := s.start(b.Config, b.Exports); err != nil {
		return 0, err
	}

	folder, err := state.Open(r.StateDir)
	if err != nil {
		return 0, err
	}
	record := state.Record{ID: id, Bundle: b.Dir}
	if record.Sentry, err = state.Identify(s.sentry.PID); err != nil {
		return 0, fmt.Errorf("find the Sentry: %w", err)
	}
	if err := folder.Create(record); err != nil {
		return 0, err
	}
	end, err := s.run()
	if failure := folder.Release(record); failure != nil {
		s.tell(fmt.Sprintf("container %s has ended, but its record remains: %v", id, failure))
	}
	return int(end.Status), err
}

// Delete removes the record of a container whose Run was killed. With force it
// first kills a container that is running, and one that does not exist is no error.
func (r *Runtime) Delete(id string, force bool) error {
	if err := state.CheckID(id); err != nil {
		return err
	}
	folder, err := state.Open(r.StateDir)
	if err != nil {
		return err
	}
	return folder.Delete(id, force)
}
