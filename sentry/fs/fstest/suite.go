package fstest

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Run tests a filesystem. newFS returns an empty one that Caller may write.
// The cases for optional interfaces skip where those are absent.
// unsupported names the cases of features that it refuses.
func Run(t *testing.T, newFS func(t *testing.T) vfs.Filesystem, unsupported ...string) {
	for _, c := range []struct {
		name string
		run  func(Tree)
	}{
		{"a new file has its attributes", testCreate},
		{"attributes change", testSetStat},
		{"data reads back", testData},
		{"truncation zeroes", testTruncate},
		{"appends go to the end", testAppend},
		{"hard links share a file", testLinks},
		{"an unlinked file stays open", testUnlinked},
		{"only an empty directory goes", testRemoveDirectory},
		{"files are renamed", testRenameFile},
		{"directories are renamed", testRenameDirectory},
		{"names are exchanged", testExchange},
		{"mappings and writes agree", testMapping},
		{"holes are made and found", testHoles},
		{"a temporary file can be linked", testTemp},
		{"extended attributes", testXattrs},
	} {
		if !slices.Contains(unsupported, c.name) {
			t.Run(c.name, func(t *testing.T) { c.run(Tree{t, newFS(t)}) })
		}
	}
}

func testCreate(t Tree) {
	Equal(t, "an empty root", t.Names("."), "")
	root := t.Stat(t.Inode("."))
	link := Spec(unix.S_IFLNK | 0o777)
	link.Target = "some/where"
	inos := map[uint64]bool{root.Ino: true}
	for name, spec := range map[string]vfs.NewNode{
		"file": Spec(unix.S_IFREG | 0o640), "dir": Spec(unix.S_IFDIR | 0o710), "fifo": Spec(unix.S_IFIFO | 0o600), "link": link,
	} {
		inode := t.Create(name, spec)
		if t.Inode(name) != inode {
			t.Errorf("%s: Lookup and Create gave different inodes", name)
		}
		stat := t.Stat(inode)
		Equal(t, name, inode.Access(), vfs.Access{Mode: spec.Mode, UID: spec.UID, GID: spec.GID})
		Equal(t, name+"'s device", stat.Dev, root.Dev)
		inos[stat.Ino] = true
	}
	Equal(t, "distinct inode numbers", len(inos), 5)
	Equal(t, "names", t.Names("."), "dir fifo file link")
	target, err := t.Inode("link").(vfs.Symlink).Readlink(Caller{})
	t.Must(err)
	Equal(t, "target", target, link.Target)
	Equal(t, "a symlink's size", t.Stat(t.Inode("link")).Size, int64(len(target)))
	statfs, err := t.FS.StatFS(Caller{})
	t.Must(err)
	Equal(t, "longest name", statfs.Namelen, 255)
}

func testSetStat(t Tree) {
	for _, inode := range []vfs.Inode{t.WriteFile("file", "x"), t.Mkdir("dir")} {
		atime, mtime := vfs.Time{Sec: 1000, Nsec: 1}, vfs.Time{Sec: 2000, Nsec: 2}
		t.Must(inode.SetStat(Caller{}, vfs.Change{Mask: vfs.ChangeMode | vfs.ChangeAtime | vfs.ChangeMtime, Mode: 0o751, Atime: atime, Mtime: mtime}))
		stat := t.Stat(inode)
		Equal(t, "permissions", stat.Mode.Permissions(), 0o751)
		Equal(t, "times", [2]vfs.Time{stat.Atime, stat.Mtime}, [2]vfs.Time{atime, mtime})
		t.Must(inode.SetStat(Caller{}, vfs.Change{Mask: vfs.ChangeAtime, Atime: vfs.Time{Nsec: unix.UTIME_NOW}}))
		stat = t.Stat(inode)
		Equal(t, "atime is recent", stat.Atime.Sec > 2000, true)
		Equal(t, "mtime", stat.Mtime, mtime)
	}
	file := t.Open(t.Inode("file"), unix.O_WRONLY)
	defer file.Close()
	t.Write(file, 0, "y")
	t.WriteFile("dir/child", "")
	for _, name := range []string{"file", "dir"} {
		Equal(t, name+" was modified recently", t.Stat(t.Inode(name)).Mtime.Sec > 2000, true)
	}
}

func testData(t Tree) {
	inode := t.WriteFile("file", "hello")
	file := t.Open(inode, unix.O_RDWR)
	defer file.Close()
	t.Write(file, 4094, "across")
	Equal(t, "start", t.Read(file, 3, 4), "lo\x00\x00")
	Equal(t, "end", t.Read(file, 4093, 100), "\x00across")
	Equal(t, "past the end", t.Read(file, 5000, 1), "")
	large := strings.Repeat("0123456789", 100_000)
	t.Write(file, 4100, large)
	Equal(t, "size", t.Stat(inode).Size, int64(4100+len(large)))
	Equal(t, "all is intact", t.ReadFile("file") == "hello"+strings.Repeat("\x00", 4089)+"across"+large, true)
}

