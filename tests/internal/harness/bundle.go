package harness

import (
	"errors"
	"io/fs"
	"os"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// SystemRoot makes root a bundle's root folder, and returns the mounts that show the host's programs in it.
func SystemRoot(root string) (mounts []specs.Mount, err error) {
	if err := os.MkdirAll(root, 0o755); err != nil {
		return nil, err
	}
	for _, folder := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		if target, err := os.Readlink(folder); err == nil {
			if err := os.Symlink(target, root+folder); err != nil && !errors.Is(err, fs.ErrExist) {
				return nil, err
			}
		} else if _, err := os.Stat(folder); err == nil {
			mounts = append(mounts, specs.Mount{Type: "bind", Source: folder, Destination: folder, Options: []string{"rbind", "ro"}})
		}
	}
	return mounts, nil
}
