package guest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// filePrograms are those in programs/ that work on files in the current folder.
var filePrograms = []string{
	"attributes", "descriptor", "directory", "exec", "inotify", "lease", "lock", "memory", "path", "permission", "readwrite", "rename", "splice", "unixsocket",
}

// rootCapabilities are Docker's defaults, which root also has under `do`.
var rootCapabilities = []string{
	"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_MKNOD",
	"CAP_NET_BIND_SERVICE", "CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
}

// inBundle returns a command that runs args as the current user, in a bundle made
// of the host's system folders. Its current folder is a writable bind mount of dir.
func inBundle(t *testing.T, platform, dir string, args ...string) []string {
	bundle := workspace(t)
	system, err := harness.SystemRoot(filepath.Join(bundle, "root"))
	harness.Check(t, err)
	process := specs.Process{
		Args: args, Cwd: dir, Env: []string{"PATH=/usr/bin:/bin"},
		User: specs.User{UID: uint32(os.Getuid()), GID: uint32(os.Getgid())},
	}
	if os.Getuid() == 0 {
		process.Capabilities = &specs.LinuxCapabilities{Bounding: rootCapabilities, Effective: rootCapabilities, Permitted: rootCapabilities}
	}
	config, err := json.Marshal(specs.Spec{
		Version: "1.0.2", Root: &specs.Root{Path: "root"}, Process: &process,
		Mounts: append(system,
			specs.Mount{Type: "proc", Destination: "/proc"},
			specs.Mount{Type: "bind", Source: dir, Destination: dir, Options: []string{"rbind", "rw"}}),
	})
	harness.Check(t, err)
	harness.Check(t, os.WriteFile(filepath.Join(bundle, "config.json"), config, 0o644))
	return []string{harness.Redoubt(t), "--root=" + t.TempDir(), "--platform=" + platform, "run", "--bundle", bundle, "guest"}
}

// Under `do` a program's writes reach only the overlay. Here they reach the gofer.
func TestFileProgramsOnABindMount(t *testing.T) {
	t.Parallel()
	for _, name := range filePrograms {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := compile(t, fmt.Sprintf("programs/%s.c", name))
			want := onLinux(t, dir)
			for _, platform := range harness.Platforms {
				t.Run(platform, func(t *testing.T) {
					got := run(t, dir, inBundle(t, platform, dir, "./program")...)
					if diff := cmp.Diff(want, got); diff != "" {
						t.Errorf("output (-Linux +Redoubt):\n%s", diff)
					}
				})
			}
		})
	}
}
