package boot

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// An operation is what a packet asks, or why the Sentry sends it.
type operation uint8

// Requests, each of which gets one reply.
const (
	opAttach operation = iota + 1
	opConnect
	opCreate
	opStart
	opExec
	opSignal
	opResize
	opWait
	opStatus
	opProcesses
	opPause
	opResume
	opUpdate
	opUsage
	opForward
	opTrace
	opProfile
	opOpen
	opRead
	opWrite
	opClose
)

// Messages from the Sentry. Those after the replies answer no request.
const (
	opDone operation = iota + 64
	opFailed
	opNotice
	opInputWanted
	opStopped

	// opBroken is the last word of a Sentry that could not start.
	opBroken
)

// A header is the fixed part of a message, in either direction. A body may follow:
// gob in a request, and text or JSON from the Sentry, which is distrusted.
type header struct {
	Op       operation
	Sequence uint32 // pairs a reply with its request

	PID    PID
	Target Target
	Signal uint8
	Size   unix.Winsize
	Port   uint16

	Status    uint8
	Cause     cause
	Phase     Phase
	Wrote     bool
	OOMKilled bool
}

// PID is a process's id in its container.
type PID int32

// A Target is who gets a signal.
type Target uint8

// The targets.
const (
	// ToProcess is the process with a PID, or for 0 the container's first.
	ToProcess Target = iota
	// ToJob is those who would get a signal from the keyboard of that process.
	ToJob
	// ToAll is every process of the container. It is no error if none is left.
	ToAll
	// ToGroup is the process group of one that Exec started, even if that has ended.
	ToGroup
)

// Phase is how far a container has come.
type Phase uint8

// The phases.
const (
	PhaseCreated Phase = iota + 1
	PhaseRunning
	PhasePaused
	PhaseStopped
)

// String is the OCI's name for the phase.
func (p Phase) String() string {
	switch p {
	case PhaseCreated:
		return "created"
	case PhaseRunning:
		return "running"
	case PhasePaused:
		return "paused"
	}
	return "stopped"
}

// An Exit is how a process ended.
type Exit struct {
	// Status is what a shell would show: 128+n for a death by signal n.
	Status uint8
	// Signal is that signal, or 0.
	Signal unix.Signal
	// OOMKilled says that it was killed because its container ran out of memory.
	OOMKilled bool
	// Wrote says that the guest changed Container.Workspace.
	Wrote bool
}

// ProcessInfo is a line of ps. The guest chose the strings: escape them for a terminal.
type ProcessInfo struct {
	PID, Parent PID
	UID         uint32
	Threads     []PID
	State       string // the letter of /proc/PID/stat
	Terminal    string // such as "pts/0", or empty
	Started     int64  // in nanoseconds since 1970
	CPU         int64  // in nanoseconds
	Name        string
	Args        []string
}

// Usage is what a container uses, by the Sentry's count.
type Usage struct {
	Resources Resources

	Tasks int64
	// UserCPU and SystemCPU are in nanoseconds, and include ended processes.
	UserCPU, SystemCPU int64
	// Memory is the bytes that its processes and its files in memory hold.
	Memory   int64
	OOMKills int64
	// Files is the part of Memory that files hold.
	Files int64
	// RefusedTasks counts those that the limit has prevented.
	RefusedTasks int64

	// Interfaces are the sandbox's.
	Interfaces []InterfaceUsage
}

// InterfaceUsage counts the traffic of a network interface.
type InterfaceUsage struct {
	Name                                   string
	RxBytes, RxPackets, TxBytes, TxPackets uint64
}

// createBody and execBody are the bodies of their requests. That of any other is
// the container's ID alone, but for opUpdate, opTrace, opProfile and those on files. They
// are gob because, unlike JSON, it keeps arguments and paths that are not UTF-8.
type createBody struct {
	Container Container
}

type execBody struct {
	ID      string
	Process Process
}

type openBody struct {
	ID, Path string
	Flags    vfs.OpenFlags
	Mode     vfs.Mode
	As       Process
}

type traceBody struct {
	ID   string
	Only []string
}

type profileBody struct {
	Kind Profile
	Time time.Duration
}

type updateBody struct {
	ID        string
	Resources Resources
}
