// Package images runs `redoubt do --image` and `redoubt images`. Every registry here is on loopback.
package images

import (
	"bytes"
	"debug/elf"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	. "github.com/redoubt-sandbox/redoubt/sandbox/images/imagetest"
	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m, harness.KVMOnRequest) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// base is a layer with a shell and some accounts.
func base(t testing.TB) []byte {
	program, err := os.ReadFile(harness.Tool(t, "busybox"))
	must(t, err)
	if f, err := elf.NewFile(bytes.NewReader(program)); err != nil || f.Section(".interp") != nil {
		harness.Lacking(t, "busybox-static is not installed")
	}
	return Tar(
		Dir("usr/bin", 0o755), Symlink("bin", "usr/bin"), File("bin/busybox", 0o755, string(program)), Symlink("bin/sh", "busybox"),
		Dir("root", 0o700), Dir("home/app", 0o750).Of(1234, 2345),
		File("etc/passwd", 0o644, "root:x:0:0::/root:/bin/sh\napp:x:1234:2345::/home/app:/bin/sh\n"),
		File("etc/group", 0o644, "root:x:0:\napp:x:2345:\nstaff:x:50:other,app\n"))
}

// shellImage has base, and a layer of entries.
func shellImage(t testing.TB, config v1.Config, entries ...Entry) Built {
	return Image{Config: config, Layers: [][]byte{base(t), Tar(entries...)}}.Build()
}

// A person has a home folder, and a project in it.
type person struct {
	harness.User
	t         testing.TB
	home, dir string
	env       []string
}

func newPerson(t testing.TB, user harness.User) *person {
	p := &person{User: user, t: t, home: user.Folder(t)}
	p.dir = p.folder("project")
	return p
}

func me(t testing.TB) *person { return newPerson(t, harness.User{UID: os.Getuid(), GID: os.Getgid()}) }

func eachPerson(t *testing.T, test func(*testing.T, *person)) {
	harness.EachUser(t, func(t *testing.T, user harness.User) { test(t, newPerson(t, user)) })
}

func (p *person) cache() string { return p.home + "/.cache/redoubt/images" }

func (p *person) folder(name string) string {
	path := filepath.Join(p.home, name)
	must(p.t, os.Mkdir(path, 0o755))
	must(p.t, os.Chown(path, p.UID, p.GID))
	return path
}

func (p *person) write(path, text string) {
	must(p.t, os.WriteFile(path, []byte(text), 0o644))
	must(p.t, os.Chown(path, p.UID, p.GID))
}

// save returns the reference of a new layout.
func (p *person) save(b Built) string {
	return "oci:" + Layout(b).Write(p.t, filepath.Join(p.home, b.Digest.Hex))
}

func (p *person) command(args ...string) *exec.Cmd {
	cmd := exec.Command(harness.Redoubt(p.t), args...)
	cmd.Dir, cmd.SysProcAttr = p.dir, p.Attributes()
	cmd.Env = append([]string{"HOME=" + p.home, "XDG_RUNTIME_DIR=" + p.home, "PATH=" + p.home + "/bin:/usr/bin:/bin"}, p.env...)
	return cmd
}

type result struct {
	out, said string
	status    int
}

func (p *person) try(args ...string) result {
	var out, said strings.Builder
	cmd := p.command(args...)
	if cmd.Stdout, cmd.Stderr = &out, &said; cmd.Run() != nil && cmd.ProcessState == nil {
		said.WriteString("it did not start")
	}
	return result{out.String(), said.String(), cmd.ProcessState.ExitCode()}
}

// prints runs a command that must succeed, and returns what it said on standard error.
func (p *person) prints(want string, args ...string) (said string) {
	p.t.Helper()
	r := p.try(args...)
	if r.status != 0 || r.out != want {
		p.t.Errorf("%q: status %d, and printed\n%s\nwant\n%s\nIt said: %s", args, r.status, r.out, want, r.said)
	}
	return r.said
}

// fails runs a command that must fail, and say why.
func (p *person) fails(why string, args ...string) {
	p.t.Helper()
	if r := p.try(args...); r.status == 0 || !strings.Contains(r.said, why) {
		p.t.Errorf("%q: status %d, and said %q; want a failure with %q", args, r.status, r.said, why)
	}
}

// sh returns the arguments that run a script in an image.
func sh(ref, script string, flags ...string) []string {
	return append(append([]string{"do", "--image", ref}, flags...), "--", "sh", "-ec", script)
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

type listed struct {
	ID         string
	Names      []struct{ Name, Digest string }
	Size       int64
	InUse      bool `json:"in_use"`
	Unfinished bool
}

func (p *person) images() []listed {
	p.t.Helper()
	var listing struct {
		Version int
		Images  []listed
	}
	r := p.try("images", "--json")
	if err := json.Unmarshal([]byte(r.out), &listing); err != nil || listing.Version != 1 || listing.Images == nil {
		p.t.Fatalf("images --json: %v: %+v", err, r)
	}
	return listing.Images
}
