package vfs_test

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/fstest"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// tester is what testing.T and rapid.T have in common.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A world is a VFS with a tmpfs for its root, and the root user in it.
type world struct {
	fstest.Caller
	*vfs.Context
	t     tester
	v     *vfs.VFS
	store *tmpfs.Store
	creds *auth.Credentials
}

func newWorld(t tester) *world {
	w := &world{t: t, v: vfs.New(), creds: auth.New(0, 0)}
	w.creds.Effective = ^auth.CapSet(0)
	var err error
	w.store, err = tmpfs.NewStore(64, fstest.ReopenReadOnly)
	w.must(err)
	w.Context = vfs.NewContext(w.v.NewRoot(w.newFS(), vfs.MountOptions{}))
	return w
}

func (w *world) Credentials() *auth.Credentials { return w.creds }

func (w *world) newFS() vfs.Filesystem {
	return tmpfs.New(w.v, tmpfs.Options{Mode: 0o755, Store: w.store})
}

func (w *world) must(err error) {
	w.t.Helper()
	w.fails(err, nil)
}

func (w *world) fails(err, want error) {
	w.t.Helper()
	if err != want {
		w.t.Fatalf("error = %v, want %v", err, want)
	}
}

func path(name string) vfs.Path { return vfs.Path{Name: name} }

func (w *world) find(name string) vfs.Location {
	w.t.Helper()
	at, err := w.Resolve(w, path(name))
	w.must(err)
	return at
}

func (w *world) create(name string, mode vfs.Mode) vfs.Location {
	w.t.Helper()
	at, err := w.Create(w, path(name), vfs.NewNode{Mode: mode})
	w.must(err)
	return at
}

func (w *world) mkdir(name string) vfs.Location { return w.create(name, unix.S_IFDIR|0o755) }

func (w *world) touch(name string) vfs.Location { return w.create(name, unix.S_IFREG|0o755) }

// tryOpen opens a file and closes it again.
func (w *world) tryOpen(name string, flags vfs.OpenFlags) error {
	f, err := w.Open(w, path(name), flags, 0o644)
	if err == nil {
		f.Release()
	}
	return err
}

func (w *world) spells(at vfs.Location, want string) {
	w.t.Helper()
	if got := w.PathOf(at); got != want {
		w.t.Fatalf("path = %q, want %q", got, want)
	}
}
