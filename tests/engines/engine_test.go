package engines

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
)

// An engine is Docker or Podman, whose commands are alike, as one test uses it.
type engine struct {
	t    *testing.T
	name string
}

var starters = map[string]func() error{"docker": startDocker, "podman": startPodman}

func use(t *testing.T, name string) engine {
	t.Helper()
	if err := starters[name](); err != nil {
		t.Fatal(err)
	}
	return engine{t, name}
}

// eachEngine runs a test under Docker and under Podman, beside other tests.
func eachEngine(t *testing.T, test func(*testing.T, engine)) {
	t.Parallel()
	for _, name := range []string{"docker", "podman"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, use(t, name))
		})
	}
}

// command completes a command line, so that no container is pulled or escapes the tests' cgroup.
func (e engine) command(args ...string) []string {
	if args[0] == "run" || args[0] == "create" {
		args = slices.Insert(slices.Clone(args), 1, "--pull=never", "--cgroup-parent="+cgroupParent)
	}
	return append([]string{e.name}, args...)
}

func (e engine) try(args ...string) result {
	e.t.Helper()
	return attempt(e.t, nil, e.command(args...)...)
}

func (e engine) must(args ...string) string {
	e.t.Helper()
	return e.try(args...).output(e.t)
}

var names atomic.Int32

func newName() string { return fmt.Sprint("test", names.Add(1)) }

// reserve returns a name for a container, which is removed when the test ends.
func (e engine) reserve() string {
	name := newName()
	e.t.Cleanup(func() {
		if e.try("container", "inspect", name).status != 0 {
			return
		}
		if e.t.Failed() {
			e.t.Logf("%s printed: %+v", name, e.try("logs", "--tail=20", name))
		}
		if e.name == "podman" {
			e.must("rm", "--force", "--time=0", name)
		} else {
			e.must("rm", "--force", name)
		}
	})
	return name
}

// start runs a container in the background, and returns its name.
func (e engine) start(args ...string) string {
	e.t.Helper()
	name := e.reserve()
	e.must(append([]string{"run", "--detach", "--name", name}, args...)...)
	return name
}

// script runs shell commands in a new container, with flags.
func (e engine) script(text string, flags ...string) result {
	e.t.Helper()
	return e.try(slices.Concat([]string{"run", "--rm"}, flags, []string{image, "sh", "-ec", text})...)
}

// in runs shell commands in a container that is running.
func (e engine) in(name, text string) string {
	e.t.Helper()
	return e.must("exec", name, "sh", "-ec", text)
}

func (e engine) inspect(name, field string) string {
	e.t.Helper()
	return e.must("container", "inspect", "--format", "{{"+field+"}}", name)
}

func (e engine) awaitLog(name, want string) {
	e.t.Helper()
	await(e.t, want, func() string { return e.must("logs", name) })
}

// network makes a network of the user's own, on which containers have names.
func (e engine) network(flags ...string) string {
	name := newName()
	e.must(append([]string{"network", "create", name}, flags...)...)
	e.t.Cleanup(func() { e.must("network", "rm", name) })
	return name
}
