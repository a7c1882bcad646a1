package vfs_test

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

type countedFS struct {
	vfs.Filesystem
	unmounts int
}

func (fs *countedFS) Unmounted() { fs.unmounts++ }

func TestAFilesystemIsFreedAfterItsLastMountAndFile(t *testing.T) {
	w := newWorld(t)
	ns, fs := w.v.NewMountNamespace(nil, w.Root()), &countedFS{Filesystem: w.newFS()}
	expect := func(want int) {
		t.Helper()
		if fs.unmounts != want {
			t.Fatalf("freed %d times, want %d", fs.unmounts, want)
		}
	}
	w.must(ns.Mount(w.mkdir("/m"), vfs.Instance{Filesystem: fs}, vfs.MountOptions{}))
	copied, err := ns.Copy(nil, w.Clone())
	w.must(err)
	f, err := w.Open(w, path("/m/file"), unix.O_CREAT, 0o600)
	w.must(err)
	w.must(ns.Unmount(w, w.Context, path("/m"), unix.MNT_DETACH, slices.Values([]*vfs.Context{w.Context})))
	expect(0)
	copied.Release()
	expect(0)
	f.Release()
	expect(1)
}

// Each such bind doubles the mounts.
func TestPropagationStopsAtTheLimit(t *testing.T) {
	w := newWorld(t)
	ns := w.v.NewMountNamespace(nil, w.Root())
	w.must(ns.Mount(w.mkdir("/m"), vfs.Instance{Filesystem: w.newFS()}, vfs.MountOptions{}))
	w.must(ns.Change(w.find("/m"), vfs.MountChange{Propagation: vfs.Shared}))
	var err error
	before := 0
	for err == nil {
		before = len(w.Mounts())
		err = ns.Bind(w.find("/m"), w.find("/m"), false)
	}
	w.fails(err, unix.ENOSPC)
	if after := len(w.Mounts()); after != before || after > vfs.MaxMounts {
		t.Errorf("%d mounts became %d in a bind that failed", before, after)
	}
}

func TestAListOfMountsHoldsBoundedPaths(t *testing.T) {
	const depth, mounts = 1000, 300
	w, name := newWorld(t), strings.Repeat("x", unix.NAME_MAX)
	for range depth {
		w.must(w.Chdir(w, w.mkdir(name)))
	}
	for range mounts {
		w.must(w.v.Mount(w.Cwd(), w.newFS(), vfs.MountOptions{}))
	}
	size := 0
	for _, m := range w.Mounts() {
		size += len(m.Path) + len(m.Root)
	}
	if over := size - vfs.MaxListedPaths; over <= 0 || over > depth*(len(name)+1)+1 {
		t.Errorf("the paths take %d bytes, want the first to pass %d to be the last", size, vfs.MaxListedPaths)
	}
}
