package sandbox

import (
	"slices"
	"time"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/adhoc"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/journal"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// An AuditEvent is something that a sandbox did or was denied. Its fields are those of a line
// of the audit log, without the escapes. Later versions may add kinds and reasons.
type AuditEvent struct {
	Time time.Time

	// Kind is "file", "lookup", "connection", "secret" or "program".
	Kind string

	// Op is a verb for a file, such as "create", and the protocol of a connection.
	Op string

	// Path is the host's, but for a program. To is the new name of a rename or a link.
	Path, To string

	// Args and PID are a program's.
	Args []string
	PID  int

	// Host is the name that was asked for, Address an address and a port, and Variable a secret's name.
	Host, Address, Variable string

	// Denied is why it was refused, such as "hidden" or "not-allowed", and is empty if it was not.
	Denied string
}

// A TraceEvent is a step of the guest's. Its fields are those of a line of a trace, and
// its paths are without the escapes. Later versions may add kinds.
type TraceEvent struct {
	// Kind is "syscall", "signal", "fork", "exec" or "exit".
	Kind string

	// Time is since the sandbox started. For a syscall it is when that began, so it is not in order.
	Time time.Duration

	PID, TID int
	Program  string // the path that the process last executed

	// Syscall is a name, and Code the operation of a syscall that has many, such as "TCGETS".
	Syscall, Code string

	// Args are those of a syscall, each in strace's style, or those of an exec.
	// Paths are those among a syscall's arguments, made absolute.
	Args, Paths []string

	// A syscall has Errno, such as "ENOENT", or is Unfinished, or else has Result.
	Result     int64
	Errno      string
	Unfinished bool
	Duration   time.Duration

	Signal string // such as "SIGTERM"
	Parent int    // of a fork or an exec; 0 is outside the sandbox
	Status int    // of an exit, as a shell shows it
}

func (c *Config) listeners() adhoc.Listeners {
	l := adhoc.Listeners{Messages: c.Messages}
	if hear := c.Audit; hear != nil {
		l.Audit = func(e journal.Entry) {
			if e.Kind != journal.Start && e.Kind != journal.End {
				hear(auditEvent(e))
			}
		}
	}
	if hear := c.Trace; hear != nil {
		l.Trace = func(e *trace.Event) {
			if e.Kind != trace.Blocked {
				hear(traceEvent(e))
			}
		}
	}
	return l
}

func unescaped[T ~string](texts []T) (raw []string) {
	for _, text := range texts {
		raw = append(raw, audit.Text(text).Raw())
	}
	return raw
}

func auditEvent(e journal.Entry) AuditEvent {
	return AuditEvent{
		Time: e.Time, Kind: string(e.Kind), Op: e.Op, Path: e.Path.Raw(), To: e.To.Raw(), Args: unescaped(e.Args), PID: int(e.PID),
		Host: e.Host.Raw(), Address: e.Address, Variable: e.Variable, Denied: string(e.Denied),
	}
}

func traceEvent(e *trace.Event) TraceEvent {
	args := slices.Clone(e.Args)
	if e.Kind == trace.Exec {
		args = unescaped(args)
	}
	return TraceEvent{
		Kind: string(e.Kind), Time: e.Time, PID: int(e.PID), TID: int(e.TID), Program: audit.Text(e.Program).Raw(),
		Syscall: e.Syscall, Code: e.Code, Args: args, Paths: unescaped(e.Paths),
		Result: e.Result, Errno: e.Errno, Unfinished: e.Unfinished, Duration: e.Duration,
		Signal: e.Signal, Parent: int(e.Parent), Status: e.Status,
	}
}
