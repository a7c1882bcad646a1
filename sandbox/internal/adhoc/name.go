package adhoc

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/bundle"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
)

// monitorPatience is how long a sandbox that has ended may take to give its name back.
const monitorPatience = 3 * time.Second

// takeName records the sandbox as a container, if it has a name, so that `exec` and the
// other commands can reach it. The record goes when the sandbox does.
func (s *Sandbox) takeName(c *monitor.Container) error {
	name := s.options.Name
	if name == "" {
		return nil
	} else if err := state.CheckID(name); err != nil {
		return err
	}
	folder, err := state.Open(s.flags.StateDir)
	if err != nil {
		return err
	}
	record := state.Record{
		ID: name, AdHoc: true, Created: time.Now().UTC(), Reached: specs.StateCreating, PID: os.Getpid(),
		Process: bundle.DescribeProcess(c.Guest.Process), AuditLog: s.flags.AuditPath(),
		Policy: &state.Policy{Files: s.flags.PolicyPaths(), Network: s.policy.Network, Limits: s.policy.Limits},
	}
	// Its life is the Sentry's from the start, so that no command kills this process.
	sentry, err := s.Monitor.SentryPID()
	if err != nil {
		return err
	} else if record.Life, err = state.Identify(sentry); err != nil {
		return fmt.Errorf("the sandbox died as it started: %w", err)
	}
	if old, err := folder.Load(name); err == nil && old.AdHoc && old.Status() == specs.StateStopped {
		// Its monitor was killed, or is about to remove it.
		old.AwaitMonitor(monitorPatience)
		_ = old.Remove(func() error { return nil }) // Create tells if it is still there.
	}
	created, err := folder.Create(record)
	if err != nil {
		return err
	}
	s.record, c.Guest.ID = created, name
	s.Monitor.Hold(func() {
		if err := created.Remove(func() error { return nil }); err != nil && !errors.Is(err, state.ErrMissing) {
			s.Monitor.Tell(fmt.Sprintf("sandbox %s has ended, but its record remains: %v", name, err))
		}
	})
	return nil
}

// announce records that the sandbox runs.
func (s *Sandbox) announce() error {
	if s.record == nil {
		return nil
	}
	return s.record.Change(func() error {
		s.record.Reached = specs.StateRunning
		return nil
	})
}
