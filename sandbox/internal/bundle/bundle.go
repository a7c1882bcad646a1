// Package bundle turns an OCI bundle into the description of a sandbox. It is
// not an API.
//
// A setting that restricts the container, or that it cannot work without, is
// honoured or refused by name. It is never ignored.
package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
)

// maxHostname is Linux's limit on a host's or a domain's name.
const maxHostname = 64

// A Bundle is what a config.json asks for.
type Bundle struct {
	Dir      string // absolute
	Config   boot.Container
	Exports  []gofer.Export
	Terminal bool
}

// Load reads and checks the bundle in a folder.
func Load(dir string) (*Bundle, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("bundle %s: %w", dir, err)
	}
	b := &Bundle{Dir: absolute}
	spec, err := readSpec(filepath.Join(b.Dir, "config.json"))
	if err == nil {
		err = b.translate(spec)
	}
	if err != nil {
		return nil, fmt.Errorf("bundle %s: config.json: %w", b.Dir, err)
	}
	return b, nil
}

// cause drops the operation and the path from an error of package os.
func cause(err error) error {
	if pathError := (*fs.PathError)(nil); errors.As(err, &pathError) {
		return pathError.Err
	}
	return err
}

func (b *Bundle) translate(spec *specs.Spec) (err error) {
	switch {
	case !strings.HasPrefix(spec.Version, "1."):
		return fmt.Errorf("ociVersion is %q, and must be 1.x", spec.Version)
	case spec.Process == nil:
		return errors.New("process is missing")
	case spec.Root == nil || spec.Root.Path == "":
		return errors.New("root.path is missing")
	case len(spec.Hostname) > maxHostname:
		return fmt.Errorf("hostname is longer than %d bytes", maxHostname)
	case len(spec.Domainname) > maxHostname:
		return fmt.Errorf("domainname is longer than %d bytes", maxHostname)
	}
	if names := unsupported(spec); names != nil {
		return fmt.Errorf("not supported yet, and not safe to ignore: %s", strings.Join(names, ", "))
	}
	if b.Config.Process, err = process(spec.Process); err != nil {
		return err
	}
	b.Terminal = spec.Process.Terminal
	b.Config.Hostname, b.Config.Domainname = spec.Hostname, spec.Domainname
	b.Config.ReadOnlyPaths, b.Config.MaskedPaths = spec.Linux.ReadonlyPaths, spec.Linux.MaskedPaths
	return errors.Join(
		checkPaths("linux.readonlyPaths", spec.Linux.ReadonlyPaths),
		checkPaths("linux.maskedPaths", spec.Linux.MaskedPaths),
		b.addFiles(spec))
}

func checkPaths(field string, paths []string) error {
	for i, p := range paths {
		if !path.IsAbs(p) {
			return fmt.Errorf("%s[%d] is %q, and must be an absolute path", field, i, p)
		}
	}
	return nil
}
