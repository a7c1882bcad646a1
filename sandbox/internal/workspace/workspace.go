// Package workspace keeps a guest's changes to a folder between runs, shows them, and
// carries them to the host. It is not an API.
//
// The gofer writes a workspace's ledger, and the Sentry the contents of its files.
// Nothing here trusts either: a ledger is checked as it is read, contents are only
// bytes, and no path in the host's folder is followed through a symlink.
package workspace

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/policy"
)

// formatVersion is that of a workspace on disk, and of the JSON reports.
const formatVersion = 1

const manifestName = "workspace.json"

// A manifest is written once, when a workspace is made.
type manifest struct {
	Version int        `json:"version"`
	Folder  audit.Text `json:"folder"`
	Created time.Time  `json:"created"`
}

// A Workspace is open, and locked against whoever would change it.
type Workspace struct {
	Name   string
	Folder string // on the host, which it covers
	Path   string // where it is kept

	lock int
	live bool // a sandbox may be changing it
	log  ledger.Log
}

// store returns the folder of the user's workspaces, which may not exist.
func store() (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if home := os.Getenv("HOME"); !filepath.IsAbs(state) && filepath.IsAbs(home) {
		state = filepath.Join(home, ".local/state")
	} else if !filepath.IsAbs(state) {
		return "", errors.New("there is no place for workspaces: set HOME or XDG_STATE_HOME")
	}
	path := filepath.Join(state, "redoubt/workspaces")
	// Whoever can write a workspace chooses what `apply` writes, and where.
	var st unix.Stat_t
	if unix.Stat(path, &st) == nil && (int(st.Uid) != os.Geteuid() || st.Mode&0o022 != 0) {
		return "", fmt.Errorf("%s must be yours, and writable by you alone; fix that, or set XDG_STATE_HOME", path)
	}
	return path, nil
}

func validName(name string) bool {
	odd := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
	}
	return name != "" && len(name) <= 64 && name[0] != '.' && name[0] != '-' && !strings.ContainsFunc(name, odd)
}

// locate returns a Workspace that is not open yet.
func locate(name string) (*Workspace, error) {
	if !validName(name) {
		return nil, fmt.Errorf("%q cannot name a workspace: use up to 64 letters, digits, '.', '_' and '-', and start with neither '.' nor '-'", name)
	}
	dir, err := store()
	return &Workspace{Name: name, Path: filepath.Join(dir, name), lock: -1}, err
}

func (w *Workspace) file(name string) string { return filepath.Join(w.Path, name) }

func (w *Workspace) readManifest() (m manifest, err error) {
	text, err := os.ReadFile(w.file(manifestName))
	if err != nil {
		return m, err
	}
	// A later version may give the other fields other types.
	if err = json.Unmarshal(text, &m); m.Version > formatVersion {
		return m, fmt.Errorf("it has format %d, and this redoubt reads only up to %d; use a newer one", m.Version, formatVersion)
	} else if w.Folder = m.Folder.Raw(); err != nil || m.Version < 1 || !filepath.IsAbs(w.Folder) {
		return m, fmt.Errorf("%s is damaged", w.file(manifestName))
	}
	return m, nil
}

// An Access is what a command will do with a workspace.
type Access bool

// Several commands can read a workspace at once.
const (
	ToRead  Access = false
	ToWrite Access = true
)

// The errors of a workspace that cannot be opened.
var (
	ErrAbsent = errors.New("there is none of that name; `redoubt workspaces` lists them")
	ErrBusy   = errors.New("another redoubt command is using it; wait for that to end, or use another workspace")
)

func (w *Workspace) acquire(access Access) (err error) {
	path := w.file(ledger.LockName)
	if w.lock, err = unix.Open(path, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600); err == unix.ENOENT {
		return ErrAbsent
	} else if err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	if access == ToRead {
		if err = ledger.UserLock.Share(w.lock); err == unix.EAGAIN && ledger.OpenLock.Taken(w.lock) {
			err, w.live = nil, true
		}
	} else if err = ledger.UserLock.Try(w.lock); err == nil {
		err = ledger.WriterLock.Wait(w.lock)
	}
	var held, named unix.Stat_t
	switch {
	case err == unix.EAGAIN:
		return ErrBusy
	case err != nil:
		return fmt.Errorf("lock %s: %w", path, err)
	case unix.Fstat(w.lock, &held) != nil || unix.Stat(path, &named) != nil || held.Ino != named.Ino:
		return ErrAbsent // It was discarded just now.
	}
	return nil
}

func (w *Workspace) readLedger() error {
	f, err := os.Open(w.file(ledger.FileName))
	if err != nil {
		return err
	}
	defer f.Close()
	// A ledger that grows while it is read can seem damaged at its end.
	for tries := 1; ; tries++ {
		if w.log, err = ledger.Read(int(f.Fd())); err == nil || !w.live || tries == liveTries {
			return err
		}
	}
}

const liveTries = 20

