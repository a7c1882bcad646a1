// Package dist tests Redoubt as it is installed: the .deb, the tarball, go install, the
// man pages and the shells' completions.
//
// The tests of packages need -all, and build the last commit, not the working tree.
// Nothing is installed on the host.
package dist

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

var (
	all  = flag.Bool("all", false, "build the packages and test them, which takes minutes")
	cold = flag.Bool("cold", false, "make the second build of the packages with an empty build cache")
)

const (
	module     = "github.com/redoubt-sandbox/redoubt"
	systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

func TestMain(m *testing.M) { harness.Main(m, harness.KVMOnRequest) }

// run returns what a command prints, and ends the test if it fails.
func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &complaints)
	}
	return strings.TrimSpace(string(out))
}

// in makes a command that runs in a folder, with more in its environment.
func in(folder string, env []string, args ...string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = folder
	cmd.Env = append(cmd.Environ(), env...)
	return cmd
}

// publicFolder is one that every user can enter.
func publicFolder(t *testing.T) string {
	folder := harness.User{UID: os.Getuid(), GID: os.Getgid()}.Folder(t)
	if err := os.Chmod(folder, 0o755); err != nil {
		t.Fatal(err)
	}
	return folder
}

// only returns the one path that matches a pattern.
func only(t *testing.T, pattern string) string {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) != 1 {
		t.Fatalf("%s matches %q", pattern, paths)
	}
	return paths[0]
}

// checkInstalled runs a sandbox as each user, in a folder and an environment that know nothing of the checkout.
func checkInstalled(t *testing.T, commit string, redoubt ...string) {
	harness.EachUser(t, func(t *testing.T, user harness.User) {
		folder := user.Folder(t)
		// A system is entered as root, so the user changes last.
		as := []string{"env", "-i", "-C", folder, "HOME=/nonexistent", "PATH=" + systemPath}
		if user.UID != os.Getuid() {
			as = append(as, harness.Tool(t, "setpriv"), fmt.Sprint("--reuid=", user.UID), fmt.Sprint("--regid=", user.GID), "--clear-groups")
		}
		enter, program := redoubt[:len(redoubt)-1], redoubt[len(redoubt)-1]
		call := func(args ...string) string {
			return run(t, in("/", nil, slices.Concat(enter, as, []string{program}, args)...))
		}
		got := call("do", "--", "sh", "-c", "echo x >made && echo $(uname -r) $(id -u) $(pwd)")
		if want := fmt.Sprint("-redoubt ", user.UID, " ", folder); !strings.HasSuffix(got, want) {
			t.Errorf("the guest printed %q, want %q at its end", got, want)
		}
		if left, err := os.ReadDir(folder); err != nil || len(left) > 0 {
			t.Errorf("the guest left %v (%v)", left, err)
		}
		checkVersion(t, call("--version"), commit)
	})
}

func checkVersion(t *testing.T, text, commit string) {
	t.Helper()
	if !regexp.MustCompile(`^redoubt version v\S+\nspec: \S+\ncommit: ` + commit + `\n`).MatchString(text) {
		t.Errorf("want commit %s in:\n%s", commit, text)
	}
}
