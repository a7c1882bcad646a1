package gofer_test

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/gofertest"
	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// guarded is a folder as --write exports it.
func guarded(t testing.TB, dir string, patterns ...string) gofer.Export {
	e := gofer.Export{HostPath: dir, NoSetID: true, Rules: policy.FileRules{Credentials: true}}
	for _, text := range patterns {
		glob, err := policy.ParseGlob(text, "", dir)
		must(t, err)
		e.Rules.Hide = append(e.Rules.Hide, glob)
	}
	return e
}

func wantNames(t *testing.T, client *gofer.Client, path, want string) {
	t.Helper()
	for _, withNodes := range []bool{false, true} {
		page, err := client.List(at(path), 0, withNodes)
		must(t, err)
		var names []string
		for _, e := range page.Entries {
			names = append(names, e.Name)
		}
		if slices.Sort(names); strings.Join(names, " ") != want {
			t.Errorf("%q lists %v, want %v", path, names, want)
		}
	}
}

func create(client *gofer.Client, dir, name string, mode uint32) error {
	_, fd, err := client.Create(at(dir), name, mine(mode))
	fd.Close()
	return err
}

func TestHiddenPathsStayHidden(t *testing.T) {
	dir := tree(t, "file", "home/keys/key", "home/token", "home/visible", "dotfiles/aws/key")
	must(t, os.Symlink(dir+"/dotfiles/aws", dir+"/home/aws"))
	must(t, os.Link(dir+"/home/token", dir+"/alias"))
	client := serve(t, guarded(t, dir, "home/keys", "home/token", "home/aws", "home/later", "new/later"))
	must(t, os.WriteFile(dir+"/home/later", nil, 0o644))
	for _, path := range []string{"home/keys", "home/keys/key", "home/token", "alias", "home/aws", "dotfiles/aws/key", "home/later"} {
		refuses(t, client, path, false)
		_, err := client.Walk(at(""), path)
		wantError(t, "walk "+path, err, unix.ENOENT)
	}
	wantNames(t, client, "", "dotfiles file home")
	wantNames(t, client, "home", "visible")
	wantNames(t, client, "dotfiles", "")
	wantError(t, "rename a directory above", client.Rename(at(""), "home", at(""), "moved", 0), unix.EBUSY)
	wantError(t, "rename one into place", client.Rename(at(""), "dotfiles", at(""), "new", 0), unix.EBUSY)
	wantError(t, "a symlink in place of a directory above", create(client, "", "new", unix.S_IFLNK), unix.EACCES)
	must(t, create(client, "", "link", unix.S_IFLNK))
	wantError(t, "one renamed there", client.Rename(at(""), "link", at(""), "new", 0), unix.EACCES)
	_, err := client.Link(at("link"), at(""), "new")
	wantError(t, "one linked there", err, unix.EACCES)
	intact(t, dir, "home/keys/key")
	intact(t, dir, "home/token")
}

func TestPatternsHoldAtAnyDepthAndForFilesToCome(t *testing.T) {
	secrets := []string{"a/b/.env", "a/.ssh/config", "a/x.key", "a/.config/gh/hosts.yml", "conf/one/token"}
	dir := tree(t, append(secrets, "file", "a/.config/editor", "plain/token", "plain/gh")...)
	client := serve(t, guarded(t, dir, "*.key", "conf/*/token"))
	for _, path := range append(secrets, ".netrc", "a/b/new.key") {
		refuses(t, client, path, false)
	}
	wantNames(t, client, "a", ".config b")
	_, fd, err := client.CreateTemp(at(""), mine(unix.S_IFREG|0o644))
	must(t, err)
	defer fd.Close()
	_, err = client.Link(gofer.Ref{ByFD: true, FD: fd}, at(""), ".env")
	wantError(t, "give an open file a hidden name", err, unix.EACCES)

	must(t, create(client, "", "node_modules", unix.S_IFDIR|0o755))
	for _, move := range []struct {
		dir, name, newDir, newName string
		want                       error
	}{
		{"", "conf", "", "other", unix.EBUSY},
		{"conf", "one", "", "out", unix.EBUSY},
		{"", "plain", "conf", "two", unix.EBUSY},
		{"a", ".config", "a", "config", unix.EXDEV},
		{"", "plain", "", ".config", unix.EXDEV},
		{"", "a", "node_modules", "a", unix.EXDEV},
		{"conf", "one", "conf", "two", nil},
		{"", "a", "", "moved", nil},
	} {
		wantError(t, "rename "+move.name, client.Rename(at(move.dir), move.name, at(move.newDir), move.newName, 0), move.want)
	}
	wantError(t, "exchange with a file", client.Rename(at(""), "file", at(""), "conf", unix.RENAME_EXCHANGE), unix.EBUSY)
	for _, path := range []string{"moved/b/.env", "moved/x.key", "conf/two/token"} {
		refuses(t, client, path, false)
	}
}

