package textfs

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// opener returns a function that opens a file of so many mebibytes.
func opener(t *testing.T, mebibytes int) (*filesystem, func() *openFile) {
	line := strings.Repeat("x", 1<<20)
	fs := New(vfs.New(), "test", 0, DirOf("", Report("file", func(out *Text) {
		for range mebibytes {
			out.Printf("%s", line)
		}
	}))).(*filesystem)
	inode, err := fs.Root().Lookup(nil, "file")
	if err != nil {
		t.Fatal(err)
	}
	return fs, func() *openFile {
		ops, err := inode.Open(nil, unix.O_RDONLY)
		if err != nil {
			t.Fatal(err)
		}
		return ops.(*openFile)
	}
}

func TestOpenFilesHoldBoundedText(t *testing.T) {
	fs, open := opener(t, 4)
	var files []*openFile
	held := 0
	for range 20 {
		f := open()
		for _, offset := range []int64{0, 4<<20 - 1} {
			if n, err := f.ReadAt(nil, make([]byte, 1), offset); n != 1 || err != nil {
				t.Fatalf("read at %d: %d, %v", offset, n, err)
			}
		}
		files, held = append(files, f), held+cap(f.text)
	}
	if held == 0 || held > maxKept {
		t.Errorf("the files hold %d bytes", held)
	}
	for _, f := range files {
		f.Close()
	}
	if kept := fs.kept.Load(); kept != 0 {
		t.Errorf("%d bytes still count once all are closed", kept)
	}
}

func TestOverlongTextIsAnError(t *testing.T) {
	_, open := opener(t, 1<<20)
	if _, err := open().ReadAt(nil, make([]byte, 1), 0); err != unix.ENOMEM {
		t.Errorf("got %v, want ENOMEM", err)
	}
}

func TestFilesystemsShareTheBoundOnText(t *testing.T) {
	v := vfs.New()
	first, second := New(v, "test", 0, DirOf("")).(*filesystem), New(v, "test", 0, DirOf("")).(*filesystem)
	a, b := &openFile{inode: &inode{fs: first}}, &openFile{inode: &inode{fs: second}}
	a.keep(make([]byte, maxKept))
	if b.keep(make([]byte, 1)); a.text == nil || b.text != nil {
		t.Errorf("they keep %d and %d bytes, want %d and 0", len(a.text), len(b.text), maxKept)
	}
}
