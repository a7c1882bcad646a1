package dist

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// A system is a mount namespace in which dpkg's writes stay in memory. It has no
// AppArmor, and cannot reach that of the host's kernel.
type system struct {
	t     *testing.T
	enter []string
}

const systemScript = `
mount -t tmpfs tmpfs "$0"
for folder in /usr /etc /var/lib /var/log /var/cache; do
	mkdir -p "$0/upper$folder" "$0/work$folder"
	mount -t overlay -o "lowerdir=$folder,upperdir=$0/upper$folder,workdir=$0/work$folder" overlay $folder
done
[ ! -d /sys/kernel/security ] || mount -t tmpfs -o ro tmpfs /sys/kernel/security
rm -rf /etc/apparmor.d /etc/dpkg/dpkg.cfg.d/* /var/lib/man-db/auto-update
for program in apparmor_parser aa-enabled redoubt; do
	rm -f /usr/sbin/$program /usr/bin/$program /usr/local/bin/$program
done
echo ready
read -r _ || true`

func newSystem(t *testing.T) system {
	if os.Getuid() != 0 {
		harness.Lacking(t, "only root can install a .deb")
	}
	harness.Tool(t, "dpkg")
	holder := exec.Command("sh", "-ec", systemScript, t.TempDir())
	// With this flag, Go also makes every mount private.
	holder.SysProcAttr, holder.Stderr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}, os.Stderr
	lifeline, err := holder.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	out, err := holder.StdoutPipe()
	if err == nil {
		err = holder.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = lifeline.Close()
		_ = holder.Wait()
	})
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "ready\n" {
		t.Fatalf("the system was not set up: %q, %v", line, err)
	}
	return system{t, []string{harness.Tool(t, "nsenter"), "--mount", fmt.Sprint("--target=", holder.Process.Pid)}}
}

// sh runs a script, which must succeed. Its arguments begin with $0.
func (s system) sh(script string, args ...string) string {
	s.t.Helper()
	return run(s.t, in("/", []string{"PATH=" + systemPath, "LC_ALL=C"}, slices.Concat(s.enter, []string{"sh", "-ec", script}, args)...))
}