func TestFolderNamedEnvIsNotASecret(t *testing.T) {
	dir := tree(t, "file", ".env/bin/python", "sub/.env")
	client := serve(t, guarded(t, dir))
	wantNames(t, client, ".env/bin", "python")
	wantError(t, "swap it for a file", client.Rename(at(""), ".env", at(""), "file", unix.RENAME_EXCHANGE), unix.EACCES)
	wantError(t, "swap it for a hidden one", client.Rename(at(""), ".env", at("sub"), ".env", unix.RENAME_EXCHANGE), unix.EACCES)
	must(t, client.Rename(at(""), ".env", at(""), "old", 0))
	must(t, create(client, "", ".env", unix.S_IFDIR|0o755))
}

// Whether "bait" may be renamed depends on its type, which another lane keeps changing.
func TestRacingRenamesPlantNothing(t *testing.T) {
	dir := tree(t, "bait", "spare/inner")
	client := serve(t, guarded(t, dir))
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for range 3000 {
			_ = client.Rename(at(""), "bait", at(""), "spare", unix.RENAME_EXCHANGE)
		}
	})
	defer swapper.Wait()
	for range 3000 {
		if client.Rename(at(""), "bait", at(""), ".env", 0) != nil {
			continue
		}
		if info, err := os.Lstat(dir + "/.env"); err != nil || !info.IsDir() {
			t.Fatalf("a file became .env (%v)", err)
		}
		must(t, client.Rename(at(""), ".env", at(""), "bait", 0))
	}
}

func TestCoveredPathIsOnlyAMountPoint(t *testing.T) {
	dir := tree(t, "file", "sub/kept/inner", ".ssh/known_hosts", ".ssh/config")
	outer := guarded(t, dir)
	outer.Rules.Covered = []string{dir + "/sub/kept", dir + "/.ssh/known_hosts"}
	client := serve(t, outer)
	refuses(t, client, "sub/kept/inner", false)
	refuses(t, client, ".ssh/config", false)
	for _, path := range []string{"sub/kept", ".ssh", ".ssh/known_hosts"} {
		_, err := client.Stat(at(path))
		must(t, err)
		refuses(t, client, path, true)
	}
	_, _, err := client.Open(at(".ssh/known_hosts"), unix.O_RDONLY)
	wantError(t, "read it", err, unix.EACCES)
	_, _, err = client.CreateTemp(at("sub/kept"), mine(unix.S_IFREG))
	wantError(t, "a nameless file in it", err, unix.EACCES)
	wantError(t, "a new name in it", create(client, "sub/kept", "new", unix.S_IFREG), unix.EACCES)
	wantError(t, "move its parent", client.Rename(at(""), "sub", at(""), "moved", 0), unix.EBUSY)
	wantNames(t, client, ".ssh", "known_hosts")
	wantNames(t, client, "sub/kept", "")
}

