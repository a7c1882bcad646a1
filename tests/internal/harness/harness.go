// Package harness builds the redoubt binary for the tests that run it. It is
// not an API.
package harness

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

// binaryVariable names a redoubt to test, in place of building one.
const binaryVariable = "REDOUBT_TEST_BINARY"

// scratch is readable by all, so that tests can run the binary as any user.
var scratch string

// Main is the body of a TestMain.
func Main(m *testing.M, kvm KVMUse) {
	flag.Parse()
	kvm.apply()
	var err error
	if scratch, err = os.MkdirTemp("", "redoubt-test-"); err == nil {
		err = os.Chmod(scratch, 0o755)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	status := m.Run()
	_ = os.RemoveAll(scratch)
	os.Exit(status)
}

var build = sync.OnceValues(func() (string, error) {
	if binary := os.Getenv(binaryVariable); binary != "" {
		return binary, nil
	}
	binary := filepath.Join(scratch, "redoubt")
	out, err := exec.Command("go", "build", "-o", binary, "github.com/redoubt-sandbox/redoubt/cmd/redoubt").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build redoubt: %w\n%s", err, out)
	}
	return binary, nil
})

// Redoubt returns the path of the binary, built as CGO_ENABLED says.
func Redoubt(t testing.TB) string {
	t.Helper()
	binary, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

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

// Lacking skips a test that this machine cannot run, or fails it in CI.
func Lacking(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// WriteProgram makes an executable file. A fork meanwhile would hold it open for
// writing, so that it could not be run.
func WriteProgram(path string, contents []byte) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, contents, 0o755)
}