func testTruncate(t Tree) {
	inode := t.WriteFile("file", strings.Repeat("x", 10000))
	t.Truncate(inode, 2)
	t.Truncate(inode, 5000)
	Equal(t, "contents", t.ReadFile("file"), "xx"+strings.Repeat("\x00", 4998))
}

func testAppend(t Tree) {
	inode := t.WriteFile("file", "a")
	one, two := t.Open(inode, unix.O_WRONLY|unix.O_APPEND), t.Open(inode, unix.O_WRONLY|unix.O_APPEND)
	defer one.Close()
	defer two.Close()
	for i, file := range []File{one, two, one} {
		n, end, err := file.Append(Caller{}, []byte{'b' + byte(i)})
		t.Must(err)
		Equal(t, "count and offset", [2]int64{int64(n), end}, [2]int64{1, int64(i + 2)})
	}
	Equal(t, "contents", t.ReadFile("file"), "abcd")
}

func testLinks(t Tree) {
	inode := t.WriteFile("a", "data")
	t.Mkdir("dir")
	t.Link("a", "dir/b")
	Equal(t, "one inode", t.Inode("dir/b") == inode, true)
	Equal(t, "links", t.Stat(inode).Nlink, 2)
	t.Must(t.Remove("a"))
	t.Absent("a")
	Equal(t, "links", t.Stat(inode).Nlink, 1)
	Equal(t, "contents", t.ReadFile("dir/b"), "data")
}

func testUnlinked(t Tree) {
	inode := t.WriteFile("file", "old")
	file := t.Open(inode, unix.O_RDWR)
	defer file.Close()
	t.Must(t.Remove("file"))
	t.WriteFile("file", "new")
	t.Write(file, 3, "er!")
	t.Truncate(inode, 5)
	Equal(t, "the old file", t.Read(file, 0, 10), "older")
	Equal(t, "its links", t.Stat(inode).Nlink, 0)
	Equal(t, "the new file", t.ReadFile("file"), "new")
}

func testRemoveDirectory(t Tree) {
	t.Mkdir("dir")
	t.WriteFile("dir/file", "")
	t.Fails(t.Remove("dir"), unix.ENOTEMPTY)
	t.Must(t.Remove("dir/file"))
	t.Must(t.Remove("dir"))
	t.Absent("dir")
	Equal(t, "names", t.Names("."), "")
}

func testRenameFile(t Tree) {
	moved := t.WriteFile("a", "A")
	t.Mkdir("dir")
	replaced := t.WriteFile("dir/b", "B")
	file := t.Open(replaced, unix.O_RDONLY)
	defer file.Close()
	t.Must(t.Rename("a", "c", false))
	t.Must(t.Rename("c", "dir/b", false))
	Equal(t, "names", t.Names(".")+" / "+t.Names("dir"), "dir / b")
	Equal(t, "the inode moved", t.Inode("dir/b") == moved, true)
	Equal(t, "contents", t.ReadFile("dir/b"), "A")
	Equal(t, "the replaced file", t.Read(file, 0, 10), "B")
	Equal(t, "its links", t.Stat(replaced).Nlink, 0)
}

func testRenameDirectory(t Tree) {
	for _, name := range []string{"a", "a/sub", "b", "b/empty"} {
		t.Mkdir(name)
	}
	sub := t.Dir("a/sub")
	t.WriteFile("a/sub/file", "data")
	t.Fails(t.Rename("a", "b", false), unix.ENOTEMPTY)
	links := t.Stat(t.Inode(".")).Nlink
	t.Must(t.Rename("a", "b/empty", false))
	t.Absent("a")
	Equal(t, "contents", t.ReadFile("b/empty/sub/file"), "data")
	if links > 1 { // some host filesystems do not count a directory's links
		Equal(t, "the root's links", t.Stat(t.Inode(".")).Nlink, links-1)
		Equal(t, "the new parent's links", t.Stat(t.Inode("b")).Nlink, 3)
	}
	_, err := sub.Create(Caller{}, "later", Spec(unix.S_IFREG|0o644))
	t.Must(err)
	Equal(t, "names in a directory held across the move", t.Names("b/empty/sub"), "file later")
}

func testExchange(t Tree) {
	t.WriteFile("a", "A")
	t.Mkdir("dir")
	t.Mkdir("dir/b")
	t.WriteFile("dir/b/inner", "B")
	t.Must(t.Rename("a", "dir/b", true))
	Equal(t, "contents", t.ReadFile("dir/b")+t.ReadFile("a/inner"), "AB")
}

