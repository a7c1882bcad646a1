package vfs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A twin does everything twice: in a world, and in a folder of the host. Every
// walk is scoped, so that no link or ".." leads out of that folder.
type twin struct {
	*world
	top  string
	held []heldDir // the root first
}

// A heldDir is one directory, open on both sides.
type heldDir struct {
	at vfs.Location
	fd int
}

func drawName(t *rapid.T) string {
	parts := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "a", "a", "b", "b", "c", "..", "."}), 1, 3).Draw(t, "parts")
	slash := rapid.SampledFrom([]string{"", "", "", "", "/", "//"})
	return slash.Draw(t, "before") + strings.Join(parts, "/") + slash.Draw(t, "after")
}

// A twinPath is a path, with the host's descriptor of where it starts.
type twinPath struct {
	vfs.Path
	fd int
}

func (tw *twin) drawPath(t *rapid.T) twinPath {
	from := tw.held[rapid.IntRange(0, len(tw.held)-1).Draw(t, "from")]
	resolve := rapid.SampledFrom([]vfs.ResolveFlags{
		unix.RESOLVE_IN_ROOT, unix.RESOLVE_IN_ROOT, unix.RESOLVE_IN_ROOT,
		unix.RESOLVE_BENEATH, unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS,
	}).Draw(t, "resolve")
	return twinPath{vfs.Path{From: from.at, Name: drawName(t), Resolve: resolve}, from.fd}
}

func (p twinPath) hostOpen(name string, flags vfs.OpenFlags) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags), Resolve: uint64(p.Resolve)}
	if flags.Has(unix.O_CREAT) {
		how.Mode = 0o644
	}
	for {
		// A rename anywhere on the host makes a scoped walk give up.
		if fd, err := unix.Openat2(p.fd, name, &how); err != unix.EAGAIN {
			return fd, err
		}
	}
}

