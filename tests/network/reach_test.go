package network

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestANamedNamespaceIsNeverSwappedForTheCallers(t *testing.T) {
	for name, c := range map[string]struct {
		user       harness.User
		flag, want string
	}{
		"root":       {harness.User{}, "--network=sandbox", "ENETUNREACH"},
		"root, host": {harness.User{}, "--network=host", "ENETUNREACH"},
		"user":       {harness.User{UID: 4321, GID: 4321}, "--network=sandbox", "CAP_SYS_ADMIN"},
	} {
		t.Run(name, func(t *testing.T) {
			caller, isolated := newLab(t), newNamespace(t)
			caller.router.native().expect("serve tcp :80", "ok")
			s := &sandbox{user: c.user, flags: []string{"--rootless", c.flag}, network: joining(isolated)}
			s.network.Path = "/proc/self/fd/3" // which any user can open
			caller.near.writeBundle(s)
			run := s.command(t, "run", "--bundle", s.folder, "peer")
			run.ExtraFiles = []*os.File{isolated.file}
			if got := caller.near.start(run).ask("echo tcp 198.51.100.1:80 10"); !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %s", got, c.want)
			}
		})
	}
}

func TestTheBrokerOfRunIsInTheContainersCgroup(t *testing.T) {
	host := newNamespace(t)
	s := &sandbox{flags: []string{"--network=host"}, cgroup: fmt.Sprintf("/redoubt-test-broker-%d", os.Getpid())}
	guest := host.run(s)
	if got := guest.ask("serve tcp :80"); strings.Contains(got, "cgroup") {
		harness.Lacking(t, got)
	} else if got != "ok" {
		t.Fatal(got)
	}
	if groups, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", brokerOf(guest))); !strings.Contains(string(groups), s.cgroup) {
		t.Errorf("it is in (%v):\n%s", err, groups)
	}
}

func TestTheSentryDoesNotHoldTheLogFile(t *testing.T) {
	log := filepath.Join(t.TempDir(), "log")
	guest := newNamespace(t).run(&sandbox{flags: []string{"--network=none", "--debug", "--log", log}})
	guest.expect("serve tcp :80", "ok")
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", harness.Child(t, guest.cmd.Process.Pid, "redoubt-sentry")))
	for _, fd := range descriptors {
		if target, _ := os.Readlink(fd); target == log {
			t.Errorf("%s is the log", fd)
		}
	}
	guest.end()
	if text, _ := os.ReadFile(log); len(descriptors) == 0 || !strings.Contains(string(text), "sentry: the program has ended") {
		t.Errorf("the Sentry had %d descriptors, and the log has:\n%s", len(descriptors), text)
	}
}
