// Package trace is the format of a syscall trace, and the rules of an experiment.
// It is not an API.
//
// A trace is lines of JSON: a Header, then Events, the last of which is an End.
// docs/tracing.md describes them. The guest chose much of an Event's text, and a
// file may come from anywhere, so whoever shows one must escape it.
package trace

import "time"

// Format and Version open every trace. Version grows only when a reader of the
// last one would go wrong: readers pass over fields and kinds that they do not know.
const (
	Format  = "redoubt-trace"
	Version = 1
)

// MaxLine bounds a line of a trace, in bytes.
const MaxLine = 1 << 20

// A Header is the first line of a trace.
type Header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`

	// Start is the zero of each Event's Time.
	Start   time.Time `json:"start"`
	Command []string  `json:"command,omitempty"`

	// Container is the ID of an OCI container. Attached says that it ran before Start.
	Container string `json:"container,omitempty"`
	Attached  bool   `json:"attached,omitempty"`

	// Only is the filter, if some syscalls were left out.
	Only []string `json:"only,omitempty"`
	// Deny and Fake are the rules of the experiment.
	Deny []string `json:"deny,omitempty"`
	Fake []string `json:"fake,omitempty"`
}

// Kind is what an Event is about.
type Kind string

// The kinds of event.
const (
	Syscall Kind = "syscall" // a thread has finished a call, or never will
	Signal  Kind = "signal"  // a thread has taken a signal
	Fork    Kind = "fork"    // Parent has made the process
	Exec    Kind = "exec"    // the process runs Program with Args from now on
	Exit    Kind = "exit"    // the process has ended, with Status or by Signal
	End     Kind = "end"     // the last line

	// Blocked is a call that has waited for a while. A Syscall follows. No file has it.
	Blocked Kind = "blocked"
)

// PID is the id of a process or a thread in its container.
type PID int32

// A Mark says who answered a call in the kernel's stead.
type Mark string

// The marks.
const (
	Denied   Mark = "denied"   // a Rule made it fail
	Faked    Mark = "faked"    // a Rule made it succeed
	Filtered Mark = "filtered" // a seccomp filter of the guest's stopped it
)

// A Gap is what Redoubt lacks for a call.
type Gap string

// The gaps.
const (
	// NoSyscall is a syscall that has no handler.
	NoSyscall Gap = "syscall"
	// NoArguments is a partly supported syscall that failed as it does for what it
	// leaves out. A plain mistake can fail in the same way.
	NoArguments Gap = "arguments"
)

// An Event is a line of a trace. Program and Paths are as audit.TextOf leaves them,
// and so are the Args of an Exec.
type Event struct {
	Kind Kind `json:"type"`
	// Time is since Header.Start. For a call it is when that began, so it is not in order.
	Time    time.Duration `json:"time"`
	PID     PID           `json:"pid"`
	TID     PID           `json:"tid"`
	Program string        `json:"program"` // the path that the process last executed

	// Syscall is a name, or for a number without one "syscall_0x3e7" or "i386_0xb".
	Syscall string `json:"syscall"`
	// Code is the operation of a syscall that has many, as a Rule names it: "TCGETS".
	Code string `json:"code"`
	// Args are those of a call, each in strace's style, or those of a program.
	Args []string `json:"args"`
	// Paths are those among a call's arguments, made absolute. Symlinks are not resolved.
	Paths []string `json:"paths"`

	// A call has Errno, or is Unfinished, or else has Result.
	Result     int64  `json:"result"`
	ResultText string `json:"result_text"` // if Result is not best read in decimal
	Errno      string `json:"errno"`       // "ENOENT"; or "ERESTARTSYS" and its kin, for a signal
	Unfinished bool   `json:"unfinished"`  // it never returned, or not before the End

	Duration    time.Duration `json:"duration"`
	Mark        Mark          `json:"mark"`
	Unsupported Gap           `json:"unsupported"`

	Signal  string `json:"signal"`  // "SIGTERM"
	Address string `json:"address"` // of the fault behind a Signal
	Parent  PID    `json:"parent"`  // of a Fork or an Exec; 0 is outside the container
	Status  int    `json:"status"`  // of an Exit, as a shell shows it

	// Events is how many came before an End. Lost, if not empty, is why some are missing.
	Events int64  `json:"events"`
	Lost   string `json:"lost"`
}
