package harness

import (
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

// InstallRedoubt puts the binary under test in a folder, and returns its path. Unless
// REDOUBT_TEST_BINARY names one to copy, it is built as CGO_ENABLED says.
func InstallRedoubt(folder string) (string, error) {
	path := filepath.Join(folder, "redoubt")
	if given := os.Getenv(binaryVariable); given != "" {
		return path, CopyProgram(path, given)
	}
	out, err := exec.Command("go", "build", "-o", path, "github.com/redoubt-sandbox/redoubt/cmd/redoubt").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build redoubt: %w\n%s", err, out)
	}
	return path, nil
}

var installed = sync.OnceValues(func() (string, error) { return InstallRedoubt(scratch) })

// Redoubt returns the path of the binary under test, which any user can run.
func Redoubt(t testing.TB) string {
	t.Helper()
	path, err := installed()
	Check(t, err)
	return path
}

// Compile builds a C source as the program at path.
func Compile(t testing.TB, path, source string, flags ...string) {
	t.Helper()
	gcc := exec.Command(Tool(t, "gcc"), append([]string{"-O1", "-Wall", "-pthread", "-o", path, source}, flags...)...)
	if out, err := gcc.CombinedOutput(); err != nil {
		t.Fatalf("compile %s: %v\n%s", source, err, out)
	}
}

// WriteProgram makes an executable file. A fork meanwhile would hold it open for
// writing, so that it could not be run.
func WriteProgram(path string, contents []byte) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, contents, 0o755)
}

// CopyProgram is WriteProgram with the contents of the file at source.
func CopyProgram(path, source string) error {
	contents, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	return WriteProgram(path, contents)
}
