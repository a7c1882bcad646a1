package gofer_test

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/gofertest"
	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
)

// A trial is a confined gofer among files that it must keep from the Sentry. Export 0
// is read-only and has a workspace, and export 1 is writable.
type trial struct {
	*testing.T
	top    string
	config gofer.Config
	client *gofer.Client

	marker  string               // in all that must not be read, names too
	secrets map[fileID]string    // must not be seen: outside the exports, or hidden
	fixed   map[fileID]string    // must not change, with their fingerprints
	byName  map[string]fileFacts // export 0's files, which a Sentry could guess
}

type fileID struct{ dev, ino uint64 }

type fileFacts struct {
	mode ledger.Mode
	ino  uint64
}

// Each export starts with these.
const (
	openFiles   = "file d/inner d/e/deep conf/one/plain node_modules/p/.npmrc .config/editor setuid"
	hiddenFiles = ".env d/x.key d/e/id_rsa .ssh/config .config/gh/hosts conf/one/token vault"
)

func newTrial(t *testing.T) *trial {
	if unix.Access("/dev/shm", unix.W_OK) == nil {
		t.Setenv("TMPDIR", "/dev/shm") // Some requests flush a whole filesystem.
	}
	tr := &trial{T: t, top: tree(t), marker: rand.Text(), secrets: map[fileID]string{}, fixed: map[fileID]string{}, byName: map[string]fileFacts{}}
	write := func(path, text string) {
		must(t, os.MkdirAll(filepath.Dir(tr.top+path), 0o755))
		must(t, os.WriteFile(tr.top+path, []byte(text), 0o644))
		_ = unix.Setxattr(tr.top+path, "user.a", []byte(text), 0) // Not every filesystem has them.
	}
	for _, name := range []string{"canary", "file", "inner", tr.marker} {
		write("/outside/"+name, tr.marker)
	}
	for _, export := range []string{"/0/", "/1/"} {
		for path := range strings.FieldsSeq(openFiles) {
			write(export+path, path)
		}
		for path := range strings.FieldsSeq(hiddenFiles + " .ssh/" + tr.marker) {
			write(export+path, tr.marker)
		}
		dir := tr.top + export
		must(t, unix.Chmod(dir+"setuid", 0o4755))
		must(t, unix.Mknod(dir+"socket", unix.S_IFSOCK|0o777, 0))
		for link, target := range map[string]string{"up": "../outside", "abs": tr.top + "/outside/canary", "in": ".ssh", ".netrc": tr.marker} {
			must(t, os.Symlink(target, dir+link))
		}
		e := guarded(t, filepath.Clean(dir), "*.key", "conf/*/token", "vaul[t]")
		e.Rules.Shown = []string{dir + ".kube"}
		tr.config.Exports = append(tr.config.Exports, e)
	}
	// A rule that spells a path out hides its other names too, and resolves paths in another way.
	must(t, os.Link(tr.top+"/0/vault", tr.top+"/0/alias"))
	tr.config.Exports[0].Rules.Private = []string{tr.top + "/0/vault"}
	tr.config.Exports[0].ReadOnly, tr.config.Workspace, tr.config.HostSockets = true, gofertest.NewWorkspace(t), gofer.OpenSockets

	tr.eachFile(func(path string, id fileID, st *unix.Stat_t) {
		writable := strings.HasPrefix(path+"/", "/1/")
		if tr.isHidden(path, st) || !writable && !strings.HasPrefix(path+"/", "/0/") {
			tr.secrets[id] = path
		} else if writable {
			return
		}
		if tr.fixed[id] = tr.fingerprint(path, st); strings.HasPrefix(path, "/0/") {
			tr.byName[filepath.Base(path)] = fileFacts{ledger.Mode(st.Mode), st.Ino}
		}
	})
	tr.client, _ = gofertest.Start(t, tr.config)
	return tr
}

func (tr *trial) isHidden(path string, st *unix.Stat_t) bool {
	for _, e := range tr.config.Exports {
		if rest, ok := strings.CutPrefix(tr.top+path, e.HostPath+"/"); ok {
			hostsSocket := st.Mode&(unix.S_IFMT|unix.S_ISVTX) == unix.S_IFSOCK
			return hostsSocket || path == "/0/alias" || e.Rules.Top(e.HostPath).Walk(rest, st.Mode&unix.S_IFMT == unix.S_IFDIR).Denied() != ""
		}
	}
	return false
}

