package network

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// brokerOf returns 0 if a sandbox has no broker.
func brokerOf(p *peer) int { return harness.FindChild(p.cmd.Process.Pid, "redoubt-broker") }

func TestTheHostsLoopbackIsShared(t *testing.T) {
	eachBroker(t, func(_ *testing.T, l *lab, start func() *peer) {
		host, guest := l.near.native(), start()
		host.expect("serve tcp :8000", "ok", "serve udp 127.0.0.53:53", "ok", "serve udp :8000", "ok")
		guest.expect(
			"echo tcp 127.0.0.1:8000 4000000", "ok 127.0.0.1",
			"echo tcp [::1]:8000 10", "ok ::1",
			"echo tcp 192.0.2.2:8000 10", "ok "+near4,
			"echo udp 127.0.0.53:53 10", "ok 127.0.0.1",
			"echo udp 192.0.2.2:8000 10", "ok "+near4,
			"echo udp [::1]:8000 10", "ok ::1",
			"echo tcp 127.0.0.1:8001 10", "ECONNREFUSED",
			"echo udp 127.0.0.1:8001 10", "ECONNREFUSED",
			"serve tcp :8000", "EADDRINUSE",
			"serve udp :8000", "EADDRINUSE",
			"serve tcp 127.0.0.1:8001", "ok",
			"serve udp 127.0.0.1:8001", "ok",
			"serve tcp :8002", "ok")
		host.expect(
			"echo tcp 127.0.0.1:8001 4000000", "ok 127.0.0.1",
			"echo udp 127.0.0.1:8001 10", "ok 127.0.0.1",
			"echo tcp [::1]:8002 10", "ok ::1",
			"echo tcp 192.0.2.2:8002 10", "ok "+near4)
		guest.expect("stop udp 127.0.0.1:8001", "ok", "stop tcp :8002", "ok")
		host.expect("serve udp 127.0.0.1:8001", "ok", "serve tcp :8002", "ok")
	})
}

func TestConnectFailsWithTheHostsError(t *testing.T) {
	eachBroker(t, func(_ *testing.T, l *lab, start func() *peer) {
		l.near.shell("ip route add prohibit 198.51.100.7; ip route add unreachable 198.51.100.8; ip route add throw 198.51.100.9")
		for _, p := range []*peer{l.near.native(), start()} {
			p.expect("echo tcp 198.51.100.7:80 10", "EACCES", "echo tcp 198.51.100.8:80 10", "EHOSTUNREACH", "echo tcp 198.51.100.9:80 10", "ENETUNREACH")
		}
	})
}

func TestOnlyRootListensOnTheHostsLowPorts(t *testing.T) {
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) {
		want := "EACCES"
		if user.UID == 0 {
			want = "ok"
		}
		newNamespace(t).run(&sandbox{user: user, flags: []string{"--platform", platform, "--network=host"}}).expect("serve tcp :80", want)
	})
}

func TestRootlessDialsOutAndKeepsItsPorts(t *testing.T) {
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) {
		l := newLab(t)
		host, outside := l.near.native(), l.router.native()
		host.expect("serve tcp :8000", "ok", "serve udp 127.0.0.53:53", "ok")
		outside.expect("serve tcp :80", "ok")
		s := &sandbox{user: user, flags: []string{"--platform", platform}, network: &specs.LinuxNamespace{Type: specs.NetworkNamespace}}
		if user.UID == 0 {
			s.flags = append(s.flags, "--rootless")
		}
		l.near.run(s).expect(
			"echo tcp 198.51.100.1:80 100000", "ok "+near4,
			"echo udp 127.0.0.53:53 10", "ok 127.0.0.1",
			"echo tcp 127.0.0.1:8000 10", "ECONNREFUSED",
			"serve tcp :8000", "ok", "serve tcp :80", "ok")
		outside.expect("echo tcp 192.0.2.2:80 10", "ECONNREFUSED")
	})
}

func TestTheBrokerIsConfinedAndTheSentryHoldsNoInternetSocket(t *testing.T) {
	eachBroker(t, func(t *testing.T, l *lab, start func() *peer) {
		l.router.native().expect("serve tcp :80", "ok")
		guest := start()
		guest.expect("serve tcp :8000", "ok", "serve udp :8000", "ok", "echo tcp 192.0.2.1:80 10", "ok "+near4)
		broker := fmt.Sprintf("/proc/%d/", brokerOf(guest))
		threads, _ := filepath.Glob(broker + "task/*/status")
		for _, thread := range threads {
			text, _ := os.ReadFile(thread)
			status := string(text)
			// 400 is CAP_NET_BIND_SERVICE.
			modest := strings.Contains(status, "CapPrm:\t0000000000000000") || strings.Contains(status, "CapPrm:\t0000000000000400")
			if !modest || !strings.Contains(status, "Seccomp:\t2") || !strings.Contains(status, "NoNewPrivs:\t1") || strings.Contains(status, "Uid:\t0\t") {
				t.Errorf("%s:\n%s", thread, status)
			}
		}
		if files, err := os.ReadDir(broker + "root"); len(threads) == 0 || len(files) > 0 || err != nil {
			t.Errorf("the broker has %d threads, and its root has %v (%v)", len(threads), files, err)
		}

		internet := l.near.shell("cat /proc/net/tcp /proc/net/tcp6 /proc/net/udp /proc/net/udp6")
		holds := func(process string) (count int) {
			descriptors, _ := filepath.Glob(process + "fd/*")
			for _, fd := range descriptors {
				target, _ := os.Readlink(fd)
				if inode, ok := strings.CutPrefix(target, "socket:["); ok && strings.Contains(internet, " "+strings.TrimSuffix(inode, "]")+" ") {
					count++
				}
			}
			return count
		}
		sentry := fmt.Sprintf("/proc/%d/", harness.Child(t, guest.cmd.Process.Pid, "redoubt-sentry"))
		if holds(sentry) != 0 || holds(broker) < 2 {
			t.Errorf("the Sentry holds %d Internet sockets, and the broker %d", holds(sentry), holds(broker))
		}
	})
}

func TestPortForwardCarriesEachDirectionToItsEnd(t *testing.T) {
	host := newNamespace(t)
	s := &sandbox{flags: []string{"--network=none"}}
	host.run(s).expect("serve tcp 127.0.0.1:80", "ok")
	forwarder := host.start(s.command(t, "port-forward", "peer", "8080:80"))
	defer forwarder.cmd.Process.Kill() //nolint:errcheck // It ends with the container too.
	client := host.native()
	for deadline := time.Now().Add(10 * time.Second); client.ask("echo tcp 127.0.0.1:8080 10") == "ECONNREFUSED" && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	client.expect("echo tcp 127.0.0.1:8080 4000000", "ok 127.0.0.1")
}

func TestRunWithTheHostsNetworkMakesNoNamespace(t *testing.T) {
	host := newNamespace(t)
	host.run(&sandbox{flags: []string{"--network=host"}, network: &specs.LinuxNamespace{Type: specs.NetworkNamespace}}).expect("serve tcp :80", "ok")
	host.native().expect("echo tcp 127.0.0.1:80 10", "ok 127.0.0.1")
}
