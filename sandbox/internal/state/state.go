// Package state records containers on disk, so that another process can find
// them by ID. It is not an API.
//
// A container is a folder in the state folder. Its record appears whole, by
// rename, so readers take no lock. A container's folder is made and removed under
// an flock on the state folder, and its record changes under one on its own.
// Nothing is synced: a record means nothing once the host has restarted.
package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A Folder holds containers.
type Folder struct {
	path string
}

// Open creates the folder if need be. An empty path is the user's default.
func Open(path string) (Folder, error) {
	shared := false
	switch runtime := os.Getenv("XDG_RUNTIME_DIR"); {
	case path != "":
	case os.Geteuid() == 0 && unix.Access("/run", unix.W_OK) == nil:
		path = "/run/redoubt"
	case runtime != "" && unix.Access(runtime, unix.W_OK) == nil:
		path = filepath.Join(runtime, "redoubt")
	default:
		path, shared = fmt.Sprintf("/tmp/redoubt-%d", os.Geteuid()), true
	}
	path, err := filepath.Abs(path)
	if err == nil {
		err = os.MkdirAll(path, 0o700)
	}
	if err != nil {
		return Folder{}, fmt.Errorf("state folder: %w; name another with --root", err)
	}
	var stat unix.Stat_t
	if shared && (unix.Lstat(path, &stat) != nil || int(stat.Uid) != os.Geteuid() || stat.Mode != unix.S_IFDIR|0o700) {
		return Folder{}, fmt.Errorf("state folder %s is not this user's private folder; remove it, or name another with --root", path)
	}
	return Folder{path}, nil
}

// CheckID accepts the IDs that runc does.
func CheckID(id string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-."
	if id == "" || id == "." || id == ".." || len(id) > unix.NAME_MAX || strings.Trim(id, allowed) != "" {
		return fmt.Errorf("container ID %q is not valid: use up to %d letters, digits, dots, dashes, underscores and plus signs", id, unix.NAME_MAX)
	}
	return nil
}

func flock(file *os.File, how int) (err error) {
	for err = unix.EINTR; err == unix.EINTR; {
		err = unix.Flock(int(file.Fd()), how)
	}
	return err
}

// locked runs change while it alone has a folder's lock.
func locked(path string, change func() error) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := flock(dir, unix.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	return change()
}

// ErrExists is the error of an ID that is taken.
var ErrExists = errors.New("already exists")

// Create records a container, unless its ID is taken.
func (f Folder) Create(r Record) (*Container, error) {
	r.Version = version
	c := &Container{Record: r, Path: filepath.Join(f.path, r.ID)}
	return c, locked(f.path, func() error {
		if err := os.Mkdir(c.Path, 0o700); errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("container %s %w; choose another ID, or run `redoubt delete --force %[1]s`", r.ID, ErrExists)
		} else if err != nil {
			return fmt.Errorf("record container %s: %w", r.ID, err)
		}
		if err := c.write(); err != nil {
			return errors.Join(err, remove(c.Path))
		}
		return nil
	})
}

// Load finds a container. Its error may be ErrMissing or ErrDamaged.
func (f Folder) Load(id string) (c *Container, err error) {
	if err := CheckID(id); err != nil {
		return nil, err
	}
	path := filepath.Join(f.path, id)
	if c, err = load(path); errors.Is(err, ErrDamaged) {
		// Its folder may be half made, or half removed.
		err = locked(f.path, func() error {
			c, err = load(path)
			return err
		})
	}
	return c, err
}

// List returns the containers in order of ID, and an error for each that cannot be read.
func (f Folder) List() (containers []*Container, unreadable []error, err error) {
	entries, err := os.ReadDir(f.path)
	if err != nil {
		return nil, nil, fmt.Errorf("state folder: %w", err)
	}
	for _, e := range entries {
		if !e.IsDir() {
			continue
		}
		if c, err := f.Load(e.Name()); err == nil {
			containers = append(containers, c)
		} else if !errors.Is(err, ErrMissing) {
			unreadable = append(unreadable, fmt.Errorf("container %s: %w", e.Name(), err))
		}
	}
	return containers, unreadable, nil
}

// RemoveDamaged removes a container for which Load gave ErrDamaged.
func (f Folder) RemoveDamaged(id string) error {
	path := filepath.Join(f.path, id)
	return locked(f.path, func() error {
		if _, err := load(path); !errors.Is(err, ErrDamaged) {
			return nil
		}
		return remove(path)
	})
}

// remove deletes only what this package makes, in case --root names the wrong folder.
func remove(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		switch name := e.Name(); {
		case name == recordFile, name == recordFile+".new", name == exitFile, name == socketFile, strings.HasPrefix(name, execPrefix):
		default:
			return fmt.Errorf("%s holds %s, which is no part of a container's state; check --root", dir, name)
		}
	}
	for _, e := range entries {
		if err := os.Remove(filepath.Join(dir, e.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return os.Remove(dir)
}
