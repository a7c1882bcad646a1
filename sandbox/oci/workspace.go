package oci

import (
	"fmt"
	"io"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/workspace"
)

// The flags and arguments of `diff` and `apply`.
type (
	DiffOptions  = workspace.DiffOptions
	ApplyOptions = workspace.ApplyOptions
)

// enterWorkspace makes a container of `do` keep its changes to the current folder.
func enterWorkspace(name, dir string, c *monitor.Container) (*workspace.Workspace, error) {
	mount := c.Guest.Workspace
	if mount == nil || mount.Kind != boot.Bind {
		return nil, fmt.Errorf("--workspace cannot cover %s, which is hidden from the sandbox or shared by --read or --write; "+
			"run from a project's folder, and add only other paths", escape.Line(dir))
	}
	w, err := workspace.Enter(name, dir)
	if err != nil {
		return nil, err
	}
	for _, path := range c.Files.Exports[mount.Export].Rules.Covered {
		if err := w.CheckMountPoint(path); err != nil {
			w.Close()
			return nil, err
		}
	}
	mount.OnDisk, c.Files.Workspace = true, &gofer.Workspace{Export: mount.Export, HostPath: w.Path}
	return w, nil
}

// fateOfChanges is for a guest that has changed the current folder.
func fateOfChanges(dir, workspace string) string {
	if workspace == "" {
		return fmt.Sprintf("the program's changes to %s were thrown away", dir)
	}
	return fmt.Sprintf("the program's changes to %s are kept; see `redoubt diff %s`, then `redoubt apply %[2]s` or `redoubt discard %[2]s`", dir, workspace)
}

// ListWorkspaces prints the user's workspaces.
func ListWorkspaces(out io.Writer, asJSON bool) error { return workspace.List(out, asJSON) }

// Diff prints a workspace's changes.
func Diff(out io.Writer, name string, options DiffOptions) error {
	w, err := workspace.Open(name, workspace.ToRead)
	if err != nil {
		return err
	}
	defer w.Close()
	return w.Diff(out, options)
}

// Apply carries a workspace's changes to the host, and reports whether it refused any.
func Apply(out io.Writer, name string, options ApplyOptions) (refused bool, err error) {
	w, err := workspace.Open(name, workspace.ToWrite)
	if err != nil {
		return false, err
	}
	defer w.Close()
	return w.Apply(out, options)
}

// Discard removes a workspace.
func Discard(name string) error { return workspace.Discard(name) }
