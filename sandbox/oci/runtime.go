// Package oci is what the commands of redoubt do: the life of a container as the
// OCI runtime specification has it, and `do`. It is not an API.
//
// A command that fails leaves nothing behind. One that is killed leaves a record,
// from which Delete undoes the rest.
package oci

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/bundle"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/logs"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// A Runtime has the values of the global flags, as they were given. Its zero value
// has the defaults.
type Runtime struct {
	Platform          string
	NoSyscallPatching bool
	StateDir          string

	Network                      string
	Rootless                     bool
	IgnoreCgroups, SystemdCgroup bool

	Overlay, FileAccess, FileAccessMounts, HostUDS string

	// Policies are the paths of policy files, and AuditLog is that of a record to append to.
	Policies []string
	AuditLog string

	// A new container's trace goes to the path Trace or else, unless it is detached, to
	// TraceTo. TraceOnly is a filter, and Deny and Fake are the rules of an experiment.
	Trace                 string
	TraceTo               io.Writer
	TraceOnly, Deny, Fake []string

	// Log is where an engine reads errors.
	Log, LogFormat string

	// The sandbox logs to the first that is set of DebugLog, PanicLog, UserLog and Log.
	Strace, Debug            bool
	DebugLog, DebugLogFormat string
	PanicLog, UserLog        string

	// Command is the name of the command, for the names of logs.
	Command string
}

// Check reports a flag whose value means nothing.
func (r *Runtime) Check() error {
	_, files := r.fileOptions()
	return cmp.Or(
		boot.Platform(r.Platform).Check(), r.network().Check(), files, r.checkTracing(),
		checkLogFormat("--log-format", r.LogFormat), checkLogFormat("--debug-log-format", r.DebugLogFormat))
}

func (r *Runtime) network() network.Mode { return cmp.Or(network.Mode(r.Network), network.Sandbox) }

func (r *Runtime) fileOptions() (bundle.FileOptions, error) {
	return bundle.ParseFileOptions(r.Overlay, r.FileAccess, r.FileAccessMounts, r.HostUDS)
}

func (r *Runtime) options() monitor.Options {
	return monitor.Options{
		Platform: boot.Platform(r.Platform), NoPatching: r.NoSyscallPatching, Strace: r.Strace, Debug: r.Debug,
		Trace: monitor.TraceOptions{Only: r.TraceOnly, Deny: r.Deny, Fake: r.Fake},
	}
}

func checkLogFormat(flag, format string) error {
	if format != "" && format != "text" && !isJSON(format) {
		return fmt.Errorf("%s is %q; use text or json", flag, format)
	}
	return nil
}

func isJSON(format string) bool { return format == "json" || format == "json-k8s" }

// openLog opens the log of a sandbox.
func (r *Runtime) openLog(id string) (*logs.Log, error) {
	path := cmp.Or(r.DebugLog, r.PanicLog, r.UserLog)
	if path == "" {
		log, err := logs.Open(r.Log, isJSON(r.LogFormat))
		if err != nil {
			return nil, fmt.Errorf("log: %w", err)
		}
		return log, nil
	}
	var err error
	if strings.HasSuffix(path, "/") {
		path += "redoubt.log.%TIMESTAMP%.%COMMAND%.txt"
	}
	if strings.Contains(path, "%") {
		path = strings.NewReplacer("%TIMESTAMP%", time.Now().Format("20060102-150405.000000"), "%COMMAND%", r.Command, "%ID%", id).Replace(path)
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	var log *logs.Log
	if err == nil {
		log, err = logs.Open(path, r.DebugLog != "" && isJSON(r.DebugLogFormat))
	}
	if err != nil {
		return nil, fmt.Errorf("debug log: %w", err)
	}
	return log, nil
}

// record adds an entry to the engine's log, and reports whether there is one.
func (r *Runtime) record(level, text string) bool {
	if r.Log == "" {
		return false
	}
	log, err := logs.Open(r.Log, isJSON(r.LogFormat))
	if err != nil {
		return false
	}
	defer log.Close()
	log.Print(level, text)
	return true
}

// Warn says something that stops nothing, in the engine's log or else on standard error.
func (r *Runtime) Warn(text string) {
	if !r.record("warning", text) {
		fmt.Fprintln(os.Stderr, "redoubt:", text)
	}
}

func (r *Runtime) warn(err error) { r.Warn(err.Error()) }

// Report says why a command failed, on standard error and in the engine's log.
func (r *Runtime) Report(err error) {
	text := escape.Line(strings.ReplaceAll(err.Error(), "\n", "; "))
	r.record("error", text)
	fmt.Fprintln(os.Stderr, "redoubt:", text)
}

// with runs one command on a container, and names both in its error.
func (r *Runtime) with(command, id string, do func(*state.Container) error) error {
	if err := state.CheckID(id); err != nil {
		return err
	}
	folder, err := state.Open(r.StateDir)
	if err != nil {
		return err
	}
	c, err := folder.Load(id)
	if err == nil {
		err = do(c)
	}
	if err != nil {
		return fmt.Errorf("%s container %s: %w", command, id, err)
	}
	return nil
}

// ask calls a container's Sentry. Engines look for the words of boot.ErrNotRunning.
func ask(c *state.Container, call func(*boot.Client) error) error {
	if err := alive(c); err != nil {
		return err
	}
	client, err := monitor.Dial(c)
	if err == nil {
		defer client.Close()
		err = call(client)
	}
	return ended(err)
}

// ended gives one error for the ways in which a Sentry no longer has a container.
func ended(err error) error {
	if errors.Is(err, boot.ErrGone) || errors.Is(err, boot.ErrNoContainer) {
		return boot.ErrNotRunning
	}
	return err
}

// programStatus is 126 or 127 for an error that a shell would blame on the program, and otherwise 0.
func programStatus(err error) int {
	if failure, ok := errors.AsType[*boot.Failure](err); ok {
		return int(failure.Status)
	}
	return 0
}

// forEngines adds to an error of a program the words from which engines choose their exit status.
func forEngines(err error) error {
	if programStatus(err) == boot.StatusNotFound && !strings.Contains(err.Error(), "no such file or directory") {
		return fmt.Errorf("%w (executable file not found in $PATH)", err)
	}
	return err
}
