// Package adhoc makes the sandboxes that have no bundle: those of `do`, and of package
// sandbox. It is not an API.
//
// The calling process is their monitor, so they end when it does.
package adhoc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/hostview"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/image"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/journal"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/limits"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/network"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
	"github.com/redoubt-sandbox/redoubt/sandbox/setup"
	"github.com/redoubt-sandbox/redoubt/trace"
)

// Options describe a sandbox.
type Options struct {
	// Args are the first program, unless the sandbox is Idle and only waits for others.
	Args []string
	Idle bool

	// Dir is the host's folder that it works in, if not the current one.
	Dir string

	// Rules come on top of those of the policy files.
	Rules []setup.Rule

	// Image, unless it is empty, is the root in place of the host's folders. The three
	// that follow are for that.
	Image      string
	Pull       image.PullPolicy
	Entrypoint *string
	User       string

	// Workspace, unless it is empty, names where the changes to Dir are kept.
	Workspace string

	// Name, unless it is empty, is the ID by which other commands reach it.
	Name string

	// Report, unless it is empty, is the path of a file that the guest must not get at.
	Report string

	// Meanwhile, if not nil, runs once the program has started.
	Meanwhile func(*monitor.Monitor, boot.Process)
}

// Listeners hear from a sandbox. Any may be nil.
type Listeners struct {
	// Messages takes what is meant for people.
	Messages io.Writer
	Audit    func(journal.Entry)
	Trace    func(*trace.Event)
}

// A Sandbox has been started.
type Sandbox struct {
	Monitor *monitor.Monitor

	// Process is the first one.
	Process boot.Process

	flags   *setup.Flags
	options Options
	policy  *policy.Policy
	view    *hostview.View
	record  *state.Container // nil if it has no name

	// held are released in reverse, when the guest has been killed.
	held []func()
}

// Do runs a program as a shell would, with this process's streams, terminal and signals, and
// returns its status. With an error that is 127 or 126 if the program was to blame, and otherwise 0.
func Do(flags *setup.Flags, options Options, listeners Listeners) (status int, err error) {
	if len(options.Args) == 0 && options.Image == "" {
		return 0, errors.New("no program to run")
	}
	s := &Sandbox{flags: flags, options: options}
	defer s.Close()
	if err := s.start(context.Background(), listeners, monitor.Foreground); err != nil {
		return boot.ProgramStatus(err), err
	}
	if options.Meanwhile != nil {
		go options.Meanwhile(s.Monitor, s.Process)
	}
	exit, err := s.Wait()
	return int(exit.Status), err
}

// Start makes a sandbox that has nothing of this process's streams, terminal or signals.
// ctx bounds the wait for an image.
func Start(ctx context.Context, flags *setup.Flags, options Options, listeners Listeners) (*Sandbox, error) {
	s := &Sandbox{flags: flags, options: options}
	if err := s.start(ctx, listeners, monitor.Embedded); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Sandbox) start(ctx context.Context, listeners Listeners, role monitor.Role) error {
	if err := s.startMonitor(listeners, role); err != nil {
		return err
	}
	m := s.Monitor
	container, err := s.describe(ctx, listeners.Messages)
	if err != nil {
		return err
	}
	if host := limits.New(s.policy.Limits, s.flags.IgnoreCgroups); host != nil {
		m.Limit(host)
		container.Prepare, container.Adopt = host.Place, host.Adopt
	}
	if err := s.takeName(container); err != nil {
		return err
	} else if err := s.openOutputs(container); err != nil {
		return err
	} else if err := s.enterWorkspace(container); err != nil {
		return err
	}
	for _, notice := range s.view.Notices {
		m.Tell(notice)
	}
	if role == monitor.Foreground {
		if _, err := m.UseTerminal(false); err != nil {
			return err
		}
	}
	if err = m.Create(container, s.record); err == nil {
		err = m.Start()
	}
	if s.Process = container.Guest.Process; err != nil {
		return s.Explain(err, s.Process.Args)
	}
	return s.announce()
}

func (s *Sandbox) startMonitor(listeners Listeners, role monitor.Role) error {
	if s.flags.NetworkMode() == network.Host {
		return setup.ErrHostNetwork
	}
	log, err := s.flags.OpenLog(s.options.Name)
	if err != nil {
		return err
	}
	s.held = append(s.held, log.Close)
	options := s.flags.Monitor()
	options.Role = role
	if s.Monitor, err = monitor.New(options, log); err != nil {
		return err
	}
	s.Monitor.Messages = cmp.Or(listeners.Messages, io.Discard)
	s.Monitor.OnAudit(listeners.Audit)
	s.Monitor.OnTrace(listeners.Trace)
	s.Monitor.Anticipate()
	return nil
}

// openOutputs opens the audit log and the trace.
func (s *Sandbox) openOutputs(c *monitor.Container) error {
	if report := s.options.Report; report != "" {
		if err := setup.CheckLinks(report, c.Files); err != nil {
			return fmt.Errorf("report %s: %w", report, err)
		}
	}
	auditLog, err := s.flags.OpenAuditLog(s.Monitor.Streams)
	if err != nil {
		return err
	}
	s.Monitor.KeepLog(auditLog)
	return s.flags.KeepTrace(s.Monitor, s.label(), c.Files)
}

// label stands for %ID% in the name of a trace.
func (s *Sandbox) label() string { return cmp.Or(s.options.Name, "do") }

// Wait returns how the first process ended, and so the sandbox.
func (s *Sandbox) Wait() (boot.Exit, error) {
	exit, err := s.Monitor.Wait()
	if exit.Wrote {
		s.Monitor.Tell(fateOfChanges(s.view.Dir, s.options.Workspace))
	}
	return exit, err
}

// Close kills the guest, unless it has ended, and gives back all that it had.
func (s *Sandbox) Close() {
	if s.Monitor != nil {
		s.Monitor.Close()
	}
	for _, release := range slices.Backward(s.held) {
		release()
	}
}
