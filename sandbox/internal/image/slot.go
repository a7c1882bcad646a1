package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/inventory"
)

// The names in a slot, besides lockName.
const (
	summaryName   = "image.json"
	configName    = "config.json"
	inventoryName = "inventory"
	rootName      = "root"
	layersName    = "layers"
	stagingName   = "staging"
)

// A slot is the folder of one image. Its summary is written last and removed first, so
// a slot without one holds only what a killed process left, or a live one is making.
type slot struct {
	path string
	lock *os.File // whose modification time is the image's last use
}

type summary struct {
	Size     Size      `json:"size"` // of root
	Unpacked time.Time `json:"unpacked"`
}

func (s *slot) file(names ...string) string {
	return filepath.Join(append([]string{s.path}, names...)...)
}

// lockSlot takes the useLock by calling take. The error is fs.ErrNotExist if the slot is
// not there, or no longer.
func lockSlot(path string, take func(*os.File) error) (s *slot, err error) {
	s = &slot{path: path}
	if s.lock, err = os.OpenFile(s.file(lockName), os.O_RDWR|os.O_CREATE, 0o600); errors.Is(err, unix.EROFS) {
		s.lock, err = os.Open(s.file(lockName)) // That is enough to run the image.
	}
	if err != nil {
		return nil, err
	}
	var held, named unix.Stat_t
	if err = take(s.lock); err == nil {
		err = errors.Join(unix.Fstat(int(s.lock.Fd()), &held), unix.Stat(s.lock.Name(), &named))
	}
	if err == nil && held.Ino != named.Ino {
		err = fs.ErrNotExist
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// enter keeps an image's slot from being removed.
func (c cache) enter(ctx context.Context, id v1.Hash, create bool) (*slot, error) {
	for path := c.file(slotsName, id.Hex); ; {
		if create {
			if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
				return nil, err
			}
		}
		s, err := lockSlot(path, func(f *os.File) error { return useLock.wait(ctx, f, unix.F_RDLCK) })
		if !create || !errors.Is(err, fs.ErrNotExist) || ctx.Err() != nil {
			return s, err
		}
	}
}

func (s *slot) close() {
	useLock.drop(s.lock)
	s.lock.Close()
}

// abandon is close after a failure. Whole layers stay for the next attempt.
func (s *slot) abandon() {
	if layers, _ := os.ReadDir(s.file(layersName)); len(layers) == 0 && !s.finished() && useLock.try(s.lock, unix.F_WRLCK) == nil {
		_ = s.remove()
	}
	s.close()
}

func (s *slot) finished() bool {
	_, err := os.Stat(s.file(summaryName))
	return err == nil
}

// load returns nil, and no error, if the image has not been unpacked. An Image takes the slot over.
func (s *slot) load(name string) (*Image, error) {
	if !s.finished() {
		return nil, nil
	}
	img := &Image{Name: name, Root: s.file(rootName), InventoryPath: s.file(inventoryName), slot: s}
	config, err := os.ReadFile(s.file(configName))
	if err == nil && digestOf(config).Hex != filepath.Base(s.path) {
		err = errors.New("its configuration has changed")
	}
	if err == nil {
		img.Config, err = parseConfig(config)
	}
	if err == nil {
		_, err = os.Stat(img.Root)
	}
	if err == nil {
		img.Inventory, err = inventory.Open(img.InventoryPath)
	}
	if err != nil {
		return nil, fmt.Errorf("the cache's copy cannot be used: %w; remove it with `redoubt images rm %.12s`", err, filepath.Base(s.path))
	}
	_ = os.Chtimes(s.lock.Name(), time.Time{}, time.Now())
	return img, nil
}

// build unpacks the image, or waits for the process that is doing so.
func (s *slot) build(ctx context.Context, name string, from source, r *recipe, p *progress) (*Image, error) {
	err := buildLock.try(s.lock, unix.F_WRLCK)
	if err == errTaken {
		p.begin("waiting for another process that is unpacking")
		err = buildLock.wait(ctx, s.lock, unix.F_WRLCK)
	}
	if err != nil {
		return nil, err
	}
	defer buildLock.drop(s.lock)
	if !s.finished() {
		if err = s.clear(); err == nil {
			err = s.unpack(ctx, from, r, p)
		}
		if err != nil {
			_ = s.clear()
			return nil, err
		}
	}
	return s.load(name)
}

// clear removes all of an unfinished image but its whole layers.
func (s *slot) clear() error {
	layers, _ := os.ReadDir(s.file(layersName))
	for _, l := range layers {
		if filepath.Ext(l.Name()) != "" {
			_ = os.Remove(s.file(layersName, l.Name()))
		}
	}
	return errors.Join(os.RemoveAll(s.file(stagingName)), os.RemoveAll(s.file(rootName)))
}

func (s *slot) makeFolder(name string) (*os.File, error) {
	if err := os.MkdirAll(s.file(name), 0o700); err != nil {
		return nil, err
	}
	return os.Open(s.file(name))
}

func (s *slot) unpack(ctx context.Context, from source, r *recipe, p *progress) error {
	staging, err := s.makeFolder(stagingName)
	if err != nil {
		return err
	}
	defer staging.Close()
	root, err := s.makeFolder(rootName)
	if err != nil {
		return err
	}
	defer root.Close()
	u := newUnpacker(staging)
	if err := s.applyLayers(ctx, u, from, r, p); err != nil {
		return err
	}
	list, size, err := u.write(ctx, root)
	if err == nil {
		err = errors.Join(os.RemoveAll(staging.Name()), os.WriteFile(s.file(inventoryName), list, 0o600), os.WriteFile(s.file(configName), r.config, 0o600))
	}
	if err != nil {
		return err
	}
	// After a power failure, a summary must not stand for files that never reached the disk.
	if err := unix.Syncfs(int(root.Fd())); err != nil {
		return fmt.Errorf("flush %s: %w", s.path, err)
	} else if err := writeJSON(s.file(summaryName), summary{Size(size), time.Now().UTC().Truncate(time.Second)}); err != nil {
		return err
	}
	p.finish(r)
	return nil
}

func (s *slot) applyLayers(ctx context.Context, u *unpacker, from source, r *recipe, p *progress) error {
	if err := os.MkdirAll(s.file(layersName), 0o700); err != nil {
		return err
	}
	_, pulled := from.(*registry)
	p.start(r, pulled)
	supply := from.layers(ctx, r, s, p)
	defer supply.close()
	for i, l := range r.layers {
		blob, err := supply.open(i)
		if err == nil {
			err = u.apply(ctx, l, &meter{ctx, blob, &p.unpacked})
			_ = blob.Close()
		}
		if _, named := errors.AsType[layerError](err); named {
			return err
		} else if err != nil {
			return layerError{i, l, err}
		}
		p.step(i, "is unpacked")
	}
	return nil
}

// remove needs the useLock held. Whoever waits for that then finds the slot gone.
func (s *slot) remove() error {
	if err := os.Remove(s.file(summaryName)); err == nil {
		// The summary must not outlast the files in a power failure.
		if dir, err := os.Open(s.path); err == nil {
			_ = dir.Sync()
			dir.Close()
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	entries, err := os.ReadDir(s.path)
	for _, e := range entries {
		if e.Name() != lockName {
			err = errors.Join(err, os.RemoveAll(s.file(e.Name())))
		}
	}
	if err != nil {
		return err
	} else if err := os.Remove(s.lock.Name()); err != nil {
		return err
	}
	_ = os.Remove(s.path) // A pull may have moved in.
	return nil
}
