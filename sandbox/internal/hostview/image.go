package hostview

import (
	"errors"

	"github.com/redoubt-sandbox/redoubt/policy"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/image"
)

// An ImageRequest is what the caller puts in place of an image's own settings.
type ImageRequest struct {
	// Args, unless there are none, replace the image's Cmd.
	Args []string

	// Entrypoint, unless it is nil, replaces the image's and drops its Cmd. It may be empty.
	Entrypoint *string

	// User, unless it is empty, is USER[:GROUP], each a name or a number.
	User string

	// Idle asks for no program.
	Idle bool
}

// FromImage describes a sandbox whose root is an image. dir is the host's current folder.
func FromImage(_ *image.Image, _ ImageRequest, _ string, _ policy.Files) (*View, error) {
	return nil, errors.ErrUnsupported
}
