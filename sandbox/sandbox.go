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
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/oci"
)

// Init must be the first call in main. In a process that this package started
// as part of a sandbox, it does that process's work and never returns.
func Init() { monitor.Init() }

// A Runtime starts and deletes sandboxes. Its zero value has the defaults.
type Runtime struct {
	// Platform is "systrap", "ptrace" or "kvm". If it is empty, it is systrap, or
	// ptrace where systrap cannot run.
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

func (r *Runtime) full() *oci.Runtime {
	return &oci.Runtime{
		Platform: r.Platform, NoSyscallPatching: r.NoSyscallPatching, StateDir: r.StateDir,
		Strace: r.Strace, Debug: r.Debug, DebugLog: r.DebugLog, Network: "none",
	}
}

// Do runs an installed program, with args[0] as its name. It sees the system's
// folders and the current folder, but no home folders or credentials, a clean
// environment and loopback only. Its writes are thrown away.
//
// The status is what a shell would show: the program's own, or 128+n if signal n
// killed it. With an error it is 127 if the program was not found, 126 if it
// could not be executed, and otherwise 0.
func (r *Runtime) Do(args []string) (status int, err error) {
	return r.full().Do(oci.DoOptions{Args: args})
}

// Run runs the OCI bundle in a folder as the container id, which exists until
// Run returns, and has loopback only. The results are those of [Runtime.Do].
func (r *Runtime) Run(id, bundleDir string) (status int, err error) {
	return r.full().Run(id, oci.CreateOptions{Bundle: bundleDir})
}

// Delete removes a container that has stopped. With force it first kills a
// container that is running, and one that does not exist is no error.
func (r *Runtime) Delete(id string, force bool) error { return r.full().Delete(id, force) }
