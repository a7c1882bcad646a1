package network

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// expectAsBefore checks a namespace's settings, and that Linux has its use again.
func (l *lab) expectAsBefore(settings string) {
	l.t.Helper()
	if diff := cmp.Diff(settings, l.near.settings()); diff != "" {
		l.t.Errorf("the namespace has changed:\n%s", diff)
	}
	p := l.near.native()
	p.expect("ping "+router4, "ok")
	p.end()
}

func TestTheNamespaceIsGivenBack(t *testing.T) {
	for name, setUp := range map[string]string{"bare": "", "with a queue": "tc qdisc add dev eth0 clsact"} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			l.near.shell(setUp)
			l.router.native().expect("serve tcp :80", "ok")
			before := l.near.settings()
			for range 2 {
				guest := l.router.run(&sandbox{network: joining(l.near)})
				guest.expect("echo tcp 192.0.2.1:80 10", "ok "+near4)
				if l.near.settings() == before {
					t.Error("the namespace was not taken over")
				}
				guest.end()
				l.expectAsBefore(before)
			}
		})
	}
}

func TestDeleteGivesBackTheNamespaceOfAKilledRuntime(t *testing.T) {
	l := newLab(t)
	before := l.near.settings()
	s := &sandbox{network: joining(l.near)}
	guest := l.router.run(s)
	guest.expect("serve tcp :80", "ok")
	if err := guest.cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	guest.end()
	l.router.do(s.command(t, "delete", "--force", "peer").Run)
	l.expectAsBefore(before)
}

func TestASandboxFollowsOneThatWasKilled(t *testing.T) {
	l := newLab(t)
	before := l.near.settings()
	for _, kill := range []bool{true, false} {
		guest := l.router.run(&sandbox{network: joining(l.near)})
		guest.expect("echo tcp 192.0.2.1:80 10", "ECONNREFUSED")
		if kill {
			_ = guest.cmd.Process.Kill()
		}
		guest.end()
	}
	l.expectAsBefore(before)
}

func TestANamespaceInUseIsSharedAndLeftAlone(t *testing.T) {
	l := newLab(t)
	before := l.near.settings()
	owner, outside := l.near.native(), l.router.native()
	owner.expect("serve tcp :80", "ok")
	guest := l.router.run(&sandbox{network: joining(l.near)})
	guest.expect("echo tcp 127.0.0.1:80 10", "ok 127.0.0.1", "serve tcp :81", "ok")
	outside.expect("echo tcp 192.0.2.2:80 10", "ok "+router4, "echo tcp 192.0.2.2:81 10", "ok "+router4)
	l.expectAsBefore(before)
}

func TestTheRuntimesOwnNamespaceIsLeftAlone(t *testing.T) {
	l := newLab(t)
	before := l.near.settings()
	l.router.native().expect("serve tcp :80", "ok")
	for _, entry := range []*specs.LinuxNamespace{nil, joining(l.near)} {
		l.near.run(&sandbox{network: entry}).expect("echo tcp 192.0.2.1:80 10", "ok "+near4)
		l.expectAsBefore(before)
	}
}

func TestASecondSandboxIsRefusedTheNamespace(t *testing.T) {
	l := newLab(t)
	first := l.router.run(&sandbox{network: joining(l.near)})
	first.expect("serve tcp :80", "ok")
	for _, mode := range []string{"sandbox", "host"} {
		second := &sandbox{network: joining(l.near), flags: []string{"--network", mode}}
		if got := l.router.run(second).ask("describe eth0"); !strings.Contains(got, "another sandbox has taken over this network namespace") {
			t.Errorf("--network=%s: got %q", mode, got)
		}
		l.router.do(second.command(t, "delete", "--force", "peer").Run)
		l.router.native().expect("echo tcp 192.0.2.2:80 10", "ok "+router4)
	}
}

func TestLoopbackAloneNeedsNoBroker(t *testing.T) {
	l := newLab(t)
	guest := l.near.run(&sandbox{network: joining(newNamespace(t))})
	guest.expect("describe eth0", "absent", "echo tcp 192.0.2.1:80 10", "ENETUNREACH")
	if pid := brokerOf(guest); pid != 0 {
		t.Errorf("process %d is a broker", pid)
	}
}

