// Package image finds OCI images, and keeps them unpacked in a cache. It is not an API.
package image

import (
	"context"
	"errors"
	"fmt"
	"io"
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

// An Image is unpacked in the cache, and stays there at least until it is closed.
type Image struct{}

// Open finds an image, and unpacks it unless the cache has it.
func Open(_ context.Context, ref string, _ Options) (*Image, error) {
	return nil, fmt.Errorf("image %s: %w", ref, errors.ErrUnsupported)
}

// Close lets the image be pruned.
func (*Image) Close() error { return nil }
