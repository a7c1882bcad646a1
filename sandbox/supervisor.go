package sandbox

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/child"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/terminal"
)

// A supervisor is the caller's side of one sandbox. Its fields are set in order
// as the sandbox starts, and close releases those that are.
type supervisor struct {
	config  boot.Config
	logFile *os.File
	log     *logrus.Logger

	terminal      *terminal.Relay
	configPipe    *os.File
	goferReport   int // a pipe that holds what the gofer has printed
	control       *boot.Client
	container     boot.Container
	goferSocket   int
	sentry, gofer *child.Process
	signals       chan os.Signal
}

func (r *Runtime) newSupervisor() (*supervisor, error) {
	if !initCalled.Load() {
		return nil, errors.New("this program cannot start a sandbox: its main must call sandbox.Init first")
	}
	s := &supervisor{logFile: os.Stderr, goferReport: child.Closed}
	s.config.Platform, s.config.Strace = boot.Platform(r.Platform), r.Strace
	s.config.NoPatching = r.NoSyscallPatching
	if err := s.config.Platform.Check(); err != nil {
		return nil, err
	}
	if r.DebugLog != "" {
		var err error
		if s.logFile, err = os.OpenFile(r.DebugLog, os.O_WRONLY|os.O_CREATE|os.O_APPEND|unix.O_NOCTTY, 0o600); err != nil {
			return nil, fmt.Errorf("debug log: %w", err)
		}
	}
	_, notTerminal := unix.IoctlGetTermios(int(s.logFile.Fd()), unix.TCGETS)
	s.config.Log = boot.LogConfig{Debug: r.Debug, Start: time.Now(), Terminal: notTerminal == nil}
	s.log = s.config.Log.NewLog(s.logFile, "cli")
	return s, nil
}

// useTerminal gives the guest a pty, if any standard stream is a terminal.
func (s *supervisor) useTerminal() (found bool, err error) {
	s.terminal, err = terminal.Open()
	return s.terminal != nil, err
}

// tell says one line to the user, wherever the log goes.
func (s *supervisor) tell(text string) { fmt.Fprintln(os.Stderr, "redoubt:", text) }

// run lets the Sentry go ahead, and returns its last message. By then the
// sandbox has been killed, its output written and the terminal restored.
func (s *supervisor) run() (boot.Exit, error) {
	// This fails only if the Sentry has died, which is reported below.
	_ = s.config.Write(s.configPipe)
	s.log.Debug("sent the configuration")

	end, err := s.listen()
	if errors.Is(err, boot.ErrGone) {
		end, err = s.sentryDied()
	}
	s.end()
	if failure, ok := errors.AsType[*boot.Failure](err); ok {
		end.Status = failure.Status
	}
	s.log.Debugf("finished with status %d", end.Status)
	if errors.Is(err, boot.ErrUnconfined) {
		err = fmt.Errorf("%w; %s", err, child.Remedy())
	}
	if report := s.readGoferReport(); report != "" && err == nil {
		s.log.Warnf("the gofer failed: %s", report)
	} else if report != "" {
		s.log.Debugf("the gofer failed: %s", report)
	}
	return end, err
}

func (s *supervisor) listen() (boot.Exit, error) {
	streams := boot.Streams{Standard: [3]int{0, 1, 2}}
	if s.terminal != nil {
		s.container.Process.Terminal, streams.Terminal = &s.terminal.Guest, s.terminal.Peer
	}
	err := s.control.Create(&s.container, s.goferSocket, streams)
	unix.Close(s.goferSocket)
	if s.terminal != nil {
		s.terminal.ClosePeer()
	}
	if err == nil {
		err = s.control.Start("")
	}
	if err != nil {
		return boot.Exit{}, err
	}
	go s.forwardSignals()
	return s.control.Wait("", 0)
}

// sentryDied explains a Sentry that closed its socket without a last message.
func (s *supervisor) sentryDied() (boot.Exit, error) {
	s.sentry.Kill()
	status := s.sentry.Wait()
	if status.Signaled() && status.Signal() == unix.SIGKILL {
		// `delete --force` or the host has killed the sandbox, and so the guest.
		return boot.Exit{Status: 128 + uint8(unix.SIGKILL)}, nil
	}
	how := fmt.Sprintf("exited with status %d", status.ExitStatus())
	if status.Signaled() {
		how = "was killed by " + unix.SignalName(status.Signal())
	}
	where := "above"
	if s.logFile != os.Stderr {
		where = "in " + s.logFile.Name()
	}
	return boot.Exit{}, fmt.Errorf("the Sentry %s, which is a bug in Redoubt; any report is %s", how, where)
}

func (s *supervisor) readGoferReport() string {
	report := make([]byte, 64<<10)
	n, _ := unix.Read(s.goferReport, report)
	return strings.TrimSpace(string(report[:max(n, 0)]))
}

// end kills the sandbox, without waiting for the host to take it apart, and
// restores the terminal. It may be called again.
func (s *supervisor) end() {
	for _, process := range []*child.Process{s.sentry, s.gofer} {
		if process != nil {
			process.Kill()
		}
	}
	if s.terminal != nil {
		s.terminal.Close()
	}
}

func (s *supervisor) close() {
	s.end()
	if s.signals != nil {
		// This waits for another thread once for each signal. The exit status need not.
		go releaseSignals(s.signals)
	}
	if s.control != nil {
		s.control.Close()
	}
	if s.goferReport != child.Closed {
		unix.Close(s.goferReport)
	}
	if s.configPipe != nil {
		s.configPipe.Close()
	}
	if s.logFile != os.Stderr {
		s.logFile.Close()
	}
}
