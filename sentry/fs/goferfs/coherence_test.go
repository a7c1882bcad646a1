package goferfs

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/fstest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// onEachHost runs a test of changes that the host makes behind the cache.
func onEachHost(t *testing.T, test func(fixture)) {
	t.Run("watched", func(t *testing.T) { test(export(t, t.TempDir())) })
	t.Run("overlayfs", func(t *testing.T) { test(export(t, onOverlay(t, t.TempDir()))) })
	t.Run("unwatched", func(t *testing.T) { test(exportUnwatched(t, t.TempDir())) })
}

func TestHostChangesToNamesShowAtOnce(t *testing.T) {
	onEachHost(t, func(f fixture) {
		f.Must(os.MkdirAll(f.dir+"a/b", 0o755))
		f.holds("a/b/file", absent)
		f.write("a/b/file", "one")
		f.holds("a/b/file", "one")

		fstest.Equal(f.Tree, "names", f.Names("a/b"), "file")
		f.holds("a/b/new", absent)
		f.write("a/b/new", "two")
		fstest.Equal(f.Tree, "names", f.Names("a/b"), "file new")
		f.Must(os.Rename(f.dir+"a/b/new", f.dir+"a/b/file"))
		f.holds("a/b/file", "two")
		f.holds("a/b/new", absent)

		f.Must(os.RemoveAll(f.dir + "a"))
		f.holds("a/b/file", absent)
		f.Must(os.MkdirAll(f.dir+"a/b", 0o755))
		f.write("a/b/new", "three")
		f.holds("a/b/new", "three")

		for _, target := range []string{"a/b/new", "a/b/file"} {
			_ = os.Remove(f.dir + "link")
			f.Must(os.Symlink(target, f.dir+"link"))
			f.holds("link", f.read(target))
		}
	})
}

func TestHostChangesToAttributesShowAtOnce(t *testing.T) {
	onEachHost(t, func(f fixture) {
		f.Must(os.Mkdir(f.dir+"dir", 0o755))
		f.write("dir/file", "1")
		for _, data := range []string{"22", "333"} {
			f.stat("dir/file")
			f.write("dir/file", data)
			fstest.Equal(f.Tree, "size", f.stat("dir/file").Size, int64(len(data)))
			f.holds("dir/file", data) // the second round has a cached descriptor
		}
		f.Must(os.Chmod(f.dir+"dir/file", 0o200))
		f.holds("dir/file", unix.EACCES.Error())

		f.Must(unix.UtimesNano(f.dir+"dir", make([]unix.Timespec, 2)))
		fstest.Equal(f.Tree, "mtime", f.stat("dir").Mtime.Sec, 0)
		f.write("dir/other", "")
		fstest.Equal(f.Tree, "the directory was modified", f.stat("dir").Mtime.Sec > 0, true)
	})
}

func TestHostChmodOfTheRootShows(t *testing.T) {
	f := export(t, t.TempDir())
	f.write("file", "data")
	f.holds("file", "data")
	f.Must(os.Chmod(f.dir, 0o600))
	f.holds("file", unix.EACCES.Error())
	f.Must(os.Chmod(f.dir, 0o700))
	f.holds("file", "data")
}

func TestChangesWithoutEventsShowWhenAttributesExpire(t *testing.T) {
	f, elsewhere := export(t, t.TempDir()), t.TempDir()+"/link"
	f.write("file", "1")
	f.Must(os.Link(f.dir+"file", elsewhere))
	f.stat("file")
	f.Must(os.WriteFile(elsewhere, []byte("22"), 0))
	n := fromVFS(f.Inode("file"))
	n.readTime = n.readTime.Add(-attributeLifetime)
	fstest.Equal(f.Tree, "size", f.stat("file").Size, 2)
}

func TestWorkingDirectoryFollowsAHostRename(t *testing.T) {
	f := export(t, t.TempDir())
	f.Must(os.MkdirAll(f.dir+"old/sub", 0o755))
	at, err := f.ctx.Resolve(caller, vfs.Path{Name: "old/sub"})
	f.Must(err)
	f.Must(f.ctx.Chdir(caller, at))
	f.Must(os.Rename(f.dir+"old", f.dir+"new"))
	f.Must(os.MkdirAll(f.dir+"old/sub", 0o755))
	f.open("file", unix.O_CREAT|unix.O_WRONLY).Release()
	_, err = os.Stat(f.dir + "new/sub/file")
	f.Must(err)
}

func TestOpenFileOutlivesItsHostName(t *testing.T) {
	onEachHost(t, func(f fixture) {
		f.write("file", "old")
		file := f.open("file", unix.O_RDONLY)
		defer file.Release()
		f.write("next", "new")
		f.Must(os.Rename(f.dir+"next", f.dir+"file"))
		f.Must(file.Location().Chmod(caller, 0o600))
		stat, err := file.Stat(caller)
		f.Must(err)
		fstest.Equal(f.Tree, "the old file", [2]uint32{uint32(stat.Mode.Permissions()), stat.Nlink}, [2]uint32{0o600, 0})
		fstest.Equal(f.Tree, "the new file's mode", f.stat("file").Mode.Permissions(), 0o644)
	})
}

func TestLostEventsFlushTheCache(t *testing.T) {
	f := export(t, t.TempDir())
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	f.Must(err)
	queue, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || queue > 1<<17 {
		t.Skipf("the event queue holds %s", text)
	}
	f.write("0", "")
	f.write("1", "")
	f.holds("late", absent)
	for i := range queue + 1 {
		f.Must(os.Chmod(f.dir+strconv.Itoa(i%2), 0o644))
	}
	f.write("late", "data")
	f.holds("late", "data")
	f.Must(os.Remove(f.dir + "late"))
	f.holds("late", absent)
}

