package overlay

import (
	"fmt"
	"path"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/fstest"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

var caller fstest.Caller

func newTmpfs(t *testing.T, size int64) *tmpfs.Filesystem {
	store, err := tmpfs.NewStore(100, fstest.ReopenReadOnly)
	if err != nil {
		t.Fatal(err)
	}
	return tmpfs.New(vfs.New(), tmpfs.Options{Mode: 0o777, Size: size, Store: store})
}

func TestFilesystem(t *testing.T) {
	fstest.Run(t, func(t *testing.T) vfs.Filesystem { return New(newTmpfs(t, 0), newTmpfs(t, 0)) })
}

func sample(t *testing.T) fstest.Tree {
	tree := fstest.Tree{T: t, FS: newTmpfs(t, 0)}
	for _, name := range []string{"a", "a/a", "b"} {
		tree.Mkdir(name)
	}
	tree.WriteFile("a/a/b", "deep")
	tree.Must(tree.WriteFile("c", "linked").(vfs.Xattrs).SetXattr(caller, "user.old", []byte("1"), 0))
	tree.Link("c", "a/c")
	return tree
}

// describe spells out a whole tree.
func describe(t fstest.Tree, name string) string {
	stat := t.Stat(t.Inode(name))
	text := fmt.Sprintf("%s %v %d", name, stat.Mode, stat.Nlink)
	if !stat.Mode.IsDir() {
		return fmt.Sprintf("%s %q\n", text, t.ReadFile(name))
	}
	text += "\n"
	for child := range strings.FieldsSeq(t.Names(name)) {
		text += describe(t, path.Join(name, child))
	}
	return text
}

// over returns an overlay of a sample, which must be unchanged when the test ends.
func over(t *testing.T, size int64) (fstest.Tree, *Filesystem) {
	lower := sample(t)
	before := describe(lower, ".")
	t.Cleanup(func() { fstest.Equal(lower, "the lower tree", describe(lower, "."), before) })
	fs := New(lower.FS, newTmpfs(t, size))
	return fstest.Tree{T: t, FS: fs}, fs
}

func TestCopyUpIsInvisible(t *testing.T) {
	tree, _ := over(t, 0)
	inode := tree.Inode("c")
	before := tree.Stat(inode)
	reader := tree.Open(inode, unix.O_RDONLY)
	defer reader.Close()
	view, err := tree.Map(reader, unix.PROT_READ)
	tree.Must(err)
	early := tree.Open(tree.Inode("a/a/b"), unix.O_RDONLY)
	defer early.Close()
	for _, name := range []string{"c", "a/a/b"} {
		writer := tree.Open(tree.Inode(name), unix.O_WRONLY)
		tree.Write(writer, 0, "X")
		writer.Close()
	}
	fstest.Equal(tree, "an earlier mapping", string(view[:6]), "Xinked")
	fstest.Equal(tree, "an earlier descriptor", tree.Read(early, 0, 10), "Xeep")
	fstest.Equal(tree, "the other link", tree.ReadFile("a/c"), "Xinked")
	after := tree.Stat(tree.Inode("a/c"))
	after.Atime, after.Mtime, after.Ctime = before.Atime, before.Mtime, before.Ctime
	fstest.Equal(tree, "attributes", after, before)

	x := inode.(vfs.Xattrs)
	tree.Must(x.SetXattr(caller, "user.new", nil, 0))
	names, err := x.ListXattrs(caller)
	tree.Must(err)
	fstest.Equal(tree, "extended attributes", strings.Join(names, " "), "user.new user.old")
}

func TestChanged(t *testing.T) {
	tree, fs := over(t, 0)
	describe(tree, ".")
	tree.Open(tree.Inode("c"), unix.O_RDWR).Close()
	reader := tree.Open(tree.Inode("c"), unix.O_RDONLY)
	defer reader.Close()
	_, err := tree.Map(reader, unix.PROT_READ)
	tree.Must(err)
	tree.Fails(tree.Remove("a"), unix.ENOTEMPTY)
	fstest.Equal(tree, "changed by looking", fs.Changed(), false)

	for name, change := range map[string]func(fstest.Tree){
		"create":   func(t fstest.Tree) { t.Mkdir("new") },
		"remove":   func(t fstest.Tree) { t.Must(t.Remove("b")) },
		"rename":   func(t fstest.Tree) { t.Must(t.Rename("b", "d", false)) },
		"truncate": func(t fstest.Tree) { t.Truncate(t.Inode("c"), 0) },
		"write":    func(t fstest.Tree) { t.Write(t.Open(t.Inode("c"), unix.O_WRONLY), 0, "x") },
		"map":      func(t fstest.Tree) { _, _ = t.Map(t.Open(t.Inode("c"), unix.O_RDWR), unix.PROT_WRITE) },
	} {
		tree, fs := over(t, 0)
		change(tree)
		fstest.Equal(tree, "changed by "+name, fs.Changed(), true)
	}
}

func TestWritableMappingSetsMtime(t *testing.T) {
	tree, _ := over(t, 0)
	inode := tree.Inode("c")
	tree.Must(inode.SetStat(caller, vfs.Change{Mask: vfs.ChangeMtime, Mtime: vfs.Time{Sec: 1}}))
	file := tree.Open(inode, unix.O_RDWR)
	defer file.Close()
	page, err := tree.Map(file, unix.PROT_READ|unix.PROT_WRITE)
	tree.Must(err)
	page[0] = page[1]
	fstest.Equal(tree, "mtime is recent", tree.Stat(inode).Mtime.Sec > 1, true)
}

func TestRacingCopyUpsLoseNoWrite(t *testing.T) {
	for range 200 {
		tree, _ := over(t, 0)
		var writers sync.WaitGroup
		for _, name := range []string{"c", "a/c", "a/a/b", "a/a/b"} {
			file := tree.Open(tree.Inode(name), unix.O_WRONLY)
			writers.Go(func() {
				defer file.Close()
				if _, _, err := file.Append(caller, []byte("!")); err != nil {
					t.Error(err)
				}
			})
		}
		tree.Must(tree.Rename("a", "b/moved", false))
		tree.Must(tree.Remove("c"))
		writers.Wait()
		fstest.Equal(tree, "contents", tree.ReadFile("b/moved/c")+tree.ReadFile("b/moved/a/b"), "linked!!deep!!")
	}
}

func TestFullUpperLosesNothing(t *testing.T) {
	tree, _ := over(t, 4096)
	tree.WriteFile("filler", "x")
	file := tree.Open(tree.Inode("c"), unix.O_RDWR)
	defer file.Close()
	_, err := file.WriteAt(caller, []byte("X"), 0)
	tree.Fails(err, unix.ENOSPC)
	fstest.Equal(tree, "contents", tree.ReadFile("c"), "linked")
	tree.Must(tree.Rename("a", "moved", false))
	tree.Must(tree.Remove("filler"))
	tree.Write(file, 0, "X")
	fstest.Equal(tree, "contents", tree.ReadFile("moved/c"), "Xinked")
}

func TestLowerChanges(t *testing.T) {
	lower := sample(t)
	tree := fstest.Tree{T: t, FS: New(lower.FS, newTmpfs(t, 0))}
	tree.Truncate(tree.Inode("a/a/b"), 2)
	lower.Must(lower.Remove("a/a/b"))
	lower.WriteFile("a/a/b", "replaced")
	lower.WriteFile("a/a/new", "new")
	fstest.Equal(tree, "contents", tree.ReadFile("a/a/b")+tree.ReadFile("a/a/new"), "denew")
}

// A host that reuses an inode number looks just like one that moves the file.
func TestAChangeDoesNotPassToAnotherLowerName(t *testing.T) {
	lower := sample(t)
	tree := fstest.Tree{T: t, FS: New(lower.FS, newTmpfs(t, 0))}
	tree.Truncate(tree.Inode("a/a/b"), 2)
	lower.Must(lower.Rename("a/a/b", "other", false))
	fstest.Equal(tree, "contents", tree.ReadFile("a/a/b")+tree.ReadFile("other"), "dedeep")
}

func TestOnlyChangedNodesAreKept(t *testing.T) {
	tree, fs := over(t, 0)
	tree.Truncate(tree.Inode("a/a/b"), 1)
	describe(tree, ".")
	count := func() int {
		fs.mu.Lock()
		defer fs.mu.Unlock()
		return len(fs.nodes)
	}
	for deadline := time.Now().Add(10 * time.Second); count() > 3 && time.Now().Before(deadline); runtime.Gosched() {
		runtime.GC()
	}
	fstest.Equal(tree, "nodes", count(), 3)
	fstest.Equal(tree, "contents", tree.ReadFile("a/a/b"), "d")

	// A hard link's change outlives the name that it was made through.
	tree.Truncate(tree.Inode("c"), 4)
	tree.Must(tree.Remove("c"))
	runtime.GC()
	fstest.Equal(tree, "contents", tree.ReadFile("a/c"), "link")
}

// TestAgreesWithTmpfs does the same things to an overlay of the sample and to a
// plain copy of it.
func TestAgreesWithTmpfs(t *testing.T) {
	paths := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "c"}), 1, 3), func(parts []string) vfs.Path {
		return vfs.Path{Name: path.Join(parts...)}
	})
	rapid.Check(t, func(r *rapid.T) {
		overlay, _ := over(t, 0)
		trees := [2]fstest.Tree{overlay, sample(t)}
		var contexts [2]*vfs.Context
		for i, tree := range trees {
			contexts[i] = vfs.NewContext(vfs.New().NewRoot(tree.FS, vfs.MountOptions{}))
		}
		for step := range 40 {
			operation := rapid.SampledFrom([]string{"mkdir", "rmdir", "unlink", "link", "rename", "exchange", "append", "overwrite"}).Draw(r, "operation")
			from, to := paths.Draw(r, "from"), paths.Draw(r, "to")
			var results [2]string
			for i, ctx := range contexts {
				err := apply(ctx, operation, from, to, fmt.Sprint(step))
				results[i] = fmt.Sprintln(err) + describe(trees[i], ".")
			}
			if results[0] != results[1] {
				r.Fatalf("overlay: %s\ntmpfs: %s", results[0], results[1])
			}
		}
	})
}

func apply(ctx *vfs.Context, operation string, from, to vfs.Path, data string) error {
	switch operation {
	case "mkdir":
		_, err := ctx.Create(caller, from, fstest.Spec(unix.S_IFDIR|0o755))
		return err
	case "rmdir":
		return ctx.Rmdir(caller, from)
	case "unlink":
		return ctx.Unlink(caller, from)
	case "link":
		target, err := ctx.Resolve(caller, from)
		if err != nil {
			return err
		}
		return ctx.Link(caller, target, to)
	case "rename":
		return ctx.Rename(caller, from, to, 0)
	case "exchange":
		return ctx.Rename(caller, from, to, unix.RENAME_EXCHANGE)
	}
	flags := map[string]vfs.OpenFlags{"append": unix.O_APPEND, "overwrite": unix.O_TRUNC}[operation]
	file, err := ctx.Open(caller, from, flags|unix.O_CREAT|unix.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	defer file.Release()
	_, err = file.Write(caller, []byte(data))
	return err
}
