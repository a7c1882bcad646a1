package adhoc

import (
	"fmt"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/monitor"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/workspace"
)

// enterWorkspace makes the guest keep its changes to its folder, if that is asked for.
func (s *Sandbox) enterWorkspace(c *monitor.Container) error {
	name, dir := s.options.Workspace, s.view.Dir
	if name == "" {
		return nil
	}
	mount := c.Guest.Workspace
	if mount == nil || mount.Kind != boot.Bind {
		return fmt.Errorf("--workspace cannot cover %s, which is hidden from the sandbox or shared by --read or --write; "+
			"run from a project's folder, and add only other paths", escape.Line(dir))
	}
	w, err := workspace.Enter(name, dir)
	if err != nil {
		return err
	}
	s.Monitor.Hold(w.Close)
	for _, path := range c.Files.Exports[mount.Export].Rules.Covered {
		if err := w.CheckMountPoint(path); err != nil {
			return err
		}
	}
	mount.OnDisk, c.Files.Workspace = true, &gofer.Workspace{Export: mount.Export, HostPath: w.Path}
	if s.options.Idle {
		return w.AdmitReaders()
	}
	return nil
}

// fateOfChanges is for a guest that has changed the current folder.
func fateOfChanges(dir, workspace string) string {
	if workspace == "" {
		return fmt.Sprintf("the program's changes to %s were thrown away", dir)
	}
	return fmt.Sprintf("the program's changes to %s are kept; see `redoubt diff %s`, then `redoubt apply %[2]s` or `redoubt discard %[2]s`", dir, workspace)
}
