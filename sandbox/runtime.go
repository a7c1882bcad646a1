package sandbox

import (
	"os"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/adhoc"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
	"github.com/redoubt-sandbox/redoubt/sandbox/setup"
)

// Init must be the first call in main, or in TestMain. In a process that this package
// started as part of a sandbox, it does that process's work and never returns.
func Init() { monitor.Init() }

// A Runtime says how this host runs sandboxes. Its zero value has the defaults.
type Runtime struct {
	// Platform is "systrap", "ptrace" or "kvm". If it is empty, it is systrap, or
	// ptrace where systrap cannot run.
	Platform string

	// NoSyscallPatching stops systrap from rewriting the guest's hot syscall
	// instructions in memory. It is for programs that check or move their own code.
	NoSyscallPatching bool

	// StateDir is the folder that records containers and named sandboxes. If it is empty,
	// it is /run/redoubt for root, and a private folder for other users.
	StateDir string

	// Strace logs every syscall of the guest. Debug logs a timeline of start-up,
	// and the syscalls that are not supported.
	Strace, Debug bool

	// DebugLog is a file to append the log to, instead of standard error.
	DebugLog string

	// DebugLogJSON makes each line of DebugLog an object with "level", "msg" and "time".
	DebugLogJSON bool

	// IgnoreCgroups makes no cgroup. A [Policy]'s limits are then kept without one, as they
	// are for a user who can have none.
	IgnoreCgroups bool
}

func (r *Runtime) flags() setup.Flags {
	flags := setup.Flags{
		Platform: r.Platform, NoSyscallPatching: r.NoSyscallPatching, StateDir: r.StateDir, IgnoreCgroups: r.IgnoreCgroups,
		Strace: r.Strace, Debug: r.Debug, DebugLog: r.DebugLog, Network: "none",
	}
	if r.DebugLogJSON {
		flags.DebugLogFormat = "json"
	}
	return flags
}

// Do runs an installed program, with args[0] as its name. It sees the system's
// folders and the current folder, but no home folders or credentials, a clean
// environment and loopback only. Its writes are thrown away.
//
// The status is what a shell would show: the program's own, or 128+n if signal n
// killed it. With an error it is 127 if the program was not found, 126 if it
// could not be executed, and otherwise 0.
func (r *Runtime) Do(args []string) (status int, err error) {
	return r.DoWith(Config{LoopbackOnly: true, Messages: os.Stderr}, args)
}

// DoWith is [Runtime.Do] in the sandbox that config describes, which ends when the program
// does. The status is 124 if its [Policy.Timeout] ran out. With an image, args go to its
// entrypoint, and without any its own command runs.
func (r *Runtime) DoWith(config Config, args []string) (status int, err error) {
	flags, options, err := config.translate(r)
	if err != nil {
		return 0, err
	}
	options.Args = args
	status, err = adhoc.Do(flags, options, config.listeners())
	return status, classify(err)
}

// Run runs the OCI bundle in a folder as the container id, which exists until
// Run returns, and has loopback only. The results are those of [Runtime.Do].
func (r *Runtime) Run(id, bundleDir string) (status int, err error) {
	status, err = (&oci.Runtime{Flags: r.flags()}).Run(id, oci.CreateOptions{Bundle: bundleDir})
	return status, classify(err)
}

// Delete removes a container that has stopped. With force it first kills a container or
// a named sandbox that is running, and one that does not exist is no error.
func (r *Runtime) Delete(id string, force bool) error {
	return (&oci.Runtime{Flags: r.flags()}).Delete(id, force)
}
