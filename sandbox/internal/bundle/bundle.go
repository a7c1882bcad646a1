// Package bundle turns an OCI bundle into the description of a sandbox. It is
// not an API.
//
// A setting that restricts the container, or that it cannot work without, is
// honoured or refused by name. It is never ignored.
package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
)

// maxHostname is Linux's limit on a host's or a domain's name.
const maxHostname = 64

// A Bundle is what a config.json asks for.
type Bundle struct {
	Dir string // absolute
	// Spec has its Process, Root and Linux.
	Spec   *specs.Spec
	Config boot.Container
	Files  gofer.Config

	options FileOptions
}

// Load reads and checks the bundle in a folder.
func Load(dir string, options FileOptions) (*Bundle, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("bundle %s: %w", dir, err)
	}
	b := &Bundle{Dir: absolute, options: options}
	if b.Spec, err = readSpec(filepath.Join(b.Dir, "config.json")); err == nil {
		err = b.translate(b.Spec)
	}
	if err != nil {
		return nil, fmt.Errorf("bundle %s: config.json: %w", b.Dir, err)
	}
	return b, nil
}

// cause drops the operation and the path from an error of package os.
func cause(err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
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
	case hasZero(spec.Hostname + spec.Domainname):
		return errors.New("hostname or domainname holds a zero byte")
	}
	if err := refusal(unsupported(spec)); err != nil {
		return err
	}
	if b.Config.Process, err = Process(spec.Process); err != nil {
		return err
	}
	b.Config.Process.Init = true
	b.Config.Hostname, b.Config.Domainname = spec.Hostname, spec.Domainname
	if err := cmp.Or(checkHooks(spec.Hooks), b.addLinux(spec.Linux)); err != nil {
		return err
	}
	return b.addFiles(spec)
}

func checkHooks(h *specs.Hooks) error {
	if h == nil {
		return nil
	}
	for field, list := range reflect.ValueOf(*h).Fields() {
		kind, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		for i, hook := range list.Interface().([]specs.Hook) {
			if !path.IsAbs(hook.Path) {
				return fmt.Errorf("hooks.%s[%d].path is %q, and must be an absolute path", kind, i, hook.Path)
			} else if hook.Timeout != nil && *hook.Timeout <= 0 {
				return fmt.Errorf("hooks.%s[%d].timeout is %d, and must be above 0", kind, i, *hook.Timeout)
			}
		}
	}
	return nil
}

func checkPaths(field string, paths []string) error {
	for i, p := range paths {
		if !path.IsAbs(p) {
			return fmt.Errorf("%s[%d] is %q, and must be an absolute path", field, i, p)
		}
	}
	return nil
}
