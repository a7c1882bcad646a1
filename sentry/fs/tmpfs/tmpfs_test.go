package tmpfs

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/fstest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

var caller fstest.Caller

func newFS(t *testing.T, descriptors int, options Options) *Filesystem {
	store, err := NewStore(descriptors, fstest.ReopenReadOnly)
	if err != nil {
		t.Fatal(err)
	}
	options.Store, options.Mode = store, 0o777
	return New(vfs.New(), options)
}

func TestFilesystem(t *testing.T) {
	fstest.Run(t, func(t *testing.T) vfs.Filesystem { return newFS(t, 100, Options{}) })
}

// onBothStores runs a test with a file on the heap, and with one in a memfd.
func onBothStores(t *testing.T, options Options, test func(fstest.Tree, *Filesystem, vfs.Inode, *File)) {
	for name, descriptors := range map[string]int{"heap": 0, "memfd": 100} {
		t.Run(name, func(t *testing.T) {
			fs := newFS(t, descriptors, options)
			tree := fstest.Tree{T: t, FS: fs}
			inode := tree.WriteFile("file", "")
			file := tree.Open(inode, unix.O_RDWR).(*File)
			if descriptors > 0 {
				_, err := file.Backing(caller, true)
				tree.Must(err)
			}
			test(tree, fs, inode, file)
		})
	}
}

func TestFullFilesystem(t *testing.T) {
	onBothStores(t, Options{Size: 10 * pageSize}, func(t fstest.Tree, fs *Filesystem, _ vfs.Inode, file *File) {
		t.Must(file.Allocate(caller, 0, 100*pageSize, 2*pageSize))
		n, err := file.WriteAt(caller, make([]byte, 20*pageSize), 1)
		t.Must(err)
		fstest.Equal(t, "a short write", n, 8*pageSize-1)
		_, err = file.WriteAt(caller, []byte("x"), 8*pageSize)
		t.Fails(err, unix.ENOSPC)
		t.Fails(file.Allocate(caller, 0, 50*pageSize, 1), unix.ENOSPC)

		// What has been written or allocated needs no more room.
		t.Write(file, 0, strings.Repeat("y", 8*pageSize))
		t.Write(file, 100*pageSize, strings.Repeat("z", 2*pageSize))
		t.Must(file.Allocate(caller, 0, 0, 8*pageSize))

		t.Must(t.Remove("file"))
		fstest.Equal(t, "free pages while it is open", fs.pages.free(), 0)
		file.Close()
		fstest.Equal(t, "free pages", fs.pages.free(), 10)
		fstest.Equal(t, "descriptors", fs.store.descriptors.used.Load(), 0)
	})
}

func TestDataMatchesAModel(t *testing.T) {
	const span = 6 * pageSize
	onBothStores(t, Options{}, func(tree fstest.Tree, fs *Filesystem, inode vfs.Inode, file *File) {
		rapid.Check(tree.T, func(t *rapid.T) {
			tree.Truncate(inode, 0)
			var model []byte
			grow := func(size int) { model = append(model, make([]byte, max(size-len(model), 0))...) }
			position := rapid.Custom(func(t *rapid.T) int {
				return max(rapid.IntRange(0, span/pageSize).Draw(t, "page")*pageSize+rapid.IntRange(-3, 3).Draw(t, "skew"), 0)
			})
			for step := range rapid.IntRange(1, 20).Draw(t, "steps") {
				start, length := position.Draw(t, "start"), position.Draw(t, "length")/2+1
				switch rapid.SampledFrom([]string{"write", "truncate", "punch", "allocate"}).Draw(t, "operation") {
				case "write":
					data := bytes.Repeat([]byte{byte(step + 1)}, length)
					tree.Write(file, int64(start), string(data))
					grow(start + length)
					copy(model[start:], data)
				case "truncate":
					tree.Truncate(inode, int64(start))
					grow(start)
					model = model[:start]
				case "punch":
					tree.Must(file.Allocate(caller, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(start), int64(length)))
					clear(model[min(start, len(model)):min(start+length, len(model))])
				case "allocate":
					tree.Must(file.Allocate(caller, 0, int64(start), int64(length)))
					grow(start + length)
				}
				if tree.Read(file, 0, 2*span) != string(model) {
					t.Fatalf("the file differs from the model after step %d", step)
				}
				if blocks := tree.Stat(inode).Blocks; blocks*512 != fs.pages.used.Load()*pageSize || blocks*512 > pagesIn(int64(len(model)))*pageSize {
					t.Fatalf("%d bytes take %d blocks and %d pages of the quota", len(model), blocks, fs.pages.used.Load())
				}
			}
		})
	})
}

