package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"
)

// ErrInUse means that a sandbox, or a pull, needs an image.
var ErrInUse = errors.New("it is in use")

// An Info describes an image in the cache.
type Info struct {
	// ID is the digest of its configuration, as in Docker.
	ID    v1.Hash
	Names []Name

	// Size counts its files and its compressed layers, which other images may share.
	Size Size

	Unpacked, Used time.Time
	InUse          bool

	// Unfinished says that it is being pulled, or that a pull failed. Only ID, Size, Used and InUse count.
	Unfinished bool
}

// A Name is a reference, and the digest of the manifest or index that it led to, if any.
type Name struct{ Reference, Digest string }

// List describes the user's images, the last used first.
func List() ([]Info, error) {
	c, err := openCache()
	if err != nil {
		return nil, err
	}
	return c.list()
}

func (c cache) list() (all []Info, err error) {
	entries, err := os.ReadDir(c.file(slotsName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	names := map[v1.Hash][]Name{}
	for _, r := range c.records() {
		names[r.ID] = append(names[r.ID], Name{r.Name.Raw(), r.Digest})
	}
	for _, e := range entries {
		if id, err := v1.NewHash("sha256:" + e.Name()); err == nil {
			info := c.describe(id)
			info.Names = names[id]
			all = append(all, info)
		}
	}
	slices.SortStableFunc(all, func(a, b Info) int { return b.Used.Compare(a.Used) })
	return all, nil
}

func (c cache) describe(id v1.Hash) Info {
	s, info := slot{path: c.file(slotsName, id.Hex)}, Info{ID: id}
	var sum summary
	info.Unfinished = errors.Is(readJSON(s.file(summaryName), &sum), fs.ErrNotExist)
	info.Size, info.Unpacked = sum.Size, sum.Unpacked
	layers, _ := os.ReadDir(s.file(layersName))
	for _, l := range layers {
		if stat, err := l.Info(); err == nil {
			info.Size += Size(stat.Size())
		}
	}
	if f, err := os.Open(s.file(lockName)); err == nil {
		defer f.Close()
		if stat, err := f.Stat(); err == nil {
			info.Used = stat.ModTime()
		}
		info.InUse = useLock.taken(f)
	}
	return info
}

// evict removes an image and its names, or fails with ErrInUse.
func (c cache) evict(ctx context.Context, id v1.Hash) error {
	s, err := lockSlot(c.file(slotsName, id.Hex), func(f *os.File) error { return useLock.try(f, unix.F_WRLCK) })
	if err == errTaken {
		return ErrInUse
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil // Another process has removed it.
	} else if err != nil {
		return err
	}
	defer s.close()
	if err := c.forget(ctx, func(r record) bool { return r.ID == id }); err != nil {
		return err
	}
	return s.remove()
}

func (c cache) forget(ctx context.Context, chosen func(record) bool) error {
	return c.changeNames(ctx, func() (err error) {
		for _, r := range c.records() {
			if chosen(r) {
				err = errors.Join(err, os.Remove(c.recordPath(r.Name.Raw())))
			}
		}
		return err
	})
}

// Prune removes the images that have been unused for some time, and what killed pulls left.
// It returns those, and the ones that it left only because they are in use.
func Prune(ctx context.Context, unusedFor time.Duration) (removed, inUse []Info, err error) {
	c, err := openCache()
	if err != nil {
		return nil, nil, err
	}
	all, err := c.list()
	for _, info := range all {
		if unusedFor > 0 && time.Since(info.Used) < unusedFor && !info.Unfinished {
			continue
		}
		switch failed := c.evict(ctx, info.ID); failed {
		case nil:
			removed = append(removed, info)
		case ErrInUse:
			inUse = append(inUse, info)
		default:
			err = errors.Join(err, failure{info.ID.String(), failed})
		}
	}
	entries, _ := os.ReadDir(string(c))
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), spoolPrefix) {
			_ = os.Remove(filepath.Join(string(c), e.Name()))
		}
	}
	return removed, inUse, err
}

// Remove takes a reference, or the start of an ID. It removes a name, and the image unless
// that has others; for an ID it removes all. It returns the image as it was, and whether it is gone.
func Remove(ctx context.Context, ref string) (info Info, gone bool, err error) {
	if info, gone, err = remove(ctx, ref); err != nil {
		return info, false, failure{ref, err}
	}
	return info, gone, nil
}

func remove(ctx context.Context, text string) (info Info, gone bool, err error) {
	c, err := openCache()
	if err != nil {
		return info, false, err
	}
	all, err := c.list()
	if err != nil {
		return info, false, err
	}
	if ref, err := parseReference(text, ""); err == nil {
		if known, ok := c.lookup(ref); ok {
			if i := slices.IndexFunc(all, func(info Info) bool { return info.ID == known.ID }); i >= 0 && len(all[i].Names) > 1 {
				return all[i], false, c.forget(ctx, func(r record) bool { return r.Name == known.Name })
			} else if i >= 0 {
				return all[i], true, c.evict(ctx, known.ID)
			}
		}
	}
	const shortestID = 4
	prefix := strings.TrimPrefix(text, "sha256:")
	switch all = slices.DeleteFunc(all, func(info Info) bool { return !strings.HasPrefix(info.ID.Hex, prefix) }); {
	case len(all) == 0 || len(prefix) < shortestID:
		return info, false, fmt.Errorf("%w in the cache; `redoubt images` lists them", ErrNotFound)
	case len(all) > 1:
		return info, false, errors.New("several IDs start like that; give more of it")
	}
	return all[0], true, c.evict(ctx, all[0].ID)
}