func (s system) expect(script, want string) {
	s.t.Helper()
	if got := s.sh(script); got != want {
		s.t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

const leftovers = `find /usr/bin /usr/share/redoubt /usr/share/doc /usr/share/man /usr/share/*sh* /usr/share/lintian /etc /var/cache/apparmor /var/lib/dpkg \
	-name '*redoubt*' 2>/dev/null || true`

func (b build) installAndPurge(t *testing.T) {
	s := newSystem(t)
	s.sh(`dpkg --install "$0"`, b.deb)
	checkInstalled(t, b.commit, append(s.enter, "redoubt")...)
	s.expect("dpkg --verify redoubt; command -v redoubt", "/usr/bin/redoubt")
	s.expect("grep -rho '/usr/[a-z/]*bin/redoubt' /usr/share/redoubt | sort -u", "/usr/bin/redoubt")

	for _, tool := range []string{"man", "zsh", "fish"} {
		harness.Tool(t, tool)
	}
	s.expect("man -w redoubt do", "/usr/share/man/man1/redoubt-do.1.gz")
	// Each shell finds its script where the package put it.
	s.expect(`bash -c '. /usr/share/bash-completion/bash_completion; _completion_loader redoubt; complete -p redoubt' | grep -o __start_redoubt`, "__start_redoubt")
	s.expect(`zsh -fc 'autoload compinit; compinit -D; echo $_comps[redoubt]'`, "_redoubt")
	s.expect(`HOME=`+t.TempDir()+` fish -c 'complete -C "redoubt --platform pt"'`, "ptrace")

	s.sh(`dpkg --install "$0"`, b.deb)
	s.expect("redoubt do -- echo upgraded", "upgraded")
	s.expect("dpkg --remove redoubt >&2; command -v redoubt || echo gone", "gone")
	s.expect("dpkg --purge redoubt >&2; "+leftovers, "")
}

// fakeAppArmor installs, as a package, programs that only record what they would load.
// Its parser understands the profile if its version is 4.
func (s system) fakeAppArmor(version string) {
	s.sh(`cd "$1"
		mkdir -p DEBIAN usr/sbin etc/apparmor.d/abi etc/apparmor.d/local
		printf 'Package: fake-apparmor\nVersion: %s\nArchitecture: all\nMaintainer: none\nDescription: none\n' $0 >DEBIAN/control
		touch etc/apparmor.d/abi/$0.0
		printf '#!/bin/sh\n[ ! -e /etc/apparmor-is-off ]\n' >usr/sbin/aa-enabled
		cat >usr/sbin/apparmor_parser <<-'END'
			#!/bin/sh -e
			for profile; do :; done
			grep -q userns, "$profile"
			test -e /etc/apparmor.d/abi/4.0
			[ "$1" != --skip-kernel-load ] || exit 0
			test ! -e /etc/apparmor-refuses
			echo "$1" >>/var/log/fake-apparmor
		END
		chmod -R a+rX . && chmod +x usr/sbin/*
		dpkg-deb --build . ../fake.deb
		dpkg --install ../fake.deb`, version, s.t.TempDir())
}

func (b build) appArmor(t *testing.T) {
	const (
		link    = "/etc/apparmor.d/redoubt"
		profile = "/usr/share/redoubt/apparmor.profile"
		// state is the link's target, and what the kernel was told since the last look.
		state = "echo $(readlink " + link + ") $(uniq /var/log/fake-apparmor); : >/var/log/fake-apparmor"
	)
	scenario := func(name string, test func(s system, install func())) {
		t.Run(name, func(t *testing.T) {
			s := newSystem(t)
			test(s, func() { s.sh(`dpkg --install "$0"`, b.deb) })
		})
	}
	scenario("follows the parser", func(s system, install func()) {
		s.fakeAppArmor("3")
		install()
		s.expect(state, "")
		s.fakeAppArmor("4")
		s.expect(state, profile+" --replace")
		install()
		s.expect(state, profile+" --replace")
		s.fakeAppArmor("3")
		s.expect(state, "")
	})
	scenario("leaves with the package", func(s system, install func()) {
		s.fakeAppArmor("4")
		install()
		s.expect(state, profile+" --replace")
		s.sh("touch /etc/apparmor.d/local/redoubt; dpkg --remove redoubt")
		s.expect(state, "--remove")
		s.expect("ls /etc/apparmor.d/local", "redoubt")
		s.expect("dpkg --purge redoubt >&2; "+leftovers, "")
	})
	for _, trouble := range []string{"is-off", "refuses"} {
		scenario("the kernel "+trouble, func(s system, install func()) {
			s.fakeAppArmor("4")
			s.sh("touch /etc/apparmor-" + trouble)
			install()
			s.expect(state, profile)
			s.expect("dpkg --purge redoubt >&2; "+leftovers, "")
		})
	}
	scenario("spares the administrator's", func(s system, install func()) {
		s.fakeAppArmor("4")
		s.sh("echo mine | tee " + link + " /etc/apparmor.d/local/redoubt")
		install()
		s.sh("dpkg --purge redoubt")
		s.expect(state, "")
		s.expect("cat "+link+" /etc/apparmor.d/local/redoubt", "mine\nmine")
	})
}

func (b build) lintian(t *testing.T) {
	report := run(t, in("/", nil, harness.Tool(t, "lintian"), "--allow-root", "--no-cfg", "--fail-on=none", b.deb))
	for line := range strings.Lines(report) {
		// The project has named no copyright holder.
		if strings.TrimSpace(line) != "W: redoubt: copyright-without-copyright-notice" {
			t.Error(line)
		}
	}
}
