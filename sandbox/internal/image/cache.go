package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
)

// formatVersion is that of the cache. docs/images.md has the format.
const formatVersion = 1

// The names in the cache's folder.
const (
	formatName  = "cache.json"
	lockName    = "lock"
	namesName   = "names"
	slotsName   = "images"
	spoolPrefix = "spool-"
)

// A cache is the folder of a user's images, which need not exist.
type cache string

func (c cache) file(names ...string) string {
	return filepath.Join(append([]string{string(c)}, names...)...)
}

// openCache chooses among places that package hostview keeps from every guest.
func openCache() (cache, error) {
	folder := os.Getenv("XDG_CACHE_HOME")
	if home := os.Getenv("HOME"); !filepath.IsAbs(folder) && filepath.IsAbs(home) {
		folder = filepath.Join(home, ".cache")
	} else if !filepath.IsAbs(folder) {
		return "", errors.New("there is no place for images: set HOME or XDG_CACHE_HOME")
	}
	c := cache(filepath.Join(folder, "redoubt/images"))
	return c, c.check()
}

type format struct {
	Version int `json:"version"`
}

func (c cache) check() error {
	if err := c.checkPrivate(); err != nil {
		return err
	}
	var f format
	switch err := readJSON(c.file(formatName), &f); {
	case errors.Is(err, fs.ErrNotExist):
	case f.Version > formatVersion:
		return fmt.Errorf("the cache in %s has format %d, and this redoubt reads only up to %d; use a newer one, or set XDG_CACHE_HOME", c, f.Version, formatVersion)
	case err != nil:
		return fmt.Errorf("%w; remove the cache, or set XDG_CACHE_HOME", err)
	}
	return nil
}

// checkPrivate matters because whoever can write in the cache, or put another in its place,
// chooses what later runs execute. An image's files also keep their modes.
func (c cache) checkPrivate() error {
	var st unix.Stat_t
	parent := filepath.Dir(string(c))
	for _, folder := range []string{string(c), c.file(namesName), c.file(slotsName)} {
		// Guests are kept from wherever the parent leads, and not from where a link in it does.
		if unix.Lstat(folder, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFLNK {
			return fmt.Errorf("%s is a symlink, so a guest might reach what it leads to; make %s the link, or set XDG_CACHE_HOME", folder, parent)
		}
	}
	for _, f := range []struct {
		path      string
		forbidden uint32
	}{{parent, 0o022}, {string(c), 0o077}} {
		if unix.Stat(f.path, &st) == nil && (int(st.Uid) != os.Geteuid() || st.Mode&f.forbidden != 0) {
			return fmt.Errorf("%s must be yours, and closed to others; fix that (chmod 700), or set XDG_CACHE_HOME", f.path)
		}
	}
	return nil
}

func (c cache) checkRunnable() error {
	var filesystem unix.Statfs_t
	if unix.Statfs(string(c), &filesystem) == nil && filesystem.Flags&unix.ST_NOEXEC != 0 {
		return fmt.Errorf("%s is mounted noexec, so no program there could run; set XDG_CACHE_HOME to another place", c)
	}
	return nil
}

func (c cache) create() error {
	for _, folder := range []string{namesName, slotsName} {
		if err := os.MkdirAll(c.file(folder), 0o700); err != nil {
			return fmt.Errorf("%w; XDG_CACHE_HOME chooses another place for images", err)
		}
	}
	if err := c.checkRunnable(); err != nil {
		return err
	} else if err := c.check(); err != nil { // Another user may have made it just now.
		return err
	} else if _, err := os.Stat(c.file(formatName)); err == nil {
		return nil
	}
	return c.changeNames(context.Background(), func() error { return writeJSON(c.file(formatName), format{formatVersion}) })
}

// changeNames keeps other changes to the names off meanwhile. Readers need no lock.
func (c cache) changeNames(ctx context.Context, change func() error) error {
	f, err := os.OpenFile(c.file(lockName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := namesLock.wait(ctx, f, unix.F_WRLCK); err != nil {
		return err
	}
	defer namesLock.drop(f)
	return change()
}

// A record says what a reference meant when it was last looked up.
type record struct {
	Name   audit.Text `json:"name"`
	ID     v1.Hash    `json:"id"`
	Digest string     `json:"digest,omitempty"`
	Stamp  string     `json:"stamp,omitempty"`
}

func (r reference) record(found *recipe, stamp string) record {
	known := record{Name: audit.TextOf(r.name), ID: found.id, Stamp: stamp}
	if found.digest.Hex != "" {
		known.Digest = found.digest.String()
	}
	return known
}

func (c cache) recordPath(name string) string {
	return c.file(namesName, digestOf([]byte(name)).Hex+".json")
}

func (c cache) remember(ctx context.Context, r record) error {
	return c.changeNames(ctx, func() error { return writeJSON(c.recordPath(r.Name.Raw()), r) })
}

// lookup also finds by its digest an image that was pulled by a tag.
func (c cache) lookup(ref reference) (r record, ok bool) {
	if readJSON(c.recordPath(ref.name), &r) == nil && r.ID.Hex != "" {
		return r, true
	}
	if n := ref.remote; n != nil && n.tag == "" {
		for _, r := range c.records() {
			if r.Digest == n.digest.String() && strings.HasPrefix(r.Name.Raw(), n.host+"/"+n.repository+":") {
				return r, true
			}
		}
	}
	return record{}, false
}

// records returns those that can be read, by name.
func (c cache) records() (all []record) {
	entries, _ := os.ReadDir(c.file(namesName))
	for _, e := range entries {
		var r record
		if strings.HasSuffix(e.Name(), ".json") && readJSON(c.file(namesName, e.Name()), &r) == nil && r.ID.Hex != "" {
			all = append(all, r)
		}
	}
	slices.SortFunc(all, func(a, b record) int { return strings.Compare(a.Name.Raw(), b.Name.Raw()) })
	return all
}

func readJSON[T any](path string, value *T) error {
	text, err := os.ReadFile(path)
	if err == nil && json.Unmarshal(text, value) != nil {
		return fmt.Errorf("%s is damaged", path)
	}
	return err
}

// writeJSON replaces a file whole. The caller has a lock that covers it.
func writeJSON[T any](path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(filepath.Join(filepath.Dir(path), "new"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = f.Write(append(text, '\n')); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
