package guest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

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
	type object = map[string]any
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	bind := func(folder, mode string) object {
		return object{"type": "bind", "source": folder, "destination": folder, "options": []string{"rbind", mode}}
	}
	bundle := workspace(t)
	must(os.Mkdir(filepath.Join(bundle, "root"), 0o755))
	mounts := []object{{"type": "proc", "destination": "/proc"}}
	for _, folder := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		if target, err := os.Readlink(folder); err == nil {
			must(os.Symlink(target, filepath.Join(bundle, "root", folder)))
		} else if _, err := os.Stat(folder); err == nil {
			mounts = append(mounts, bind(folder, "ro"))
		}
	}
	process := object{
		"args": args, "cwd": dir, "env": []string{"PATH=/usr/bin:/bin"},
		"user": object{"uid": os.Getuid(), "gid": os.Getgid()},
	}
	if os.Getuid() == 0 {
		process["capabilities"] = object{"bounding": rootCapabilities, "effective": rootCapabilities, "permitted": rootCapabilities}
	}
	config, err := json.Marshal(object{
		"ociVersion": "1.0.2", "root": object{"path": "root"}, "process": process, "mounts": append(mounts, bind(dir, "rw")),
	})
	must(err)
	must(os.WriteFile(filepath.Join(bundle, "config.json"), config, 0o644))
	return []string{harness.Redoubt(t), "--root=" + t.TempDir(), "--platform=" + platform, "run", "--bundle", bundle, "guest"}
}

// Under `do` a program's writes reach only the overlay. Here they reach the gofer.
func TestFileProgramsOnABindMount(t *testing.T) {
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
