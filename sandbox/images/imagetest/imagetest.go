// Package imagetest makes images for tests, in every form that Redoubt reads. It is not an API.
package imagetest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"
)

// must is for what fails only if a test is wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// An Entry is one member of a tar archive.
type Entry struct {
	tar.Header
	Body string
}

// Time is that of every Entry, unless it is changed.
const Time = 1_000_000_000

func entry(kind byte, name string, mode int64) Entry {
	return Entry{Header: tar.Header{Typeflag: kind, Name: name, Mode: mode, ModTime: time.Unix(Time, 0), Format: tar.FormatPAX}}
}

// Dir is a folder.
func Dir(name string, mode int64) Entry { return entry(tar.TypeDir, name+"/", mode) }

// File is a regular file.
func File(name string, mode int64, body string) Entry {
	e := entry(tar.TypeReg, name, mode)
	e.Body, e.Size = body, int64(len(body))
	return e
}

// Symlink is a symbolic link.
func Symlink(name, target string) Entry {
	e := entry(tar.TypeSymlink, name, 0o777)
	e.Linkname = target
	return e
}

// Link is a hard link.
func Link(name, target string) Entry {
	e := entry(tar.TypeLink, name, 0)
	e.Linkname = target
	return e
}

// Special is a device or a FIFO.
func Special(kind byte, name string, mode, major, minor int64) Entry {
	e := entry(kind, name, mode)
	e.Devmajor, e.Devminor = major, minor
	return e
}

// Of sets the owner.
func (e Entry) Of(uid, gid int) Entry {
	e.Uid, e.Gid = uid, gid
	return e
}

// At sets the modification time.
func (e Entry) At(seconds, nanoseconds int64) Entry {
	e.ModTime = time.Unix(seconds, nanoseconds)
	return e
}

// With sets one extended attribute.
func (e Entry) With(name, value string) Entry {
	e.PAXRecords = map[string]string{"SCHILY.xattr." + name: value}
	return e
}

// Tar returns an archive, or a layer.
func Tar(entries ...Entry) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, e := range entries {
		must(0, w.WriteHeader(&e.Header))
		must(w.Write([]byte(e.Body)))
	}
	must(0, w.Close())
	return b.Bytes()
}

// Gzip compresses.
func Gzip(data []byte) []byte {
	var b bytes.Buffer
	w := must(gzip.NewWriterLevel(&b, gzip.BestSpeed))
	must(w.Write(data))
	must(0, w.Close())
	return b.Bytes()
}

// Zstd compresses.
func Zstd(data []byte) []byte {
	return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))).EncodeAll(data, nil)
}

// Digest is the SHA-256 of data.
func Digest(data []byte) v1.Hash {
	digest, _, err := v1.SHA256(bytes.NewReader(data))
	return must(digest, err)
}

// An Image is what a test wants built.
type Image struct {
	Config       v1.Config
	Architecture string   // amd64 if it is empty
	Layers       [][]byte // from Tar

	// Compress is nil for plain layers.
	Compress func([]byte) []byte

	// DiffIDs, unless nil, replace the true ones.
	DiffIDs []v1.Hash
}

// A Built is an image or an index.
type Built struct {
	v1.Descriptor
	Manifest []byte

	// An image has these.
	Config []byte
	Layers [][]byte

	// An index has these.
	Members []Built
}

func describe(kind types.MediaType, data []byte) v1.Descriptor {
	return v1.Descriptor{MediaType: kind, Size: int64(len(data)), Digest: Digest(data)}
}

// Build compresses the layers, and makes the documents.
func (img Image) Build() (b Built) {
	config := v1.ConfigFile{OS: "linux", Architecture: cmp.Or(img.Architecture, "amd64"), Config: img.Config, RootFS: v1.RootFS{Type: "layers"}}
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Layers: []v1.Descriptor{}}
	for _, layer := range img.Layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, Digest(layer))
		kind := types.OCIUncompressedLayer
		if img.Compress != nil {
			if layer, kind = img.Compress(layer), types.OCILayerZStd; layer[0] == 0x1f {
				kind = types.OCILayer
			}
		}
		b.Layers, manifest.Layers = append(b.Layers, layer), append(manifest.Layers, describe(kind, layer))
	}
	if img.DiffIDs != nil {
		config.RootFS.DiffIDs = img.DiffIDs
	}
	b.Config = must(json.Marshal(config))
	manifest.Config = describe(types.OCIConfigJSON, b.Config)
	b.Manifest = must(json.Marshal(manifest))
	b.Descriptor = describe(manifest.MediaType, b.Manifest)
	b.Platform = config.Platform()
	return b
}

// Index lists images for several platforms, or under several tags.
func Index(members ...Built) Built {
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{}}
	for _, m := range members {
		index.Manifests = append(index.Manifests, m.Descriptor)
	}
	text := must(json.Marshal(index))
	return Built{Descriptor: describe(index.MediaType, text), Manifest: text, Members: members}
}

// Tagged names an image in a layout or an archive.
func (b Built) Tagged(tag string) Built {
	b.Annotations = map[string]string{"org.opencontainers.image.ref.name": tag}
	return b
}

// Files are those of a layout or an archive, by name.
type Files map[string][]byte

// BlobName is where a layout has data.
func BlobName(data []byte) string { return "blobs/sha256/" + Digest(data).Hex }

func (f Files) addBlobs(b Built) {
	for _, blob := range append([][]byte{b.Manifest, b.Config}, b.Layers...) {
		if blob != nil {
			f[BlobName(blob)] = blob
		}
	}
	for _, m := range b.Members {
		f.addBlobs(m)
	}
}

// Layout is an OCI layout.
func Layout(images ...Built) Files {
	f := Files{"oci-layout": []byte(`{"imageLayoutVersion":"1.0.0"}`), "index.json": Index(images...).Manifest}
	for _, b := range images {
		f.addBlobs(b)
	}
	return f
}

// Saved is what `docker save` writes: since Docker 25, or else before.
func Saved(since25 bool, images ...Built) Files {
	f, configName, layerName := Layout(images...), BlobName, BlobName
	if !since25 {
		f = Files{}
		configName = func(data []byte) string { return Digest(data).Hex + ".json" }
		layerName = func(data []byte) string { return Digest(Gzip(data)).Hex + "/layer.tar" }
	}
	type saved struct {
		Config           string
		RepoTags, Layers []string
	}
	var all []saved
	for _, b := range images {
		s := saved{Config: configName(b.Config), RepoTags: slices.Collect(maps.Values(b.Annotations))}
		f[s.Config] = b.Config
		for _, layer := range b.Layers {
			f[layerName(layer)], s.Layers = layer, append(s.Layers, layerName(layer))
		}
		all = append(all, s)
	}
	f["manifest.json"] = must(json.Marshal(all))
	return f
}

// Tar returns the files as an archive.
func (f Files) Tar() []byte {
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(f)) {
		entries = append(entries, File(name, 0o644, string(f[name])))
	}
	return Tar(entries...)
}

// Write puts the files in a folder, for any user to read, and returns that.
func (f Files) Write(t testing.TB, dir string) string {
	t.Helper()
	for name, data := range f {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		} else if err := os.WriteFile(path, data, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
