package containers

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestMembersShareOnlyWhatTheyName(t *testing.T) {
	everywhere(t, func(r runtime) {
		first := r.describe()
		first.spec.Hostname = "pod"
		first.start()
		apart, together := r.describe().beside(first).start(), r.describe().beside(first, "pid", "uts").start()
		const survey = "grep -l sleep /proc/[0-9]*/comm | wc -l; [ $(uname -n) = pod ] && echo pod || echo other"
		r.same("the first's view", first.sh(survey), "2\npod")
		r.same("the view with shared namespaces", together.sh(survey), "2\npod")
		r.same("the view without", apart.sh(survey), "1\nother")

		first.sh("touch /tmp/mine /mine")
		r.same("another's files", together.sh("ls /tmp/mine /mine 2>/dev/null | wc -l"), "0")
		served := first.background("/tool serve tcp 127.0.0.1:8080")
		r.same("the answer over loopback", apart.sh("/tool ask tcp 127.0.0.1:8080 hello"), "HELLO")
		served()
	})
}

func TestAMemberEndsWholeInASharedPIDNamespace(t *testing.T) {
	everywhere(t, func(r runtime) {
		first := r.describe().start()
		together := r.describe().beside(first, "pid").start()
		together.sh("sleep 601 >/dev/null 2>&1 &")
		r.do("delete", "--force", together.id)
		r.eventually("the member's processes have ended", func() bool {
			return first.sh("cat /proc/[0-9]*/cmdline 2>/dev/null | tr -c a-z0-9 _ | grep -o 'sleep_60[01]'") == "sleep_600"
		})
	})
}

func TestAVolumeIsOneFolderToAllMembers(t *testing.T) {
	everywhere(t, func(r runtime) {
		volume := r.folder()
		a := r.describe().bind(volume, "/a").start()
		b := r.describe().bind(volume, "/b").beside(a).start()

		r.same("an empty volume", b.sh("ls /b; cat /b/file 2>/dev/null; true"), "")
		a.sh("echo one > /a/file; mkfifo /a/fifo")
		r.same("a new file", b.sh("ls /b; cat /b/file"), "fifo\nfile\none")
		a.sh("echo longer > /a/new; chmod 600 /a/new; mv /a/new /a/file; /tool map /a/file L")
		r.same("a replaced file", b.sh("stat -c '%s %a' /b/file; cat /b/file"), "7 600\nLonger")
		r.same("its identity", b.sh("stat -c %d:%i /b/file"), a.sh("stat -c %d:%i /a/file"))

		holder := a.background("flock /a/file sh -c 'echo ready; cat /a/fifo'")
		r.same("a lock that is held", b.sh("flock -n /b/file echo taken || echo busy"), "busy")
		b.sh("echo through the fifo > /b/fifo")
		r.same("the FIFO's data", holder(), "through the fifo")
		r.same("a lock that is free", b.sh("flock -n /b/file echo taken || echo busy"), "taken")

		// The host gives a new socket the number of the last.
		for range 3 {
			served := a.background("rm -f /a/socket; /tool serve unix /a/socket")
			r.same("the answer on a socket", b.sh("/tool ask unix /b/socket hello"), "HELLO")
			served()
		}

		events := b.background("/tool watch /b")
		a.sh("mkdir /a/folder; touch /a/end")
		r.same("another member's change", events(), "create /b/folder")
	})
}

func TestPauseStopsOneMember(t *testing.T) {
	everywhere(t, func(r runtime) {
		volume := r.folder()
		first := r.describe().bind(volume, "/v").start()
		busy := r.describe().bind(volume, "/v").beside(first)
		busy.spec.Process.Args = []string{"sh", "-c", "while :; do echo | cat >> /v/count; done"}
		busy.start()
		size := func() string { return first.sh("cat /v/count 2>/dev/null | wc -c") }
		r.eventually("it counts", func() bool { return size() != "0" })
		r.do("pause", busy.id)
		paused := size()
		first.sh("sleep 0.3")
		r.same("the count while paused", size(), paused)
		r.do("resume", busy.id)
		r.eventually("it counts again", func() bool { return size() != paused })
	})
}

func TestAMemberLeavesNothingInTheSentry(t *testing.T) {
	onEachPlatform(t, func(r runtime) {
		first := r.describe().start()
		sentry := harness.Child(r, first.state().Pid, "redoubt-sentry")
		held := func() (list []string) {
			entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", sentry))
			for _, e := range entries {
				// A platform keeps some stubs ready, or a bounded number of virtual processors.
				if target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", sentry, e.Name())); !strings.Contains(target, "pidfd") && !strings.Contains(target, "kvm-vcpu") {
					list = append(list, target)
				}
			}
			return list
		}
		before := held()
		for range 2 {
			member := r.describe().bind(r.folder(), "/v").beside(first).start()
			member.sh("for f in /big /tmp/big /v/big; do head -c 1000000 /dev/zero > $f; done")
			member.background("/tool watch /v")
			member.background("/tool serve unix /v/socket")
			r.do("delete", "--force", member.id)
		}
		defer func() {
			if r.Failed() {
				r.Logf("before: %q\nafter: %q", before, held())
			}
		}()
		r.eventually("the Sentry has closed what the members had", func() bool { return len(held()) <= len(before) })
	}, "--overlay2=root:memory", "--host-uds=all")
}
