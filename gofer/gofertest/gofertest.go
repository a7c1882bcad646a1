// Package gofertest runs real, confined gofers for tests, by starting the test
// binary again. It is not an API.
package gofertest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
)

const configVariable = "REDOUBT_TEST_GOFER"

// Main is the TestMain of a package that calls Start.
func Main(m *testing.M) {
	text := os.Getenv(configVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	var config gofer.Config
	err := json.Unmarshal([]byte(text), &config)
	if err == nil {
		err = gofer.Serve(3, config)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "gofer:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Launch starts a gofer, which ends with the test, and returns the Sentry's socket.
// It takes over config.AuditFD.
func Launch(t testing.TB, config gofer.Config) (socket int, process *os.Process) {
	t.Helper()
	var reports []*os.File
	if config.AuditFD != 0 {
		reports, config.AuditFD = []*os.File{os.NewFile(uintptr(config.AuditFD), "audit")}, 4
		defer reports[0].Close()
	}
	text, err := json.Marshal(config)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := gofer.Socketpair()
	if err != nil {
		t.Fatal(err)
	}
	theirs := os.NewFile(uintptr(pair[1]), "gofer")
	defer theirs.Close()
	cmd := exec.Command("/proc/self/exe")
	cmd.Env = []string{configVariable + "=" + string(text)}
	cmd.ExtraFiles = append([]*os.File{theirs}, reports...)
	cmd.Stderr = t.Output()
	cmd.SysProcAttr = gofer.ProcessAttributes(uint32(os.Geteuid()), uint32(os.Getegid()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return pair[0], cmd.Process
}

// Start is Launch with a client.
func Start(t testing.TB, config gofer.Config) (*gofer.Client, *os.Process) {
	t.Helper()
	socket, process := Launch(t, config)
	client, err := gofer.NewClient(socket)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client, process
}

// NewWorkspace returns an empty workspace for the first export.
func NewWorkspace(t testing.TB) *gofer.Workspace {
	t.Helper()
	dir := t.TempDir()
	if err := errors.Join(
		os.Mkdir(filepath.Join(dir, ledger.DataName), 0o700),
		os.WriteFile(filepath.Join(dir, ledger.FileName), nil, 0o600),
		os.WriteFile(filepath.Join(dir, ledger.LockName), nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	return &gofer.Workspace{HostPath: dir}
}
