package ledger

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

func fileOf(t testing.TB, contents []byte) int {
	fd, err := unix.MemfdCreate("ledger", unix.MFD_CLOEXEC)
	if err == nil {
		t.Cleanup(func() { unix.Close(fd) })
		_, err = unix.Write(fd, contents)
	}
	if err != nil {
		t.Fatal(err)
	}
	return fd
}

func spell(t *Tree) (lines []string) {
	for path, n := range t.Root.Walk("") {
		lines = append(lines, fmt.Sprint(path, " ", n.ID, n.Attr, n.Target, n.OnHost, n.Links()))
	}
	bases := maps.Collect(t.Bases())
	for _, path := range slices.Sorted(maps.Keys(bases)) {
		lines = append(lines, fmt.Sprint("was ", path, bases[path]))
	}
	return lines
}

func history() []Record {
	dir, file, when := Attr{Mode: unix.S_IFDIR | 0o755}, Attr{Mode: unix.S_IFREG | 0o644}, unix.Timespec{Sec: -5, Nsec: 6}
	return []Record{
		{Op: Add, Node: 2, At: Place{Root, "d"}, Attr: dir, OnHost: true, Base: Base{Mode: dir.Mode}},
		{Op: Add, Node: 3, At: Place{2, "f"}, Attr: file, OnHost: true, Base: Base{Mode: file.Mode, Size: 3, Content: "\xff"}},
		{Op: Copied, Node: 3},
		{Op: Link, Node: 3, At: Place{Root, "g"}, Time: when},
		{Op: Rename, At: Place{Root, "d"}, To: Place{Root, "e"}, Time: when},
		{Op: Add, Node: 4, At: Place{2, "l"}, Attr: Attr{Mode: unix.S_IFLNK | 0o777}, Target: "../x", Time: when},
		{Op: Exchange, At: Place{2, "l"}, To: Place{Root, "g"}, Time: when},
		{Op: SetAttr, Node: 3, Attr: Attr{Mode: unix.S_IFREG | 0o4755}},
		{Op: Remove, At: Place{2, "f"}, Time: when},
	}
}

func TestALedgerCutAnywhereHasItsWholeRecords(t *testing.T) {
	var whole []byte
	tree := NewTree()
	for _, r := range history() {
		start, want := len(whole), spell(tree)
		whole = r.Frame(whole)
		for cut := start; cut < len(whole); cut++ {
			fd := fileOf(t, whole[:cut])
			log, err := Read(fd)
			if diff := cmp.Diff(want, spell(log.Tree)); err != nil || log.End != int64(start) || diff != "" {
				t.Fatalf("cut at %d: ends at %d, want %d: %v\n%s", cut, log.End, start, err, diff)
			}
			w, err := NewWriter(fd, log.End)
			if err == nil {
				err = w.Append(&r)
			}
			if log, _ = Read(fd); err != nil || log.End != int64(len(whole)) {
				t.Fatalf("continued from %d: ends at %d, want %d: %v", cut, log.End, len(whole), err)
			}
		}
		if err := tree.Check(&r); err != nil {
			t.Fatal(r, err)
		}
		tree.Apply(&r)
	}
	if log, err := Read(fileOf(t, append(whole, make([]byte, 5000)...))); err != nil || log.Count != len(history()) {
		t.Errorf("with zeros at the end: %d records, %v", log.Count, err)
	}
	whole[frameSize+1] ^= 1
	if _, err := Read(fileOf(t, whole)); err == nil || !strings.Contains(err.Error(), "damaged at byte 0") {
		t.Errorf("with a flipped bit: %v", err)
	}
}

func TestImpossibleRecordsAreRefused(t *testing.T) {
	tree := NewTree()
	for _, r := range history()[:2] {
		tree.Apply(&r)
	}
	add := func(dir ID, name string) Record {
		return Record{Op: Add, Node: 9, At: Place{dir, name}, Attr: Attr{Mode: unix.S_IFREG}}
	}
	for _, c := range []struct {
		r    Record
		want unix.Errno
	}{
		{add(Root, ".."), unix.EINVAL},
		{add(Root, "a/b"), unix.EINVAL},
		{add(Root, ""), unix.EINVAL},
		{add(Root, "d"), unix.EEXIST},
		{add(3, "x"), unix.ENOTDIR},
		{add(8, "x"), unix.ENOENT},
		{Record{Op: Cover, At: Place{Name: "../x"}, Base: Base{Mode: unix.S_IFREG}}, unix.EINVAL},
		{Record{Op: Cover, At: Place{Name: "/x"}, Base: Base{Mode: unix.S_IFREG}}, unix.EINVAL},
		{Record{Op: Link, Node: 2, At: Place{2, "loop"}}, unix.EPERM},
		{Record{Op: Link, Node: Root, At: Place{2, "loop"}}, unix.EPERM},
		{Record{Op: Rename, At: Place{Root, "d"}, To: Place{2, "loop"}}, unix.EINVAL},
		{Record{Op: Rename, At: Place{Root, "d"}, To: Place{Root, "e"}}, unix.EBUSY},
		{Record{Op: Remove, At: Place{Root, "d"}}, unix.ENOTEMPTY},
		{Record{Op: SetAttr, Node: 2, Attr: Attr{Mode: unix.S_IFLNK}}, unix.EINVAL},
		{Record{Op: 99}, unix.EINVAL},
	} {
		if err := tree.Check(&c.r); err != c.want {
			t.Errorf("%+v: %v, want %v", c.r, err, c.want)
		}
	}
}

// FuzzRecords tries records as a Sentry could ask for them. Whichever are accepted must
// leave only paths within the folder, and a tree that survives being rewritten.
func FuzzRecords(f *testing.F) {
	var seed []byte
	for _, r := range history() {
		body := r.Append(nil)
		seed = append(append(seed, byte(len(body))), body...)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, input []byte) {
		tree := NewTree()
		for len(input) > 0 && int(input[0]) < len(input) {
			var r Record
			if r.Parse(input[1:1+int(input[0])]) == nil && tree.Check(&r) == nil {
				tree.Apply(&r)
			}
			input = input[1+int(input[0]):]
		}
		for path := range tree.Root.Walk("") {
			if path != "" && (!filepath.IsLocal(path) || filepath.Clean(path) != path) {
				t.Fatalf("the tree has %q", path)
			}
		}
		var rewritten []byte
		for r := range tree.Records() {
			rewritten = r.Frame(rewritten)
		}
		log, err := Read(fileOf(t, rewritten))
		if diff := cmp.Diff(spell(tree), spell(log.Tree)); err != nil || diff != "" {
			t.Fatalf("rewritten: %v\n%s", err, diff)
		}
	})
}

func TestLocksEndWithTheirFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), LockName)
	open := func() *os.File {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { f.Close() })
		return f
	}
	first, second := open(), int(open().Fd())
	if err := UserLock.Try(int(first.Fd())); err != nil || !UserLock.Taken(second) || UserLock.Share(second) != unix.EAGAIN || WriterLock.Taken(second) {
		t.Fatal("the lock does not exclude just its own kind: ", err)
	}
	if first.Close(); UserLock.Try(second) != nil {
		t.Error("the lock outlived its file")
	}
}