// onHost calls act with p's directory and last name, which act does not follow.
func (p twinPath) onHost(act func(dir int, name string) error) error {
	cut := strings.LastIndex(strings.TrimRight(p.Name, "/"), "/") + 1
	dir, err := p.hostOpen(p.Name[:cut]+".", unix.O_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return act(dir, p.Name[cut:])
}

func procPath(fd int) string { return fmt.Sprintf("/proc/self/fd/%d", fd) }

// same requires one type and one path on both sides.
func (tw *twin) same(at vfs.Location, fd int) {
	var stat unix.Stat_t
	tw.must(unix.Fstat(fd, &stat))
	if want := vfs.Mode(stat.Mode).Type(); at.Type() != want {
		tw.t.Fatalf("type = %v, want %v", at.Type(), want)
	}
	name, err := os.Readlink(procPath(fd))
	tw.must(err)
	tw.spells(at, "/"+strings.TrimPrefix(strings.TrimPrefix(name, tw.top), "/"))
}

func (tw *twin) open(t *rapid.T) {
	p := tw.drawPath(t)
	flags := rapid.SampledFrom([]vfs.OpenFlags{
		unix.O_PATH, unix.O_PATH | unix.O_NOFOLLOW, unix.O_RDONLY, unix.O_RDWR, unix.O_NOFOLLOW, unix.O_DIRECTORY,
		unix.O_CREAT, unix.O_CREAT | unix.O_EXCL, unix.O_CREAT | unix.O_NOFOLLOW,
	}).Draw(t, "flags")
	fd, want := p.hostOpen(p.Name, flags)
	f, err := tw.Open(tw, p.Path, flags, 0o644)
	if tw.fails(err, want); err != nil {
		return
	}
	defer f.Release()
	tw.same(f.Location(), fd)
	if f.Location().Type().IsDir() && len(tw.held) < 4 && f.Location() != p.From {
		tw.held = append(tw.held, heldDir{f.Location(), fd})
	} else {
		unix.Close(fd)
	}
}

func (tw *twin) mkdir(t *rapid.T) {
	p := tw.drawPath(t)
	_, err := tw.Create(tw, p.Path, vfs.NewNode{Mode: unix.S_IFDIR | 0o755})
	tw.fails(err, p.onHost(func(dir int, name string) error { return unix.Mkdirat(dir, name, 0o755) }))
}

func (tw *twin) symlink(t *rapid.T) {
	p, target := tw.drawPath(t), drawName(t)
	_, err := tw.Create(tw, p.Path, vfs.NewNode{Mode: unix.S_IFLNK, Target: target})
	tw.fails(err, p.onHost(func(dir int, name string) error { return unix.Symlinkat(target, dir, name) }))
}

func (tw *twin) link(t *rapid.T) {
	from, to := tw.drawPath(t), tw.drawPath(t)
	from.NoFollow = true
	fd, want := from.hostOpen(from.Name, unix.O_PATH|unix.O_NOFOLLOW)
	target, err := tw.Resolve(tw, from.Path)
	if tw.fails(err, want); err != nil {
		return
	}
	defer unix.Close(fd)
	tw.fails(tw.Link(tw, target, to.Path), to.onHost(func(dir int, name string) error {
		return unix.Linkat(unix.AT_FDCWD, procPath(fd), dir, name, unix.AT_SYMLINK_FOLLOW)
	}))
}

func (tw *twin) remove(t *rapid.T) {
	p, remove, flags := tw.drawPath(t), tw.Unlink, 0
	if rapid.Bool().Draw(t, "rmdir") {
		remove, flags = tw.Rmdir, unix.AT_REMOVEDIR
	}
	tw.fails(remove(tw, p.Path), p.onHost(func(dir int, name string) error { return unix.Unlinkat(dir, name, flags) }))
}

func (tw *twin) rename(t *rapid.T) {
	from, to := tw.drawPath(t), tw.drawPath(t)
	flags := rapid.SampledFrom([]vfs.RenameFlags{0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE}).Draw(t, "flags")
	err := tw.Rename(tw, from.Path, to.Path, flags)
	want := from.onHost(func(oldDir int, oldName string) error {
		return to.onHost(func(newDir int, newName string) error {
			return unix.Renameat2(oldDir, oldName, newDir, newName, uint(flags))
		})
	})
	// Older kernels complain of a trailing slash before they look for an ancestor.
	slashed := strings.HasSuffix(from.Name, "/") || strings.HasSuffix(to.Name, "/")
	if slashed && want == unix.ENOTDIR && (err == unix.ENOTEMPTY || err == unix.EINVAL) {
		return
	}
	tw.fails(err, want)
}

// A failure prints its seed; -rapid.seed runs that case again.
func TestWalkerAgreesWithLinux(t *testing.T) {
	base, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		tw := &twin{world: newWorld(t)}
		size := rapid.SampledFrom([]int{0, 3, 1000}).Draw(t, "cache size")
		tw.v.SetCacheSize(size)
		tw.top, err = os.MkdirTemp(base, "")
		tw.must(err)
		root, err := unix.Open(tw.top, unix.O_PATH, 0)
		tw.must(err)
		tw.held = []heldDir{{tw.Root(), root}}
		defer func() {
			for _, dir := range tw.held {
				unix.Close(dir.fd)
			}
		}()
		// Most random paths would miss in an empty tree.
		for _, name := range []string{"a", "a/a", "a/b", "b"} {
			tw.world.mkdir(name)
			tw.must(unix.Mkdirat(root, name, 0o755))
		}
		actions := []func(*rapid.T){tw.open, tw.open, tw.open, tw.symlink, tw.rename, tw.mkdir, tw.remove, tw.link}
		for step := range 150 {
			actions[rapid.IntRange(0, len(actions)-1).Draw(t, "action")](t)
			for _, dir := range tw.held {
				tw.same(dir.at, dir.fd)
			}
			if n := tw.v.CachedNames(); n > size {
				t.Fatalf("the cache holds %d names, want at most %d", n, size)
			}
			if step == 75 {
				runtime.GC()
			}
		}
	})
}
