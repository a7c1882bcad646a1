package overlay

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/gofer/gofertest"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/fstest"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/goferfs"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func TestMain(m *testing.M) { gofertest.Main(m) }

// onDisk returns an overlay of a host folder, which may hold so many descriptors.
func onDisk(t *testing.T, folder string, descriptors int) fstest.Tree {
	client, _ := gofertest.Start(t, gofer.Config{Exports: []gofer.Export{{HostPath: folder, ReadOnly: true}}, Workspace: gofertest.NewWorkspace(t)})
	host := goferfs.NewHost(vfs.New(), client, descriptors)
	tree := fstest.Tree{T: t}
	lower, err := host.New(0, goferfs.Options{})
	tree.Must(err)
	tree.FS, err = NewOnDisk(caller, lower, newTmpfs(t, 0), Disk{client.Workspace(), host})
	tree.Must(err)
	return tree
}

func TestFilesystemOnDisk(t *testing.T) {
	fstest.Run(t, func(t *testing.T) vfs.Filesystem { return onDisk(t, t.TempDir(), 100).FS }, "extended attributes")
	tree := onDisk(t, t.TempDir(), 100)
	tree.Fails(tree.WriteFile("f", "").(vfs.Xattrs).SetXattr(caller, "user.a", nil, 0), unix.EOPNOTSUPP)
}

func TestFilesOnDiskKeepToTheBudget(t *testing.T) {
	tree := onDisk(t, t.TempDir(), 2)
	for _, name := range []string{"a", "b", "c"} {
		tree.WriteFile(name, name)
	}
	a, b := tree.Open(tree.Inode("a"), unix.O_RDONLY), tree.Open(tree.Inode("b"), unix.O_RDWR)
	defer b.Close()
	_, err := tree.Inode("c").Open(caller, unix.O_RDONLY)
	tree.Fails(err, unix.ENFILE)
	a.Close()
	fstest.Equal(tree, "the third file", tree.ReadFile("c"), "c")
}

func TestAnOpenFileOutlivesBothItsNames(t *testing.T) {
	folder := t.TempDir()
	tree := onDisk(t, folder, 100)
	for name, remove := range map[string]func(string) error{
		"guest": tree.Remove,
		"host":  func(name string) error { return os.Remove(filepath.Join(folder, name)) },
	} {
		tree.Must(os.WriteFile(filepath.Join(folder, name), []byte("old data"), 0o644))
		tree.FS.(vfs.Refresher).Refresh()
		file := tree.Open(tree.Inode(name), unix.O_RDWR)
		tree.Must(remove(name))
		tree.FS.(vfs.Refresher).Refresh()
		tree.Write(file, 0, "new")
		fstest.Equal(tree, "a file that the "+name+" removed", tree.Read(file, 0, 20), "new data")
		file.Close()
		tree.Absent(name)
	}
}
