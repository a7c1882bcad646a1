// Package fstest is the one test that every writable filesystem passes, and
// helpers for a filesystem's own tests. It is not an API.
//
// It drives the inode interfaces as the VFS does, so it asks only for what the
// VFS would allow.
package fstest

import (
	"errors"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Caller is a vfs.Caller with the test's own user and no memory.
type Caller struct{}

// CopyIn implements guest.Memory.
func (Caller) CopyIn(guest.Addr, []byte) (int, error) { return 0, unix.EFAULT }

// CopyOut implements guest.Memory.
func (Caller) CopyOut(guest.Addr, []byte) (int, error) { return 0, unix.EFAULT }

// Credentials implements vfs.Caller.
func (Caller) Credentials() *auth.Credentials {
	return auth.New(auth.UID(os.Geteuid()), auth.GID(os.Getegid()))
}

// Block implements vfs.Caller. Nothing that a filesystem does may wait.
func (Caller) Block(time.Time) error { return vfs.ErrRestartSys }

// Wake implements vfs.Caller.
func (Caller) Wake() {}

// ReopenReadOnly does for a test what the gofer does for the Sentry.
func ReopenReadOnly(fd platform.HostFD) (platform.HostFD, error) {
	reopened, err := unix.Open("/proc/self/fd/"+strconv.Itoa(int(fd)), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return platform.HostFD(reopened), err
}

// A Tree is a filesystem under test. Its paths are relative to the root and
// have no symlinks on the way. A method with no error result fails the test.
type Tree struct {
	*testing.T
	FS vfs.Filesystem
}

// Must fails the test on an error.
func (t Tree) Must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Fails requires a particular error.
func (t Tree) Fails(err error, want unix.Errno) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// Equal requires that two values are equal.
func Equal[T comparable](t Tree, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s = %#v, want %#v", what, got, want)
	}
}

// Find walks a path.
func (t Tree) Find(name string) (vfs.Inode, error) {
	if refresher, ok := t.FS.(vfs.Refresher); ok {
		refresher.Refresh()
	}
	var at vfs.Inode = t.FS.Root()
	for part := range strings.SplitSeq(name, "/") {
		if part == "." {
			continue
		}
		dir, ok := at.(vfs.Directory)
		if !ok {
			return nil, unix.ENOTDIR
		}
		var err error
		if at, err = dir.Lookup(Caller{}, part); err != nil {
			return nil, err
		}
	}
	return at, nil
}

// Inode returns what is at a path.
func (t Tree) Inode(name string) vfs.Inode {
	t.Helper()
	inode, err := t.Find(name)
	if err != nil {
		t.Fatalf("look up %s: %v", name, err)
	}
	return inode
}

// Dir returns the directory at a path.
func (t Tree) Dir(name string) vfs.Directory {
	t.Helper()
	dir, ok := t.Inode(name).(vfs.Directory)
	if !ok {
		t.Fatalf("%s is not a directory", name)
	}
	return dir
}

// Absent requires that nothing is at a path.
func (t Tree) Absent(name string) {
	t.Helper()
	_, err := t.Find(name)
	t.Fails(err, unix.ENOENT)
}

// Spec describes a new file that belongs to Caller.
func Spec(mode vfs.Mode) vfs.NewNode {
	creds := Caller{}.Credentials()
	return vfs.NewNode{Mode: mode, UID: creds.FSUID, GID: creds.FSGID}
}

// Create makes a file of any type.
func (t Tree) Create(name string, spec vfs.NewNode) vfs.Inode {
	t.Helper()
	t.Absent(name)
	inode, err := t.Dir(path.Dir(name)).Create(Caller{}, path.Base(name), spec)
	t.Must(err)
	return inode
}

// Mkdir makes a directory.
func (t Tree) Mkdir(name string) vfs.Inode {
	t.Helper()
	return t.Create(name, Spec(unix.S_IFDIR|0o755))
}

// WriteFile makes a regular file.
func (t Tree) WriteFile(name, data string) vfs.Inode {
	t.Helper()
	inode := t.Create(name, Spec(unix.S_IFREG|0o644))
	file := t.Open(inode, unix.O_WRONLY)
	defer file.Close()
	t.Write(file, 0, data)
	return inode
}

// Link gives a file another name.
func (t Tree) Link(from, to string) {
	t.Helper()
	t.Absent(to)
	t.Must(t.Dir(path.Dir(to)).Link(Caller{}, path.Base(to), t.Inode(from)))
}

// Remove unlinks a file or removes a directory.
func (t Tree) Remove(name string) error {
	t.Helper()
	return t.Dir(path.Dir(name)).Remove(Caller{}, path.Base(name), t.Inode(name))
}

// Rename moves a file, or exchanges two.
func (t Tree) Rename(from, to string, exchange bool) error {
	t.Helper()
	replaced, _ := t.Find(to)
	return t.Dir(path.Dir(from)).Rename(Caller{}, vfs.Rename{
		OldName: path.Base(from), Moved: t.Inode(from),
		NewDir: t.Dir(path.Dir(to)), NewName: path.Base(to), Replaced: replaced, Exchange: exchange,
	})
}

// Names lists a directory, sorted and joined by spaces. It checks each entry
// against the file's own attributes.
func (t Tree) Names(name string) string {
	t.Helper()
	entries, err := t.Dir(name).List(Caller{})
	t.Must(err)
	var names []string
	for _, entry := range entries {
		stat := t.Stat(t.Inode(path.Join(name, entry.Name)))
		Equal(t, "listed entry", entry, vfs.DirEntry{Name: entry.Name, Ino: stat.Ino, Type: stat.Mode.Type()})
		names = append(names, entry.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// Stat returns a file's attributes. It checks that Access agrees.
func (t Tree) Stat(inode vfs.Inode) vfs.Stat {
	t.Helper()
	stat, err := inode.Stat(Caller{})
	t.Must(err)
	Equal(t, "Access", inode.Access(), vfs.Access{Mode: stat.Mode, UID: stat.UID, GID: stat.GID})
	return stat
}

// Truncate sets a file's size.
func (t Tree) Truncate(inode vfs.Inode, size int64) {
	t.Helper()
	t.Must(inode.SetStat(Caller{}, vfs.Change{Mask: vfs.ChangeSize, Size: size}))
}

// A File is an open regular file.
type File interface {
	vfs.FileOps
	vfs.RandomAccess
	vfs.Appender
	vfs.Mappable
}

// Open opens a regular file.
func (t Tree) Open(inode vfs.Inode, flags vfs.OpenFlags) File {
	t.Helper()
	ops, err := inode.Open(Caller{}, flags)
	t.Must(err)
	file, ok := ops.(File)
	if !ok {
		t.Fatalf("%T lacks some of a regular file's methods", ops)
	}
	return file
}

// Write writes all of data.
func (t Tree) Write(file File, offset int64, data string) {
	t.Helper()
	n, err := file.WriteAt(Caller{}, []byte(data), offset)
	t.Must(err)
	Equal(t, "bytes written", n, len(data))
}

// Read returns up to length bytes.
func (t Tree) Read(file File, offset int64, length int) string {
	t.Helper()
	// A filesystem must overwrite what a reused buffer holds.
	data := []byte(strings.Repeat("?", length))
	n, err := file.ReadAt(Caller{}, data, offset)
	t.Must(err)
	return string(data[:n])
}

// ReadFile returns a file's contents.
func (t Tree) ReadFile(name string) string {
	t.Helper()
	inode := t.Inode(name)
	file := t.Open(inode, unix.O_RDONLY)
	defer file.Close()
	return t.Read(file, 0, int(t.Stat(inode).Size)+1)
}

// Map maps a file's first page, shared, until the test ends.
func (t Tree) Map(file File, prot int) ([]byte, error) {
	t.Helper()
	fd, err := file.Backing(Caller{}, true)
	t.Must(err)
	page, err := unix.Mmap(int(fd), 0, platform.PageSize, prot, unix.MAP_SHARED)
	if err == nil {
		t.Cleanup(func() { t.Must(unix.Munmap(page)) })
	}
	return page, err
}
