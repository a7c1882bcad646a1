// Package oci is the life of a container, as the OCI runtime specification and runsc's
// commands have it. It is not an API.
//
// A command that fails leaves nothing behind. One that is killed leaves a record,
// from which Delete undoes the rest.
package oci

import (
	"errors"
	"fmt"
	"strings"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/state"
	"github.com/redoubt-sandbox/redoubt/sandbox/setup"
)

// A Runtime carries out the commands on containers.
type Runtime struct{ setup.Flags }

func (r *Runtime) warn(err error) { r.Warn(err.Error()) }

// with runs one command on a container, and names both in its error.
func (r *Runtime) with(command, id string, do func(*state.Container) error) error {
	if err := state.CheckID(id); err != nil {
		return err
	}
	folder, err := state.Open(r.StateDir)
	if err != nil {
		return err
	}
	c, err := folder.Load(id)
	if err == nil {
		err = do(c)
	}
	if err != nil {
		return fmt.Errorf("%s container %s: %w", command, id, err)
	}
	return nil
}

// ask calls a container's Sentry. Engines look for the words of boot.ErrNotRunning.
func ask(c *state.Container, call func(*boot.Client) error) error {
	if err := alive(c); err != nil {
		return err
	}
	client, err := monitor.Dial(c)
	if err == nil {
		defer client.Close()
		err = call(client)
	}
	return ended(err)
}

// ended gives one error for the ways in which a Sentry no longer has a container.
func ended(err error) error {
	if errors.Is(err, boot.ErrGone) || errors.Is(err, boot.ErrNoContainer) {
		return boot.ErrNotRunning
	}
	return err
}

// forEngines adds to an error of a program the words from which engines choose their exit status.
func forEngines(err error) error {
	if boot.ProgramStatus(err) == boot.StatusNotFound && !strings.Contains(err.Error(), "no such file or directory") {
		return fmt.Errorf("%w (executable file not found in $PATH)", err)
	}
	return err
}