func TestDirectoryThatLosesItsWatchStaysCoherent(t *testing.T) {
	f := export(t, t.TempDir())
	f.Must(os.Mkdir(f.dir+"dir", 0o755))
	f.holds("dir/file", absent)
	// This is what the gofer does to its oldest watch.
	_, err := unix.InotifyRmWatch(int(f.host.client.Events()), uint32(f.Dir("dir").(*directory).watch))
	f.Must(err)
	f.write("dir/file", "data")
	f.holds("dir/file", "data")
	f.Must(os.Remove(f.dir + "dir/file"))
	f.holds("dir/file", absent)
	f.costs(0, "miss once it is watched again", func() { f.holds("dir/file", absent) })
}

func TestMappingAfterCopyUpShowsNewData(t *testing.T) {
	lower := t.TempDir()
	for _, name := range []string{"guest", "host"} {
		if err := os.WriteFile(lower+"/"+name, []byte("old"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	f := export(t, onOverlay(t, lower))
	for name, rewrite := range map[string]func(){
		"host": func() { f.write("host", "new") },
		"guest": func() {
			file := f.Open(f.Inode("guest"), unix.O_WRONLY)
			defer file.Close()
			f.Write(file, 0, "new")
		},
	} {
		before := f.Open(f.Inode(name), unix.O_RDONLY)
		rewrite()
		for _, file := range []fstest.File{before, f.Open(f.Inode(name), unix.O_RDONLY)} {
			page, err := f.Map(file, unix.PROT_READ)
			f.Must(err)
			fstest.Equal(f.Tree, "after a write by the "+name, string(page[:3]), "new")
			file.Close()
		}
	}
}

func TestCopyUpChangesOnlyTheLinkThatWasOpened(t *testing.T) {
	lower := t.TempDir()
	if err := os.WriteFile(lower+"/a", []byte("old"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := os.Link(lower+"/a", lower+"/b"); err != nil {
		t.Fatal(err)
	}
	f := export(t, onOverlay(t, lower))
	f.holds("a", "old")
	f.holds("b", "old")
	file := f.open("a", unix.O_WRONLY)
	_, err := file.Write(caller, []byte("new"))
	f.Must(err)
	file.Release()
	f.holds("a", "new")
	onHost, err := os.ReadFile(f.dir + "b")
	f.Must(err)
	f.holds("b", string(onHost))
}

// Readers keep the cache busy while each change is checked, so that replies race
// with events.
func TestNoRaceLeavesTheCacheStale(t *testing.T) {
	f := export(t, t.TempDir())
	f.Must(os.Mkdir(f.dir+"dir", 0o755))
	var done atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer done.Store(true)
	for range 2 {
		readers.Go(func() {
			for !done.Load() {
				f.read("dir/file")
				f.read("dir/next")
			}
		})
	}
	name := func(name string) vfs.Path { return vfs.Path{Name: "dir/" + name} }
	for i := range 600 {
		data := fmt.Sprint(i)
		f.write("dir/next", data)
		if i%2 == 0 {
			f.Must(os.Rename(f.dir+"dir/next", f.dir+"dir/file"))
		} else {
			f.Must(f.ctx.Rename(caller, name("next"), name("file"), 0))
		}
		f.holds("dir/file", data)
		f.holds("dir/next", absent)
		switch i % 5 {
		case 0:
			f.Must(os.Remove(f.dir + "dir/file"))
		case 1:
			f.Must(f.ctx.Unlink(caller, name("file")))
		default:
			continue
		}
		f.holds("dir/file", absent)
	}
}

func TestNameThatIsAlwaysThereAlwaysOpens(t *testing.T) {
	f := export(t, t.TempDir())
	f.write("file", "")
	var done atomic.Bool
	var reader sync.WaitGroup
	defer reader.Wait()
	defer done.Store(true)
	reader.Go(func() {
		for !done.Load() {
			if got := f.read("file"); got != "" {
				t.Errorf("read: %s", got)
				return
			}
		}
	})
	for i := range 3000 {
		f.write("next", "")
		if i < 1500 {
			f.Must(os.Rename(f.dir+"next", f.dir+"file"))
		} else {
			f.Must(f.ctx.Rename(caller, vfs.Path{Name: "next"}, vfs.Path{Name: "file"}, 0))
		}
	}
}

// A host change that looks like one of the guest's is not taken for it.
func TestEventsLeftForTheNextDrainHideNoHostChange(t *testing.T) {
	onEachHost(t, func(f fixture) {
		for range 3 {
			f.open("name", unix.O_CREAT|unix.O_WRONLY).Release()
			f.Must(f.ctx.Unlink(caller, vfs.Path{Name: "name"}))
			f.write("name", "host")
			f.holds("name", "host")
			f.Must(os.Remove(f.dir + "name"))
			f.holds("name", absent)

			_, err := f.ctx.Create(caller, vfs.Path{Name: "name"}, vfs.NewNode{Mode: unix.S_IFDIR | 0o755})
			f.Must(err)
			f.Must(os.Remove(f.dir + "name"))
			f.holds("name", absent)
			fstest.Equal(f.Tree, "events still expected", len(f.host.expected), 0)
		}
	})
}
