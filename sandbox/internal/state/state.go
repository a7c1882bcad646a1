// Package state records running containers on disk, so that another process
// can find them by ID. It is not an API.
//
// A container is the file ID/state.json in the state folder. Every change holds
// an flock on the state folder, and a file appears whole, by rename. Nothing is
// synced: a record means nothing once the host has restarted.
package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// version changes when an older program would misread a record.
const version = 1

const fileName = "state.json"

// A Record describes one container.
type Record struct {
	Version int     `json:"version"`
	ID      string  `json:"id"`
	Bundle  string  `json:"bundle"`
	Sentry  Process `json:"sentry"`
}

// A Folder holds records.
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
	if err := os.MkdirAll(path, 0o700); err != nil {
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

// locked runs change while no other process changes the folder.
func (f Folder) locked(change func() error) error {
	dir, err := os.Open(f.path)
	if err != nil {
		return fmt.Errorf("state folder: %w", err)
	}
	defer dir.Close()
	fd := int(dir.Fd())
	for err = unix.EINTR; err == unix.EINTR; {
		err = unix.Flock(fd, unix.LOCK_EX)
	}
	if err != nil {
		return fmt.Errorf("lock the state folder %s: %w", f.path, err)
	}
	return change()
}

// Create records a container, unless its ID is taken.
func (f Folder) Create(r Record) error {
	r.Version = version
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return f.locked(func() error {
		dir := filepath.Join(f.path, r.ID)
		if err := os.Mkdir(dir, 0o700); errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("container %s already exists; choose another ID, or run `redoubt delete --force %[1]s`", r.ID)
		} else if err != nil {
			return fmt.Errorf("record container %s: %w", r.ID, err)
		}
		path := filepath.Join(dir, fileName)
		if err = os.WriteFile(path+".new", append(text, '\n'), 0o600); err == nil {
			err = os.Rename(path+".new", path)
		}
		if err != nil {
			return errors.Join(fmt.Errorf("record container %s: %w", r.ID, err), f.remove(r.ID))
		}
		return nil
	})
}

// errDamaged is a container whose record is missing or unreadable.
var errDamaged = errors.New("its record is damaged")

func (f Folder) read(id string) (Record, error) {
	if _, err := os.Lstat(filepath.Join(f.path, id)); err != nil {
		return Record{}, err
	}
	text, err := os.ReadFile(filepath.Join(f.path, id, fileName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Record{}, err
	}
	// A later version may have changed any other field.
	var format struct{ Version int }
	if json.Unmarshal(text, &format) == nil && format.Version > version {
		return Record{}, fmt.Errorf("its record has format version %d, and this program reads version %d; use the newer redoubt that made it", format.Version, version)
	}
	var r Record
	if json.Unmarshal(text, &r) != nil || r.Version != version || r.ID != id {
		return Record{}, errDamaged
	}
	return r, nil
}

// remove deletes only what Create makes, in case --root names the wrong folder.
func (f Folder) remove(id string) error {
	dir := filepath.Join(f.path, id)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if e.Name() != fileName && e.Name() != fileName+".new" {
			return fmt.Errorf("%s holds %s, which is no part of a container's state; check --root", dir, e.Name())
		}
	}
	for _, e := range entries {
		if err := os.Remove(filepath.Join(dir, e.Name())); err != nil {
			return err
		}
	}
	return os.Remove(dir)
}

// Release removes a record that Create made, unless it has been deleted since.
func (f Folder) Release(r Record) error {
	return f.locked(func() error {
		if now, err := f.read(r.ID); err != nil || now.Sentry != r.Sentry {
			return nil
		}
		return f.remove(r.ID)
	})
}

// Delete removes a container that has stopped. With force it first kills one
// that runs, and accepts one that is damaged or does not exist.
func (f Folder) Delete(id string, force bool) error {
	err := f.locked(func() error {
		r, err := f.read(id)
		switch {
		case errors.Is(err, fs.ErrNotExist) && force:
			return nil
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("it does not exist in %s", f.path)
		case errors.Is(err, errDamaged) && force:
		case errors.Is(err, errDamaged):
			return fmt.Errorf("%w; use --force to remove it", err)
		case err != nil:
			return err
		case force:
			if err := r.Sentry.kill(); err != nil {
				return err
			}
		case r.Sentry.running():
			return errors.New("it is running; use --force to kill it")
		}
		return f.remove(id)
	})
	if err != nil {
		return fmt.Errorf("delete container %s: %w", id, err)
	}
	return nil
}
