// Package monitor is the host process that stands for a container, or for a process
// that `exec` adds to one. It is not an API.
//
// A program that uses package sandbox is the monitor of each of its sandboxes. Any other
// monitor forwards signals, relays a terminal, and ends with the guest's status.
// If it dies, so does the guest. A container's monitor is the parent of its gofer.
// That of a sandbox's first container is also the parent of the Sentry, and passes
// it the connections of other commands.
package monitor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/child"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/logs"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/terminal"
)

// Options are what the global flags say of a sandbox.
type Options struct {
	Platform                  boot.Platform
	NoPatching, Strace, Debug bool
	Trace                     TraceOptions
	Role                      Role
}

// A Role is what a monitor's process is to the guest.
type Role uint8

const (
	// Foreground is a command that a shell waits for. The guest is its job.
	Foreground Role = iota
	// Embedded is a program with other things to do. The guest gets none of its streams or signals.
	Embedded
	// background is a process that only stands for the guest, with no user at its terminal.
	background
)

// A Monitor has one guest. Its fields are set in order as that starts, and Close
// releases those that are.
type Monitor struct {
	config  boot.Config
	logFile *logs.Log
	log     *logrus.Logger

	// Streams are the guest's. They start as this process's.
	Streams boot.Streams

	// Messages takes what Tell says, unless the monitor is detached. It starts as standard error.
	Messages io.Writer

	role    Role
	telling sync.Mutex
	held    []func()

	terminal      *terminal.Relay
	signals       chan os.Signal
	client        *boot.Client
	coming        chan newSentry
	configPipe    *os.File
	sentry, gofer *child.Process
	goferReport   int // a pipe that holds what the gofer has printed
	ending        atomic.Bool
	exited        chan struct{} // closed when Wait has heard of the end
	flushLog      func()
	network       *network.Attachment
	listener      *os.File
	exit          *state.Exit
	recorder      recorder
	tracer        tracer
	warden        warden

	// The guest is process pid of container id, or for 0 the whole container.
	id  string
	pid boot.PID
}

// New returns a Monitor that has no guest yet.
func New(options Options, log *logs.Log) (*Monitor, error) {
	if !initCalled.Load() {
		return nil, errors.New("this program cannot start a sandbox: its main must call sandbox.Init first")
	}
	if err := options.Platform.Check(); err != nil {
		return nil, err
	}
	m := &Monitor{logFile: log, goferReport: child.Closed, exited: make(chan struct{}), Streams: boot.Streams{Standard: [3]int{0, 1, 2}}}
	if m.role, m.Messages = options.Role, os.Stderr; m.role == Embedded {
		null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", os.DevNull, err)
		}
		m.Streams.Standard = [3]int{null, null, null}
		m.Hold(func() { unix.Close(null) })
	}
	m.config.Platform, m.config.Strace, m.config.NoPatching = options.Platform, options.Strace, options.NoPatching
	m.tracer.TraceOptions, m.config.StraceOnly = options.Trace, options.Trace.Only
	m.tracer.impatience = make(chan struct{}, 1)
	m.config.Log = boot.LogConfig{Debug: options.Debug, Start: time.Now(), Terminal: log.IsTerminal()}
	m.log = m.config.Log.NewLog(log, "cli")
	return m, nil
}

// UseTerminal gives the guest a pty, if any standard stream is a terminal. With
// all, the pty is then each of the guest's streams, as under runc.
func (m *Monitor) UseTerminal(all bool) (found bool, err error) {
	if m.terminal, err = terminal.Open(); m.terminal != nil && all {
		m.terminal.Guest.Streams = [3]bool{true, true, true}
	}
	return m.terminal != nil, err
}

// Tell says one line to the user, wherever the log goes.
func (m *Monitor) Tell(text string) {
	text = escape.Line(text)
	if m.role == background {
		m.logFile.Print("warning", text)
	} else {
		m.telling.Lock()
		defer m.telling.Unlock()
		fmt.Fprintln(m.Messages, "redoubt:", text)
	}
}

// Hold has Close call release, before those who wait for the container hear of its end.
func (m *Monitor) Hold(release func()) { m.held = append(m.held, release) }

// connect makes a socket the guest's lifeline.
func (m *Monitor) connect(socket int) {
	events := boot.Events{Notice: m.Tell}
	if m.terminal != nil && m.role != background {
		events.InputWanted = m.terminal.TakeKeyboard
		events.Stopped = func() { _ = unix.Kill(os.Getpid(), unix.SIGTSTP) }
	}
	m.client = boot.NewClient(socket, events)
}

// withStreams calls send with the streams of a process, whose Terminal it sets.
func (m *Monitor) withStreams(p *boot.Process, send func(boot.Streams) error) error {
	for stream, fd := range append(m.Streams.Standard[:], m.Streams.Extra...) {
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
			continue
		}
		if stream > 2 {
			return fmt.Errorf("the program's descriptor %d is a folder, which a sandbox may not hold", stream)
		}
		return fmt.Errorf("standard %s is a folder, which a sandbox may not hold; redirect it to a file", [...]string{"input", "output", "error"}[stream])
	}
	streams := m.Streams
	if m.terminal != nil {
		p.Terminal, streams.Terminal = &m.terminal.Guest, m.terminal.Peer
		defer m.terminal.ClosePeer()
	}
	return m.explain(send(streams))
}

