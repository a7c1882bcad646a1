// Package setup has redoubt's global flags, and opens the files that they name: logs,
// policies, the audit log and the trace. It is not an API.
//
// None of those files may be one that the guest could change, or could have replaced
// with a symlink in an earlier run.
package setup

import (
	"cmp"
	"errors"
	"io"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/bundle"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
)

// Flags are the values of the global flags, as they were given. The zero value has
// the defaults.
type Flags struct {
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
func (f *Flags) Check() error {
	_, files := f.FileOptions()
	return cmp.Or(
		boot.Platform(f.Platform).Check(), f.NetworkMode().Check(), files, f.checkTracing(),
		checkLogFormat("--log-format", f.LogFormat), checkLogFormat("--debug-log-format", f.DebugLogFormat))
}

// ErrHostNetwork is for a sandbox that has no bundle, and is asked to have --network=host.
var ErrHostNetwork = errors.New("--network=host is not supported: `do` reaches only what --allow-host names; for no way out at all, use --network=none")

// NetworkMode is the value of --network, or its default.
func (f *Flags) NetworkMode() network.Mode { return cmp.Or(network.Mode(f.Network), network.Sandbox) }

// FileOptions are what the flags say of a bundle's files.
func (f *Flags) FileOptions() (bundle.FileOptions, error) {
	return bundle.ParseFileOptions(f.Overlay, f.FileAccess, f.FileAccessMounts, f.HostUDS)
}

// Monitor returns what the flags say to a monitor.
func (f *Flags) Monitor() monitor.Options {
	return monitor.Options{
		Platform: boot.Platform(f.Platform), NoPatching: f.NoSyscallPatching, Strace: f.Strace, Debug: f.Debug,
		Trace: monitor.TraceOptions{Only: f.TraceOnly, Deny: f.Deny, Fake: f.Fake},
	}
}
