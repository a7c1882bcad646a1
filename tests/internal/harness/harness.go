// Package harness has what the tests that run the redoubt binary share: that binary, the
// platforms and users to run it as, programs for its guests, and a view of its host
// processes. What the machine lacks skips a test, but fails it in CI. It is not an API.
package harness

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"
)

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

// Check ends a test if there is an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// HangLimit only turns a hang into a failure.
const HangLimit = time.Minute

// Await polls until something has happened.
func Await(t testing.TB, what string, happened func() bool) {
	t.Helper()
	deadline := time.Now().Add(HangLimit)
	for pause := time.Millisecond; !happened(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
		time.Sleep(pause)
	}
}