// Docker's resolver listens on a port of its own choice behind a NAT rule, and asks
// outside servers from the namespace.
func TestAResolverInTheNamespaceAnswersAndAsksOutside(t *testing.T) {
	l := newLab(t)
	harness.Tool(t, "iptables")
	var listener, other net.PacketConn
	l.near.do(func() (err error) {
		if listener, err = net.ListenPacket("udp", "127.0.0.11:5300"); err == nil {
			other, err = net.ListenPacket("udp", "127.0.0.1:5301")
		}
		return err
	})
	t.Cleanup(func() { _, _ = listener.Close(), other.Close() })
	l.near.shell(`iptables -t nat -A OUTPUT -d 127.0.0.11 -p udp --dport 53 -j DNAT --to-destination 127.0.0.11:5300`)
	before := l.near.settings()
	l.router.native().expect("serve udp 198.51.100.1:53", "ok", "serve tcp :53", "ok")
	guest := l.router.run(&sandbox{network: joining(l.near)})
	guest.expect("echo udp 127.0.0.1:5301 10", "ECONNREFUSED", "echo udp 198.51.100.1:53 10", "ok "+near4, "serve tcp :61001", "ok")

	go func() {
		query := make([]byte, 100)
		if n, from, err := listener.ReadFrom(query); err == nil {
			_, _ = listener.WriteTo(append([]byte("resolver\n"), query[:n]...), from)
		}
	}()
	guest.expect("echo udp 127.0.0.11:53 10", "ok resolver")
	asker := l.near.native()
	asker.expect("echo udp 198.51.100.1:53 10", "ok "+near4, "echo tcp 198.51.100.1:53 100000", "ok "+near4, "echo tcp [2001:db8::1]:53 10", "ok "+near6)
	asker.end()
	l.router.native().expect("echo tcp 192.0.2.2:61001 10", "ok "+router4)
	guest.end()
	l.expectAsBefore(before)
}

func TestANamespaceMayBeFilledBetweenCreateAndStart(t *testing.T) {
	for _, mode := range []string{"sandbox", "host"} {
		t.Run("filled-"+mode, func(t *testing.T) {
			host := newNamespace(t)
			s := &sandbox{flags: []string{"--network", mode}, network: &specs.LinuxNamespace{Type: specs.NetworkNamespace}}
			host.writeBundle(s)
			// The container inherits the streams of create, which outlast it.
			input, commands, _ := os.Pipe()
			answers, output, _ := os.Pipe()
			create := s.command(t, "create", "--bundle", s.folder, "--pid-file", s.folder+"/pid", "peer")
			create.Stdin, create.Stdout, create.Stderr = input, output, output
			host.do(create.Run)
			defer host.do(s.command(t, "delete", "--force", "peer").Run)
			pid, _ := os.ReadFile(s.folder + "/pid")
			host.shell(fmt.Sprintf(`ip link add eth0 type veth peer eth0 netns %[1]s; ip link set eth0 up; ip address add 192.0.2.1/24 dev eth0
				nsenter --net --target %[1]s sh -ec 'ip link set eth0 up; ip address add 192.0.2.2/24 dev eth0'`, strings.TrimSpace(string(pid))))
			host.native().expect("serve tcp :80", "ok")
			host.do(s.command(t, "start", "peer").Run)

			fmt.Fprintln(commands, "serve tcp :81\necho tcp 192.0.2.2:81 10\necho tcp 192.0.2.1:80 100000")
			for _, file := range []*os.File{input, output, commands} {
				file.Close()
			}
			defer answers.Close()
			if got, _ := io.ReadAll(answers); string(got) != "ok\nok 192.0.2.2\nok 192.0.2.2\n" {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestALinkThatGoesDownComesBack(t *testing.T) {
	l := newLab(t)
	l.router.run(&sandbox{network: joining(l.near)}).expect("serve tcp :80", "ok")
	l.near.shell("ip link set eth0 down; ip link set eth0 up")
	l.router.native().expect("echo tcp 192.0.2.2:80 100000", "ok "+router4)
}
