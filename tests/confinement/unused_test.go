package confinement

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/bpf"

	"github.com/redoubt-sandbox/redoubt/boot"
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/netstack/broker"
	"github.com/redoubt-sandbox/redoubt/syscalls"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// A hostCall is laid out as a filter sees it.
type hostCall struct {
	Number, Architecture uint32
	IP                   uint64
	Args                 [6]uint64
}

// hostCalls holds, by the name of a process, the calls that it made under its filter.
type hostCalls map[string][]hostCall

// follow traces a command that this thread has started to its end, with its threads and
// children. It leaves out the Sentry's children, which are stubs.
func (calls hostCalls) follow() {
	confined, names := map[string]bool{}, map[int]string{}
	for {
		var status unix.WaitStatus
		tid, err := unix.Wait4(-1, &status, unix.WALL|unix.WNOTHREAD, nil)
		if err == unix.ECHILD {
			return
		}
		if err != nil || !status.Stopped() {
			continue
		}
		signal := status.StopSignal()
		switch name, known := names[tid]; {
		case !known || status.TrapCause() == unix.PTRACE_EVENT_EXEC:
			args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", tid))
			names[tid], signal = strings.TrimSuffix(string(args), "\x00"), 0
			options := unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACECLONE
			if names[tid] != "redoubt-sentry" {
				options |= unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK
			}
			_ = unix.PtraceSetOptions(tid, options)
		case signal == syscallStop:
			var info struct {
				Op             uint8
				Architecture   uint32
				IP, SP, Number uint64
				Args           [6]uint64
			}
			if ptrace(unix.PTRACE_GET_SYSCALL_INFO, tid, unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info))) == nil && info.Op == unix.PTRACE_SYSCALL_INFO_ENTRY {
				if confined[name] {
					calls[name] = append(calls[name], hostCall{uint32(info.Number), info.Architecture, info.IP, info.Args})
				}
				confined[name] = confined[name] || info.Number == unix.SYS_SECCOMP
			}
			signal = 0
		case signal == unix.SIGTRAP:
			signal = 0
		}
		_ = unix.PtraceSyscall(tid, int(signal)) // It may have been killed.
	}
}

// leaveTheNetwork gives this thread a namespace that has only loopback.
func leaveTheNetwork() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	link, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return netlink.LinkSetUp(link)
}

// record runs a command, with no network but its own. Once that has printed a line, it
// calls meanwhile with a UDP socket that leads to port 4004 there, and closes the command's input.
func (calls hostCalls) record(t *testing.T, cmd *exec.Cmd, meanwhile func(outside net.Conn)) {
	cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir()}, t.Output()
	cmd.SysProcAttr = &unix.SysProcAttr{Ptrace: true}
	input, output := must(cmd.StdinPipe())(t), must(cmd.StdoutPipe())(t)
	started, ended := make(chan error), make(chan struct{})
	var outside net.Conn
	go func() {
		defer close(ended)
		runtime.LockOSThread() // for good
		err := leaveTheNetwork()
		if err == nil {
			outside, err = net.Dial("udp", "127.0.0.1:4004")
		}
		if err == nil {
			err = cmd.Start()
		}
		if started <- err; err == nil {
			calls.follow()
		}
	}()
	if err := <-started; err != nil {
		t.Fatal(err)
	}
	defer outside.Close()
	defer time.AfterFunc(2*harness.HangLimit, func() { _ = cmd.Process.Kill() }).Stop()
	if line, _ := bufio.NewReader(output).ReadString('\n'); line == "ready\n" {
		meanwhile(outside)
	} else {
		t.Errorf("the guest said %q", line)
	}
	_ = input.Close()
	<-ended
	_ = cmd.Wait() // The status has been taken. This waits for the output.
}