func testMapping(t Tree) {
	inode := t.WriteFile("file", "abc")
	writer, reader := t.Open(inode, unix.O_RDWR), t.Open(inode, unix.O_RDONLY)
	defer writer.Close()
	defer reader.Close()
	_, err := t.Map(reader, unix.PROT_WRITE)
	t.Fails(err, unix.EACCES)
	view, err := t.Map(reader, unix.PROT_READ)
	t.Must(err)
	page, err := t.Map(writer, unix.PROT_READ|unix.PROT_WRITE)
	t.Must(err)
	page[0] = 'A'
	t.Write(writer, 1, "B")
	Equal(t, "mapped", string(view[:4]), "ABc\x00")
	Equal(t, "read", t.Read(reader, 0, 10), "ABc")
}

func testHoles(t Tree) {
	const mib = 1 << 20
	inode := t.WriteFile("file", "")
	file := t.Open(inode, unix.O_RDWR)
	defer file.Close()
	allocator, canAllocate := file.(vfs.Allocator)
	seeker, canSeek := file.(vfs.Seeker)
	if !canAllocate || !canSeek {
		t.Skip("no fallocate or SEEK_HOLE")
	}
	t.Write(file, mib, strings.Repeat("x", 64<<10))
	t.Truncate(inode, 4*mib)
	Equal(t, "the file is sparse", t.Stat(inode).Blocks < mib/512, true)
	seek := func(offset int64, whence vfs.Whence) int64 {
		result, err := seeker.SeekTo(Caller{}, 0, offset, whence)
		t.Must(err)
		return result
	}
	Equal(t, "data", seek(0, unix.SEEK_DATA), mib)
	Equal(t, "hole", seek(mib, unix.SEEK_HOLE), mib+64<<10)
	_, err := seeker.SeekTo(Caller{}, 0, 2*mib, unix.SEEK_DATA)
	t.Fails(err, unix.ENXIO)
	t.Must(allocator.Allocate(Caller{}, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, mib+1, 2))
	Equal(t, "punched", t.Read(file, mib, 4), "x\x00\x00x")
	t.Must(allocator.Allocate(Caller{}, unix.FALLOC_FL_KEEP_SIZE, 4*mib, 100))
	Equal(t, "size", t.Stat(inode).Size, 4*mib)
	t.Must(allocator.Allocate(Caller{}, 0, 4*mib, mib))
	Equal(t, "size", seek(0, unix.SEEK_END), 5*mib)
	Equal(t, "space was allocated", t.Stat(inode).Blocks > mib/512, true)
}

func testTemp(t Tree) {
	creator, ok := t.Dir(".").(vfs.TempCreator)
	if !ok {
		t.Skip("no O_TMPFILE")
	}
	spec := Spec(unix.S_IFREG | 0o600)
	spec.Opening = true
	inode, err := creator.CreateTemp(Caller{}, spec)
	t.Must(err)
	file := t.Open(inode, unix.O_RDWR)
	t.Write(file, 0, "data")
	Equal(t, "names", t.Names("."), "")
	Equal(t, "links", t.Stat(inode).Nlink, 0)
	t.Must(t.Dir(".").Link(Caller{}, "file", inode))
	file.Close()
	Equal(t, "links", t.Stat(inode).Nlink, 1)
	Equal(t, "contents", t.ReadFile("file"), "data")
}

func testXattrs(t Tree) {
	x, ok := t.WriteFile("file", "").(vfs.Xattrs)
	if !ok {
		t.Skip("no extended attributes")
	}
	t.Fails(x.SetXattr(Caller{}, "user.a", []byte("1"), unix.XATTR_REPLACE), unix.ENODATA)
	t.Must(x.SetXattr(Caller{}, "user.a", []byte("1"), unix.XATTR_CREATE))
	t.Fails(x.SetXattr(Caller{}, "user.a", []byte("2"), unix.XATTR_CREATE), unix.EEXIST)
	t.Must(x.SetXattr(Caller{}, "user.a", []byte("3"), 0))
	value, err := x.GetXattr(Caller{}, "user.a")
	t.Must(err)
	Equal(t, "value", string(value), "3")
	names, err := x.ListXattrs(Caller{})
	t.Must(err)
	Equal(t, "listed", slices.Contains(names, "user.a"), true)
	t.Must(x.RemoveXattr(Caller{}, "user.a"))
	_, err = x.GetXattr(Caller{}, "user.a")
	t.Fails(err, unix.ENODATA)
	t.Fails(x.RemoveXattr(Caller{}, "user.a"), unix.ENODATA)
}
