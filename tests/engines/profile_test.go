package engines

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// A service is a server of the host's, which runs first on Redoubt and then on Linux.
type service struct {
	args []string
	// client prints reply. outside needs a syscall that client does not.
	client, reply, outside string
}

var lastPort atomic.Int32

// newService gives each its own port, as they share the tests' network.
func newService(t *testing.T, name string) service {
	port := strconv.Itoa(9000 + int(lastPort.Add(1)))
	if name == "redis-server" {
		cli := "redis-cli -e -p " + port
		return service{
			[]string{harness.Tool(t, name), "--bind", "127.0.0.1", "--port", port, "--dir", "/tmp", "--save", ""},
			cli + " set key stored && " + cli + " get key", "stored", cli + " save",
		}
	}
	config := filepath.Join("/etc", "nginx"+port+".conf")
	writeFile(t, config, strings.NewReplacer("8080", port, "server {", "server {\nlocation /put { root /tmp; dav_methods PUT; }").Replace(readFile("../loupe/nginx.conf")))
	curl := "curl -sSf --noproxy '*' http://" + net.JoinHostPort("127.0.0.1", port)
	return service{[]string{harness.Tool(t, name), "-e", "stderr", "-c", config}, curl + "/index.html", "Welcome to nginx", curl + "/put -X PUT -d text"}
}

// A host runs a server on Linux, and returns what it has printed and a way to stop it.
type host func(t *testing.T, s service, profile string) (log func() string, stop func() (status string))

func systemFolders() []string { return []string{"/usr", "/lib", "/lib64", "/etc"} }

func underPlainRunc(noNewPrivileges bool) host {
	return func(t *testing.T, s service, profile string) (func() string, func() string) {
		bundle, name := t.TempDir(), newName()
		attempt(t, nil, "runc", "spec", "--bundle", bundle).output(t)
		var spec specs.Spec
		if err := json.Unmarshal([]byte(readFile(bundle+"/config.json")), &spec); err != nil {
			t.Fatal(err)
		}
		if profile != "" {
			if err := json.Unmarshal([]byte(readFile(profile)), &spec.Linux.Seccomp); err != nil {
				t.Fatal(err)
			}
		}
		rights := []string{"CAP_CHOWN", "CAP_SETUID", "CAP_SETGID", "CAP_KILL"}
		spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: rights, Effective: rights, Permitted: rights}
		spec.Process.Args, spec.Process.Terminal, spec.Process.NoNewPrivileges = s.args, false, noNewPrivileges
		spec.Linux.CgroupsPath = filepath.Join(cgroupParent, name)
		spec.Linux.Namespaces = slices.DeleteFunc(spec.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.NetworkNamespace })
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: "/tmp", Type: "tmpfs", Source: "tmpfs"})
		for _, folder := range systemFolders() {
			spec.Mounts = append(spec.Mounts, specs.Mount{Destination: folder, Type: "bind", Source: folder, Options: []string{"bind", "ro"}})
		}
		config, _ := json.Marshal(spec)
		writeFile(t, bundle+"/config.json", string(config))
		if err := os.Mkdir(bundle+"/rootfs", 0o755); err != nil {
			t.Fatal(err)
		}
		cmd, log := exec.Command("runc", "run", "--bundle", bundle, name), new(screen)
		cmd.Stdout, cmd.Stderr = log, log
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { attempt(t, nil, "runc", "delete", "--force", name) })
		return log.String, func() string {
			attempt(t, nil, "runc", "kill", name, "TERM").output(t)
			_ = cmd.Wait()
			return strconv.Itoa(cmd.ProcessState.ExitCode())
		}
	}
}

func underEngine(name string) host {
	return func(t *testing.T, s service, profile string) (func() string, func() string) {
		e, flags := use(t, name), []string{"--runtime=runc", "--network=host", "--security-opt", "seccomp=" + profile}
		for _, folder := range systemFolders() {
			flags = append(flags, fmt.Sprintf("--volume=%s:%[1]s:ro", folder))
		}
		container := e.start(slices.Concat(flags, []string{image}, s.args)...)
		log := func() string { r := e.try("logs", container); return r.stdout + r.stderr }
		return log, func() string {
			e.must("kill", "--signal=TERM", container)
			return e.must("wait", container)
		}
	}
}

// serves starts a server under a profile, and waits for its reply.
func (s service) serves(t *testing.T, on host, profile string) (log, stop func() string) {
	t.Helper()
	log, stop = on(t, s, profile)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the server printed:\n%s", log())
		}
	})
	await(t, s.reply, func() string { return attempt(t, nil, "sh", "-c", s.client).stdout })
	return log, stop
}

func testProfiles(t *testing.T, command []string) {
	if underRunc() {
		t.Skip("runc makes no profile")
	}
	t.Parallel()
	harness.Tool(t, "curl")
	for _, name := range []string{"nginx", "redis-server"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, profile := newService(t, name), filepath.Join(t.TempDir(), "profile.json")
			// This may take many runs, each of which has a time limit.
			record := exec.CommandContext(t.Context(), installed, slices.Concat(command, []string{profile, "--client", s.client, "--"}, s.args)...)
			if out, err := record.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			_, stop := s.serves(t, underPlainRunc(true), "")
			attempt(t, nil, "sh", "-c", s.outside).output(t)
			stop()
			for where, on := range everyHost() {
				t.Run(where, func(t *testing.T) {
					log, stop := s.serves(t, on, profile)
					if r := attempt(t, nil, "sh", "-c", s.outside); r.status == 0 {
						t.Errorf("a request that needs other syscalls succeeded: %+v", r)
					}
					// An engine that does not know defaultErrnoRet gives EPERM.
					await(t, "<refusal>", func() string {
						return strings.NewReplacer("Function not implemented", "<refusal>", "Operation not permitted", "<refusal>").Replace(complaints(log()))
					})
					contains(t, "the reply after a refusal", attempt(t, nil, "sh", "-c", s.client).output(t), s.reply)
					equal(t, "exit status", stop(), "0")
				})
			}
		})
	}
}

// complaints are the lines of a log that concern the request outside the profile.
func complaints(log string) string {
	lines := strings.Split(log, "\n")
	return strings.Join(slices.DeleteFunc(lines, func(l string) bool { return !strings.Contains(l, "PUT /put") && !strings.Contains(l, "DB") }), "\n")
}

func TestServersRunOnLinuxUnderTheirProfiles(t *testing.T) {
	short(t)
	testProfiles(t, []string{"surface", "--format=seccomp", "--output"})
}

func TestServersRunOnLinuxUnderMinimisedProfiles(t *testing.T) {
	long(t)
	testProfiles(t, []string{"minimize", "--profile"})
}

func everyHost() map[string]host {
	return map[string]host{
		"runc": underPlainRunc(true), "runc-with-new-privileges": underPlainRunc(false),
		"docker": underEngine("docker"), "podman": underEngine("podman"),
	}
}