func TestLargestOffset(t *testing.T) {
	const largest = 1<<63 - 1
	onBothStores(t, Options{}, func(t fstest.Tree, _ *Filesystem, inode vfs.Inode, file *File) {
		t.Write(file, largest-2*pageSize, "x")
		t.Truncate(inode, largest)
		fstest.Equal(t, "data", t.Read(file, largest-2*pageSize, 2), "x\x00")
		_, _, err := file.Append(caller, []byte("y"))
		t.Fails(err, unix.EFBIG)
		t.Fails(file.Allocate(caller, 0, 0, largest/2), unix.ENOSPC)
		t.Truncate(inode, 0)
		fstest.Equal(t, "blocks", t.Stat(inode).Blocks, 0)
	})
}

func TestInodeLimit(t *testing.T) {
	fs := newFS(t, 0, Options{Inodes: 3})
	tree := fstest.Tree{T: t, FS: fs}
	file := tree.WriteFile("a", "")
	tree.Link("a", "b")
	_, err := fs.Root().Create(caller, "c", fstest.Spec(unix.S_IFDIR))
	tree.Fails(err, unix.ENOSPC)
	tree.Fails(fs.Root().Link(caller, "c", file), unix.ENOSPC)
	tree.Fails(file.(vfs.Xattrs).SetXattr(caller, "user.a", nil, 0), unix.ENOSPC)
	tree.Must(tree.Remove("b"))
	tree.Must(file.(vfs.Xattrs).SetXattr(caller, "user.a", nil, 0))
	tree.Must(tree.Remove("a"))
	fstest.Equal(tree, "what is left in use", fs.inodes.used.Load(), inodeCost)
}

func TestDescriptorBudget(t *testing.T) {
	fs := newFS(t, 4, Options{})
	tree := fstest.Tree{T: t, FS: fs}
	large := strings.Repeat("x", 2*heapLimit*pageSize)
	for i := range 5 {
		tree.WriteFile(fmt.Sprint("large", i), large)
	}
	fstest.Equal(tree, "descriptors of large files", fs.store.descriptors.used.Load(), 2)
	fstest.Equal(tree, "a large file on the heap is whole", tree.ReadFile("large4") == large, true)

	var files []fstest.File
	for _, name := range []string{"a", "b", "c"} {
		files = append(files, tree.Open(tree.WriteFile(name, name), unix.O_RDWR))
	}
	page, err := tree.Map(files[0], unix.PROT_WRITE)
	tree.Must(err)
	page[0] = 'A'
	_, err = files[1].Backing(caller, true)
	tree.Must(err)
	_, err = files[2].Backing(caller, true)
	tree.Fails(err, unix.ENOMEM)

	// The first file gives up its memfd, and a mapping that was kept reaches nothing.
	files[0].Close()
	_, err = files[2].Backing(caller, true)
	tree.Must(err)
	page[0] = '!'
	fstest.Equal(tree, "contents", tree.ReadFile("a")+tree.ReadFile("c"), "Ac")
}

func TestOpenNeverSeesAFreedFile(t *testing.T) {
	v, fs := vfs.New(), newFS(t, 0, Options{})
	tree, ctx := fstest.Tree{T: t, FS: fs}, vfs.NewContext(v.NewRoot(fs, vfs.MountOptions{}))
	tree.WriteFile("file", "data")
	done := make(chan error)
	go func() {
		var err error
		for i := 0; i < 5000 && err == nil; i++ {
			var f *vfs.File
			if f, err = ctx.Open(caller, vfs.Path{Name: "next"}, unix.O_CREAT|unix.O_WRONLY, 0o644); err == nil {
				_, _ = f.Write(caller, []byte("data"))
				f.Release()
				err = ctx.Rename(caller, vfs.Path{Name: "next"}, vfs.Path{Name: "file"}, 0)
			}
		}
		done <- err
	}()
	for buffer := make([]byte, 8); ; {
		select {
		case err := <-done:
			tree.Must(err)
			return
		default:
		}
		f, err := ctx.Open(caller, vfs.Path{Name: "file"}, unix.O_RDONLY, 0)
		tree.Must(err)
		n, err := f.Read(caller, buffer)
		tree.Must(err)
		fstest.Equal(tree, "contents", string(buffer[:n]), "data")
		f.Release()
	}
}
