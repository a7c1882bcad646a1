package image

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	// maxDocument bounds an index, a manifest and a configuration.
	maxDocument = 16 << 20

	// maxManifests bounds those that are read in search of the right platform.
	maxManifests = 32

	maxLayers = 1024
)

// documents are a source's indexes, manifests and configurations. The caller checks their digests.
type documents interface {
	manifest(context.Context, v1.Hash) ([]byte, error)
	config(context.Context, v1.Hash) ([]byte, error)
}

// A document is an index or a manifest, of OCI or of Docker.
type document struct {
	SchemaVersion int
	Manifests     []v1.Descriptor
	Config        *v1.Descriptor
	Layers        []v1.Descriptor
}

// otherPlatforms is the error for an image that exists only for them.
type otherPlatforms []string

func (o otherPlatforms) Error() string {
	return "it is for " + strings.Join(o, ", ") + ", and Redoubt runs only linux/amd64"
}

// runnable takes a platform that says nothing to be the right one.
func runnable(p *v1.Platform) bool {
	return p == nil || cmp.Or(p.OS, "linux") == "linux" && cmp.Or(p.Architecture, "amd64") == "amd64"
}

// variant sorts the plainest first.
func variant(d v1.Descriptor) string {
	if d.Platform == nil {
		return ""
	}
	return d.Platform.Variant
}

// A search goes through indexes to the image for linux/amd64.
type search struct {
	from documents
	read int
}

func (s *search) document(ctx context.Context, text []byte) (*recipe, error) {
	var d document
	if err := json.Unmarshal(text, &d); err != nil {
		return nil, fmt.Errorf("its manifest is malformed: %w", err)
	}
	switch {
	case d.SchemaVersion != 2:
		return nil, fmt.Errorf("its manifest has schema %d, and Redoubt reads only schema 2; push it again with a current tool", d.SchemaVersion)
	case d.Config == nil:
		return s.among(ctx, d.Manifests)
	case !d.Config.MediaType.IsConfig():
		return nil, fmt.Errorf("it is not a container image, but has the type %s", d.Config.MediaType)
	}
	layers := make([]layer, len(d.Layers))
	for i, l := range d.Layers {
		if kind := string(l.MediaType); kind != "" && !strings.Contains(kind, "tar") || strings.HasSuffix(kind, "+encrypted") {
			return nil, fmt.Errorf("layer %d has the type %s, which Redoubt cannot unpack", i+1, kind)
		} else if l.Digest.Hex == "" || l.Size < 0 {
			return nil, fmt.Errorf("its manifest lacks the digest or the size of layer %d", i+1)
		}
		layers[i] = layer{digest: l.Digest, size: l.Size}
	}
	config, err := checked(ctx, s.from.config, d.Config.Digest)
	if err != nil {
		return nil, fmt.Errorf("its configuration: %w", err)
	}
	return newRecipe(config, layers)
}

// among prefers the variant that every processor can run.
func (s *search) among(ctx context.Context, manifests []v1.Descriptor) (*recipe, error) {
	slices.SortStableFunc(manifests, func(a, b v1.Descriptor) int { return cmp.Compare(variant(a), variant(b)) })
	var others otherPlatforms
	for _, m := range manifests {
		if !runnable(m.Platform) {
			if m.Platform.OS != "unknown" { // That is an attestation.
				others = append(others, m.Platform.String())
			}
			continue
		}
		if s.read++; s.read > maxManifests {
			return nil, fmt.Errorf("none of its first %d manifests is an image for linux/amd64", maxManifests)
		}
		text, err := checked(ctx, s.from.manifest, m.Digest)
		if err != nil {
			return nil, fmt.Errorf("a manifest in its index: %w", err)
		}
		r, err := s.document(ctx, text)
		more, mismatch := errors.AsType[otherPlatforms](err)
		if !mismatch {
			if err == nil {
				r.digest = m.Digest
			}
			return r, err
		}
		others = append(others, more...)
	}
	if slices.Sort(others); len(others) == 0 {
		return nil, fmt.Errorf("%w: the index lists none", ErrNotFound)
	}
	return nil, slices.Compact(others)
}

// newRecipe gives layers their diff IDs.
func newRecipe(config []byte, layers []layer) (*recipe, error) {
	var file struct {
		v1.Platform
		RootFS v1.RootFS
		Config Config
	}
	if err := json.Unmarshal(config, &file); err != nil {
		return nil, fmt.Errorf("its configuration is malformed: %w", err)
	}
	switch ids := file.RootFS.DiffIDs; {
	case !runnable(&file.Platform):
		return nil, otherPlatforms{file.String()}
	case len(ids) != len(layers):
		return nil, fmt.Errorf("it has %d layers, and its configuration lists %d", len(layers), len(ids))
	case len(layers) > maxLayers:
		return nil, fmt.Errorf("it has more than %d layers", maxLayers)
	}
	for i := range layers {
		layers[i].diffID = file.RootFS.DiffIDs[i]
	}
	return &recipe{id: digestOf(config), config: config, layers: layers}, nil
}

func checked(ctx context.Context, get func(context.Context, v1.Hash) ([]byte, error), want v1.Hash) ([]byte, error) {
	v, err := newVerifier(want)
	if err != nil {
		return nil, err
	}
	text, err := get(ctx, want)
	if err != nil {
		return nil, err
	}
	v.Write(text)
	return text, v.check()
}

func readDocument(r io.ReadCloser, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer func() { _ = r.Close() }()
	text, err := io.ReadAll(io.LimitReader(r, maxDocument+1))
	if len(text) > maxDocument {
		return nil, fmt.Errorf("it is larger than %d MiB", maxDocument>>20)
	}
	return text, err
}

// A verifier compares what is written to it with a digest.
type verifier struct {
	hash.Hash
	want v1.Hash
}

func newVerifier(want v1.Hash) (verifier, error) {
	if want.Hex == "" {
		return verifier{}, errors.New("its digest is missing")
	}
	h, err := v1.Hasher(want.Algorithm)
	return verifier{h, want}, err
}

func (v verifier) check() error {
	if got := hex.EncodeToString(v.Sum(nil)); got != v.want.Hex {
		return fmt.Errorf("it is corrupt: its digest is %s:%s, and should be %v", v.want.Algorithm, got, v.want)
	}
	return nil
}

func digestOf(data []byte) v1.Hash {
	sum := sha256.Sum256(data)
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum[:])}
}
