// Package image finds OCI images, and keeps them unpacked in a cache. It is not an API.
//
// Nothing in an image is trusted. Every document and layer is checked against its
// digest, and layers are applied to a tree in memory, so the host never resolves a
// name of theirs. The host's copies give no privilege: an inventory has their owners
// and modes, for the gofer.
package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/inventory"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// ErrNotFound means that a reference is well formed, and names no image.
var ErrNotFound = errors.New("no such image")

// A PullPolicy says when a registry is asked. The zero value is PullMissing.
type PullPolicy string

// The policies, as --pull spells them.
const (
	PullMissing PullPolicy = "missing"
	PullAlways  PullPolicy = "always"
	PullNever   PullPolicy = "never"
)

// Options say how to find an image.
type Options struct {
	Pull PullPolicy

	// Progress, unless it is nil, is told of a pull: by one redrawn line if it is a
	// terminal, and otherwise by plain lines.
	Progress io.Writer

	// Dir is where a relative path starts, or empty for the current folder.
	Dir string
}

// A Config is what an image says of the program to run in it.
type Config struct {
	Entrypoint, Cmd, Env []string
	User, WorkingDir     string
}

// An Image is unpacked in the cache, and stays there at least until it is closed.
type Image struct {
	// Name is the reference in full.
	Name   string
	Config Config

	// Root is the host's folder of its files, and InventoryPath the file of their Inventory.
	Root, InventoryPath string
	Inventory           *inventory.Inventory

	slot *slot
}

// Close lets the image be pruned.
func (img *Image) Close() error {
	if img.slot == nil {
		return nil
	}
	img.slot.close()
	img.slot = nil
	return img.Inventory.Close()
}

// A failure names the image. Its cause may quote a registry or a layer.
type failure struct {
	ref string
	err error
}

func (f failure) Error() string { return escape.Line("image " + f.ref + ": " + f.err.Error()) }
func (f failure) Unwrap() error { return f.err }

// Open finds an image, and unpacks it unless the cache has it.
func Open(ctx context.Context, ref string, o Options) (*Image, error) {
	img, err := open(ctx, ref, o)
	if err != nil {
		return nil, failure{ref, advise(err, ref, o.Dir)}
	}
	return img, nil
}

// advise adds the remedy for a full disk, and for a file's name that was taken for a registry's.
func advise(err error, text, dir string) error {
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return fmt.Errorf("%w; make room, as with `redoubt images prune`, or set XDG_CACHE_HOME", err)
	} else if ref, _ := parseReference(text, dir); ref.path != "" {
		return err
	} else if file, bad := parseLocal(text, dir); bad == nil && file.holdsImages() {
		return fmt.Errorf("%w; if you mean the one in this folder, write ./%s", err, text)
	}
	return err
}

func open(ctx context.Context, text string, o Options) (*Image, error) {
	if o.Pull != "" && o.Pull != PullMissing && o.Pull != PullAlways && o.Pull != PullNever {
		return nil, fmt.Errorf("%q is no policy for pulling; use missing, always or never", o.Pull)
	}
	ref, err := parseReference(text, o.Dir)
	if err != nil {
		return nil, err
	}
	stamp, err := ref.stamp()
	if err != nil {
		return nil, err
	}
	c, err := openCache()
	if err != nil {
		return nil, err
	}
	if known, ok := c.lookup(ref); ok && o.Pull != PullAlways && stamp == known.Stamp && stamp != unrepeatable {
		if img, err := c.use(ctx, known); img != nil || err != nil {
			return img, err
		}
	}
	if o.Pull == PullNever && ref.remote != nil {
		return nil, fmt.Errorf("%w in the cache, and the policy is never to pull", ErrNotFound)
	}
	if err := c.create(); err != nil {
		return nil, err
	}
	p := newProgress(o.Progress, ref.name)
	defer p.close()
	return c.fetch(ctx, ref, stamp, p)
}

// use returns nil, and no error, if the cache no longer has the image.
func (c cache) use(ctx context.Context, known record) (*Image, error) {
	if err := c.checkRunnable(); err != nil {
		return nil, err
	}
	s, err := c.enter(ctx, known.ID, false)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	img, err := s.load(known.Name.Raw())
	if img == nil {
		s.close()
	}
	return img, err
}

// fetch asks the source what a reference means now.
func (c cache) fetch(ctx context.Context, ref reference, stamp string, p *progress) (img *Image, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var from source
	if ref.remote != nil {
		from = newRegistry(*ref.remote)
	} else if from, err = openLocal(ctx, ref, c, p); err != nil {
		return nil, err
	}
	defer from.close()
	r, err := from.recipe(ctx)
	if err != nil {
		return nil, err
	}
	s, err := c.enter(ctx, r.id, true)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.abandon()
		}
	}()
	if img, err = s.load(ref.name); img == nil && err == nil {
		img, err = s.build(ctx, ref.name, from, r, p)
	}
	if err != nil {
		return nil, err
	}
	if err = c.remember(ctx, ref.record(r, stamp)); err != nil {
		return nil, errors.Join(err, img.Inventory.Close())
	}
	return img, nil
}

// A source is a registry, a layout or an archive, and a choice among its images.
type source interface {
	recipe(context.Context) (*recipe, error)

	// layers starts to fetch a recipe's layers. They are asked for in order.
	layers(context.Context, *recipe, *slot, *progress) layerSupply

	close()
}

// A layerSupply opens layers, compressed or not. The caller checks their digests.
type layerSupply interface {
	open(index int) (io.ReadCloser, error)
	close()
}

// A recipe is all that is needed to unpack an image.
type recipe struct {
	id     v1.Hash // of config
	digest v1.Hash // of what the reference names, unless the source has no manifests
	config []byte
	layers []layer
}

// A layer is a blob. In the older archives of `docker save` it has a path, and no digest.
type layer struct {
	digest, diffID v1.Hash
	size           int64
	path           string
}

func parseConfig(text []byte) (Config, error) {
	var file struct{ Config Config }
	err := json.Unmarshal(text, &file)
	return file.Config, err
}
