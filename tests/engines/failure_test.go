package engines

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// newBundle writes a bundle of the image that runs args, which is JSON, as is each of the mounts.
func newBundle(t *testing.T, folder, args, mounts string) string {
	writeFile(t, filepath.Join(folder, "config.json"), fmt.Sprintf(`{
		"ociVersion": "1.0.2",
		"root": {"path": %q},
		"process": {"args": [%s], "env": ["PATH=/bin"], "cwd": "/"},
		"mounts": [{"destination": "/proc", "type": "proc", "source": "proc"}, {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}%s],
		"linux": {"namespaces": [{"type": "mount"}, {"type": "pid"}, {"type": "network"}]}
	}`, imageRoot(), args, mounts))
	return folder
}

// The tests here are not parallel, so that any trace of a container is theirs.
func leavesNothing(t *testing.T) {
	t.Helper()
	if left := waitUntilNone(leftovers); left != nil {
		t.Errorf("left behind:\n%s", strings.Join(left, "\n"))
	}
}

func TestEngineReportsWhyAStartFailed(t *testing.T) {
	long(t)
	for name := range starters {
		t.Run(name, func(t *testing.T) {
			e := use(t, name)
			// The engines choose the exit status by the words of the runtime's message.
			for program, status := range map[string]int{"no-such-program": 127, "/bin/no-such-program": 127, "/etc/passwd": 126} {
				got := e.try("run", "--rm", image, program)
				contains(t, "the error", got.stderr, program)
				equal(t, "exit status for "+program, got.status, status)
			}
			leavesNothing(t)
		})
	}
}

func TestCreateNamesWhatIsWrong(t *testing.T) {
	long(t)
	const missingSource = `, {"destination": "/mnt", "type": "bind", "source": "/no-such-source", "options": ["bind"]}`
	for _, c := range []struct{ name, args, mounts, from, to, flag, want string }{
		{name: "root", args: `"true"`, from: imageRoot(), to: "/no-such-root", want: "/no-such-root"},
		{name: "mount", args: `"true"`, mounts: missingSource, want: "/no-such-source"},
		{name: "program", args: `"no-such-program"`, want: "no-such-program"},
		{name: "config", args: `"true",`, want: "config.json"},
		{name: "flag", args: `"true"`, flag: "--netwirk=none", want: "netwirk"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if underRunc() && (c.name == "config" || c.name == "flag") {
				t.Skip("runc is not this clear")
			}
			bundle := newBundle(t, t.TempDir(), c.args, c.mounts)
			config := filepath.Join(bundle, "config.json")
			writeFile(t, config, strings.Replace(readFile(config), c.from, c.to, 1))
			// A container that was created after all would keep a pipe open.
			messages, err := os.Create(filepath.Join(bundle, "messages"))
			if err != nil {
				t.Fatal(err)
			}
			defer messages.Close()
			args := strings.Fields(installed + " " + c.flag + " create --bundle " + bundle + " " + newName())
			got := attempt(t, func(cmd *exec.Cmd) { cmd.Stdout, cmd.Stderr = messages, messages }, args...)
			message := readFile(messages.Name())
			if got.status == 0 || !strings.Contains(message, c.want) || strings.Contains(message, "\n") || strings.Contains(message, "EOF") {
				t.Errorf("exit status %d and %q, want one line that names %s", got.status, message, c.want)
			}
			leavesNothing(t)
		})
	}
}
