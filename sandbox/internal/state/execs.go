package state

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// The monitor of each `exec` is an empty file, named for its process.
const (
	execPrefix = "exec-"
	execFormat = execPrefix + "%d-%d"
)

// AddExec records this process as the monitor of an `exec`, until it calls remove.
func (c *Container) AddExec() (remove func(), err error) {
	self, err := Identify(os.Getpid())
	if err != nil {
		return nil, err
	}
	path := c.execPath(self)
	// The lock keeps the file from appearing while the folder is being removed.
	err = c.exclusively(func() error {
		// Monitors that were killed have left theirs.
		for _, p := range c.recordedExecs() {
			if !p.Running() {
				_ = os.Remove(c.execPath(p))
			}
		}
		return os.WriteFile(path, nil, 0o600)
	})
	return func() { _ = os.Remove(path) }, err
}

// Execs returns the monitors that are running.
func (c *Container) Execs() []Process {
	return slices.DeleteFunc(c.recordedExecs(), func(p Process) bool { return !p.Running() })
}

func (c *Container) execPath(p Process) string {
	return filepath.Join(c.Path, fmt.Sprintf(execFormat, p.PID, p.Started))
}

func (c *Container) recordedExecs() (all []Process) {
	entries, _ := os.ReadDir(c.Path) // A container that has just been deleted has none.
	for _, e := range entries {
		var p Process
		if _, err := fmt.Sscanf(e.Name(), execFormat, &p.PID, &p.Started); err == nil {
			all = append(all, p)
		}
	}
	return all
}
