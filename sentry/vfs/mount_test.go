package vfs_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func TestMountsStackAndHide(t *testing.T) {
	w := newWorld(t)
	point := w.mkdir("/m")
	for range 2 {
		w.touch("/m/hidden")
		w.must(w.v.Mount(point, w.newFS(), vfs.MountOptions{}))
		w.fails(w.tryOpen("/m/hidden", unix.O_PATH), unix.ENOENT)
	}
	w.spells(w.find("/m/.."), "/")
	w.fails(w.Rmdir(w, path("/m")), unix.EBUSY)
	w.fails(w.Rename(w, path("/m"), path("/n"), 0), unix.EBUSY)
	w.fails(w.v.Mount(w.touch("/file"), w.newFS(), vfs.MountOptions{}), unix.ENOTDIR)
}

func TestBinds(t *testing.T) {
	w := newWorld(t)
	w.mkdir("/deep")
	w.must(w.v.Bind(w.mkdir("/view"), w.mkdir("/deep/source"), vfs.MountOptions{}))
	file := w.touch("/deep/source/file")
	w.must(w.v.Bind(w.touch("/single"), file, vfs.MountOptions{}))
	if w.find("/view/file").Inode() != file.Inode() || w.find("/single").Inode() != file.Inode() {
		t.Error("a bind shows another inode")
	}
	w.spells(w.find("/view/.."), "/")
	w.spells(w.find("/single"), "/single")
	w.fails(w.Unlink(w, path("/single")), unix.EBUSY)
	w.fails(w.Rename(w, path("/view/file"), path("/deep/file"), 0), unix.EXDEV)
	w.fails(w.Link(w, file, path("/view/link")), unix.EXDEV)
	w.fails(w.v.Bind(w.find("/deep"), file, vfs.MountOptions{}), unix.ENOTDIR)
}

func TestDotDotCannotLeaveABind(t *testing.T) {
	w := newWorld(t)
	w.must(w.v.Bind(w.mkdir("/view"), w.mkdir("/source"), vfs.MountOptions{}))
	w.must(w.Chdir(w, w.mkdir("/view/sub")))
	w.must(w.Rename(w, path("/source/sub"), path("/outside"), 0))
	w.fails(w.tryOpen("..", unix.O_PATH), unix.ENOENT)
}

func TestReadOnlyMount(t *testing.T) {
	w := newWorld(t)
	source := w.mkdir("/source")
	w.touch("/source/file")
	w.mkdir("/source/dir")
	fifo := w.create("/source/fifo", unix.S_IFIFO|0o644)
	w.must(w.v.Bind(w.mkdir("/ro"), source, vfs.MountOptions{Flags: vfs.ReadOnly}))
	w.must(w.v.Bind(w.mkdir("/again"), w.find("/ro"), vfs.MountOptions{}))
	file := w.find("/ro/file")
	_, mkdirErr := w.Create(w, path("/ro/new"), vfs.NewNode{Mode: unix.S_IFDIR})
	for what, err := range map[string]error{
		"write":        w.tryOpen("/ro/file", unix.O_WRONLY),
		"bind of bind": w.tryOpen("/again/file", unix.O_WRONLY),
		"O_TRUNC":      w.tryOpen("/ro/file", unix.O_TRUNC),
		"O_CREAT":      w.tryOpen("/ro/new", unix.O_CREAT),
		"O_TMPFILE":    w.tryOpen("/ro", unix.O_TMPFILE|unix.O_RDWR),
		"mkdir":        mkdirErr,
		"unlink":       w.Unlink(w, path("/ro/file")),
		"rmdir":        w.Rmdir(w, path("/ro/dir")),
		"rename":       w.Rename(w, path("/ro/file"), path("/ro/new"), 0),
		"link":         w.Link(w, file, path("/ro/new")),
		"chmod":        file.Chmod(w, 0),
		"chown":        file.Chown(w, 1, 1),
		"utimes":       file.SetTimes(w, vfs.Time{}, vfs.Time{}),
		"truncate":     file.Truncate(w, 0),
		"setxattr":     file.SetXattr(w, "user.a", nil, 0),
		"access":       file.Check(w.creds, vfs.MayWrite),
	} {
		if err != unix.EROFS {
			t.Errorf("%s: error = %v, want EROFS", what, err)
		}
	}
	w.must(w.tryOpen("/ro/file", unix.O_CREAT))
	w.fails(w.tryOpen("/ro/file", unix.O_CREAT|unix.O_EXCL), unix.EEXIST)
	w.must(w.find("/ro/"+fifo.Name()).Check(w.creds, vfs.MayWrite))
	w.must(w.tryOpen("/source/file", unix.O_WRONLY))
}

func TestNoDevAndNoExec(t *testing.T) {
	w := newWorld(t)
	w.touch("/program")
	w.create("/device", unix.S_IFCHR|0o666)
	w.must(w.v.Bind(w.mkdir("/safe"), w.Root(), vfs.MountOptions{Flags: vfs.NoDev | vfs.NoExec}))
	w.fails(w.tryOpen("/device", unix.O_RDONLY), unix.ENXIO)
	w.fails(w.tryOpen("/safe/device", unix.O_RDONLY), unix.EACCES)
	_, err := w.OpenExecutable(w, path("/safe/program"))
	w.fails(err, unix.EACCES)

	f, err := w.OpenExecutable(w, path("/program"))
	w.must(err)
	defer f.Release()
	w.fails(w.tryOpen("/safe/program", unix.O_WRONLY), unix.ETXTBSY)
	f.AllowWrite()
	w.must(w.tryOpen("/safe/program", unix.O_WRONLY))
}

func TestMountsAreListedAsTheRootSeesThem(t *testing.T) {
	w := newWorld(t)
	jail := w.mkdir("/jail")
	w.must(w.v.Mount(w.mkdir("/tmp"), w.newFS(), vfs.MountOptions{Source: "tmpfs", Flags: vfs.NoSUID | vfs.NoExec}))
	w.must(w.v.Bind(w.mkdir("/jail/data"), w.mkdir("/tmp/data"), vfs.MountOptions{Flags: vfs.ReadOnly}))
	w.v.NewRoot(w.newFS(), vfs.MountOptions{})
	expect := func(want ...string) {
		t.Helper()
		var got []string
		for _, m := range w.Mounts() {
			got = append(got, fmt.Sprintf("%s %s %s %v", m.Source, m.Root, m.Path, m.Flags))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
	expect("none / / rw,relatime", "tmpfs / /tmp rw,nosuid,noexec,relatime", "tmpfs /data /jail/data ro,nosuid,noexec,relatime")
	w.must(w.Chroot(w, jail))
	expect("tmpfs /data /data ro,nosuid,noexec,relatime")
}

// The host's sysctls decide these on Linux, so no guest program can check them.
func TestProtectedLinks(t *testing.T) {
	w := newWorld(t)
	w.must(w.mkdir("/tmp").Chmod(w, 0o1777))
	private := w.touch("/private")
	link, err := w.Create(w, path("/tmp/link"), vfs.NewNode{Mode: unix.S_IFLNK, Target: "/private"})
	w.must(err)
	w.must(w.tryOpen("/tmp/link", unix.O_RDONLY))
	w.must(link.Chown(w, 1, 1))
	w.fails(w.tryOpen("/tmp/link", unix.O_RDONLY), unix.EACCES)
	w.creds.FSUID, w.creds.Effective = 1, 0
	w.must(w.tryOpen("/tmp/link", unix.O_RDONLY))
	w.fails(w.Link(w, private, path("/tmp/hard")), unix.EPERM)
}