// doEverything runs a guest that needs every rule that `do` can.
func (calls hostCalls) doEverything(t *testing.T, platform string) {
	current, writable := t.TempDir(), t.TempDir()
	names := []string{current + "/old", current + "/other", writable + "/old", writable + "/other"}
	for i := range 400 {
		names = append(names, fmt.Sprint(writable, "/many/", i))
	}
	for _, name := range names {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte("contents"), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	defer must(net.Listen("unix", writable+"/stream"))(t).Close()
	defer must(net.Listen("unixpacket", writable+"/packets"))(t).Close()
	cmd := exec.Command(harness.Redoubt(t), "--platform="+platform, "do", "--workspace=all",
		"--write="+writable, "--write="+writable+"/stream", "--write="+writable+"/packets",
		"--allow-host=localhost", "--allow-host=192.0.2.1", "--allow-host=2001:db8::1",
		"--publish=4004:4", "--publish=4004:4/udp", "--publish=4006:6", "--publish=4006:6/udp",
		"--", harness.SystemTool(t, "python3"), "-Sc", string(must(os.ReadFile("testdata/everything.py"))(t)), writable)
	cmd.Dir = current
	calls.record(t, cmd, func(net.Conn) {})
}

// listenOnTheHost runs a container that needs the rules of --host-uds=create, of a shared network and of a profile.
func (calls hostCalls) listenOnTheHost(t *testing.T, platform string) {
	const program = `import socket
s = socket.socket(socket.AF_UNIX); s.bind("/mnt/s"); s.listen()
u = socket.socket(type=socket.SOCK_DGRAM); u.bind(("", 4004))
print("ready", flush=True); u.sendto(*u.recvfrom(1)); s.accept()`
	dir := t.TempDir()
	config := must(json.Marshal(specs.Spec{
		Version: specs.Version, Root: &specs.Root{Path: "/", Readonly: true},
		Mounts:  []specs.Mount{{Destination: "/mnt", Source: dir, Type: "bind"}},
		Process: &specs.Process{Cwd: "/", Args: []string{harness.SystemTool(t, "python3"), "-Sc", program}},
	}))(t)
	if err := os.WriteFile(dir+"/config.json", config, 0o644); err != nil {
		t.Fatal(err)
	}
	root := "--root=" + t.TempDir()
	cmd := exec.Command(harness.Redoubt(t), "--platform="+platform, root, "--ignore-cgroups", "--host-uds=create",
		"run", "--bundle="+dir, "listener")
	calls.record(t, cmd, func(outside net.Conn) {
		must(exec.Command(harness.Redoubt(t), root, "debug", "--profile-cpu=/dev/null", "--duration=0", "listener").Output())(t)
		// The port opens on the host a moment after the guest's.
		for err := error(unix.ECONNREFUSED); errors.Is(err, unix.ECONNREFUSED); {
			if _, err = outside.Write(nil); err == nil {
				_ = outside.SetReadDeadline(time.Now().Add(harness.HangLimit))
				_, err = outside.Read(make([]byte, 1))
			}
		}
		must(net.Dial("unix", dir+"/s"))(t).Close()
	})
}

func matches(t *testing.T, rule filter.Rule, calls []hostCall) bool {
	var instructions []bpf.Instruction
	for _, i := range filter.Compile([]filter.Rule{rule}, filter.Kill) {
		instructions = append(instructions, bpf.Instruction{OpCode: i.Code, JumpIfTrue: i.Jt, JumpIfFalse: i.Jf, K: i.K})
	}
	program := must(bpf.Compile(instructions, false))(t)
	return slices.ContainsFunc(calls, func(call hostCall) bool {
		return filter.Syscall(call.Number) == rule.Syscall &&
			must(bpf.Exec[bpf.NativeEndian](program, must(binary.Append(nil, binary.NativeEndian, call))(t)))(t) == unix.SECCOMP_RET_ALLOW
	})
}

func syscallNames() map[filter.Syscall]string {
	names := map[filter.Syscall]string{}
	for _, d := range syscalls.List() {
		names[filter.Syscall(d.Number)] = d.Name
	}
	return names
}

func TestEveryRuleIsUsed(t *testing.T) {
	if os.Getuid() != 0 {
		harness.Lacking(t, "only root can make the network namespace")
	}
	for _, platform := range harness.Platforms {
		t.Run(platform, func(t *testing.T) {
			calls, names := hostCalls{}, syscallNames()
			calls.doEverything(t, platform)
			calls.listenOnTheHost(t, platform)
			for process, rules := range map[string][]filter.Rule{
				"redoubt-sentry": boot.HostCalls(boot.Platform(platform)),
				"redoubt-gofer":  slices.Concat(gofer.ServerCalls(gofer.OpenSockets|gofer.CreateSockets), gofer.WorkspaceCalls()),
				"redoubt-broker": broker.HostCalls(),
			} {
				for _, rule := range rules {
					ofRuntime := func(r filter.Rule) bool { return r.Why == rule.Why && r.Syscall == rule.Syscall }
					switch {
					case rule.Why == "":
						t.Errorf("%s: %s has no reason", process, names[rule.Syscall])
					case rule.Action != filter.Allow, slices.ContainsFunc(filter.Runtime(), ofRuntime):
					case rule.Syscall == unix.SYS_GETRANDOM: // The vDSO makes this call only when it wants a new seed.
					case !matches(t, rule, calls[process]):
						t.Errorf("%s never used the rule for %s %v (%s)", process, names[rule.Syscall], rule.When, rule.Why)
					}
				}
			}
		})
	}
}

// When Go's runtime makes a call is its own affair, so this looks for the calls in its source.
func TestEveryRuleOfTheRuntimeIsUsed(t *testing.T) {
	root := strings.TrimSpace(string(must(exec.Command("go", "env", "GOROOT").Output())(t)))
	var source string
	for _, name := range []string{"runtime/sys_linux_amd64.s", "internal/runtime/syscall/linux/defs_linux_amd64.go"} {
		source += strings.ToLower(string(must(os.ReadFile(filepath.Join(root, "src", name)))(t)))
	}
	// Linux makes the first. libc makes the rest, for a new thread.
	others := []string{"restart_syscall", "mprotect", "set_robust_list", "rseq"}
	names := syscallNames()
	for _, call := range filter.Allowed(filter.Runtime()) {
		if name := names[call]; !slices.Contains(strings.Fields(source), "sys_"+name) && !slices.Contains(others, name) {
			t.Errorf("Go's runtime never calls %s", name)
		}
	}
}
