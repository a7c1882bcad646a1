package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/sandbox/internal/cgroup"
)

// version changes when an older program would misread a record.
const version = 2

const recordFile = "state.json"

// Paused is the status that runtimes add to those of the OCI specification.
const Paused specs.ContainerState = "paused"

// Reasons for which a container cannot be loaded. Engines look for the words of the first.
var (
	ErrMissing = errors.New("it does not exist")
	ErrDamaged = errors.New("its record is damaged")
)

// A Record describes one container.
type Record struct {
	Version     int               `json:"version"`
	ID          string            `json:"id"`
	Bundle      string            `json:"bundle"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Created     time.Time         `json:"created"`

	// AdHoc says that it is a sandbox of `do` or of package sandbox, and has no bundle. Its
	// monitor removes the record, and alone knows the cgroup.
	AdHoc bool `json:"adHoc,omitempty"`

	// Reached is the status for as long as Life lives.
	Reached specs.ContainerState `json:"status"`

	// Life is the process whose end is the container's: first the command that
	// creates it, and then its monitor, or the Sentry if that command is the monitor.
	Life Process `json:"life"`

	// PID is the process or thread that stands for the container.
	PID int `json:"pid"`

	// Namespaces has the inode numbers of those of PID that are not the runtime's.
	Namespaces map[specs.LinuxNamespaceType]uint64 `json:"namespaces,omitempty"`

	// Sandbox is the folder of the container whose Sentry this one has joined, if any.
	Sandbox string `json:"sandbox,omitempty"`

	// Network is the path of a network namespace that its sandbox has taken over.
	Network string `json:"network,omitempty"`

	// LateNetwork is the value of --network, if the container's new namespace was
	// still empty when it was created.
	LateNetwork string `json:"lateNetwork,omitempty"`

	// LateStreams says that the standard streams are those of `start`.
	LateStreams bool `json:"lateStreams,omitempty"`

	// These are kept because config.json may change, or be gone.
	Process *specs.Process `json:"process,omitempty"`
	Hooks   *specs.Hooks   `json:"hooks,omitempty"`

	Policy   *Policy `json:"policy,omitempty"`
	AuditLog string  `json:"auditLog,omitempty"`

	Cgroup        *cgroup.Group `json:"cgroup,omitempty"`
	IgnoreCgroups bool          `json:"ignoreCgroups,omitempty"`
}

// A Container is a record and its folder.
type Container struct {
	Record
	Path string
}

// At loads the container that has a folder, in whichever state folder.
func At(path string) (*Container, error) {
	return Folder{filepath.Dir(path)}.Load(filepath.Base(path))
}

func load(path string) (*Container, error) {
	text, err := os.ReadFile(filepath.Join(path, recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Lstat(path); err != nil {
			return nil, fmt.Errorf("%w in %s", ErrMissing, filepath.Dir(path))
		}
	} else if err != nil {
		return nil, err
	}
	// Another version may have changed any other field. The first had little but its Sentry.
	var format struct {
		Version int
		Sentry  json.RawMessage
	}
	if json.Unmarshal(text, &format) == nil && format.Version > version {
		return nil, fmt.Errorf("its record has format version %d, and this program reads version %d; use the newer redoubt that made it", format.Version, version)
	}
	c := &Container{Path: path}
	if json.Unmarshal(text, &c.Record) != nil || c.Version < 1 || c.ID != filepath.Base(path) {
		return nil, ErrDamaged
	}
	if c.Version == 1 {
		if json.Unmarshal(format.Sentry, &c.Life) != nil {
			return nil, ErrDamaged
		}
		c.Reached, c.PID = specs.StateRunning, c.Life.PID
	}
	return c, nil
}

func (c *Container) write() error {
	text, err := json.Marshal(c.Record)
	path := filepath.Join(c.Path, recordFile)
	if err == nil {
		err = os.WriteFile(path+".new", append(text, '\n'), 0o600)
	}
	if err == nil {
		err = os.Rename(path+".new", path)
	}
	if err != nil {
		return fmt.Errorf("record container %s: %w", c.ID, err)
	}
	return nil
}

// Status is the container's status now.
func (c *Container) Status() specs.ContainerState {
	if !c.Life.Running() {
		return specs.StateStopped
	}
	return c.Reached
}

// Describe returns the state that the specification defines, at a given status.
func (c *Container) Describe(status specs.ContainerState) specs.State {
	s := specs.State{Version: specs.Version, ID: c.ID, Status: status, Bundle: c.Bundle, Annotations: c.Annotations}
	if status != specs.StateStopped {
		s.Pid = c.PID
	}
	return s
}

// exclusively reads the record again, and runs do while nobody else changes it.
// It fails with ErrMissing if the ID has since passed to another container.
func (c *Container) exclusively(do func() error) error {
	missing := fmt.Errorf("%w in %s", ErrMissing, filepath.Dir(c.Path))
	found := false
	err := locked(c.Path, func() error {
		found = true
		now, err := load(c.Path)
		if err != nil {
			return err
		} else if !now.Created.Equal(c.Created) {
			return missing
		}
		c.Record = now.Record
		return do()
	})
	if !found && errors.Is(err, fs.ErrNotExist) {
		return missing
	}
	return err
}

// Change runs change on the latest record, under the container's lock, and keeps
// the result unless it fails.
func (c *Container) Change(change func() error) error {
	return c.exclusively(func() error {
		if err := change(); err != nil {
			return err
		}
		return c.write()
	})
}

// Remove runs release on the latest record, and unless that fails, removes the
// container. Of several callers only one does so; the others get ErrMissing.
func (c *Container) Remove(release func() error) error {
	return c.exclusively(func() error {
		if err := release(); err != nil {
			return err
		}
		return locked(filepath.Dir(c.Path), func() error { return remove(c.Path) })
	})
}
