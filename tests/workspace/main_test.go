// Package workspace tests `do --workspace`, and the commands that review and apply one.
package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m, harness.KVMOnRequest) }

// A lab is one user's project, with a workspace named w.
type lab struct {
	testing.TB
	user     harness.User
	platform string

	top, project, state string
}

func newLab(t testing.TB, user harness.User, platform string) *lab {
	return newLabIn(t, user, platform, user.Folder(t))
}

func newLabIn(t testing.TB, user harness.User, platform, top string) *lab {
	l := &lab{TB: t, user: user, platform: platform, top: top}
	l.project, l.state = l.top+"/project", l.top+"/state"
	l.in(l.top).host("mkdir project home")
	t.Cleanup(func() { _ = exec.Command("chmod", "-R", "u+rwx", l.top).Run() }) // or the folder could not be removed
	return l
}

// eachUser is for what the platform has no part in.
func eachUser(t *testing.T, test func(l *lab)) {
	t.Parallel()
	harness.EachUser(t, func(t *testing.T, user harness.User) { test(newLab(t, user, harness.Platforms[0])) })
}

func eachUserAndPlatform(t *testing.T, test func(l *lab)) {
	t.Parallel()
	harness.EachUserAndPlatform(t, func(t *testing.T, user harness.User, platform string) { test(newLab(t, user, platform)) })
}

// in returns a lab whose commands run in another folder.
func (l *lab) in(dir string) *lab {
	other := *l
	other.project = dir
	return &other
}

func (l *lab) command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute) // This only turns a hang into a failure.
	l.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.SysProcAttr, cmd.WaitDelay = l.project, l.user.Attributes(), 10*time.Second
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin", "HOME=" + l.top + "/home", "XDG_STATE_HOME=" + l.state, "LC_ALL=C"}
	return cmd
}

func (l *lab) redoubtCommand(args ...string) *exec.Cmd {
	return l.command(harness.Redoubt(l), append([]string{"--platform=" + l.platform}, args...)...)
}

// expect returns the standard output of a command that succeeds, and otherwise its errors too.
func (l *lab) expect(status int, cmd *exec.Cmd) string {
	l.Helper()
	var out, errs strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &errs
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited || cmd.ProcessState.ExitCode() != status {
		l.Fatalf("%.2000s: %v, want status %d\n%s%s", strings.Join(cmd.Args, " "), err, status, &out, &errs)
	}
	if status != 0 {
		return out.String() + errs.String()
	}
	return out.String()
}

// prelude makes scripts the same on both sides. `not` is for a command that must fail.
const prelude = `umask 022; not() { if "$@" 2>/dev/null; then echo "succeeded: $*" >&2; exit 1; fi; }
git() { command git -c user.name=T -c user.email=t@example.com -c init.defaultBranch=main "$@"; }
`

func (l *lab) host(script string) string {
	l.Helper()
	return l.expect(0, l.command("sh", "-ec", prelude+script))
}

func (l *lab) guestCommand(script string, flags ...string) *exec.Cmd {
	return l.redoubtCommand(append(append([]string{"do", "--workspace", "w"}, flags...), "--", "sh", "-ec", prelude+script)...)
}

func (l *lab) guest(script string, flags ...string) string {
	l.Helper()
	return l.expect(0, l.guestCommand(script, flags...))
}

func (l *lab) redoubt(status int, args ...string) string {
	l.Helper()
	return l.expect(status, l.redoubtCommand(args...))
}

func (l *lab) equal(what string, got, want any) {
	l.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		l.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (l *lab) has(text string, parts ...string) {
	l.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			l.Fatalf("no %q in:\n%s", part, text)
		}
	}
}

// tree spells out each file of the project.
func (l *lab) tree() map[string]string {
	l.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(l.project, func(path string, e fs.DirEntry, err error) error {
		if err != nil || path == l.project {
			return err
		}
		info, err := e.Info()
		if err != nil {
			return err
		}
		var contents []byte
		if info.Mode().IsRegular() {
			contents, err = os.ReadFile(path)
		}
		target, _ := os.Readlink(path)
		files[path[len(l.project)+1:]] = fmt.Sprintf("%v %q%s", info.Mode(), contents, target)
		return err
	})
	if err != nil {
		l.Fatal(err)
	}
	return files
}

// twin returns a lab in a copy of the project, for making changes directly.
func (l *lab) twin(name string) *lab {
	l.in(l.top).host("cp -a project " + name)
	return l.in(l.top + "/" + name)
}

// isSpent checks that an apply has left the workspace nothing.
func (l *lab) isSpent() {
	l.Helper()
	l.equal("the diff", l.redoubt(0, "diff", "w"), "")
	left := l.in(l.state + "/redoubt/workspaces/w").host("find . -type f -size +0")
	l.equal("the workspace's files", left, "./workspace.json\n")
}