func TestNoSetIDFileIsLeft(t *testing.T) {
	dir := tree(t, "file", "privileged")
	must(t, unix.Chmod(dir+"/privileged", 0o4755))
	privileged := []string{"privileged"}
	// This grants CAP_NET_RAW, in the format's second revision.
	capable := append([]byte{1, 0, 0, 2, 0, 0x20}, make([]byte, 14)...)
	if must(t, os.WriteFile(dir+"/capable", nil, 0o644)); unix.Setxattr(dir+"/capable", "security.capability", capable, 0) == nil {
		privileged = append(privileged, "capable")
	}
	client := serve(t, guarded(t, dir), gofer.Export{HostPath: tree(t)})
	must(t, create(client, "", "made", unix.S_IFREG|0o6755))
	temp, fd, err := client.CreateTemp(at(""), mine(unix.S_IFREG|0o6755))
	must(t, err)
	defer fd.Close()
	if made, err := client.Stat(at("made")); err != nil || (made.Mode|temp.Mode)&0o6000 != 0 {
		t.Errorf("the new files have modes %o and %o (%v)", made.Mode, temp.Mode, err)
	}
	// The last claims to be in the export that allows them.
	for _, ref := range []gofer.Ref{at("file"), {ByFD: true, FD: fd}, {Export: 1, ByFD: true, FD: fd}} {
		for _, mode := range []uint32{0o4755, 0o2755} {
			_, err := client.SetStat(ref, gofer.Change{Mask: gofer.ChangeMode, Mode: mode})
			wantError(t, "chmod", err, unix.EPERM)
		}
	}
	for _, name := range privileged {
		_, _, err = client.Open(at(name), unix.O_RDWR)
		wantError(t, "open "+name, err, unix.EPERM)
		_, err = client.SetStat(at(name), gofer.Change{Mask: gofer.ChangeSize})
		wantError(t, "truncate "+name, err, unix.EPERM)
		_, err = client.Link(at(name), at(""), "second")
		wantError(t, "link "+name, err, unix.EPERM)
	}
	_, err = client.SetStat(at(""), gofer.Change{Mask: gofer.ChangeMode, Mode: 0o2775})
	must(t, err)
}

func TestHostSocketsAreHiddenUnlessNamed(t *testing.T) {
	dir := tree(t, "file")
	for _, name := range []string{"/engine", "/named"} {
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		must(t, err)
		defer unix.Close(fd)
		must(t, unix.Bind(fd, &unix.SockaddrUnix{Name: dir + name}))
		must(t, unix.Listen(fd, 1))
	}
	must(t, unix.Chmod(dir+"/named", 0o1777))
	exports := []gofer.Export{guarded(t, dir), guarded(t, dir+"/named")}
	client, _ := gofertest.Start(t, gofer.Config{Exports: exports, HostSockets: gofer.OpenSockets})
	refuses(t, client, "engine", false)
	for _, name := range []string{"engine", "named"} {
		if _, err := client.Connect(at(name), unix.SOCK_STREAM); err == nil {
			t.Errorf("connected to %s through its folder", name)
		}
	}
	fd, err := client.Connect(gofer.Ref{Export: 1}, unix.SOCK_STREAM)
	must(t, err)
	fd.Close()

	must(t, create(client, "", "own", unix.S_IFSOCK|0o600))
	own, err := client.SetStat(at("own"), gofer.Change{Mask: gofer.ChangeMode, Mode: 0o660})
	if err != nil || own.Mode != unix.S_IFSOCK|0o660 {
		t.Errorf("the guest's own socket has mode %o: %v", own.Mode, err)
	}
	must(t, serve(t, guarded(t, dir)).Remove(at(""), "own", false))
}

