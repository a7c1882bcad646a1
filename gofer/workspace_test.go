package gofer_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/gofertest"
	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// TestAWorkspaceDistrustsTheSentry makes the requests that a working Sentry never would.
func TestAWorkspaceDistrustsTheSentry(t *testing.T) {
	folder := t.TempDir()
	if err := errors.Join(os.Mkdir(folder+"/d", 0o755), os.WriteFile(folder+"/d/.env", []byte("dummy"), 0o600)); err != nil {
		t.Fatal(err)
	}
	inoOf := func(name string) uint64 {
		var st unix.Stat_t
		if err := unix.Stat(filepath.Join(folder, name), &st); err != nil {
			t.Fatal(err)
		}
		return st.Ino
	}
	fails := func(what string, err error, want unix.Errno) {
		t.Helper()
		if err != want {
			t.Errorf("%s: %v, want %v", what, err, want)
		}
	}
	config := gofer.Config{Exports: []gofer.Export{{HostPath: folder, ReadOnly: true, Rules: policy.FileRules{Credentials: true}}}, Workspace: gofertest.NewWorkspace(t)}
	client, process := gofertest.Start(t, config)
	w, regular := client.Workspace(), ledger.Attr{Mode: unix.S_IFREG | 0o4755}
	top := func(name string) ledger.Place { return ledger.Place{Dir: ledger.Root, Name: name} }

	dir, err := w.Keep(top("d"), unix.S_IFDIR, inoOf("d"))
	if err != nil {
		t.Fatal(err)
	}
	file, fd, err := w.Create(top("f"), regular, "", true)
	if err != nil {
		t.Fatal(err)
	}
	defer fd.Close()
	secret := ledger.Place{Dir: dir.ID, Name: ".env"}

	_, err = w.Keep(secret, unix.S_IFREG, inoOf("d/.env"))
	fails("keeping a hidden file", err, unix.ENOENT)
	_, _, err = w.Create(secret, regular, "", false)
	fails("covering it", err, unix.EACCES)
	_, _, err = w.Create(secret, ledger.Attr{Mode: unix.S_IFDIR}, "", false)
	fails("covering it with a folder, which may have that name", err, unix.EACCES)
	spare, _, err := w.Create(top("spare"), ledger.Attr{Mode: unix.S_IFDIR}, "", false)
	must(t, err)
	_, _, err = w.Create(top("../x"), regular, "", false)
	fails("leaving the folder", err, unix.EINVAL)
	for _, c := range []struct {
		what string
		r    ledger.Record
		want unix.Errno
	}{
		{"removing it", ledger.Record{Op: ledger.Remove, At: secret}, unix.ENOENT},
		{"renaming over it", ledger.Record{Op: ledger.Rename, At: top("f"), To: secret}, unix.EACCES},
		{"renaming a folder over it", ledger.Record{Op: ledger.Rename, At: top("spare"), To: secret}, unix.EACCES},
		{"a record too long to read back", ledger.Record{Op: ledger.Remove, At: top("spare"), To: top(strings.Repeat("x", 20<<10))}, unix.ENAMETOOLONG},
		{"linking over it", ledger.Record{Op: ledger.Link, Node: file.ID, At: secret}, unix.EACCES},
		{"removing its folder", ledger.Record{Op: ledger.Remove, At: top("d")}, unix.ENOTEMPTY},
		{"moving its folder", ledger.Record{Op: ledger.Rename, At: top("d"), To: top("e")}, unix.EBUSY},
		{"exchanging its folder", ledger.Record{Op: ledger.Exchange, At: top("f"), To: top("d")}, unix.EBUSY},
		{"forging a base", ledger.Record{Op: ledger.Cover, At: ledger.Place{Name: "d/.env"}, Base: ledger.Base{Mode: unix.S_IFREG}}, unix.EINVAL},
	} {
		fails(c.what, w.ChangeNames(c.r), c.want)
	}
	fails("freeing a file that has a name", w.Release(file.ID), unix.EBUSY)
	_, err = client.SetStat(gofer.Ref{ByFD: true, FD: fd}, gofer.Change{Mask: gofer.ChangeMode, Mode: 0o4755})
	fails("changing the mode of the contents", err, unix.EPERM)
	var st unix.Stat_t
	if err := unix.Fstat(int(fd), &st); err != nil || st.Mode != unix.S_IFREG|0o600 {
		t.Errorf("the contents have mode %o: %v", st.Mode, err)
	}

	_ = process.Kill()
	config.Exports[0].Rules.Hide = []policy.Glob{policy.Glob(folder + "/f")}
	client, _ = gofertest.Start(t, config)
	_, err = client.Workspace().Describe(spare.ID)
	must(t, err)
	_, err = client.Workspace().Open(file.ID, false)
	fails("opening by number what a later rule hides", err, unix.ENOENT)
	fails("linking it", client.Workspace().ChangeNames(ledger.Record{Op: ledger.Link, Node: file.ID, At: top("g")}), unix.ENOENT)
	fails("renaming it", client.Workspace().ChangeNames(ledger.Record{Op: ledger.Rename, At: top("f"), To: top("g")}), unix.EACCES)
}
