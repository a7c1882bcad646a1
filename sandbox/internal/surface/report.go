// Package surface sums a trace up into a Report of all that a program asked of the
// kernel, and writes that for people, spreadsheets and container runtimes. It is not
// an API.
//
// Memory does not grow with the trace: every table that a guest can add to has a
// limit, and a Report says which were reached. Any text in a Report may be the
// guest's, or come from a file that anybody made, so each format escapes all of it.
package surface

import (
	"time"

	"github.com/redoubt-sandbox/redoubt/trace"
)

// These open a Report in JSON. docs/surface.md describes the format.
const (
	reportFormat  = "redoubt-surface"
	reportVersion = 1
)

// A Report is the surface of one run.
type Report struct {
	Format  string `json:"format"`
	Version int    `json:"version"`

	Command  []string      `json:"command"`
	Duration time.Duration `json:"duration"`
	Total    Tally         `json:"total"`

	// Partial is why the trace was not meant to have every call.
	Partial string `json:"partial,omitempty"`
	// Warnings say what was lost or cut.
	Warnings []string `json:"warnings"`

	Syscalls []Syscall `json:"syscalls"`
	Programs []Program `json:"programs"`
	// Codes has a Use for each operation of such syscalls as ioctl, and Paths one
	// for each syscall and path in /proc, /sys or /dev.
	Codes []Use `json:"codes"`
	Paths []Use `json:"paths"`
	// Unsupported names the errno and the code, and Signals the signal alone.
	Unsupported []Use  `json:"unsupported"`
	Signals     []Use  `json:"signals"`
	Timeline    []Span `json:"timeline"`

	Host Host `json:"host"`
}

// A Tally sums calls up. Time includes waiting.
type Tally struct {
	Calls  uint64        `json:"calls"`
	Errors uint64        `json:"errors"`
	Time   time.Duration `json:"time"`
}

// A Use is the calls of a syscall, or those of them that concern Name.
type Use struct {
	Syscall string `json:"syscall,omitempty"`
	Name    string `json:"name,omitempty"`
	Tally
}

// A Syscall is one that was called. Family is empty if Linux has no such syscall.
type Syscall struct {
	Name   string `json:"name"`
	Family string `json:"family"`
	Tally
	Errnos map[string]uint64 `json:"errnos,omitempty"`

	// Refusal is the errno of a syscall that was never carried out, because a rule
	// or a seccomp filter failed every call, or Redoubt lacks it.
	Refusal string `json:"refusal,omitempty"`
}

// A Program is the calls of all processes while they ran one file.
type Program struct {
	Path string `json:"path"`
	Tally
	Syscalls []Use `json:"syscalls"`
}

// A Span is the time for which one process ran one program.
type Span struct {
	PID     trace.PID     `json:"pid"`
	Parent  trace.PID     `json:"parent"`
	Program string        `json:"program"`
	Command string        `json:"command,omitempty"` // empty in a fork
	Start   time.Duration `json:"start"`
	End     time.Duration `json:"end"`
	Calls   uint64        `json:"calls"`

	// Ending is endedByExec, "status N" or a signal, or empty if the trace ended first.
	Ending string `json:"ending,omitempty"`
}

const endedByExec = "exec"
