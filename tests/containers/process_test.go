package containers

import (
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

func TestExecIsConfinedLikeTheFirstProcess(t *testing.T) {
	everywhere(t, func(r runtime) {
		c := r.describe()
		c.spec.Linux.Seccomp = &specs.LinuxSeccomp{
			DefaultAction: specs.ActAllow, Syscalls: []specs.LinuxSyscall{{Names: []string{"symlink", "symlinkat"}, Action: specs.ActErrno}},
		}
		c.spec.Process.OOMScoreAdj = new(500)
		r.same("the OOM adjustment", c.start().sh("cat /proc/1/oom_score_adj /proc/self/oom_score_adj"), "500\n500")
		if got := c.sh("ln -s a /tmp/b; true"); !strings.Contains(got, "Operation not permitted") {
			r.Errorf("a filtered syscall printed %q", got)
		}
		r.same("another user", r.do("exec", "--user=5:6", "--additional-gids=7", "--cwd=/tmp", c.id, "sh", "-c", "id -u; id -G; pwd; echo $PPID"), "5\n6 7\n/tmp\n0")
		r.same("an added capability", r.do("exec", "--cap=CAP_NET_RAW", c.id, "grep", "CapEff", "/proc/self/status"), "CapEff:\t00000000000020eb")
	})
}

func TestSysctls(t *testing.T) {
	everywhere(t, func(r runtime) {
		c := r.describe()
		c.spec.Linux.ReadonlyPaths = []string{"/proc/sys"}
		c.spec.Linux.Sysctl = map[string]string{"net.core.somaxconn": "77", "kernel.domainname": "example"}
		r.same("the settings", c.start().sh("cd /proc/sys; cat net/core/somaxconn kernel/domainname"), "77\nexample")

		c = r.describe()
		c.spec.Linux.Sysctl = map[string]string{"net.ipv4.no_such_setting": "1"}
		if output, err := c.create(); err == nil || !strings.Contains(output, "no_such_setting") {
			r.Errorf("an unknown setting gave %v: %s", err, output)
		}
	})
}

func TestAFailedMemberLeavesItsSandboxWorking(t *testing.T) {
	onEachPlatform(t, func(r runtime) {
		first := r.describe().start()
		member := r.describe().beside(first, "pid")
		member.spec.Process.Args = []string{"no-such-program"}
		if output, err := member.create(); err == nil || !strings.Contains(output, "no-such-program") {
			r.Errorf("a missing program gave %v: %s", err, output)
		}
		member.spec.Process.Args = []string{"sleep", "600"}
		r.same("the second try", member.start().sh("grep -l sleep /proc/[0-9]*/comm | wc -l"), "2")
	})
}

func TestArgumentsAsLongAsLinuxAllows(t *testing.T) {
	everywhere(t, func(r runtime) {
		c := r.describe()
		c.spec.Process.Args = []string{"sh", "-c", "sleep 600; true"}
		for range 10 {
			c.spec.Process.Args = append(c.spec.Process.Args, strings.Repeat("x", 100_000))
		}
		r.same("their length", c.start().sh("tr -dc x < /proc/1/cmdline | wc -c"), "1000000")
	})
}
