// Package containers tests what a guest finds inside a container, and among the
// containers of one sandbox. Where runc is installed, and behaves as Redoubt should, a
// test runs under it too.
package containers

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func patience() time.Duration { return time.Duration(size(30, 600)) * time.Second }

func TestMain(m *testing.M) {
	if os.Args[0] == toolPath {
		runTool(os.Args[1], os.Args[2:])
	}
	harness.Main(m, harness.KVMWithoutCgo)
}

// A runtime is runc, or Redoubt on one platform, with a state folder of its own.
type runtime struct {
	*testing.T
	command []string
}

func redoubt(t *testing.T, flags ...string) runtime {
	if os.Getuid() != 0 {
		t.Skip("needs root")
	}
	return runtime{t, append([]string{harness.Redoubt(t), "--root=" + t.TempDir(), "--network=none"}, flags...)}
}

// onEachPlatform runs a test of what Redoubt alone does, beside other tests.
func onEachPlatform(t *testing.T, test func(runtime), flags ...string) {
	t.Parallel()
	eachPlatform(t, test, flags...)
}

func eachPlatform(t *testing.T, test func(runtime), flags ...string) {
	for _, platform := range harness.Platforms {
		t.Run(platform, func(t *testing.T) { test(redoubt(t, append(flags, "--platform="+platform)...)) })
	}
}

// everywhere is onEachPlatform for a test that runs on Linux first.
func everywhere(t *testing.T, test func(runtime), flags ...string) {
	t.Parallel()
	t.Run("runc", func(t *testing.T) {
		runc, err := exec.LookPath("runc")
		if err != nil || os.Getuid() != 0 {
			t.Skip("needs runc, and root")
		}
		test(runtime{t, []string{runc, "--root=" + t.TempDir()}})
	})
	eachPlatform(t, test, flags...)
}

func (r runtime) must(err error) {
	r.Helper()
	harness.Check(r, err)
}

func (r runtime) same(what, got, want string) {
	r.Helper()
	if got != want {
		r.Errorf("%s is\n%s\nwant\n%s", what, got, want)
	}
}

func (r runtime) eventually(what string, holds func() bool) {
	r.Helper()
	for start := time.Now(); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > patience() {
			r.Fatalf("still waiting until %s", what)
		}
	}
}

// begin starts a command of the runtime. Its output goes to a file, because a
// container inherits it.
func (r runtime) begin(args ...string) (output func() string, wait func() error) {
	r.Helper()
	file, err := os.CreateTemp(r.TempDir(), "output")
	r.must(err)
	defer file.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience())
	cmd := exec.CommandContext(ctx, r.command[0], append(r.command[1:len(r.command):len(r.command)], args...)...)
	cmd.Stdout, cmd.Stderr = file, file
	r.Cleanup(cancel)
	r.must(cmd.Start())
	return func() string {
		text, _ := os.ReadFile(file.Name())
		return strings.TrimSpace(string(text))
	}, cmd.Wait
}

func (r runtime) try(args ...string) (string, error) {
	r.Helper()
	output, wait := r.begin(args...)
	err := wait()
	return output(), err
}

func (r runtime) do(args ...string) string {
	r.Helper()
	output, err := r.try(args...)
	if err != nil {
		r.Fatalf("%q: %v\n%s", args, err, output)
	}
	return output
}

// A container is a bundle made of the host's system folders, with this program as its tool.
type container struct {
	runtime
	id, bundle string
	spec       specs.Spec
}

var lastID atomic.Int32

func (r runtime) describe() *container {
	c := &container{runtime: r, id: fmt.Sprintf("redoubt-test-%d-%d", os.Getpid(), lastID.Add(1)), bundle: r.folder()}
	capabilities := []string{"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL", "CAP_SETGID", "CAP_SETUID"}
	c.spec = specs.Spec{
		Version: "1.0.2", Root: &specs.Root{Path: "root"},
		Process: &specs.Process{
			Args: []string{"sleep", "600"}, Cwd: "/", Env: []string{"PATH=/usr/bin:/bin"},
			Capabilities: &specs.LinuxCapabilities{Bounding: capabilities, Effective: capabilities, Permitted: capabilities},
		},
		Mounts: []specs.Mount{
			{Type: "proc", Source: "proc", Destination: "/proc"},
			{Type: "tmpfs", Source: "tmpfs", Destination: "/dev", Options: []string{"mode=755"}},
			{Type: "tmpfs", Source: "tmpfs", Destination: "/tmp"},
		},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{{Type: "pid"}, {Type: "mount"}, {Type: "ipc"}, {Type: "uts"}, {Type: "network"}}},
	}
	system, err := harness.SystemRoot(c.root())
	r.must(err)
	c.spec.Mounts = append(c.spec.Mounts, system...)
	self, err := os.Executable()
	r.must(err)
	return c.bind(self, toolPath, "ro")
}

// folder returns an empty one that any user can reach.
func (r runtime) folder() string { return harness.User{}.Folder(r.T) }

func (c *container) root() string { return filepath.Join(c.bundle, "root") }

func (c *container) bind(source, at string, options ...string) *container {
	return c.mount("bind", source, at, append(options, "rbind")...)
}

func (c *container) mount(kind, source, at string, options ...string) *container {
	c.spec.Mounts = append(c.spec.Mounts, specs.Mount{Type: kind, Source: source, Destination: at, Options: options})
	return c
}

// beside puts c in other's sandbox, where they share the network and the named namespaces.
func (c *container) beside(other *container, shared ...specs.LinuxNamespaceType) *container {
	pid := other.state().Pid
	for _, kind := range append(shared, "network") {
		for i, ns := range c.spec.Linux.Namespaces {
			if ns.Type == kind {
				c.spec.Linux.Namespaces[i].Path = fmt.Sprintf("/proc/%d/ns/%s", pid, strings.TrimSuffix(string(kind), "work"))
			}
		}
	}
	return c
}

// write finishes the bundle.
func (c *container) write() {
	c.Helper()
	config, err := json.Marshal(c.spec)
	c.must(err)
	c.must(os.WriteFile(filepath.Join(c.bundle, "config.json"), config, 0o644))
	c.Cleanup(func() { _ = exec.Command(c.command[0], c.command[1], "delete", "--force", c.id).Run() })
}

func (c *container) create() (string, error) {
	c.Helper()
	c.write()
	return c.try("create", "--bundle", c.bundle, c.id)
}

func (c *container) start() *container {
	c.Helper()
	if output, err := c.create(); err != nil {
		c.Fatalf("create: %v\n%s", err, output)
	}
	c.do("start", c.id)
	return c
}

func (c *container) state() (state specs.State) {
	c.Helper()
	c.must(json.Unmarshal([]byte(c.do("state", c.id)), &state))
	return state
}

func (c *container) sh(script string) string {
	c.Helper()
	return c.do("exec", c.id, "sh", "-c", script)
}

// background runs a script that prints "ready" first, and returns once it has.
func (c *container) background(script string) (finish func() string) {
	c.Helper()
	output, wait := c.begin("exec", c.id, "sh", "-c", script)
	c.eventually(script+" is ready", func() bool { return output() != "" })
	return func() string {
		c.Helper()
		if err := wait(); err != nil {
			c.Errorf("%s: %v", script, err)
		}
		return strings.TrimSpace(strings.TrimPrefix(output(), "ready"))
	}
}
