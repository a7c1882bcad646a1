package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Tool returns the path of a program that the test needs. Without it the test
// is skipped, or fails in CI.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Lacking(t, name+" is not installed")
	}
	return path
}

// SystemTool is Tool for a program that a guest is to run under `do`, which does
// not see those in home folders.
func SystemTool(t testing.TB, name string) string {
	t.Helper()
	for _, folder := range []string{"/usr/local/bin", "/usr/bin", "/bin"} {
		if path, err := exec.LookPath(filepath.Join(folder, name)); err == nil {
			return path
		}
	}
	Lacking(t, name+" is not installed in the system's folders")
	return ""
}

// Lacking skips a test that this machine cannot run, or fails it in CI.
func Lacking(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}
