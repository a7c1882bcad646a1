package network

import (
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// eachWay runs a test with a peer that has the lab's near namespace: on Linux,
// which shows that the test is right, and in each kind of sandbox.
func eachWay(t *testing.T, test func(t *testing.T, l *lab, start func() *peer)) {
	t.Run("linux", func(t *testing.T) {
		t.Parallel()
		l := newLab(t)
		test(t, l, l.near.native)
	})
	for _, platform := range harness.Platforms {
		t.Run("takeover-"+platform, func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			test(t, l, func() *peer {
				return l.router.run(&sandbox{flags: []string{"--platform", platform}, network: joining(l.near), sysctl: l.sysctl})
			})
		})
	}
	eachBroker(t, test)
}

// eachBroker is eachWay for the sandboxes that share the near namespace.
func eachBroker(t *testing.T, test func(t *testing.T, l *lab, start func() *peer)) {
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) {
		t.Parallel()
		l := newLab(t)
		test(t, l, func() *peer {
			return l.near.run(&sandbox{user: user, flags: []string{"--platform", platform, "--network=host"}, sysctl: l.sysctl})
		})
	})
}

func TestTheGuestHasTheNamespacesInterface(t *testing.T) {
	eachWay(t, func(_ *testing.T, l *lab, start func() *peer) {
		index, _, _ := strings.Cut(l.near.shell("ip link show eth0"), ":")
		start().expect("describe eth0", "ok "+index+" 1400 02:00:00:00:00:02 [192.0.2.2/24 2001:db8::2/64 fe80::ff:fe00:2/64]")
	})
}

func TestTheGuestDialsOut(t *testing.T) {
	eachWay(t, func(_ *testing.T, l *lab, start func() *peer) {
		l.router.native().expect(
			"serve tcp :80", "ok", "reset tcp :81", "ok",
			"serve udp 198.51.100.1:80", "ok", "serve udp [2001:db8:1::1]:80", "ok")
		start().expect(
			"echo tcp 192.0.2.1:80 8000000", "ok "+near4,
			"echo tcp [2001:db8::1]:80 8000000", "ok "+near6,
			"echo tcp 198.51.100.1:80 10", "ok "+near4,
			"echo tcp [2001:db8:1::1]:80 10", "ok "+near6,
			"echo udp 198.51.100.1:80 0", "ok "+near4,
			"echo udp 198.51.100.1:80 5000", "ok "+near4,
			"echo udp [2001:db8:1::1]:80 5000", "ok "+near6,
			"echo tcp 192.0.2.1:81 1", "ECONNRESET",
			"echo tcp 192.0.2.1:82 10", "ECONNREFUSED",
			"echo udp 192.0.2.1:82 10", "ECONNREFUSED",
			"echo udp [2001:db8::1]:82 10", "ECONNREFUSED",
			"echo tcp 203.0.113.1:80 10", "ENETUNREACH")
	})
}

func TestTheGuestPings(t *testing.T) {
	eachWay(t, func(_ *testing.T, l *lab, start func() *peer) {
		l.sysctl = map[string]string{"net.ipv4.ping_group_range": "0 2147483647"}
		start().expect("ping "+beyond4, "ok", "ping "+beyond6, "ok", "ping 198.51.100.9", "silence")
	})
}

func TestTheGuestIsDialled(t *testing.T) {
	eachWay(t, func(_ *testing.T, l *lab, start func() *peer) {
		guest, outside := start(), l.router.native()
		guest.expect("serve tcp :8080", "ok", "serve udp :8080", "ok", "reset tcp4 :8081", "ok", "serve tcp 127.0.0.1:8082", "ok")
		outside.expect(
			"echo tcp 192.0.2.2:8080 8000000", "ok "+router4,
			"echo tcp [2001:db8::2]:8080 8000000", "ok "+router6,
			"echo udp 192.0.2.2:8080 5000", "ok "+router4,
			"echo udp [2001:db8::2]:8080 5000", "ok "+router6,
			"echo tcp 192.0.2.2:8081 1", "ECONNRESET",
			"echo tcp [2001:db8::2]:8081 10", "ECONNREFUSED",
			"echo tcp 192.0.2.2:8082 10", "ECONNREFUSED",
			"ping "+near4, "ok", "ping "+near6, "ok")
		guest.expect("echo tcp 192.0.2.2:8080 100000", "ok "+near4, "stop tcp :8080", "ok")
		outside.expect("echo tcp 192.0.2.2:8080 10", "ECONNREFUSED")
		guest.expect("serve tcp :8080", "ok")
		outside.expect("echo tcp 192.0.2.2:8080 10", "ok "+router4)
	})
}

func TestAMissingNeighbourIsUnreachable(t *testing.T) {
	eachWay(t, func(_ *testing.T, _ *lab, start func() *peer) {
		start().expect("echo tcp 192.0.2.9:80 10", "EHOSTUNREACH")
	})
}

func TestAPermanentNeighbourNeedsNoAnswer(t *testing.T) {
	eachWay(t, func(_ *testing.T, l *lab, start func() *peer) {
		l.router.shell("echo 8 >/proc/sys/net/ipv4/conf/eth0/arp_ignore")
		l.near.shell("ip neighbour add 192.0.2.1 lladdr 02:00:00:00:00:01 dev eth0")
		l.router.native().expect("serve tcp :80", "ok")
		start().expect("echo tcp 198.51.100.1:80 10", "ok "+near4)
	})
}

// With no offload at the router, the host must cut and sum what the guest sends,
// and the guest must check the sums of what it gets.
func TestTrafficSurvivesALinkWithoutOffload(t *testing.T) {
	harness.Tool(t, "ethtool")
	eachWay(t, func(_ *testing.T, l *lab, start func() *peer) {
		for _, n := range []namespace{l.near, l.router} {
			n.shell("ethtool --offload eth0 rx off tx off tso off")
		}
		l.router.native().expect("serve tcp :80", "ok")
		start().expect("echo tcp 192.0.2.1:80 2000000", "ok "+near4, "echo tcp [2001:db8::1]:80 2000000", "ok "+near6)
	})
}

func TestWhatIsSentBeforeExitArrives(t *testing.T) {
	eachWay(t, func(_ *testing.T, l *lab, start func() *peer) {
		outside := l.router.native()
		outside.expect("count tcp :80", "ok", "count udp :80", "ok")
		for _, sent := range [][2]string{{"tcp", "900000"}, {"udp", "100"}} {
			guest := start()
			guest.expect("echo tcp 192.0.2.1:1 10", "ECONNREFUSED", "send-and-exit "+sent[0]+" 192.0.2.1:80 "+sent[1], "ok")
			guest.end()
			outside.expect("counted", "ok "+sent[1])
		}
	})
}

// The Sentry's budget for unread data is 512 MiB.
func TestTrafficThatLeavesIsNotHeldAgainstTheGuest(t *testing.T) {
	l := newLab(t)
	outside := l.router.native()
	outside.expect("count tcp :80", "ok")
	l.router.run(&sandbox{network: joining(l.near)}).expect("send-and-exit tcp 192.0.2.1:80 600000000", "ok")
	outside.expect("counted", "ok 600000000")
}