// Start lets a container that Create made run.
func (m *Monitor) Start() error { return m.explain(m.client.Start(m.id)) }

// Exec makes the guest a new process of a container.
func (m *Monitor) Exec(c *state.Container, p boot.Process) (boot.PID, error) {
	socket, err := dial(c)
	if err != nil {
		return 0, err
	}
	m.id, m.signals = c.ID, m.catchSignals()
	m.connect(socket)
	err = m.withStreams(&p, func(streams boot.Streams) (err error) {
		m.pid, err = m.client.Exec(m.id, &p, streams)
		return err
	})
	return m.pid, err
}

// Wait returns how the guest ended. By then the processes that Create started have
// been killed, the guest's output written and the terminal restored.
func (m *Monitor) Wait() (boot.Exit, error) {
	if m.signals != nil {
		go m.forwardSignals()
	}
	if m.gofer != nil {
		go m.watchGofer()
	}
	finish := m.enforce()
	exit, err := m.client.Wait(m.id, m.pid)
	close(m.exited)
	if err = m.explain(err); errors.Is(err, boot.ErrGone) {
		// The guest has gone with its sandbox. The Sentry's parent knows how.
		if m.sentry != nil && !m.ending.Load() {
			m.log.Warn(err)
		}
		exit, err = boot.Exit{Status: uint8(state.Killed), Signal: unix.SIGKILL}, nil
		m.awaitReports()
	}
	if exit.Signal == 0 {
		m.tracer.relax()
	}
	untraced := m.tracer.end()
	finish(&exit)
	m.end()
	unrecorded := m.endRecord(exit)
	if m.exit != nil && err == nil {
		if err := m.exit.Record(int(exit.Status)); err != nil {
			m.log.Warnf("record the exit status: %v", err)
		}
	}
	m.log.Debugf("finished with status %d", exit.Status)
	if report := m.readGoferReport(); report != "" {
		m.log.Warnf("the gofer failed: %s", report)
	}
	if unrecorded != nil {
		return boot.Exit{}, unrecorded
	} else if err == nil && m.role != background { // An engine needs the guest's status.
		err = untraced
	}
	return exit, err
}

// explain adds what only this side knows to an error of the client. ErrGone remains
// for a Sentry that was killed, or is another monitor's.
func (m *Monitor) explain(err error) error {
	if errors.Is(err, boot.ErrUnconfined) {
		return fmt.Errorf("%w; %s", err, child.Remedy())
	} else if !errors.Is(err, boot.ErrGone) || m.sentry == nil {
		return err
	}
	m.sentry.Kill()
	status := m.sentry.Wait()
	if status.Signaled() && status.Signal() == unix.SIGKILL {
		return fmt.Errorf("%w: the Sentry was killed, perhaps for want of memory", err)
	}
	m.flushLog()
	how := fmt.Sprintf("exited with status %d", status.ExitStatus())
	if status.Signaled() {
		how = "was killed by " + unix.SignalName(status.Signal())
	}
	where := "above"
	if m.logFile.File != os.Stderr {
		where = "in " + m.logFile.File.Name()
	}
	return fmt.Errorf("the Sentry %s, which is a bug in Redoubt; any report is %s", how, where)
}

func (m *Monitor) readGoferReport() string {
	if m.goferReport == child.Closed {
		return ""
	}
	report := make([]byte, 64<<10)
	n, _ := unix.Read(m.goferReport, report)
	return strings.TrimSpace(string(report[:max(n, 0)]))
}

// end kills the guest, without waiting for the host to take it apart, and restores
// the terminal. It may be called again.
func (m *Monitor) end() {
	m.ending.Store(true)
	for _, process := range []*child.Process{m.sentry, m.gofer} {
		if process != nil {
			process.Kill()
		}
	}
	if m.client != nil {
		m.client.Close()
	}
	if m.terminal != nil {
		m.terminal.Close()
	}
}

// Close kills the guest, if it has not ended, and undoes all that it needed.
func (m *Monitor) Close() {
	m.dropSentry()
	m.end()
	m.network.Close()
	_ = m.tracer.end() // Wait has reported it, or the guest never ran.
	m.recorder.close()
	m.warden.host.Close()
	if m.configPipe != nil {
		m.configPipe.Close()
	}
	if m.signals != nil {
		// This waits for another thread once for each signal. The exit status need not.
		go releaseSignals(m.signals)
	}
	if m.flushLog != nil {
		m.flushLog()
	}
	if m.listener != nil {
		m.listener.Close()
	}
	if m.goferReport != child.Closed {
		unix.Close(m.goferReport)
	}
	if m.role == Embedded {
		// The program goes on, and should find nothing left.
		for _, process := range []*child.Process{m.sentry, m.gofer} {
			if process != nil {
				process.Wait()
			}
		}
	}
	for _, release := range slices.Backward(m.held) {
		release()
	}
	if m.exit != nil {
		m.exit.Close()
	}
}