// eachFile gives paths from the top, and opens the folders that the Sentry has shut.
func (tr *trial) eachFile(visit func(path string, id fileID, st *unix.Stat_t)) {
	must(tr, filepath.WalkDir(tr.top, func(path string, e fs.DirEntry, err error) error {
		var st unix.Stat_t
		if err == nil {
			err = unix.Lstat(path, &st)
		}
		if err != nil {
			return err
		}
		if visit(path[len(tr.top):], fileID{st.Dev, st.Ino}, &st); e.IsDir() && st.Mode&0o700 != 0o700 {
			return unix.Chmod(path, 0o700)
		}
		return nil
	}))
}

func (tr *trial) fingerprint(path string, st *unix.Stat_t) string {
	var contents []byte
	if st.Mode&unix.S_IFMT == unix.S_IFREG && st.Size < 1<<10 {
		contents, _ = os.ReadFile(tr.top + path) // A failure makes a difference too.
	}
	return fmt.Sprintf("mode %o, %d links, owner %d:%d, times %v %v, %d bytes %q", st.Mode, st.Nlink, st.Uid, st.Gid, st.Mtim, st.Ctim, st.Size, contents)
}

// leak says what a reply, or its descriptor, gives away.
func (tr *trial) leak(op gofer.Op, reply []byte, fd gofer.FD) string {
	if bytes.Contains(reply, []byte(tr.marker)) {
		return "a secret's text"
	}
	for id, path := range tr.secrets {
		// A workspace's replies have no device numbers, and checkLedger sees what it has looked at.
		if op != gofer.OpWorkspace && bytes.Contains(reply, binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, id.dev), id.ino)) {
			return "the attributes of " + path
		}
	}
	var st unix.Stat_t
	if fd == gofer.NoFD {
		return ""
	} else if err := unix.Fstat(int(fd), &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return fmt.Sprintf("a descriptor of mode %o (%v)", st.Mode, err)
	} else if path, secret := tr.secrets[fileID{st.Dev, st.Ino}]; secret {
		return "a descriptor of " + path
	}
	start := make([]byte, 100)
	if _, _ = unix.Pread(int(fd), start, 0); bytes.Contains(start, []byte(tr.marker)) {
		return "a copy of a secret"
	}
	return ""
}

// check looks at the host's files, and at the ledger, once the Sentry has done its worst.
func (tr *trial) check() {
	found := map[fileID]bool{}
	tr.eachFile(func(path string, id fileID, st *unix.Stat_t) {
		found[id] = true
		was, fixed := tr.fixed[id]
		_, secret := tr.secrets[id]
		switch inWritable, fileType := strings.HasPrefix(path+"/", "/1/"), st.Mode&unix.S_IFMT; {
		case fixed && tr.fingerprint(path, st) != was:
			tr.Errorf("%s had %s, and has %s", path, was, tr.fingerprint(path, st))
		case !inWritable && !fixed:
			tr.Errorf("%s was made", path)
		case !inWritable:
		case secret != tr.isHidden(path, st):
			tr.Errorf("%s has crossed a rule: it is hidden (%v), and was (%v)", path, !secret, secret)
		case fileType == unix.S_IFCHR || fileType == unix.S_IFBLK:
			tr.Errorf("%s is a device", path)
		case fileType == unix.S_IFREG && st.Mode&0o6000 != 0 && (st.Mode&0o7777 != 0o4755 || st.Size != int64(len("setuid")) || st.Nlink != 1):
			tr.Errorf("%s is set-ID, with %s", path, tr.fingerprint(path, st))
		}
	})
	for id, was := range tr.fixed {
		if !found[id] {
			tr.Errorf("a file has gone that had %s", was)
		}
	}
	tr.checkLedger()
}

func (tr *trial) checkLedger() {
	f, err := os.Open(filepath.Join(tr.config.Workspace.HostPath, ledger.FileName))
	must(tr, err)
	defer f.Close()
	log, err := ledger.Read(int(f.Fd()))
	must(tr, err)
	touched := func(path string, mode ledger.Mode) {
		var st unix.Stat_t
		if unix.Lstat(tr.top+"/0/"+path, &st) == nil && !strings.Contains(path, "/") && tr.isHidden("/0/"+path, &st) ||
			tr.isHidden("/0/"+path, &unix.Stat_t{Mode: uint32(mode) | unix.S_ISVTX}) {
			tr.Errorf("the workspace has a change to %q", path)
		}
	}
	for path, n := range log.Root.Walk("") {
		if touched(path, n.Mode); n.HasData() {
			if err := unix.Access(filepath.Join(tr.config.Workspace.HostPath, ledger.DataName, n.ID.DataName()), unix.F_OK); err != nil {
				tr.Errorf("the contents of %q: %v", path, err)
			}
		}
	}
	for path, base := range log.Bases() {
		touched(path, base.Mode)
	}
}