// AdmitReaders lets a workspace that has been entered be opened ToRead meanwhile.
func (w *Workspace) AdmitReaders() error { return w.blame(ledger.OpenLock.Try(w.lock)) }

func (w *Workspace) open(access Access) (err error) {
	if err = w.acquire(access); err == nil {
		_, err = w.readManifest()
	}
	if err == nil {
		err = w.readLedger()
	}
	if err != nil {
		w.Close()
	}
	return err
}

// blame names the workspace in an error.
func (w *Workspace) blame(err error) error {
	if err != nil {
		return fmt.Errorf("workspace %s: %w", w.Name, err)
	}
	return nil
}

// Open opens a workspace that exists.
func Open(name string, access Access) (*Workspace, error) {
	w, err := locate(name)
	if err != nil {
		return nil, err
	}
	return w, w.blame(w.open(access))
}

// Enter readies a workspace for a gofer, and makes it if there is none. folder is the
// host's, and has no symlink in its path.
func Enter(name, folder string) (*Workspace, error) {
	w, err := locate(name)
	if err != nil {
		return nil, err
	}
	if err = w.open(ToWrite); err == ErrAbsent {
		if err = w.create(folder); err == nil {
			err = w.open(ToWrite)
		}
	}
	if err == nil && w.Folder != folder {
		err = fmt.Errorf("it covers %s; run from there, or choose another name", escape.Line(w.Folder))
	}
	if err == nil {
		err = w.tidy()
	}
	if err == nil {
		err = ledger.WriterLock.Drop(w.lock)
	}
	if err != nil {
		w.Close()
	}
	return w, w.blame(err)
}

// CheckMountPoint refuses a host path in the folder if the guest would not find the host's folders above it.
func (w *Workspace) CheckMountPoint(path string) error {
	for dir := filepath.Dir(path); dir != w.Folder && policy.Within(dir, w.Folder); dir = filepath.Dir(dir) {
		at := dir[len(w.Folder)+1:]
		if n := w.log.Find(at); n == nil && w.log.Base(at).Mode != 0 || n != nil && (!n.IsDir() || !n.OnHost) {
			return w.blame(fmt.Errorf("it has removed or replaced %s, so %s cannot be added; apply that change first, or use another workspace",
				escape.Line(at), escape.Line(path)))
		}
	}
	return nil
}

// create gives a workspace its name only once it is whole.
func (w *Workspace) create(folder string) error {
	parent := filepath.Dir(w.Path)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return fmt.Errorf("%w; XDG_STATE_HOME chooses another place for workspaces", err)
	}
	fresh, err := os.MkdirTemp(parent, ".new-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(fresh) }()
	text, _ := json.Marshal(manifest{formatVersion, audit.TextOf(folder), time.Now().UTC().Truncate(time.Second)}) // It has nothing that could fail.
	err = errors.Join(
		os.Mkdir(filepath.Join(fresh, ledger.DataName), 0o700),
		os.WriteFile(filepath.Join(fresh, ledger.LockName), nil, 0o600),
		os.WriteFile(filepath.Join(fresh, ledger.FileName), nil, 0o600),
		writeDurably(filepath.Join(fresh, manifestName), append(text, '\n')))
	if err == nil {
		err = os.Rename(fresh, w.Path)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil // Another command has made it, and the lock decides between the two.
	}
	return err
}

func writeDurably(path string, contents []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = f.Write(contents); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}

// Close lets other commands use the workspace.
func (w *Workspace) Close() {
	if w.lock >= 0 {
		ledger.Release(w.lock)
		unix.Close(w.lock)
		w.lock = -1
	}
}

// Discard removes a workspace, even one that cannot be read.
func Discard(name string) error {
	w, err := locate(name)
	if err != nil {
		return err
	}
	defer w.Close()
	if err := w.acquire(ToWrite); err != nil {
		return w.blame(err)
	}
	if _, err := w.readManifest(); err == nil {
		if h, err := w.openHost(); err == nil {
			_ = h.unfinished.settle(h) // The user wants the workspace gone all the same.
			h.close()
		}
	}
	// The rename is the removal, so half a workspace is never left under a name. On a
	// full disk even that can take room, which the ledger's reserve then gives.
	prefix := filepath.Join(filepath.Dir(w.Path), ".discarded-")
	gone := fmt.Sprint(prefix, time.Now().UnixNano())
	if err = os.Rename(w.Path, gone); errors.Is(err, unix.ENOSPC) && os.Truncate(w.file(ledger.FileName), 0) == nil {
		err = os.Rename(w.Path, gone)
	}
	if err != nil {
		return w.blame(err)
	}
	entries, _ := os.ReadDir(filepath.Dir(w.Path))
	for _, e := range entries {
		// Others were left by a discard that was killed.
		if path := filepath.Join(filepath.Dir(w.Path), e.Name()); strings.HasPrefix(path, prefix) && path != gone {
			_ = os.RemoveAll(path)
		}
	}
	return w.blame(os.RemoveAll(gone))
}
