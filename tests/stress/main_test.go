// Package stress runs hostile and greedy guests, and checks that the Sentry
// outlasts them. Each test has a short form, and a long one for -long.
package stress

import (
	"flag"
	"path/filepath"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

var long = flag.Bool("long", false, "run each test at its full size")

func TestMain(m *testing.M) { harness.Main(m, harness.KVMOnRequest) }

// compile builds a C source as ./program in a new folder, which it returns.
func compile(t *testing.T, source string) string {
	t.Helper()
	dir := t.TempDir()
	harness.Compile(t, filepath.Join(dir, "program"), source)
	return dir
}
