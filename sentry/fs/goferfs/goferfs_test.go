package goferfs

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/gofertest"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/fstest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func TestMain(m *testing.M) { gofertest.Main(m) }

// A fixture is a host folder, seen through a gofer and the VFS.
type fixture struct {
	fstest.Tree
	dir  string
	host *Host
	ctx  *vfs.Context
}

var caller fstest.Caller

const testDescriptors = 16

func export(t *testing.T, path string) fixture {
	client, _ := gofertest.Start(t, gofer.Config{Exports: []gofer.Export{{HostPath: path}}})
	v := vfs.New()
	host := NewHost(v, client, testDescriptors)
	fs, err := host.New(0, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return fixture{fstest.Tree{T: t, FS: fs}, path + "/", host, vfs.NewContext(v.NewRoot(fs, vfs.MountOptions{}))}
}

// onOverlay mounts an overlay of lower on a folder of the test's.
func onOverlay(t *testing.T, lower string) string {
	merged := t.TempDir()
	options := "lowerdir=" + lower + ",upperdir=" + t.TempDir() + ",workdir=" + t.TempDir()
	if err := unix.Mount("overlay", merged, "overlay", 0, options); err != nil {
		t.Skipf("cannot mount an overlay: %v", err)
	}
	t.Cleanup(func() { _ = unix.Unmount(merged, unix.MNT_DETACH) })
	return merged
}

// write makes or rewrites a file on the host.
func (f fixture) write(name, data string) {
	f.Helper()
	f.Must(os.WriteFile(f.dir+name, []byte(data), 0o644))
}

func (f fixture) open(name string, flags vfs.OpenFlags) *vfs.File {
	f.Helper()
	file, err := f.ctx.Open(caller, vfs.Path{Name: name}, flags, 0o644)
	f.Must(err)
	return file
}

// read returns a file's contents as the guest sees them, or the error's text.
func (f fixture) read(name string) string {
	file, err := f.ctx.Open(caller, vfs.Path{Name: name}, unix.O_RDONLY, 0)
	if err != nil {
		return err.Error()
	}
	defer file.Release()
	data := make([]byte, 100)
	n, err := file.Read(caller, data)
	if err != nil {
		return err.Error()
	}
	return string(data[:n])
}

func (f fixture) holds(name, want string) {
	f.Helper()
	fstest.Equal(f.Tree, name, f.read(name), want)
}

var absent = unix.ENOENT.Error()

func (f fixture) stat(name string) vfs.Stat {
	f.Helper()
	_, stat, err := f.ctx.Stat(caller, vfs.Path{Name: name, NoFollow: true})
	f.Must(err)
	return stat
}

func TestFilesystem(t *testing.T) {
	t.Run("plain", func(t *testing.T) {
		fstest.Run(t, func(t *testing.T) vfs.Filesystem { return export(t, t.TempDir()).FS })
	})
	t.Run("overlayfs", func(t *testing.T) {
		fstest.Run(t, func(t *testing.T) vfs.Filesystem { return export(t, onOverlay(t, t.TempDir())).FS })
	})
	t.Run("unwatched", func(t *testing.T) {
		fstest.Run(t, func(t *testing.T) vfs.Filesystem { return exportUnwatched(t, t.TempDir()).FS })
	})
}

// exportUnwatched is export as it is on a network filesystem: no watch is adopted.
func exportUnwatched(t *testing.T, path string) fixture {
	f := export(t, path)
	for watch := range f.host.watched {
		f.host.unwatch(watch)
	}
	f.host.strayAt = ^tick(0)
	return f
}

func TestSingleFileExport(t *testing.T) {
	path := t.TempDir() + "/hosts"
	if err := os.WriteFile(path, []byte("one"), 0o644); err != nil {
		t.Fatal(err)
	}
	f := export(t, path)
	fstest.Equal(f.Tree, "names", f.Names("."), FileName)
	f.holds(FileName, "one")
	f.Must(os.WriteFile(path, []byte("three"), 0o644))
	fstest.Equal(f.Tree, "size", f.stat(FileName).Size, 5)
	f.open(FileName, unix.O_WRONLY|unix.O_TRUNC).Release()
	f.holds(FileName, "")
}
