package boot

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/procfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// setSysctls writes settings through a /proc of its own, as the first task: the
// container's may be read-only, or missing.
func (c *container) setSysctls(t *kernel.Task, settings map[string]string) error {
	if len(settings) == 0 {
		return nil
	}
	proc := c.vfs.NewRoot(procfs.New(c.namespaces.PID), vfs.MountOptions{})
	defer c.vfs.NewMountNamespace(nil, proc).Release()
	defer t.SetCredentials(t.Credentials())
	t.SetCredentials(c.admin)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if err := setSysctl(t, vfs.NewContext(proc), name, settings[name]); err != nil {
			return fmt.Errorf("linux.sysctl: %s: %w", name, err)
		}
	}
	return nil
}

func setSysctl(t *kernel.Task, proc *vfs.Context, name, value string) error {
	// As in sysctl.d, a name whose first separator is a slash has dots in its parts.
	if i := strings.IndexAny(name, "./"); i >= 0 && name[i] == '.' {
		name = strings.NewReplacer(".", "/", "/", ".").Replace(name)
	}
	path := vfs.Path{Name: "/sys/" + name}
	at, err := proc.Resolve(t, path)
	if err != nil || !at.Type().IsRegular() || slices.Contains(strings.Split(name, "/"), "..") {
		return errors.New("this setting is not supported")
	}
	if at.Inode().Access().Mode&0o200 == 0 {
		if fixed := readSysctl(t, proc, path); !slices.Equal(fixed, strings.Fields(value)) {
			return fmt.Errorf("only the value %q is supported", strings.Join(fixed, " "))
		}
		return nil
	}
	file, err := proc.Open(t, path, unix.O_WRONLY, 0)
	if err == nil {
		defer file.Release()
		_, err = file.Write(t, []byte(value))
	}
	if err != nil {
		return fmt.Errorf("set it to %q: %w", value, err)
	}
	return nil
}

func readSysctl(t *kernel.Task, proc *vfs.Context, path vfs.Path) []string {
	file, err := proc.Open(t, path, unix.O_RDONLY, 0)
	if err != nil {
		return nil
	}
	defer file.Release()
	text := make([]byte, 4096)
	n, _ := file.Read(t, text)
	return strings.Fields(string(text[:max(n, 0)]))
}
