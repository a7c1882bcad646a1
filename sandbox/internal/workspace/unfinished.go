package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

const unfinishedName = "applying"

// unfinished is what an apply has yet to put right on the host. Each item is in a file
// before the step that calls for it, so the next command can finish for one that was killed.
type unfinished struct {
	path  string
	found bool // the file exists
	file  *os.File
	end   int64 // of its last whole item

	temporaries map[string]bool        // files to remove
	modes       map[string]ledger.Mode // permissions to give folders
}

func readUnfinished(path string) (*unfinished, error) {
	u := &unfinished{path: path, temporaries: map[string]bool{}, modes: map[string]ledger.Mode{}}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return u, nil
	} else if err != nil {
		return nil, err
	}
	u.found = true
	items := strings.Split(string(text), "\x00")
	for _, item := range items[:len(items)-1] {
		if item == "" {
			break // Zeros are what a power failure leaves.
		}
		word, name, _ := strings.Cut(item, " ")
		if mode, err := strconv.ParseUint(word, 8, 10); err == nil {
			u.modes[name] = ledger.Mode(mode)
		} else if _, last := ledger.Split(name); word == "remove" && strings.HasPrefix(last, temporaryPrefix) {
			u.temporaries[name] = true
		} else {
			return nil, fmt.Errorf("%s is damaged", path)
		}
		u.end += int64(len(item)) + 1
	}
	return u, nil
}

func (u *unfinished) close() {
	if u.file != nil {
		u.file.Close()
	}
}

// begin makes the file, and drops an item that was cut short.
func (u *unfinished) begin() (err error) {
	if u.file, err = os.OpenFile(u.path, os.O_WRONLY|os.O_CREATE, 0o600); err != nil {
		return err
	}
	u.found = true
	return u.file.Truncate(u.end)
}

func (u *unfinished) add(item string) error {
	_, err := u.file.WriteAt([]byte(item+"\x00"), u.end)
	if err == nil {
		u.end += int64(len(item)) + 1
	}
	return err
}

func (u *unfinished) willRemove(path string) (err error) {
	if !u.temporaries[path] {
		err = u.add("remove " + path)
		u.temporaries[path] = true
	}
	return err
}

func (u *unfinished) willChmod(dir string, permissions ledger.Mode) error {
	err := u.add(fmt.Sprintf("%o %s", permissions, dir))
	if err == nil {
		u.modes[dir] = permissions
	}
	return err
}

func (u *unfinished) removeTemporaries(h *host) error {
	for path := range u.temporaries {
		parent, name := ledger.Split(path)
		dir, err := h.open(parent, unix.O_PATH|unix.O_DIRECTORY)
		if err == nil {
			err = unix.Unlinkat(dir, name, 0)
			unix.Close(dir)
		}
		// A folder is shut only once its temporary file has gone.
		if err != nil && !isAbsence(err) && err != unix.EACCES && err != unix.EROFS {
			return fmt.Errorf("remove %s: %w", escape.Line(path), err)
		}
	}
	return nil
}

// settle does all that is left, and removes the file.
func (u *unfinished) settle(h *host) error {
	if !u.found {
		return nil
	}
	if err := u.removeTemporaries(h); err != nil {
		return err
	}
	// A folder comes after those in it, to which its mode may bar the way.
	for _, path := range slices.Backward(slices.Sorted(maps.Keys(u.modes))) {
		dir, err := h.open(path, unix.O_PATH|unix.O_DIRECTORY)
		if err == nil {
			err = chmodFolder(dir, u.modes[path])
			unix.Close(dir)
		}
		if err != nil && !isAbsence(err) && err != unix.EACCES {
			return fmt.Errorf("set the mode of %s: %w", escape.Line(path), err)
		}
	}
	return os.Remove(u.path)
}

func chmodFolder(dir int, permissions ledger.Mode) error {
	f, err := describe(dir)
	if mode := withPermissions(f.Mode, permissions); err == nil && mode != f.Mode {
		return unix.Chmod(link(dir), uint32(mode&0o7777))
	}
	return err
}
