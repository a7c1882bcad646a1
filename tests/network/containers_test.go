package network

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

const rules = `allow-host = "one.test"` + "\n" + `secret = "TOKEN=api.test"` + "\n"

// probe is a script, and probed what it prints under those rules.
const (
	probe  = get + `get one.test; get two.test; get ` + beyond4 + `; get -H "Authorization: Bearer $TOKEN" https://api.test`
	probed = "one.test\nfailed 6\nfailed 7\nwelcome\n"
)

// newEngineWorld has a policy file, and servers for probe.
func newEngineWorld(t *testing.T, user harness.User, policy string) *world {
	harness.SystemTool(t, "curl")
	w := newWorld(t, user, harness.Platforms[0])
	w.write(w.settings+"/policy.toml", policy)
	w.serveAPI()
	w.names.Set("one.test", beyond4)
	w.names.Set("two.test", beyond4)
	w.serve(w.router, ":80", http.HandlerFunc(tellHost))
	return w
}

// bundle describes a container of the host's programs, with a resolv.conf as engines give.
func (w *world) bundle(network specs.LinuxNamespace, script string, changes ...func(*specs.Spec)) string {
	w.t.Helper()
	folder := w.user.Folder(w.t)
	w.write(folder+"/resolv.conf", "nameserver "+router4+"\n")
	spec := specs.Spec{
		Version: specs.Version, Root: &specs.Root{Path: w.user.Folder(w.t)},
		Process: &specs.Process{Args: []string{"sh", "-c", script}, Env: []string{"PATH=/usr/bin:/bin"}, Cwd: "/"},
		Mounts: []specs.Mount{
			{Destination: "/dev", Type: "tmpfs"},
			{Destination: "/etc/resolv.conf", Type: "bind", Source: folder + "/resolv.conf", Options: []string{"bind"}},
		},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}, network}},
	}
	for _, path := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: path, Type: "bind", Source: path, Options: []string{"rbind", "ro"}})
	}
	for _, change := range changes {
		change(&spec)
	}
	config, _ := json.Marshal(spec)
	w.write(folder+"/config.json", string(config))
	return folder
}

func (w *world) underPolicy(args ...string) []string {
	return append([]string{"--ignore-cgroups", "--policy", w.settings + "/policy.toml"}, args...)
}

// create leaves a container that is deleted with the test, and returns its PID.
func (w *world) create(id, bundle string) (pid int) {
	w.t.Helper()
	cmd := w.command(w.underPolicy("--log", bundle+"/log", "create", "--bundle", bundle, "--pid-file", bundle+"/pid", id)...)
	w.t.Cleanup(func() { _ = w.command("delete", "--force", id).Run() })
	if w.begin(cmd); cmd.Wait() != nil {
		log, _ := os.ReadFile(bundle + "/log")
		w.t.Fatalf("create %s: %s", id, log)
	}
	text, _ := os.ReadFile(bundle + "/pid")
	_, _ = fmt.Sscan(string(text), &pid) // Whatever uses it fails.
	return pid
}

// exec is given neither the policy nor the secret.
func (w *world) exec(id, script, want string) {
	w.t.Helper()
	cmd := w.command("exec", id, "sh", "-c", script)
	cmd.Env = []string{}
	if got, stderr := w.output(cmd); got != want {
		w.t.Errorf("in %s: %s\ngot:\n%s%s\nwant:\n%s", id, script, got, stderr, want)
	}
}

func (w *world) start(id string) {
	w.t.Helper()
	if out, err := w.command("start", id).CombinedOutput(); err != nil {
		w.t.Fatalf("start %s: %s", id, out)
	}
}

func wantNoPacketSocket(t *testing.T, pid int) {
	t.Helper()
	if sockets, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/packet", pid)); err != nil || strings.Count(string(sockets), "\n") != 1 {
		t.Errorf("the namespace's packet sockets (%v):\n%s", err, sockets)
	}
}

func TestRunKeepsToAPolicy(t *testing.T) {
	t.Parallel()
	for _, user := range []harness.User{{}, {UID: 4321, GID: 4321}} {
		w := newEngineWorld(t, user, rules)
		bundle := w.bundle(specs.LinuxNamespace{Type: specs.NetworkNamespace}, probe)
		if got, stderr := w.output(w.command(w.underPolicy("run", "--bundle", bundle, "one")...)); got != probed {
			t.Errorf("user %d got:\n%s%s", user.UID, got, stderr)
		}
	}
}

func TestAPodInAnEnginesNamespaceKeepsToAPolicy(t *testing.T) {
	t.Parallel()
	w := newEngineWorld(t, harness.User{}, rules+"publish = 8000\n")
	w.runtime = newNamespace(t)
	program := peerFolder(t, w.user) + "/root/peer"
	pid := w.create("first", w.bundle(*joining(w.near), "(echo serve tcp :8000; echo serve tcp :8001; sleep 600) | /peer >/dev/serving", func(spec *specs.Spec) {
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: "/peer", Type: "bind", Source: program, Options: []string{"bind", "ro"}})
		spec.Hooks = &specs.Hooks{CreateRuntime: []specs.Hook{{Path: "/bin/sh", Args: []string{"sh", "-c", "env >" + w.settings + "/state/hook"}}}}
	}))
	w.start("first")
	w.exec("first", probe, probed)
	w.exec("first", `echo nameserver 127.0.0.1 >/etc/resolv.conf || echo refused; until [ "$(grep -c ok /dev/serving)" = 2 ]; do sleep 0.1; done`, "refused\n")
	wantNoPacketSocket(t, pid)
	w.router.native().expect("echo tcp "+near4+":8000 100000", "ok "+router4, "echo tcp "+near4+":8001 10", "ECONNREFUSED")

	w.create("second", w.bundle(specs.LinuxNamespace{Type: specs.NetworkNamespace, Path: fmt.Sprintf("/proc/%d/ns/net", pid)}, "sleep 600"))
	w.exec("second", probe, probed)

	if outside, _ := holdsSecret(t, pid); outside {
		t.Error("the secret is in the monitor's arguments or environment")
	}
	hook, _ := os.ReadFile(w.settings + "/state/hook")
	wantAll(t, string(hook), "SSL_CERT_FILE=")
	_ = filepath.WalkDir(w.settings, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			if text, _ := os.ReadFile(path); strings.Contains(string(text), dummySecret) {
				t.Errorf("the secret is in %s", path)
			}
		}
		return nil
	})
}

func TestANamespaceThatIsFilledLateKeepsToAPolicy(t *testing.T) {
	t.Parallel()
	w := newEngineWorld(t, harness.User{}, rules)
	pid := w.create("late", w.bundle(specs.LinuxNamespace{Type: specs.NetworkNamespace}, "sleep 600"))
	file, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	late := namespace{t, file}
	w.near.shell("ip link set eth0 netns " + late.path())
	late.shell("ip link set eth0 up; ip address add " + near4 + "/24 dev eth0; ip route add default via " + router4)
	w.start("late")
	w.exec("late", probe, probed)
	wantNoPacketSocket(t, pid)
}
