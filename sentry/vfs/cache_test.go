package vfs_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"weak"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// churn pushes every name out of a small cache.
func (w *world) churn() {
	for i := range 100 {
		w.fails(w.tryOpen(fmt.Sprint("/absent-", i), unix.O_RDONLY), unix.ENOENT)
	}
	runtime.GC()
}

func TestHeldPlacesSurviveEviction(t *testing.T) {
	w := newWorld(t)
	w.v.SetCacheSize(4)
	w.mkdir("/a")
	w.must(w.Chdir(w, w.mkdir("/a/cwd")))
	w.must(w.v.Mount(w.mkdir("/a/point"), w.newFS(), vfs.MountOptions{}))
	w.touch("/a/point/file")
	w.churn()
	w.must(w.Rename(w, path("/a"), path("/b"), 0))
	w.churn()
	w.spells(w.Cwd(), "/b/cwd")
	w.spells(w.find("../point/file"), "/b/point/file")
}

func TestCachedWalkAllocatesNothing(t *testing.T) {
	w := newWorld(t)
	w.mkdir("/a")
	w.must(w.v.Mount(w.mkdir("/a/b"), w.newFS(), vfs.MountOptions{}))
	w.touch("/a/b/c")
	allocations := testing.AllocsPerRun(100, func() {
		w.find("/a/../a/b/c")
		_, err := w.Resolve(w, path("/a/b/absent"))
		w.fails(err, unix.ENOENT)
	})
	if allocations != 0 {
		t.Errorf("a cached walk allocates %v times", allocations)
	}
}

// A remote is a directory that changes behind the VFS's back.
type remote struct {
	vfs.InodeDefaults
	vfs.DirectoryDefaults
	children           map[string]vfs.Inode // a nil child is made anew by each Lookup
	valid              bool
	lookups, refreshes int
}

func (*remote) Type() string                             { return "remote" }
func (r *remote) Root() vfs.Directory                    { return r }
func (*remote) StatFS(vfs.Caller) (unix.Statfs_t, error) { return unix.Statfs_t{}, nil }
func (r *remote) Refresh()                               { r.refreshes++ }

func (*remote) Access() vfs.Access                              { return vfs.Access{Mode: unix.S_IFDIR | 0o755} }
func (*remote) Stat(vfs.Caller) (vfs.Stat, error)               { return vfs.Stat{}, unix.EIO }
func (*remote) List(vfs.Caller) ([]vfs.DirEntry, error)         { return nil, unix.EIO }
func (r *remote) StillValid(vfs.Caller, string, vfs.Inode) bool { return r.valid }

func (r *remote) Lookup(_ vfs.Caller, name string) (vfs.Inode, error) {
	r.lookups++
	child, ok := r.children[name]
	switch {
	case !ok:
		return nil, unix.ENOENT
	case child == nil:
		return &remote{}, nil
	}
	return child, nil
}

func (w *world) mountRemote(children map[string]vfs.Inode) *remote {
	r := &remote{children: children, valid: true}
	w.must(w.v.Mount(w.mkdir("/remote"), r, vfs.MountOptions{}))
	return r
}

func TestAnswersAreCachedAndRefreshedOncePerWalk(t *testing.T) {
	w := newWorld(t)
	r := w.mountRemote(map[string]vfs.Inode{"d": nil})
	for range 3 {
		w.fails(w.tryOpen("/remote/d/../../remote/absent", unix.O_PATH), unix.ENOENT)
	}
	if r.lookups != 2 || r.refreshes != 3 {
		t.Errorf("%d lookups and %d refreshes, want 2 and 3", r.lookups, r.refreshes)
	}
}

func TestRevalidation(t *testing.T) {
	w := newWorld(t)
	r := w.mountRemote(map[string]vfs.Inode{"same": &remote{}, "replaced": nil, "point": nil})
	same, replaced := w.find("/remote/same"), w.find("/remote/replaced")
	w.must(w.v.Mount(w.find("/remote/point"), w.newFS(), vfs.MountOptions{}))
	w.touch("/remote/point/file")
	w.fails(w.tryOpen("/remote/new", unix.O_PATH), unix.ENOENT)

	r.valid, r.children["new"] = false, nil
	w.find("/remote/new")
	w.find("/remote/point/file")
	if w.find("/remote/same") != same || w.find("/remote/replaced") == replaced {
		t.Error("a place must change exactly when its inode does")
	}
	w.spells(same, "/remote/same")
	w.spells(replaced, "/remote/replaced (deleted)")
}

func TestEvictionFreesOnlyWhatNobodyHolds(t *testing.T) {
	w := newWorld(t)
	w.v.SetCacheSize(4)
	w.mountRemote(map[string]vfs.Inode{"held": nil, "loose": nil})
	held, loose := w.find("/remote/held"), weak.Make(w.find("/remote/loose").Inode().(*remote))
	w.churn()
	if loose.Value() != nil {
		t.Error("an evicted inode is still in memory")
	}
	if w.find("/remote/held") != held {
		t.Error("a held place was replaced")
	}
}

// Afterwards the cache must say what the filesystem says.
func TestConcurrentChangesKeepTheCacheTrue(t *testing.T) {
	w := newWorld(t)
	w.v.SetCacheSize(8)
	names := []string{"/a", "/b", "/a/a", "/a/b", "/b/a", "/b/b", "/a/a/a", "/b/b/b"}
	var workers sync.WaitGroup
	for seed := range uint64(4) {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			pick := func() vfs.Path { return path(names[random.IntN(len(names))]) }
			for range 5000 {
				// Any of these may fail, depending on the others.
				_, _ = w.Create(w, pick(), vfs.NewNode{Mode: unix.S_IFDIR | 0o755})
				_ = w.tryOpen(pick().Name, unix.O_CREAT)
				_ = w.Rename(w, pick(), pick(), vfs.RenameFlags(random.IntN(3)))
				_ = w.Rmdir(w, pick())
				_ = w.Unlink(w, pick())
			}
		})
	}
	workers.Wait()
	for _, name := range names {
		want := w.Root().Inode()
		for i := 1; i < len(name) && want != nil; i += 2 {
			dir, ok := want.(vfs.Directory)
			if want = nil; ok {
				want, _ = dir.Lookup(w, name[i:i+1])
			}
		}
		at, err := w.Resolve(w, path(name))
		if (err == nil) != (want != nil) || err == nil && (at.Inode() != want || w.PathOf(at) != name) {
			t.Errorf("%s: the cache (error %v) and the filesystem disagree", name, err)
		}
	}
}

func TestNoNameOfAnUnmountedFilesystemIsKept(t *testing.T) {
	w := newWorld(t)
	ns := w.v.NewMountNamespace(nil, w.Root())
	w.must(w.v.Mount(w.mkdir("/point"), w.newFS(), vfs.MountOptions{}))
	w.must(w.Chdir(w, w.mkdir("/point/cwd")))
	// With room for one name, the cache has that of the file but not that of its folder.
	w.v.SetCacheSize(1)
	w.touch("early")
	w.v.SetCacheSize(100)
	w.must(ns.Unmount(w, w.Context, path("/point"), unix.MNT_DETACH, slices.Values([]*vfs.Context{w.Context})))
	w.touch("late")
	w.find("early")
	if kept := w.v.CachedNames(); kept != 1 {
		t.Errorf("%d names are cached, and only the mount point's should be", kept)
	}
}
