package monitor

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/logs"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/namespace"
)

// The descriptors of a detached monitor, after the guest's standard streams.
const (
	launcherFD = 3
	logFD      = 4
	auditFD    = 5
	traceFD    = 6
	extraFD    = 7 // and up
)

// folderVariable has, in a container's monitor, the path of its record's folder.
const folderVariable = "REDOUBT_CONTAINER="

// A Job is what a detached monitor is to do: make a Container, or Exec a process.
type Job struct {
	Options Options
	// Record is the container's folder.
	Record    string
	Container *Container
	Exec      *boot.Process

	// Terminal says that the monitor's streams are a pty, which it relays.
	Terminal bool
	// OwnPIDs says that it is in another PID namespace than /proc shows.
	OwnPIDs bool
	// Root, if it has a mount namespace of its own, is what that finally holds.
	Root []namespace.Mount
}

// An assignment is a Job, and what its launcher adds.
type assignment struct {
	Job
	LogName  string // empty if the log is standard error
	LogJSON  bool
	AuditLog string // its name, if one is kept
	Trace    string // likewise
	Extra    int
}

// An outcome is a detached monitor's answer.
type outcome struct {
	PID    boot.PID
	Error  string
	Status uint8
}

// A Detached is a monitor that this process has launched. It ends unless it is told
// to Remain, so a launcher that is killed leaves nothing running.
type Detached struct {
	PID int

	assignment assignment
	socket     *os.File
	remains    bool
}

// Launch starts a monitor in the namespaces of the calling thread. It does nothing
// until Assign. The host's ps shows args after its name. auditLog and trace may be nil.
func Launch(job Job, args []string, streams boot.Streams, log *logs.Log, auditLog, trace *os.File) (*Detached, error) {
	// An engine may wait for the end of a pipe that it left open in this process.
	if err := unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, fmt.Errorf("start the monitor: close_range: %w", err)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("make a socket for the monitor: %w", err)
	}
	defer unix.Close(pair[1])
	d := &Detached{assignment: assignment{Job: job, Extra: len(streams.Extra)}, socket: os.NewFile(uintptr(pair[0]), "monitor")}
	fds := slices.Concat(streams.Standard[:], []int{pair[1], -1, -1, -1}, streams.Extra)
	if log.File != os.Stderr {
		fds[logFD], d.assignment.LogName, d.assignment.LogJSON = int(log.File.Fd()), log.File.Name(), log.JSON
	}
	if auditLog != nil {
		fds[auditFD], d.assignment.AuditLog = int(auditLog.Fd()), auditLog.Name()
	}
	if trace != nil {
		fds[traceFD], d.assignment.Trace = int(trace.Fd()), trace.Name()
	}
	// The container's quota arrives at an uncertain moment, and must not size the Sentry.
	attr := &syscall.ProcAttr{Dir: "/", Env: []string{"GODEBUG=containermaxprocs=0,updatemaxprocs=0"}}
	attr.Sys = &syscall.SysProcAttr{Setsid: true, Setctty: job.Terminal}
	if job.Container != nil {
		attr.Env = append(attr.Env, folderVariable+job.Record)
	}
	for _, fd := range fds {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	// Package os would first fork a trial child, which would be the new PID namespace's init.
	if d.PID, err = syscall.ForkExec("/proc/self/exe", append([]string{monitorName}, args...), attr); err != nil {
		d.socket.Close()
		return nil, fmt.Errorf("start the monitor: %w", err)
	}
	return d, nil
}

// Assign returns once the monitor has made its container, or started its process,
// whose PID it returns.
func (d *Detached) Assign() (boot.PID, error) {
	var answer outcome
	err := gob.NewEncoder(d.socket).Encode(d.assignment)
	if err == nil {
		err = gob.NewDecoder(d.socket).Decode(&answer)
	}
	if err != nil {
		if status := d.end(); status.Signaled() && status.Signal() == unix.SIGKILL {
			return 0, errors.New("the monitor was killed as it started, perhaps because the limit on memory is too low")
		}
		return 0, fmt.Errorf("the monitor failed as it started, which is a bug in Redoubt (%w)", err)
	}
	if answer.Error != "" {
		// The monitor is giving back what it took, and then exits.
		_, _ = d.socket.Read(make([]byte, 1))
		return 0, &boot.Failure{Text: answer.Error, Status: answer.Status}
	}
	return answer.PID, nil
}

// Remain lets the monitor outlive this process.
func (d *Detached) Remain() error {
	if _, err := d.socket.Write([]byte{0}); err != nil {
		return errors.New("the monitor was killed as it started")
	}
	d.remains = true
	return nil
}

// Close ends a monitor that was not told to Remain.
func (d *Detached) Close() {
	if !d.remains {
		d.end()
	}
	d.socket.Close()
}

func (d *Detached) end() (status unix.WaitStatus) {
	if d.PID == 0 {
		return 0
	}
	_ = unix.Kill(d.PID, unix.SIGKILL) // It is a child that has not been reaped.
	for {
		if _, err := unix.Wait4(d.PID, &status, 0, nil); err != unix.EINTR {
			d.PID = 0
			return status
		}
	}
}

// FolderOf returns the record's folder of the container whose detached monitor has
// a PID, or "". Any process can claim one, so the word of another program is not taken.
func FolderOf(pid int) string {
	ours, _ := os.Stat("/proc/self/exe")
	theirs, _ := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
	if !os.SameFile(ours, theirs) {
		return ""
	}
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	for variable := range bytes.SplitSeq(environment, []byte{0}) {
		if path, ok := bytes.CutPrefix(variable, []byte(folderVariable)); ok {
			return string(path)
		}
	}
	return ""
}