func TestEventsNameNothingHidden(t *testing.T) {
	dir := tree(t, "sub/file")
	client := serve(t, guarded(t, dir, "*.key"))
	_, err := client.Stat(at("sub"))
	must(t, err)
	_, observed, err := client.Observe(at("sub"))
	must(t, err)
	defer observed.Close()
	for _, name := range []string{"customer.key", ".env", "visible"} {
		must(t, os.WriteFile(dir+"/sub/"+name, nil, 0o644))
	}
	must(t, os.Rename(dir+"/sub/file", dir+"/sub/moved.key"))
	for _, queue := range []gofer.FD{client.Events(), observed} {
		buffer := make([]byte, 4096)
		if n, _ := unix.Read(int(queue), buffer); n > 0 {
			t.Errorf("the Sentry read %q for itself", buffer[:n])
		}
		records, _ := client.ReadEvents(queue, buffer)
		for name, want := range map[string]bool{"visible": true, "file": true, ".key": false, ".env": false} {
			if bytes.Contains(records, []byte(name)) != want {
				t.Errorf("%s is among the events: %v", name, !want)
			}
		}
		before := client.Requests()
		if client.ReadEvents(queue, buffer); client.Requests() != before {
			t.Error("an empty queue cost a request")
		}
	}
}

func TestSymlinkInARuledExportsPathIsRefused(t *testing.T) {
	dir := tree(t, "real/file")
	must(t, os.Symlink("real", dir+"/swapped"))
	socket, _ := gofertest.Launch(t, gofer.Config{Exports: []gofer.Export{guarded(t, dir+"/swapped")}})
	defer unix.Close(socket)
	if _, err := gofer.NewClient(socket); err == nil || !strings.Contains(err.Error(), "symlink") {
		t.Errorf("got %v", err)
	}
}

func TestChangesAndDenialsAreReported(t *testing.T) {
	dir, readOnly := tree(t, "file", ".env"), tree(t)
	pair, err := gofer.Socketpair()
	must(t, err)
	defer unix.Close(pair[0])
	exports := []gofer.Export{guarded(t, dir, "*.key"), {HostPath: readOnly, ReadOnly: true}}
	client, _ := gofertest.Start(t, gofer.Config{Exports: exports, AuditFD: gofer.FD(pair[1]), AuditAll: true})

	wantNames(t, client, "", "file")
	_, _ = client.Walk(at(""), ".netrc")
	_, _ = client.Walk(at(""), ".env")
	_ = create(client, "", "a.key", unix.S_IFREG)
	_ = create(client, "", "file", unix.S_IFREG)
	must(t, create(client, "", "d\xff", unix.S_IFDIR|0o755))
	_, fd, err := client.Open(at("file"), unix.O_WRONLY)
	must(t, err)
	defer fd.Close()
	must(t, client.Rename(at(""), "file", at(""), "moved", 0))
	_, _ = client.SetStat(gofer.Ref{ByFD: true, FD: fd}, gofer.Change{Mask: gofer.ChangeMode, Mode: 0o4755})
	must(t, client.Remove(at(""), "moved", false))
	_, _, _ = client.Create(gofer.Ref{Export: 1}, "new", mine(unix.S_IFREG))
	wantError(t, "a refusal", client.ReportRefusal(gofer.Ref{Export: 1}, "old", gofer.RefusedRemove), unix.EROFS)
	wantError(t, "one in a writable export", client.ReportRefusal(at(""), "old", gofer.RefusedRemove), unix.EINVAL)
	wantError(t, "one of another export's path", client.ReportRefusal(gofer.Ref{Export: 1}, "../old", gofer.RefusedRemove), unix.EINVAL)
	wantError(t, "one of no known kind", client.ReportRefusal(gofer.Ref{Export: 1}, "old", 99), unix.EINVAL)

	var got []string
	for packet := make([]byte, 4096); ; {
		n, _, err := unix.Recvfrom(pair[0], packet, unix.MSG_DONTWAIT)
		if err != nil {
			break
		}
		var e audit.Event
		must(t, json.Unmarshal(packet[:n], &e))
		line := strings.Join(strings.Fields(e.Op+" "+string(e.Path+" "+e.To)+" "+string(e.Denied)), " ")
		got = append(got, strings.NewReplacer(dir, "A", readOnly, "B").Replace(line))
	}
	want := []string{
		"lookup A/.env credential", "create A/a.key hidden", `mkdir A/d\xff`, "write A/file", "rename A/file A/moved",
		"setattr A/moved set-id", "remove A/moved", "create B/new read-only", "remove B/old read-only",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
