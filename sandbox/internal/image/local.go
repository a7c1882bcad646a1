package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"
)

// The catalogues of an OCI layout, and of `docker save`. Docker 25 and later write both.
const (
	indexName = "index.json"
	savedName = "manifest.json"
)

// A local is the source of a reference to a folder or an archive.
type local struct {
	ref     reference
	archive *archive // nil for a folder

	// flat marks what Podman calls a docker-dir, and Skopeo a dir. It has no catalogue:
	// savedName is the manifest itself, and the blobs lie beside it.
	flat bool
}

func openLocal(ctx context.Context, ref reference, c cache, p *progress) (l *local, err error) {
	l = &local{ref: ref}
	if info, missing := os.Stat(ref.path); missing != nil || !info.IsDir() {
		l.archive, err = openArchive(ctx, ref.path, c, p)
	}
	return l, err
}

func (l *local) close() {
	if l.archive != nil {
		l.archive.file.Close()
	}
}

// open returns a regular file, and its size.
func (l *local) open(name string) (io.ReadCloser, int64, error) {
	if name = path.Clean("/" + name); l.archive != nil {
		member, err := l.archive.open(name)
		if err != nil {
			return nil, 0, err
		}
		return io.NopCloser(member), member.Size(), nil
	}
	f, err := os.OpenFile(l.ref.path+name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		f.Close()
		return nil, 0, fmt.Errorf("%s is not a regular file", name[1:])
	}
	return f, info.Size(), nil
}

func (l *local) read(name string) ([]byte, error) {
	r, _, err := l.open(name)
	return readDocument(r, err)
}

func (l *local) blobPath(digest v1.Hash) string {
	if l.flat {
		return digest.Hex
	}
	return path.Join("blobs", digest.Algorithm, digest.Hex)
}

func (l *local) manifest(_ context.Context, digest v1.Hash) ([]byte, error) {
	if l.flat {
		return l.read(digest.Hex + "." + savedName)
	}
	return l.read(l.blobPath(digest))
}

func (l *local) config(_ context.Context, digest v1.Hash) ([]byte, error) {
	return l.read(l.blobPath(digest))
}

// recipe starts from Docker's catalogue in an archive, where it has the full names.
// In a folder, other tools keep only the index up to date.
func (l *local) recipe(ctx context.Context) (*recipe, error) {
	catalogues := []string{indexName, savedName}
	if l.archive != nil {
		slices.Reverse(catalogues)
	}
	var absent error
	for _, catalogue := range catalogues {
		text, err := l.read(catalogue)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", catalogue, err)
		}
		choose := l.fromIndex
		if l.flat = catalogue == savedName && isManifest(text); l.flat {
			choose = l.fromManifest
		} else if catalogue == savedName {
			choose = l.fromSaved
		}
		r, err := choose(ctx, text)
		if !errors.Is(err, ErrNotFound) {
			return r, err
		} else if absent == nil {
			absent = err
		}
	}
	if absent != nil {
		return nil, absent
	}
	return nil, fmt.Errorf("it has neither the %s of an OCI layout nor the %s of `docker save`", indexName, savedName)
}

func (l *local) fromIndex(ctx context.Context, text []byte) (*recipe, error) {
	var index document
	if err := json.Unmarshal(text, &index); err != nil {
		return nil, fmt.Errorf("%s is malformed: %w", indexName, err)
	}
	chosen, err := pick(index.Manifests, l.ref.tag, func(d v1.Descriptor) (tags []string, id string) {
		for _, key := range []string{"io.containerd.image.name", "org.opencontainers.image.ref.name"} {
			if tag := d.Annotations[key]; tag != "" {
				tags = append(tags, tag)
			}
		}
		return tags, d.Digest.String()
	})
	if err != nil {
		return nil, err
	}
	// Entries that have no tag to tell them apart may still be for different platforms.
	byVariant := map[string]v1.Hash{}
	for _, d := range chosen {
		if !runnable(d.Platform) {
			continue
		} else if other, ok := byVariant[variant(d)]; ok && other != d.Digest {
			return nil, fmt.Errorf("it has several images, such as %v; add :DIGEST to choose one", other)
		}
		byVariant[variant(d)] = d.Digest
	}
	return (&search{from: l}).among(ctx, chosen)
}

func isManifest(text []byte) bool {
	var d struct{ SchemaVersion int }
	return json.Unmarshal(text, &d) == nil && d.SchemaVersion != 0
}

func (l *local) fromManifest(ctx context.Context, text []byte) (*recipe, error) {
	digest := digestOf(text)
	if _, err := pick([]v1.Hash{digest}, l.ref.tag, func(d v1.Hash) ([]string, string) { return nil, d.String() }); err != nil {
		return nil, err
	}
	r, err := (&search{from: l}).document(ctx, text)
	if err == nil {
		r.digest = digest
	}
	return r, err
}

// A saved is an image in the catalogue of `docker save`.
type saved struct {
	Config           string
	RepoTags, Layers []string
}

func (l *local) fromSaved(_ context.Context, text []byte) (*recipe, error) {
	var all []saved
	if err := json.Unmarshal(text, &all); err != nil {
		return nil, fmt.Errorf("%s is malformed: %w", savedName, err)
	}
	// A configuration is named for its digest.
	id := func(s saved) string {
		return "sha256:" + strings.TrimPrefix(strings.TrimSuffix(path.Base(s.Config), ".json"), "sha256:")
	}
	chosen, err := pick(all, l.ref.tag, func(s saved) ([]string, string) { return s.RepoTags, id(s) })
	if err != nil {
		return nil, err
	}
	var found *recipe
	var others otherPlatforms
	for _, s := range chosen {
		r, err := l.savedRecipe(s, id(s))
		if more, mismatch := errors.AsType[otherPlatforms](err); mismatch {
			others = append(others, more...)
		} else if err != nil {
			return nil, err
		} else if found != nil && found.id != r.id {
			return nil, fmt.Errorf("it has several images, such as %v; add :DIGEST to choose one", r.id)
		} else {
			found = r
		}
	}
	if found == nil {
		return nil, others
	}
	return found, nil
}

func (l *local) savedRecipe(s saved, id string) (*recipe, error) {
	config, err := l.read(s.Config)
	if err != nil {
		return nil, fmt.Errorf("its configuration: %w", err)
	}
	if want, err := v1.NewHash(id); err == nil && want != digestOf(config) {
		return nil, fmt.Errorf("its configuration is corrupt: its digest is %v, and should be %v", digestOf(config), want)
	}
	layers := make([]layer, len(s.Layers))
	for i, name := range s.Layers {
		r, size, err := l.open(name)
		if err != nil {
			return nil, fmt.Errorf("layer %d: %w", i+1, err)
		}
		_ = r.Close()
		layers[i] = layer{path: name, size: size}
	}
	return newRecipe(config, layers)
}

// localLayers are read where they lie.
type localLayers struct {
	from   *local
	layers []layer
}

func (l *local) layers(_ context.Context, r *recipe, _ *slot, _ *progress) layerSupply {
	return localLayers{l, r.layers}
}

func (s localLayers) open(index int) (io.ReadCloser, error) {
	name := s.layers[index].path
	if name == "" {
		name = s.from.blobPath(s.layers[index].digest)
	}
	r, _, err := s.from.open(name)
	return r, err
}

func (localLayers) close() {}
