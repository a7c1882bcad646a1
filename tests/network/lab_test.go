// Package network tests a sandbox's way to other machines. All of its traffic
// stays in network namespaces that it made.
package network

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "fetch" {
		os.Exit(fetch(os.Args[2]))
	}
	// No test then runs on the first thread, whose namespace /proc shows as this process's.
	runtime.LockOSThread()
	harness.Main(m, harness.KVMOnRequest)
}

// A namespace is a network namespace that lasts as long as its test.
type namespace struct {
	t    *testing.T
	file *os.File
}

func newNamespace(t *testing.T) namespace {
	if os.Getuid() != 0 {
		harness.Lacking(t, "making network namespaces takes root")
	}
	n := namespace{t: t}
	n.onThread(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			n.file, err = os.Open("/proc/thread-self/ns/net")
		}
		return err
	})
	t.Cleanup(func() { n.file.Close() })
	n.shell("ip link set lo up; echo 0 2147483647 >/proc/sys/net/ipv4/ping_group_range")
	return n
}

// onThread calls do on a thread that then ends.
func (n namespace) onThread(do func() error) {
	n.t.Helper()
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		done <- do()
	}()
	if err := <-done; err != nil {
		n.t.Fatal(err)
	}
}

// do calls a function in the namespace.
func (n namespace) do(do func() error) {
	n.t.Helper()
	n.onThread(func() error {
		if err := unix.Setns(int(n.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return do()
	})
}

func (n namespace) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.file.Fd()) }

func (n namespace) shell(script string) string {
	n.t.Helper()
	harness.Tool(n.t, "ip")
	var out []byte
	n.do(func() (err error) {
		if out, err = exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
			err = fmt.Errorf("%s: %w: %s", script, err, out)
		}
		return err
	})
	return string(out)
}

// settings is all that a sandbox must leave as it found it.
func (n namespace) settings() string {
	n.t.Helper()
	return n.shell(`ip address; ip route; ip -6 route; ip neighbour show nud permanent
		tc qdisc; tc filter show dev eth0 ingress; cat /proc/sys/net/ipv4/ip_local_port_range`)
}

// A lab is two namespaces and a veth pair. The router also has addresses beyond the link.
type lab struct {
	t            *testing.T
	near, router namespace
	sysctl       map[string]string // of the sandboxes that eachWay starts
}

const (
	near4, router4, beyond4 = "192.0.2.2", "192.0.2.1", "198.51.100.1"
	near6, router6, beyond6 = "2001:db8::2", "2001:db8::1", "2001:db8:1::1"
)

func newLab(t *testing.T) *lab {
	l := &lab{t: t, near: newNamespace(t), router: newNamespace(t)}
	const noWait = "echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad\n"
	l.near.shell(noWait)
	l.router.shell(noWait + `ip link add eth0 address 02:00:00:00:00:01 mtu 1400 type veth peer eth0 address 02:00:00:00:00:02 mtu 1400 netns ` + l.near.path() + `
		ip link set eth0 up; ip address add 192.0.2.1/24 dev eth0; ip address add 2001:db8::1/64 dev eth0 nodad
		ip address add 198.51.100.1/32 dev lo; ip address add 2001:db8:1::1/128 dev lo`)
	l.near.shell(`ip link set eth0 up; ip address add 192.0.2.2/24 dev eth0; ip address add 2001:db8::2/64 dev eth0 nodad
		ip route add 198.51.100.0/24 via 192.0.2.1; ip route add 2001:db8:1::/64 via 2001:db8::1
		until ip address show eth0 | grep -q fe80::; do sleep 0.02; done`)
	return l
}

// A peer is a running copy of testdata/peer.
type peer struct {
	t      *testing.T
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
	errors bytes.Buffer
}

var buildPeer = sync.OnceValues(func() ([]byte, error) {
	folder, err := os.MkdirTemp("", "peer-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder) //nolint:errcheck // It is a temporary folder.
	build := exec.Command("go", "build", "-o", folder, "./testdata/peer")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, out)
	}
	return os.ReadFile(filepath.Join(folder, "peer"))
})

