package goferfs

import (
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/fstest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// costs requires that work takes a number of round trips.
func (f fixture) costs(want uint64, what string, work func()) {
	f.Helper()
	before := f.host.client.Requests()
	work()
	fstest.Equal(f.Tree, "round trips to "+what, f.host.client.Requests()-before, want)
}

// exportSettled is export where time alone causes no round trip.
func exportSettled(t *testing.T, path string) fixture {
	f := export(t, path)
	f.FS.(*Filesystem).options.TrustEvents = true
	return f
}

func TestRoundTripsToRead(t *testing.T) {
	dir := t.TempDir()
	if err := os.MkdirAll(dir+"/a/b/c", 0o755); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"file", "second", "third"} {
		if err := os.WriteFile(dir+"/a/b/c/"+name, []byte("data"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	f := exportSettled(t, dir)
	f.costs(1, "stat a new path", func() { f.stat("a/b/c/file") })
	f.costs(0, "stat it again", func() { f.stat("a/b/c/file") })
	f.costs(1, "open it", func() { f.holds("a/b/c/file", "data") })
	f.costs(0, "open and stat it again", func() { f.holds("a/b/c/file", "data"); f.stat("a/b/c/file") })
	f.costs(1, "miss twice", func() { f.holds("a/none", absent); f.holds("a/none", absent) })
	f.costs(1, "list a directory and stat its files, twice", func() { f.Names("a/b/c"); f.Names("a/b/c") })
	f.costs(0, "miss in a listed directory", func() { f.holds("a/b/c/none", absent) })
	for i := range 10 {
		f.holds("a/b/"+strconv.Itoa(i), absent)
	}
	f.costs(0, "miss after many misses", func() { f.holds("a/b/none", absent) })
}

func TestRoundTripsToWrite(t *testing.T) {
	for name, dir := range map[string]func(*testing.T) string{
		"plain":     (*testing.T).TempDir,
		"overlayfs": func(t *testing.T) string { return onOverlay(t, t.TempDir()) },
	} {
		t.Run(name, func(t *testing.T) {
			f := exportSettled(t, dir(t))
			create := func(name string) {
				file := f.open(name, unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC)
				defer file.Release()
				_, err := file.Write(caller, []byte("data"))
				f.Must(err)
				f.Must(file.Truncate(caller, 3))
			}
			f.costs(3, "look up, make and list a directory", func() {
				_, err := f.ctx.Create(caller, vfs.Path{Name: "dir"}, vfs.NewNode{Mode: unix.S_IFDIR | 0o755})
				f.Must(err)
				f.Names("dir")
			})
			f.costs(1, "create, write and close", func() { create("dir/a") })
			f.costs(0, "stat the new file", func() { fstest.Equal(f.Tree, "size", f.stat("dir/a").Size, 3) })
			f.costs(1, "rewrite it", func() { create("dir/a") })
			f.costs(1, "rename it", func() { f.Must(f.ctx.Rename(caller, vfs.Path{Name: "dir/a"}, vfs.Path{Name: "dir/b"}, 0)) })
			f.costs(1, "remove it", func() { f.Must(f.ctx.Unlink(caller, vfs.Path{Name: "dir/b"})) })
			f.costs(1, "create it again", func() { create("dir/b") })
		})
	}
}

func TestDescriptorsStayWithinTheirBudget(t *testing.T) {
	f := export(t, t.TempDir())
	for i := range 3 * testDescriptors {
		f.write(strconv.Itoa(i), "data")
		f.holds(strconv.Itoa(i), "data")
	}
	var files []*vfs.File
	for i := range testDescriptors {
		files = append(files, f.open(strconv.Itoa(i), unix.O_RDONLY), f.open(strconv.Itoa(i), unix.O_RDONLY))
	}
	f.holds(strconv.Itoa(testDescriptors), unix.ENFILE.Error())
	for _, file := range files {
		file.Release()
	}
	f.holds(strconv.Itoa(testDescriptors), "data")

	f.Must(os.RemoveAll(f.dir))
	f.holds("0", absent)
	fstest.Equal(f.Tree, "descriptors of removed files", int(f.host.family.open.Load()), 0)
}

func TestNamesStayWithinTheirBound(t *testing.T) {
	f := export(t, t.TempDir())
	f.write("file", "data")
	f.holds("file", "data")
	root := f.FS.Root().(*directory)
	for i := range maxNames {
		root.missed(strconv.Itoa(i), f.host.now())
	}
	f.write("other", "more")
	f.holds("other", "more")
	fstest.Equal(f.Tree, "few names are left", f.host.names < 10, true)
	f.holds("file", "data")
}

func TestChownToTheSameOwnerCostsNothingWithinATick(t *testing.T) {
	f := exportSettled(t, t.TempDir())
	tick := func() (now unix.Timespec) {
		f.Must(unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now))
		return now
	}
	for i, done := 0, false; !done; i++ {
		name, start := strconv.Itoa(i), tick()
		file := f.open(name, unix.O_CREAT|unix.O_WRONLY)
		born, before := f.stat(name), f.host.client.Requests()
		f.Must(file.Location().Chown(caller, born.UID, born.GID))
		if done = tick() == start; done {
			fstest.Equal(f.Tree, "round trips", f.host.client.Requests()-before, 0)
			time.Sleep(30 * time.Millisecond)
			f.costs(1, "chown in a later tick", func() { f.Must(file.Location().Chown(caller, born.UID, born.GID)) })
			fstest.Equal(f.Tree, "the change time has moved", f.stat(name).Ctime != born.Ctime, true)
			f.costs(1, "chmod to another mode", func() { f.Must(file.Location().Chmod(caller, 0o600)) })
		}
		file.Release()
	}
}