// peerFolder returns a folder of user's that holds root/peer.
func peerFolder(t *testing.T, user harness.User) string {
	t.Helper()
	folder := user.Folder(t)
	program, err := buildPeer()
	if err == nil {
		err = os.Mkdir(folder+"/root", 0o755)
	}
	if err == nil {
		err = os.Chown(folder+"/root", user.UID, user.GID)
	}
	if err == nil {
		err = harness.WriteProgram(folder+"/root/peer", program)
	}
	if err != nil {
		t.Fatal(err)
	}
	return folder
}

func (n namespace) start(cmd *exec.Cmd) *peer {
	n.t.Helper()
	p := &peer{t: n.t, cmd: cmd}
	cmd.Stderr, cmd.WaitDelay = &p.errors, time.Second
	p.input, _ = cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	p.output = bufio.NewReader(output)
	n.do(cmd.Start)
	n.t.Cleanup(func() { p.end() })
	return p
}

// native starts a peer on Linux.
func (n namespace) native() *peer {
	n.t.Helper()
	return n.start(exec.Command(peerFolder(n.t, harness.User{}) + "/root/peer"))
}

// A sandbox says how to run a peer under Redoubt.
type sandbox struct {
	user  harness.User
	flags []string
	// network is the bundle's entry for its namespace, if it has one.
	network *specs.LinuxNamespace
	sysctl  map[string]string
	cgroup  string
	folder  string
}

func joining(n namespace) *specs.LinuxNamespace {
	return &specs.LinuxNamespace{Type: specs.NetworkNamespace, Path: n.path()}
}

func (s *sandbox) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.Command(harness.Redoubt(t), append(append([]string{"--root", s.folder + "/state"}, s.flags...), args...)...)
	cmd.SysProcAttr, cmd.Dir = s.user.Attributes(), s.folder
	return cmd
}

// run starts a peer in a sandbox whose runtime is in n.
func (n namespace) run(s *sandbox) *peer {
	n.t.Helper()
	n.writeBundle(s)
	return n.start(s.command(n.t, "run", "--bundle", s.folder, "peer"))
}

func (n namespace) writeBundle(s *sandbox) {
	n.t.Helper()
	s.folder = peerFolder(n.t, s.user)
	capabilities := []string{"CAP_NET_BIND_SERVICE"}
	spec := specs.Spec{
		Version: specs.Version, Root: &specs.Root{Path: "root"},
		Process: &specs.Process{Args: []string{"/peer"}, Cwd: "/", Capabilities: &specs.LinuxCapabilities{
			Bounding: capabilities, Effective: capabilities, Permitted: capabilities,
		}},
		Linux: &specs.Linux{
			Namespaces: []specs.LinuxNamespace{{Type: specs.PIDNamespace}, {Type: specs.MountNamespace}},
			Sysctl:     s.sysctl, CgroupsPath: s.cgroup,
		},
	}
	if s.network != nil {
		spec.Linux.Namespaces = append(spec.Linux.Namespaces, *s.network)
	}
	config, _ := json.Marshal(spec)
	if err := os.WriteFile(s.folder+"/config.json", config, 0o644); err != nil {
		n.t.Fatal(err)
	}
}

// ask returns the answer to a command, or what the process said as it failed.
func (p *peer) ask(command string) string {
	defer time.AfterFunc(30*time.Second, func() { _ = p.cmd.Process.Kill() }).Stop()
	fmt.Fprintln(p.input, command)
	line, err := p.output.ReadString('\n')
	if err != nil {
		p.end()
		return "ended: " + p.errors.String()
	}
	return strings.TrimSpace(line)
}

// expect takes commands, each followed by its answer.
func (p *peer) expect(pairs ...string) {
	p.t.Helper()
	for ; len(pairs) > 0; pairs = pairs[2:] {
		if got := p.ask(pairs[0]); p.cmd.ProcessState != nil {
			p.t.Fatalf("%s: %s", pairs[0], got)
		} else if got != pairs[1] {
			p.t.Errorf("%s: got %q, want %q", pairs[0], got, pairs[1])
		}
	}
}

// end returns once the process has gone.
func (p *peer) end() {
	_ = p.input.Close() // It may be closed already.
	if p.cmd.ProcessState == nil {
		defer time.AfterFunc(20*time.Second, func() { _ = p.cmd.Process.Kill() }).Stop()
		_ = p.cmd.Wait() // Its answers have shown how it did.
	}
}
